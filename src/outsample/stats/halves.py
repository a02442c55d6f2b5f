"""Two halves of the rows, one to choose on and one to confirm on, with nothing shared between them."""

from dataclasses import replace

import numpy as np

from outsample.stats.intervals import Units


def halves(labels: np.ndarray, units: Units, copies: np.ndarray | None, seed: int) -> np.ndarray:
    """A mask of the first half. Each class is split evenly, and each group and set of copies stays on one side.

    `copies` has a key for each row, equal for exact copies. A class that whole groups leave on one side, as when it
    has one group, is split across its groups: a half with no rows of a class could neither find nor score it. Copies
    are never parted.
    """
    rng, alone = np.random.default_rng(seed), np.arange(len(labels))
    copies = alone if copies is None else np.unique(copies, return_inverse=True)[1]
    group = alone if units.group is None else np.unique(units.group, return_inverse=True)[1]
    while True:
        first = _deal(labels, _joined(group, copies), rng)
        one_sided = (np.bincount(labels, first) == 0) | (np.bincount(labels, ~first) == 0)
        freed = one_sided[labels] & (np.bincount(group)[group] > 1)
        if not freed.any():
            return first
        group = np.where(freed, group.max() + 1 + alone, group)


def with_copies(units: Units, copies: np.ndarray) -> Units:
    """The units in which exact copies are as dependent as the rows of a group. Ten copies are not ten witnesses."""
    distinct, copies = np.unique(copies, return_inverse=True)
    if len(distinct) == units.n:
        return units
    group = copies if units.group is None else np.unique(units.group, return_inverse=True)[1]
    return replace(units, group=_joined(group, copies))


def _joined(*keys: np.ndarray) -> np.ndarray:
    """A number for each row, equal for rows that any chain of equal keys links."""
    root = np.arange(len(keys[0]))
    while True:
        before = root.copy()
        for key in keys:
            lowest = np.full(key.max() + 1, len(root))
            np.minimum.at(lowest, key, root)
            np.minimum.at(root, root.copy(), lowest[key])
            root = root[root]
        if (root == before).all():
            return np.unique(root, return_inverse=True)[1]


def _deal(labels: np.ndarray, bundle: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each bundle of rows, large ones first, to the half that is shorter of its classes."""
    class_sizes, sizes = np.bincount(labels), np.bincount(bundle)
    pairs, counts = np.unique(bundle * len(class_sizes) + labels, return_counts=True)
    owners, classes = np.divmod(pairs, len(class_sizes))
    contents: list[list[tuple[int, int]]] = [[] for _ in sizes]
    for owner, label, count in zip(owners.tolist(), classes.tolist(), counts.tolist(), strict=True):
        contents[owner].append((label, count))
    weight, lead = (1 / np.maximum(class_sizes, 1) ** 2).tolist(), [0] * len(class_sizes)
    first = rng.random(len(sizes)) < 0.5  # stands where the halves are level
    # Blurring the sizes lets the seed matter even when no two are equal.
    for owner in np.argsort(-sizes * rng.uniform(1, 2, len(sizes))).tolist():
        if tilt := sum(lead[label] * count * weight[label] for label, count in contents[owner]):
            first[owner] = tilt < 0
        for label, count in contents[owner]:
            lead[label] += count if first[owner] else -count
    return first[bundle]
