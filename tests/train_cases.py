"""Small problems for `train`, and ways to look inside a run."""

from contextlib import contextmanager

import made
import numpy as np
import pandas as pd
import torch
from torch import nn

from outsample import progress

QUICK = {"steps": 12, "batch_size": 16, "lr": 0.02, "eval_every": 6}


def blobs(classes=3, each=40, seed=0, noise=0.4, **columns):
    """Rows of four numbers around a centre for each class."""
    y = np.tile(np.arange(classes), each)
    centres = np.random.default_rng(99).normal(0, 2, (len(made.NAMES), 4))
    x = centres[y] + np.random.default_rng(seed).normal(0, noise, (len(y), 4))
    return pd.DataFrame(x, columns=list("abcd")).assign(label=np.array(made.NAMES)[y], **columns)


def values(frame):
    return torch.tensor(frame[list("abcd")].to_numpy(np.float32))


def perceptron(outputs=3, *ending, dropout=0.0):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = [nn.Linear(4, 16), nn.ReLU(), nn.Dropout(dropout), nn.Linear(16, 8), nn.Tanh()]
        return nn.Sequential(*layers, nn.Linear(8, outputs), *ending)


def images(classes=3, each=14):
    x, y = made.pictures(classes, each)
    return pd.DataFrame({"image": [{"bytes": made.encoded(picture), "path": None} for picture in x], "label": y})


def same_weights(first, second, tolerance=0.0):
    first, second = first.state_dict(), second.state_dict()
    return first.keys() == second.keys() and all(torch.allclose(first[k], second[k], 0, tolerance) for k in first)


def by_step(report, name):
    rows = (row for row in report.metrics if row.name == name and row.where.keys() == {"model", "step"})
    return {row.where["step"]: row.value for row in rows}


class Killed(BaseException):
    pass


@contextmanager
def counting(kill_at=None):
    """Yields a list that gains an entry with each training step."""
    steps = []

    @contextmanager
    def display(title, total):
        def advance(done):
            steps.extend([title] * (title.startswith("Training") and done == 1))
            if len(steps) == kill_at:
                raise Killed

        yield advance

    with progress.shown_on(display):
        yield steps
