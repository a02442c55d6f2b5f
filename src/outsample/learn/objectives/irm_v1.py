"""IRMv1 as its paper trains it (Arjovsky and others, 2019): a warm-up, and then a heavy penalty on the slopes."""

import torch
from torch import Tensor

from outsample.learn.objectives.base import Batch, Objective
from outsample.learn.objectives.irm import slopes


class IRMv1(Objective):
    name = "irm-v1"
    needs_domains = True

    def __init__(self, weight: float = 100.0, warmup: float = 0.25) -> None:
        super().__init__()
        self.weight, self.warmup = weight, self.within("warmup", warmup, 0, 0.9)

    @property
    def onset(self) -> int:
        return round(self.warmup * self.job.steps)

    def settled(self) -> int:
        return (self.onset + self.job.steps + 1) // 2

    def loss(self, batch: Batch) -> Tensor:
        weight = self.weight if batch.step >= self.onset else min(self.weight, 1.0)
        # The mean product of two different rows is unbiased, like the paper's product of two halves, and less noisy.
        parts = batch.by_domain(slopes(batch))
        squares = [(part.sum().square() - part.square().sum()) / max(len(part) * (len(part) - 1), 1) for part in parts]
        return (batch.losses().mean() + weight * torch.stack(squares).mean()) / max(weight, 1.0)

    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        if step + 1 == self.onset:
            optimizer.state.clear()  # Adam's moments belong to a loss of another scale
