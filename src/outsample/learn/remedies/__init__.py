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
    none) or floats (NaN for none). `teacher` holds its logits for each training row, as the head orders them.
    """
    from outsample.learn.remedies.adversarial import Adversarial
    from outsample.learn.remedies.augmentation import Augmentation
    from outsample.learn.remedies.auxiliary import Auxiliary
    from outsample.learn.remedies.dropout import Dropout
    from outsample.learn.remedies.early_stopping import EarlyStopping
    from outsample.learn.remedies.pruning import Pruning
    from outsample.learn.remedies.swad import SWAD
    from outsample.learn.remedies.teacher import Teacher
    from outsample.learn.remedies.weight_decay import WeightDecay

    # Dropout follows the attack, which it would blunt; and SWAD follows pruning, so that it averages pruned weights.
    made = [
        WeightDecay(weight_decay) if weight_decay else None,
        Augmentation(augment) if augment else None,
        Adversarial(adversarial) if adversarial else None,
        Dropout(dropout) if dropout else None,
        None if auxiliary is None else Auxiliary(auxiliary),
        None if teacher is None else Teacher(teacher),
        Pruning(prune) if prune else None,
        SWAD() if swad else None,
        None if patience is None else EarlyStopping(patience),
    ]
    return [remedy for remedy in made if remedy is not None]
