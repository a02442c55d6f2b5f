"""A stream of prepared inputs through a network: batched by length where lengths differ, and given back in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from outsample import threads
from outsample.cache import Arrays
from outsample.engine.memory import Halving
from outsample.models.base import CUT, Item, Network

_SORTED_BATCHES = 32  # sorted at a time: enough to leave little padding, and little to hold or to lose
_MOST_ROWS = 256


def prepared(model: Network, decode: Callable[[Any], Any], stored: Iterable[Any], size: int) -> Iterator[Item]:
    prepare, chunks = model.preparer(), threads.chunks(stored, size)
    work: Callable[[list[Any]], list[Item]] = lambda chunk: [prepare(decode(row)) for row in chunk]  # noqa: E731
    # On a CPU the network has every core, and a decoding thread would only stall its barriers.
    for items in map(work, chunks) if model.device == "cpu" else threads.ahead(work, chunks, min(threads.cores(), 16)):
        yield from items


def results(model: Network, items: Iterator[Item], size: int, precision: str) -> Iterator[Arrays]:
    """The items' fields, in parts. `size` is that of a batch, where all items have one size."""

    def forward(batch: Sequence[Item]) -> Arrays:
        return next(model.forward(iter([batch]), precision))

    halving = Halving(model.name)
    positions = model.batch_positions(precision)
    if positions is None:
        for chunk in threads.chunks(items, size):
            # The last batch is filled up, since kernels are chosen, and round, by the batch's size.
            filled = halving.joined(forward, chunk + chunk[-1:] * (size - len(chunk)))
            yield {name: values[: len(chunk)] for name, values in filled.items()}
        return
    for window, lengths in windows(model, items, positions):
        groups = by_length(lengths, positions)
        found = [halving.joined(forward, [window[row] for row in group]) for group in groups]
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


def windows(model: Network, items: Iterator[Item], positions: int) -> Iterator[tuple[list[Item], list[int]]]:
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
