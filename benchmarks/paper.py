"""The protocol of Gerritz, Dyballa and Zucker (2024): g through fine-tuning, under their settings and under ours.

    python benchmarks/paper.py DATA_FOLDER [--models swin,resnet] [--sets calligraphy] [--out paper-runs]
    python benchmarks/paper.py DATA_FOLDER --models swin --sets calligraphy --explain

The folder holds calligraphy.parquet and cifar-flowers.parquet. Without --models and --sets, all seven architectures
are trained on both. A killed run goes on where it was, and a finished one is only measured.

Their settings: the layers are transformers' hidden_states, read by the first token or by the mean; k-means has one
start; and the evaluation images are rotated too. --explain undoes these one at a time, at the last step.
The last step is measured on all rows, and the earlier ones on a seeded sample of --rows of each kind.
"""

import argparse
import io
import json
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image, ImageOps
from safetensors.torch import load_file
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import normalized_mutual_info_score

import outsample
from outsample import progress
from outsample.learn.training import speed
from outsample.models.networks import tuning
from outsample.stats.kmeans import kmeans


class Architecture(NamedTuple):
    checkpoint: str
    pooling: str
    g: float | None = None  # the authors' means of three trials on calligraphy, at step 500
    g_seen: float | None = None


ARCHITECTURES = {
    "resnet": Architecture("microsoft/resnet-50", "mean"),
    "vit": Architecture("google/vit-base-patch16-224-in21k", "first", 0.68, 0.97),
    "swin": Architecture("microsoft/swin-tiny-patch4-window7-224", "first", 0.59, 0.80),
    "pvt": Architecture("Zetatech/pvt-tiny-224", "first", 0.76, 0.95),
    "cvt": Architecture("microsoft/cvt-21", "mean", 0.63, 0.94),
    "poolformer": Architecture("sail/poolformer_s12", "mean", 0.78, 0.94),
    "convnext": Architecture("facebook/convnextv2-tiny-1k-224", "mean", 0.50, 0.93),
}
SETS = ("calligraphy", "cifar-flowers")
SIDE, MARGIN, DEGREES = 224, 20, 10
Layers = list[dict[str, np.ndarray]]  # for each of hidden_states, its embeddings by pooling


def rotated(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """Enlarged first, and turned on a margin, so that the edges stay smooth and the corners are not black."""
    padded = ImageOps.expand(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR), MARGIN, (255, 255, 255))
    return ImageOps.crop(padded.rotate(random.uniform(-DEGREES, DEGREES)), MARGIN)


def opened(checkpoint: str, trust_pickle: bool) -> tuple[Any, Any]:
    """The network, and the authors' preprocessing: the whole picture, where some checkpoints would crop it."""
    own = transformers.AutoImageProcessor.from_pretrained(checkpoint)
    processor = transformers.ViTImageProcessor(
        size={"height": SIDE, "width": SIDE}, resample=2, image_mean=own.image_mean, image_std=own.image_std
    )
    loader = transformers.AutoModelForImageClassification
    return loader.from_pretrained(checkpoint, use_safetensors=None if trust_pickle else True), processor


@contextmanager
def logged(title: str, total: int) -> Iterator[Any]:
    began, done = time.process_time(), [0]

    def advance(count: int) -> None:
        done[0] += count
        if title.startswith("Training") and done[0] % 10 == 0:
            print(f"  {time.strftime('%X')} step {done[0]} of {total}, {time.process_time() - began:.0f} s", flush=True)

    yield advance


