"""DANN (Ganin and others, 2016): an adversary learns to tell the domain, and the features learn to hide it."""

import math

from torch import Tensor, nn
from torch.nn import functional

from outsample.learn.objectives.base import Batch, Job, Objective


class DANN(Objective):
    name = "dann"
    needs_domains = True
    row_mean = True

    def __init__(self, weight: float = 1.0, hidden: int = 256) -> None:
        super().__init__()
        self.weight, self.hidden = weight, self.within("hidden", hidden, 1)

    def start(self, job: Job) -> None:
        super().start(job)
        self.adversary = nn.Sequential(
            # Without it, the features could raise the adversary's loss for ever by growing.
            nn.LayerNorm(job.width, elementwise_affine=False),
            nn.Linear(job.width, self.hidden),
            nn.ReLU(),
            nn.Linear(self.hidden, len(self.pools)),
        )

    def loss(self, batch: Batch) -> Tensor:
        assert batch.domains is not None
        # The paper's ramp: at first the adversary knows nothing, and its gradient is noise.
        strength = self.weight * math.tanh(5 * batch.step / self.job.steps)
        fixed = batch.features.detach()
        reversed_ = fixed - strength * (batch.features - fixed)
        return batch.losses().mean() + functional.cross_entropy(self.adversary(reversed_), batch.domains)
