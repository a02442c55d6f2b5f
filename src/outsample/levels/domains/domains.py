"""`domains`: leave each domain out in turn, and compare with having seen it."""

import math

import numpy as np

from outsample.data.splits import UNUSED
from outsample.errors import listing
from outsample.exhibits import Cell, Curves, Estimate, Intervals, Table, number
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.levels.domains.held_out import FEWEST_ROWS, MOST_ROWS, Domains, Halves, HeldOut, as_it_is, left_out
from outsample.results import Result
from outsample.stats import contrasts
from outsample.stats.intervals import Units
from outsample.stats.moments import Moments
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions
from outsample.study import Study

SMALLEST_GAP = 0.05  # on the metric's scale, where 1 is the whole range
MOST_IN_MATRIX = 6
MOST_DRAWN = 20
LAYER_ROWS = 2000


def _rows(study: Study, scoring: Scoring) -> np.ndarray:
    return scoring.pool[study.samples.split[scoring.pool] != UNUSED] if scoring.learner else scoring.rows


def needs(study: Study) -> str | None:
    if study.samples.domain is None:
        return "It needs the source of each row, such as a site or a device. Name that column with `--domain`."
    if reason := needs_scored_rows(study):
        return reason
    for model in study.models:
        codes = study.samples.domain[_rows(study, study.scoring(model))]
        if np.count_nonzero(np.bincount(codes[codes >= 0]) >= FEWEST_ROWS) < 2:
            return f"It needs two domains with {FEWEST_ROWS} rows each to score. Pass another column as `--domain`."
    return None


def run(study: Study) -> Result:
    result = Result("domains")
    for model in study.models:
        scoring = study.scoring(model)
        domains = Domains(study, _rows(study, scoring))
        halves = Halves(domains)
        found = left_out(scoring, domains, halves) if scoring.learner else as_it_is(scoring, domains)
        _record(study, scoring, [part for part in found if math.isfinite(part.score.value)], result)
        if scoring.learner:
            _matrix(scoring, domains, halves, result)
        if model.card.layers:
            _layers(scoring, domains, halves, result)
        if small := len(domains.names) - len(domains.scored):
            message = f"{small:,} domains have fewer than {FEWEST_ROWS} rows, and are not scored."
            result.find("small-domain", "info", message, model=model.name)
    result.notes.append(
        "Intervals cover new rows of these domains. A domain unlike any of them can be worse than the worst."
    )
    return result


