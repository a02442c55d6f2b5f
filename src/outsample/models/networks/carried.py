"""A loaded network on its way to a machine that has neither its files nor the hub."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outsample.models.networks.loaded import Loaded


class Carried:
    """A `Source.load` that loads nothing until it is pickled, and then takes the weights along."""

    def __init__(self, load: "Callable[[], Loaded]") -> None:
        self._load = load

    def __call__(self, kind: str, example: Any) -> "Loaded":
        return self._load()

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._load(),)


def _arrived(loaded: "Loaded") -> Carried:
    return Carried(lambda: loaded)
