"""Several objectives against each other, against ERM and against frozen features, over rows and seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from outsample.data.splits import TRAIN
from outsample.errors import listing
from outsample.exhibits import Cell, Estimate, Intervals, Table
from outsample.levels.tasks.checkpoints import Snapshot
from outsample.levels.tasks.separability import Classes, unseen_classes
from outsample.levels.trained.course import Run
from outsample.results import Result
from outsample.stats import intervals
from outsample.stats.agreement import Agreement
from outsample.stats.intervals import Spread
from outsample.stats.scores import Predictions
from outsample.study import Study

ERM, FIT, PROBE = "erm", "fit", "probe"
FALSE_WINS = 0.05  # the chance that any objective is said to beat ERM when none does
SMALLEST_GAIN = 0.005  # on the metric's scale


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    n: int
    of: Callable[[Sequence[Snapshot]], Estimate]  # one method's seeds
    lead: Callable[[Snapshot, Snapshot], Spread] | None = None  # how much better the first is, paired over rows
    sign: int = 1
    scale: float = 1.0


def over_seeds(spreads: Sequence[Spread]) -> Spread:
    """The mean, uncertain both by the rows that were drawn and by the seeds.

    The seeds share their rows, so that part of the error does not shrink with their number.
    """
    count, values = len(spreads), [spread.value for spread in spreads]
    if count == 1 or not all(spread.known for spread in spreads):
        return spreads[0] if count == 1 else Spread(float(np.mean(values)))
    rows, seeds = float(np.mean([spread.error for spread in spreads])) ** 2, float(np.var(values, ddof=1)) / count
    # Cochran and Cox's weighted t, since Welch's degrees of freedom cover too little with three seeds.
    quantiles = special.stdtrit(np.arange(1, max(min(spread.units for spread in spreads), count, 2)), 0.975)
    wanted = (rows * quantiles[-1] + seeds * quantiles[count - 2]) / (rows + seeds) if rows + seeds else quantiles[-1]
    return Spread(
        float(np.mean(values)), math.sqrt(rows + seeds), int(np.count_nonzero(quantiles >= wanted - 1e-9)) + 1
    )


def rank(
    study: Study, runs: Sequence[Run], frozen: tuple[str, Snapshot] | None, result: Result, *, by_classes: bool
) -> None:
    """`study` has all the rows. `frozen` is the baseline that trains nothing, with its name."""
    name = study.models[0].name
    shots: dict[str, list[Snapshot]] = {}
    for run in runs:
        assert run.final
        shots.setdefault(run.method, []).append(run.final)
    seeds = len(shots[ERM])
    shots |= {frozen[0]: [frozen[1]]} if frozen else {}
    unseen = unseen_classes(study)
    measures = [_score(study, shots[ERM][0].rows), *(_separation(unseen) if unseen else [])]
    main = measures[1 if by_classes and unseen else 0]
    figures = {measure.name: {method: measure.of(its) for method, its in shots.items()} for measure in measures}
    order = sorted(shots, key=lambda method: np.nan_to_num(-main.sign * figures[main.name][method].value, nan=np.inf))
    leads = {m.name: _leads(m, shots) for m in measures if m.lead}
    for place, method in enumerate(order):
        result.measure("rank", place + 1, main.n, model=name, method=method)
        for measure in measures:
            result.measure(measure.name, figures[measure.name][method], measure.n, model=name, method=method)
            if lead := leads.get(measure.name, {}).get(method):
                difference = (lead if measure.sign > 0 else -lead).estimate()
                result.measure(
                    f"{measure.name}_difference", difference, measure.n, model=name, method=method, versus=ERM
                )
    for run in runs:
        for measure in measures:
            assert run.final
            result.measure(
                measure.name, measure.of([run.final]), measure.n, model=name, method=run.method, seed=run.seed
            )

    ahead = leads[main.name]
    others = {method: [figures[m.name][method] for m in measures if m is not main] for method in order}
    rows: list[list[Cell]] = [
        [method, figures[main.name][method], ahead[method].estimate() if method in ahead else None, *others[method]]
        for method in order
    ]
    covers = f"new rows and new seeds, from {seeds} seeds" if seeds > 1 else "new rows, but not another seed"
    caption = f"Every objective had the same rows, steps and batch size. Intervals are 95%, and cover {covers}."
    columns = ["Method", main.title, "Lead over erm", *(m.title for m in measures if m is not main)]
    bars = [(method, figures[main.name][method]) for method in order]
    result.exhibits[:0] = [
        Intervals("Ranking", main.title, bars, [(ERM, figures[main.name][ERM].value)], caption),
        Table("Each method", columns, rows, "A lead whose interval includes 0 shows no difference."),
    ]
    result.summary.append(f"By {main.title}: " + "; ".join(f"{method} {figure}" for method, figure in bars) + ".")
    if any(run.diverged for run in runs if run.method == ERM):
        result.summary.insert(0, "ERM diverged, so a lead over it shows nothing. Lower `--lr`, and compare again.")
    elif not all(lead.known for lead in ahead.values()):
        result.summary.insert(0, f"There are too few test rows or groups to tell any lead in {main.title} from chance.")
    else:
        _verdict(main, ahead, frozen[0] if frozen else None, seeds, name, result)
    if main is measures[0] and _has_trained_domains(study, shots[ERM][0].rows):
        result.notes.append(
            "Test rows come from domains that were trained on, so the ranking does not show what holds at a new one. "
            "For that, make the rows of one domain the test split."
        )


def _has_trained_domains(study: Study, rows: np.ndarray) -> bool:
    samples = study.samples
    return samples.domain is not None and bool(np.isin(samples.domain[rows], samples.domain[samples.rows(TRAIN)]).any())


def _leads(measure: Measure, shots: dict[str, list[Snapshot]]) -> dict[str, Spread]:
    """Seed for seed. The frozen baseline has none, and meets each of ERM's."""
    assert measure.lead
    return {
        method: over_seeds([measure.lead(its[place % len(its)], erm) for place, erm in enumerate(shots[ERM])])
        for method, its in shots.items()
        if method != ERM
    }


