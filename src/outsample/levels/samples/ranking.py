"""Part of the `score` check: several models against each other."""

import numpy as np

from outsample.exhibits import Table
from outsample.learn.scoring import Scoring
from outsample.results import Result
from outsample.study import Study


def _is_published(scoring: Scoring) -> bool:
    head = scoring.view.model.card.head
    return head is not None and head.general


def rank(study: Study, result: Result) -> None:
    """Each model against the best, on the rows that all of them are scored on."""
    scorer = study.scorer
    scorings = [study.scoring(model) for model in study.models]
    if any(scoring.invented for scoring in scorings):
        # Those rows were held out from what outsample fitted, but perhaps not from a model that came fitted.
        scorings = [scoring for scoring in scorings if scoring.invented or _is_published(scoring)]
        if len(scorings) < len(study.models):
            result.notes.append("Models that came fitted are not ranked: they may have been trained on these rows.")
    shared = scorings[0].rows
    for scoring in scorings:
        shared = np.intersect1d(shared, scoring.rows)
    if not len(shared) or len(scorings) < 2:
        return
    y, units = study.samples.targets.y[shared], study.samples.units.take(shared)
    answers = {
        s.view.model.name: s.predictions.take(np.intersect1d(shared, s.rows, return_indices=True)[2]) for s in scorings
    }
    best, *others = sorted(answers, key=lambda name: -scorer.sign * scorer(y, answers[name]))
    rows: list[list] = [[best, scorer(y, answers[best]), None]]
    for name in others:
        lead = scorer.advantage(y, answers[name], answers[best], units)
        difference = (lead if scorer.sign > 0 else -lead).estimate()
        result.measure(f"{scorer.name}_difference", difference, len(y), model=name, versus=best)
        rows.append([name, scorer(y, answers[name]), difference])
    caption = f"On the {len(y):,} rows that every model is scored on. An interval that includes 0 shows no difference."
    result.exhibits.insert(
        1, Table("Ranking", ["Model", scorer.title, "Paired difference from the best"], rows, caption)
    )
