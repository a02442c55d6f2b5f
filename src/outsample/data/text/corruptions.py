"""Ways to spoil a text, each at five severities. A higher severity spoils the same words, and more."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from outsample.data.text.words import UNSPACED

_PIECES = re.compile(rf"([{UNSPACED}]|[^\s{UNSPACED}]+)")
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_BESIDE = {key: row[max(at - 1, 0) : at] + row[at + 1 : at + 2] for row in _KEYBOARD for at, key in enumerate(row)}


def _typo(word: str, luck: np.ndarray) -> str:
    """One letter swapped with the next, left out, struck twice, or struck beside its key."""
    letters = [place for place, character in enumerate(word) if character.isalpha()]
    at, slip = letters[int(luck[0] * len(letters))], int(4 * luck[1])
    before, letter, after = word[:at], word[at], word[at + 1 :]
    if slip == 0 and after[:1].isalpha() and after[0] != letter:
        return before + after[0] + letter + after[1:]
    if slip == 1 and len(letters) > 1:
        return before + after
    if slip == 2 and (keys := _BESIDE.get(letter.lower())):
        key = keys[int(luck[2] * len(keys))]
        return before + (key.upper() if letter.isupper() else key) + after
    return before + 2 * letter + after


def _case(word: str, luck: np.ndarray) -> str:
    others = [other for other in dict.fromkeys((word.upper(), word.lower(), word.capitalize())) if other != word]
    return others[int(luck[0] * len(others))] if others else word


class Corruption(NamedTuple):
    apply: Callable[[str, np.ndarray], str]  # to one word, with three random numbers
    amounts: tuple[float, ...]
    wording: str


CORRUPTIONS = {
    "typos": Corruption(_typo, (0.05, 0.1, 0.2, 0.35, 0.5), "a typo in {:.0%} of words"),
    "case": Corruption(_case, (0.1, 0.25, 0.5, 0.75, 1), "{:.0%} of words in another case"),
    "dropped-words": Corruption(lambda word, luck: "", (0.05, 0.1, 0.2, 0.35, 0.5), "{:.0%} of words left out"),
}


def corrupt(text: str, name: str, severity: int, seed: int) -> str:
    kind, rng, pieces = CORRUPTIONS[name], np.random.default_rng(seed), _PIECES.split(text)
    places = [place for place in range(1, len(pieces), 2) if any(map(str.isalpha, pieces[place]))]
    # Rounded at random, so that the share is as stated in short texts too.
    count = int(kind.amounts[severity - 1] * len(places) + rng.random())
    if name == "dropped-words":
        count = max(min(count, len(places) - 1), 0)
    for place, luck in zip(rng.permutation(places)[:count], rng.random((count, 3)), strict=True):
        pieces[place] = kind.apply(pieces[place], luck)
        if not pieces[place]:
            pieces[place + 1] = ""
    changed = "".join(pieces)
    return changed if text[-1:].isspace() else changed.rstrip()
