"""Empirical risk minimisation: the mean loss, and the baseline for all the others."""

from torch import Tensor

from outsample.learn.objectives.base import Batch, Objective


class ERM(Objective):
    name = "erm"
    row_mean = True

    def loss(self, batch: Batch) -> Tensor:
        return batch.losses().mean()
