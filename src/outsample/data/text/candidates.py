"""The few pairs of texts that are worth comparing, found by sorting rather than by trying every pair.

Each text gets the smallest hashes of its runs of four characters (MinHash: Broder 1997). Sorted by some of these,
alike texts lie side by side however many others share their template (an LSH forest: Bawa et al. 2005).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from outsample.data.kind import Pairs

RUN, MOST_RUNS = 4, 200  # a longer text is sampled, by a rule that picks the same runs in its copy
HASHES, ORDERS, WINDOW = 48, 24, 3
KEY_HASHES, KEY_BITS = 6, 10
LETTER_BINS = 37
AGREEING = 0.5  # the share of equal hashes from which texts may share most of their phrases
MOST_EACH = 3
_BLOCK = 2**18  # characters or pairs, few enough to stay in the processor's cache


def candidates(texts: Sequence[str], typos: np.ndarray, long: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs, lower position first, that may be within their `typos` of each other, or are `long` and much alike.

    Every text needs at least RUN characters.
    """
    cuts = np.flatnonzero(np.diff(np.cumsum([*map(len, texts)]) // _BLOCK)) + 1
    parts = [_sketches(texts[start:end]) for start, end in pairwise([0, *cuts, len(texts)])]
    hashes, letters = (np.concatenate(part) for part in zip(*parts, strict=True))
    count, sizes, found = len(texts), letters.sum(axis=1), []
    rng = np.random.default_rng(0)
    for _ in range(ORDERS):
        keys = np.zeros(count, np.int64)
        for column in rng.choice(HASHES, KEY_HASHES, replace=False):
            keys = keys << KEY_BITS | hashes[:, column]
        order = np.lexsort((sizes, keys))
        heads = keys[order] >> KEY_BITS * (KEY_HASHES - 2)
        for step in range(1, WINDOW + 1):
            places = np.flatnonzero(heads[:-step] == heads[step:])
            a, b = np.sort([order[places], order[places + step]], axis=0)
            kept = (np.abs(sizes[a] - sizes[b]) <= typos[a]) | (long[a] & long[b])
            a, b = a[kept], b[kept]
            # A typo changes the counts of two letters at most.
            close = np.abs(letters[a] - letters[b]).sum(axis=1) <= 2 * typos[a]
            both = np.flatnonzero(long[a] & long[b] & ~close)
            close[both] = (hashes[a[both]] == hashes[b[both]]).mean(axis=1) >= AGREEING
            found.append(a[close] * count + b[close])
    a, b = np.divmod(np.unique(np.concatenate(found)), count)
    blocks, kept = np.array_split(np.arange(len(a)), len(a) // _BLOCK + 1), np.zeros(len(a), bool)
    # Letters tell a typo from another word, but a text that is cut short is close only by its hashes.
    for sketch, differ in ((letters, lambda x, y: np.abs(x - y)), (hashes, np.not_equal)):
        apart = np.concatenate([differ(sketch[a[block]], sketch[b[block]]).sum(axis=1) for block in blocks])
        kept |= Pairs.joined([Pairs(a, b, -apart), Pairs(b, a, -apart)]).leading(MOST_EACH).reshape(2, -1).any(axis=0)
    return a[kept], b[kept]


def _sketches(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each text's smallest hashes, and its counts of letters."""
    characters = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
    sizes = np.array([*map(len, texts)])
    owners = np.repeat(np.arange(len(texts)), sizes)
    letters = np.bincount(owners * LETTER_BINS + characters % LETTER_BINS, minlength=len(texts) * LETTER_BINS)

    runs = np.zeros(len(characters) - RUN + 1, np.uint32)
    for place in range(RUN):
        runs = (runs ^ characters[place : place + len(runs)]) * np.uint32(0x9E3779B1)
        runs ^= runs >> 15
    kept = runs / 2**32 < MOST_RUNS / sizes[owners[: len(runs)]]
    kept[np.cumsum(sizes) - sizes] = True  # so that no text is left with none
    kept &= owners[: len(runs)] == owners[RUN - 1 :]
    runs, starts = runs[kept], np.searchsorted(owners[: len(kept)][kept], np.arange(len(texts)))
    factors = np.random.default_rng(0).integers(2**32, size=HASHES, dtype=np.uint32) | 1
    smallest = np.column_stack([np.minimum.reduceat(runs * factor, starts) for factor in factors])
    return (smallest % 2**KEY_BITS).astype(np.int16), letters.reshape(len(texts), -1).astype(np.int32)
