"""`checkpoints`: the score and g through training, and whether generalization peaked before the end."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from outsample import progress
from outsample.exhibits import Cell, Curves, Estimate, Table, number
from outsample.levels.check import Check
from outsample.levels.tasks.separability import Classes, by_layer, seen_classes, unseen_classes
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import separation
from outsample.stats.scores import Predictions
from outsample.stats.separation import Best, Separation
from outsample.study import Study

SMALLEST_FALL = 0.02  # in AMI, or on the metric's scale
MOST_TRAINING_ROWS = 1000


@dataclass(frozen=True)
class Snapshot:
    """All that is kept of one checkpoint, so that its weights and embeddings can go."""

    step: int
    rows: np.ndarray  # those that are scored
    predictions: Predictions | None
    figures: dict[str, Estimate]
    layers: dict[str, Separation]  # on the unseen classes
    seen_layers: dict[str, Separation]
    best: Best[str] | None

    def to_json(self) -> dict[str, Any]:
        def plain(part: object) -> list[Any]:
            return [value.tolist() if isinstance(value, np.ndarray) else value for value in vars(part).values()]

        return {
            "step": self.step,
            "rows": self.rows.tolist(),
            "predictions": self.predictions and plain(self.predictions),
            "figures": {name: [None if x is None else float(x) for x in it] for name, it in self.figures.items()},
            "layers": [{name: plain(it) for name, it in side.items()} for side in (self.layers, self.seen_layers)],
        }

    @staticmethod
    def from_json(value: dict[str, Any], unseen: Classes | None) -> "Snapshot":
        def scores(nmi: Any, ami: Any, knn: Any, clusters: Any, choice: float, held_out: Any) -> Separation:
            figures = Estimate(*nmi), Estimate(*ami), Estimate(*knn)
            return Separation(*figures, np.array(clusters, int), choice, np.array(held_out, int))

        layers, seen_layers = ({name: scores(*it) for name, it in side.items()} for side in value["layers"])
        parts: list[Any] = [None if part is None else np.array(part) for part in value["predictions"] or ()]
        answers = Predictions(*parts) if parts else None
        figures = {name: Estimate(*it) for name, it in value["figures"].items()}
        best = unseen.best(layers) if unseen and layers else None
        rows = np.array(value["rows"], int)
        return Snapshot(value["step"], rows, answers, figures, layers, seen_layers, best)


def snapshot(study: Study, model: Model, step: int) -> Snapshot:
    unseen, seen, view = unseen_classes(study), seen_classes(study), study.view(model)
    figures: dict[str, Estimate] = {}
    rows, predictions, scorer = np.empty(0, int), None, study.scorer
    if "score" in study.checks and (scoring := study.scoring(model)).folds:
        rows, predictions = scoring.rows, scoring.predictions
        figures[scorer.name] = scorer.estimate(scoring.y, predictions, scoring.units)
        if len(training := study.sample(scoring.folds[0].train, MOST_TRAINING_ROWS)):
            trained = scorer(study.samples.targets.y[training], scoring.predictors[0].predict(view, training))
            figures["gap"] = Estimate(trained - figures[scorer.name].value)
        predictions = predictions if scorer.needs_scores else Predictions(predictions.predicted)
    clustered = "unseen" in study.checks
    layers, seen_layers = (
        by_layer(view, part, study.seed, knn=False) if part and clustered else {} for part in (unseen, seen)
    )
    best = unseen.best(layers) if unseen and layers else None
    if best:
        figures |= {"g": Estimate(best.g), "g_confirmed": best.confirmed.estimate}
    if seen_layers:
        figures["g_seen"] = Estimate(max(scores.nmi.value for scores in seen_layers.values()))
    return Snapshot(step, rows, predictions, figures, layers, seen_layers, best)


def needs(study: Study) -> str | None:
    return None if study.series else "It needs several checkpoints. Pass `--weights 'ckpt/*.pt'`, or use a Tracker."


def run(study: Study) -> Result:
    snapshots = []
    with progress.task("Checkpoints", len(study.series)) as advance:
        for model in study.series:
            if model is not study.models[0]:
                model.attach(study.samples)
            snapshots.append(snapshot(study, model, model.step or 0))
            if model is not study.models[0]:
                study.forget(model)
            advance(1)
    return summarize(study, snapshots)


def summarize(study: Study, snapshots: list[Snapshot], kept: Snapshot | None = None) -> Result:
    """`kept` is of the weights that `train` keeps, which may be a mean of many steps. Otherwise the last is in use."""
    result, name = Result("checkpoints"), study.models[0].name
    unseen, seen, steps = unseen_classes(study), seen_classes(study), [snapshot.step for snapshot in snapshots]
    sizes = {"unseen": len(unseen.rows) if unseen else 0, "seen": len(seen.rows) if seen else 0}
    for shot in snapshots:
        counts = {
            "g": sizes["unseen"],
            "g_seen": sizes["seen"],
            "g_confirmed": np.count_nonzero(~unseen.first_half) if unseen else 0,
        }
        for metric, figure in shot.figures.items():
            result.measure(
                metric,
                figure,
                counts.get(metric, len(shot.rows)),
                oracle=metric in ("g", "g_seen"),
                model=name,
                step=shot.step,
            )
        for role, layers in (("unseen", shot.layers), ("seen", shot.seen_layers)):
            for layer, scores in layers.items():
                result.measure("nmi", scores.nmi, sizes[role], model=name, step=shot.step, layer=layer, classes=role)

    titles = {study.scorer.name: study.scorer.title, "g": "g (unseen classes)", "g_seen": "g (seen classes)"}
    series = [
        (title, [shot.figures[metric] for shot in snapshots])
        for metric, title in titles.items()
        if metric in snapshots[0].figures
    ]
    marks = []
    if snapshots[0].predictions is not None:
        marks.append((f"best {study.scorer.title}", _best_score(study, snapshots, kept, result)))
    if unseen and snapshots[0].best:
        marks.append(("best g", _best_g(study, unseen, snapshots, kept, result)))
    marks += [("kept", place) for place, shot in enumerate(snapshots) if shot is kept]
    result.exhibits.append(Curves("Through training", "step", "score", steps, series, marks=marks))
    if snapshots[0].layers:
        shown = [snapshots[index] for index in np.unique(np.linspace(0, len(snapshots) - 1, 6).round().astype(int))]
        curves = [
            (f"step {shot.step}", [Estimate(scores.nmi.value) for scores in shot.layers.values()]) for shot in shown
        ]
        result.exhibits.append(
            Curves("Each layer on the unseen classes", "layer", "NMI", list(snapshots[0].layers), curves)
        )
    rows: list[list[Cell]] = [[_named(study, shot.step), *shot.figures.values()] for shot in snapshots]
    result.exhibits.append(Table("Every checkpoint", ["Step", *snapshots[0].figures], rows, folded=True))
    used = "the last" if kept is None else "the kept"
    result.notes.append(
        f"One half of the rows chooses the best checkpoint, and the other half confirms it against {used} one. "
        f"The other checks are of {used} checkpoint."
    )
    return result


def _named(study: Study, step: int) -> str:
    """A step may be only a position among the files, so its file is given too."""
    files = [model.weights for model in study.series if model.step == step and model.weights]
    return f"{step} ({files[0].name})" if files else str(step)


def _best_g(study: Study, unseen: Classes, snapshots: list[Snapshot], kept: Snapshot | None, result: Result) -> int:
    name = study.models[0].name
    chosen = [shot.layers[shot.best.confirmed_layer] for shot in snapshots if shot.best]
    index = max(reversed(range(len(chosen))), key=lambda index: chosen[index].choice)
    shot, last, count = snapshots[index], kept or snapshots[-1], np.count_nonzero(~unseen.first_half)
    result.measure("best_step", shot.step, count, model=name)
    result.measure("g_confirmed_best", shot.figures["g_confirmed"], count, model=name)
    result.summary.append(
        f"Unseen classes separate best at step {_named(study, shot.step)}: confirmed g {shot.figures['g_confirmed']}."
    )
    if shot is not last:
        assert last.best
        fall = unseen.difference(chosen[index], last.layers[last.best.confirmed_layer])
        which = "At the last step" if kept is None else "With the kept weights"
        result.summary[-1] += f" {which} it is {number(last.figures['g_confirmed'].value)}."
        if fall.value > SMALLEST_FALL and fall.above(0, study.alpha):
            advice = "keep the earlier checkpoint" if kept is None else "try `--select g`, `--freeze` or a lower `--lr`"
            change = "had lost" if shot.step < last.step else "was still behind by"
            message = (
                f"{name} separated unseen classes best at step {_named(study, shot.step)}. By step {last.step} it "
                f"{change} {fall.estimate()} in AMI, on rows that did not choose the step. For new classes, {advice}."
            )
            result.find("generalization-peaked", "warning", message, model=name, step=shot.step)
    return index


def _best_score(study: Study, snapshots: list[Snapshot], kept: Snapshot | None, result: Result) -> int:
    scorer, name, samples, rows = study.scorer, study.models[0].name, study.samples, snapshots[0].rows
    y, units = samples.targets.y[rows], samples.units.take(rows)
    strata = np.unique(samples.targets.strata()[rows], return_inverse=True)[1]
    first_half = separation.halves(strata, units, samples.inputs.copy_keys()[rows], study.seed)
    first, second = np.flatnonzero(first_half), np.flatnonzero(~first_half)
    answers = [shot.predictions for shot in snapshots if shot.predictions is not None]
    choices = np.nan_to_num([scorer.sign * scorer(y[first], answer.take(first)) for answer in answers], nan=-np.inf)
    index = len(choices) - 1 - int(choices[::-1].argmax())
    used = kept or snapshots[-1]
    assert used.predictions is not None
    step, best, last = snapshots[index].step, answers[index].take(second), used.predictions.take(second)
    confirmed = scorer.estimate(y[second], best, units.take(second))
    result.measure("best_step", step, len(first), model=name, method=scorer.name)
    result.measure(f"{scorer.name}_best", confirmed, len(second), model=name)
    result.summary.append(
        f"The best {scorer.title} is at step {_named(study, step)}: {confirmed} on rows that did not choose it."
    )
    fall = scorer.advantage(y[second], best, last, units.take(second))
    if fall.value > SMALLEST_FALL * scorer.scale(y) and fall.above(0, study.alpha):
        advice = "Keep the earlier checkpoint, or stop sooner." if kept is None else "Try another `--select` rule."
        change = "had worsened" if step < used.step else "was still behind"
        message = (
            f"The {scorer.title} of {name} was best at step {_named(study, step)}, and by step "
            f"{used.step} {change} by {fall.estimate()}, on rows that did not choose the step. {advice}"
        )
        result.find("generalization-peaked", "warning", message, model=name, step=step, method=scorer.name)
    return index


CHECK = Check("checkpoints", "tasks", needs, run)