def _record(study: Study, scoring: Scoring, found: list[HeldOut], result: Result) -> None:
    scorer, name, refitted = study.scorer, scoring.view.model.name, scoring.learner is not None
    prefix = about(study, name)
    if not found:
        result.summary.append(f"{prefix}{scorer.heading} is undefined in every domain. Try another `--metric`.")
        return
    found.sort(key=lambda part: scorer.sign * part.score.value)
    for part in found:
        result.measure(scorer.name, part.score, part.count, model=name, held_out=part.name)
        result.measure(f"{scorer.name}_in_domain", part.inside, None, model=name, held_out=part.name)
        result.measure("domain_gap", part.gap.estimate(), None, model=name, held_out=part.name)
    scores, count = [part.score for part in found], sum(part.count for part in found)
    mean = contrasts.mean_of(scores)
    _, worst = contrasts.worst_of(scores, scorer.sign, 1 if scorer.is_share else math.inf)
    result.measure(f"{scorer.name}_domain_mean", mean, count, model=name)
    result.measure(f"{scorer.name}_worst_domain", worst, found[0].count, oracle=True, model=name)
    compared = [part for part in found if math.isfinite(part.gap.value)]
    references = []
    if refitted and len(compared) == len(found):
        inside = contrasts.mean_of([part.inside for part in found])
        result.measure(f"{scorer.name}_in_domain", inside, None, model=name)
        result.measure("domain_gap", contrasts.mean_of([part.gap.estimate() for part in found]), None, model=name)
        references = [("in domain", inside.value)]

    worst_said = f"the worst is {found[0].name!r}, at {worst}"
    if refitted:
        against = "".join(f", against {number(value)} with it" for _, value in references)
        result.summary.append(
            f"{prefix}Refitted without each of {len(found)} domains, mean {scorer.title} there is {mean}{against}; "
            f"{worst_said}."
        )
        result.notes.append(
            f"{prefix}These figures come from refitting, on at most {MOST_ROWS:,} rows of the other domains, whatever "
            "their split. The in-domain score is that of a fit of the same size which saw half of the domain, on the "
            "other half, and the gap is paired on that half."
        )
    else:
        result.summary.append(
            f"{prefix}Mean {scorer.title} over {len(found)} domains is {mean}; {worst_said}. The model may have "
            "been trained on them."
        )
    _weak(study, scoring, found, _judge(study, scoring, compared, result), result)

    title, beside = ("Each domain, left out", "In domain") if refitted else ("Each domain", "Other domains")
    columns = ["Domain", "Rows", scorer.heading, beside, "Gap"]
    table: list[list[Cell]] = [
        [part.name, part.count, part.score, *([part.inside, part.gap.estimate()] if part in compared else [None, None])]
        for part in found
    ]
    result.exhibits += [
        Intervals(prefix + title, scorer.title, [(part.name, part.score) for part in found[:MOST_DRAWN]], references),
        Table(f"{prefix}Domains, worst first", columns, table, folded=len(table) > 12),
    ]


def _judge(study: Study, scoring: Scoring, found: list[HeldOut], result: Result) -> list[str]:
    """Report the domains that suffer from being new, and give their names."""
    scorer, name = study.scorer, scoring.view.model.name
    least = SMALLEST_GAP * scorer.scale(scoring.y)
    gaps = [part for part in found if part.gap.value >= least and part.gap.above(0, study.alpha / len(found))]
    if not gaps:
        return []
    gaps.sort(key=lambda part: (not part.alarming, -part.gap.value))
    first, others = gaps[0], [part.name for part in gaps[1:]]
    if scoring.learner:
        said = f"when {first.name!r} is left out of its fitting"
        advice = "Expect such a loss at a new source: label some of its rows, or try `outsample fit --goal domains`."
    else:
        said = f"in {first.name!r} than in the other domains"
        advice = "Train on rows from there, or keep the model away from it."
        advice = advice if first.alarming else "It was trained there too, or that domain holds harder kinds of row."
    also = f" There is a gap for {listing(others, 5)} too." if others else ""
    message = f"The {scorer.title} of {name} is worse by {first.gap.estimate()} {said}.{also} {advice}"
    result.find("domain-gap", "warning" if first.alarming else "info", message, model=name, held_out=first.name)
    return [part.name for part in gaps if part.alarming]


def _weak(study: Study, scoring: Scoring, found: list[HeldOut], reported: list[str], result: Result) -> None:
    """A domain that is bad whether it is seen or not has no gap, and the mean over domains hides it."""
    scorer, name = study.scorer, scoring.view.model.name
    if len(found) < 2 or not scoring.learner:  # an own head's gap is to the other domains already
        return
    least, behind = contrasts.least_excess(scorer.task, scoring.y, scoring.predictions.predicted), []
    usual = float(np.median([part.score.value for part in found[1:]]))
    for part in found:
        lower = scorer.sign * (usual - part.score.value) >= SMALLEST_GAP * scorer.scale(scoring.y)
        if lower and part.excess.value >= least and part.excess.above(0, study.alpha / len(found)):
            behind += [part] * (part.name not in reported)
    if behind:
        first, others = behind[0], [part.name for part in behind[1:]]
        also = f" {listing(others, 5)} fall behind too." if others else ""
        message = (
            f"The {scorer.title} of {name} is {first.score} in {first.name!r} when that is left out, against "
            f"{number(usual)} in a typical other domain, and fitting on some of its rows does not clearly help.{also} "
            "Check its labels and inputs, give it a model of its own, or keep this one away from it."
        )
        result.find("domain-gap", "warning", message, model=name, held_out=first.name)


