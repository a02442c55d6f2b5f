"""The terminal: progress while a run works, and a one-screen summary when it ends."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from outsample.progress import Advance, Display
from outsample.report import summary

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderableType
    from rich.text import Text

    from outsample.report.report import Report

MOST_ALARMS, MOST_REASONS = 8, 3
SCREENFUL = 1800  # characters; past it, all but the leading checks get one line
LONG_TASK_SECONDS = 5

_STYLES = {"error": "bold red", "warning": "bold yellow", "clear": "green", "absent": "dim"}
# Control characters, overrides of the writing direction and lone surrogates: a label must not drive the terminal.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class _Row(NamedTuple):
    tag: str
    style: str
    name: str
    text: str
    brief: bool = False  # cut at the end of its line


@dataclass
class _Line:
    text: "Text"

    def __rich_console__(self, console: "Console", options: "ConsoleOptions") -> Iterator["Text"]:
        self.text.truncate(options.max_width, overflow="ellipsis")
        yield self.text


def screen(report: "Report") -> "RenderableType":
    """The summary, styled and wrapped to the console."""
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    line, coverage = summary.verdict(report.results)
    parts: list[RenderableType] = [_text(_heading(report), "bold"), *map(_text, report.whose)]
    if rows := _rows(report):
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True)
        grid.add_column(max_width=22, overflow="fold")
        grid.add_column(overflow="fold")
        for row in rows:
            grid.add_row(
                Text(row.tag, row.style),
                _text(row.name, "bold"),
                _Line(_text(row.text)) if row.brief else _text(row.text),
            )
        parts += ["", grid]
    return Group(*parts, "", Text.assemble((line.words, _STYLES[line.tone]), " ", coverage))


def plain(report: "Report") -> str:
    """The summary with no styles and no wrapping, for logs and `print`."""
    line, coverage = summary.verdict(report.results)
    rows = _rows(report)
    width = max((len(row.name) for row in rows), default=0)
    table = [f"{row.tag:<7}  {row.name:<{width}}  {row.text}" for row in rows]
    lines = [_heading(report), *report.whose, "", *table, *([""] if table else []), f"{line.words} {coverage}"]
    return "\n".join(printable(line).rstrip() for line in lines)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: " " if found[0] in "\t\n\r" else ascii(found[0])[1:-1], text)


def _heading(report: "Report") -> str:
    return f"outsample {report.command}: {report.title}"


def _rows(report: "Report") -> list[_Row]:
    checks: list[_Row] = []
    skipped: dict[str, list[str]] = {}
    texts = [text for result in report.results for text in result.summary]
    crowded = sum(map(len, texts + [f.message for f in report.findings if f.severity != "info"])) > SCREENFUL
    for result in report.results:
        if result.status == "skipped":
            skipped.setdefault(result.reason or "", []).append(result.check)
        elif result.status == "failed":
            checks.append(_Row("failed", _STYLES["error"], result.check, result.reason or ""))
        elif result.summary or result.level is not None:
            first, *rest = result.summary or [""]
            brief = crowded and result.level is not None and not result.leading
            checks.append(_Row("ran" if result.level else "", "", result.check, first, brief))
            checks += [_Row("", "", "", sentence) for sentence in rest if not brief]
    if len(skipped) > MOST_REASONS:
        skipped = {"the report says what each needs.": [r.check for r in report.results if r.status == "skipped"]}
    for reason, names in skipped.items():
        name, text = (
            (names[0], reason) if len(names) == 1 else (f"{len(names)} checks", f"{', '.join(names)}: {reason}")
        )
        checks.append(_Row("skipped", _STYLES["absent"], name, text))

    alarms = [finding for finding in report.findings if finding.severity != "info"]
    found = [_Row(f.severity, _STYLES[f.severity], f.code, summary.message(f, most=3)) for f in alarms[:MOST_ALARMS]]
    if more := alarms[MOST_ALARMS:]:
        found.append(_Row("", "", f"and {len(more)} more", ", ".join(dict.fromkeys(f.code for f in more))))
    if codes := dict.fromkeys(finding.code for finding in report.findings if finding.severity == "info"):
        found.append(_Row("info", "blue", "", ", ".join(codes)))
    return [*checks, _Row("", "", "", ""), *found] if checks and found else checks + found


def _text(words: str, style: str = "") -> "Text":
    from rich.text import Text

    text = Text(printable(words), style)
    text.highlight_regex(r"`[^`]+`", "cyan")
    return text


def progress_display(console: "Console") -> Display:
    """Bars with the time left, which vanish when done. A log gets one line for each long task instead."""
    if not console.is_terminal or console.is_dumb_terminal:
        return partial(_logged, console)

    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(compact=True),
        TextColumn("left", style="dim"),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,  # the bars may be on stderr, and what a user's model prints belongs where it was sent
    )

    @contextmanager
    def shown(title: str, total: int) -> Iterator[Advance]:
        task = bars.add_task(printable(title), total=total)
        bars.start()
        try:
            yield partial(bars.advance, task)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    return shown


@contextmanager
def _logged(console: "Console", title: str, total: int) -> Iterator[Advance]:
    start, done, told = console.get_time(), 0, False

    def advance(steps: int) -> None:
        nonlocal done, told
        done += steps
        spent = console.get_time() - start
        if not told and spent >= LONG_TASK_SECONDS and 0 < done < total:
            told = True
            left = spent * (total - done) / done
            wait = f"{left / 60:.0f} min" if left >= 90 else f"{max(left, 1):.0f} s"
            console.out(f"{printable(title)}: {done:,} of {total:,}, about {wait} left", highlight=False)

    yield advance
