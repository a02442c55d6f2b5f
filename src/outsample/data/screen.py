"""Setting aside the rows that cannot be used, before any model runs."""

from dataclasses import dataclass, replace

import numpy as np

from outsample.data import splits
from outsample.data.samples import Samples
from outsample.errors import InputError, listing

MOST_UNREADABLE = 0.05


@dataclass(frozen=True)
class Screened:
    samples: Samples  # the rows that are used
    loaded: Samples  # all the rows; the masks below are over these
    unreadable: np.ndarray
    unlabelled: np.ndarray


def require_labels(samples: Samples, *, varied: bool = True) -> None:
    targets = samples.targets
    if "label" not in samples.roles:
        raise InputError(
            f"{samples.name} has no labels. Name their column with --label (there are "
            f"{listing(samples.table.order, 20)}), "
            "or put each class's files in a folder of its own."
        )
    y = targets.y[targets.labelled]
    if not len(y):
        raise InputError(f"Every label in {samples.name} is empty.")
    if varied and (y == y[0]).all():
        what = (
            f"one class, {targets.classes[y[0]]!r}"
            if targets.task == "classification"
            else "the same label in every row"
        )
        raise InputError(f"{samples.name} has only {what}. At least two classes or values are needed.")


def unreadable_rows(samples: Samples) -> np.ndarray:
    """A mask. Too many of them mean a wrong path or a broken copy, and what is left would be no fair sample."""
    unreadable = samples.inputs.unreadable()
    if unreadable.mean() > MOST_UNREADABLE:
        raise InputError(
            f"{unreadable.sum():,} of the {len(samples):,} inputs in {samples.name} are empty, missing or unreadable, "
            f"such as {listing(samples.ids[unreadable], 3)}. Over {MOST_UNREADABLE:.0%} is too many to leave out: "
            "mend or remove them."
        )
    return unreadable


def screen(loaded: Samples, *, varied: bool = True) -> Screened:
    unreadable = unreadable_rows(loaded)
    unlabelled = ~loaded.targets.labelled & ~unreadable
    kept = loaded.take(np.flatnonzero(~unreadable & ~unlabelled & (loaded.split != splits.UNUSED)))
    require_labels(kept, varied=varied)
    return Screened(replace(kept, targets=kept.targets.present()), loaded, unreadable, unlabelled)
