"""What the embedding objectives reach on unseen classes, and how fast a training step is.

    python benchmarks/training.py DATA_FOLDER objectives [--side 112] [--freeze layer2.1] [--steps 250]
    python benchmarks/training.py DATA_FOLDER speed [--side 64] [--steps 80] [--model microsoft/resnet-50]

The folder holds calligraphy.parquet. The defaults are cut down to suit one CPU core: the pictures are enlarged less
than to the usual 224, and in `objectives` the first half of ResNet-18 is frozen. `--side 224 --freeze none` undoes it.
In `speed`, both loops start from the same head and take the same batches: in so short a run, another order of the rows
alone moves the accuracy by points.
"""

import argparse
import copy
import io
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import timm
import torch
import transformers
from PIL import Image

import outsample
from outsample import progress
from outsample.learn.objectives.erm import ERM

RESNET = "resnet18.a1_in1k"
OBJECTIVES = "erm,contrastive,triplet,n-pair,lifted,angular"
SPEED_BATCH, SPEED_RATE, SPEED_TEST_ROWS = 32, 5e-4, 1000


def objectives(data: Path, arguments: argparse.Namespace) -> None:
    side, freeze = arguments.side or 112, None if arguments.freeze == "none" else arguments.freeze
    module = timm.create_model(RESNET, pretrained=True, pretrained_cfg_overlay={"input_size": (3, side, side)})
    steps, out = arguments.steps or 250, arguments.out or Path(tempfile.mkdtemp()) / "trained"
    report = outsample.train(
        data,
        {RESNET: module},
        objective=arguments.objectives,
        seeds=arguments.seeds,
        steps=steps,
        lr=1e-3,
        eval_every=steps,
        eval_rows=500,
        freeze=freeze,
        keep_all=True,
        out=out,
    )
    print(f"{RESNET} at {side} × {side}, frozen up to {freeze}, {steps} steps of 64 rows")
    for rank in (row for row in report.metrics if row.name == "rank"):
        method = rank.where["method"]
        figures = (
            f"{name} {report.metric(name, method=method).estimate}" for name in ("nmi", "g_confirmed", "accuracy")
        )
        print(f"  {method}: {'; '.join(figures)}")
    print("\n".join(report.results[0].summary), flush=True)
    fitted = outsample.fit(data, out, goal="classes")
    print(f"fit on the saved model: nmi {fitted.metric('nmi').estimate}; {fitted.model.saved.recipe['description']}")
    print(f"{time.process_time() / 60:.0f} CPU-minutes")


def clocks() -> tuple[float, float]:
    return time.process_time(), time.perf_counter()


def opened(name: str, side: int, classes: int) -> tuple[Any, Any]:
    own = transformers.AutoImageProcessor.from_pretrained(name)
    size = {"height": side, "width": side}
    processor = transformers.ViTImageProcessor(size=size, image_mean=own.image_mean, image_std=own.image_std)
    loader = transformers.AutoModelForImageClassification
    return loader.from_pretrained(name, num_labels=classes, ignore_mismatched_sizes=True), processor


class Timed(NamedTuple):
    times: list[tuple[float, float]]  # at the end of each step
    loss: float  # the mean over the steps
    accuracy: float
    batches: list[list[int]]  # positions among the training rows


class Replay(ERM):
    def __init__(self, batches: list[list[int]]) -> None:
        super().__init__()
        self.batches = batches

    def rows(self, step: int) -> np.ndarray:
        return np.array(self.batches[step])


def with_trainer(frame: pd.DataFrame, model: tuple[Any, Any], steps: int, seed: int) -> Timed:
    """Only the budget is set: the steps, the batch size and the learning rate. The training rows come first."""
    (module, processor), times, batches = model, [], []
    rows = frame.assign(label=pd.factorize(frame.label, sort=True)[0], place=range(len(frame)))
    train, test = (rows[rows.split == name].to_dict("records") for name in ("train", "test"))

    def collate(batch: list[dict[str, Any]]) -> dict[str, Any]:
        batches.append([row["place"] for row in batch])
        pictures = [Image.open(io.BytesIO(row["image"]["bytes"])).convert("RGB") for row in batch]
        return {**processor(pictures, return_tensors="pt"), "labels": torch.tensor([row["label"] for row in batch])}

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            times.append(clocks())

    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            max_steps=steps,
            per_device_train_batch_size=SPEED_BATCH,
            learning_rate=SPEED_RATE,
            seed=seed,
            remove_unused_columns=False,
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(module, settings, collate, train, callbacks=[Clock()])
        loss = trainer.train().training_loss
        found = trainer.predict(test)
    return Timed(times, loss, float((found.predictions.argmax(1) == found.label_ids).mean()), batches[:steps])


def with_outsample(frame: pd.DataFrame, model: tuple[Any, Any], batches: list[list[int]], seed: int) -> Timed:
    times, steps = [], len(batches)

    @contextmanager
    def clock(title: str, total: int) -> Iterator[Any]:
        yield lambda done: times.append(clocks()) if done and title.startswith("Training") else None

    with progress.shown_on(clock):
        budget = {"steps": steps, "batch_size": SPEED_BATCH, "lr": SPEED_RATE, "eval_every": steps, "eval_rows": 60}
        report = outsample.train(
            frame, model, objective=Replay(batches), select="last", layers="last", seed=seed, **budget
        )
    return Timed(times, report.metric("loss", step=steps).value, report["accuracy"], batches)


def speed(data: Path, arguments: argparse.Namespace) -> None:
    """From the end of the first step to the end of the last, with the reading and preparing of the pictures."""
    frame, side, steps = pd.read_parquet(data), arguments.side or 64, arguments.steps or 80
    train = frame[frame.split == "train"]
    test = frame[(frame.split == "test") & frame.label.isin(train.label)].sample(SPEED_TEST_ROWS, random_state=0)
    print(f"{arguments.model} at {side} × {side}, {steps} steps of {SPEED_BATCH}, {torch.get_num_threads()} threads")
    for seed in range(arguments.seeds):
        torch.manual_seed(seed)
        model, rows, spent = opened(arguments.model, side, train.label.nunique()), pd.concat([train, test]), []
        theirs = with_trainer(rows, copy.deepcopy(model), steps, seed)
        for title, run in (("Trainer", theirs), ("outsample", with_outsample(rows, model, theirs.batches, seed))):
            cpu, wall = ((last - first) / (steps - 1) for first, last in zip(run.times[0], run.times[-1], strict=True))
            spent.append((cpu, wall))
            figures = f"mean loss {run.loss:.3f}, accuracy {run.accuracy:.3f}"
            print(f"  {title}: {cpu:.3f} s of CPU and {wall:.3f} s a step; {figures}", flush=True)
        print(
            f"  {spent[0][0] / spent[1][0]:.2f} times as fast by CPU time, {spent[0][1] / spent[1][1]:.2f} by the clock"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=["objectives", "speed"])
    parser.add_argument("--side", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--freeze", default="layer2.1")
    parser.add_argument("--objectives", default=OBJECTIVES)
    parser.add_argument("--model", default="microsoft/resnet-50")
    parser.add_argument("--out", type=Path, help="the run folder of `objectives`, from which it resumes")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    {"objectives": objectives, "speed": speed}[arguments.part](arguments.folder / "calligraphy.parquet", arguments)


if __name__ == "__main__":
    main()
