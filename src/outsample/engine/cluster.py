"""Jobs as Ray tasks. Ray places them, and runs them again when a worker or a machine is lost."""

import logging
import os
import signal
import socket
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from importlib import import_module
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from outsample.engine import shipping
from outsample.engine.workers import J, R, Workers
from outsample.errors import InputError, first_line

_RETRIES = 3
_GRACE = 2  # seconds that a job has to end by itself, before it is cancelled
_CLUSTERED = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # at 0, on any system, Ray keeps to loopback
_FORMS = "Give local, auto, HOST:PORT or ray://HOST:PORT."
_joined: list[str] = []  # the address that outsample connected this process to, if the caller had not connected it


class Cluster(Workers):
    remote = True

    def __init__(self, address: str, device: str) -> None:
        self._address, self._device = address, device
        self._sent: tuple[object, str, Any] | None = None
        # A local Ray is started only for the first job, so that a cached rerun does without it.
        if address != "local":
            _connected(address)

    def count(self) -> int:
        resources = _connected(self._address).cluster_resources()
        return max(int(resources.get("GPU" if self._on_gpus else "CPU", 0)), 1)

    def device(self, here: str) -> str:
        if self._address == "local" and here == "cpu":
            return here
        return "cuda" if self._on_gpus else "cpu"

    @cached_property
    def _on_gpus(self) -> bool:
        """Settled once, since results are cached by device."""
        if self._device == "cpu":
            return False
        found = _connected(self._address).cluster_resources().get("GPU", 0) > 0
        if not found and self._device != "auto":
            raise InputError(f"--device {self._device} needs a GPU, and Ray has none. Pass --device auto.")
        return found

    def _cores(self, ray: Any, jobs: int | None) -> int:
        """For each job: a GPU's share of its machine; or one, unless so few jobs would leave the rest idle."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if self._on_gpus:
            shares = [node["CPU"] / node["GPU"] for node in nodes if node.get("GPU")]
        else:
            shares = [node["CPU"] / -(-jobs // len(nodes)) for node in nodes] if jobs else []
        return max(int(min(shares, default=1)), 1)

    def map(self, fn: Callable[[J], R], jobs: Iterable[J]) -> Iterator[R]:
        def task(*parcels: Any) -> bytes:
            # Imported here, so that a worker without outsample says so.
            from outsample.engine.shipping import work

            return work(*parcels)

        ray = _connected(self._address)
        if self._sent is None or self._sent[0] != fn:
            self._sent = fn, os.urandom(8).hex(), ray.put(shipping.packed(fn))
        _, name, function = self._sent
        # max_calls=0 keeps a GPU's process, and the model in it, for the next job. Each idle process that has used
        # another GPU can cost one retry: see `shipping.work`.
        retries = _RETRIES + self._on_gpus * self.count()
        cores = self._cores(ray, len(jobs) if isinstance(jobs, Sized) else None)
        remote = ray.remote(num_cpus=cores, num_gpus=int(self._on_gpus), max_calls=0, max_retries=retries)(task)
        versions, running = shipping.versions(), deque[Any]()
        try:
            for job in jobs:
                # In a list, a reference is fetched only by a worker that asks for it.
                running.append(remote.remote(versions, name, [function], shipping.packed(job)))
                while len(running) > 2 * self.count():
                    yield _result(ray, running)
            while running:
                yield _result(ray, running)
        finally:
            # Cancelling a task as it finishes can crash the driver. A stream's jobs take seconds, and are left to end.
            if running and isinstance(jobs, Sized):
                with suppress(Exception):
                    for reference in ray.wait([*running], num_returns=len(running), timeout=_GRACE)[1]:
                        ray.cancel(reference, force=True)


def _result(ray: Any, running: deque[Any]) -> Any:
    lost = ray.exceptions
    try:
        result, refusal, said = shipping.unpacked(ray.get(running[0]))
    except ImportError as error:
        raise InputError(
            f"A Ray worker lacks a package ({first_line(getattr(error, 'cause', error))}). "
            "Install the same packages on every node."
        ) from None
    except (lost.WorkerCrashedError, lost.NodeDiedError, lost.ObjectLostError, lost.OutOfMemoryError) as error:
        raise InputError(
            f"A job's Ray workers died again and again ({first_line(error)}). Give them more memory, or run without "
            "--ray. What was finished is in the cache."
        ) from None
    running.popleft()
    for message in said:
        warnings.warn(message, stacklevel=2)
    if refusal is not None:
        raise InputError(refusal)
    return result


def _connected(address: str) -> Any:
    """Ray, connected. The connection lasts as long as the process, and one that the caller made is used as it is."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray: Any = sys.modules.get("ray")
    if ray and ray.is_initialized():
        if _joined in ([], [address]):
            return ray
        ray.shutdown()
    _joined.clear()
    if address not in ("local", "auto"):
        _knock(address)
    with private() if address == "local" else nullcontext(), _keeping(signal.SIGTERM):
        ray = import_module("ray")
        options = {"include_dashboard": False} if address == "local" else {}
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        except Exception as error:
            raise InputError(f"Ray cannot be reached at {address!r}: {first_line(error)}. {_FORMS}") from None
    _joined.append(address)
    return ray


def _knock(address: str) -> None:
    """Ray itself goes on trying a wrong address for many minutes."""
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.hostname or not place.port:
            raise ValueError
        socket.create_connection((place.hostname, place.port), timeout=10).close()
    except ValueError:
        raise InputError(f"--ray {address} is no address. {_FORMS}") from None
    except OSError as error:
        raise InputError(
            f"Nothing answers at {address} ({error.strerror or first_line(error)}). "
            "Start Ray there, or pass --ray local."
        ) from None


@contextmanager
def private() -> Iterator[None]:
    """A Ray that outsample starts listens on loopback, and calls nobody."""
    with ExitStack() as stack:
        if "ray" not in sys.modules:  # it reads this as it is imported, and its processes must agree
            # Not mock.patch.dict, which ends by emptying the environment for a moment, while Ray's threads read it.
            before, os.environ[_CLUSTERED] = os.environ.get(_CLUSTERED), "0"
            stack.callback(os.environ.update, {} if before is None else {_CLUSTERED: before})
            stack.callback(os.environ.pop, _CLUSTERED, None)
        import_module("ray")
        # With no dashboard the API server has only the usage module to run, and that asks cloud metadata addresses
        # where it is, even when statistics are off.
        try:
            stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        except (ImportError, AttributeError):
            warnings.warn(
                "This version of Ray may ask cloud metadata addresses where it runs, and outsample cannot stop it. "
                "Its usage statistics are off.",
                stacklevel=2,
            )
        yield


@contextmanager
def _keeping(number: int) -> Iterator[None]:
    """Ray takes the signal's handler for itself."""
    handler = signal.getsignal(number)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(number, handler)
