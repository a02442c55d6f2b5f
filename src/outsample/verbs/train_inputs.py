"""What `train` opens beside its data and its network: objectives, a second label, a teacher, a frozen baseline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from outsample.cache import Cache
from outsample.data import columns
from outsample.data.samples import Samples
from outsample.data.splits import TEST, TRAIN, VALIDATION
from outsample.data.targets import read_targets
from outsample.engine.views import Engine
from outsample.errors import InputError, unknown
from outsample.learn import making, objectives
from outsample.learn.parts import Parts
from outsample.levels.tasks import checkpoints
from outsample.levels.tasks.checkpoints import Snapshot
from outsample.levels.trained.ranking import ERM, FIT, PROBE
from outsample.levels.trained.watch import Watch
from outsample.models import resolve
from outsample.models.base import Model
from outsample.models.networks.adapter import TorchNetwork
from outsample.verbs import setup


def named_objectives(given: Any) -> dict[str, Any]:
    """Each by the name that the report gives it."""
    named = {str(name): it for name, it in given.items()} if isinstance(given, Mapping) else _by_own_name(given)
    if taken := [name for name in named if name in (FIT, PROBE)]:
        raise InputError(f"{taken[0]!r} is the name of a baseline in the ranking. Give your objective another.")
    return named or {ERM: ERM}


def _by_own_name(given: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for item in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        for objective in columns.names_in(item) if isinstance(item, str) else [item]:
            name = objectives.make(objective).name
            if isinstance(objective, str):
                name += "".join(objective.partition(":")[1:])
            while name in named and not isinstance(objective, str):
                name += "+"
            named[name] = objective
    return named


def open_network(options: Mapping[str, Any], others: list[Model], cache: Cache) -> tuple[Samples, TorchNetwork]:
    """The network has its usual layers: those that the user names are for the trained one."""
    hidden, roles = columns.names_in(options["drop"]), [role for role in columns.ROLES if not options.get(role)]
    # A column that is found by its name is no input already. Dropped, `group` would no longer hold its rows together.
    hidden += [name for name in columns.names_in(options["auxiliary"]) if not columns.find(name, roles)]
    samples, models = setup.open_inputs({**options, "layers": None, "drop": hidden or None}, cache, others)
    if len(models) > 1:
        raise InputError("train starts from one network. Give one --model, and one file of --weights at most.")
    if not isinstance(network := models[0], TorchNetwork):
        what = f"{network.name} is none" if options["model"] is not None else "a table has no default one"
        raise InputError(
            f"train fine-tunes a network, and {what}. Pass a timm or transformers name, or file.py:function, as "
            "--model; or use `outsample fit`."
        )
    return setup.introduce(samples, [network], options), network


def open_teacher(options: Mapping[str, Any], cache: Cache) -> list[Model]:
    shared = {name: options[name] for name in ("device", "trust_pickle", "trust_remote_code", "label_separator")}
    return [] if options["teacher"] is None else resolve.resolve([options["teacher"]], shared, cache)


def taught(teacher: Model, watch: Watch, engine: Engine) -> np.ndarray:
    """For each training row: by its own head if that knows the labels, else by a probe fitted on those rows."""
    study = watch.in_full(teacher, engine, "auto")
    scoring, task = study.scoring(teacher), study.samples.targets.task
    if not scoring.folds:
        raise InputError(f"The teacher {teacher.name} knows none of these classes. Name one that was trained for them.")
    found = scoring.predictors[0].predict(scoring.view, training_rows(watch))
    teacher.release()
    if task == "regression":
        return found.predicted
    if found.scores is None or found.scores.min() < 0:
        raise InputError(f"The teacher {teacher.name} gives no probabilities. Use a network, or probabilities:NAME.")
    shares = found.scores.clip(1e-30, 1 - 1e-12)
    return special.logit(shares) if task == "multilabel" else np.log(shares)


def training_rows(watch: Watch) -> np.ndarray:
    return np.intersect1d(watch.whole.samples.rows(TRAIN), watch.whole.rows_of(watch.whole.seen))


def second_label(training: Samples, name: str) -> np.ndarray:
    """Codes with -1 for none, or numbers with NaN."""
    column = columns.find(name, training.table.frame.columns)
    if column is None:
        raise unknown("column", name, training.table.order)
    targets = read_targets(training.table, [column], None, None).take(training.origin)
    if targets.task == "multilabel":
        raise InputError(f"--auxiliary takes one class or number for each row, and {column!r} has several.")
    return np.where(targets.labelled, targets.y, np.nan if targets.task == "regression" else -1)


def frozen_baseline(network: TorchNetwork, watch: Watch, engine: Engine, *, by_classes: bool) -> tuple[str, Snapshot]:
    """`fit` on the same rows; for the tasks that it does not take, a linear probe."""
    samples, rows = watch.whole.samples, training_rows(watch)
    if samples.targets.task != "classification":
        return PROBE, checkpoints.snapshot(watch.in_full(network, engine, "probe"), network, 0)
    seen = watch.whole.rows_of(watch.whole.seen)
    validation, test = (np.intersect1d(samples.rows(name), seen) for name in (VALIDATION, TEST))
    domains = 0 if samples.domain is None else len(np.setdiff1d(samples.domain[rows], -1))
    classes = by_classes and np.count_nonzero(np.bincount(samples.targets.y[rows]) > 2) > 2
    goal = "classes" if classes else "domains" if domains > 1 else "samples"
    trivial = watch.scorer.name in ("sensitivity", "specificity")
    options = {**watch.options, "metric": "balanced_accuracy" if trivial else watch.options["metric"]}
    problem = making.pose(engine, [network], samples, rows, None, goal, options)
    model = making.make(engine, problem, [network], {}, samples, Parts(rows, validation, test, invented=False)).model
    model.knows_its_rows = False  # the split already says
    return FIT, checkpoints.snapshot(watch.in_full(model, engine), model, 0)
