"""The checks, by level. A new one is a file that defines `CHECK`, and a line here."""

from outsample.levels.samples import capacity, cross_validation, leaks, population, score, shortcuts
from outsample.levels.tasks import checkpoints, unseen

CHECKS = (
    score.CHECK,
    leaks.CHECK,
    shortcuts.CHECK,
    cross_validation.CHECK,
    capacity.CHECK,
    population.CHECK,
    unseen.CHECK,
    checkpoints.CHECK,
)
