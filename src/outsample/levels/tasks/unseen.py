"""`unseen`: how well each layer separates classes that the model was not trained on (Gerritz, Dyballa and Zucker)."""

from dataclasses import dataclass

import numpy as np

from outsample.errors import listing
from outsample.exhibits import Cell, Estimate, Exhibit, Points, Table, Tabs, number
from outsample.levels.check import Check, about
from outsample.levels.tasks import layer_views
from outsample.levels.tasks.separability import Classes, Sides, best_by_knn, by_layer, seen_classes, unseen_classes
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import separation
from outsample.stats.separation import Best, Separation
from outsample.study import Study

SMALLEST_GAIN = 0.02  # in AMI, of an inner layer over the last
SMALLEST_SIGNAL = 0.01


@dataclass(frozen=True)
class _Scores:
    layers: dict[str, Separation]
    best: Best[str]


def needs(study: Study) -> str | None:
    if study.samples.targets.task != "classification":
        return f"It needs one class for each row, and this is a {study.samples.targets.task} task."
    if not any(model.card.layers for model in study.models):
        return "It needs a network's layers. Pass a network, or `embeddings:NAME`, as `--model`."
    if unseen_classes(study) is None:
        return "It needs two unseen classes with at least two rows each. Name them with `--unseen a,b`."
    return None


def run(study: Study) -> Result:
    result, unseen, seen = Result("unseen"), unseen_classes(study), seen_classes(study)
    assert unseen
    raw = study.samples.inputs.raw(unseen.rows)
    raw_nmi = unseen.separate(raw, study.seed, knn=False).nmi if raw.shape[1] else None
    found: dict[str, _Scores] = {}
    details: list[tuple[str, list[Exhibit]]] = []
    for view in (study.view(model) for model in study.models if model.card.layers):
        name = view.model.name
        view.compute(np.concatenate([part.rows for part in (unseen, seen) if part]))
        layers = by_layer(view, unseen, study.seed)
        best = unseen.best(layers)
        found[name] = _Scores(layers, best)
        sides = [(unseen, layers)] + ([(seen, by_layer(view, seen, study.seed))] if seen else [])
        references = _record(study, name, sides, best, raw_nmi, result)
        _judge(study, name, unseen, found[name], references, result)
        shown = [*layer_views.curves(sides, best, references), layer_views.pictures(study, view, sides, best)]
        details.append((name, shown))
        _own_classes(study, view.model, result)
    if len(found) > 1:
        _rank(study, unseen, found, result)
    result.exhibits += details[0][1] if len(details) == 1 else [Tabs("Each model in detail", details)]
    result.notes += [
        f"The unseen classes are {study.unseen.why}: {listing(unseen.names, 20)}, {len(unseen.rows):,} rows. "
        "Pretraining may have covered them, or classes much like them.",
        "g is the highest NMI between k-means clusters and classes over the layers, so it peeks. For the confirmed "
        "figure, one half of the rows chooses the layer and the centroids, and the other half is scored by AMI, "
        "which is 0 by chance. Its interval covers that clustering's AMI on new rows of these classes.",
    ]
    if small := unseen.too_small + (seen.too_small if seen else []):
        result.find("small-class", "info", f"These classes have a single row, and are not clustered: {listing(small)}.")
    return result


def _own_classes(study: Study, model: Model, result: Result) -> None:
    match, classes = study.match(model), study.unseen.classes
    if match is not None and (known := [study.samples.targets.classes[code] for code in classes[match.knows(classes)]]):
        message = (
            f"The head of {model.name} has outputs for {listing(known)}. If it was trained on them, they are not "
            "unseen, and g flatters it."
        )
        result.find("not-unseen", "info", message, model=model.name)


def _record(
    study: Study,
    name: str,
    sides: Sides,
    best: Best[str],
    raw_nmi: Estimate | None,
    result: Result,
) -> list[tuple[str, float]]:
    """Returns the baselines, by their names in a figure."""
    for classes, layers in sides:
        for layer, scores in layers.items():
            for metric in ("nmi", "ami", "knn"):
                result.measure(
                    metric, getattr(scores, metric), len(classes.rows), model=name, layer=layer, classes=classes.role
                )
        top = max(scores.nmi.value for scores in layers.values())
        result.measure("g" if classes.role == "unseen" else "g_seen", top, len(classes.rows), oracle=True, model=name)
    unseen, layers = sides[0]
    count, names = len(unseen.rows), list(layers)
    result.measure("g_confirmed", best.confirmed.estimate, np.count_nonzero(~unseen.first_half), model=name)
    for method, layer in (("nmi", best.layer), ("knn", best_by_knn(layers)), ("confirmed", best.confirmed_layer)):
        peeks = method != "confirmed"
        result.measure("best_layer", names.index(layer), count, oracle=peeks, model=name, method=method, layer=layer)
    shuffled = separation.shuffled(layers[best.layer].clusters, unseen.labels, study.seed)
    result.measure("nmi_last", layers[names[-1]].nmi, count, model=name)
    result.measure("nmi_shuffled", shuffled, count, model=name)
    if raw_nmi is None:
        return [("shuffled labels", shuffled)]
    result.measure("nmi_raw", raw_nmi, count, model=name)
    return [(study.samples.inputs.raw_name, raw_nmi.value), ("shuffled labels", shuffled)]


