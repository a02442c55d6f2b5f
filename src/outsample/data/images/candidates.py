"""Which images might be copies of which, and roughly how they would line up.

Each image has a probe: a coarse description of its middle. It also has several hundred views: what the probe would be
after each of a grid of crops and rotations. A copy's probe lies close to one of the original's views. Probes are
filed in cells, and a view is compared only with those in its nearest cell, so that the cost grows as n^1.5, not n^2.
"""

import itertools
import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from outsample.data.images.alignment import evened

SIDE = 32
WINDOW = 0.85  # the share of each side that a probe describes: the rim is where edits differ most
WAVES = np.array([(across, down) for across in range(9) for down in range(9) if 1 < math.hypot(across, down) < 7.7])
MIRROR = np.where(WAVES[:, 0] % 2, -1, 1).astype(np.float32)  # mirroring only turns the odd waves over
FILED_IN = 4  # cells for each probe, since its copy's view may fall just over a boundary
LEAST_SIMILARITY = 0.75  # a copy's is nearly always above 0.85
MOST_RELATIVES = 256  # that are compared with every view; a film's frames may be one family of thousands


class Candidate(NamedTuple):
    """`part` may show what `whole` shows in the view numbered `view`."""

    whole: int
    part: int
    view: int
    mirrored: bool


@cache
def views() -> np.ndarray:
    """Affine maps from a copy to its original, both running from -1 to 1. The first is the identity."""
    shifts = {1.0: [0, -0.12, 0.12], 0.89: [0, -0.11, 0.11], 0.8: [-0.18, -0.06, 0.06, 0.18]}
    shifts[0.72] = [0, -0.26, -0.13, 0.13, 0.26]
    spans = [(scale, shift) for scale in shifts for shift in shifts[scale]]
    maps = []
    for turn, (wide, x), (tall, y) in itertools.product(np.radians([0, -7, 7]), spans, spans):
        cos, sin = math.cos(turn), math.sin(turn)
        maps.append([[wide * cos, -tall * sin, x], [wide * sin, tall * cos, y], [0, 0, 1]])
    return np.array(maps)


@cache
def _filters() -> np.ndarray:
    """Pixels × views × waves. Describing a view is linear, so one matrix product describes them all."""
    centres = (np.arange(SIDE) + 0.5) * 2 / SIDE - 1
    points = np.stack(np.meshgrid(centres, centres)).reshape(2, -1)
    filters = np.empty((SIDE * SIDE, len(views()), len(WAVES)), np.float32)
    for number, view in enumerate(views()):
        phase = np.pi / 2 * (np.linalg.solve(view[:2, :2], points - view[:2, 2:]) / WINDOW + 1).clip(0, 2)
        taper = np.sqrt(np.sin(phase).prod(axis=0))
        across, down = np.cos(phase[:, :, None] * np.arange(WAVES.max() + 1))
        waves = across[:, WAVES[:, 0]] * down[:, WAVES[:, 1]]
        # The coarsest waves are the strongest in any picture, and say least about which picture it is.
        filters[:, number] = taper[:, None] * (waves - taper @ waves / taper.sum()) * np.hypot(*WAVES.T) ** 0.5
    return filters


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-9
    return vectors


def members(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions that hold each label."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")  # narrow integers sort faster
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1])


class Index:
    """The probes of a set of images. Probe 2i is image i's, and 2i + 1 is its mirror image's."""

    def __init__(self, greys: list[np.ndarray]) -> None:
        self.outlines = np.empty((len(greys), SIDE, SIDE), np.float16)
        for row, grey in enumerate(greys):
            self.outlines[row] = evened(
                cv2.resize(grey.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA), 3
            )
        unmoved = np.ascontiguousarray(_filters()[:, 0])
        plain = _unit(
            np.concatenate([block @ unmoved for block in _blocks(self.outlines.reshape(len(greys), -1), SIDE**2)])
        )
        self.probes = np.stack([plain, plain * MIRROR], axis=1).reshape(-1, len(WAVES))
        count = math.isqrt(len(self.probes) * FILED_IN // 2)
        self.centres = self.probes[np.random.default_rng(0).permutation(len(self.probes))[:count]]
        for _ in range(4):  # of k-means
            cells = members(self._nearest_cells(1).ravel(), count)
            self.centres = _unit(np.array([self.probes[cell].sum(axis=0) for cell in cells]))
        filed_in = min(FILED_IN, count)
        self.cells = [cell // filed_in for cell in members(self._nearest_cells(filed_in).ravel(), count)]

    def _nearest_cells(self, count: int) -> np.ndarray:
        blocks = _blocks(self.probes, len(self.centres))
        return np.concatenate([np.argpartition(block @ self.centres.T, -count)[:, -count:].copy() for block in blocks])

    def _views_of(self, rows: np.ndarray) -> np.ndarray:
        pixels = self.outlines[rows].reshape(len(rows), -1).astype(np.float32)
        return _unit((pixels @ _filters().reshape(SIDE * SIDE, -1)).reshape(-1, len(WAVES)))

    def strangers(self, rows: np.ndarray, family: np.ndarray, most: int) -> list[Candidate]:
        """For each row, the images outside its family that are most like one of its views."""
        described = self._views_of(rows)
        own = np.repeat(family[rows], len(views()))
        nearest = np.concatenate([(block @ self.centres.T).argmax(1) for block in _blocks(described, len(self.cells))])
        best, similarity = np.zeros(len(described), int), np.full(len(described), -1, np.float32)
        for cell, visitors in zip(self.cells, members(nearest, len(self.cells)), strict=True):
            if not len(cell):
                continue
            probes, theirs = self.probes[cell].T, family[cell // 2]
            for block in _blocks(visitors, len(cell)):
                products = described[block] @ probes
                winner = products.argmax(axis=1)
                known = np.flatnonzero(theirs[winner] == own[block])
                products[known] = np.where(own[block[known], None] == theirs, -1, products[known])
                winner[known] = products[known].argmax(axis=1)
                best[block], similarity[block] = cell[winner], products[np.arange(len(block)), winner]
        each = zip(rows, best.reshape(len(rows), -1), similarity.reshape(len(rows), -1), strict=True)
        numbers = np.arange(len(views()))
        return [found for row, probe, close in each for found in _best(row, numbers, probe, close, most)]

    def relatives(self, rows: np.ndarray, others: dict[int, np.ndarray], most: int) -> list[Candidate]:
        """For each row, those of its `others` that are most like one of its views."""
        found = []
        for row, described in zip(rows, np.split(self._views_of(rows), len(rows)), strict=True):
            probes = (2 * others[row][others[row] != row, None] + [0, 1]).ravel()
            probes = probes[np.argsort(-self.probes[probes] @ described[0], kind="stable")[:MOST_RELATIVES]]
            products = self.probes[probes] @ described.T
            found += _best(row, products.argmax(axis=1), probes, products.max(axis=1), most)
        return found


def _blocks(rows: np.ndarray, width: int) -> list[np.ndarray]:
    """Pieces whose product with `width` columns stays in the processor's cache."""
    step = max(64, 2**18 // width)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def _best(row: int, view: np.ndarray, probe: np.ndarray, similarity: np.ndarray, most: int) -> list[Candidate]:
    """The closest of these matches of a view with a probe, one to a probe."""
    close = np.flatnonzero(similarity > LEAST_SIMILARITY)
    close = close[np.argsort(-similarity[close], kind="stable")]
    firsts = close[np.sort(np.unique(probe[close], return_index=True)[1])[:most]]
    return [Candidate(int(row), int(probe[i] // 2), int(view[i]), bool(probe[i] % 2)) for i in firsts]
