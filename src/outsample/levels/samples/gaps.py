"""Part of the `score` check: the training and validation scores, and what their gap to the test score means."""

import math

import numpy as np

from outsample.data.splits import TEST, VALIDATION
from outsample.exhibits import Estimate, number
from outsample.learn.scoring import Scoring
from outsample.results import Result
from outsample.stats.intervals import Spread
from outsample.stats.scorer import perfect
from outsample.study import Study

# Sizes are on the metric's scale, where 1 is the whole range.
NOTABLE_GAP, LARGE_GAP = 0.05, 0.1
UNDERFIT = 0.25  # of the way from the baseline to a perfect score
MOST_TRAINING_ROWS = 2000


def gap_rows(study: Study, scoring: Scoring, rows: np.ndarray) -> np.ndarray:
    """Those of the training or validation rows that a gap is measured on."""
    rows = scoring.view.model.covers(study.samples, rows)
    return study.sample(rows, MOST_TRAINING_ROWS if scoring.own and scoring.view.precision else 10 * MOST_TRAINING_ROWS)


def measure(study: Study, scoring: Scoring, trivial: dict[str, float], result: Result) -> list[tuple[str, Estimate]]:
    """The scores on training and validation rows, and how far above the test score they are."""
    scorer, samples, name = study.scorer, study.samples, scoring.view.model.name
    held_out = scorer.spread(scoring.y, scoring.predictions, scoring.units)
    tested = samples.split[scoring.rows[0]] == TEST and not scoring.invented
    validation = scoring.pool[samples.split[scoring.pool] == VALIDATION] if tested else scoring.pool[:0]
    bars = []
    for split, rows, metric in (("train", scoring.folds[0].train, "gap"), ("validation", validation, "validation_gap")):
        if not len(rows := gap_rows(study, scoring, rows)):
            continue
        y, units = samples.targets.y[rows], samples.units.take(rows)
        predictions = scoring.predictors[0].predict(scoring.view, rows)
        score = scorer.estimate(y, predictions, units)
        gap = scorer.spread(y, predictions, units) - held_out
        result.measure(scorer.name, score, len(rows), model=name, split=split)
        result.measure(metric, gap.estimate(), len(rows), model=name)
        if math.isnan(score.value):
            continue
        bars.append(("training" if split == "train" else split, score))
        optimism = gap if scorer.sign > 0 else -gap
        said = (
            f"{scorer.title} is {number(score.value)} on its {bars[-1][0]} rows and {number(held_out.value)} on "
            "the held-out ones"
        )
        if split == "train":
            _judge_fit(study, scoring, optimism, score.value, next(iter(trivial.values())), said, result)
        elif optimism.value > NOTABLE_GAP * scorer.scale(scoring.y) and optimism.above(0, study.alpha):
            message = f"For {name}, {said}. Choices made on the validation rows flatter them: quote the test figure."
            result.find("selection-gap", "warning", message, model=name)
    return bars


def _judge_fit(
    study: Study, scoring: Scoring, optimism: Spread, trained: float, baseline: float, said: str, result: Result
) -> None:
    scorer, name, y = study.scorer, scoring.view.model.name, scoring.y
    learnt, scale = scorer.sign * (trained - baseline), scorer.scale(y)
    if optimism.value > NOTABLE_GAP * scale and optimism.above(0, study.alpha):
        # Forests and boosting fit their training rows far better than new ones, and are sound all the same.
        ours = scoring.own is None and scoring.learner is not None and scoring.learner.is_default
        serious = not ours and optimism.value > max(LARGE_GAP * scale, learnt / 2)
        advice = "Most of what it learnt does not carry over. " if serious else ""
        message = f"For {name}, {said}. {advice}More rows or stronger regularisation would narrow the gap."
        result.find("overfit", "warning" if serious else "info", message, model=name)
    room = scorer.sign * (scorer(y, perfect(scorer.task, y, len(study.samples.targets.classes))) - baseline)
    if learnt < UNDERFIT * room:
        message = (
            f"For {name}, {said}, against {number(baseline)} for a constant answer. It fits even its training rows "
            "poorly: try a larger model, longer training or more telling inputs."
        )
        result.find("underfit", "info", message, model=name)