def _matrix(scoring: Scoring, domains: Domains, halves: Halves, result: Result) -> None:
    study, view, name = domains.study, scoring.view, scoring.view.model.name
    assert scoring.learner
    sides = {
        code: (domains.of(code, halves.first), domains.of(code, halves.second))
        for code in sorted(domains.scored[:MOST_IN_MATRIX])
    }
    sides = {code: pair for code, pair in sides.items() if min(map(len, pair)) >= FEWEST_ROWS}
    table: list[list[Cell]] = []
    for source, (train, _) in sides.items():
        fitted = scoring.learner.fit(view, domains.rows[train])
        table.append([domains.names[source]])
        for target, (_, test) in sides.items():
            score = domains.score(test, fitted.predict(view, domains.rows[test]))
            where = {"model": name, "trained_on": domains.names[source], "tested_on": domains.names[target]}
            result.measure(study.scorer.name, score, len(test), oracle=False, **where)
            table[-1].append(score.value if math.isfinite(score.value) else None)
    if len(table) > 1:
        caption = f"{study.scorer.heading} when fitted on half of the row's domain, and scored on half of the column's."
        columns = ["Fitted on", *(domains.names[code] for code in sides)]
        result.exhibits.append(Table(f"{about(study, name)}From one domain to another", columns, table, caption))


def _layers(scoring: Scoring, domains: Domains, halves: Halves, result: Result) -> None:
    """How well a ridge classifier reads the domain, and the class, from each layer."""
    study, view, known = domains.study, scoring.view, np.isin(domains.codes, domains.scored)
    train, test = (
        study.sample(np.flatnonzero(half & known), LAYER_ROWS // 2) for half in (halves.first, halves.second)
    )
    wanted = {"domain": domains.codes} | ({"class": domains.y} if study.scorer.task == "classification" else {})
    wanted = {what: y for what, y in wanted.items() if min(len(np.unique(y[part])) for part in (train, test)) > 1}
    if not wanted:
        return
    layers, series = view.model.card.layers, {what: list[Estimate]() for what in wanted}
    for layer in layers:
        x, held = (view.embeddings(layer, domains.rows[part]) for part in (train, test))
        for what, y in wanted.items():
            figure = _readable(x, y[train], held, y[test], domains.units.take(test))
            result.measure(f"{what}_readout", figure, len(test), model=view.model.name, layer=layer)
            series[what].append(figure)
    if len(layers) > 1:
        title = f"{about(study, view.model.name)}What each layer encodes"
        caption = (
            "The balanced accuracy of a linear read-out on held-out rows, scaled so that chance is 0 and perfect is 1."
        )
        result.exhibits.append(Curves(title, "layer", "above chance", layers, list(series.items()), caption=caption))


def _readable(x: np.ndarray, y: np.ndarray, held: np.ndarray, truth: np.ndarray, units: Units) -> Estimate:
    centre, scale = x.mean(axis=0), x.std(axis=0) + 1e-6 * x.std() + 1e-12
    moments = Moments.of((x - centre) / scale, y)
    # Dividing by each class's share decides as if all were equally common, as balanced accuracy asks.
    scores = moments.ridge(x.shape[1]).scores((held - centre) / scale) / np.maximum(moments.counts, 1)
    figure = Scorer("balanced_accuracy", "classification").estimate(truth, Predictions(scores.argmax(axis=1)), units)
    chance = 1 / len(np.unique(truth))
    return Estimate(*(None if end is None else (end - chance) / (1 - chance) for end in figure))  # type: ignore[arg-type]


CHECK = Check("domains", "domains", needs, run)
