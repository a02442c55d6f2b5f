"""Deep CORAL (Sun and Saenko, 2016): each domain's features get the same mean and covariance."""

import torch
from torch import Tensor
from torch.nn import functional

from outsample.learn.objectives.base import Batch, Objective, standard


class Coral(Objective):
    name = "coral"
    needs_domains = True

    def __init__(self, weight: float = 0.3) -> None:
        super().__init__()
        self.weight = weight

    def loss(self, batch: Batch) -> Tensor:
        assert batch.domains is not None
        gap = distance(standard(batch.features), batch.domains)
        return batch.losses().mean() + self.weight * self.job.ramp(batch.step) * gap


def distance(features: Tensor, domains: Tensor) -> Tensor:
    """The mean squared difference of two domains' means, plus that of their covariances, averaged over pairs."""
    member = functional.one_hot(domains.unique(return_inverse=True)[1]).to(features.dtype)
    counts, width = member.sum(0), features.shape[1]
    means = (member / counts).T @ features
    centred = features - member @ means
    # The covariances' inner products come from the rows' own, so no width × width matrix is made.
    shares = member / (counts - 1).clamp(min=1)
    inner = means @ means.T / width + shares.T @ (centred @ centred.T / width).square() @ shares
    count = len(counts)
    return 2 * (count * torch.trace(inner) - inner.sum()) / max(count * (count - 1), 1)