def _verdict(
    main: Measure, leads: dict[str, Spread], frozen: str | None, seeds: int, name: str, result: Result
) -> None:
    rivals = [method for method in leads if method != frozen]

    def wins(lead: Spread) -> bool:
        return lead.value > SMALLEST_GAIN * main.scale and lead.above(0, FALSE_WINS / max(len(rivals), 1))

    luck = " With one seed, a lead may be that seed's luck: pass `--seeds 3`." * (seeds == 1)
    if winners := [method for method in rivals if wins(leads[method])]:
        said = ", ".join(f"{method} by {leads[method].estimate()}" for method in winners)
        result.summary.insert(0, f"ERM is beaten in {main.title}: {said}.{luck}")
    elif rivals:
        result.summary.insert(0, f"Nothing beats ERM in {main.title}.")
        message = (
            f"Nothing beats ERM: no lead of {listing(rivals)} in {main.title} is beyond chance. Plain fine-tuning is "
            "the simpler choice."
        )
        result.find("nothing-beats-erm", "info", message, model=name)
    if frozen and not wins(-leads[frozen]) and all(leads[method].value <= leads[frozen].value for method in winners):
        how = "`outsample fit`" if frozen == FIT else "a linear probe"
        message = (
            f"Fine-tuning is not shown to beat {how} on frozen features, whose lead over ERM in {main.title} is "
            f"{leads[frozen].estimate()}. That costs far less; or train for more `--steps`."
        )
        result.find("frozen-is-enough", "info", message, model=name)


def _score(study: Study, rows: np.ndarray) -> Measure:
    scorer, y, units = study.scorer, study.samples.targets.y[rows], study.samples.units.take(rows)

    def answers(shot: Snapshot) -> Predictions:
        assert shot.predictions is not None and np.array_equal(shot.rows, rows)
        return shot.predictions

    def of(shots: Sequence[Snapshot]) -> Estimate:
        if len(shots) == 1:
            return scorer.estimate(y, answers(shots[0]), units)
        spread = over_seeds([scorer.spread(y, answers(shot), units) for shot in shots])
        return intervals.bounded(spread, scorer.support(y)) if scorer.is_share else spread.estimate()

    def lead(first: Snapshot, second: Snapshot) -> Spread:
        return scorer.advantage(y, answers(first), answers(second), units)

    return Measure(scorer.name, scorer.title, len(rows), of, lead, scorer.sign, scorer.scale(y))


def _separation(unseen: Classes) -> list[Measure]:
    def confirmed(shots: Sequence[Snapshot]) -> Estimate:
        found = [shot.best.confirmed for shot in shots if shot.best]
        return found[0].estimate if len(found) == 1 else over_seeds([it.spread for it in found]).estimate(-1, 1)

    def lead(*pair: Snapshot) -> Spread:
        return unseen.difference(*(shot.layers[shot.best.confirmed_layer] for shot in pair if shot.best))

    def nmi(shots: Sequence[Snapshot]) -> Estimate:
        last = [list(shot.layers.values())[-1] for shot in shots]
        spreads = [Agreement(layer.clusters, unseen.labels, unseen.units).nmi for layer in last]
        return last[0].nmi if len(last) == 1 else over_seeds(spreads).estimate(0, 1)

    return [
        Measure("g_confirmed", "confirmed g", int(np.count_nonzero(~unseen.first_half)), confirmed, lead),
        Measure("nmi", "unseen NMI of the last layer", len(unseen.rows), nmi),
    ]
