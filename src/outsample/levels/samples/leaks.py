"""`leaks`: whether the test rows are new, and what the score is on those that are."""

import math

import numpy as np
import pandas as pd
from scipy import special

from outsample.data.duplicates import Duplicates
from outsample.data.kind import Pairs
from outsample.data.splits import TEST, TRAIN, VALIDATION, Fold
from outsample.exhibits import Estimate, Gallery, Intervals, number
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.levels.samples import telltales
from outsample.models.base import Model
from outsample.results import Result, Severity
from outsample.stats import intervals
from outsample.study import Study

NEAR_FALSE_ALARMS = 0.003  # the share of rows that the near-copy test may flag wrongly
LARGE_SHARE = 0.01
EARLY_SHARE = 0.05
DIFFERENT_NUMBERS = 0.25  # in standard deviations of the target
MOST_SHOWN = 20
_FIX = "`outsample split` writes a split without this leak."


def run(study: Study) -> Result:
    result, samples = Result("leaks"), study.samples
    folds, models = _division(study)
    duplicates = Duplicates(samples.inputs, folds)
    leaked = duplicates.leaked()
    result.files["leaks.csv"] = pd.DataFrame(
        {
            "id": samples.ids[leaked.row],
            "other_id": samples.ids[leaked.other],
            "kind": np.where(duplicates.exact(leaked), "exact", "near"),
            "score": leaked.score.round(4),
        }
    )
    if folds:
        _across(study, folds, models, duplicates, leaked, result)
    else:
        result.summary.append("No training rows are given, so only the columns and the labels of copies are checked.")
    _label_conflicts(study, duplicates, result)
    group = telltales.possible_group(study, folds, result) if samples.group is None else None
    telltales.feature_leaks(study, result, group)
    if columns := [f"`{f.where['column']}`" for f in result.findings if f.severity != "info" and "column" in f.where]:
        result.summary[0] += f" The score may rest on {' and '.join(columns)}."
    return result


def _division(study: Study) -> tuple[list[Fold], list[Model]]:
    """The folds to look across, with validation rows on the training side, and the models that they score."""
    samples, scorings = study.samples, [study.scoring(model) for model in study.models]
    if len(samples.rows(TEST)):
        given = Fold(samples.rows(TRAIN, VALIDATION), samples.rows(TEST))
    else:
        given = Fold(samples.rows(TRAIN), samples.rows(VALIDATION))
    invented = [scoring for scoring in scorings if scoring.invented and scoring.folds]
    if len(given.train) and len(given.test) and len(invented) < len(scorings):
        return [given], [scoring.view.model for scoring in scorings if scoring.folds and not scoring.invented]
    return invented[0].folds if invented else [], [scoring.view.model for scoring in invented]


def _across(
    study: Study, folds: list[Fold], models: list[Model], duplicates: Duplicates, leaked: Pairs, result: Result
) -> None:
    samples, tested = study.samples, np.concatenate([fold.test for fold in folds])
    units, count = samples.units.take(tested), len(leaked.row)
    invented = bool(models) and study.scoring(models[0]).invented
    side = "training or validation" if not invented and VALIDATION in samples.split[folds[0].train] else "training"
    result.measure("leaked_share", intervals.share(np.isin(tested, leaked.row), units), len(tested))
    if count:
        exact = int(duplicates.exact(leaked).sum())
        said = f"{_of(count, len(tested), 'has', 'have')} a copy among the {side} rows"
        said += f" ({exact:,} exact, {count - exact:,} near)."
        result.exhibits.append(_gallery(study, "Held-out rows and their copies", leaked, duplicates))
    else:
        said = f"None of the {len(tested):,} held-out rows has a copy among the {side} rows."
    clean = _scores_without(study, models, leaked.row, "copies", result)
    faults = [f"{count:,} {'has' if count == 1 else 'have'} a copy"] * bool(count)
    if count:
        severity = _severity(study, leaked, len(tested))
        advice = "So few may be mere look-alikes: see the pairs." if severity == "info" else _FIX
        message = " ".join(filter(None, [said, clean, advice]))
        result.find("leak", severity, message, examples=map(str, samples.ids[leaked.row[:10]]))

    if samples.group is not None:
        group, name = samples.group, ", ".join(samples.roles["group"])
        shared = np.concatenate([test[np.isin(group[test], group[train])] for train, test in folds])
        result.measure("group_leaked_share", len(shared) / len(tested), len(tested))
        if len(shared):
            faults.append(f"{len(shared):,} {'has its' if len(shared) == 1 else 'have their'} `{name}`")
            told = f"{_of(len(shared), len(tested), 'shares its', 'share their')} `{name}` with a {side} row."
            clean = _scores_without(study, models, np.union1d(shared, leaked.row), "groups", result)
            severity = "error" if len(shared) >= LARGE_SHARE * len(tested) else "warning"
            examples = map(str, samples.ids[shared[:10]])
            result.find("group-leak", severity, " ".join(filter(None, [told, clean, _FIX])), examples=examples)
    if faults:
        said = f"Of {len(tested):,} held-out rows, {' and '.join(faults)} among the {side} rows."
    result.summary.append(f"{said} {clean}".strip())
    if samples.time is not None and not invented:
        _time_leak(study, samples.time, folds[0], side, result)
    result.notes.append(
        "A score without leaked rows comes from the same fitted model. The rows that remain may be harder or easier "
        "for other reasons too."
    )
    if invented:
        result.notes.append("The split is outsample's own, made without looking for near copies.")


