"""A network's pass over some rows, cut into jobs for other machines. Each job holds whole batches of a local pass, so
that the results are the same to the last bit on the same hardware."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from outsample import threads
from outsample.cache import Arrays
from outsample.data.kind import Inputs
from outsample.data.media import content
from outsample.engine import batching, shipping
from outsample.engine.workers import Workers
from outsample.models.base import Network

_WORK = {"cpu": 2e11, "cuda": 2e13}  # multiply-adds in a job: a few seconds
_MOST_ROWS = 1024
_MOST_BYTES = 32 << 20


class _Job(NamedTuple):
    rows: list[Any]  # as they are stored; or, with no `decode`, prepared
    decode: Callable[[Any], Any] | None
    size: int
    precision: str


@dataclass(frozen=True)
class _Pass:
    """Equal for every view of one model, so that a worker loads it once."""

    network: Network = field(compare=False)
    origin: Network | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pass, (self.network, None)

    def __call__(self, job: _Job) -> Arrays:
        items = batching.prepared(self.network, job.decode, job.rows, job.size) if job.decode else iter(job.rows)
        parts = list(batching.results(self.network, items, job.size, job.precision))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def results(workers: Workers, model: Network, inputs: Inputs, rows: np.ndarray, precision: str) -> Iterator[Arrays]:
    there = model.moved(workers.device(model.device))
    size, stored = min(there.batch_size(precision), len(inputs)), inputs.read(rows)
    if positions := there.batch_positions(precision):
        # Which rows share a batch follows from their lengths, which are known only once they are prepared.
        windows = batching.windows(model, batching.prepared(model, inputs.decode, stored, size), positions)
        jobs = (_Job(window, None, size, precision) for window, _ in windows)
    else:
        by_work = _WORK[there.device] / max(model.card.size["multiply_adds"], 1)
        most = min(by_work, _MOST_ROWS, len(rows) / (4 * workers.count()))
        jobs = (_Job(part, shipping.decoder(inputs), size, precision) for part in _parts(stored, size, most))
    return workers.map(_Pass(there, model), jobs)


def _parts(stored: Iterator[Any], size: int, most: float) -> Iterator[list[Any]]:
    part: list[Any] = []
    weight = 0
    # A changed row is made here, since the function that stands for it may hold on to all the data.
    for batch in threads.ahead(lambda rows: [*map(content, rows)], threads.chunks(stored, size), threads.cores()):
        part += batch
        weight += sum(len(row) if isinstance(row, bytes) else getattr(row, "nbytes", 0) for row in batch)
        if len(part) >= most or weight >= _MOST_BYTES:
            yield part
            part, weight = [], 0
    if part:
        yield part
