"""Progress of long work. It is silent unless a display is listening."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], object]
Display = Callable[[str, int], AbstractContextManager[Advance]]


@contextmanager
def _silent(title: str, total: int) -> Iterator[Advance]:
    yield lambda done: None


_display: ContextVar[Display] = ContextVar("display", default=_silent)


def task(title: str, total: int) -> AbstractContextManager[Advance]:
    """A piece of work with `total` steps. Call what it yields with the number of steps just finished."""
    return _display.get()(title, total)


@contextmanager
def shown_on(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
