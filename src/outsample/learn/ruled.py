"""Answers that keep to the user's rules."""

from dataclasses import replace

import numpy as np
from scipy import special

from outsample.data.rules import Rules
from outsample.learn import answers
from outsample.learn.answers import Answers

# The odds on a forbidden class are cut by this, not to nothing. Otherwise a rule that is wrong for a row would turn a
# class that the model all but rules out into a certainty.
EXCEPTIONS = 0.01


def costs(scores: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Of deciding each of several labels the other way: how far its log-odds, or its margin, is from the threshold."""
    if scores.min(initial=0) >= 0 and scores.max(initial=1) <= 1 + 1e-6:
        scores = special.logit(scores.clip(1e-9, 1 - 1e-9)) - special.logit(threshold or 0.5)
    return np.abs(scores) + 1e-4  # so that no label is changed for nothing


def obeying(found: Answers, rules: Rules, rows: np.ndarray) -> Answers:
    """The confidence becomes the chance of the class given the rules. A row with no allowed answer is strange."""
    scores = found.scores
    assert scores is not None
    several = found.predicted.ndim > 1
    predicted = rules.obeyed(rows, found.predicted, costs(scores) if several else scores)
    found = replace(found, predicted=predicted, strange=found.strange | rules.broken(rows, predicted).any(axis=0))
    if several or found.chances is None:
        return found
    allowed = rules.allowed(rows)
    allowed |= ~allowed.any(axis=1, keepdims=True)
    scores, chances = np.where(allowed, scores + 1e-300, 0), found.chances * np.where(allowed, 1, EXCEPTIONS)
    confidence = chances[np.arange(len(rows)), predicted] / np.maximum(chances.sum(axis=1), 1e-300)
    return replace(found, confidence=confidence, close=answers.too_close(scores))
