"""Columns that tell too much: one that all but gives the target, and one that behaves like a group."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from outsample.data import labels
from outsample.data.columns import holds_lists
from outsample.data.features import as_numbers, is_number
from outsample.data.splits import Fold, stretches
from outsample.exhibits import number
from outsample.results import Result
from outsample.stats import telling
from outsample.stats.intervals import FEWEST_UNITS
from outsample.study import Study

MOST_ROWS, STRETCHES = 4000, 30
FEWEST_IN_CLASS, ENOUGH_IN_CLASS = 5, 20
MOST_SUSPECTS, MOST_LABELS, BINS = 5, 30, 64
# A column's skill runs from 0 at chance to 1 for a perfect answer.
WORTH_A_TREE, STRONG, NEARLY, GIVES_AWAY = 0.5, 0.8, 0.9, 0.95

FEWEST_VALUES = 15  # a column with fewer is a plain category, unless its name says otherwise
FEWEST_SHARED = 0.1  # of the held-out rows
# The share of the label's variance that only a row's own value explains.
GAIN_OF_NAMED, NOTABLE_GAIN, GAIN_OF_UNNAMED = 0.1, 0.3, 0.5
_SUBJECT = re.compile(
    r"(patient|subject|subj|participant|person|individual|speaker|writer|author|user|customer|client|student|animal"
    r"|donor|household|session|recording|video|lesion|slide|specimen)( ?(id|uid|no|nr|num|number|code|name))?|id"
)
_KEY = re.compile(r"(?!.*(label|class|categor|type)).* (id|uid|uuid)")


def balanced_sample(y: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """Some of `rows`, whose classes are `y`. Rare classes keep all theirs, and those too small to judge keep none."""
    order = np.random.default_rng(seed).permutation(len(rows))
    counts = np.bincount(y)
    place = pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy()
    most = max(MOST_ROWS // max(int(np.count_nonzero(counts)), 1), ENOUGH_IN_CLASS)
    return rows[np.sort(order[(place < most) & (counts[y[order]] >= FEWEST_IN_CLASS)])]


def trial_folds(study: Study, rows: np.ndarray) -> tuple[list[Fold], np.ndarray]:
    """Folds of positions in `rows`, and the clusters that they keep whole: groups, or else stretches of time."""
    constraints = study.samples.constraints(rows)
    options = [constraints.clusters, np.arange(len(rows))]
    if constraints.time is not None and not constraints.grouped:
        options.insert(0, stretches(constraints.time, [1.0] * STRETCHES))
    for clusters in options:
        folds = replace(constraints, clusters=clusters).folds(study.seed)
        if len(folds) > 2:
            break
    return folds, clusters


def feature_leaks(study: Study, result: Result, group: str | None) -> None:
    """`group` has been reported as a possible group, which accounts for what it tells."""
    samples, best = study.samples, dict[str, tuple[float, str]]()
    names = [name for name in samples.inputs.columns if name != group]
    problems = list(_problems(study)) if names else []
    for rows, y in problems:
        frame, guide = samples.inputs.features(rows), telling.responses(y)
        numbers = {name: as_numbers(frame[name]) for name in names}
        rough = {name: telling.explained(_bins(numbers[name], is_number(frame[name])), guide) for name in names}
        for name in sorted(rough, key=lambda name: -rough[name])[:MOST_SUSPECTS]:
            if rough[name] >= WORTH_A_TREE:
                found = _skill(study, rows, numbers[name], y, study.alpha / len(names) / len(problems))
                best[name] = max(best.get(name, found), found)

    # Where column after column would do, the task is simply easy.
    easy = sum(skill >= NEARLY for skill, _ in best.values()) >= np.clip(len(names) / 2, 2, MOST_SUSPECTS)
    for name, (skill, said) in sorted(best.items(), key=lambda item: -item[1][0]):
        if skill < STRONG:
            continue
        result.measure("feature_skill", skill, None, column=name)
        told = f"The column `{name}` alone {'all but gives' if skill >= GIVES_AWAY else 'predicts'}"
        advice = f"If it is not known yet when a prediction is needed, the score is not real: pass `--drop {name}`."
        received = _is_received(study, name)
        serious = received and skill >= GIVES_AWAY and not easy
        if not received:
            advice = "That matters only if the model was given it."
        result.find(
            "feature-leak", "warning" if serious else "info", f"{told} the target ({said}). {advice}", column=name
        )


def _problems(study: Study) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows with their target: classes from 0, or the ranks of numbers, which a few huge ones cannot sway."""
    targets, rows = study.samples.targets, study.rows_of(study.seen)
    if targets.task == "regression":
        rows = study.sample(rows, MOST_ROWS)
        yield rows, pd.Series(targets.y[rows]).rank(pct=True).to_numpy()
        return
    columns = targets.y.reshape(len(targets.y), -1).T
    for label in np.argsort(-columns.sum(axis=1), kind="stable")[:MOST_LABELS]:
        kept = balanced_sample(columns[label, rows].astype(int), rows, study.seed)
        classes, y = np.unique(columns[label, kept], return_inverse=True)
        if len(classes) > 1:
            yield kept, y


def _bins(numbers: np.ndarray, ordered: bool) -> np.ndarray:
    distinct, codes = np.unique(numbers, return_inverse=True)
    if not ordered or len(distinct) <= BINS:
        return codes
    # The lowest value stands for a missing one, if any is missing, and keeps a bin to itself.
    return np.unique(np.ceil(codes * min(BINS, len(codes) / 4) / len(distinct)), return_inverse=True)[1]


