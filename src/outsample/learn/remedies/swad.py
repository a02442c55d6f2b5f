"""SWAD (Cha and others, 2021): the mean of every step's weights, from the bottom of the error's valley to its end."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import torch

from outsample.learn.objectives.base import Job, Shadow
from outsample.learn.remedies.base import Remedy

SLACK = 0.01  # of error, or a valley whose floor is zero would end at the first mistake


@dataclass
class Valley:
    first: int = 0  # the mean is of the weights after the steps from `first` to `last`, counted from 1
    last: int = 0
    floor: float = math.inf
    errors: float = 0.0  # their sum, over the evaluations that confirm the start
    confirmed: int = 0
    above: int = 0  # evaluations in a row that were out of the valley
    waiting: int = 0  # steps since `last`
    fresh: int = 0  # steps since the latest evaluation


class SWAD(Remedy):
    """The valley starts at the first evaluation that is the best of `settle` in a row. It ends, and training with it,
    before `patience` in a row whose error is over `tolerance` times that at the start.
    """

    name = "SWAD"

    def __init__(self, settle: int = 3, patience: int = 6, tolerance: float = 1.3) -> None:
        super().__init__()
        self.settle, self.patience = self.within("settle", settle, 1), self.within("patience", patience, 1)
        self.tolerance, self.valley = self.within("tolerance", tolerance, 1), Valley()

    def start(self, job: Job) -> None:
        super().start(job)
        statistics = [values for name, values in job.network.named_buffers() if "running_" in name]
        self.tracked = [*job.weights().values(), *statistics]
        # Three running means stand in for the paper's queue of checkpoints.
        self.mean, self.waiting, self.fresh = (Shadow(self.tracked) for _ in range(3))

    @torch.no_grad()
    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        self.valley.fresh += 1
        for mean, now in zip(self.fresh, self.tracked, strict=True):
            mean.lerp_(now, 1 / self.valley.fresh)

    def evaluated(self, done: int, score: float) -> bool:
        valley, error = self.valley, 0.0 if math.isnan(score) else 1 - score
        if not valley.fresh:
            return False
        if valley.confirmed < self.settle and error < valley.floor:
            # The steps before the first evaluation may be far from any valley: they include the start of training.
            self.mean.set(self.fresh if valley.confirmed else self.tracked)
            first = done - valley.fresh + 1 if valley.confirmed else done
            self.valley = Valley(first, done, floor=error, errors=error, confirmed=1)
            return False
        if valley.confirmed < self.settle:
            valley.errors, valley.confirmed = valley.errors + error, valley.confirmed + 1
        valley.waiting, valley.fresh = _join(self.waiting, valley.waiting, self.fresh, valley.fresh), 0
        if error > self.tolerance * valley.errors / valley.confirmed + SLACK:
            valley.above += 1
        else:
            _join(self.mean, valley.last - valley.first + 1, self.waiting, valley.waiting)
            valley.last, valley.waiting, valley.above = done, 0, 0
        return valley.above >= self.patience

    @torch.no_grad()
    def finish(self) -> bool:
        if self.valley.last == self.valley.first:  # the mean of one step, which `--select` has judged already
            return False
        for now, mean in zip(self.tracked, self.mean, strict=True):
            now.copy_(mean)
        return True

    def facts(self) -> list[tuple[str, str]]:
        first, last = self.valley.first, self.valley.last
        return [("Weights averaged", f"steps {first:,} to {last:,}" if last > first else "none: too few evaluations")]

    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor(list(asdict(self.valley).values()), dtype=torch.float64)

    def set_extra_state(self, state: Any) -> None:
        kinds = map(type, asdict(Valley()).values())
        self.valley = Valley(*(kind(value) for kind, value in zip(kinds, state.tolist(), strict=True)))


def _join(mean: Shadow, count: int, other: Shadow, more: int) -> int:
    for mine, theirs in zip(mean, other, strict=True):
        mine.lerp_(theirs, more / (count + more))
    return count + more
