"""How many edited copies are found, how many false alarms are raised, and how long it takes.

    python benchmarks/copies.py DATA_FOLDER [--only recall,alarms,cifar,time]

The folder holds calligraphy, cifar-duplicates, cifar-flowers, cifar-fs, imagenet-photos and pacs as Parquet files.
"""

import argparse
import io
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from outsample.data.images.copies import near_copies, sketch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from copy_cases import EDITS, LOOK_ALIKES, edited


def load(folder, name, **where):
    table = pq.read_table(folder / f"{name}.parquet", filters=[(k, "in", v) for k, v in where.items()] or None)
    return [Image.open(io.BytesIO(cell["bytes"])).convert("RGB") for cell in table["image"].to_pylist()]


def search(test, train):
    """Pairs of positions in `test` and `train`."""
    sketches = np.stack([sketch(image) for image in test + train])
    rows = np.arange(len(sketches))
    query, other, _ = near_copies(sketches, rows[: len(test)], rows[len(test) :])
    return set(zip(query.tolist(), (other - len(test)).tolist(), strict=True))


def recall(folder, rng):
    kinds = [*EDITS, "two edits", "three edits"]
    sets = {
        "imagenet": load(folder, "imagenet-photos"),
        "pacs photos": load(folder, "pacs", domain=["photo"]),
        "pacs drawn": load(folder, "pacs", domain=["cartoon", "sketch"]),
        "cifar-fs": load(folder, "cifar-fs"),
    }
    others = load(folder, "cifar-flowers")[::3]
    print(f"{'found':12}", *(f"{kind:>11}" for kind in [*kinds, "all"]))
    for name, images in sets.items():
        # One copy of each original at a time, so that no copy is found by way of another.
        found = []
        for _ in range(-(-450 // len(images))):
            chosen = [(row, rng.choice(kinds)) for row in range(len(images))]
            pairs = search([edited(images[row], kind, rng) for row, kind in chosen], images + others)
            found += [(kind, (row, row) in pairs) for row, kind in chosen]
        shares = [np.mean([hit for each, hit in found if kind in (each, "all")]) for kind in [*kinds, "all"]]
        print(f"{name:12}", *(f"{share:11.1%}" for share in shares))


def alarms(folder, rng):
    """No copies are planted, but the real sets hold some of their own: these figures are upper bounds."""
    names = ["imagenet-photos", "cifar-fs", "cifar-flowers", "calligraphy"]
    sets = {name: load(folder, name) for name in names}
    sets |= {f"pacs {domain}": load(folder, "pacs", domain=[domain]) for domain in ["photo", "cartoon", "sketch"]}
    sets |= {name: draw(1000, rng) for name, draw in LOOK_ALIKES.items()}
    for name, images in sets.items():
        test, train = images[::5], [image for row, image in enumerate(images) if row % 5]
        flagged = len({row for row, _ in search(test, train)})
        print(f"{name:24} {flagged:3} of {len(test):5,} test rows flagged ({flagged / len(test):.1%})")


def cifar(folder, rng):
    test, train = (load(folder, "cifar-duplicates", split=[split]) for split in ["test", "train"])
    print(f"cifar-duplicates: {len({row for row, _ in search(test, train)})} test rows flagged; people found 96")


def timing(folder, rng):
    images = load(folder, "pacs") + load(folder, "cifar-flowers") + load(folder, "cifar-fs")
    images = [images[row] for row in rng.permutation(len(images))[:10_000]]
    start = time.perf_counter()
    sketches = np.stack([sketch(image) for image in images])
    print(f"sketching {len(images):,} images: {time.perf_counter() - start:.1f} s")
    rows = np.arange(len(images))
    for name, sides in {"2,000 against 8,000": (rows[:2000], rows[2000:]), "all against all": (rows, rows)}.items():
        start, processor = time.perf_counter(), time.process_time()
        near_copies(sketches, *sides)
        print(f"{name}: {time.perf_counter() - start:.1f} s ({time.process_time() - processor:.1f} s of processor)")


if __name__ == "__main__":
    parts = {"recall": recall, "alarms": alarms, "cifar": cifar, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in arguments.only.split(","):
        parts[part](arguments.folder, np.random.default_rng(arguments.seed))
