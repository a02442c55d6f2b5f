"""From a study and its results to a `Report`: whose score it is, what was examined, and how to run it again."""

import os
import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from outsample.data import labels, splits
from outsample.data.samples import Samples
from outsample.errors import listing
from outsample.models.base import Model, Network
from outsample.report import Report
from outsample.results import Result
from outsample.study import Study
from outsample.verbs import rows

_LIBRARIES = ("outsample", "numpy", "scipy", "scikit-learn", "pandas", "pillow", "torch", "timm", "transformers")


def report(command: str, study: Study, options: Mapping[str, Any], results: list[Result]) -> Report:
    ran = {result.check for result in results if result.status == "ran"}
    scored = [model for model in study.models if "score" in ran]
    remarks = _remarks(study)
    remarks.files["rows.parquet"] = rows.outcomes(study, scored)
    whose = [f"{model.name}: {study.scoring(model).whose()}" for model in scored]
    return Report(
        command,
        study.samples.name,
        config(options) | _resolved(study, options),
        versions(),
        whose or [f"{', '.join(model.name for model in study.models)}: the `score` check did not run."],
        [("Data", _data_facts(study)), *((model.name, _model_facts(study, model)) for model in study.models)],
        [*results, remarks],
    )


def finish(report: Report, options: Mapping[str, Any]) -> Report:
    if options.get("no_examples"):
        report = report.without_examples()
    if options.get("out") is not None:
        report.save(Path(options["out"]).expanduser())
    return report


