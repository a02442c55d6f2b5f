"""`report.html`: one page with no script, which asks the network for nothing."""

import json
import math
import re
from base64 import b64encode
from functools import cache
from itertools import count
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from outsample.exhibits import Cell, Estimate, Example, Gallery, Table, number
from outsample.report import axes, charts, summary
from outsample.results import LEVELS, Metric, Result

if TYPE_CHECKING:
    from outsample.report.report import Report

MOST_METRICS = 400
MOST_SOUND = 1_500_000  # bytes in a page; recordings after that are only pictured


class Level(NamedTuple):
    name: str
    question: str
    results: list[Result]


class Album:
    """Gives each distinct picture a CSS class, so that it is embedded once however many tabs show it."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._room = MOST_SOUND

    def thumbnail(self, example: Example) -> str:
        if example.picture is None:
            text = "" if example.text is None else escape(example.text)
            return f'<span class="excerpt"><small>{escape(example.name)}</small>{text}</span>'
        index = self._numbers.setdefault(example.picture, len(self._numbers))
        if example.sound is None or len(example.sound) > self._room:
            return f'<i class="p{index}" role="img" title="{escape(example.name)}"></i>'
        self._room -= len(example.sound)
        player = f'<audio controls preload="none" src="data:audio/mpeg;base64,{b64encode(example.sound).decode()}">'
        return f'<i class="p{index}" title="{escape(example.name)}">{player}</audio></i>'

    def strip(self, examples: list[Example]) -> Markup:
        # Joined here because a page has thousands, and a template loop takes several times as long.
        return Markup("".join(map(self.thumbnail, examples)))

    def styles(self) -> Markup:
        return Markup(
            "".join(
                f".p{index}{{background-image:url(data:image/jpeg;base64,{b64encode(picture).decode()})}}\n"
                for picture, index in self._numbers.items()
            )
        )


def render(report: "Report", *, in_frame: bool = False) -> str:
    levels = [
        Level(name, question, [result for result in report.results if result.level == name])
        for name, question in LEVELS.items()
    ]
    options = [
        (key, v if isinstance(v, str) else json.dumps(v, ensure_ascii=False, default=str))
        for key, v in report.config.items()
    ]
    html = (
        _environment()
        .get_template("page.html")
        .render(
            report=report,
            levels=levels,
            remarks=[result for result in report.results if result.level not in LEVELS and _has_content(result)],
            all_metrics=_metrics_table(report.metrics),
            options=options,
            album=Album(),
            serial=count().__next__,
            in_frame=in_frame,
        )
    )
    return html.encode(errors="replace").decode()  # a file's name may hold lone surrogates


def framed(report: "Report") -> str:
    """The page for a notebook, in a frame so that neither one's styles reach the other."""
    return (
        '<iframe sandbox title="outsample report" style="width:100%;height:720px;border:0;resize:vertical" '
        f'srcdoc="{escape(render(report, in_frame=True))}"></iframe>'
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("outsample.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(axes=axes, charts=charts, summary=summary)
    environment.filters.update(prose=_prose, cell=_cell, numeric_columns=_numeric_columns, layout=_layout)
    environment.filters["kind"] = lambda exhibit: type(exhibit).__name__
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    return environment


def _has_content(result: Result) -> bool:
    return bool(result.summary or result.findings or result.exhibits or result.notes or result.reason)


def _metrics_table(metrics: list[Metric]) -> Table:
    shown = sorted(metrics, key=lambda metric: not metric.headline)[:MOST_METRICS]
    rows: list[list[Cell]] = [
        [m.check, f"{m.name} (peeks)" if m.oracle else m.name, m.estimate, m.n, summary.keys(m.where)] for m in shown
    ]
    caption = "Ranges are 95% intervals."
    if any(metric.oracle for metric in shown):
        caption += " A figure that peeks was chosen on the rows that it is scored on, so it runs high."
    if len(shown) < len(metrics):
        caption += f" These are the first {len(shown):,} of {len(metrics):,}; `report.json` has them all."
    return Table("All figures", ["Check", "Metric", "Value", "n", "Where"], rows, caption, folded=True)


def _prose(sentence: str) -> Markup:
    """A sentence as text, with `backticks` as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, Integral):
        return number(int(cell))
    value, low, high = cell if isinstance(cell, Estimate) else (cell, None, None)
    if value is None or math.isnan(value):
        return "–"
    if low is None or high is None:
        return number(value)
    return Markup(f'{number(value)} <span class="range">{number(low)} to {number(high)}</span>')


def _numeric_columns(table: Table) -> set[int]:
    return {index for row in table.rows for index, cell in enumerate(row) if not isinstance(cell, str | None)}


def _layout(gallery: Gallery) -> str:
    """Short strips flow as a grid of cards, and long ones take a line each."""
    pictures = any(example.picture is not None for _, examples in gallery.strips for example in examples)
    short = all(len(examples) <= 2 for _, examples in gallery.strips)
    return ("cards" if short else "lines") + ("" if pictures else " texts")
