"""The Report: everything that a run found, ready to read, query or save."""

from dataclasses import dataclass, field
from typing import Any

from outsample.results import Result


@dataclass
class Report:
    command: str  # the verb
    title: str  # what was examined, such as "calligraphy.parquet"
    config: dict[str, Any]  # the resolved options, JSON-ready; config["fail_on"] is None, "warning" or "error"
    versions: dict[str, str]
    whose: list[str]  # whose score it is, a sentence or two for each model: the report's first lines
    facts: list[tuple[str, list[tuple[str, str]]]] = field(default_factory=list)  # (heading, [(name, value)])
    results: list[Result] = field(default_factory=list)
