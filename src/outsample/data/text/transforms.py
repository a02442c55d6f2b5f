"""Changes to a text that leave its words alone."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from outsample.data.kind import Inputs
from outsample.data.transforms import Own, Transform, remaking, users


def _case(text: str, rng: np.random.Generator) -> str:
    forms = text.lower(), text.upper(), re.sub(r"\S+", lambda word: word[0].capitalize(), text)
    # In capitals, "straße" gains a letter.
    others = [form for form in dict.fromkeys(forms) if form != text and form.lower() == text.lower()]
    return others[rng.integers(len(others))] if others else text


def _spacing(text: str, rng: np.random.Generator) -> str:
    widened = re.sub(" ", lambda _: " " * int(rng.integers(1, 3)), text)
    return f" {widened}" if rng.random() < 0.5 else f"{widened} "


CHANGES = {
    "case": ("lower case, capitals or title case", _case),
    "spacing": ("half the spaces doubled, and one added at an end", _spacing),
}


def of(texts: Inputs, build: Callable[[Iterable[str]], Inputs], own: Own) -> dict[str, Transform]:
    known = {name: Transform(words, remaking(texts, build, name, change)) for name, (words, change) in CHANGES.items()}
    return known | users(texts, lambda made: build(map(_text, made)), own)


def _text(result: Any) -> str:
    if not isinstance(result, str):
        raise TypeError(f"it must return a text, not {type(result).__name__}")
    return result
