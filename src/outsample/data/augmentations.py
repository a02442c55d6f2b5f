"""Random changes to a training input that should leave its label alone, for each kind of input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from outsample.data.images import augmentations as pictures
from outsample.errors import InputError, unknown

Generator = np.random.Generator


class Change(NamedTuple):
    apply: Callable[[Any, float, Generator], Any]
    usual: float
    most: float = 1.0


@dataclass(frozen=True)
class Menu:
    changes: dict[str, Change]
    auto: str  # mild, and safe for nearly all data of this kind
    strong: str  # for learning without labels, where two views must differ
    # From a decoded input, and a function of what the changes take, to the new decoded input.
    apply: Callable[[Any, Callable[[Any], Any]], Any] = lambda decoded, change: change(decoded)


def _drop_words(text: str, share: float, rng: Generator) -> str:
    return " ".join(word for word in text.split() if rng.random() >= share) or text


def _swap_words(text: str, share: float, rng: Generator) -> str:
    words = text.split()
    for at in np.flatnonzero(rng.random(max(len(words) - 1, 0)) < share):
        words[at], words[at + 1] = words[at + 1], words[at]
    return " ".join(words) or text


def _span(length: int, share: float, rng: Generator) -> slice:
    count = int(length * share)
    start = rng.integers(length - count + 1)
    return slice(start, start + count)


def _gain(wave: np.ndarray, decibels: float, rng: Generator) -> np.ndarray:
    return wave * 10 ** (rng.uniform(-decibels, decibels) / 20)


def _hiss(wave: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    return wave + rng.uniform(0, share) * wave.std() * rng.standard_normal(len(wave), np.float32)


def _trim(wave: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    return wave[_span(len(wave), 1 - rng.uniform(0, share), rng)]


def _silence(wave: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    wave = wave.copy()
    wave[_span(len(wave), rng.uniform(0, share), rng)] = 0
    return wave


def _jitter(values: np.ndarray, deviation: float, rng: Generator) -> np.ndarray:
    return (values + rng.normal(0, deviation, values.shape)).astype(np.float32)


def _blank(values: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    return values * (rng.random(values.shape) >= share)


MENUS = {
    "image": Menu(
        {
            "rotate": Change(pictures.rotate, 10, 180),
            "shift": Change(pictures.shift, 0.1),
            "crop": Change(pictures.crop, 0.3),
            "flip": Change(pictures.flip, 0.5),
            "colour": Change(pictures.colour, 0.2),
            "grey": Change(pictures.grey, 0.2),
            "blur": Change(pictures.blur, 1.5, 20),
            "noise": Change(pictures.noise, 0.05),
            "erase": Change(pictures.erase, 0.2),
        },
        auto="crop rotate colour",  # no flip: it changes the meaning of writing, and the side of a heart
        strong="crop:0.7 rotate:15 colour:0.4 grey blur",
        apply=pictures.apply,
    ),
    "text": Menu({"drop": Change(_drop_words, 0.1), "swap": Change(_swap_words, 0.1)}, "drop:0.05", "drop:0.2 swap"),
    "audio": Menu(
        {
            "gain": Change(_gain, 6, 60),
            "noise": Change(_hiss, 0.1, 10),
            "crop": Change(_trim, 0.1, 0.9),
            "erase": Change(_silence, 0.1),
        },
        auto="gain noise crop",
        strong="gain:12 noise:0.3 crop:0.4 erase:0.2",
        apply=lambda sound, change: sound._replace(wave=change(sound.wave)),
    ),
    "table": Menu({"noise": Change(_jitter, 0.1, np.inf), "drop": Change(_blank, 0.1)}, "noise", "noise drop:0.2"),
}
SPELLINGS = {"color": "colour", "gray": "grey"}


class Augmenter:
    """The changes named, such as `rotate:15`, `flip` or `auto`, made one after another. It is safe in threads."""

    def __init__(self, kind: str, names: Sequence[str]) -> None:
        if kind not in MENUS:
            raise InputError(
                f"There is no augmentation for {kind} inputs. Leave out --augment, and simclr, which needs one."
            )
        self.menu = MENUS[kind]
        sets = {"auto": self.menu.auto, "strong": self.menu.strong}
        self.amounts = [self._read(kind, part) for name in names for part in sets.get(name, name).split()]

    def _read(self, kind: str, text: str) -> tuple[str, float]:
        name, _, given = text.lower().partition(":")
        name = SPELLINGS.get(name, name)
        if name not in self.menu.changes:
            raise unknown(f"{kind} augmentation", name, [*self.menu.changes, "auto", "strong"])
        _, usual, most = self.menu.changes[name]
        try:
            amount = float(given or usual)
        except ValueError:
            amount = np.nan
        if not (0 <= amount <= most and np.isfinite(amount)):
            raise InputError(
                f"--augment {name} takes a number from 0 to {most:g}, as in {name}:{usual:g}, not {given!r}."
            )
        return name, amount

    def __call__(self, decoded: Any, rng: Generator) -> Any:
        seed = rng.integers(1 << 63)

        def change(values: Any) -> Any:
            draws = np.random.default_rng(seed)  # the bands of one picture may come one by one, and must move alike
            for name, amount in self.amounts:
                values = self.menu.changes[name].apply(values, amount, draws)
            return values

        return self.menu.apply(decoded, change)

    def __str__(self) -> str:
        return ", ".join(f"{name}:{amount:g}" for name, amount in self.amounts)
