"""A text's words, without the case, punctuation and spacing that make no difference to what it says."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

# Scripts that put no space between words: Thai, Lao, Burmese, Khmer, kana and Chinese characters.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_UNSPACED = re.compile(f"[{UNSPACED}]")
# Punctuation that does make a difference: 3.5 and 35, -2 and 2, :) and :(, C# and C, A- and A, != and =
_MEANT = re.compile(
    r"((?<=\d)[.,:/*-](?=\d)|(?<!\w)-(?=\d)|[:;]-?[()](?!\w)|[#-](?<=(?<![\w'\u2019-])[a-z].)(?![\w-])|!(?==))"
)


class _Plain(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if character in "'\u2019`" or category == "Cf":
            self[code] = ""
        elif category[0] in "PZ" or category in ("Cc", "Cs"):
            self[code] = " "
        else:
            self[code] = f" {character} " if category[0] == "S" or _UNSPACED.match(character) else character
        return self[code]


_PLAIN = _Plain()


def words(text: str) -> list[str]:
    """In a script without spaces, each character counts as a word."""
    parts = _MEANT.split(unicodedata.normalize("NFKC", text).casefold())
    parts[::2] = [part.translate(_PLAIN) for part in parts[::2]]
    return "".join(parts).split()


def plain(text: str) -> str:
    """A text that is all punctuation stays as it is."""
    return " ".join(words(text)) or text.strip()


class Corpus(NamedTuple):
    """The words of many texts, end to end, as numbers."""

    codes: np.ndarray
    vocabulary: np.ndarray
    bounds: np.ndarray  # where each text starts, and where the last one ends

    @classmethod
    def of(cls, plains: Sequence[str]) -> "Corpus":
        known: dict[str, int] = {}
        every = chain.from_iterable(map(str.split, plains))
        codes = np.fromiter((known.setdefault(word, len(known)) for word in every), np.int32)
        return cls(codes, np.array(list(known), object), np.cumsum([0, *(len(text.split()) for text in plains)]))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def owners(self) -> np.ndarray:
        """For each word, the text that it is in."""
        return np.repeat(np.arange(len(self.bounds) - 1), self.lengths)

    def hashes(self) -> np.ndarray:
        """For each word, a number that is the same in any corpus."""
        return pd.util.hash_array(self.vocabulary, categorize=False)[self.codes]

    def texts_with(self, keys: np.ndarray) -> np.ndarray:
        """Given a key for each word, the count of texts in which each one's key occurs."""
        codes = pd.factorize(keys)[0]
        once = pd.unique(codes * len(self.bounds) + self.owners) // len(self.bounds)
        return np.bincount(once)[codes]
