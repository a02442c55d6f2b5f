"""Running `fit`: from its options to a predictor, and to the report that judges it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from outsample.data import labels, splits
from outsample.data.samples import Samples
from outsample.data.screen import require_labels, screen
from outsample.data.target import load_target
from outsample.engine.composed import Bank
from outsample.engine.views import Engine
from outsample.errors import InputError, listing, unknown
from outsample.learn import enriching, making
from outsample.learn.enriching import Reader
from outsample.learn.parts import Parts, divide
from outsample.learn.problem import GOALS
from outsample.levels.fitted import abstention, added, gains, text, tried
from outsample.models import estimators, resolve
from outsample.models.base import Model, Network
from outsample.models.fitted import saved
from outsample.models.fitted.adapter import Frozen, identifying_keys, row_keys
from outsample.models.fitted.columns import Coded, Columns
from outsample.models.stored import Stored
from outsample.models.trained.adapter import rows_behind
from outsample.report import Report, folder
from outsample.results import Result
from outsample.study import Study
from outsample.verbs import reporting, setup

if TYPE_CHECKING:
    from outsample.verbs.predictor import Predictor


@dataclass(repr=False)
class FitReport(Report):
    model: Frozen | None = None

    @property
    def predictor(self) -> "Predictor":
        """What was fitted, as a scikit-learn classifier and transformer."""
        from outsample.verbs.predictor import Predictor

        assert self.model
        return Predictor(self.model)


def run(options: Mapping[str, Any]) -> FitReport:
    setup.check_common(options)
    if options["goal"] not in (None, *GOALS):
        raise unknown("--goal", options["goal"], GOALS)
    if options["out"] is not None:
        folder.claim(Path(options["out"]).expanduser(), (*folder.USUAL_NAMES, saved.JSON_NAME, saved.ARRAYS_NAME))
    engine = Engine.of(options)
    samples, models = setup.open_inputs(options, engine.cache)
    earlier = next((model for model in models if isinstance(model, Frozen)), None)
    if earlier and (len(models) > 1 or options["target"] is not None or options["layers"]):
        raise InputError(
            "A predictor keeps its recipe as classes are added. Give no other --model, --layers or --target."
        )
    require_labels(samples, varied=not earlier)
    _require_classes(samples)
    models = [earlier] if earlier else [_backbone(model, samples) for model in models]
    for model in models:
        model.attach(samples)
        if not model.card.layers:
            raise InputError(f"{model.name} has no embeddings to fit on. Pass a network, or embeddings:NAME.")
    screened = screen(samples, varied=not earlier)
    options = {**options, "only": []}
    study = Study(screened, models, engine, options)
    pool = np.setdiff1d(study.samples.everything, study.rows_of(study.named_unseen))
    reader = enriching.reader(engine, options, study.samples.targets.classes, earlier)
    report = _add_classes(study, earlier, pool, reader) if earlier else _search(study, pool, reader)
    return cast(FitReport, reporting.finish(report, options))


def _require_classes(samples: Samples) -> None:
    if (task := samples.targets.task) != "classification":
        hint = " If these numbers stand for classes, pass --task classification." * (task == "regression")
        raise InputError(f"fit makes classifiers, with one class for each row, and this is a {task} task.{hint}")


def _backbone(model: Model, samples: Samples) -> Model:
    """A table's own columns serve as an embedding."""
    if model.step is not None:
        raise InputError("fit takes one file of --weights. Choose the checkpoint with `outsample audit` first.")
    if isinstance(model, Network):
        return model
    if isinstance(model, Stored):
        model.attach(samples)
        return Columns(model.name, model.columns(samples.table)) if model.card.layers else model
    if not isinstance(model, estimators.Boosting):
        raise InputError(
            f"fit searches the features of a frozen network, or embeddings:NAME, and {model.name} has none. "
            "To score an estimator, use `outsample audit`."
        )
    return Coded("the table", samples.inputs.columns)


