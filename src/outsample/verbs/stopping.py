"""Ctrl-C, and the signal by which a job scheduler asks for the same."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Stopped(Exception):
    def __init__(self, number: int) -> None:
        super().__init__("Nothing is half-written, and the same command goes on from what is in the cache.")
        self.status = 128 + number  # as shells report it


@contextmanager
def stoppable() -> Iterator[None]:
    """Either signal unwinds the work, which saves what it has, and comes out as `Stopped`."""
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, stop) for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)}
    try:
        yield
    except BaseException as error:
        # Some libraries turn an interruption into an error of their own.
        if received or isinstance(error, KeyboardInterrupt):
            raise Stopped(received[0] if received else signal.SIGINT) from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
