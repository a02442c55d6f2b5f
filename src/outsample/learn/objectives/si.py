"""Synaptic intelligence (Zenke and others, 2017): weights are held by how much of the loss they took away."""

import torch
from torch import Tensor

from outsample.learn.objectives.base import Job, Shadow
from outsample.learn.objectives.staged import Anchored


class SI(Anchored):
    """`damping` is a share of the weights' mean squared move: fine-tuning moves them too little for a fixed one."""

    name = "si"

    def __init__(
        self, weight: float = 1.0, damping: float = 1.0, over: str = "auto", stages: int | None = None
    ) -> None:
        super().__init__(weight, over, stages)
        self.damping = self.within("damping", damping, 0.001)

    def start(self, job: Job) -> None:
        super().start(job)
        self.credit = Shadow(self.trained)

    @torch.no_grad()
    def before_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        # Read before the penalty joins the gradients: only the stage's own loss earns credit.
        self.before = [None if now.grad is None else (now.clone(), now.grad.clone()) for now in self.trained]
        super().before_step(step, optimizer)

    @torch.no_grad()
    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        for credit, now, before in zip(self.credit, self.trained, self.before, strict=True):
            if before is not None:
                credit.addcmul_(before[1], before[0] - now)
        self.before = []
        super().after_step(step, optimizer)

    def importances(self, step: int) -> list[Tensor]:
        moves = [(now - anchor).square() for now, anchor in zip(self.trained, self.anchor, strict=True)]
        floor = self.damping * sum(float(move.sum()) for move in moves) / sum(map(Tensor.numel, moves)) + 1e-20
        found = [2 * credit.clamp(min=0) / (move + floor) for credit, move in zip(self.credit, moves, strict=True)]
        self.credit.clear()
        return found