def _of(count: int, total: int, singular: str, plural: str) -> str:
    share = "All" if count == total else f"{count:,} of the"
    return f"{share} {total:,} held-out rows {singular if count == 1 else plural}"


def _severity(study: Study, pairs: Pairs, rows: int) -> Severity:
    """Identical content is a fact. Near copies count when there are more than the test's own mistakes explain."""
    count, certain = len(pairs.row), int((pairs.score >= 1).sum())
    many = special.bdtrc(min(count, rows) - 1, rows, NEAR_FALSE_ALARMS) < study.alpha
    if (count if many else certain) >= LARGE_SHARE * rows:
        return "error"
    return "warning" if many or certain else "info"


def _scores_without(study: Study, models: list[Model], leaked: np.ndarray, what: str, result: Result) -> str:
    """Record each model's score on the rows that did not leak, and say it."""
    scorer, sentences, bars = study.scorer, [], list[tuple[str, Estimate]]()
    for model in models:
        scoring, opening = study.scoring(model), about(study, model.name)
        kept = np.flatnonzero(~np.isin(scoring.rows, leaked))
        if not len(kept):
            sentences.append(f"{opening}No scored row is left without them, so the score says nothing of new ones.")
            continue
        clean = scorer.estimate(scoring.y[kept], scoring.predictions.take(kept), scoring.units.take(kept))
        where: dict = {} if what == "copies" else {"without": what}
        result.measure(f"{scorer.name}_clean", clean, len(kept), model=model.name, **where)
        if len(kept) < len(scoring.rows) and math.isfinite(clean.value):
            whole = scorer.estimate(scoring.y, scoring.predictions, scoring.units)
            sentences.append(f"{opening}Without them {scorer.title} is {clean}; with them, {number(whole.value)}.")
            bars += [(f"{opening}all held-out rows", whole), (f"{opening}without leaked {what}", clean)]
    if bars:
        result.exhibits.insert(0, Intervals(f"{scorer.heading} without leaked {what}", scorer.title, bars))
    return " ".join(sentences)


def _time_leak(study: Study, time: np.ndarray, fold: Fold, side: str, result: Result) -> None:
    # Rows of unseen classes are not scored, and are held out whatever their date.
    tested, trained = time[np.intersect1d(fold.test, study.rows_of(study.seen))], time[fold.train]
    if not len(tested):
        return
    early, late = tested < trained.max(), trained > tested.min()
    result.measure("time_leaked_share", float(early.mean()), len(tested))
    if early.any():
        message = (
            f"{_of(int(early.sum()), len(tested), 'is', 'are')} older than some {side} row, and {late.mean():.1%} of "
            "those rows are newer than the first held-out one. In use, the model will not have seen the future. "
            f"{_FIX}"
        )
        serious = early.mean() >= EARLY_SHARE and late.mean() >= LARGE_SHARE
        result.find("time-leak", "warning" if serious else "info", message)
        if serious:
            result.summary[-1] += " The split ignores time."


def _label_conflicts(study: Study, duplicates: Duplicates, result: Result) -> None:
    samples, y, pairs = study.samples, study.samples.targets.y, duplicates.pairs()
    if samples.targets.task == "regression":
        differ = np.abs(y[pairs.row] - y[pairs.other]) > DIFFERENT_NUMBERS * y.std()
    else:
        differ = (y[pairs.row] != y[pairs.other]).any(axis=tuple(range(1, y.ndim)))
    if not differ.any():
        return
    conflicts = Pairs(*(part[differ] for part in pairs))
    rows = np.union1d(conflicts.row, conflicts.other)
    result.measure("conflicting_rows", len(rows), len(samples))
    serious = len(rows) >= LARGE_SHARE * len(samples) and _severity(study, conflicts, len(samples)) != "info"
    message = (
        f"{len(rows):,} of the {len(samples):,} rows are copies of each other with different labels. No model can be "
        "right on both of a pair: correct the labels, or remove the rows."
    )
    result.find("label-conflict", "warning" if serious else "info", message, examples=map(str, samples.ids[rows[:10]]))
    result.exhibits.append(_gallery(study, "Copies with different labels", conflicts, duplicates))


def _gallery(study: Study, title: str, pairs: Pairs, duplicates: Duplicates) -> Gallery:
    """Pairs from the whole range of likeness, so that the reader can judge the doubtful ones too."""
    samples, order = study.samples, np.argsort(-pairs.score, kind="stable")
    shown = order[np.linspace(0, len(order) - 1, min(len(order), MOST_SHOWN)).round().astype(int)]
    rows = np.column_stack([pairs.row[shown], pairs.other[shown]]).ravel()
    examples, exact = samples.examples(rows), duplicates.exact(pairs)
    names = [
        name if isinstance(name, str) else number(name) for name in samples.targets.spelled(samples.targets.y[rows])
    ]
    strips = []
    for place, pair in enumerate(shown):
        both = slice(2 * place, 2 * place + 2)
        likeness = "exact" if exact[pair] else f"likeness {pairs.score[pair]:.2f}"
        strips.append((f"{' / '.join(dict.fromkeys(names[both]))}, {likeness}", examples[both]))
    return Gallery(title, strips, f"{len(shown)} of {len(order):,} pairs, from the most alike to the least.")


CHECK = Check("leaks", "samples", needs_scored_rows, run)
