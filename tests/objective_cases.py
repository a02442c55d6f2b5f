"""Small problems with known answers, and the real training loop over plain arrays."""

import math
import os
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

from outsample.learn import objectives, remedies
from outsample.learn.objectives.base import Batch, Job
from outsample.learn.objectives.regimen import Regimen
from outsample.learn.training.loop import Loop, Verdict
from outsample.learn.training.settings import Settings
from outsample.learn.training.store import Store
from outsample.learn.training.trainee import Student
from outsample.models.networks.batches import each
from outsample.models.networks.plan import Tap

# Raise it to see that a result is no luck of one seed.
seeds = pytest.mark.parametrize("seed", range(int(os.environ.get("OUTSAMPLE_TEST_SEEDS", "1"))))


def perceptron(inputs, width=64):
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())


def linear(inputs):
    return nn.Sequential(nn.Linear(inputs, inputs))


class Run:
    """One training, made ready. Keywords that it does not know are remedies."""

    def __init__(
        self, objective, x, y, domains=None, *, seed=0, steps=200, batch=64, lr=3e-3, body=perceptron, kind="table",
        every=None, score=None, path=None, also=(), **asked,
    ):  # fmt: skip
        task = "classification" if y.dtype.kind == "i" else "regression" if y.shape[1] == 1 else "multilabel"
        outputs = max(y.max() + 1, 1) if task == "classification" else y.shape[1]
        self.regimen = regimen = Regimen(objectives.make(objective), [*remedies.make(**asked), *also])
        self.objective, inputs = regimen.objective, x if isinstance(x, dict) else torch.tensor(x)
        torch.manual_seed(seed)
        module = body(None if isinstance(x, dict) else x.shape[1])
        example = each(inputs, lambda values: values[:3])
        self.network = network = Student(module, Tap("features", ""), None, example, mixed=False)
        network.head = nn.Linear(network.width, outputs)

        def load(rows, step):
            given = each(inputs, lambda values: values[rows])
            if regimen.alters_inputs:
                given = torch.tensor(np.stack([regimen.alter(x[row], step, at) for at, row in enumerate(rows)]))
            sources = None if domains is None else torch.tensor(domains[rows])
            return Batch(network, given, torch.tensor(y[rows]), rows, step, sources, task)

        self.job = Job(network, load, y, network.width, outputs, steps, batch, seed, task, domains, kind)
        self.folder = tempfile.TemporaryDirectory()
        store = Store(path or Path(self.folder.name) / "state", resumable=path is not None)
        settings = Settings(steps, batch, lr, every or steps)
        self.loop = Loop(
            regimen, self.job, settings, lambda done: Verdict(score(self, done) if score else math.nan), store,
            selects=score is not None,
        )  # fmt: skip

    def train(self):
        with self.folder:
            self.history = self.loop.run("Training")
        return self

    @torch.no_grad()
    def features(self, x):
        return self.network.train(False)(x if isinstance(x, dict) else torch.tensor(x)).numpy()

    @torch.no_grad()
    def logits(self, x):
        return self.network.head(torch.tensor(self.features(x))).numpy()

    def accuracy(self, x, y):
        return float((self.logits(x).argmax(1) == y).mean())

    def weights(self):
        return torch.cat([weight.detach().flatten() for weight in self.network.parameters()])


def trained(*args, **options):
    return Run(*args, **options).train()


@cache
def digits(seed, training=1300):
    """scikit-learn's digits from 0 to 1: training rows and labels, then test rows and labels."""
    x, y = load_digits(return_X_y=True)
    first, rest = np.split(np.random.default_rng(seed).permutation(len(y)), [training])
    x = (x / 16).astype(np.float32)
    return x[first], y[first], x[rest], y[rest]


def coloured(x, digit, disagreeing, rng):
    """Low against high digits, with a quarter of the labels wrong, in a colour that mostly tells the label."""
    y = (digit < 5) ^ (rng.random(len(x)) < 0.25)
    red = (y ^ (rng.random(len(x)) < disagreeing))[:, None]
    return np.hstack([x * red, x * ~red]), y.astype(int)


def hidden_classes(classes, rows, seed):
    """Classes that differ in 6 columns, drowned by louder noise in 18 others."""
    rng = np.random.default_rng(seed)
    y = np.arange(classes).repeat(rows)
    signal = rng.normal(size=(classes, 6))[y] + rng.normal(0, 0.2, (len(y), 6))
    return np.hstack([signal, rng.normal(0, 2, (len(y), 18))]).astype(np.float32), y
