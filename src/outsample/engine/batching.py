"""A stream of prepared inputs through a network: batched by length where lengths differ, and given back in order."""

from collections.abc import Iterator

import numpy as np

from outsample import threads
from outsample.cache import Arrays
from outsample.models.base import CUT, Item, Network

_SORTED_BATCHES = 32  # sorted at a time: enough to leave little padding, and little to hold or to lose
_MOST_ROWS = 256


def results(model: Network, items: Iterator[Item], count: int, precision: str) -> Iterator[Arrays]:
    """The fields of `count` items, in parts."""
    positions = model.batch_positions(precision)
    if positions is None:
        yield from _of_one_size(model, items, count, precision)
        return
    for window, lengths in _windows(model, items, positions):
        groups = by_length(lengths, positions)
        found = list(model.forward(([window[row] for row in group] for group in groups), precision))
        back = np.argsort(np.concatenate(groups))
        fields = {name: np.concatenate([part[name] for part in found])[back] for name in found[0]}
        yield fields | ({CUT: np.array([item[CUT] for item in window], bool)} if model.card.limit else {})


def by_length(lengths: list[int], positions: int) -> list[list[int]]:
    """Batches of rows of like length, each with at most `positions` once it is padded. The longest come first."""
    groups: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        if not groups or len(groups[-1]) >= min(positions // max(lengths[groups[-1][0]], 1), _MOST_ROWS):
            groups.append([])
        groups[-1].append(row)
    return groups


def _windows(model: Network, items: Iterator[Item], positions: int) -> Iterator[tuple[list[Item], list[int]]]:
    window, lengths, total = [], [], 0
    for item in items:
        window.append(item)
        lengths.append(model.length(item))
        total += max(lengths[-1], positions // _MOST_ROWS)
        if total >= _SORTED_BATCHES * positions:
            yield window, lengths
            window, lengths, total = [], [], 0
    if window:
        yield window, lengths


def _of_one_size(model: Network, items: Iterator[Item], count: int, precision: str) -> Iterator[Arrays]:
    size = min(model.batch_size(precision), count)
    # The last batch is filled up, since kernels are chosen, and round, by the batch's size.
    batches = (chunk + chunk[-1:] * (size - len(chunk)) for chunk in threads.chunks(items, size))
    for start, found in zip(range(0, count, size), model.forward(batches, precision), strict=True):
        yield {name: values[: count - start] for name, values in found.items()}