def _goal(study: Study, pool: np.ndarray) -> str:
    samples, goal = study.samples, study.options["goal"]
    training = pool[np.isin(samples.split[pool], (splits.TRAIN, splits.UNKNOWN))]
    domains = 0 if samples.domain is None else len(np.setdiff1d(samples.domain[training], -1))
    if goal == "domains" and domains < 2:
        raise InputError(
            "--goal domains needs training rows from two domains or more. Name their column with --domain."
        )
    if goal == "groups" and samples.group is None:
        raise InputError("--goal groups needs to know each row's group, such as its background. Pass --group COLUMN.")
    if goal == "classes" and np.count_nonzero(np.bincount(samples.targets.y[training]) > 2) < 3:
        raise InputError("--goal classes holds classes out, so it needs three seen classes with three rows each.")
    return goal or ("domains" if domains > 1 else "samples")


def _cells(samples: Samples) -> np.ndarray:
    """A number for each class within each group, in an order that no other row has a say in."""
    columns = [labels.encode(samples.column(name))[0] for name in samples.roles["group"]]
    return np.unique(np.column_stack([*columns, samples.targets.y]), axis=0, return_inverse=True)[1].ravel()


def _row_counts(samples: Samples, parts: Parts, classes: Sequence[str]) -> Counter[str]:
    return Counter(classes[place] for place in making.codes_in(classes, samples)[samples.targets.y[parts.fit]])


def _search(study: Study, pool: np.ndarray, reader: Reader | None) -> FitReport:
    samples, engine, options, models = study.samples, study.engine, study.options, study.models
    goal, cell = _goal(study, pool), None
    if goal == "groups":
        # These groups are kinds of row, to be found on both sides of every split.
        cell, samples = _cells(samples), replace(samples, group=None)
    target = options["target"]
    target = None if target is None else load_target(target, samples, options, engine.cache).samples
    # Whole domains are held out to judge that goal, so test rows from the same ones would be wasted.
    parts = divide(samples, pool, cell, study.seed, tested=goal != "domains")
    tables = [model for model in models if isinstance(model, Coded)]
    for table in tables:
        table.learn(samples, parts.fit)
    parts = _usable(models, samples, parts)
    if reader:
        enriching.require_classes(len(np.unique(samples.targets.y[parts.fit])))
    problem = making.pose(engine, models, samples, parts.fit, cell, goal, options)
    if target is not None:
        wide = [view.model for view in problem.bank.views]
        problem = replace(problem, target=Bank(engine, wide, target, problem.bank.precisions))
    made = making.make(engine, problem, models, resolve.named(options["model"]) or _default(samples), samples, parts)
    if reader:
        counts = _row_counts(samples, parts, made.model.saved.classes)
        made = replace(made, model=enriching.enriched(made.model, reader, counts))

    result = Result("fit", {"groups": "distributions", "classes": "tasks"}.get(goal, goal))
    scored = _fresh(made.model, samples, parts, result)
    gains.Judge(study, samples, made, parts, result).all(scored, cell)
    abstention.describe(study, made.model, samples, scored, parts, result)
    if reader:
        text.describe(study, made.model, reader, samples, result)
    tried.describe(made, result)
    if unread := [name for table in tables for name in table.unread]:
        message = f"No value recurs in {listing(unread)}, so it is not used. Free text needs an embedding first."
        result.find("unread-column", "info", message, model=made.model.name)
    resolved = {"goal": goal, "model": [model.name for model in models]}
    if problem.scorer.function is None:
        resolved["metric"] = problem.scorer.name
    return _report(study, made.model, parts, scored, result, resolved)


def _default(samples: Samples) -> dict[str, str]:
    return {samples.inputs.default_model: samples.inputs.default_model}


def _usable(models: Sequence[Model], samples: Samples, parts: Parts, known: np.ndarray | None = None) -> Parts:
    """Without the held-out rows of classes that are not fitted, and the calibration rows that copy fitted ones."""
    y = samples.targets.y
    codes = y[parts.fit] if known is None else np.union1d(y[parts.fit], known)
    calibration, test = (rows[np.isin(y[rows], codes)] for rows in (parts.calibration, parts.test))
    copies = np.isin(row_keys(models, samples.take(calibration)), identifying_keys(models, samples.take(parts.fit)))
    copies |= np.isin(samples.inputs.hashes[calibration], rows_behind(models, chosen=False))
    return replace(parts, calibration=calibration[~copies], test=test)


