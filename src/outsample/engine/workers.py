"""Where independent jobs run: one after another in this process, or side by side on Ray."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.util import find_spec
from typing import Any, TypeVar

from outsample.errors import InputError

J = TypeVar("J")
R = TypeVar("R")


class Workers:
    """This process."""

    remote = False

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Workers":
        """Those that `--ray` asks for. A missing extra or a wrong address is refused here, before any long work."""
        if options.get("ray") in (None, False):
            return Workers()
        if find_spec("ray") is None:
            raise InputError("--ray needs Ray. Install it with: pip install 'outsample[ray]'")
        from outsample.engine.cluster import Cluster

        address = "local" if options["ray"] is True else str(options["ray"])
        return Cluster(address, options.get("device") or "auto")

    def map(self, fn: Callable[[J], R], jobs: Iterable[J]) -> Iterator[R]:
        """`fn` of each job, in order. Jobs are drawn only a little ahead of the results that are taken.

        On Ray, `fn` travels to each worker once, and a job whose worker dies is run again. So `fn` and the job must
        hold all that they need, rather than paths to it, and return all that they make.
        """
        return map(fn, jobs)

    def count(self) -> int:
        """How many jobs can run at once."""
        return 1

    def device(self, here: str) -> str:
        """The device that a job has, given the one that this process would use."""
        return here
