"""Group DRO (Sagawa and others, 2020): the groups that do worst count most."""

import numpy as np
import torch
from torch import Tensor

from outsample.errors import InputError
from outsample.learn.objectives import draws
from outsample.learn.objectives.base import Batch, Job, Objective

SMALLEST = 4  # rows in a class of a domain, below which it would only be learnt by heart


class GroupDRO(Objective):
    """A group is a domain, or a cell: one class in one domain. `auto` takes cells if a batch can hold them all."""

    name = "group-dro"
    needs_domains = True
    scores: Tensor  # the groups' weights, before the softmax

    def __init__(self, rate: float | None = None, by: str = "auto") -> None:
        super().__init__()
        self.rate, self.by = rate, self.among("by", by, "auto", "domains", "cells")

    def start(self, job: Job) -> None:
        super().start(job)
        assert job.domains is not None
        self.groups, self.unit = job.domains, "domains"
        if job.task == "classification":
            _, cells, counts = np.unique(job.domains * job.outputs + job.y, return_inverse=True, return_counts=True)
            fit = counts.min() >= SMALLEST and 2 * len(counts) <= job.batch_size
            if self.by == "cells" or (self.by == "auto" and fit):
                self.groups, self.unit = cells, "pairs of a class and a domain"
        elif self.by == "cells":
            raise InputError("group-dro:by=cells needs one class for each row. Use by=domains.")
        self.pools = draws.pools(self.groups)
        self.register_buffer("scores", torch.zeros(len(self.pools)))

    def rows(self, step: int) -> np.ndarray:
        return draws.balanced(self.pools, self.job.batch_size, self.job.seed, step, least=2)

    def loss(self, batch: Batch) -> Tensor:
        present, group = torch.as_tensor(self.groups[batch.rows], device=batch.y.device).unique(return_inverse=True)
        member = torch.nn.functional.one_hot(group).float()
        risks = batch.losses() @ (member / member.sum(0))
        rate = 10 / self.job.steps if self.rate is None else self.rate
        # Centred, so that a group gains nothing by merely being drawn. It is kept only once the step is taken.
        self.moved = self.scores.index_add(0, present, rate * (risks - risks.mean()).detach())
        return self.moved[present].softmax(0) @ risks

    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        self.scores.copy_(self.moved)

    def facts(self) -> list[tuple[str, str]]:
        heaviest = float(self.scores.softmax(0).max())
        return [("Groups", f"{len(self.pools):,} {self.unit}; the worst ended with {heaviest:.0%} of the weight")]
