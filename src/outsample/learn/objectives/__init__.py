"""Training objectives by name. This file imports no torch: an objective's own file is read when it is made."""

import copy
import inspect
from importlib import import_module
from typing import TYPE_CHECKING, Any

from outsample.errors import InputError, unknown

if TYPE_CHECKING:
    from outsample.learn.objectives.base import Objective

# Each name's class, which is in the file of that name.
OBJECTIVES = {
    "erm": "ERM",
    "coral": "Coral",
    "dann": "DANN",
    "irm": "IRM",
    "irm-v1": "IRMv1",
    "group-dro": "GroupDRO",
    "hsic": "HSIC",
    "contrastive": "Contrastive",
    "triplet": "Triplet",
    "n-pair": "NPair",
    "lifted": "Lifted",
    "angular": "Angular",
    "simclr": "SimCLR",
    "prototypical": "Prototypical",
    "maml": "MAML",
    "staged": "Staged",
    "ewc": "EWC",
    "si": "SI",
}


def make(given: Any) -> "Objective":
    """A fresh objective from `name`, `name:setting=value`, an `Objective` or its class, or a function of a batch."""
    if isinstance(given, str):
        return _named(given)
    from outsample.learn.objectives.base import Function, Objective

    if isinstance(given, Objective):
        return copy.deepcopy(given)  # each seed starts from the state that the user gave
    if isinstance(given, type) and issubclass(given, Objective):
        return given()
    if callable(given):
        return Function(given)
    raise InputError(f"An objective is a name, an Objective or a function from a batch to its loss, not {given!r}.")


def _named(text: str) -> "Objective":
    name, *pairs = (part.strip() for part in text.split(":"))
    name = name.lower().replace("_", "-")
    if name not in OBJECTIVES:
        raise unknown("objective", name, OBJECTIVES)
    kind = getattr(import_module(f"{__name__}.{name.replace('-', '_')}"), OBJECTIVES[name])
    known = {key: it.annotation for key, it in inspect.signature(kind).parameters.items() if it.default is not it.empty}
    settings = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        key = key.replace("-", "_")
        if not known:
            raise InputError(f"The objective {name} has no settings. Leave out ':{pair}'.")
        if key not in known:
            raise unknown(f"{name} setting", key, known)
        settings[key] = _value(f"{name}:{key}", value, known[key])
    return kind(**settings)


def _value(setting: str, text: str, kind: Any) -> Any:
    if kind in (str, str | None):
        return text
    whole = kind in (int, int | None)
    try:
        value = int(text) if whole else float(text)
    except ValueError:
        value = -1
    if not 0 <= value < float("inf"):
        raise InputError(f"{setting} takes a {'whole ' * whole}number of 0 or more, not {text!r}.")
    return value
