"""The geometry of each chart, in percent of its plot.

Lines stretch with the page while labels stay HTML at their own size, so a chart reads as well on a phone.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from statistics import median
from typing import NamedTuple

from outsample.exhibits import Cloud, Curves, Estimate, Intervals, Points, number
from outsample.report import axes
from outsample.report.axes import Scale, Tick

MOST_DOTS = 40  # beyond these a line reads better bare
MOST_TIPS = 100
CLOUD_SIZE = 1000


class Span(NamedTuple):
    """An estimate on a scale. With no interval, its ends are at the value."""

    at: float
    low: float
    high: float


class Line(NamedTuple):
    name: str
    path: str
    band: str
    dots: str


class CurvesPlot(NamedTuple):
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    x_note: str
    lines: list[Line]
    references: list[Tick]
    marks: list[Tick]
    tips: list[Tick]


class IntervalsPlot(NamedTuple):
    ticks: Sequence[Tick]
    rows: list[tuple[str, Estimate, Span | None]]
    references: list[Tick]


class PointsPlot(NamedTuple):
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    points: list[tuple[str, str, Span, Span]]  # name, tooltip, x, y


class Swarm(NamedTuple):
    name: str
    dots: str
    centre: tuple[float, float] | None


def intervals(chart: Intervals) -> IntervalsPlot:
    scale = _scale((estimate for _, estimate in chart.rows), chart.references)
    rows = [(name, e, _span(e, scale) if math.isfinite(e.value) else None) for name, e in chart.rows]
    return IntervalsPlot(scale.ticks, rows, _references(chart.references, scale))


def points(chart: Points) -> PointsPlot:
    shown = [(name, x, y) for name, x, y in chart.points if math.isfinite(x.value) and math.isfinite(y.value)]
    across, up = _scale(x for _, x, _ in shown), _scale(y for _, _, y in shown)
    placed = [
        (name, f"{name}: {chart.x_axis} {x}, {chart.y_axis} {y}", _span(x, across), _span(y, up))
        for name, x, y in shown
    ]
    return PointsPlot(across.ticks, up.ticks, placed)


def curves(chart: Curves) -> CurvesPlot:
    xs, x_ticks, x_note = _positions(chart)
    names = [x if isinstance(x, str) else f"{x:,g}" for x in chart.x]
    up = _scale((estimate for _, series in chart.series for estimate in series), chart.references)
    lines = [_line(name, xs, series, up) for name, series in chart.series]
    marks = [Tick(xs[index], name) for name, index in chart.marks if -len(xs) <= index < len(xs)]
    tips = [
        Tick(xs[index], "\n".join([names[index], *_readings(chart, index)]))
        for index in range(len(xs) if len(xs) <= MOST_TIPS else 0)
    ]
    return CurvesPlot(x_ticks, up.ticks, x_note, lines, _references(chart.references, up), marks, tips)


def cloud(chart: Cloud) -> list[Swarm]:
    classes = [(name, [(float(x), float(y)) for x, y in rows if math.isfinite(x + y)]) for name, rows in chart.classes]
    left, per_x = _fit([x for _, rows in classes for x, _ in rows])
    bottom, per_y = _fit([y for _, rows in classes for _, y in rows])
    swarms = []
    for name, rows in classes:
        xs = [round((x - left) * per_x) for x, _ in rows]
        ys = [CLOUD_SIZE - round((y - bottom) * per_y) for _, y in rows]
        centre = (100 * median(xs) / CLOUD_SIZE, 100 * median(ys) / CLOUD_SIZE) if rows else None
        swarms.append(Swarm(name, _dots(zip(xs, ys, strict=True)), centre))
    return swarms


def _fit(values: Sequence[float]) -> tuple[float, float]:
    """The origin and factor that spread values over a cloud's square."""
    low, high = min(values, default=0), max(values, default=0)
    return (low, CLOUD_SIZE / (high - low)) if high > low else (low - 0.5, CLOUD_SIZE)


def _positions(chart: Curves) -> tuple[list[float], Sequence[Tick], str]:
    numbers = [float(x) for x in chart.x if not isinstance(x, str)]
    if len(numbers) < len(chart.x) or len(set(numbers)) < 2:
        labels, note = axes.shorten([str(x) for x in chart.x])
        xs = [round(100 * (index + 0.5) / len(labels), 2) for index in range(len(labels))]
        return xs, [Tick(x, axes.clip(label)) for x, label in zip(xs, labels, strict=True)], note
    if chart.log_x and min(numbers) > 0:
        return *axes.logarithmic(numbers), "log scale"
    across = axes.linear(numbers, whole=all(x.is_integer() for x in numbers))
    return [across(x) for x in numbers], across.ticks, ""


def _line(name: str, xs: Sequence[float], series: Sequence[Estimate], up: Scale) -> Line:
    path, band, dots = "", "", ""
    # An undefined figure breaks the line: joining across it would draw a value that nobody measured.
    for defined, stretch in groupby(zip(xs, series, strict=False), key=lambda pair: math.isfinite(pair[1].value)):
        if defined:
            spans = [(x, _span(estimate, up)) for x, estimate in stretch]
            middle = [(x, span.at) for x, span in spans]
            path += _path(middle)
            if any(span.low < span.high for _, span in spans):
                band += _path([(x, span.high) for x, span in spans] + [(x, span.low) for x, span in spans[::-1]]) + "Z"
            if len(xs) <= MOST_DOTS or len(spans) == 1:
                dots += _dots(middle)
    return Line(name, path, band, dots)


def _readings(chart: Curves, index: int) -> Iterator[str]:
    for name, series in chart.series:
        if index < len(series) and math.isfinite(series[index].value):
            yield f"{name}: {series[index]}"


def _scale(estimates: Iterable[Estimate], references: Sequence[tuple[str, float]] = ()) -> Scale:
    return axes.linear([*(end for estimate in estimates for end in estimate), *(value for _, value in references)])


def _span(estimate: Estimate, scale: Scale) -> Span:
    return Span(*(scale(end if end is not None and math.isfinite(end) else estimate.value) for end in estimate))


def _references(references: Sequence[tuple[str, float]], scale: Scale) -> list[Tick]:
    return [Tick(scale(value), f"{name}: {number(value)}") for name, value in references if math.isfinite(value)]


def _path(corners: Iterable[tuple[float, float]]) -> str:
    return "M" + "L".join([f"{x:g} {y:g}" for x, y in corners])


def _dots(centres: Iterable[tuple[float, float]]) -> str:
    """Strokes of no length: with round caps they are circles, however the plot is stretched."""
    return "".join([f"M{x} {y}h0" for x, y in centres])
