"""Streams worked on by threads. Threads, unlike spawned workers, need no `__main__` guard and suit notebooks."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")
_SMALL = 500_000


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fitting(values: int) -> AbstractContextManager[object]:
    """One thread for a small problem. More only wait for each other, and on a busy machine a hundred times longer."""
    return _libraries(len(sys.modules)).limit(limits=1) if values < _SMALL else nullcontext()


@lru_cache(maxsize=1)
def _libraries(imported: int) -> Any:
    """Looking for thread pools is slow, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    stream = iter(items)
    while chunk := list(islice(stream, size)):
        yield chunk


def ahead(work: Callable[[T], U], items: Iterable[T], workers: int) -> Iterator[U]:
    """`map`, in order, running only a little ahead of its reader so that memory stays bounded."""
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[U]] = deque()
        try:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > workers + 1:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
