"""The checks, by level. A new one is a file that defines `CHECK`, and a line here."""

from outsample.levels.samples import score
from outsample.levels.tasks import checkpoints, unseen

CHECKS = (
    score.CHECK,
    unseen.CHECK,
    checkpoints.CHECK,
)
