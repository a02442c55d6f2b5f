"""Batches that are too large for the device's memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from outsample.cache import Arrays
from outsample.errors import InputError, first_line

T = TypeVar("T")
U = TypeVar("U")

# How torch words it on CUDA and MPS, in cuBLAS and cuDNN, and on a CPU.
_SIGNS = ("out of memory", "_alloc_failed", "can't allocate memory")


def ran_out(error: BaseException) -> bool:
    told = isinstance(error, RuntimeError) and any(sign in str(error).casefold() for sign in _SIGNS)
    return told or isinstance(error, MemoryError) or (error.__cause__ is not None and ran_out(error.__cause__))


@dataclass
class Halving:
    """Runs each batch in as many parts as memory demands. What it learns holds for the batches that follow."""

    name: str
    parts: int = 1

    def __call__(self, work: Callable[[Sequence[T]], U], batch: Sequence[T]) -> list[U]:
        done: list[U] = []
        start = 0
        while start < len(batch):
            part = batch[start : start + -(-len(batch) // self.parts)]
            try:
                done.append(work(part))
                start += len(part)
            except Exception as error:
                if not ran_out(error):
                    raise
                if len(part) == 1:
                    raise InputError(
                        f"{self.name} runs out of memory on a single row ({first_line(error)}). Free the device, or "
                        "pass --device cpu."
                    ) from None
                # The retry waits for the end of this block: until then the traceback holds the failed pass's tensors.
                self.parts *= 2
        return done

    def joined(self, work: Callable[[Sequence[T]], Arrays], batch: Sequence[T]) -> Arrays:
        first, *rest = parts = self(work, batch)
        return {name: np.concatenate([part[name] for part in parts]) for name in first} if rest else first
