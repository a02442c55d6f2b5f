"""Whether attributions find a planted cue and beat a random order, and whether Shapley values are exact.

    python benchmarks/explain.py DATA_FOLDER [photos] [patch] [probe] [word] [column] [exact]

The folder holds `imagenet-photos.parquet` (Deng et al., 2009), `cifar-fs.parquet` (Krizhevsky, 2009),
`sentiment/yelp_labelled.txt` (Kotzias et al., 2015) and `electricity.csv` (Harries, 1999). A cue is planted in real
rows, and alone decides their labels.
"""

import argparse
import io
import time
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.ensemble import RandomForestClassifier

import outsample

RESNET, MINILM = "timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"
SQUARE, COLOURS = 7, ["magenta", "green"]


def attributions(report: outsample.Report) -> pd.DataFrame:
    return report.results[0].files["attributions.parquet"]


def strongest(report: outsample.Report) -> pd.DataFrame:
    found = attributions(report).query("role == 'predicted'")
    return found.loc[found.groupby(["id", "method"])["attribution"].idxmax()]


def hits(title: str, best: pd.DataFrame, found: pd.Series | np.ndarray) -> None:
    counts = best.assign(found=found).groupby("method")["found"].agg(["sum", "size"])
    print(f"{title}: " + ", ".join(f"{method} {n} of {size}" for method, (n, size) in counts.iterrows()))


def photos(folder: Path, out: Path | None) -> None:
    start = time.process_time()
    report = outsample.explain(folder / "imagenet-photos.parquet", RESNET, count=12, out=out)
    print(f"ResNet-18's 12 most confident mistakes, in {time.process_time() - start:.0f} CPU-seconds:")
    for metric in report.metrics:
        if metric.name.startswith("faithfulness"):
            print(f"  {metric.name:<19}{metric.where['method']:<22}{metric.estimate}")


def planted(folder: Path, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Photos with a magenta or a green square, and the squares' corners."""
    rng, pictures = np.random.default_rng(0), []
    cells = pd.read_parquet(folder / "cifar-fs.parquet")["image"].sample(count, random_state=0)
    corners = rng.integers(1, 32 - SQUARE, (count, 2))
    for row, (cell, (top, left)) in enumerate(zip(cells, corners, strict=True)):
        pixels = np.array(Image.open(io.BytesIO(cell["bytes"])).convert("RGB"))
        pixels[top : top + SQUARE, left : left + SQUARE] = ((255, 0, 255), (0, 255, 0))[row % 2]
        pictures.append(Image.fromarray(pixels))
    return pd.DataFrame({"image": pictures, "label": COLOURS * (count // 2)}), corners


def squares_found(model: str, report: outsample.Report, corners: np.ndarray) -> None:
    best, accuracy = strongest(report), report.results[-1].files["rows.parquet"]["correct"].mean()
    (top, left), side = corners[best["id"].astype(int)].T / 32, SQUARE / 32
    over = (best["top"] < top + side) & (best["bottom"] > top) & (best["left"] < left + side) & (best["right"] > left)
    hits(f"The strongest patch overlaps a planted square, by {model} (accuracy {accuracy:.2f})", best, over)


def patch(folder: Path, out: Path | None) -> None:
    import torch
    from torch import nn

    def prepare(picture: Image.Image) -> np.ndarray:
        return np.asarray(picture, np.float32).transpose(2, 0, 1) / 127.5 - 1

    torch.manual_seed(0)
    frame, corners = planted(folder, 600)
    layers = [part for a, b in ((3, 8), (8, 16)) for part in (nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU())]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2))
    x, optimiser = torch.tensor(np.stack([*map(prepare, frame["image"])])), torch.optim.Adam(network.parameters(), 0.01)
    for rows in torch.randint(500, (200, 32)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x[rows]), rows % 2).backward()
        optimiser.step()
    frame["split"] = ["train"] * 500 + ["test"] * 100
    report = outsample.explain(frame, (network, prepare), classes=COLOURS, pick="random", count=20, out=out)
    squares_found("a small network trained on them", report, corners)


def probe(folder: Path, out: Path | None) -> None:
    frame, corners = planted(folder, 200)
    squares_found("a probe on ResNet-18", outsample.explain(frame, RESNET, pick="right", count=6, out=out), corners)


def word(folder: Path, out: Path | None) -> None:
    rng, cues = np.random.default_rng(0), ("violin", "tractor")
    lines = (folder / "sentiment" / "yelp_labelled.txt").read_text().splitlines()[:300]
    texts = [line.split("\t")[0].split() for line in lines]
    for row, words in enumerate(texts):
        words.insert(rng.integers(len(words) + 1), cues[row % 2])
    frame = pd.DataFrame({"text": [*map(" ".join, texts)], "label": ["one", "other"] * (len(texts) // 2)})
    best = strongest(outsample.explain(frame, MINILM, pick="random", out=out))
    hits("The strongest word is the planted one, by a probe on MiniLM", best, best["content"].isin(cues))


def column(folder: Path, out: Path | None) -> None:
    frame = pd.read_csv(folder / "electricity.csv").sample(3000, random_state=0)
    frame["batch"] = frame["class"].map(dict(zip(frame["class"].unique(), ("A", "B"), strict=True)))
    best = strongest(outsample.explain(frame, label="class", pick="random", out=out))
    hits("The strongest column is the planted one, by gradient boosting", best, best["part"] == "batch")


def exact(folder: Path, out: Path | None) -> None:
    frame = pd.read_csv(folder / "electricity.csv").sample(130, random_state=0).reset_index(drop=True)
    names = list(frame.columns.drop("class")[1:6])
    # With so few training rows, all of them are the background.
    train, frame = frame[:30], frame[[*names, "class"]].assign(split=["train"] * 30 + ["test"] * 100)
    forest = RandomForestClassifier(30, random_state=0).fit(train[names], train["class"])
    found, errors = attributions(outsample.explain(frame, forest, label="class", count=5, out=out)), []
    for (row, label), given in found.groupby(["id", "class"]):
        worth, values = {}, pd.Series(0.0, names)
        for order in (orders := list(permutations(names))):
            for kept in {frozenset(order[:size]) for size in range(len(names) + 1)} - worth.keys():
                mixed = train[names].assign(**frame.loc[int(row), list(kept)])
                worth[kept] = forest.predict_proba(mixed)[:, list(map(str, forest.classes_)).index(label)].mean()
            for place, name in enumerate(order):
                values[name] += (worth[frozenset(order[: place + 1])] - worth[frozenset(order[:place])]) / len(orders)
        errors.append(np.abs(given["attribution"].to_numpy() - values[given["part"]].to_numpy()).max())
    print(
        f"Shapley values of a forest, against all {len(orders)} orders of its columns: off by {max(errors):.0e} at most"
    )


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (photos, patch, probe, word, column, exact)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--out", type=Path, help="a folder to keep the reports in")
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments.folder, arguments.out and arguments.out / name)
