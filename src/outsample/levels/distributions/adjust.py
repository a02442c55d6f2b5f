"""The part of `subgroups` that `--adjust` asks for: is a gap between groups still there with confounders held fixed?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from outsample.data import columns, facets, labels
from outsample.data.facets import FEW_VALUES, Facet
from outsample.data.features import is_number
from outsample.errors import InputError
from outsample.exhibits import Cell, Table, number
from outsample.results import Result, of_class
from outsample.stats import adjustment, contrasts
from outsample.stats.adjustment import FEWEST_ROWS, Gaps
from outsample.stats.intervals import Units
from outsample.study import Study

GOOD_OVERLAP, LEAST_OVERLAP = 0.9, 0.5  # below the second, an adjusted figure would be a guess, and none is given
MOST_ROWS = 20_000  # of each group
MOST_CONTRASTS = 12


@dataclass(frozen=True)
class _Contrast:
    facet: Facet
    level: int
    reference: int

    def __str__(self) -> str:
        return f"`{self.facet.column}` {self.facet.levels[self.level]} against {self.facet.levels[self.reference]}"

    @property
    def where(self) -> dict[str, Any]:
        names = self.facet.levels
        return {"column": self.facet.column, "value": names[self.level], "versus": names[self.reference]}


@dataclass(frozen=True)
class _Outcomes:
    metric: str
    rows: np.ndarray
    values: np.ndarray  # rows x outcomes
    about: list[tuple[str, dict[str, Any]]]  # each outcome's title and `where`


def confounders(study: Study) -> list[str]:
    samples = study.samples
    names = list(dict.fromkeys(columns.require(study.options.get("adjust"), samples.table.order)))
    for name in names:
        if name in samples.roles["label"]:
            raise InputError(f"--adjust cannot hold the label {name!r} fixed. Name what comes before it.")
        if facets.of_column(samples, name, study.sample(samples.everything, MOST_ROWS)) is None:
            raise InputError(
                f"--adjust takes numbers, or up to {facets.MOST_VALUES} categories, and {name!r} is neither."
            )
    if names and not _contrasts(study, names):
        raise InputError(
            f"--adjust compares groups of at least {FEWEST_ROWS} rows. Pass --domain with a column of at most "
            f"{FEW_VALUES} values that is not itself adjusted for."
        )
    return names


def _contrasts(study: Study, fixed: list[str]) -> list[_Contrast]:
    samples = study.samples

    def among(candidates: list[Facet | None]) -> list[_Contrast]:
        found = []
        for facet in candidates:
            if facet is None or facet.ranges or facet.column in fixed:
                continue
            counts = np.bincount(facet.codes[facet.codes >= 0], minlength=1)
            levels = np.flatnonzero(counts >= FEWEST_ROWS).tolist()
            flag = [labels.key(facet.levels[level]) for level in levels] in (
                ["0", "1"],
                ["false", "true"],
                ["no", "yes"],
            )
            reference = levels[0] if flag else int(counts.argmax())
            if len(levels) <= FEW_VALUES:
                found += [_Contrast(facet, level, reference) for level in levels if level != reference]
        return found

    named = [*samples.roles.get("domain", ()), *samples.roles.get("group", ())]
    chosen = among([facets.of_column(samples, name, samples.everything) for name in dict.fromkeys(named)])
    return chosen or among([*facets.facets(samples, samples.everything)])


def run(study: Study, result: Result) -> None:
    if not (names := confounders(study)):
        return
    found, outcomes = (
        _contrasts(study, names),
        [_labels(study), *(_errors(study, index) for index in range(len(study.models)))],
    )
    table: list[list[Cell]] = []
    sentences = [
        sentence
        for contrast in found[:MOST_CONTRASTS]
        for outcome in outcomes
        for sentence in _compare(study, names, contrast, outcome, len(found) == 1, table, result)
    ]
    result.summary += sentences[: 1 + len(study.models)] if len(found) == 1 else []
    if len(found) > 1:
        left = sum(finding.code == "adjusted-gap" for finding in result.findings)
        result.summary.append(f"With the confounders held fixed, {left} of {len(table)} gaps between groups remain.")
    heads = ["Groups", "Gap in", "Raw", "Matched", "Doubly robust", "Overlap"]
    result.exhibits.insert(0, Table(f"With {', '.join(names)} held fixed", heads, table))
    result.notes.append(
        "An adjusted gap is the first group's mean, less that of rows of the second with the same confounders. It is a "
        "cause's effect only if nothing else drives both group and outcome, and no column held fixed is an effect of "
        "the group."
        + f" Only the first {MOST_CONTRASTS} of {len(found)} pairs of groups are compared: pass `--domain` to choose."
        * (len(found) > MOST_CONTRASTS)
    )


def _labels(study: Study) -> _Outcomes:
    """The label itself: its value, or the share of the positive class, or of each of the commonest."""
    targets, rows = study.samples.targets, study.samples.everything
    if targets.task == "regression":
        return _Outcomes("label_gap", rows, targets.y[:, None], [(f"`{study.samples.roles['label'][0]}`", {})])
    single, positive = targets.task == "classification", study.scorer.positive
    counts = np.bincount(targets.y) if single else targets.y.sum(axis=0)
    codes = np.argsort(-counts, kind="stable")[:FEW_VALUES] if positive is None else np.array([positive])
    names = [targets.classes[code] for code in codes]
    about = [(f"the share of {name!r}", of_class(name) if positive is None else {}) for name in names]
    return _Outcomes("label_gap", rows, targets.y[:, None] == codes if single else targets.y[:, codes], about)


def _errors(study: Study, index: int) -> _Outcomes:
    scoring, task, name = study.scoring(study.models[index]), study.samples.targets.task, study.models[index].name
    errors = contrasts.row_errors(task, scoring.y, scoring.predictions.predicted)
    return _Outcomes(
        "error_gap", scoring.rows, errors[:, None], [(f"{name}'s {contrasts.ERRORS[task]}", {"model": name})]
    )


def _numbers(study: Study, names: list[str], rows: np.ndarray) -> np.ndarray:
    parts = []
    for name in names:
        column = facets.cells(study.samples, name, rows)
        assert column is not None
        if is_number(column):
            parts.append(column.to_numpy(np.float64, na_value=np.nan))
        else:
            codes = labels.codes(column)
            parts.append(codes[:, None] == np.unique(codes))
    return np.column_stack(parts).astype(np.float64)


def _compare(
    study: Study,
    names: list[str],
    contrast: _Contrast,
    outcomes: _Outcomes,
    alone: bool,
    table: list[list[Cell]],
    result: Result,
) -> list[str]:
    codes = contrast.facet.codes[outcomes.rows]
    sides = [study.sample(np.flatnonzero(codes == level), MOST_ROWS) for level in (contrast.level, contrast.reference)]
    if min(map(len, sides)) < FEWEST_ROWS:
        return [f"Too few rows of {contrast} are scored to compare {outcomes.about[0][0]}."]
    kept, count = np.concatenate(sides), len(sides[0])
    rows, treated = outcomes.rows[kept], np.arange(len(kept)) < count
    units = study.samples.units.take(rows)
    if [contrast.facet.column] == study.samples.roles.get("group"):  # the groups are the subject, not a sample of many
        units = Units(units.n, None, units.time)
    values, x = outcomes.values[kept].astype(np.float64), _numbers(study, names, rows)
    found, overlap = adjustment.adjust(values, treated, x, units, study.seed)

    places = [contrast.where, *[{}] * alone]
    whose = {key: value for key, value in outcomes.about[0][1].items() if key == "model"}
    for place in places:
        result.measure("overlap" if not whose else "overlap_scored", overlap, count, **place, **whose)
    if not whose and (overlap.high or overlap.value) < GOOD_OVERLAP:
        message = (
            f"For {contrast}, only {overlap.value:.0%} of the first group's rows have counterparts in the second, so "
            "an adjusted gap rests on extrapolation. Compare rows from the range that both share, or hold fewer "
            "columns fixed."
        )
        result.find("poor-overlap", "warning", message, **contrast.where)

    said, enough = [], overlap.value >= LEAST_OVERLAP
    for (title, where), gaps in zip(outcomes.about, found, strict=True):
        figures = [gap.estimate() for gap in (gaps if enough else gaps[:1])]
        for method, figure in zip(Gaps._fields, figures, strict=False):
            for place in places:
                result.measure(f"{outcomes.metric}_{method}", figure, len(rows), **place, **where)
        shown = [*figures, None, None][:3]
        table.append([str(contrast).replace("`", ""), title.replace("`", ""), *shown, overlap.value])
        after = f"and {figures[-1]} once adjusted" if enough else "and the groups overlap too little to adjust it"
        said.append(f"For {contrast}, the gap in {title} is {number(gaps.raw.value)}, {after}.")
        if enough and abs(gaps.doubly_robust.value) > gaps.doubly_robust.margin(study.alpha / 2):
            message = f"{said[-1]} The columns held fixed do not explain it: look for what else sets the groups apart."
            result.find("adjusted-gap", "info", message, **contrast.where, **where)
    return said
