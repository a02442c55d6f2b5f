"""Texts behind the `Inputs` interface."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import xxhash

from outsample.cache import derived
from outsample.data.kind import Inputs, Pairs
from outsample.data.text import copies, corruptions, traits, transforms, words
from outsample.data.transforms import Own, Transform
from outsample.exhibits import Example

RAW_WIDTH = 1024
LONGEST_SHOWN = 300  # characters


class Texts(Inputs):
    """Held in memory, exactly as they were written. A row that is missing or unreadable is the empty text."""

    kind = "text"
    raw_name = "word counts"
    default_model = "sentence-transformers/all-MiniLM-L6-v2"
    second_opinion = "intfloat/e5-small-v2"

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = np.fromiter(texts, object)

    def __len__(self) -> int:
        return len(self._texts)

    def take(self, rows: np.ndarray) -> "Texts":
        part = Texts(self._texts[rows])
        vars(part).update({name: known[rows] for name, known in vars(self).items() if isinstance(known, np.ndarray)})
        return part

    def read(self, rows: np.ndarray) -> Iterator[str]:
        return iter(self._texts[rows])

    def decode(self, stored: str) -> str:
        return stored

    @cached_property
    def hashes(self) -> np.ndarray:  # type: ignore[override]
        return _hashed(self._texts)

    def unreadable(self) -> np.ndarray:
        return np.array([not text.strip() for text in self._texts], bool)

    def raw(self, rows: np.ndarray) -> np.ndarray:
        """Words are hashed to their columns, so that any rows, of any data, have the same ones."""
        corpus = words.Corpus.of([*map(words.plain, self._texts[rows])])
        counts = np.zeros((len(rows), RAW_WIDTH), np.float32)
        np.add.at(counts, (corpus.owners, (corpus.hashes() % np.uint64(RAW_WIDTH)).astype(int)), 1)
        counts /= np.maximum(corpus.lengths, 1)[:, None]
        return np.sqrt(counts, out=counts)

    def copy_keys(self) -> np.ndarray:
        """Texts that differ only in case, punctuation and spacing are the same text."""
        return self._keys

    def near_copies(self, queries: np.ndarray, pool: np.ndarray) -> Pairs:
        # Every text takes part, since what is a rare word or a common phrase depends on them all.
        codes, distinct = pd.factorize(self._plain)
        found = copies.near_copies(list(distinct))
        asking, holding = np.full((2, len(distinct)), -1)
        asking[codes[queries]], holding[codes[pool]] = queries, pool
        ahead = Pairs(asking[found.row], holding[found.other], found.score)
        behind = Pairs(asking[found.other], holding[found.row], found.score)
        mirrored = (behind.row == ahead.other) & (behind.other == ahead.row)
        pairs = Pairs.joined([ahead, behind.take(~mirrored)])
        return pairs.take((pairs.row >= 0) & (pairs.other >= 0))

    def traits(self) -> dict[str, pd.DataFrame]:
        return dict(self._traits)

    def examples(self, rows: np.ndarray, names: list[str]) -> list[Example]:
        texts = (" ".join(text.split()) for text in self._texts[rows])
        shown = (text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}…" for text in texts)
        return [Example(name, text=text) for name, text in zip(names, shown, strict=True)]

    def corruptions(self) -> dict[str, list[str]]:
        return {name: [*map(kind.wording.format, kind.amounts)] for name, kind in corruptions.CORRUPTIONS.items()}

    def corrupted(self, rows: np.ndarray, name: str, severities: np.ndarray, seed: int, side: int | None) -> "Texts":
        each = zip(self._texts[rows], severities, derived(self.hashes[rows], name, seed), strict=True)
        return Texts(corruptions.corrupt(text, name, severity, int(own)) for text, severity, own in each)

    def transforms(self, own: Own) -> dict[str, Transform]:
        return transforms.of(self, Texts, own)

    @cached_property
    def _traits(self) -> dict[str, pd.DataFrame]:
        return traits.by_source(list(self._texts))

    @cached_property
    def _plain(self) -> np.ndarray:
        return np.fromiter(map(words.plain, self._texts), object)

    @cached_property
    def _keys(self) -> np.ndarray:
        return _hashed(self._plain)


def _hashed(texts: np.ndarray) -> np.ndarray:
    return np.array([xxhash.xxh3_64_intdigest(text.encode(errors="replace")) for text in texts], np.uint64)
