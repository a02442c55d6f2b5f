"""Invariant risk minimisation (Arjovsky and others, 2019): one scale of the logits is the best in every domain.

The constraint is IRMv1's: the risk's slope along that scale is the same in all domains, and the usual loss then makes
it zero. It is enforced with Lagrange multipliers, because a penalty heavy enough to do so alone drowns the loss in a
small batch's noise, and the network then gives the same answer to everything.
"""

import torch
from torch import Tensor
from torch.nn import functional

from outsample.learn.objectives.base import Batch, Job, Objective

WITNESSES = 3  # one row in this many
LEAST_SPREAD = 0.2  # of the slopes: once all rows are right, what gaps remain are noise
MOST_GAP = 0.3  # in units of that spread; more would make the multipliers overshoot


class IRM(Objective):
    """`weight` is that of the squared gaps between slopes. `rate` is how far the multipliers move in a whole run."""

    name = "irm"
    needs_domains = True
    multipliers: Tensor

    def __init__(self, weight: float = 30.0, rate: float = 200.0) -> None:
        super().__init__()
        self.weight, self.rate = weight, rate

    def start(self, job: Job) -> None:
        super().start(job)
        self.register_buffer("multipliers", torch.zeros(len(self.pools)))
        # A network can meet the constraint by learning rows by heart. So the multipliers listen only to witnesses:
        # rows that train under the usual loss, and that the constraint never pushes on.
        self.witness = job.random(0, 3).permutation(len(job.y)) % WITNESSES == 0

    def settled(self) -> int:
        # Validation rows share the training rows' cue, so they would choose a checkpoint that still relies on it.
        return self.job.steps * 3 // 4

    def loss(self, batch: Batch) -> Tensor:
        assert batch.domains is not None
        slope, member = slopes(batch), functional.one_hot(batch.domains, len(self.pools)).float()
        witness = torch.as_tensor(self.witness[batch.rows], device=slope.device)[:, None]
        gaps = _gaps(slope, member * ~witness)
        seen = _gaps(slope.detach(), member * witness) / slope.detach().std().clamp(min=LEAST_SPREAD)
        self.moved = self.multipliers + self.rate / self.job.steps * seen.clamp(-MOST_GAP, MOST_GAP)
        return batch.losses().mean() + (self.moved @ gaps + self.weight * gaps @ gaps) / member.any(0).sum()

    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        self.multipliers.copy_(self.moved)


def slopes(batch: Batch) -> Tensor:
    """How fast each row's loss grows as its logits are scaled up."""
    scale = batch.logits.new_ones(len(batch.logits), requires_grad=True)
    return torch.autograd.grad(batch.losses(batch.logits * scale[:, None]).sum(), scale, create_graph=True)[0]


def _gaps(slope: Tensor, member: Tensor) -> Tensor:
    """Each domain's mean slope less the mean of those means; zero for a domain with no rows here."""
    means, present = slope @ member / member.sum(0).clamp(min=1), member.any(0)
    return (means - means.sum() / present.sum().clamp(min=1)) * present
