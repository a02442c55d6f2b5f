"""Dropout (Srivastava and others, 2014) on the features. The network's own dropout layers stay as they were built."""

from dataclasses import replace

from outsample.learn.objectives.base import Batch
from outsample.learn.remedies.base import Loss, Remedy


class Dropout(Remedy):
    name = "dropout"

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = self.within("rate", rate, 0, 0.95)

    def perturb(self, batch: Batch, loss: Loss) -> Batch:
        return replace(batch, dropout=self.rate)
