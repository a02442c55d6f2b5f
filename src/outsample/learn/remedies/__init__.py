"""Remedies for overfitting, each of which combines with any objective. This file imports no torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from outsample.learn.remedies.base import Remedy


def make(
    *,
    weight_decay: float | None = None,
    dropout: float = 0.0,
    augment: Sequence[str] = (),
    adversarial: float = 0.0,
    patience: int | None = None,
    swad: bool = False,
    prune: float = 0.0,
    auxiliary: np.ndarray | None = None,
    teacher: np.ndarray | None = None,
) -> list["Remedy"]:
    """Fresh remedies for one run.

    `augment` names changes, such as "rotate:10" or "flip"; "auto" is the usual set for the kind of input.
    `adversarial` is the attack's strength, in steps of 1/255 for pictures. `patience` counts evaluations.
    `prune` is the share of weights to zero. `auxiliary` holds each training row's second label: integer codes (-1 for
    none) or floats (NaN for none). `teacher` holds its logits for each training row, in the order of the head's outputs.
    """
    return []
