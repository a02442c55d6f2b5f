"""Axes: where a value falls, in percent of the plot, and which ticks have room for a label."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from os.path import commonprefix
from typing import NamedTuple

# The plot's width in characters of tick label, on a desktop and on a phone.
WIDE, NARROW = 92, 38
SHORT_NAME, LONGEST_TICK = 10, 16


class Tick(NamedTuple):
    at: float
    label: str


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: Sequence[Tick] = ()

    def __call__(self, value: float) -> float:
        return round(100 * (float(value) - self.low) / (self.high - self.low), 2)


def linear(values: Iterable[float | None], *, whole: bool = False) -> Scale:
    """A scale that holds the finite values, with ticks at round numbers; `whole` keeps ticks off fractions."""
    finite = [float(value) for value in values if value is not None and math.isfinite(value)] or [0.0, 1.0]
    low, high = min(finite), max(finite)
    if math.isclose(low, high, abs_tol=1e-12):
        margin = abs(high) / 10 or 0.1
        # Shares stay between 0 and 1.
        low, high = (max(low - margin, 0), min(high + margin, 1)) if 0 <= low <= 1 else (low - margin, high + margin)
    rough = max((high - low) / 6, float(whole))
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * (1 - 1e-9))
    # Reach out to a round number only when it is near: an interval that dips to -0.01 should not add a whole step.
    bottom, top = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
    scale = Scale(bottom if low - bottom < 0.75 * step else low, top if top - high < 0.75 * step else high)
    indices = range(math.ceil(scale.low / step - 1e-9), math.floor(scale.high / step + 1e-9) + 1)
    return Scale(scale.low, scale.high, [Tick(scale(i * step), _round_number(i * step, step)) for i in indices])


def logarithmic(values: Sequence[float]) -> tuple[list[float], list[Tick]]:
    """The positions of positive values, and ticks at round numbers among them."""
    low, high = math.log10(min(values)), math.log10(max(values))
    scale = Scale(low, high)
    powers = range(math.floor(low), math.ceil(high) + 1)
    rounds = [factor * 10.0**power for power in powers for factor in ((1,) if high - low >= 3 else (1, 2, 5))]
    inside = [value for value in rounds if low - 1e-9 <= math.log10(value) <= high + 1e-9]
    if len(inside) > 1:
        ticks = [Tick(scale(math.log10(value)), _round_number(value, value)) for value in inside]
    else:
        ticks = [Tick(0, f"{min(values):g}"), Tick(100, f"{max(values):g}")]
    return [scale(math.log10(value)) for value in values], ticks


def _round_number(value: float, step: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value and step >= size:
            return f"{value / size:,g}{suffix}".replace("-", "−")
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    return (f"{value:,.{decimals}f}" if decimals <= 4 else f"{value:.6g}").replace("-", "−")


def thin(ticks: Sequence[Tick], room: int) -> list[Tick]:
    """Evenly spaced ticks whose labels do not touch in a plot `room` characters wide. Both ends are kept."""

    def apart(left: Tick, right: Tick) -> bool:
        return (right.at - left.at) * room / 100 >= (_width(left.label) + _width(right.label)) / 2 + 2

    if len(ticks) < 3:
        return list(ticks)
    first, last = ticks[0], ticks[-1]
    # The ends often have the longest names (a stem, a pooled output): they cost their neighbours, not the whole axis.
    strides = (ticks[stride:-1:stride] for stride in count(1))
    inner = next(kept for kept in strides if all(map(apart, kept, kept[1:])))
    return [first, *(tick for tick in inner if apart(first, tick) and apart(tick, last)), last]


def _width(label: str) -> int:
    return sum(2 if character >= "\u2e80" else 1 for character in label)  # CJK is twice as wide


def clip(label: str) -> str:
    """A name's end, which is where names of layers differ."""
    return label if _width(label) <= LONGEST_TICK else "…" + label[1 - LONGEST_TICK * len(label) // _width(label) :]


def shorten(names: Sequence[str]) -> tuple[list[str], str]:
    """Names without what most of them share, and a note on how to read them.

    `encoder.stages.2.layers.4` becomes `2.4` among names of that pattern; otherwise a shared prefix is dropped.
    """
    long = [name for name in names if len(name) > SHORT_NAME]
    if len(long) < 3:
        return list(names), ""
    patterns = {name: re.sub(r"\d+", "#", name) for name in names}
    pattern, members = Counter(patterns.values()).most_common(1)[0]
    if "#" in pattern and "." in pattern and members > len(names) / 2:
        columns = zip(*(re.findall(r"\d+", name) for name in names if patterns[name] == pattern), strict=True)
        varies = [len(set(column)) > 1 for column in columns]
        short = [
            ".".join(digits for digits, kept in zip(re.findall(r"\d+", name), varies, strict=True) if kept)
            if patterns[name] == pattern
            else name
            for name in names
        ]
    else:
        prefix = re.sub(r"[^./]*\Z", "", commonprefix(long))  # noqa: RUF071 (these are not paths)
        short = [name.removeprefix(prefix) for name in names]
    changed = [(brief, name) for brief, name in zip(short, names, strict=True) if brief != name]
    if not changed or not all(short) or len(set(short)) < len(set(names)):
        return list(names), ""
    return short, "{} stands for {}".format(*changed[len(changed) // 2])
