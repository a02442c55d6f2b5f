"""Whether a model's own head can be scored on these labels, and which output is which class."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from outsample.data import labels
from outsample.data.samples import Samples
from outsample.data.targets import Targets
from outsample.errors import InputError, first_line, listing, unknown
from outsample.learn.metric import conventional_positive
from outsample.models.base import Head, Model

MODES = ("auto", "own", "probe")
NEARLY_ALL, MOST = 0.9, 0.5


@dataclass(frozen=True)
class Match:
    """For each output of a head, its name, and its class in the data or -1."""

    codes: np.ndarray
    names: list[str]

    def knows(self, classes: np.ndarray) -> np.ndarray:
        return np.isin(classes, self.codes)


def read_classes(given: Any) -> list[str] | None:
    """Output names from a list, or a file: one name on each line, or JSON as a list or a mapping either way round."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        try:
            text = Path(given).expanduser().read_text("utf-8-sig")
            given = (
                json.loads(text) if str(given).casefold().endswith(".json") else filter(str.strip, text.splitlines())
            )
        except (OSError, ValueError) as error:
            raise InputError(f"--classes {given} cannot be read: {first_line(error)}.") from None
    if isinstance(given, Mapping):
        by_name = all(isinstance(value, int) for value in given.values())
        places = {str(value if by_name else name): name if by_name else value for name, value in given.items()}
        if set(places) != {str(index) for index in range(len(given))}:
            raise InputError("A mapping in --classes must number the outputs 0, 1, 2 and so on.")
        given = [places[str(index)] for index in range(len(places))]
    names = [labels.spelling(name) for name in given]
    if len({name.casefold() for name in names}) < len(names):
        raise InputError("--classes names a class twice. Give each output its own name, in the head's order.")
    return names


def match(model: Model, samples: Samples, classes: list[str] | None, positive: Any) -> Match | None:
    """None for a model with no head, or with one whose outputs have no names."""
    head, targets = model.card.head, samples.targets
    if head is None:
        return None
    if targets.task == "regression":
        return Match(np.zeros(1, int), ["value"]) if head.width == 1 and head.names is None else None
    if head.complete and head.names:
        codes = [targets.code(name) for name, *_ in head.names]
        return Match(np.array([-1 if code is None else code for code in codes]), [name for name, *_ in head.names])
    single = head.width == 1 and targets.task == "classification"
    names = head.names
    if classes is not None and not (head.general and names and len(classes) != head.width):
        if len(classes) != head.width and not (single and len(classes) == 2):
            raise InputError(f"--classes names {len(classes)} classes, but {model.name} has {head.width} outputs.")
        names = [[name] for name in classes]
    elif names is None and not model.card.layers:
        names = _evident(head, samples, positive)
    if names is None:
        return None
    if single and len(names) == 1:  # the one output is for the named class, against the other
        other = [name for code, name in enumerate(targets.classes) if code != targets.code(names[0][0])]
        names = [[other[0] if len(other) == 1 else "(other)"], names[0]]
    return Match(_codes(names, targets), [str(synonyms[0]) for synonyms in names])


def _evident(head: Head, samples: Samples, positive: Any) -> list[list[str]] | None:
    """The order of stored or estimated outputs, where it can be only one."""
    targets = samples.targets
    if head.width == 1 and targets.task == "classification":
        code = conventional_positive(targets) if positive is None else targets.require(positive)
        return None if code is None else [[targets.classes[code]]]
    if len(samples.roles["label"]) == head.width > 1:
        return [[name] for name in targets.classes]
    numbered = {targets.code(index) for index in range(head.width)} >= set(range(len(targets.classes)))
    return [[str(index)] for index in range(head.width)] if numbered else None


def _plain(name: str) -> str:
    """Spaces for what joins words. A sign joins none: -1 is not 1, nor A- A."""
    return " ".join(re.sub(r"(?<=\w)-+(?=\w)|\s-+\s", " ", name.replace("_", " ")).split())


def _codes(names: Sequence[Sequence[str]], targets: Targets) -> np.ndarray:
    """By name, the surest reading first: ImageNet's "Cardigan" is a dog and its "cardigan" a garment."""
    exact = {name: code for code, name in enumerate(targets.classes)}
    codes = np.array([exact.get(synonyms[0], -1) for synonyms in names], int)
    wanted = [[_plain(name), *re.findall(r"\bn\d{8}(?!\d)", name)] for name in targets.classes]
    for depth, fold in ((1, str), (None, str), (1, str.casefold), (None, str.casefold)):
        free = {fold(form): code for code, forms in enumerate(wanted) if code not in codes for form in forms}
        for output in np.flatnonzero(codes < 0).tolist():
            forms = (fold(_plain(name)) for name in names[output][:depth])
            codes[output] = next((free[form] for form in forms if form in free), -1)
    for output in np.flatnonzero(codes < 0).tolist():  # 1 for True, or the integer that a file stored for a name
        code = targets.code(names[output][0])
        codes[output] = code if code is not None and code not in codes else -1
    return codes


def scores_own_head(model: Model, found: Match | None, targets: Targets, seen: np.ndarray, mode: str) -> bool:
    """True for the model's own head, False for something that outsample fits. Refuses where that would mislead."""
    head = model.card.head
    if mode not in MODES:
        raise unknown("--head", mode, MODES)
    if head is None:
        if mode == "own" and model.card.layers:
            raise InputError(f"{model.name} has no head of its own to score. Leave out --head own to fit a probe.")
        return False
    must = mode == "own" or not model.card.layers
    if mode == "probe" and not must:
        return False
    or_probe = ", or --head probe to fit a new head" if model.card.layers else ""
    if targets.task == "regression":
        if found is None and must:
            raise InputError(f"{model.name} gives {head.width} outputs, but the label is one number. Check --task.")
        return found is not None
    # A single output serves two classes, and "no finding" is a label that needs none.
    spare = len(seen) == 2 or targets.task == "multilabel"
    as_wide = head.width in (len(seen), len(targets.classes), len(seen) - spare)
    if found is None:
        if must or as_wide:
            one = " (for a single output, the class that it stands for)" if head.width == 1 else ""
            raise InputError(
                f"{model.name} has {head.width} outputs with no names, so there is no telling which class is which. "
                f"Pass --classes FILE with one name on each line, in the outputs' order{one}{or_probe}."
            )
        return False
    known = found.knows(seen)
    # Outputs 0, 1, 2 beside labels 1, 2, 3 share names by accident.
    renumbered = as_wide and not known.all() and all(name.isdecimal() for name in found.names)
    covered = known.mean() >= NEARLY_ALL or np.mean(found.codes >= 0) > MOST or (must and known.any())
    if covered and not renumbered:
        return True
    if must or (as_wide and not head.general):
        raise InputError(
            f"{model.name} has the classes {listing(found.names, 5)}, which are not the labels "
            f"{listing(targets.classes, 5)}. Pass --classes FILE with the label for each output, in order{or_probe}."
        )
    return False
