"""Samples that hold all that they are made of, for a machine that cannot see this one's files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outsample.cache import Cache
from outsample.data import export
from outsample.data.media import Media
from outsample.data.samples import Samples


@dataclass(frozen=True)
class _Held:
    contents: list[Any]

    def read(self, rows: np.ndarray) -> Iterator[Any]:
        return (self.contents[row] for row in rows)


def detached(samples: Samples) -> Samples:
    """Files are read into memory as they are stored. The other kinds of input are there already."""
    inputs, table = samples.inputs, samples.table
    if isinstance(inputs, Media):
        inputs = type(inputs)(_Held(list(inputs.read(samples.everything))), samples.everything, Cache())  # type: ignore[arg-type]
        inputs.hashes = samples.inputs.hashes
    held = export.embedded(table)
    order = [name for name in table.order if name not in held]
    return replace(samples, inputs=inputs, table=replace(table, frame=table.frame[order], files={}, order=order))
