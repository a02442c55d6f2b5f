"""DANN (Ganin and others, 2016): an adversary learns to tell the domain, and the features learn to hide it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from outsample.learn.objectives.base import Batch, Job, Objective, standard

WIDTH = 64  # the adversary's, and that which any features are scaled to look like, so that one rate suits all
DECAY = 0.01


class DANN(Objective):
    """The adversary moves first in each step, at its own `rate`.

    At a fine-tuning rate it would lag. The features then fool it by swapping the domains' places, further apart each
    time, and the accuracy is lost.
    """

    name = "dann"
    needs_domains = True

    def __init__(self, weight: float = 0.2, rate: float = 0.5) -> None:
        super().__init__()
        self.weight, self.rate = weight, rate

    def start(self, job: Job) -> None:
        super().start(job)
        first = nn.Linear(job.width, WIDTH)
        nn.init.uniform_(first.weight, -(WIDTH**-0.5), WIDTH**-0.5)
        self.adversary = nn.Sequential(first, nn.ReLU(), nn.Linear(WIDTH, len(self.pools))).requires_grad_(False)

    def loss(self, batch: Batch) -> Tensor:
        assert batch.domains is not None
        features = standard(batch.features) * (WIDTH / self.job.width) ** 0.5
        self._teach(features.detach(), batch.domains)
        confusion = functional.cross_entropy(self.adversary(features), batch.domains)
        # Only the gradient counts: the loss that is reported stays the task's.
        return batch.losses().mean() - self.weight * self.job.ramp(batch.step) * (confusion - confusion.detach())

    def _teach(self, features: Tensor, domains: Tensor) -> None:
        weights = list(self.adversary.requires_grad_(True).parameters())
        slopes = torch.autograd.grad(functional.cross_entropy(self.adversary(features), domains), weights)
        self.adversary.requires_grad_(False)
        for weight, slope in zip(weights, slopes, strict=True):
            weight.sub_(slope + DECAY * weight, alpha=self.rate)
