"""IRMv1 (Arjovsky and others, 2019): features on which one and the same head is the best in every domain."""

import torch
from torch import Tensor

from outsample.learn.objectives.base import Batch, Objective


class IRM(Objective):
    name = "irm"
    needs_domains = True

    def __init__(self, weight: float = 100.0, warmup: float = 0.25) -> None:
        super().__init__()
        self.weight, self.warmup = weight, self.within("warmup", warmup, 0, 0.9)

    @property
    def onset(self) -> int:
        return round(self.warmup * self.job.steps)

    def settled(self) -> int:
        # Validation rows share the training rows' cue, so they would choose a checkpoint that still relies on it.
        return (self.onset + self.job.steps + 1) // 2

    def loss(self, batch: Batch) -> Tensor:
        weight = self.weight if batch.step >= self.onset else min(self.weight, 1.0)
        return (batch.losses().mean() + weight * penalty(batch)) / max(weight, 1.0)

    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        if step + 1 == self.onset:
            optimizer.state.clear()  # Adam's moments belong to a loss of another scale


def penalty(batch: Batch) -> Tensor:
    """The mean over domains of the squared slope of the risk, as the logits are scaled."""
    scale = batch.logits.new_ones(len(batch.logits), 1, requires_grad=True)
    slopes = torch.autograd.grad(batch.losses(batch.logits * scale).sum(), scale, create_graph=True)[0]
    # The mean product of two different rows is unbiased, like the paper's product of two halves, and less noisy.
    squares = [(s.sum().square() - s.square().sum()) / max(len(s) * (len(s) - 1), 1) for s in batch.by_domain(slopes)]
    return torch.stack(squares).mean()