def _skill(study: Study, rows: np.ndarray, x: np.ndarray, y: np.ndarray, alpha: float) -> tuple[float, str]:
    """Out of fold, and in words. It is 0 unless it is significant."""
    folds, clusters = trial_folds(study, rows)
    expected = telling.out_of_fold(x[:, None], y, folds, study.seed)
    if y.dtype.kind == "f":
        skill, support = 1 - np.mean((y - expected[:, 0]) ** 2) / y.var(), len(y)
        said = f"R² {number(skill)} of its ranks, out of fold"
    else:
        counts = np.bincount(y)
        accuracy, chance = float(np.mean(np.bincount(y, expected.argmax(axis=1) == y) / counts)), 1 / len(counts)
        skill, support = (accuracy - chance) / (1 - chance), len(counts) ** 2 / (1 / counts).sum()
        said = f"balanced accuracy {number(accuracy)} out of fold, where chance gives {number(chance)}"
    # By chance alone, a skill has a standard error of at most one over the root of the independent rows.
    support /= telling.design_effects(telling.indicators(y), clusters).mean()
    sure = skill * math.sqrt(support) > -special.ndtri(alpha)
    return (float(skill) if sure else 0.0), said


def _is_received(study: Study, name: str) -> bool:
    """Whether some model is known to be given this input column. Stored results do not say what they came from."""
    samples = study.samples
    for model in study.models:
        if model.columns(samples.table):
            if study.options.get("input"):
                return True
        elif model.card.layers or name in getattr(model.features(samples, samples.everything[:1]), "columns", [name]):
            return True
    return False


class _Suspect(NamedTuple):
    serious: bool
    named: bool
    gain: float
    column: str
    values: int
    shared: float


def possible_group(study: Study, folds: list[Fold], result: Result) -> str | None:
    """Report the column that is most like a group, and give its name if that is a warning."""
    samples = study.samples
    names = dict.fromkeys([*samples.roles.get("id", ()), *samples.inputs.columns, *samples.metadata])
    names = {name: None for name in names if name in samples.table.frame}
    # Copies share every value, and would make a group of any column.
    rows = np.unique(samples.inputs.copy_keys(), return_index=True)[1]
    suspects = [found for name in names if (found := _as_group(study, name, rows, folds, study.alpha / len(names)))]
    if not suspects:
        return None
    serious, _, gain, name, values, shared = max(suspects)
    told = f", and a row's value explains {gain:.0%} of the label's variance" if gain >= GAIN_OF_NAMED else ""
    across = f" {shared:.0%} of the held-out rows share theirs with a training row." if folds else ""
    flag = name if re.fullmatch(r"\w+", name) else f"'{name}'"
    message = (
        f"The column `{name}` looks like a group, such as a patient: {values:,} of its values repeat{told}.{across} "
        f"If the model will meet new ones, the score may flatter it: pass `--group {flag}`."
    )
    result.find("possible-group", "warning" if serious else "info", message, column=name)
    return name if serious else None


def _as_group(study: Study, name: str, distinct: np.ndarray, folds: list[Fold], alpha: float) -> _Suspect | None:
    samples, column = study.samples, study.samples.column(name)
    if holds_lists(column) or (column.dtype.kind == "f" and (column.dropna() % 1 != 0).any()):
        return None
    subject, key = (bool(pattern.fullmatch(_words(name))) for pattern in (_SUBJECT, _KEY))
    every = pd.factorize(column, sort=True)[0] if is_number(column) else labels.codes(column)
    rows = distinct[every[distinct] >= 0]
    rows = rows[np.bincount(every[rows])[every[rows]] > 1]
    values, codes = np.unique(every[rows], return_inverse=True)
    if len(values) < (FEWEST_UNITS if subject else FEWEST_VALUES) or len(rows) < FEWEST_SHARED * len(distinct):
        return None
    y = samples.targets.y[rows]
    if samples.targets.task == "classification" and len(np.unique(y * len(values) + codes)) == len(np.unique(y)):
        return None  # the label decides it: another name for the class, or a coarser class
    shared = [np.isin(every[fold.test], every[fold.train]) & (every[fold.test] >= 0) for fold in folds]
    share = float(np.concatenate(shared).mean()) if folds else 1.0
    named = subject or key
    gain = telling.identity_gain(codes, telling.responses(y), ordered=is_number(column) and not named)
    sure = gain.above(0, alpha)
    if share < FEWEST_SHARED or not (subject or (sure and gain.value >= NOTABLE_GAIN)):
        return None
    if named:
        serious = gain.value >= GAIN_OF_NAMED
    else:
        serious = gain.value >= GAIN_OF_UNNAMED and _marks_other_inputs(study, name, rows, codes)
    # With no split there is no knowing whether any group is on both sides.
    return _Suspect(sure and serious and bool(folds), named, gain.value * sure, name, len(values), share)


def _marks_other_inputs(study: Study, name: str, rows: np.ndarray, codes: np.ndarray) -> bool:
    """A patient shows in the other measurements too. A category that merely matters does not."""
    inputs = study.samples.inputs
    if name not in inputs.columns:
        return False
    kept = study.sample(np.arange(len(rows)), 10 * MOST_ROWS)
    frame, codes = inputs.features(rows[kept]).drop(columns=name), pd.factorize(codes[kept])[0]
    others = (as_numbers(frame[other])[:, None] for other in frame if is_number(frame[other]))
    return any(telling.explained(codes, other) >= NOTABLE_GAIN for other in others)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
