"""`--invariant`: the changes that the user says must not matter."""

import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from outsample.data.columns import names_in
from outsample.data.kind import Inputs
from outsample.data.transforms import Transform
from outsample.errors import InputError, first_line, unknown
from outsample.models.resolve import function_in

NONE = "none"
_SYNONYMS = {"color": "colour", "hue": "colour", "flip": "mirror", "translation": "shift", "permutation": "order"}


@dataclass(frozen=True)
class Declared:
    transforms: dict[str, Transform]  # all that are tried
    required: list[str]  # those that the model has to ignore


def read(given: Any, inputs: Inputs) -> Declared:
    """`given` holds names, file.py:function, functions, or a mapping from names to functions."""
    names, own = _parted(given)
    known = inputs.transforms(own)
    if lacking := own.keys() - known.keys():
        raise InputError(f"--invariant {min(lacking)} has no inputs to change. Name them with --input.")
    for name in names:
        if name not in known and name != NONE:
            if not known:
                raise InputError(f"These inputs have no change called {name!r}. Give your own as file.py:function.")
            raise unknown("change for --invariant called", name, [*known, "file.py:function"])
    for name in own:
        known[name] = replace(known[name], make=partial(_guarded, name, known[name].make))
    assumed = [name for name, transform in known.items() if transform.never_matters and NONE not in names]
    required = [name for name in known if name in {*names, *own, *assumed}]
    return Declared({name: known[name] for name in known if known[name].usual or name in required}, required)


def _parted(given: Any) -> tuple[list[str], dict[str, Callable[[Any], Any]]]:
    names: list[str] = []
    own: dict[str, Callable[[Any], Any]] = {}

    def add(name: str, function: Any) -> None:
        if not callable(function):
            raise InputError(f"--invariant takes names, file.py:function or functions, not {type(function).__name__}.")
        own[f"{name}-{len(own) + 1}" if name in own else name] = function

    for item in [] if given is None else given if isinstance(given, list | tuple) else [given]:
        if isinstance(item, Mapping):
            for name, function in item.items():
                add(str(name), function)
        elif not isinstance(item, str):
            add(getattr(item, "__name__", type(item).__name__).replace("<lambda>", "custom"), item)
        else:
            for name in names_in(item):
                file, _, function = name.rpartition(":")
                if file.endswith(".py"):
                    add(function, function_in(Path(file).expanduser(), function))
                else:
                    name = name.casefold().replace("_", "-")
                    names.append(_SYNONYMS.get(name, name))
    return names, own


def _guarded(name: str, make: Callable[[np.ndarray, int], Inputs], rows: np.ndarray, seed: int) -> Inputs:
    try:
        with _seeded(seed):
            return make(rows, seed)
    except Exception as error:
        raise InputError(f"--invariant {name} failed: {type(error).__name__}: {first_line(error)}.") from error


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A user's function may draw from the global generators, and the same seed has to give the same report."""
    if "torch" in sys.modules:
        from outsample.models.networks.loaded import own_randomness

        with own_randomness(seed):
            yield
        return
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