def _fresh(model: Frozen, samples: Samples, parts: Parts, result: Result) -> np.ndarray:
    """The rows to score, less the test rows that are copies of training rows."""
    tested = samples.targets.y[samples.split == splits.TEST]
    others = np.count_nonzero(making.codes_in(model.saved.classes, samples)[tested] < 0)
    if others and model.saved.goal != "classes":
        message = (
            f"{others:,} of the {len(tested):,} test rows are of classes that it was not fitted on. It cannot get "
            "them right, and the scores leave them out. Add training rows of those, or use `--goal classes`."
        )
        result.find("unknown-classes", "info", message, model=model.name)
    if not len(parts.test):
        return parts.scored
    copies = model.used_rows(samples.take(parts.test))
    if copies.any():
        message = f"{copies.sum():,} test rows are copies of training rows, and are left out of the scores."
        result.find("fitted-rows", "info", message, model=model.name)
    return parts.test[~copies]


def _add_classes(study: Study, old: Frozen, pool: np.ndarray, reader: Reader | None) -> FitReport:
    samples, goal = study.samples, study.options["goal"]
    if goal not in (None, old.saved.goal):
        raise InputError(f"{old.name} was fitted for {old.saved.goal}. For another --goal, fit on its backbone again.")
    samples = replace(samples, group=None) if old.saved.goal == "groups" else samples
    pool = pool[~old.used_rows(samples)[pool]]  # or they would count twice
    if not len(pool):
        raise InputError(f"{old.name} was fitted on all these rows already. Give it new ones.")
    known = np.flatnonzero(making.codes_in(old.saved.classes, samples) >= 0)
    parts = _usable(old.parts, samples, divide(samples, pool, None, study.seed), known)
    model, result = making.extend(study.engine, old, samples, parts, study.seed), Result("fit", "tasks")
    if reader:
        # An old class that is not on record as having few rows has many.
        few, counts = old.saved.text.rows if old.saved.text else {}, _row_counts(samples, parts, model.saved.classes)
        rare = [*few, *model.saved.classes[len(old.saved.classes) :]]
        model = enriching.enriched(model, reader, {name: few.get(name, 0) + counts[name] for name in rare})
        text.describe(study, model, reader, samples, result)
    else:
        model.saved = replace(model.saved, text=None)
    scored = _fresh(model, samples, parts, result)
    added.describe(study, old, model, samples, scored, result)
    abstention.describe(study, model, samples, scored, parts, result)
    return _report(study, model, parts, scored, result, {"goal": old.saved.goal, "metric": "accuracy"})


def _report(
    study: Study, model: Frozen, parts: Parts, scored: np.ndarray, result: Result, resolved: dict[str, Any]
) -> FitReport:
    result.files |= model.saved.files()
    study.models = [model]
    report = reporting.report("fit", study, study.options, [result])
    rows = report.results[-1].files["rows.parquet"]
    assert isinstance(rows, pd.DataFrame)
    split = np.full(len(rows), splits.UNUSED)
    split[study.samples.split == splits.TEST] = splits.TEST
    split[parts.fit], split[parts.calibration], split[parts.test] = splits.TRAIN, splits.VALIDATION, splits.TEST
    rows["split"] = np.array(splits.NAMES)[split]
    for name, column in abstention.outcomes(study, model, scored).items():
        rows[name] = column

    role = "test" if len(parts.test) else "calibration"
    judged = (
        f"scored on {len(scored):,} {role} rows that chose nothing" if len(scored) else "with no rows left to score"
    )
    whose = (
        f"A predictor on the frozen features of {model.name}, fitted by outsample on {len(parts.fit):,} training rows"
        f"{' of a seeded split' * parts.invented}, and {judged}."
    )
    if model.saved.recipe["alignment"].startswith("target"):
        whose += " It is transductive: aligned to the inputs of `--target`, whose labels it never saw."
    config = {name: value for name, value in report.config.items() if name != "only"} | resolved
    if networks := [part for part in model.parts if isinstance(part, Network)]:
        used = {backbone.precision for backbone in model.saved.backbones} - {None}
        config |= {
            "engine": "torch",
            "device": networks[0].device,
            "precision": used.pop() if len(used) == 1 else "auto",
        }
    return FitReport("fit", report.title, config, report.versions, [whose], report.facts, report.results, model)
