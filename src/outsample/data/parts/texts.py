"""A text, whose parts are its words; or runs of them, if it is long."""

import re
from bisect import bisect_left
from collections import Counter

import numpy as np
import pandas as pd

from outsample.data.changed import with_inputs
from outsample.data.parts import painting
from outsample.data.parts.base import Attribution, Item, Parts, Prepare, Setting, leading
from outsample.data.samples import Samples
from outsample.data.text import words
from outsample.data.text.kind import Texts
from outsample.explanations import Words
from outsample.stats.surrogate import Descriptor

MOST_PARTS = 60
VOCABULARY, FEWEST_TEXTS = 1000, 3

_WORD = re.compile(f"[{words.UNSPACED}]|[^\\s{words.UNSPACED}]+")


class Phrases(Parts):
    noun = "words"
    deletion = (
        f"A deleted word is taken out of the text, with the punctuation that touches it. A text of over {MOST_PARTS} "
        "words is cut into that many runs. What lies past the model's limit is left out."
    )
    descriptors = "the words that a text has"
    quotes = True

    def __init__(self, setting: Setting, row: int) -> None:
        super().__init__(setting, row)
        inputs = setting.samples.inputs
        self._text: str = inputs.decode(next(inputs.read(np.array([row]))))
        spans = np.array([word.span() for word in _WORD.finditer(self._text)] or [(0, len(self._text))])
        read = max((self._read(spans[:, 1], prepare) for prepare in setting.preparers), default=len(spans))
        runs = np.array_split(spans[:read], min(read, MOST_PARTS))
        self._spans = [(int(run[0, 0]), int(run[-1, 1])) for run in runs]
        self.names = [str(place) for place in range(len(runs))]
        self._owners: dict[Prepare, np.ndarray] = {}

    def _read(self, ends: np.ndarray, prepare: Prepare) -> int:
        """How many of the words reach the network."""
        whole = leading(prepare(self._text))[1]
        first = bisect_left(ends, True, key=lambda end: np.array_equal(leading(prepare(self._text[:end]))[1], whole))
        return min(first + 1, len(ends))

    def versions(self, kept: np.ndarray) -> Samples:
        # Each part takes the space after it along. The unread rest goes too, or a deletion would draw it in.
        starts = [start for start, _ in self._spans]
        pieces = [self._text[a:b] for a, b in zip(starts, [*starts[1:], self._spans[-1][1]], strict=True)]
        texts = [
            self._text if mask.all() else "".join(p for p, stays in zip(pieces, mask, strict=True) if stays).strip()
            for mask in kept
        ]
        return with_inputs(self.setting.samples, np.full(len(kept), self.row), Texts(texts))

    def ends(self, prepare: Prepare) -> tuple[Item, np.ndarray]:
        item = prepare(self._text)
        if not _are_tokens(leading(item)[1]):
            return super().ends(prepare)
        return item, (self._owner(prepare) < 0).astype(np.float32)

    def gathered(self, values: np.ndarray, prepare: Prepare) -> Attribution:
        if not _are_tokens(leading(prepare(self._text))[1]):
            return super().gathered(values, prepare)
        return Attribution(np.bincount(self._owner(prepare) + 1, values, len(self) + 1)[1:])

    def _owner(self, prepare: Prepare) -> np.ndarray:
        """Each token's part, or -1. Any tokenizer shows it, by the tokens that a text's start shares with the whole."""
        if prepare not in self._owners:
            texts = [self._text, "", *(self._text[:end] for _, end in self._spans)]
            tokens = [leading(prepare(text))[1] for text in texts]
            size, start = len(tokens[0]), 0
            if all(len(one) == size for one in tokens) and size > 1:  # all are padded to one length
                pad = np.bincount(tokens[1]).argmax()
                start, tokens = int((tokens[0] != pad).argmax()), [one[one != pad] for one in tokens]
            whole, empty = tokens[:2]
            end = len(whole) - _shared(whole[::-1], empty[_shared(whole, empty) :][::-1])  # before any closing mark
            cuts = start + np.maximum.accumulate([min(_shared(whole, one), end) for one in tokens[1:]])
            owners = np.searchsorted(cuts, np.arange(size), "right") - 1
            self._owners[prepare] = np.where(owners < len(self), owners, -1)
        return self._owners[prepare]

    def drawn(self, attribution: Attribution) -> Words:
        pieces, done = [], self._spans[0][0]
        for (start, end), weight in zip(self._spans, painting.weights(attribution.values), strict=True):
            pieces += [(self._text[done:start], 0.0), (self._text[start:end], float(weight))]
            done = end
        return Words([*pieces, (" … (the model reads no further)" * bool(self._text[done:].strip()), 0.0)])

    def places(self) -> pd.DataFrame:
        starts, ends = zip(*self._spans, strict=True)
        content = [self._text[start:end].encode(errors="replace").decode() for start, end in self._spans]
        return pd.DataFrame({"part": self.names, "start": starts, "end": ends, "content": content})

    @classmethod
    def described(cls, setting: Setting, rows: np.ndarray) -> list[Descriptor]:
        inputs = setting.samples.inputs
        texts = [dict.fromkeys(words.words(inputs.decode(stored))) for stored in inputs.read(rows)]
        counts = Counter(word for text in texts for word in text).most_common(VOCABULARY)
        return [
            Descriptor(word, np.array([word in text for text in texts]), (f"has “{word}”", f"no “{word}”"))
            for word, count in counts
            if count >= FEWEST_TEXTS
        ]


def _are_tokens(array: np.ndarray) -> bool:
    return array.dtype.kind in "iu" and array.ndim == 1


def _shared(first: np.ndarray, second: np.ndarray) -> int:
    """The length of their common start."""
    size = min(len(first), len(second))
    return int(np.append(first[:size] != second[:size], True).argmax())
