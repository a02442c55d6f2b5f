"""Gradual magnitude pruning (Zhu and Gupta, 2017): each layer's smallest weights are set to zero, and stay there."""

import torch
from torch import nn

from outsample.errors import InputError
from outsample.learn.objectives.base import Job, Shadow
from outsample.learn.remedies.base import Remedy

FIRST, LAST = 0.1, 0.6  # shares of the steps: the head is learnt before, and the network recovers after
ROUNDS = 20


class Pruning(Remedy):
    """It prunes the matrices and filters that are being trained, but not the head or tables of embeddings."""

    name = "pruning"

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = self.within("share", share, 0, 0.99)

    def start(self, job: Job) -> None:
        super().start(job)
        tables = [module.weight for module in job.network.modules() if isinstance(module, nn.Embedding)]
        spared = {id(weight) for weight in (*job.network.head.parameters(), *tables)}
        self.pruned = [
            weight
            for name, weight in job.weights().items()
            if weight.ndim > 1 and "weight" in name.rpartition(".")[2] and id(weight) not in spared
        ]
        if not self.pruned:
            raise InputError("No layer that can be pruned is being trained. Freeze less, or leave out --prune.")
        self.zeroed = Shadow(torch.zeros_like(weight, dtype=torch.bool) for weight in self.pruned)

    def settled(self) -> int:
        return max(round(LAST * self.job.steps), 1)

    def _round(self, done: int) -> int:
        first = int(FIRST * self.job.steps)
        return min(max(ROUNDS * (done - first) // (self.settled() - first), 0), ROUNDS)

    @torch.no_grad()
    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        for weight, zeroed in zip(self.pruned, self.zeroed, strict=True):
            weight.masked_fill_(zeroed, 0)
            if self._round(step + 1) > self._round(step):
                share = self.share * (1 - (1 - self._round(step + 1) / ROUNDS) ** 3)
                if count := round(share * weight.numel()):
                    zeroed |= weight.abs() <= weight.abs().flatten().kthvalue(count).values
                    weight.masked_fill_(zeroed, 0)

    def facts(self) -> list[tuple[str, str]]:
        zeroed, count = sum(int(mask.sum()) for mask in self.zeroed), sum(mask.numel() for mask in self.zeroed)
        return [("Pruned", f"{zeroed / count:.0%} of {count:,} weights")]
