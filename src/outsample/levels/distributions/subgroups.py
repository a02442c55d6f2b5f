"""`subgroups`: the score of each class, domain and column value, the worst of them, and a search for weak slices."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from outsample.data import splits
from outsample.data.facets import Facet, facets
from outsample.exhibits import Cell, Estimate, Intervals, Table, number
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.levels.distributions import adjust
from outsample.results import Result
from outsample.stats import contrasts, slices
from outsample.stats.intervals import Spread
from outsample.stats.scorer import perfect
from outsample.stats.slices import Slice
from outsample.study import Study

FEWEST_ROWS, MOST_ROWS = 20, 20_000
MOST_LISTED, MOST_DRAWN = 100, 12
MOST_COLUMNS = 200
CANDIDATES = 3  # from each half
LARGEST_RATIO = 2  # by which the worst mix may raise a subgroup's share


def needs(study: Study) -> str | None:
    if reason := needs_scored_rows(study):
        return reason
    if adjust.confounders(study):
        return None
    for model in study.models:
        rows = study.sample(study.scoring(model).rows, MOST_ROWS)
        if len(rows) < 2 * FEWEST_ROWS:
            return f"It needs {2 * FEWEST_ROWS} scored rows, and there are {len(rows)}. Give more test rows."
        if study.samples.targets.task != "classification" and not facets(study.samples, rows):
            return "It needs a column that divides the rows. Add one to the table, or pass `--domain`."
    return None


class _Scored:
    """A sample of one model's scored rows, and the ways to divide it."""

    def __init__(self, study: Study, scoring: Scoring) -> None:
        kept, targets = study.sample(np.arange(len(scoring.rows)), MOST_ROWS), study.samples.targets
        self.study, self.name, self.task, self.rows = study, scoring.view.model.name, targets.task, scoring.rows[kept]
        self.y, self.predictions, self.units = scoring.y[kept], scoring.predictions.take(kept), scoring.units.take(kept)
        self.errors = contrasts.row_errors(self.task, self.y, self.predictions.predicted)
        self.kinds = contrasts.kinds(self.task, self.y, self.predictions.predicted)
        self.facets = facets(study.samples, self.rows)[:MOST_COLUMNS]
        if self.task == "classification":
            self.facets.insert(0, Facet("class", "class", self.y, targets.classes))
        # Other metrics say nothing, or something else, of one class alone.
        self.by_class = study.scorer.is_share and study.scorer.name in ("accuracy", "balanced_accuracy")

    @cached_property
    def codes(self) -> np.ndarray:
        return np.array([facet.codes for facet in self.facets]).T

    @cached_property
    def subgroups(self) -> list[Slice]:
        return list(_subgroups(self))

    @cached_property
    def first(self) -> np.ndarray:
        """A mask of one half, which shares no group with the other, or else few neighbours in time."""
        rules = self.study.samples.constraints(self.rows)
        if rules.time is not None and not rules.grouped and len(np.unique(rules.time)) >= FEWEST_ROWS:
            return splits.stretches(rules.time, [1] * 4) % 2 == 0
        return splits.deal(rules.strata, rules.clusters, [1, 1], self.study.seed) == 0

    @cached_property
    def margins(self) -> np.ndarray:
        """Strata by the distance from a decision boundary."""
        if self.task == "regression":
            return self.kinds
        single, inputs = self.task == "classification", self.columns("input")
        y = np.unique(self.y, return_inverse=True)[1] if single else self.y
        truth = perfect(self.task, y, max(int(y.max()) + 1, 2)).scores
        assert truth is not None
        return contrasts.tenths(slices.additive_margin(self.codes[:, inputs], truth, exclusive=single))

    def columns(self, *roles: str) -> list[int]:
        return [column for column, facet in enumerate(self.facets) if facet.role in roles]

    def score(self, rows: np.ndarray) -> Estimate:
        return self.study.scorer.estimate(self.y[rows], self.predictions.take(rows), self.units.take(rows))

    def surplus(self, rows: np.ndarray) -> np.ndarray:
        """Each row's error, less the mean of its kind."""
        errors, kinds = self.errors[rows], self.kinds[rows]
        return errors - np.bincount(kinds, errors)[kinds] / np.bincount(kinds)[kinds]

    def describe(self, conditions: Slice) -> str:
        return " and ".join(self.facets[column].describe(level) for column, level in conditions)

    def where(self, conditions: Slice) -> dict[str, Any]:
        where = {"model": self.name}
        for column, level in conditions:
            facet, second = self.facets[column], "_2" * ("column" in where)
            value, named = facet.levels[level], facet.role in ("class", "domain")
            where |= {facet.role: value} if named else {f"column{second}": facet.column, f"value{second}": value}
        return where


@dataclass(frozen=True)
class _Weak:
    conditions: Slice
    rows: np.ndarray  # those that test it, which had no part in any search for it
    rest: np.ndarray
    excess: Spread
    unexplained: bool  # by nearness to a decision boundary
    searched: bool


