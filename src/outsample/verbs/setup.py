"""From a verb's options to a `Study`. Whatever is cheap to check is checked before anything slow begins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from outsample.cache import Cache
from outsample.data.features import FEWEST_DISTINCT, Features, row_hashes
from outsample.data.load import load
from outsample.data.samples import Samples
from outsample.data.screen import require_labels, screen
from outsample.data.targets import read_targets
from outsample.engine.views import Engine, Prepared
from outsample.errors import InputError, unknown
from outsample.learn import heads, metric
from outsample.models.base import Model, Network
from outsample.models.resolve import resolve
from outsample.report import folder
from outsample.stats.scores import OF_NUMBERS
from outsample.study import Study


def check_common(options: Mapping[str, Any]) -> None:
    if options.get("fail_on") not in (None, "warning", "error"):
        raise unknown("--fail-on level", options["fail_on"], ["warning", "error"])
    if options.get("head", "auto") not in heads.MODES:
        raise unknown("--head", options["head"], heads.MODES)
    if not 0 <= options.get("seed", 0) < 2**32:
        raise InputError("--seed must be a whole number from 0 to 4294967295.")
    if options.get("window") is not None and options["window"] < 1:
        raise InputError("--window is a number of rows, from 1 up.")
    metric.built_in(options.get("metric"))


def claim_out(options: Mapping[str, Any]) -> None:
    if options.get("out") is not None:
        folder.claim(Path(options["out"]).expanduser())


def open_inputs(options: Mapping[str, Any], cache: Cache, others: Sequence[Model] = ()) -> tuple[Samples, list[Model]]:
    """The samples, and the models, which have not met them yet."""
    models = resolve(options.get("model"), options, cache)
    hinted = {
        **options,
        "hint": task_hint(options, models),
        "default_model": "model" in options and not models,
        "lenient": bool(models) and all(m.reads_table for m in models),
        "takes_table": lambda text: bool(models) and all(m.takes_table(text) for m in models),
    }
    every = [*models, *others]
    samples = load(options["data"], hinted, cache, lambda table: [name for m in every for name in m.columns(table)])
    return samples, models or resolve(samples.inputs.default_model, options, cache)


def open_study(options: Mapping[str, Any]) -> Study:
    check_common(options)
    claim_out(options)
    engine = Engine.of(options)
    second = _second_opinion(options, engine.cache)
    samples, models = open_inputs(options, engine.cache, second)
    require_labels(samples)
    series = models[0].step is not None
    samples = introduce(samples, models[-1:] if series else models, options)
    for model in second:
        model.attach(samples)
    engine.prepared = Prepared() if series else None
    study = Study(screen(samples), models, engine, options)
    study.second_opinion = second[0] if second else None
    _ = study.target  # a wrong path is refused before any long work
    return study


def _second_opinion(options: Mapping[str, Any], cache: Cache) -> list[Model]:
    given = options.get("second_opinion")
    shared = {name: options.get(name) for name in ("device", "trust_pickle", "trust_remote_code")}
    return [] if given is None or given == "none" else resolve([given], shared, cache)


def introduce(samples: Samples, models: list[Model], options: Mapping[str, Any]) -> Samples:
    """Attach the models. What their heads give then settles whether whole numbers are classes or amounts."""
    for model in models:
        model.attach(samples)
    stored = [name for model in models if model.card.layers for name in model.columns(samples.table)]
    if stored and isinstance(samples.inputs, Features):
        hashes = row_hashes(samples.table.frame[stored])[samples.origin]
        if len(set(hashes)) >= FEWEST_DISTINCT * len(hashes):
            samples = replace(samples, inputs=Features(samples.inputs.features(samples.everything), hashes))
    targets, hint = samples.targets, None
    widths = {m.card.head.width for m in models if isinstance(m, Network) and m.card.head and not m.card.head.general}
    if targets.task == "classification" and widths == {1} and len(targets.classes) > 2:
        hint = "regression"
    elif targets.guessed and (widths - {1} or any(model.task == "classification" for model in models)):
        hint = "classification"
    if hint is None or options.get("task") or task_hint(options, []) or options.get("head") == "probe":
        return samples
    targets = read_targets(samples.table, samples.roles["label"], None, None, hint)
    samples = replace(samples, targets=targets.take(samples.origin))
    for model in models:
        if not isinstance(model, Network):
            model.attach(samples)
    return samples


def task_hint(options: Mapping[str, Any], models: list[Model]) -> str | None:
    """Whole numbers can be classes or amounts. The metric or the model often says which."""
    if name := metric.built_in(options.get("metric")):
        return "regression" if name in OF_NUMBERS else "classification"
    if options.get("unseen") or options.get("positive") is not None:
        return "classification"
    return next((model.task for model in models if model.task), None)
