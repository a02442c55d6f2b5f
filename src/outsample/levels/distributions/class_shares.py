"""The part of the `shift` check that asks whether the classes have become more or less common."""

import numpy as np

from outsample.exhibits import Cell, Estimate, Table, number
from outsample.levels.check import about
from outsample.levels.distributions.evidence import Evidence
from outsample.results import Result, of_class
from outsample.stats import intervals
from outsample.stats.forecast import Judge
from outsample.stats.intervals import Spread, Units
from outsample.study import Study

NOTABLE_SHARE = 0.1  # of all rows, that would have to change class
NOTABLE_RATIO = 2.0  # for the positive class, which matters however rare it is
MOST_SHOWN = 50


def describe(study: Study, name: str, found: Evidence, judged: Judge, result: Result) -> None:
    assert study.target
    target, classes, y = study.target.samples, study.samples.targets.classes, study.samples.targets.y[found.held_out]
    codes, labelled = np.unique(y), np.flatnonzero(target.targets.labelled)
    before = np.bincount(y, minlength=len(classes)) / len(y)
    # Correcting for new shares is right only as far as they are what changed.
    trust = 1.0 if not judged.shift else judged.explained
    corrected = judged.readings["new-shares"].new.mean(axis=0)
    after = trust * corrected + (1 - trust) * judged.blend.mean(axis=0)
    alpha, table, moved, seen = study.alpha / (4 * len(codes)), [], False, False
    for code in codes:
        old, new = (side[:, code] for side in judged.readings["calibrated"])
        change = _change(old, new, found.old.units, found.new.units)
        moved |= abs(change.value) > change.margin(alpha)
        # A judge that separates the class poorly shows only part of a change, and noise grows with the correction.
        reach = old[y == code].mean() - old[y != code].mean() if len(codes) > 1 else 1.0
        margin = change.margin() / max(reach, 0.05) + abs(corrected[code] - new.mean()) * (1 - trust)
        margin += judged.shift * (judged.doubt + 0.1 * after[code] + abs(after[code] - before[code]))
        estimate = Estimate(after[code], max(after[code] - margin, 0), min(after[code] + margin, 1))
        where = {"model": name, **of_class(classes[code])}
        result.measure("class_share_estimate", estimate, len(new), **where)
        threshold = _threshold(study.rule.threshold or 0.5, float(before[code]), estimate.value)
        result.measure("corrected_threshold", threshold, len(new), **where)
        row: list[Cell] = [classes[code], float(before[code]), estimate, threshold]
        if len(labelled):
            hits, units = target.targets.y[labelled] == code, target.units.take(labelled)
            row.append(share := intervals.share(hits, units))
            result.measure("class_share", share, len(hits), split="target", **where)
            change = _change(y == code, hits, found.old.units, units)
            seen |= abs(change.value) > change.margin(alpha)
        table.append(row)
    order = np.argsort(-np.abs(after - before)[codes], kind="stable")[:MOST_SHOWN]
    headings = ["Class", "Held-out rows", "Target, estimated", "Corrected threshold", "Target, measured"]
    caption = "A class's probability at the corrected threshold means what it meant at the usual one before."
    rows = [table[place] for place in order]
    result.exhibits.append(
        Table(f"{about(study, name)}Class shares", headings[: len(rows[0])], rows, caption, not moved)
    )

    complete = len(labelled) >= 0.9 * len(target)
    if complete:
        after = np.bincount(target.targets.y[labelled], minlength=len(classes)) / len(labelled)
    if seen if complete else moved:
        _judge(study, name, before, after, "is" if complete else "is estimated at", complete or trust > 0.5, result)


def _change(old: np.ndarray, new: np.ndarray, old_units: Units, new_units: Units) -> Spread:
    """A few rows may hold none of a rare class and so show no spread, which the spread of all rows makes up for."""
    change = intervals.mean(new, new_units) - intervals.mean(old, old_units)
    pooled = np.sqrt(np.var(np.concatenate([old, new])) * (1 / len(old) + 1 / len(new)))
    return Spread(change.value, float(np.maximum(change.error, pooled)), change.units)


def _threshold(usual: float, before: float, after: float) -> float:
    """The model's probability that is `usual` once corrected for the class's new share."""
    before, after = np.clip([before, after], 1e-4, 1 - 1e-4)
    ratio = after / (1 - after) * (1 - before) / before
    return float(usual / (usual + (1 - usual) * ratio))


def _judge(
    study: Study, name: str, before: np.ndarray, after: np.ndarray, verb: str, sure: bool, result: Result
) -> None:
    positive = study.scorer.positive
    code = int(np.abs(after - before).argmax()) if positive is None else positive
    low, high = sorted([before[code], after[code]])
    if np.abs(after - before).sum() / 2 < NOTABLE_SHARE and (positive is None or high < NOTABLE_RATIO * low):
        return
    usual = study.rule.threshold or 0.5
    advice = (
        f"Calling it from a probability of {number(_threshold(usual, before[code], after[code]))} in place of "
        f"{usual:g} allows for that, with no retraining."
        if sure
        else "The inputs have changed in other ways too, which can mimic this. Label some rows to confirm it."
    )
    message = (
        f"For {name}, the share of {study.samples.targets.classes[code]!r} {verb} {after[code]:.1%} in the target, "
        f"against {before[code]:.1%} of held-out rows. {advice}"
    )
    result.find("label-shift", "warning" if sure else "info", message, model=name)
