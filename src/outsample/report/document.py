"""`report.json`: the report for programs."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from outsample.report.summary import message

if TYPE_CHECKING:
    from outsample.report.report import Report

FORMAT = 1
JSON_NAME = "report.json"
HTML_NAME = "report.html"


def build(report: "Report") -> dict[str, Any]:
    checks = [
        {"name": result.check, "status": result.status, "reason": result.reason, "summary": result.summary}
        for result in report.results
        if result.level is not None
    ]
    findings = [
        {"check": f.check, "code": f.code, "severity": f.severity, "where": f.where, "message": message(f)}
        for f in report.findings
    ]
    return _plain(
        {
            "format": FORMAT,
            "command": report.command,
            "title": report.title,
            "whose": report.whose,
            "config": report.config,
            "versions": report.versions,
            "files": sorted({JSON_NAME, HTML_NAME, *(name for result in report.results for name in result.files)}),
            "checks": checks,
            "metrics": [vars(metric) for metric in report.metrics],
            "findings": findings,
        }
    )


def _plain(value: Any) -> Any:
    """A copy in the types of strict JSON, which has no NaN or infinity."""
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value)
