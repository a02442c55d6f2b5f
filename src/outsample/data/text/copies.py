"""Near copies among texts: the same words but for typos, or most of the same uncommon phrases.

Two questions from one template are neither. They differ in real words, and what they share is common.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from outsample.data.kind import Pairs
from outsample.data.text.candidates import candidates
from outsample.data.text.words import Corpus

FEWEST_CHARACTERS = 10
CHARACTERS_FOR_A_TYPO = 20  # one typo is allowed, and one more for each so many characters
RARE, RARER = 2, 100  # a misspelling is in so few texts, and in one more for each so many with the right spelling
SLOT = 4  # so many texts that differ in one place alone show a template
PHRASE, COMMON = 3, 10  # a phrase of so many words, in more than so many texts, belongs to the language or a template
FEWEST_PHRASES, SHARED_PHRASES = 12, 0.6
_MIX = np.uint64(0x9E3779B97F4A7C15)


def near_copies(plains: Sequence[str]) -> Pairs:
    """Among distinct texts in their plain form. Each pair is given once."""
    packed = np.array([text.replace(" ", "") for text in plains], object)
    sizes = np.array([*map(len, packed)], int)
    rows = np.flatnonzero(sizes >= FEWEST_CHARACTERS)
    if len(rows) < 2:
        return Pairs.none()
    judge, typos = _Judge(plains), 1 + sizes // CHARACTERS_FOR_A_TYPO
    long = judge.corpus.lengths >= FEWEST_PHRASES + PHRASE - 1
    a, b = (rows[side] for side in candidates(list(packed[rows]), typos[rows], long[rows]))
    scores = np.zeros(len(a))
    for place, (one, other) in enumerate(zip(a, b, strict=True)):
        slips = 0 if packed[one] == packed[other] else judge.typos(one, other, typos[one])
        if slips is not None:
            scores[place] = 1 - max(slips, 0.5) / sizes[one]
        elif long[one] and long[other]:
            scores[place] = judge.shared_phrases(one, other)
    found = scores > 0
    return Pairs(a[found], b[found], scores[found].clip(max=0.99))  # 1 is for what is certain


class _Judge:
    """Compares two texts in the light of all the others."""

    def __init__(self, plains: Sequence[str]) -> None:
        self.plains, self.corpus = plains, Corpus.of(plains)
        counts = np.zeros(len(self.corpus.vocabulary), int)
        counts[self.corpus.codes] = self.corpus.texts_with(self.corpus.codes)
        self.counts = dict(zip(self.corpus.vocabulary, counts.tolist(), strict=True))

    def typos(self, one: int, other: int, most: int) -> int | None:
        """How many typos part the two; None if anything else does, or more than `most`."""
        a, b = self.plains[one].split(), self.plains[other].split()
        i = j = count = 0
        while i < len(a) and j < len(b) and count <= most:
            if a[i] == "".join(b[j : j + 2]) != b[j]:
                j += 1
            elif b[j] == "".join(a[i : i + 2]) != a[i]:
                i += 1
            elif a[i] != b[j]:
                if not self._is_typo(a[i], b[j], self.corpus.bounds[one] + i):
                    return None
                count += 1
            i, j = i + 1, j + 1
        return count if (i, j) == (len(a), len(b)) and count <= most else None

    def _is_typo(self, a: str, b: str, place: int) -> bool:
        if max(len(a), len(b)) < 2 or not one_slip_apart(a, b) or not _is_word(a + b):
            return False
        rarer, commoner = sorted((self.counts[a], self.counts[b]))
        # Two rare words may both be right, as names and codes are, where a template has a place for them.
        return rarer <= RARE + commoner / RARER and (commoner >= RARER * rarer or self._fillings[place] < SLOT)

    @cached_property
    def _fillings(self) -> np.ndarray:
        """For each word, the count of texts that are the same as its own everywhere else."""
        corpus, owners = self.corpus, self.corpus.owners
        places = np.arange(len(owners)) - corpus.bounds[owners]
        placed = pd.util.hash_array(corpus.hashes() + places.astype(np.uint64))
        wholes = np.zeros(len(corpus.lengths), np.uint64)
        np.add.at(wholes, owners, placed)
        codes = pd.factorize(wholes[owners] - placed)[0]
        return np.bincount(codes)[codes]

    def shared_phrases(self, one: int, other: int) -> float:
        """The share of their uncommon phrases that both have; 0 unless that makes them copies."""
        bounds, (phrases, uncommon) = self.corpus.bounds, self._phrases
        spans = (slice(bounds[row], bounds[row + 1] - PHRASE + 1) for row in (one, other))
        a, b = (set(phrases[span][uncommon[span]].tolist()) for span in spans)
        shared = len(a & b)
        return shared / len(a | b) if shared >= max(FEWEST_PHRASES, SHARED_PHRASES * len(a | b)) else 0.0

    @cached_property
    def _phrases(self) -> tuple[np.ndarray, np.ndarray]:
        """For each word, the phrase that it starts, and whether that is uncommon."""
        phrases = hashes = self.corpus.hashes()
        for step in range(1, PHRASE):
            phrases = phrases * _MIX + np.roll(hashes, -step)
        return phrases, self.corpus.texts_with(phrases) <= COMMON


def _is_word(text: str) -> bool:
    """A digit or a sign that differs is no typo: it makes another number, or C# of C."""
    return not any(character.isdigit() or character in "#-" for character in text)


def one_slip_apart(a: str, b: str) -> bool:
    """Whether one letter added, left out, replaced, or swapped with the next, makes one word the other."""
    same = next((place for place, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    return a != b and (a[1:] == b[1:] or a[1:] == b or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:]))