def run(study: Study) -> Result:
    result = Result("subgroups")
    for model in study.models:
        scored = _Scored(study, study.scoring(model))
        if scored.facets and len(scored.rows) >= 2 * FEWEST_ROWS:
            said = [*_each(scored, result), *_search(scored, result)]
            _mix(scored, result)
            result.summary.append(
                about(study, model.name) + (" ".join(said) or "No subgroup is large enough to score.")
            )
    adjust.run(study, result)
    result.notes.append(
        f"Subgroups have at least {FEWEST_ROWS} rows, of at most {MOST_ROWS:,} scored ones. The worst is picked on the "
        "rows that score it, so it errs on the bad side, and its interval allows for that. Weak slices and the worst "
        "mix are found on one half of the rows and scored on the other, both ways round."
    )
    return result


def _subgroups(scored: _Scored) -> Iterator[Slice]:
    """Classes, then each value of a column, then each class within a domain or a value of the metadata."""
    classes, described = scored.columns("class") * scored.by_class, scored.columns("domain", "metadata")
    plain = [column for column in scored.columns("input") if not scored.facets[column].ranges]
    for columns in [*zip(classes + described + plain), *((first, other) for first in classes for other in described)]:
        cells, counts = np.unique(scored.codes[:, columns], axis=0, return_counts=True)
        for levels in cells[(counts >= FEWEST_ROWS) & (cells.min(axis=1) >= 0)].tolist():
            yield tuple(zip(columns, levels, strict=True))


def _each(scored: _Scored, result: Result) -> list[str]:
    scorer, found, sizes = scored.study.scorer, [], dict[Slice, int]()
    for conditions in scored.subgroups:
        rows = np.flatnonzero(slices.members(scored.codes, conditions))
        if any(sizes.get((condition,)) == len(rows) for condition in conditions):
            continue  # a class within its own superclass is the class again
        sizes[conditions] = len(rows)
        if math.isfinite(value := scorer(scored.y[rows], scored.predictions.take(rows))):
            found.append((scorer.sign * value, conditions, rows))
    found = sorted(found, key=lambda entry: entry[0])
    listed = [(conditions, len(rows), scored.score(rows)) for _, conditions, rows in found[:MOST_LISTED]]
    if not listed:
        return []
    for conditions, count, figure in listed:
        if (where := scored.where(conditions)).keys() != {"model", "class"}:  # `score` has those of the classes
            result.measure(scorer.name, figure, count, **where)
    _, worst = contrasts.worst_of([figure for *_, figure in listed], scorer.sign, 1 if scorer.is_share else math.inf)
    result.measure(f"{scorer.name}_worst_group", worst, listed[0][1], oracle=True, model=scored.name)
    table: list[list[Cell]] = [[scored.describe(c).replace("`", ""), count, figure] for c, count, figure in listed]
    bars = [(str(row[0]), figure) for row, (*_, figure) in zip(table[:MOST_DRAWN], listed, strict=False)]
    prefix, overall = about(scored.study, scored.name), scorer(scored.y, scored.predictions)
    result.exhibits += [
        Intervals(f"{prefix}The weakest subgroups", scorer.title, bars, [("all rows", overall)]),
        Table(f"{prefix}Subgroups, worst first", ["Subgroup", "Rows", scorer.heading], table, folded=True),
    ]
    return [f"In the worst of {len(found):,} subgroups ({scored.describe(listed[0][0])}), {scorer.title} is {worst}."]


def _mix(scored: _Scored, result: Result) -> None:
    scorer = scored.study.scorer
    plain = scorer.is_share and scorer.name == "accuracy"
    columns = scored.columns("class") * plain + scored.columns("domain", "metadata", "input")
    if not columns or scored.first.all() or not scored.first.any():
        return
    rows = slices.worst_mix(scored.codes[:, columns], scored.errors, scored.first, LARGEST_RATIO, scored.study.seed)
    figure, present = scored.score(rows), scored.score(np.arange(len(scored.rows)))
    # The present mix is one of the candidates, so a mix that one half wrongly took for worse must not flatter.
    figure, count = (
        (present, len(scored.rows)) if scorer.sign * (figure.value - present.value) > 0 else (figure, len(rows))
    )
    result.measure(f"{scorer.name}_worst_mix", figure, count, model=scored.name)
    if math.isfinite(figure.value):
        title = f"{about(scored.study, scored.name)}If the mix changes"
        caption = "The worst reweighting of the classes, or of one column's subgroups, that at most doubles any share."
        bars = [("as it is", present), ("the worst mix", figure)]
        result.exhibits.append(Intervals(title, scorer.title, bars, caption=caption))


