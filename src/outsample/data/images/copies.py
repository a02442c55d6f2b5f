"""Near copies: the same picture after resizing, recompression, recolouring, mirroring, cropping, framing or turning.

Candidates come from coarse descriptions (candidates.py). Each is lined up (alignment.py) and judged by its fine detail
(likeness.py). No network is involved, so the answer is the same whatever model is being audited.
"""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from outsample import progress
from outsample.data.images.alignment import ROUGH_MATCH, overlay, refine
from outsample.data.images.candidates import Candidate, Index, members, views
from outsample.data.images.likeness import likeness
from outsample.data.images.sketches import fields, sketch

__all__ = ["near_copies", "sketch"]

BLOCK = 128  # fixed, so that the arithmetic is the same with any number of threads
MOST_THREADS = 8  # more only queue for the interpreter
STRANGERS = 3  # candidates for each image in a round
RELATIVES = 6  # and among those that are already linked to it through others

Pair = tuple[int, int]  # two pictures, the lower number first


def near_copies(
    sketches: np.ndarray, queries: np.ndarray, pool: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The query row, the pool row and a score up to 1 for each pair of copies. No pair is given in both orders.

    Families of copies are found among all of `sketches`, whatever their order and whichever rows are asked about, and
    pairs lie only within families. So once a split keeps together what a search of all against all has linked, a
    search across that split finds nothing. In a large family, each row is paired with its closest few relatives.
    """
    if not len(queries) or not len(pool):
        return np.empty(0, int), np.empty(0, int), np.empty(0)
    records = fields(sketches)
    shown = np.flatnonzero(records["digest"])  # blank images are no evidence of anything
    _, first, picture = np.unique(records["digest"][shown], return_index=True, return_inverse=True)
    asked, pooled = np.isin(shown, queries), np.isin(shown, pool)

    scores: dict[Pair, float] = {(same, same): 1.0 for same in np.flatnonzero(np.bincount(picture) > 1).tolist()}
    if len(first) > 1:
        with threadpool_limits(1), ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), MOST_THREADS)) as threads:
            search = _Search(records, shown[first], threads)
            search.link_families()
            search.pair_relatives(*(np.isin(np.arange(len(first)), picture[side]) for side in (asked, pooled)))
        scores |= search.scores

    rows = members(picture, len(first))
    found: dict[tuple[int, int], float] = {}
    for (one, other), score in scores.items():
        for left, right in ((rows[one], rows[other]), (rows[other], rows[one])):
            found |= {(q, p): score for q in shown[left[asked[left]]] for p in shown[right[pooled[right]]] if q != p}
    pairs = sorted((q, p) for q, p in found if q < p or (p, q) not in found)
    query, other_row = np.array(pairs, int).reshape(-1, 2).T
    return query, other_row, np.array([found[pair] for pair in pairs], float)


class _Search:
    """The copies among distinct pictures. Picture i is `records[rows[i]]`."""

    def __init__(self, records: np.ndarray, rows: np.ndarray, threads: Executor) -> None:
        self.records, self.rows, self.threads = records, rows, threads
        self.index = Index([records["grey"][row] for row in rows])
        self.family = np.arange(len(rows))
        self.scores: dict[Pair, float] = {}
        self.tried: set[Candidate] = set()

    def link_families(self) -> None:
        """Whatever gains a copy looks again, past its family, which may have crowded others out."""
        looking = np.arange(len(self.rows))
        while len(looking):
            look = partial(self.index.strangers, family=self.family, most=STRANGERS)
            looking = np.unique(self._verify(self._map("Looking for copies", look, looking)))
            links = np.array(list(self.scores), int).reshape(-1, 2).T
            graph = coo_array((np.ones(len(self.scores)), tuple(links)), shape=(len(self.rows),) * 2)
            self.family = connected_components(graph, directed=False)[1]

    def pair_relatives(self, asked: np.ndarray, pooled: np.ndarray) -> None:
        """The links that made a family may all lie on one side, and miss the pairs that were asked for."""
        others: dict[int, np.ndarray] = {}
        for family in members(self.family, self.family.max() + 1):
            if len(family) > 2:
                sides = family[pooled[family]], family[asked[family]]
                others |= {one: sides[0] for one in sides[1] if len(sides[0])}
                others |= {one: sides[1] for one in sides[0] if len(sides[1]) and not asked[one]}
        look = partial(self.index.relatives, others=others, most=RELATIVES)
        self._verify(self._map("Pairing copies", look, np.array(sorted(others), int)))

    def _verify(self, candidates: list[Candidate]) -> list[Pair]:
        """Scores the pairs that are new, and returns those that are copies."""
        guesses = defaultdict(list)
        for candidate in sorted(set(candidates) - self.tried):
            pair = min(candidate.whole, candidate.part), max(candidate.whole, candidate.part)
            if pair not in self.scores:
                guesses[pair].append(candidate)
        self.tried.update(candidates)

        def first_scores(block: list[list[Candidate]]) -> list[float]:
            return [next(filter(None, map(self._score, each)), 0.0) for each in block]

        scores = self._map("Comparing images", first_scores, list(guesses.values()))
        copies = {pair: score for pair, score in zip(guesses, scores, strict=True) if score}
        self.scores |= copies
        return list(copies)

    def _score(self, candidate: Candidate) -> float:
        part, whole = self.index.outlines[[candidate.part, candidate.whole]].astype(np.float32)
        match, pose = refine(part[:, ::-1] if candidate.mirrored else part, whole, views()[candidate.view])
        if not match > ROUGH_MATCH:
            return 0.0
        records = self.records[self.rows[[candidate.part, candidate.whole]]]
        laid = overlay(records[0], records[1], pose, candidate.mirrored)
        return likeness(*laid) if laid else 0.0

    def _map(self, title: str, work: Callable[[Any], list], items: np.ndarray | list) -> list:
        blocks = [items[start : start + BLOCK] for start in range(0, len(items), BLOCK)]
        results: list = []
        if blocks:
            with progress.task(title, len(items)) as advance:
                for block, result in zip(blocks, self.threads.map(work, blocks), strict=True):
                    results += result
                    advance(len(block))
        return results
