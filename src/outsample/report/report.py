"""The Report: everything that a run found, ready to read, query or save."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from outsample.errors import listing, unknown
from outsample.exhibits import Exhibit, Gallery, Tabs
from outsample.report import document, summary, terminal
from outsample.results import SEVERITIES, Finding, Metric, Result, Status

if TYPE_CHECKING:
    from rich.console import RenderableType


class Check(NamedTuple):
    name: str
    status: Status
    reason: str | None


@dataclass(repr=False)
class Report:
    command: str  # the verb
    title: str  # what was examined, such as "calligraphy.parquet"
    config: dict[str, Any]  # the resolved options, JSON-ready; config["fail_on"] is None, "warning" or "error"
    versions: dict[str, str]
    whose: list[str]  # whose score it is, a sentence or two for each model: the report's first lines
    facts: list[tuple[str, list[tuple[str, str]]]] = field(default_factory=list)  # (heading, [(name, value)])
    results: list[Result] = field(default_factory=list)

    @property
    def metrics(self) -> list[Metric]:
        return [metric for result in self.results for metric in result.metrics]

    @property
    def findings(self) -> list[Finding]:
        """Every finding, the most severe first."""
        return summary.by_severity(finding for result in self.results for finding in result.findings)

    @property
    def checks(self) -> list[Check]:
        return [Check(r.check, r.status, r.reason) for r in self.results if r.level is not None]

    @property
    def has_examples(self) -> bool:
        """Whether the user's own images, texts or file names are in it."""
        shown = (exhibit for result in self.results for exhibit in _leaves(result.exhibits))
        return any(isinstance(exhibit, Gallery) for exhibit in shown) or any(f.examples for f in self.findings)

    @property
    def exit_status(self) -> int:
        """3 if a check broke, else 1 if a finding trips the `fail_on` gate, else 0."""
        if any(result.status == "failed" for result in self.results):
            return 3
        gate = self.config.get("fail_on")
        tripping = SEVERITIES[SEVERITIES.index(gate) :] if gate else ()
        return int(any(finding.severity in tripping for finding in self.findings))

    def metric(self, name: str, **where: str | int | float) -> Metric:
        """The headline figure called `name`, or its row for `where`. With one model, `model` may be left out."""
        named = [metric for metric in self.metrics if metric.name == name]
        if not named:
            raise KeyError(str(unknown("metric", name, dict.fromkeys(metric.name for metric in self.metrics))))
        found = [metric for metric in named if metric.where == where] or [
            metric for metric in named if {key: value for key, value in metric.where.items() if key != "model"} == where
        ]
        if len(found) == 1:
            return found[0]
        if found:
            models = listing(metric.where.get("model") for metric in found)
            raise KeyError(f"Several models have {name!r}: {models}. Choose one with metric({name!r}, model=...).")
        wanted = f"row for {summary.keys(where)}" if where else "headline row"
        rows = listing((summary.keys(metric.where) or "the headline" for metric in named), 5)
        raise KeyError(f"{name!r} has no {wanted}. Its rows are {rows}.")

    def __getitem__(self, name: str) -> float:
        return self.metric(name).value

    def __contains__(self, name: object) -> bool:
        return any(metric.name == name and metric.headline for metric in self.metrics)

    def without_examples(self) -> "Report":
        """A copy whose HTML and JSON hold none of the user's images, texts or file names."""
        results = [
            replace(
                result,
                findings=[replace(finding, examples=()) for finding in result.findings],
                exhibits=_without_galleries(result.exhibits),
            )
            for result in self.results
        ]
        return replace(self, results=results)

    def to_dict(self) -> dict[str, Any]:
        """What `report.json` holds."""
        return document.build(self)

    def to_html(self) -> str:
        """What `report.html` holds: one page that opens offline."""
        from outsample.report import page

        return page.render(self)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the run folder. An earlier run there is replaced, and no other file is touched."""
        from outsample.report.folder import write_run  # which imports NumPy, and `--help` must not

        tables = {name: frame for result in self.results for name, frame in result.files.items()}
        write_run(Path(folder), self.to_dict(), self.to_html(), tables)

    def _repr_html_(self) -> str:
        from outsample.report import page

        return page.framed(self)

    def __rich__(self) -> "RenderableType":
        return terminal.screen(self)

    def __repr__(self) -> str:
        return terminal.plain(self)


def _leaves(exhibits: Sequence[Exhibit]) -> Iterator[Exhibit]:
    for exhibit in exhibits:
        if isinstance(exhibit, Tabs):
            for _, inner in exhibit.tabs:
                yield from _leaves(inner)
        else:
            yield exhibit


def _without_galleries(exhibits: Sequence[Exhibit]) -> list[Exhibit]:
    kept: list[Exhibit] = []
    for exhibit in exhibits:
        if isinstance(exhibit, Tabs):
            tabs = [(name, _without_galleries(inner)) for name, inner in exhibit.tabs]
            if any(inner for _, inner in tabs):
                kept.append(replace(exhibit, tabs=tabs))
        elif not isinstance(exhibit, Gallery):
            kept.append(exhibit)
    return kept
