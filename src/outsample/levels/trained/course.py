"""How the kept run went: what was trained, which checkpoint was kept and why, and its loss."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from outsample.errors import listing
from outsample.exhibits import Curves, Estimate, number
from outsample.learn import heads
from outsample.levels.tasks.checkpoints import Snapshot
from outsample.levels.tasks.separability import unseen_classes
from outsample.levels.trained.watch import Watch
from outsample.models.base import Model
from outsample.models.trained.adapter import TrainedNetwork
from outsample.results import Result

if TYPE_CHECKING:
    from outsample.learn.training.loop import History

LOSS_POINTS = 50


@dataclass
class Run:
    method: str  # the objective, as the user wrote it
    seed: int
    history: "History"
    final: Snapshot | None = None  # of the kept weights on all the rows, where runs are compared

    @property
    def diverged(self) -> bool:
        return self.history.ending == "diverged"


def why_diverged(run: Run) -> str:
    history = run.history
    kept = f"The checkpoint of step {history.kept:,}" if history.kept else "No checkpoint had been taken, so the start"
    return (
        f"Training with {run.method} stopped after {history.done:,} steps: its loss or its outputs became NaN or "
        f"infinite. {kept} is kept. Lower `--lr`, or look for extreme values in the inputs."
    )


def describe(run: Run, watch: Watch | None, name: str, result: Result) -> None:
    history, choosing = run.history, watch and watch.choosing
    count = len(choosing) if choosing else None
    result.measure("steps", history.done, None, model=name)
    result.measure("selected_step", history.kept, count, model=name)
    result.summary.append(f"{run.method} trained for {history.done:,} steps{_ending(run)}. {_kept(run, watch)}")
    _loss(run, name, result)
    if watch is None:
        return
    if choosing:
        shown = [watch.shown(score) for score in history.scores]
        for step, score in zip(history.steps, shown, strict=True):
            result.measure("selection_score", score, count, model=name, step=step)
        if len(shown) > 1 and all(map(math.isfinite, shown)):
            marks = [("kept", history.steps.index(history.kept))] * (not history.averaged)
            series = [(watch.chosen_by, [Estimate(score) for score in shown])]
            result.exhibits.append(
                Curves("What chose the checkpoint", "step", "score", history.steps, series, marks=marks)
            )
    division = watch.division
    if division.copies:
        message = f"{division.copies:,} test rows are copies of rows that trained or chose it, and are left out."
        result.find("fitted-rows", "info", message, model=name)
    if watch.rule.name == "g":
        message = (
            f"{listing(division.held_out)} were held out to choose the checkpoint, so the model has no output for them "
            "and no figure counts them. To train on every class, use another `--select` rule."
        )
        result.find("held-out-classes", "info", message, model=name)


def known_before(start: Model, watch: Watch, result: Result) -> None:
    """The `unseen` check sees only the new head, which has no trace of what the starting network was trained on."""
    samples, unseen = watch.whole.samples, watch.whole.unseen.classes
    found = heads.match(start, samples, None, None) if unseen_classes(watch.whole) else None
    if found is None or not (known := [samples.targets.classes[code] for code in unseen[found.knows(unseen)]]):
        return
    certain = isinstance(start, TrainedNetwork)
    message = (
        f"{start.name}, which training starts from, {'was trained on' if certain else 'has outputs for'} "
        f"{listing(known)}. They are not new to it, so g flatters it. Start from another model, or name other classes."
    )
    result.find("not-unseen", "warning" if certain else "info", message, model=start.name)


def _ending(run: Run) -> str:
    return {"stopped": ", and stopped early", "diverged": ", and diverged"}.get(run.history.ending, "")


def _kept(run: Run, watch: Watch | None) -> str:
    history = run.history
    if history.averaged:
        return "The mean of several steps' weights is kept."
    if watch is None or watch.rule.name == "last" or math.isnan(history.score):
        return f"The last {'good ' * run.diverged}checkpoint is kept, that of step {history.kept:,}."
    held = f" ({listing(watch.division.held_out)})" if watch.division.held_out else ""
    return f"Step {history.kept:,} is kept, for the best {watch.chosen_by}{held}: {number(watch.shown(history.score))}."


def _loss(run: Run, name: str, result: Result) -> None:
    losses = np.array(run.history.losses)
    if not len(losses):
        return
    starts = [0, *run.history.steps]
    for start, step in zip(starts, run.history.steps, strict=False):
        result.measure("loss", losses[start:step].mean(), None, model=name, step=step)
    stretches = np.array_split(np.arange(len(losses)), min(len(losses), LOSS_POINTS))
    if len(stretches) > 1:
        series = [(run.method, [Estimate(float(losses[steps].mean())) for steps in stretches])]
        result.exhibits.append(Curves("Training loss", "step", "loss", [int(at[-1]) + 1 for at in stretches], series))
