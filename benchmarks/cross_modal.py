"""Zero-shot accuracy from class names, the same with shuffled names, parent accuracy, and text for one-shot prototypes.

    python benchmarks/cross_modal.py DATA_FOLDER

The folder holds `cifar-flowers.parquet` and `cifar-fs.parquet` (Krizhevsky, 2009; split by Bertinetto et al., 2019).
Their classes are pooled, and every third in sorted order is held out of the map.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import outsample

MODEL, TEXT_MODEL = "facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2"
ROWS_OF_CLASS, SHUFFLES = 40, 20


def read(path: Path) -> pd.DataFrame:
    frame = pd.read_parquet(path, columns=["image", "label", "coarse_label"])
    return frame.groupby("label").sample(ROWS_OF_CLASS, random_state=0)


def show(title: str, report: outsample.Report) -> None:
    print(f"\n{title}")
    for result in report.results:
        print(*(f"  {line}" for line in result.summary), sep="\n", end="\n" * bool(result.summary))


def headline(report: outsample.Report, name: str) -> float:
    return next(metric.value for metric in report.metrics if metric.name == name and metric.headline)


def main(folder: Path) -> None:
    flowers, others = read(folder / "cifar-flowers.parquet"), read(folder / "cifar-fs.parquet")
    data = pd.concat([flowers, others[~others["label"].isin(flowers["label"])]], ignore_index=True)
    names = sorted(set(data["label"]))
    unseen, kinds = names[::3], sorted(set(flowers["label"][flowers["coarse_label"] == "flowers"]))
    options = {"only": "cross-modal,concepts", "paired_model": TEXT_MODEL, "hierarchy": "coarse_label"}
    show(f"{len(unseen)} of {len(names)} classes held out", outsample.audit(data, MODEL, unseen=unseen, **options))
    show("cifar-flowers, the flowers held out", outsample.audit(flowers, MODEL, unseen=kinds, **options))
    show("cifar-fs, a seeded third held out", outsample.audit(others, MODEL, **options))

    # The last layer alone, which makes twenty more searches cheap.
    stored, rng = data[["label"]].assign(last=list(outsample.embed(data, MODEL))), np.random.default_rng(0)
    found = []
    for _ in range(SHUFFLES):
        dealt = dict(zip(names, (name.replace("_", " ") for name in rng.permutation(names)), strict=True))
        report = outsample.audit(
            stored, "embeddings:last", only="cross-modal", unseen=unseen, paired_model=TEXT_MODEL, descriptions=dealt
        )
        found.append(
            [headline(report, name) for name in ("zero_shot_accuracy", "zero_shot_accuracy_p_value", "text_gain")]
        )
    accuracy, p, gain = np.transpose(found)
    print(
        f"\nWith shuffled names, {SHUFFLES} times: zero-shot accuracy {accuracy.mean():.3f} (from {accuracy.min():.3f} "
        f"to {accuracy.max():.3f}; chance {1 / len(unseen):.3f}), p under 0.05 in {np.sum(p < 0.05)}, and a one-shot "
        f"gain of {gain.mean():.3f}"
    )
    show("fit", outsample.fit(stored, "embeddings:last", goal="classes", unseen=unseen, paired_model=TEXT_MODEL))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
