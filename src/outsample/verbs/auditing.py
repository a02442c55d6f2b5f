"""Running an audit's checks, so that one that breaks does not stop the others."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from outsample.data.columns import names_in
from outsample.errors import InputError, first_line, unknown
from outsample.levels import CHECKS
from outsample.levels.check import Check
from outsample.report import Report
from outsample.results import Result
from outsample.study import Study
from outsample.verbs import reporting, setup


def run(options: Mapping[str, Any], command: str = "audit") -> Report:
    named = check_names(options["only"])
    study = setup.open_study({**options, "named": named, "only": named or [check.name for check in CHECKS]})
    return reporting.finish(reporting.report(command, study, options, results(study, named)), options)


def check_names(only: Any) -> list[str]:
    known = [check.name for check in CHECKS]
    names = [name.casefold().replace("_", "-") for name in names_in(only)]
    for name in names:
        if name not in known:
            raise unknown("check", name, known)
    # A series shows the figures of these two, step by step.
    return names + ["score", "unseen"] * (names == ["checkpoints"])


def results(study: Study, named: list[str], instead: Mapping[str, Callable[[], Result]] | None = None) -> list[Result]:
    """`named` checks must be able to run, so that no gate passes by skipping. `instead` replaces a check's work."""
    instead = instead or {}
    # `checkpoints` extends two other checks to a series, and with one model there is nothing to call skipped.
    series = bool(study.series) and not {"score", "unseen"}.isdisjoint(study.checks)
    wanted = {*study.checks} - {"checkpoints"} | ({"checkpoints"} if series or "checkpoints" in named else set())
    chosen = [check for check in CHECKS if check.name in wanted]
    _ = study.rule, study.named_unseen  # their options are checked before any long work
    reasons = {check.name: None if check.name in instead else check.needs(study) for check in chosen}
    for name, reason in reasons.items():
        if reason and name in named:
            raise InputError(f"The check {name!r} cannot run. {reason}".replace("`", ""))
    if all(reasons.values()):
        raise InputError(f"No check can run. {next(iter(reasons.values()))}".replace("`", ""))
    found = [
        Result(check.name, check.level, "skipped", reasons[check.name])
        if reasons[check.name]
        else guarded(check, instead.get(check.name) or (lambda check=check: check.run(study)))  # type: ignore[misc]
        for check in chosen
    ]
    for result in found:  # some obstacles show only once the work has begun
        if result.status == "skipped" and result.check in named:
            raise InputError(f"The check {result.check!r} cannot run. {result.reason}".replace("`", ""))
    return found


def guarded(check: Check, work: Callable[[], Result]) -> Result:
    try:
        return replace(work(), level=check.level, leading=check.leading)
    except InputError:
        raise
    except Exception as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # Ctrl-C, which a library has reworded
            raise KeyboardInterrupt from None
        logging.getLogger("outsample").error("The check %r broke.", check.name, exc_info=True)
        return Result(check.name, check.level, "failed", f"{type(error).__name__}: {first_line(error)}.")
