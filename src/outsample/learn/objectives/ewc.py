"""Elastic weight consolidation (Kirkpatrick and others, 2017): weights are held by their Fisher information."""

import torch
from torch import Tensor

from outsample.learn.objectives.base import Batch
from outsample.learn.objectives.staged import Anchored

PASSES, ROWS = 32, 8  # which leave each weight's estimate with an error of about a quarter


class EWC(Anchored):
    name = "ewc"

    def __init__(self, weight: float = 10.0, over: str = "auto", stages: int | None = None) -> None:
        super().__init__(weight, over, stages)

    def importances(self, step: int) -> list[Tensor]:
        """The Fisher information's diagonal, divided by that of the logits themselves.

        Both shrink as the model grows confident, so that their ratio lets one `weight` suit easy and hard stages.
        """
        job, random = self.job, self.job.random(step, 2)
        fisher, scale = [torch.zeros_like(weight) for weight in self.trained], 1e-12
        job.network.eval()
        for _ in range(PASSES):
            batch = job.load(random.choice(self.pools[self.stage(step)], ROWS), step)
            logits = self.logits(batch)
            signs = torch.as_tensor(random.choice([-1.0, 1.0], tuple(logits.shape))).to(logits)
            push = _push(batch, logits.detach(), signs)
            # The rows' pushes are independent with mean zero, so the square of their sum estimates the sum of squares.
            slopes = torch.autograd.grad(logits, self.trained, push, materialize_grads=True)
            for total, slope in zip(fisher, slopes, strict=True):
                total.addcmul_(slope, slope)
            scale += float(push.square().sum())
        return [total / scale for total in fisher]


def _push(batch: Batch, logits: Tensor, signs: Tensor) -> Tensor:
    """A random vector for each row, whose covariance is the Fisher information of its logits."""
    if batch.task == "regression":
        return signs
    if batch.task == "multilabel":
        return signs * (logits.sigmoid() * (-logits).sigmoid()).sqrt()
    shares = logits.softmax(1)
    spread = shares.sqrt() * signs
    return spread - shares * spread.sum(1, keepdim=True)
