"""Graph networks on MUTAG, and the invariance of ResNet-18 with what it costs to measure.

    python benchmarks/graphs.py DATA_FOLDER [mutag] [photos] [cost]

DATA_FOLDER holds mutag/ (TU layout; Debnath et al., 1991), imagenet-photos.parquet and cifar-fs.parquet.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from torch import cat, manual_seed, nn

import outsample
from outsample.data.graphs.tu import read_folder
from outsample.stats.intervals import Units, mean, share

RESNET, FOLDS, MOST_NODES, ATOMS = "timm/resnet18.a1_in1k", 5, 28, 7


class Flattening(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(MOST_NODES * (ATOMS + MOST_NODES), 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, x, adjacency):
        return self.layers(cat([x, adjacency], -1).flatten(1))


def mutag(folder: Path) -> None:
    """Each molecule is scored once, by a network that was neither trained nor chosen on it."""
    frame = read_folder(folder / "mutag")
    truth, units = frame["label"].astype(str).to_numpy(), Units(len(frame))
    majority = truth == pd.Series(truth).mode()[0]
    print(f"majority class: {majority.mean():.3f}")
    manual_seed(0)
    for name, build in (("message-passing", lambda: "message-passing"), ("flattening MLP", Flattening)):
        right, same, warned = np.zeros(len(frame), bool), 0.0, 0
        for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(frame, truth):
            trained = outsample.train(frame.iloc[train], build())
            said = outsample.predict(frame.iloc[test], trained)["prediction"]
            right[test] = said.astype(str).to_numpy() == truth[test]
            report = outsample.audit(frame.iloc[test], trained, only="invariance")
            same += report["consistency"] * len(test)
            warned += any(finding.code == "not-invariant" for finding in report.findings)
        lead = mean(right.astype(float) - majority, units).estimate()
        print(f"{name}: accuracy {share(right, units)}, ahead of the majority by {lead}")
        print(f"  consistency under order {same / len(frame):.3f}; not-invariant in {warned} of {FOLDS} folds")
    report = outsample.audit(folder / "mutag", only="cross-validation")
    print(f"untrained, with a probe: {report.results[0].summary[0]}")


def photos(folder: Path) -> None:
    report = outsample.audit(folder / "imagenet-photos.parquet", RESNET, only="invariance")
    for metric in report.metrics:
        if metric.name == "consistency" or (metric.name == "equivariance" and metric.where["layer"] == "layer3.1"):
            print(f"{metric.name} {metric.where.get('transform', 'overall')}: {metric.estimate} on {metric.n} rows")


def cost(folder: Path) -> None:
    """At its default size, beside the first pass, with an empty cache."""
    from outsample.levels.scopes import invariance
    from outsample.verbs.setup import open_study

    with tempfile.TemporaryDirectory() as os.environ["OUTSAMPLE_CACHE"]:
        options = {"data": folder / "cifar-fs.parquet", "model": RESNET, "precision": "auto", "only": [], "task": None}
        study, times = open_study(options), [time.process_time()]
        study.view(study.models[0]).compute(study.samples.everything)
        times.append(time.process_time())
        _ = study.scoring(study.models[0]).predictions
        times.append(time.process_time())
        invariance.run(study)
    first, _, check = np.diff([*times, time.process_time()])
    print(f"{len(study.samples):,} rows: first pass {first:.1f} CPU s, invariance {check:.1f} s ({check / first:.0%})")


if __name__ == "__main__":
    for part in (mutag, photos, cost):
        if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            part(Path(sys.argv[1]))
