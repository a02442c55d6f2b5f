"""What a gradient attack aims at, as plain data: a cached attack needs no torch."""

from dataclasses import dataclass

import numpy as np

from outsample.stats.scores import Task

STEPS = {"fgsm": 1, "pgd": 10}
STRENGTHS = (0.5, 1, 2, 4, 8)  # the most that a pixel may move, in levels out of 255


class NoGradient(Exception):
    """The network cannot be attacked. The message says why."""


@dataclass(frozen=True)
class Attack:
    """The outputs under attack are `layer @ weights + bias`, or with no weights the layer itself.

    A row's truth has an entry for each output. Of classes, it is 1 at those that are right and else 0. Of several
    labels, it is 1 or -1, and 0 at an output that is not scored. Of a regression, it is the value.
    """

    task: Task
    steps: int
    layer: str
    weights: np.ndarray | None = None
    bias: np.ndarray | None = None
    strengths: tuple[float, ...] = STRENGTHS