def _judge(
    study: Study, name: str, unseen: Classes, scores: _Scores, references: list[tuple[str, float]], result: Result
) -> None:
    layers, best = scores.layers, scores.best
    last, confirmed = list(layers)[-1], best.confirmed
    beside = [f"the last layer {number(layers[last].nmi.value)}"] * (len(layers) > 1)
    beside += [f"{title} {number(value)}" for title, value in references]
    knn = "the same layer" if best_by_knn(layers) == best.layer else f"`{best_by_knn(layers)}` instead"
    result.summary.append(
        f"{about(study, name)}g is {number(best.g)} on {len(unseen.names)} unseen classes, at `{best.layer}` "
        f"({', '.join(beside)}); confirmed on held-out rows, {confirmed.estimate}."
        + (f" Nearest neighbours pick {knn}." if len(layers) > 1 else "")
    )
    if confirmed.estimate.value < SMALLEST_SIGNAL or not confirmed.above_chance(0.005):
        message = (
            f"No layer of {name} is shown to separate the unseen classes better than chance: AMI {confirmed.estimate} "
            "on held-out rows. Check the labels, add rows, or try another model."
        )
        # Sentiment forms no clusters among topics, and is there all the same. Nobody asked of it, so it is no alarm.
        sizes, low = np.bincount(unseen.labels), layers[last].knn.low
        chance = (sizes * (sizes - 1)).sum() / (sizes.sum() * (sizes.sum() - 1))
        benign = np.array_equal(study.unseen.classes, study.seen) and (low or 0) > chance + SMALLEST_GAIN
        if benign:
            message = f"In no layer of {name} do the classes form clusters, though near rows tend to share a class."
        result.find("no-signal", "info" if benign else "warning", message, model=name)
    elif best.confirmed_layer != last:
        gain = unseen.difference(layers[best.confirmed_layer], layers[last])
        result.measure("layer_gain", gain.estimate(), np.count_nonzero(~unseen.first_half), model=name)
        if gain.value > SMALLEST_GAIN and gain.above(0, 0.025):
            message = (
                f"`{best.confirmed_layer}` of {name} separates the unseen classes better than its last layer, by "
                f"{gain.estimate()} in AMI on held-out rows. For new classes, use `outsample embed --layer "
                f"{best.confirmed_layer}`."
            )
            result.find("better-layer", "info", message, model=name, layer=best.confirmed_layer)


def _rank(study: Study, unseen: Classes, found: dict[str, _Scores], result: Result) -> None:
    """By the confirmed figure: g peeks, and favours the model with more layers."""
    order = sorted(found, key=lambda name: -found[name].best.confirmed.estimate.value)
    chosen = {name: scores.layers[scores.best.confirmed_layer] for name, scores in found.items()}
    count, rows = np.count_nonzero(~unseen.first_half), list[list[Cell]]()
    for place, name in enumerate(order, 1):
        best = found[name].best
        behind = unseen.difference(chosen[name], chosen[order[0]]) if place > 1 else None
        result.measure("rank", place, count, model=name)
        if behind:
            result.measure("g_confirmed_difference", behind.estimate(), count, model=name, versus=order[0])
        if place == 2 and behind:
            verdict = "is ahead of" if (-behind).above(0, 0.025) else "cannot be told from"
            result.summary.insert(
                0, f"On unseen classes, {order[0]} {verdict} {name}: the paired difference is {(-behind).estimate()}."
            )
        rows.append(
            [name, best.confirmed.estimate, behind.estimate() if behind else None, best.g, best.confirmed_layer]
        )
    result.exhibits.append(
        Table("Ranking", ["Model", "Confirmed g", "Paired difference from the best", "g (peeks)", "Layer"], rows)
    )
    points = [
        (
            model.name,
            study.scorer.estimate(scoring.y, scoring.predictions, scoring.units),
            found[model.name].best.confirmed.estimate,
        )
        for model in study.models
        # Without the `score` check, the training rows are not worth a pass.
        if model.name in found and "score" in study.checks and (scoring := study.scoring(model)).folds
    ]
    if points:
        caption = "A model can lead on the classes that it was fitted for and trail on new ones."
        result.exhibits.append(
            Points("Seen against unseen", f"{study.scorer.title} on seen classes", "confirmed g", points, caption)
        )


CHECK = Check("unseen", "tasks", needs, run, leading=True)
