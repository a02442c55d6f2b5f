"""What the objectives gain over plain training, on scikit-learn's digits, through `outsample.train`.

    python benchmarks/objectives.py [--seeds 3] [--only irm,group-dro,stages]

Every objective has its default settings. No test digit is used in training, and no checkpoint is chosen on one.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits
from torch import nn

import outsample

TRAINING = 1300


def digits(rng: np.random.Generator, copies: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pixels, digits and a mask of the test rows. Copies of a training digit differ by faint noise."""
    x, y = load_digits(return_X_y=True)
    first, rest = np.split(rng.permutation(len(y)), [TRAINING])
    rows = np.concatenate([np.tile(first, copies), rest])
    return x[rows] / 16 + rng.normal(0, 0.02, (len(rows), 64)), y[rows], np.isin(rows, rest)


def table(x: np.ndarray, y: np.ndarray, domain: np.ndarray, test: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x").assign(label=y, domain=domain, split=np.where(test, "test", "train"))


def trained(frame: pd.DataFrame, objective: str, seed: int, **options: Any) -> Any:
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(frame.shape[1] - 3, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
    return outsample.train(frame, network, objective=objective, seed=seed, **{"lr": 3e-3, "steps": 300, **options})


def right(report: Any, frame: pd.DataFrame) -> np.ndarray:
    said = outsample.predict(frame.drop(columns=["label", "split", "domain"]), report.model)
    return said["prediction"].astype(int).to_numpy() == frame["label"].to_numpy()


def irm(seed: int) -> Iterator[tuple[str, float]]:
    """The IRM paper's recipe: a quarter of the labels are wrong, and the colour disagrees in 10%, 20% and then 90%."""
    for copies, batch in ((10, 256), (1, 64)):
        rng = np.random.default_rng(seed)
        x, digit, test = digits(rng, copies)
        domain = np.where(test, 2, rng.integers(2, size=len(x)))
        y = (digit < 5) ^ (rng.random(len(x)) < 0.25)
        red = (y ^ (rng.random(len(x)) < np.array([0.1, 0.2, 0.9])[domain]))[:, None]
        frame = table(np.hstack([x * red, x * ~red]), y.astype(int), domain, test)
        for objective in ("erm", "irm"):
            report = trained(frame, objective, seed, batch_size=batch)
            yield f"flipped colour, {copies * TRAINING:,} rows: {objective}", right(report, frame[test]).mean()


def group_dro(seed: int) -> Iterator[tuple[str, float]]:
    """A mark agrees with the label in 95% of the training rows."""
    rng = np.random.default_rng(seed)
    x, digit, test = digits(rng)
    y = (digit < 5).astype(int)
    mark = y ^ (rng.random(len(y)) < np.where(test, 0.5, 0.05))
    frame = table(np.hstack([x, np.eye(2)[mark].repeat(8, 1)]), y, mark, test)
    for objective in ("erm", "group-dro"):
        hits = pd.Series(right(trained(frame, objective, seed), frame[test]))
        yield f"worst group: {objective}", hits.groupby([y[test], mark[test]]).mean().min()


def stages(seed: int) -> Iterator[tuple[str, float]]:
    """Three domains in turn, each with the pixels in an order of its own."""
    rng = np.random.default_rng(seed)
    x, y, test = digits(rng)
    shuffled = np.vstack([x[:, rng.permutation(64)] for _ in range(3)])
    frame = table(shuffled, np.tile(y, 3), np.arange(3).repeat(len(y)), np.tile(test, 3))
    scored = frame[frame["split"] == "test"]
    for objective in ("staged", "ewc", "si"):
        hits = right(trained(frame, objective, seed, lr=0.01, steps=360, batch_size=32), scored)
        yield f"first stage: {objective}", hits[scored["domain"] == 0].mean()
        yield f"all stages: {objective}", hits.mean()


def main() -> None:
    problems = {"irm": irm, "group-dro": group_dro, "stages": stages}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default=",".join(problems))
    options = parser.parse_args()
    for name in options.only.split(","):
        found = pd.DataFrame({f"seed {seed}": dict(problems[name](seed)) for seed in range(options.seeds)})
        print(found.assign(mean=found.mean(axis=1)).round(2).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
