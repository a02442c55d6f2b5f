"""The checks, by level. A new one is a file that defines `CHECK`, and a line here."""

from outsample.levels.distributions import background, corruptions, shift, subgroups
from outsample.levels.domains import domains, drift
from outsample.levels.modalities import cross_modal
from outsample.levels.samples import capacity, cross_validation, leaks, population, score, shortcuts
from outsample.levels.scopes import concepts, invariance
from outsample.levels.tasks import checkpoints, few_shot, incremental, unseen

CHECKS = (
    score.CHECK,
    leaks.CHECK,
    shortcuts.CHECK,
    cross_validation.CHECK,
    capacity.CHECK,
    population.CHECK,
    corruptions.CHECK,
    background.CHECK,
    subgroups.CHECK,
    shift.CHECK,
    domains.CHECK,
    drift.CHECK,
    unseen.CHECK,
    few_shot.CHECK,
    incremental.CHECK,
    checkpoints.CHECK,
    cross_modal.CHECK,
    invariance.CHECK,
    concepts.CHECK,
)
