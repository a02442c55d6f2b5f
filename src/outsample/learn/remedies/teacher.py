"""Distillation (Hinton and others, 2015): the network also learns another model's softened outputs."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from outsample.errors import InputError
from outsample.learn.objectives.base import Batch, Job
from outsample.learn.remedies.base import Remedy


class Teacher(Remedy):
    """`logits` are the teacher's for each training row as it is stored, so the teacher runs once, and is cached."""

    name = "the teacher"

    def __init__(self, logits: np.ndarray, weight: float = 1.0, temperature: float = 4.0) -> None:
        super().__init__()
        self.weight, self.temperature = self.within("weight", weight, 0), self.within("temperature", temperature, 0.01)
        # A probability of zero comes as minus infinity.
        self.logits = np.nan_to_num(np.asarray(logits, np.float32), nan=np.nan, neginf=-1e4, posinf=1e4)
        self.logits = self.logits.reshape(len(logits), -1)

    def start(self, job: Job) -> None:
        super().start(job)
        if self.logits.shape != (len(job.y), job.outputs) or np.isnan(self.logits).any():
            raise InputError(
                f"The teacher must give {job.outputs} outputs for each of the {len(job.y):,} training rows, with none "
                "missing. Name one that was trained for these labels."
            )

    def penalty(self, batch: Batch) -> Tensor:
        taught, heat = torch.as_tensor(self.logits[batch.rows]).to(batch.logits), self.temperature
        if batch.task == "regression":
            return self.weight * functional.mse_loss(batch.logits, taught)
        if batch.task == "multilabel":
            gap = functional.binary_cross_entropy_with_logits(batch.logits / heat, (taught / heat).sigmoid())
        else:
            gap = functional.kl_div(
                (batch.logits / heat).log_softmax(1), (taught / heat).softmax(1), reduction="batchmean"
            )
        return self.weight * heat**2 * gap  # softening shrinks the gradients by this much
