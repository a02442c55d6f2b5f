"""Changes to a picture that leave its subject alone. They are made at full size, so that nothing else changes."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image

from outsample.data.images import decode
from outsample.data.kind import Inputs
from outsample.data.stores import Spool, Store
from outsample.data.transforms import Change, Motion, Own, Transform, keys, users

SHIFT, DEGREES, ZOOM, HUE = 1 / 16, 15, 1.2, 30
_MAP_CHANNELS = 128
GREY = 2.5 / 255  # JPEG leaves a grey picture this trace of colour

# Of height × width × channels. The flag asks for a feature map's treatment: no overshoot, and zeros from outside.
Edit = Callable[[np.ndarray, np.random.Generator, bool], np.ndarray]


def _shift(pixels: np.ndarray, rng: np.random.Generator, is_map: bool) -> np.ndarray:
    direction = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])[rng.integers(8)]
    distance = SHIFT * min(pixels.shape[:2])
    # A picture moves by whole pixels, or it would be blurred too.
    return _warped(pixels, np.eye(2), direction * (distance if is_map else max(round(distance), 1)), is_map)


def _rotation(pixels: np.ndarray, rng: np.random.Generator, is_map: bool) -> np.ndarray:
    angle = math.radians(DEGREES) * rng.choice([-1, 1])
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    return _warped(pixels, turn, np.zeros(2), is_map)


def _scale(pixels: np.ndarray, rng: np.random.Generator, is_map: bool) -> np.ndarray:
    return _warped(pixels, np.eye(2) * ZOOM ** rng.choice([-1, 1]), np.zeros(2), is_map)


def _quarter_turn(pixels: np.ndarray, rng: np.random.Generator, _: bool) -> np.ndarray:
    turns = int(rng.integers(1, 4))
    # A prepared array has to keep its shape.
    return np.rot90(pixels, turns if pixels.dtype == np.uint8 or pixels.shape[0] == pixels.shape[1] else 2)


def _colour(pixels: np.ndarray, rng: np.random.Generator, _: bool) -> np.ndarray:
    """A turn about the axis of greys."""
    if pixels.shape[2] < 3:
        return pixels
    turn = np.eye(pixels.shape[2])
    turn[:3, :3] = cv2.Rodrigues(np.full(3, math.radians(HUE) * rng.choice([-1, 1]) / math.sqrt(3)))[0]
    return cv2.transform(pixels, turn) if pixels.dtype == np.uint8 else (pixels @ turn.T).astype(pixels.dtype)


def _warped(pixels: np.ndarray, linear: np.ndarray, offset: np.ndarray, is_map: bool) -> np.ndarray:
    size = pixels.shape[1], pixels.shape[0]
    centre = (np.array(size) - 1) / 2
    warp = partial(
        cv2.warpAffine,
        M=np.column_stack([linear, centre + offset - linear @ centre]),
        dsize=size,
        flags=cv2.INTER_LINEAR if is_map else cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_CONSTANT if is_map else cv2.BORDER_REFLECT,
    )
    # OpenCV limits the number of channels.
    step = _MAP_CHANNELS if is_map else 4
    return np.dstack([warp(pixels[..., first : first + step].copy()) for first in range(0, pixels.shape[2], step)])


@dataclass(frozen=True)
class Kind:
    wording: str
    edit: Edit
    moves: bool = True
    usual: bool = True

    def change(self, image: Image.Image | np.ndarray, rng: np.random.Generator) -> Image.Image | np.ndarray:
        if isinstance(image, Image.Image):
            return Image.fromarray(np.ascontiguousarray(self.edit(np.asarray(image), rng, False)))
        planes = np.moveaxis(image.reshape(-1, *image.shape[-2:]), 0, 2).astype(np.float32)
        return np.ascontiguousarray(np.moveaxis(self.edit(planes, rng, False), 2, 0))

    @property
    def motion(self) -> Motion | None:
        return Motion(self.change, self._carried) if self.moves else None

    def _carried(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if features.ndim == 2:  # a transformer's tokens: a square of patches, after those that stand for none
            side = math.isqrt(len(features))
            moved = self._carried(features[-side * side :].reshape(side, side, -1), rng).reshape(side * side, -1)
            spare = len(features) - side * side
            return np.vstack([features[:spare] * np.nan, moved if spare < side else moved * np.nan])
        moved = self.edit(np.dstack([features, np.ones_like(features[..., 0])]), rng, True)
        return np.where(moved[..., -1:] > 0.999, moved[..., :-1], np.nan)


KINDS = {
    "shift": Kind(f"moved by 1/{round(1 / SHIFT)} of the short side", _shift),
    "mirror": Kind("left and right swapped", lambda pixels, *_: pixels[:, ::-1]),
    "rotation": Kind(f"turned {DEGREES}° either way", _rotation),
    "scale": Kind(f"zoomed in or out {ZOOM} times", _scale),
    "colour": Kind(f"hue turned {HUE}° either way", _colour, moves=False),
    "upside-down": Kind("top and bottom swapped", lambda pixels, *_: pixels[::-1], usual=False),
    "quarter-turn": Kind("turned 90, 180 or 270°", _quarter_turn, usual=False),
}


@dataclass(frozen=True)
class _Changed:
    """A store of functions that make the pictures, so that a cached row is never made again."""

    source: Inputs
    change: Change
    keys: np.ndarray

    def read(self, rows: np.ndarray) -> Iterator[Callable[[], Any]]:
        for stored, key in zip(self.source.read(rows), self.keys[rows], strict=True):
            yield partial(self._made, stored, key)

    def _made(self, stored: decode.Stored, key: int) -> Any:
        return self.change(self.source.decode(stored), np.random.default_rng(key))


def _is_grey(thumbnails: np.ndarray) -> np.ndarray:
    return np.ptp(thumbnails.reshape(len(thumbnails), -1, 3), axis=2).max(axis=1) < GREY


def _spooled(images: Iterable[Any]) -> Spool:
    """A store of the pictures that a user's function gave."""
    spool = Spool()
    for image in images:
        array = np.asarray(decode.picture(image) if isinstance(image, Image.Image) else image)
        if array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
            raise ValueError(f"it must return a picture or an array, not {type(image).__name__}")
        spool.append(array)
    return spool


def of(images: Inputs, like: Callable[[Store, np.ndarray, None], Inputs], own: Own) -> dict[str, Transform]:
    def make(name: str, rows: np.ndarray, seed: int) -> Inputs:
        drawn = keys(images, rows, name, seed)
        made = like(_Changed(images.take(rows), KINDS[name].change, drawn), np.arange(len(rows)), None)
        made.hashes = np.where(name == "colour" and _is_grey(images.raw(rows)), images.hashes[rows], drawn)
        return made

    def build(results: Iterable[Any]) -> Inputs:
        return like(store := _spooled(results), np.arange(len(store)), None)

    known = {name: Transform(k.wording, partial(make, name), k.motion, usual=k.usual) for name, k in KINDS.items()}
    return known | users(images, build, own)