def _confirmed(scored: _Scored) -> Iterator[_Weak]:
    alpha, everything = scored.study.alpha / 2, np.arange(len(scored.rows))
    # The groups that the data names need no search, so all the rows can test them: half would often be too few.
    classes = scored.columns("class")
    named: list[Slice] = [found for found in scored.subgroups if len(found) == 1 and found[0][0] not in classes]
    surplus = scored.surplus(everything)
    own = {conditions: surplus[slices.members(scored.codes, conditions)] for conditions in named}
    for conditions in sorted(own, key=lambda key: -own[key].sum() / math.sqrt(len(own[key])))[: 2 * CANDIDATES]:
        yield from _tested(scored, conditions, everything, alpha / len(named))
    # Of one class, the rows whose inputs look like another's are always wrong, which is no news.
    barred = [(first, other) for first in classes for other in scored.columns("input")]
    for side in (scored.first, ~scored.first):
        finders, others = np.flatnonzero(side), np.flatnonzero(~side)
        if min(len(finders), len(others)) < FEWEST_ROWS:
            return
        for conditions in slices.weakest(scored.codes[finders], scored.surplus(finders), CANDIDATES, barred):
            yield from _tested(scored, conditions, others, alpha / (2 * CANDIDATES))


def _tested(scored: _Scored, conditions: Slice, rows: np.ndarray, alpha: float) -> Iterator[_Weak]:
    inside, errors, units = slices.members(scored.codes[rows], conditions), scored.errors[rows], scored.units.take(rows)
    if not slices.FEWEST_ROWS <= inside.sum() <= len(rows) - slices.FEWEST_ROWS:
        return
    rest = rows[~inside]
    least = contrasts.least_excess(scored.task, scored.y[rest], scored.predictions.predicted[rest])
    compared = (contrasts.excess(errors, inside, by[rows], units) for by in _strata(scored, conditions))
    if (excess := next(compared)).value >= least and excess.above(0, alpha):
        unexplained = all(like.value >= excess.value / 2 and like.above(least / 2, alpha) for like in compared)
        yield _Weak(conditions, rows[inside], rest, excess, unexplained, len(rows) < len(scored.rows))


def _strata(scored: _Scored, conditions: Slice) -> Iterator[np.ndarray]:
    """The kinds of row, then whatever else could innocently explain this slice."""
    yield scored.kinds
    inputs = [(scored.facets[column], level) for column, level in conditions if scored.facets[column].role == "input"]
    if inputs:
        yield scored.margins
    # A boundary that no additive model can draw still runs through the middle of some column.
    if scored.predictions.confidence is not None and any(0 < level < facet.ranges - 1 for facet, level in inputs):
        yield contrasts.tenths(scored.predictions.confidence)


def _search(scored: _Scored, result: Result) -> list[str]:
    if not scored.columns("domain", "metadata", "input"):
        return []
    scorer, error = scored.study.scorer, contrasts.ERRORS[scored.task]
    table: list[list[Cell]] = []
    taken, warned = np.zeros(len(scored.rows), bool), []
    for weak in sorted(
        _confirmed(scored), key=lambda weak: (not weak.unexplained, weak.excess.margin() - weak.excess.value)
    ):
        inside = slices.members(scored.codes, weak.conditions)
        if taken[inside].mean() >= 0.5:
            continue
        taken |= inside
        said, where, figure = scored.describe(weak.conditions), scored.where(weak.conditions), scored.score(weak.rows)
        result.measure(f"{scorer.name}_weak_slice", figure, len(weak.rows), **where)
        result.measure("excess_error", weak.excess.estimate(), len(weak.rows), **where)
        opening = "On rows that had no part in finding this" if weak.searched else "There"
        message = (
            f"{scored.name} is weak where {said} ({inside.mean():.0%} of rows). {opening}, its {error} is "
            f"{number(scored.errors[weak.rows].mean())}, against "
            f"{number(scored.errors[weak.rest].mean())} elsewhere. "
        ) + (
            "Check those rows' labels and inputs, train on more like them, or send them for review."
            if weak.unexplained
            else "Nearness to a decision boundary could explain it. If those rows should be easy, check them."
        )
        result.find("weak-subgroup", "warning" if weak.unexplained else "info", message, **where)
        shown = figure if math.isfinite(figure.value) else None
        table.append(
            [said.replace("`", ""), len(weak.rows), shown, weak.excess.estimate(), "no" if weak.unexplained else "yes"]
        )
        warned += [said] * weak.unexplained
    if table:
        columns = ["Slice", "Rows that confirm it", scorer.heading, f"Excess {error}", "May be a boundary"]
        result.exhibits.append(Table(f"{about(scored.study, scored.name)}Weak slices", columns, table))
    if warned:
        return [f"It is confirmed weak where {warned[0]}."]
    return ["A decision boundary could explain its only weak slices." if table else "No weak slice is confirmed."]


CHECK = Check("subgroups", "distributions", needs, run)
