"""Tokens that were put on texts rather than written in them: markup, source tags and boilerplate.

A word that tells the class may be the task itself, so the labels cannot decide this, and are not looked at. What
gives a tag away is that it is no part of the sentence around it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from outsample.data.text import words

MOST_TAGS, FEWEST_ROWS, MOST_LEARNT = 150, 5, 20_000
ENDS = 1000  # characters at each end of a long text: the only ones that are read
LONGEST_PHRASE = 8
FIXED = 0.9  # the share of a phrase's uses that lie at one end, from which it belongs there
USUAL = 0.6  # how well, beside the other texts, the rest of a text must begin or end without the phrase
LOOSE_ROWS, LOOSE = 20, 2.5  # a loose word's neighbours repeat at most so many times as often as random words do

_MARKUP = re.compile(
    r"</?\w+(?=[^<>]{0,200}>)|&#?\w{2,8};|\[[^\[\]\n]{1,30}\]|\{[^{}\n]{1,30}\}|\([A-Z][\w.]{1,20}\)"
    r"|(?<=://)[\w.-]+|(?<!\w)[#@]\w+|\b\w+[_=]\w+|\b[a-zA-Z]{2,}\d\w*|\\[nrt]|\ufffd|[\u200b\xa0]"
)
_BREAK = re.compile(r"[.!?:;](?!\w)|[|\n\t\[\]()<>—。！？]|\s[-–~*/]+\s|--+")  # noqa: RUF001
_BEFORE_CAPITAL = re.compile(r"\s*([a-z]+|[A-Z]{3,}) +(?=[A-Z][a-z]|I\b)")


def tags(texts: Sequence[str]) -> pd.DataFrame:
    """A column of flags for each of the commonest such tokens, named by the token."""
    codes, distinct = pd.factorize(np.array([_ends(text) for text in texts], object))
    split = [words.words(text) for text in distinct]
    sample = split[:: len(split) // MOST_LEARNT + 1]
    openings, closings = _attached(sample), _attached([text[::-1] for text in sample])
    loose = _loose(sample)
    seen = [
        {*_marked(text), *_begun(own, openings), *_ended(own, closings), *loose.intersection(own)}
        for text, own in zip(distinct, split, strict=True)
    ]
    counts = Counter(chain.from_iterable(seen))
    kept = sorted((tag for tag, count in counts.items() if count >= FEWEST_ROWS), key=lambda tag: (-counts[tag], tag))
    places = {tag: place for place, tag in enumerate(kept[:MOST_TAGS])}
    flags = np.zeros((len(distinct), len(places)), bool)
    for row, own in enumerate(seen):
        flags[row, [places[tag] for tag in own if tag in places]] = True
    return pd.DataFrame(flags[codes], columns=list(places))


def _ends(text: str) -> str:
    return text if len(text) <= 2 * ENDS else f"{text[:ENDS]} {text[-ENDS:]}"


def _marked(text: str) -> Iterator[str]:
    """Markup, a word in front of the first capital, and each sentence or line of a text that has several."""
    yield from (token.casefold() for token in _MARKUP.findall(text))
    if first := _BEFORE_CAPITAL.match(text):
        yield first[1].casefold()
    parts = [part for part in _BREAK.split(text) if part.strip()]
    if len(parts) > 1:
        yield from filter(None, (" ".join(words.words(part)) for part in parts))


def _begun(text: list[str], phrases: set[tuple[str, ...]]) -> list[str]:
    return [" ".join(text[:size]) for size in range(1, LONGEST_PHRASE + 1) if phrases and tuple(text[:size]) in phrases]


def _ended(text: list[str], phrases: set[tuple[str, ...]]) -> list[str]:
    return [" ".join(phrase.split()[::-1]) for phrase in _begun(text[: -LONGEST_PHRASE - 1 : -1], phrases)]


def _attached(texts: list[list[str]]) -> set[tuple[str, ...]]:
    """Opening phrases that occur nowhere else, and after which a text begins as any other does.

    "Why is my" opens many questions, but what follows it opens none.
    """
    uses, firsts = Counter(chain.from_iterable(texts)), Counter(text[0] for text in texts if text)
    # How often each word opens a text, this use of it left out.
    usual = sum(count * (count - 1) / max(uses[word] - 1, 1) for word, count in firsts.items()) / max(len(texts), 1)
    following: dict[tuple[str, ...], list[str]] = {}
    for text in texts:
        for size in range(1, min(LONGEST_PHRASE, len(text) - 2) + 1):
            following.setdefault(tuple(text[:size]), []).append(text[size])
    found = set()
    for phrase, after in following.items():
        if len(after) >= FEWEST_ROWS and len(after) >= FIXED * min(uses[word] for word in phrase):
            here = Counter(after)
            opens = sum(count * firsts[word] / max(uses[word] - count, 1) for word, count in here.items())
            if len(here) > 2 and opens / len(after) >= USUAL * usual > 0:
                found.add(phrase)
    return found


def _loose(texts: list[list[str]]) -> set[str]:
    """Words that any word may precede and follow. In a language, a word has its usual neighbours."""
    corpus = words.Corpus.of([" ".join(text) for text in texts])
    codes, size = corpus.codes.astype(np.int64), len(corpus.vocabulary)
    uses, inside = np.bincount(codes, minlength=size), np.diff(corpus.owners) == 0
    if not (frequent := uses >= LOOSE_ROWS).any():
        return set()
    chance, ties, at_end = ((uses / len(codes)) ** 2).sum(), np.zeros(size), np.zeros(size, bool)
    for word, beside in ((codes[:-1][inside], codes[1:][inside]), (codes[1:][inside], codes[:-1][inside])):
        pairs, counts = np.unique(word * size + beside, return_counts=True)
        met = np.bincount(word, minlength=size)
        repeats = np.bincount(pairs // size, counts * (counts - 1.0), size) / np.maximum(met * (met - 1.0), 1)
        fixed = met <= (1 - FIXED) * uses
        ties, at_end = np.maximum(ties, np.where(fixed, 0, repeats) / chance), at_end | fixed
    # In bags of words every word is loose, and only a fixed place sets one apart.
    is_language = np.median(ties[frequent]) > 2 * LOOSE
    suspects = np.flatnonzero(frequent & (ties <= 2 * LOOSE) & (is_language | at_end))
    return {corpus.vocabulary[code] for code in suspects.tolist() if at_end[code] or _choosiness(corpus, code) <= LOOSE}


def _choosiness(corpus: words.Corpus, code: int) -> float:
    """How much more often than by chance it meets the same neighbour again, counting rare neighbours as much.

    "The" has many neighbours too, but only a part of the language can follow it.
    """
    codes, owners = corpus.codes, corpus.owners
    places = np.flatnonzero(codes == code)
    around = np.bincount(codes[np.isin(owners, owners[places]) & (codes != code)], minlength=len(corpus.vocabulary))
    again, found = around > 1, []
    for beside in ((places - 1) % len(codes), (places + 1) % len(codes)):
        met = np.bincount(codes[beside[owners[beside] == owners[places]]], minlength=len(around))
        expected = around[again].sum() * (met.sum() / max(around.sum(), 1)) ** 2
        found.append((met * (met - 1))[again] @ (1 / (around[again] - 1)) / max(expected, 1e-9))
    return float(max(found))
