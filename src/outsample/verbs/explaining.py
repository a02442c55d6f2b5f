"""Running the methods of `explain` on the predictor that `audit` would score."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from outsample.data import splits
from outsample.data.columns import names_in
from outsample.data.samples import Samples
from outsample.data.screen import Screened, require_labels, screen, unreadable_rows
from outsample.data.targets import Targets
from outsample.engine.views import Engine
from outsample.errors import InputError, unknown
from outsample.learn import answers, explained, heads
from outsample.levels.check import Check, needs_scored_rows
from outsample.levels.explained import attributions, counterfactuals, surrogate
from outsample.levels.explained.attributing import METHODS
from outsample.levels.explained.subject import PICKS, Subject
from outsample.models.base import Model
from outsample.report import Report, folder
from outsample.results import Result
from outsample.stats.scores import TASKS
from outsample.study import Study
from outsample.verbs import auditing, reporting, rows, setup

OTHERS = {surrogate.NAME: surrogate, counterfactuals.NAME: counterfactuals}
FILES = (*folder.USUAL_NAMES, attributions.TABLE, attributions.MAPS, surrogate.RULES, counterfactuals.TABLE)


def run(options: Mapping[str, Any]) -> Report:
    named = _checked(options)
    subject = _subject(options)
    study, model = subject.study, subject.model
    report = reporting.report("explain", study, options, _results(subject, named))
    outcomes = rows.outcomes(study, [model])
    made_up = [] if subject.labelled else ["label", "correct"]
    report.results[-1].files[folder.ROWS_NAME] = outcomes.drop(columns=made_up, errors="ignore")
    whose = subject.scoring.whose() if subject.labelled else "its own predictions, on rows that have no labels."
    return reporting.finish(replace(report, whose=[f"{model.name}: {whose}"]), options)


def _checked(options: Mapping[str, Any]) -> list[str]:
    """The methods that were named."""
    setup.check_common(options)
    named = [name.casefold().replace("_", "-") for name in names_in(options["only"])]
    for name in named:
        if name not in (*METHODS, *OTHERS):
            raise unknown("method", name, [*METHODS, *OTHERS])
    if options["pick"] not in PICKS:
        raise unknown("--pick", options["pick"], PICKS)
    if options["task"] not in (None, *TASKS):
        raise unknown("task", options["task"], TASKS)
    for name in ("count", "coalitions"):
        if options[name] is not None and options[name] < 1:
            raise InputError(f"--{name} is a whole number, from 1 up.")
    if options["rows"] is not None and (options["count"] or options["pick"] != "mistakes"):
        raise InputError("--rows names the very rows to explain. Leave out --count and --pick.")
    if options["out"] is not None:
        folder.claim(Path(options["out"]).expanduser(), FILES)
    return named


def _subject(options: Mapping[str, Any]) -> Subject:
    engine, options = Engine.of(options), {**options, "only": []}
    samples, models = setup.open_inputs(options, engine.cache)
    if len(models) > 1:
        raise InputError("explain takes one --model and one file of weights. Run it once for each.")
    labelled = "label" in samples.roles and bool(samples.targets.labelled.any())
    if labelled:
        # A head that is the model's own can be explained on rows of a single class.
        screened = screen(setup.introduce(samples, models, options), varied=False)
    else:
        screened, names = _unlabelled(samples, models[0], options)
        options |= {"head": "own", "classes": names}
    study = Study(screened, models, engine, options)
    if not study.scoring(models[0]).own:
        require_labels(study.samples)
    if reason := needs_scored_rows(study):
        raise InputError(reason.replace("`", ""))
    return Subject(study, labelled)


def _unlabelled(samples: Samples, model: Model, options: Mapping[str, Any]) -> tuple[Screened, list[str] | None]:
    """The head's outputs stand for the classes. A study needs labels, so the rows get some that nothing reads."""
    task: Any = options["task"] or ("regression" if model.task == "regression" else "classification")
    samples = replace(samples, targets=replace(samples.targets, task=task))
    if not explained.is_stored(model):
        model.attach(samples)
    if explained.is_stored(model) or model.card.head is None or options["head"] == "probe":
        require_labels(samples)
    given = heads.read_classes(options["classes"])
    names = [] if task == "regression" else list(dict.fromkeys(answers.head_names(model, given, task)))
    y = samples.everything % max(len(names), 1)
    y = {"regression": 1.0 * y, "multilabel": y[:, None] == np.arange(len(names))}.get(task, y)
    samples = replace(
        samples,
        targets=Targets(task, y, np.ones(len(y), bool), names),
        split=np.full(len(y), splits.UNKNOWN),
        roles=samples.roles | {"label": []},
    )
    unreadable = unreadable_rows(samples)
    screened = Screened(samples.take(np.flatnonzero(~unreadable)), samples, unreadable, np.zeros(len(y), bool))
    return screened, given or (None if model.card.head and model.card.head.names else names or None)


def _results(subject: Subject, named: list[str]) -> list[Result]:
    """A method that was named must be able to run."""
    reasons = {
        name: OTHERS[name].needs(subject) if name in OTHERS else attributions.needs(subject, name)
        for name in (*METHODS, *OTHERS)
        if name in named or not named
    }
    for name, reason in reasons.items():
        if reason and (named or all(reasons.values())):
            start = f"The method {name!r} cannot run." if named else "Nothing can be explained."
            raise InputError(f"{start} {reason}".replace("`", ""))
    ready = [name for name, reason in reasons.items() if not reason]
    work: dict[str, Callable[[], Result]] = {}
    if methods := [name for name in ready if name in METHODS]:
        work[attributions.NAME] = partial(attributions.run, subject, methods, named, reasons)
    work |= {name: partial(OTHERS[name].run, subject) for name in ready if name in OTHERS}
    found = [_guarded(name, job) for name, job in work.items()]
    return found + [Result(name, "scopes", "skipped", reason) for name, reason in reasons.items() if reason]


def _guarded(name: str, work: Callable[[], Result]) -> Result:
    return auditing.guarded(Check(name, "scopes", lambda study: None, lambda study: work(), leading=True), work)
