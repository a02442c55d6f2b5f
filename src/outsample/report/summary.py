"""The words that the terminal, the page and the JSON share: the verdict, each level's standing, a finding's text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from outsample.results import SEVERITIES, Finding, Result, Where

Tone = Literal["error", "warning", "clear", "absent"]


class Standing(NamedTuple):
    tone: Tone
    words: str


def verdict(results: Sequence[Result]) -> tuple[Standing, str]:
    """The overall line, and a sentence on how much was examined: no warning means little if little ran."""
    statuses = Counter(r.status for r in results if r.level is not None or r.status == "failed")
    ran, skipped, failed = statuses["ran"], statuses["skipped"], statuses["failed"]
    alarms = _alarms(results)

    if failed:
        also = f" The rest raised {alarms}." if alarms else ""
        line = Standing("error", f"{count(failed, 'check')} broke, so this report is incomplete.{also}")
    elif alarms:
        tone = standing(results).tone
        advice = "to settle before you trust these figures" if tone == "error" else "to read before you decide"
        line = Standing(tone, f"{alarms} {advice}.")
    elif skipped and not ran:
        line = Standing("absent", "No check could run.")
    else:
        line = Standing("clear", "No warnings from the checks that ran." if ran else "No warnings.")

    coverage = [f"{count(ran, 'check')} ran."] if ran else []
    if skipped:
        coverage.append(f"{count(skipped, 'check')} {'was' if skipped == 1 else 'were'} skipped, which is not a pass.")
    return line, " ".join(coverage)


def standing(results: Sequence[Result]) -> Standing:
    """How some checks came out, in a few words."""
    statuses = {result.status for result in results}
    if "failed" in statuses:
        return Standing("error", "Failed" if len(results) == 1 else "A check failed")
    if alarms := _alarms(results):
        grave = any(finding.severity == "error" for result in results for finding in result.findings)
        return Standing("error" if grave else "warning", alarms)
    if "ran" not in statuses:
        return Standing("absent", "Not examined")
    return Standing("clear", "Partly checked" if "skipped" in statuses else "Checked")


def _alarms(results: Sequence[Result]) -> str:
    severities = Counter(finding.severity for result in results for finding in result.findings)
    return " and ".join(count(severities[name], name) for name in SEVERITIES[:0:-1] if severities[name])


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))


def message(finding: Finding, most: int = 10) -> str:
    """A finding's text, with the examples that it names."""
    if not finding.examples:
        return finding.message
    return f"{finding.message} For example: {', '.join(map(str, finding.examples[:most]))}."


def keys(where: Where) -> str:
    return ", ".join(f"{key}={value}" for key, value in where.items())


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"
