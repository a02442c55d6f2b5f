"""`population`: do the scored rows stand for those the model will meet, and what is the score on those?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from outsample.data import columns, strata
from outsample.data.features import is_number
from outsample.data.population import Population, described
from outsample.data.strata import Strata
from outsample.exhibits import Cell, Intervals, Table, number
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.results import Result
from outsample.stats import weighting
from outsample.stats.intervals import Units
from outsample.study import Study

# As shares of the whole: what must be misplaced between strata, or have no row at all, for a warning.
MISPLACED, ABSENT = 0.05, 0.01
LOST_SHIFT, LOST_SHARE = 0.02, 0.2  # how far left-out rows must move the mix, or how much of one stratum they must be
LEAST_COVERED, MOST_UNMET = 0.5, 0.02
ROWS_PER_CELL, MOST_CROSSED = 10, 4
MOST_FINDINGS, MOST_SHOWN = 3, 200


@dataclass(frozen=True)
class Contrast:
    """Our rows against others, stratum by stratum."""

    cut: Strata
    ours: np.ndarray
    theirs: np.ndarray
    differs: np.ndarray

    @staticmethod
    def of(cut: Strata, units: Units, weights: np.ndarray, counted: bool, alpha: float) -> "Contrast":
        ours = np.bincount(cut.ours, minlength=len(cut.names)) / len(cut.ours)
        theirs = np.bincount(cut.theirs, weights, len(cut.names)) / weights.sum()
        differs = weighting.differing(cut.ours, units, theirs * weighting.effective_size(weights), counted, alpha)
        return Contrast(cut, ours, theirs, differs)

    @property
    def misplaced(self) -> float:
        gaps = (self.theirs - self.ours)[self.differs]
        return float(max(gaps.clip(0).sum(), (-gaps).clip(0).sum()))

    @property
    def absent(self) -> float:
        return float(self.theirs[self.differs & (self.ours == 0)].sum())

    @property
    def worst(self) -> int:
        """The stratum to name: one with no row if there is any, else the one that is shortest of rows."""
        gaps = self.theirs - self.ours
        return int(np.lexsort((np.abs(gaps), gaps > 0, self.ours == 0, self.differs))[-1])


def needs(study: Study) -> str | None:
    if study.population:
        return needs_scored_rows(study)
    if study.screened.unreadable.any() or study.screened.unlabelled.any():
        return None
    return "Pass `--population FILE`: rows like those that the model will meet, or their known shares."


def run(study: Study) -> Result:
    result = Result("population")
    masks = {"unreadable": study.screened.unreadable, "unlabelled": study.screened.unlabelled}
    masks = {why: mask for why, mask in masks.items() if mask.any()}
    alpha = study.alpha / (len(masks) + bool(study.population))
    if study.population:
        _representation(study, alpha, result)
        for model in study.models:
            _reweigh(study, study.scoring(model), result)
        result.notes.append(f"The population is read as {'; '.join(part.read_as for part in study.population)}.")
        result.notes.append(
            "Weighting mends only what these columns capture: within a stratum, the scored rows must be like the "
            "population's. The interval takes the population's shares as exact."
        )
    for why, mask in masks.items():
        _left_out(study, why, np.flatnonzero(mask), alpha, result)
    return result


def _cuts(study: Study, part: Population, rows: np.ndarray) -> tuple[list[Strata], Strata | None]:
    """The strata of each column, and their combinations where the rows are enough to fill them."""
    cuts = [strata.stratify(n, described(study.samples, n, rows), part.frame[n], part.weights) for n in part.frame]
    if len(cuts) == 1 or (len(cuts) > MOST_CROSSED and part.counted):
        return cuts, None
    joint = strata.crossed(cuts)
    return cuts, joint if len(np.unique(joint.theirs)) <= max(len(rows) / ROWS_PER_CELL, ROWS_PER_CELL) else None


def _representation(study: Study, alpha: float, result: Result) -> None:
    scoring = study.scoring(study.models[0])
    rows = scoring.pool if scoring.invented else scoring.rows  # a split of our own has the mix of all the rows
    pairs: list[tuple[Strata, Population]] = []
    for part in study.population:
        cuts, joint = _cuts(study, part, rows)
        pairs += [(cut, part) for cut in [*cuts, *filter(None, [joint])]]
    units = study.samples.units.take(rows)
    contrasts = [Contrast.of(cut, units, part.weights, part.counted, alpha / len(pairs)) for cut, part in pairs]
    contrasts.sort(key=lambda one: -one.misplaced - one.absent)

    table: list[list[Cell]] = []
    for one in contrasts:
        for code in np.flatnonzero(one.ours + one.theirs).tolist():
            ours, theirs = float(one.ours[code]), float(one.theirs[code])
            where = {"column": one.cut.column, "stratum": one.cut.names[code]}
            result.measure("sample_share", ours, len(rows), **where)  # type: ignore[arg-type]
            result.measure("population_share", theirs, None, **where)  # type: ignore[arg-type]
            standing = "over-represented" if ours > theirs else "under-represented"
            table.append([*where.values(), ours, theirs, standing * bool(one.differs[code]) if ours else "no rows"])
    titles = ["Column", "Stratum", "Share of the rows", "Share of the population", "Standing"]
    caption = "A stratum is called over- or under-represented only where chance does not explain the difference."
    result.exhibits.append(Table("Each stratum", titles, table[:MOST_SHOWN], caption, folded=len(table) > 25))

    skewed = [one for one in contrasts if one.misplaced >= MISPLACED or one.absent >= ABSENT]
    single = [one for one in skewed if any(one.cut.column in part.frame for part in study.population)]
    # Combinations are named only for what their columns, one by one, do not show.
    named = [one for one in skewed if any(one is other for other in single) or not single or one.absent >= ABSENT]
    for one in named[:MOST_FINDINGS]:
        code = one.worst
        held = f"{one.ours[code]:.1%} of the rows" if one.ours[code] else "has no row"
        advice = (
            f"Nothing is known of the {one.absent:.1%} of the population that has no row: collect some."
            if one.absent
            else "The plain score need not hold for the population: go by a reweighted one, or collect more such rows."
        )
        message = (
            f"The rows differ from the population in `{one.cut.column}`: {one.cut.names[code]!r} is "
            f"{one.theirs[code]:.1%} of the population but {held}. {advice}"
        )
        result.find("unrepresentative", "warning", message, column=one.cut.column)
    if named:
        more = f" and {len(named) - MOST_FINDINGS} more" * (len(named) > MOST_FINDINGS)
        shown = ", ".join(f"`{one.cut.column}`" for one in named[:MOST_FINDINGS])
        result.summary.append(f"The rows differ from the population in {shown}{more}.")
    else:
        result.summary.append("The rows show no clear difference from the population.")


def _reweigh(study: Study, scoring: Scoring, result: Result) -> None:
    scorer, name, y = study.scorer, scoring.view.model.name, scoring.y
    margins, uncovered = [], 0.0
    for part in study.population:
        cuts, joint = _cuts(study, part, scoring.rows)
        cuts = [joint] if joint else cuts
        covered = part.weights * np.all([np.isin(cut.theirs, cut.ours) for cut in cuts], axis=0)
        uncovered = max(uncovered, 1 - covered.sum() / part.weights.sum())
        margins += [(cut.ours, np.bincount(cut.theirs, covered, len(cut.names)) / (covered.sum() or 1)) for cut in cuts]
    result.measure("uncovered_share", uncovered, len(y), model=name)
    weights, unmet = weighting.rake(margins)
    if uncovered > 1 - LEAST_COVERED or unmet > MOST_UNMET or not weights.any():
        why = (
            f"{uncovered:.0%} of the population lies in strata with no scored row"
            if uncovered > 1 - LEAST_COVERED
            else "no weighting of the scored rows matches the population in all its columns"
        )
        result.summary.append(f"{about(study, name)}There is no reweighted score: {why}.")
        return
    score = weighting.weighted(scorer, y, scoring.predictions, scoring.units, weights)
    plain, size = scorer.estimate(y, scoring.predictions, scoring.units), weighting.effective_size(weights)
    result.measure(f"{scorer.name}_reweighted", score, len(y), model=name)
    result.measure("effective_sample_size", size, len(y), model=name)
    if np.isnan(score.value):
        result.summary.append(f"{about(study, name)}Reweighted, {scorer.title} is undefined.")
        return
    blind = f" It says nothing of the {uncovered:.1%} of the population in strata with no scored row."
    result.summary.append(
        f"{about(study, name)}Reweighted, {scorer.title} is {score} rather than {number(plain.value)}, with the "
        f"weight of {size:,.0f} of the {len(y):,} rows.{blind * bool(uncovered >= 0.0005)}"
    )
    bars = [("as scored", plain), ("reweighted", score)]
    result.exhibits.insert(0, Intervals(f"{about(study, name)}{scorer.heading} on the population", scorer.title, bars))


def _descriptions(study: Study, why: str) -> dict[str, pd.Series]:
    """Whatever is known of every loaded row."""
    loaded = study.screened.loaded
    names = [*loaded.inputs.columns, *loaded.metadata, *loaded.roles.get("domain", ())]
    names += loaded.roles["label"] if why == "unreadable" and loaded.targets.labelled.all() else []
    found = {
        name: described(loaded, name, loaded.everything)
        for name in names
        if not columns.holds_lists(loaded.table.frame[name])
    }
    if why == "unlabelled" and not found:
        for source, frame in loaded.inputs.traits().items():
            found |= {f"{source} ({name})": frame[name] for name in frame if is_number(frame[name])}
    return {
        name: column
        for name, column in found.items()
        if column.nunique(dropna=False) > 1 and ([name] == loaded.roles["label"] or not strata.names_rows(column))
    }


def _left_out(study: Study, why: str, lost: np.ndarray, alpha: float, result: Result) -> None:
    kept, known, ones = study.samples.origin, _descriptions(study, why), np.ones(len(lost))
    rows = f"The {len(lost):,} {why} rows" if len(lost) > 1 else f"The {why} row"
    if not known:
        result.summary.append(f"{rows} cannot be compared with the rest: no other column describes them.")
        return
    cuts = [strata.stratify(name, column.take(kept), column.take(lost), ones) for name, column in known.items()]
    contrasts = [Contrast.of(cut, study.samples.units, ones, True, alpha / len(cuts)) for cut in cuts]
    one, share = max(contrasts, key=lambda one: one.misplaced), len(lost) / (len(lost) + len(kept))
    result.measure("left_out_difference", one.misplaced, len(lost), rows=why)
    if one.misplaced < MISPLACED:
        result.summary.append(f"{rows} show{'s' * (len(lost) == 1)} no clear difference from the rest.")
        return
    code = one.worst
    gone = share * one.theirs[code] / (share * one.theirs[code] + (1 - share) * one.ours[code])
    grave = share * one.misplaced >= LOST_SHIFT or (gone >= LOST_SHARE and one.theirs[code] > one.ours[code])
    result.summary.append(f"{rows} differ from the rest in `{one.cut.column}`.")
    message = (
        f"{result.summary[-1][:-1]}: {one.cut.names[code]!r} is {one.theirs[code]:.1%} of them and "
        f"{one.ours[code]:.1%} of the rest. The score speaks less for such rows: "
        f"{'mend' if why == 'unreadable' else 'label'} some of them."
    )
    result.find("unrepresentative", "warning" if grave else "info", message, column=one.cut.column, rows=why)


CHECK = Check("population", "samples", needs, run)
