"""What the `leaks` and `shortcuts` checks and the `split` verb find on real data, and what they cost.

    python benchmarks/leaks.py DATA_FOLDER [--only planted,cifar,tables,shortcuts,million]

The folder holds cifar-duplicates, cifar-flowers, cifar-fs, imagenet-photos and pacs as Parquet files, and
parkinsons.csv and electricity.csv. `--only time` also times 10,000 images against ResNet-18, from an empty cache.
"""

import argparse
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import outsample

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from copy_cases import EDITS, edited
from made import encoded

NO_MODEL = "sklearn:DummyClassifier"  # what is found does not depend on the model


def opened(cell):
    return Image.open(io.BytesIO(cell["bytes"])).convert("RGB")


def findings(report):
    names = (f"{f.severity} {' '.join([f.code, *map(str, f.where.values())])}" for f in report.findings)
    return ", ".join(names) or "no finding"


def listed(report):
    return next(result.files["leaks.csv"] for result in report.results if result.check == "leaks")


def planted(folder, rng):
    pacs = pd.read_parquet(folder / "pacs.parquet").query("domain == 'photo'")
    photos = [opened(cell) for cell in [*pd.read_parquet(folder / "imagenet-photos.parquet")["image"], *pacs["image"]]]
    photos = [photos[row] for row in rng.permutation(len(photos))]
    train, count = 300, 200
    copies = [edited(photo, rng.choice([*EDITS, "two edits"]), rng) for photo in photos[:count]]
    frame = pd.DataFrame({"image": [encoded(image, "JPEG", quality=92) for image in photos + copies]})
    frame = frame.assign(label=frame.index % 2, split=np.where(frame.index < train, "train", "test"))
    flagged = listed(outsample.audit(frame, NO_MODEL, only="leaks"))["id"]
    print(f"planted copies found: {(flagged >= len(photos)).sum()} of {count} (wanted: 95%)")
    print(f"other test rows flagged: {(flagged < len(photos)).sum()} of {len(photos) - train} (wanted: 1% at most)")


def cifar(folder, rng):
    report = outsample.audit(folder / "cifar-duplicates.parquet", only="score,leaks")
    print(f"cifar-duplicates: {len(listed(report))} test rows flagged (people found 96)")
    print(f"  accuracy {report['accuracy']:.3f}, accuracy_clean {report['accuracy_clean']:.3f}")
    with tempfile.TemporaryDirectory() as scratch:
        outsample.split(folder / "cifar-duplicates.parquet", out=(out := Path(scratch, "split.parquet")))
        report = outsample.audit(out, NO_MODEL, only="leaks")
    print(f"  after split: {len(listed(report))} flagged, {findings(report)}")


def tables(folder, rng):
    patients = pd.read_csv(folder / "parkinsons.csv").rename(columns={"total_UPDRS": "label"})
    options = {"model": "sklearn:DummyRegressor", "only": "leaks"}
    for drop in ("motor_UPDRS", None):
        report = outsample.audit(folder / "parkinsons.csv", label="total_UPDRS", drop=drop, **options)
        print(f"parkinsons, dropping {drop}: {findings(report)}")
    nameless = patients.rename(columns={"subject#": "column_0"})
    print(f"parkinsons, with names that give no hint: {findings(outsample.audit(nameless, **options))}")
    market = pd.read_csv(folder / "electricity.csv")
    print(f"electricity: {findings(outsample.audit(market, NO_MODEL, only='leaks'))}")
    for name, frame in {"parkinsons": patients, "electricity": market}.items():
        flagged = listed(outsample.audit(frame, test=frame.sample(200, random_state=rng), task="regression", **options))
        print(f"{name}: {len(flagged)} of 200 planted rows found")


def shortcuts(folder, rng):
    for name in ("cifar-flowers", "cifar-fs", "pacs"):
        print(f"{name}: {findings(outsample.audit(folder / f'{name}.parquet', NO_MODEL, only='shortcuts'))}")
    frame = pd.read_parquet(folder / "cifar-fs.parquet")
    one = frame["label"] == frame["label"][0]
    for name, change in {"smaller": lambda image: image.resize((28, 28)), "grey": lambda i: i.convert("L")}.items():
        changed = frame["image"][one].map(lambda cell, change=change: cell | {"bytes": encoded(change(opened(cell)))})
        report = outsample.audit(frame.assign(image=frame["image"].mask(one, changed)), NO_MODEL, only="shortcuts")
        print(f"cifar-fs, one class of 20 {name}: {findings(report)}")


def million(folder, rng):
    frame = pd.DataFrame(rng.normal(size=(1_000_000, 20)).astype(np.float32)).add_prefix("x")
    frame[["x17", "x18", "x19"]] = rng.integers(0, [30, 1000, 100_000], (len(frame), 3))
    frame = frame.assign(label=frame["x0"] + rng.normal(size=len(frame)) > 0, x1=frame["x1"].mask(frame["x2"] > 1))
    frame.iloc[-1000:] = frame.iloc[:1000]
    start = time.process_time()
    outsample.split(frame)
    print(f"1,000,000 x 20, split: {time.process_time() - start:.1f} s of processor")
    frame, start = frame.assign(split=np.where(frame.index < 800_000, "train", "test")), time.process_time()
    report = outsample.audit(frame, NO_MODEL, only="leaks,shortcuts")
    print(f"  leaks and shortcuts: {time.process_time() - start:.1f} s, {len(listed(report))} of 1000 copies found")


def timing(folder, rng):
    parts = [pd.read_parquet(folder / f"{name}.parquet") for name in ("pacs", "cifar-flowers", "cifar-fs")]
    frame = pd.concat(parts)[["image"]].sample(10_000, random_state=rng, ignore_index=True)
    frame = frame.assign(label=frame.index % 2, split=np.where(frame.index < 8000, "train", "test"))
    with tempfile.TemporaryDirectory() as cache:
        os.environ["OUTSAMPLE_CACHE"] = cache
        for name, work in {
            "the ResNet-18 forward pass": lambda: outsample.embed(frame),
            "leaks, after it": lambda: outsample.audit(frame, only="leaks"),
        }.items():
            start = time.perf_counter()
            work()
            print(f"10,000 images, {name}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (planted, cifar, tables, shortcuts, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in arguments.only.split(","):
        (parts | {"time": timing})[part](arguments.folder, np.random.default_rng(arguments.seed))