def config(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as JSON. Where the report goes is no part of what it says."""
    return {name: _plain(value) for name, value in options.items() if name != "out"}


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if (
        isinstance(value, list | tuple)
        and len(value) <= 1000
        and all(isinstance(v, str | int | os.PathLike) for v in value)
    ):
        return [_plain(item) for item in value]
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def _resolved(study: Study, options: Mapping[str, Any]) -> dict[str, Any]:
    samples, scorer = study.samples, study.scorer
    resolved = {"model": [model.name for model in study.models], "task": samples.targets.task, "engine": "scikit-learn"}
    if not isinstance(options["data"], str | os.PathLike):
        resolved["data"] = f"<{type(options['data']).__name__}>"
    resolved |= {
        role: ",".join(samples.roles[role]) for role in ("label", "group", "domain", "time") if role in samples.roles
    }
    if scorer.function is None:
        resolved["metric"] = scorer.name
    if scorer.positive is not None:
        resolved["positive"] = samples.targets.classes[scorer.positive]
    if networks := [model for model in study.models if isinstance(model, Network)]:
        used = {str(study.view(model).precision) for model in networks}
        resolved |= {
            "engine": "torch",
            "device": options["device"] if study.engine.workers.remote else networks[0].device,
            "precision": used.pop() if len(used) == 1 else "auto",
        }
    return resolved


def _data_facts(study: Study) -> list[tuple[str, str]]:
    samples, targets = study.samples, study.samples.targets
    counts = [f"{count:,} {name}" for code, name in enumerate(splits.NAMES) if (count := len(samples.rows(code)))]
    classes = (
        f", {len(targets.classes):,} {'labels' if targets.task == 'multilabel' else 'classes'}"
        if targets.classes
        else ""
    )
    facts = [
        ("Rows", f"{len(samples):,}" + (f" ({', '.join(counts)})" if counts else "")),
        ("Task", targets.task + classes),
    ]
    titles = {"index": "Row numbers, ignored", "drop": "Dropped", "output": "Model results"}
    facts += [
        (titles.get(role, role.capitalize()), listing(names, 30))
        for role, names in samples.roles.items()
        if role != "header"
    ]
    return facts + ([("Groups", f"{len(np.unique(samples.group)):,}")] if samples.group is not None else [])


def _model_facts(study: Study, model: Model) -> list[tuple[str, str]]:
    facts = [("Weights", model.weights.name)] if model.weights else []
    if isinstance(model, Network):
        facts.append(("Run", f"{study.view(model).precision} on {study.engine.workers.device(model.device)}"))
    if cut := study.engine.truncation(model, study.samples):
        facts.append(("Truncated", f"{len(cut.rows):,} of {cut.among:,} rows, at {cut.limit}"))
    return model.card.facts + facts


def _remark_on_truncation(study: Study, model: Model, samples: Samples, result: Result, **where: Any) -> None:
    if cut := study.engine.truncation(model, samples):
        result.measure("truncated_rows", len(cut.rows), cut.among, model=model.name, **where)
        if len(cut.rows):
            message, ids = "In `--target`: " * bool(where) + str(cut), map(str, samples.ids[cut.rows[:10]])
            result.find("truncated", "info", message, examples=ids, model=model.name, **where)


def _remark_on_reading(study: Study, result: Result) -> None:
    samples, column, label = study.samples, study.samples.roles["input"][:1], study.samples.roles.get("label", [])
    guessed = samples.inputs.kind == "text" and not study.options.get("input") and column[0].casefold() != "text"
    if guessed and samples.metadata:
        message = (
            f"The text in `{column[0]}` is taken for the input, without {listing(samples.metadata)}. If the input is "
            "the table, list its columns in `--input`."
        )
        result.find("guessed-input", "info", message)
    single = samples.targets.task == "classification" and len(label) == 1
    if single and (merged := labels.in_several_cases(samples.column(label[0]))):
        message = (
            f"Labels that differ only in letter case are one class: {listing(map('/'.join, merged), 5)}. If they are "
            "several, rename them."
        )
        result.find("merged-labels", "info", message)


def _remarks(study: Study) -> Result:
    """What was left out, or assumed."""
    result, screened = Result("data"), study.screened
    total, ids = len(screened.loaded), screened.loaded.ids
    for code, mask, severity, message in (
        (
            "unreadable",
            screened.unreadable,
            "warning",
            "inputs are empty, missing or damaged, and are left out. Mend or remove them.",
        ),
        ("silent", screened.loaded.inputs.silent(), "info", "recordings are silent. They are kept, as a class may be."),
        ("unlabelled", screened.unlabelled, "info", "rows have no label, and are left out."),
    ):
        if count := int(mask.sum()):
            result.measure(f"{code}_rows", count, total)
            result.find(code, severity, f"{count:,} of {total:,} {message}", examples=map(str, ids[mask][:10]))  # type: ignore[arg-type]
    if (targets := study.samples.targets).guessed:
        taken, other = ("amounts", "classification") if targets.task == "regression" else ("classes", "regression")
        message = (
            f"The labels are many whole numbers, and are taken as {taken}. If they are not, pass `--task {other}`."
        )
        result.find("guessed-task", "info", message)
    _remark_on_reading(study, result)
    if "header" in study.samples.roles:
        message = (
            "Several films share a patient id in their DICOM headers, so `PatientID` is taken as the group. "
            "Pass `--group` to use another."
        )
        result.find("possible-group", "info", message, column="PatientID")
    for model in study.models:
        if model.untrained:
            message = (
                f"The network behind {model.name} is untrained: its weights are random, and only what reads them out "
                "is fitted. Its figures are a baseline. Fit it with `outsample train`, and audit that run folder."
            )
            result.find("untrained-network", "info", message, model=model.name)
        if dict(model.card.facts).get("Preprocessing", "").startswith("assumed"):
            message = (
                f"{model.name} does not say how its images are prepared, so the usual resizing and normalisation are "
                "used. If it was trained with others, its figures are wrong: give a (module, preprocessing) pair."
            )
            result.find("assumed-preprocessing", "info", message, model=model.name)
        _remark_on_truncation(study, model, study.samples, result)
        if study.target:
            _remark_on_truncation(study, model, study.target.samples, result, split="target")
    return result
