"""Multi-task learning (Caruana, 1997): a second head predicts a second label from the same features."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from outsample.errors import InputError
from outsample.learn.objectives.base import Batch, Job
from outsample.learn.remedies.base import Remedy


class Auxiliary(Remedy):
    """`values` has one for each training row: class numbers (-1 for none), or floats (NaN for none)."""

    name = "the auxiliary label"

    def __init__(self, values: np.ndarray, weight: float = 0.5) -> None:
        super().__init__()
        self.weight, self.numeric = self.within("weight", weight, 0), values.dtype.kind == "f"
        self.known = np.isfinite(values) if self.numeric else values >= 0
        given = values[self.known]
        if len(np.unique(given)) < 2:
            raise InputError("The auxiliary label has fewer than two values in the training rows. Name another column.")
        standard = (values - given.mean()) / given.std() if self.numeric else values
        self.values = np.where(self.known, standard, 0).astype(np.float32 if self.numeric else np.int64)

    def start(self, job: Job) -> None:
        super().start(job)
        self.head = nn.Linear(job.width, 1 if self.numeric else int(self.values.max()) + 1)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)  # a random head's first gradients would only disturb the features

    def penalty(self, batch: Batch) -> Tensor:
        said = self.head(batch.features)
        values, known = (torch.as_tensor(part[batch.rows], device=said.device) for part in (self.values, self.known))
        if self.numeric:
            return self.weight * ((said[:, 0] - values).square() * known).mean()
        return self.weight * (functional.cross_entropy(said, values, reduction="none") * known).mean()
