"""The report of `train`: the kept model as `audit` would judge it, after how it was trained."""

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from outsample.data import splits
from outsample.errors import InputError, listing
from outsample.levels.tasks import checkpoints
from outsample.levels.trained import course
from outsample.models.trained.adapter import TrainedNetwork
from outsample.report import Report
from outsample.results import Result
from outsample.verbs import auditing, reporting, rows

if TYPE_CHECKING:
    from torch import nn

    from outsample.learn.training.loop import Loop
    from outsample.verbs.training import Command


@dataclass(repr=False)
class TrainReport(Report):
    """Any verb takes it as a model."""

    model: TrainedNetwork | None = None

    @property
    def module(self) -> "nn.Module":
        """A copy of the trained network, with an output for each of `classes`."""
        assert self.model
        return copy.deepcopy(self.model.session.module).requires_grad_()

    @property
    def classes(self) -> list[str]:
        assert self.model
        return self.model.record.classes


class Diverged(InputError):
    """The loss became NaN. `report` holds the last good checkpoint."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


def build(command: "Command", model: TrainedNetwork, loop: "Loop", start: Any, result: Result) -> TrainReport:
    options, training = command.options, command.shop.lessons.samples
    model.attach(training)
    result.files |= {file.name: file.read_bytes() for file in sorted(model.folder.iterdir())}
    for run in command.runs:
        if run.diverged:
            where: dict[str, Any] = {"method": run.method, "seed": run.seed} if command.compares else {}
            result.find("diverged", "error", course.why_diverged(run), model=model.name, **where)
    if command.compares:
        seed = f", seed {command.best.seed}" * (len({run.seed for run in command.runs}) > 1)
        assert command.watch
        result.summary.insert(
            -1,
            f"The saved model, which the rest of this report is about, is that of {command.best.method}{seed}: "
            "it did best on the rows that `--select` holds out.",
        )
    if probed := [name for name, objective in command.made.items() if command.watch and not objective.trains_head]:
        result.notes.append(
            f"No head is trained by {listing(probed)}, so a linear probe is fitted on the features at each checkpoint. "
            "In a short run that alone can beat a head that learns step by step."
        )
    report = _scored(command, model, loop, start, result) if command.watch else _unscored(command, model, result)
    resolved = {
        "model": model.name,
        "objective": list(dict.fromkeys(run.method for run in command.runs)),
        "eval_every": command.shop.settings.eval_every,
        "engine": "torch",
        "device": options["device"] if command.engine.workers.remote else model.device,
    }
    # Training and scoring each settle `auto` for themselves, and only `auto` can say so again.
    if report.config["precision"] != ("bfloat16" if command.shop.mixed else "float32"):
        resolved["precision"] = options["precision"]
    facts = [("Training", _facts(command, model, loop)), *report.facts]
    config = report.config | resolved
    return TrainReport("train", report.title, config, report.versions, report.whose, facts, report.results, model)


def _scored(command: "Command", model: TrainedNetwork, loop: "Loop", start: Any, result: Result) -> Report:
    watch, history = command.watch, command.best.history
    assert watch
    judged = copy.copy(model)
    judged.knows_its_rows = False  # the split says more: which rows trained it, and which only chose it
    study, snapshots = watch.in_full(judged, command.engine), watch.snapshots([start, *history.records])
    kept = snapshots[[0, *history.steps].index(history.kept)]
    if history.averaged:
        (kept,) = watch.snapshots([watch.record(command.shop.as_network(loop.student), history.kept)])
    curves = checkpoints.summarize(watch.tracked, snapshots, kept)
    curves.level = "tasks" if snapshots[0].best else "samples"
    if len(watch.tracked.samples) < len(study.samples):
        curves.notes.append("Each step is measured on the same seeded sample of the rows; `--eval-rows` sets its size.")
    for run in command.runs if command.compares else ():
        for shot in watch.snapshots(run.history.records):
            for name, figure in shot.figures.items():
                where = {"method": run.method, "seed": run.seed, "step": shot.step}
                curves.measure(name, figure, None, oracle=name in ("g", "g_seen"), model=model.name, **where)
    report = reporting.report("train", study, command.options, [result, *auditing.results(study, []), curves])
    choosing, scored = watch.division.choosing, len(study.scoring(judged).rows)
    chosen = f" and chosen on {len(watch.choosing):,} others" if choosing and watch.choosing else ""
    report.whose = [
        f"{model.name}, trained by outsample on {len(command.shop.lessons.samples):,} training rows"
        f"{' of a seeded split' * watch.division.invented}{chosen}, and scored on {scored:,} rows that chose nothing."
    ]
    return report


def _unscored(command: "Command", model: TrainedNetwork, result: Result) -> Report:
    samples, unreadable = command.screened.samples, command.screened.unreadable
    columns = {"id": samples.ids, "hash": rows.hexadecimal(samples.inputs.hashes), "split": splits.NAMES[splits.TRAIN]}
    result.files["rows.parquet"] = pd.DataFrame(columns)
    if unreadable.any():
        message = f"{unreadable.sum():,} files are missing or damaged, and are left out. Mend or remove them."
        result.find("unreadable", "warning", message, examples=map(str, command.screened.loaded.ids[unreadable][:10]))
    whose = (
        f"{model.name}, trained by outsample on {len(samples):,} rows with no labels. It has no head and no score: "
        "give it to `fit`, `embed` or `audit`."
    )
    facts = [(model.name, model.card.facts)]
    return Report(
        "train", samples.name, reporting.config(command.options), reporting.versions(), [whose], facts, [result]
    )


def _facts(command: "Command", model: TrainedNetwork, loop: "Loop") -> list[tuple[str, str]]:
    shop, budget, student = command.shop, command.shop.settings, loop.student
    trained = sum(weight.numel() for weight in student.parameters() if weight.requires_grad)
    facts = [
        ("Objective", command.best.method),
        ("Budget", f"{budget.steps:,} steps of {budget.batch_size:,} rows; AdamW from {budget.lr:g}, falling to 0"),
        ("Weights trained", f"{trained:,}, in {'mixed bfloat16' if shop.mixed else 'float32'}"),
    ]
    if student.cut:
        once = "; computed once for each row" * (not loop.job.from_inputs)
        facts.append(("Frozen", f"up to {listing([command.options['freeze']])}{once}"))
    if origin := model.record.origin:
        facts.append(("Needs", f"the code or the preprocessing of {origin.name}, to be opened again"))
    return facts + command.best.history.facts