def train(data: Path, checkpoint: str, out: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    if not (out / "trained.json").exists():
        with progress.shown_on(logged):
            outsample.train(
                data,
                {checkpoint: opened(checkpoint, arguments.trust_pickle)},
                steps=arguments.steps,
                batch_size=72,
                lr=2e-4,
                eval_every=arguments.steps // 5,
                eval_rows=arguments.rows,
                select="last",
                augment=rotated,
                keep_all=True,
                out=out,
                seed=arguments.seed,
            )
    return json.loads((out / "report.json").read_bytes())


def hidden(module: Any, processor: Any, rows: pd.DataFrame, seed: int | None) -> tuple[Layers, np.ndarray]:
    """Each layer's embeddings, and the predicted names. Without a seed the pictures are not rotated."""
    random, found, predicted = np.random.default_rng(seed), [], []
    device = next(module.parameters()).device
    mixed = torch.autocast(device.type, torch.bfloat16, enabled=tuning.bfloat16_is_faster(str(device)))
    with torch.inference_mode(), mixed, speed.PlainAttention(), speed.memory_kept():
        for start in range(0, len(rows), 8):
            pictures = [Image.open(io.BytesIO(cell["bytes"])).convert("RGB") for cell in rows.image[start : start + 8]]
            pictures = pictures if seed is None else [rotated(picture, random) for picture in pictures]
            batch = processor(pictures, return_tensors="pt").pixel_values.to(device, memory_format=torch.channels_last)
            output = module(batch, output_hidden_states=True)
            tokens = [x.flatten(2).mT if x.ndim == 4 else x for x in output.hidden_states]
            found.append([{"first": x[:, 0].float().cpu(), "mean": x.float().mean(1).cpu()} for x in tokens])
            predicted += [module.config.id2label[code] for code in output.logits.argmax(1).tolist()]
    layers = zip(*found, strict=True)
    return [{way: torch.cat([it[way] for it in parts]).numpy() for way in parts[0]} for parts in layers], np.array(
        predicted
    )


def nmis(layers: Layers, labels: pd.Series, pooling: str, start: int | None = 42) -> np.ndarray:
    """`start` seeds one k-means start; None takes outsample's restarts."""
    count = labels.nunique()

    def clusters(x: np.ndarray) -> np.ndarray:
        return kmeans(x, count) if start is None else KMeans(count, n_init=1, random_state=start).fit_predict(x)

    return np.array([normalized_mutual_info_score(labels, clusters(layer[pooling])) for layer in layers])


def roles(data: Path) -> dict[str, pd.DataFrame]:
    frame = pd.read_parquet(data)
    seen = frame.label.isin(frame.label[frame.split == "train"])
    return {"g": frame[~seen], "g_seen": frame[seen & (frame.split == "test")]}


def ours(report: dict[str, Any], step: int | None) -> str:
    wanted = {"model"} if step is None else {"model", "step"}
    rows = [row for row in report["metrics"] if row["where"].keys() == wanted and row["where"].get("step") == step]
    figures = {row["name"]: row["value"] for row in rows}
    return ", ".join(f"{name} {figures[name]:.3f}" for name in ("accuracy", "g", "g_seen") if name in figures)


def trained(out: Path) -> tuple[Any, Any]:
    module = transformers.AutoModelForImageClassification.from_pretrained(out).eval()
    module.to(tuning.choose_device("auto"), memory_format=torch.channels_last)
    return module, transformers.AutoImageProcessor.from_pretrained(out)


def remembered(file: Path, module: Any, processor: Any, rows: pd.DataFrame, seed: int | None) -> tuple[Layers, Any]:
    """`hidden`, kept in a file."""
    if not file.exists():
        layers, predicted = hidden(module, processor, rows, seed)
        arrays = {f"{way} {at}": x for at, layer in enumerate(layers) for way, x in layer.items()}
        np.savez(file, predicted=predicted, **arrays)
    with np.load(file) as kept:
        layers = [{way: kept[f"{way} {at}"] for way in ("first", "mean")} for at in range(len(kept.files) // 2)]
        return layers, kept["predicted"]


def measure(data: Path, out: Path, report: dict[str, Any], architecture: Architecture, most: int) -> None:
    module, processor = trained(out)
    last, sides = report["config"]["steps"], roles(data)
    for step in range(last, 0, -report["config"]["eval_every"]):
        module.load_state_dict(load_file(out / "checkpoints" / f"step-{step}.safetensors"))
        said = []
        for name, rows in sides.items():
            rows = rows if step == last else rows.sample(min(most, len(rows)), random_state=0)
            layers, predicted = remembered(out / "checkpoints" / f"{name}-{step}.npz", module, processor, rows, step)
            scores = nmis(layers, rows.label, architecture.pooling)
            said += [f"accuracy {np.mean(predicted == rows.label):.3f}"] * (name == "g_seen")
            said.append(f"{name} {scores.max():.3f} (by layer {scores.round(2).tolist()})")
        print(f"step {step}, {'all' if step == last else most} rows\n  their settings: {', '.join(said)}")
        print(f"  our settings:   {ours(report, None if step == last else step)}", flush=True)
    print(f"step 0, {most} rows\n  our settings:   {ours(report, 0)}")
    if architecture.g and data.stem == "calligraphy":
        print(f"published at step 500: accuracy 0.98 to 0.99, g {architecture.g}, g_seen {architecture.g_seen}")


def explain(data: Path, out: Path, last: int, architecture: Architecture) -> None:
    module, processor = trained(out)
    for name, rows in roles(data).items():
        turned, _ = remembered(out / "checkpoints" / f"{name}-{last}.npz", module, processor, rows, last)
        starts = [nmis(turned, rows.label, architecture.pooling, start).max() for start in range(10)]
        print(f"{name}: their settings, with each of 10 k-means starts: {np.sort(starts).round(3).tolist()}")
        for pooling in dict.fromkeys([architecture.pooling, "mean"]):
            print(f"  restarts, {pooling}: {nmis(turned, rows.label, pooling, None).round(3).tolist()}", flush=True)
        upright, _ = remembered(out / "checkpoints" / f"{name}-upright.npz", module, processor, rows, None)
        for pooling in dict.fromkeys([architecture.pooling, "mean"]):
            print(f"  restarts, {pooling}, not rotated: {nmis(upright, rows.label, pooling, None).round(3).tolist()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", default=",".join(ARCHITECTURES))
    parser.add_argument("--sets", default=",".join(SETS))
    parser.add_argument("--out", type=Path, default=Path("paper-runs"))
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--explain", action="store_true")
    parser.add_argument("--trust-pickle", action="store_true", help="for a checkpoint with no safetensors weights")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore", ConvergenceWarning)  # a first token that is a blank corner has few distinct values
    for name in arguments.sets.split(","):
        for model in arguments.models.split(","):
            data, architecture = arguments.folder / f"{name}.parquet", ARCHITECTURES[model]
            out = arguments.out / f"{name}-{model}-{arguments.seed}"
            print(f"{architecture.checkpoint} on {name}", flush=True)
            report = train(data, architecture.checkpoint, out, arguments)
            if arguments.explain:
                explain(data, out, report["config"]["steps"], architecture)
            else:
                measure(data, out, report, architecture, arguments.rows)


if __name__ == "__main__":
    main()
