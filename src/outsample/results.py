"""What a check returns: figures, findings, sentences and exhibits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, SupportsInt

from outsample.exhibits import Estimate, Exhibit

if TYPE_CHECKING:
    import pandas as pd

Severity = Literal["info", "warning", "error"]
Status = Literal["ran", "skipped", "failed"]
Where = dict[str, str | int | float]

SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")

LEVELS = {
    "samples": "Is the test score real?",
    "distributions": "Does it hold when the inputs change?",
    "domains": "Does it hold at a source or a time it never saw?",
    "tasks": "Does it extend to classes it never saw?",
    "modalities": "Does it carry from one kind of input to another?",
    "scopes": "Does it rely on the right things?",
}


@dataclass(frozen=True)
class Metric:
    """One figure. `oracle` marks a figure that was chosen on the rows it is scored on."""

    check: str
    name: str
    value: float
    low: float | None
    high: float | None
    n: int | None
    oracle: bool
    where: Where

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.low, self.high)

    @property
    def headline(self) -> bool:
        return self.where.keys() <= {"model"}


@dataclass(frozen=True)
class Finding:
    """Something that the user should know: what, how much it matters, and what to do."""

    check: str
    code: str
    severity: Severity
    where: Where
    message: str
    examples: tuple[str, ...] = ()  # file names or ids, apart from the message so that they can be withheld


@dataclass
class Result:
    """All that one check has to say. `level` is None for remarks on the data and the run as a whole."""

    check: str
    level: str | None = None
    status: Status = "ran"
    reason: str | None = None
    leading: bool = False  # its summary is never cut short to make room
    summary: list[str] = field(default_factory=list)  # the answer in plain words, a sentence or two for each model
    notes: list[str] = field(default_factory=list)  # method and caveats
    metrics: list[Metric] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    files: dict[str, "pd.DataFrame | bytes"] = field(default_factory=dict)  # for the run folder: .csv, .parquet

    def measure(
        self, name: str, figure: Estimate | float, n: SupportsInt | None, *, oracle: bool = False, **where: Any
    ) -> None:
        """Record a figure. One that is undefined on these rows is left out, so that no report holds a NaN."""
        value, low, high = figure if isinstance(figure, Estimate) else Estimate(figure)
        if math.isfinite(value):
            low, high = (None, None) if low is None or high is None else (float(low), float(high))
            count = None if n is None else int(n)
            self.metrics.append(Metric(self.check, name, float(value), low, high, count, oracle, where))

    def find(self, code: str, severity: Severity, message: str, *, examples: Iterable[str] = (), **where: Any) -> None:
        self.findings.append(Finding(self.check, code, severity, where, message, tuple(examples)))


def of_class(name: str) -> dict[str, Any]:
    """The `where` of one class, whose key Python does not allow as a keyword."""
    return {"class": name}
