"""SimCLR (Chen and others, 2020): two augmented views of a row must find each other. It reads no labels."""

import numpy as np
import torch
from torch import Tensor, nn

from outsample.errors import InputError
from outsample.learn.objectives import draws
from outsample.learn.objectives.base import Batch, Job, Objective
from outsample.learn.objectives.pairs import library


class SimCLR(Objective):
    name = "simclr"
    trains_head = False
    needs_labels = False
    needs_augmentation = True

    def __init__(self, temperature: float = 0.2, width: int = 128) -> None:
        super().__init__()
        self.width = self.within("width", width, 2)
        # With one partner for each row this is NT-Xent, in far less memory than the library's loss of that name.
        self.criterion = library(self.name).losses.SupConLoss(self.within("temperature", temperature, 0.001))

    def start(self, job: Job) -> None:
        super().start(job)
        if job.batch_size < 4:
            raise InputError("The objective simclr needs a --batch-size of 4 or more: two views of two rows.")
        hidden = min(max(job.width, self.width), 512)
        self.projection = nn.Sequential(
            nn.Linear(job.width, hidden, bias=False),
            nn.BatchNorm1d(hidden, track_running_stats=False),
            nn.ReLU(),
            nn.Linear(hidden, self.width),
        )

    def rows(self, step: int) -> np.ndarray:
        # Half as many rows, so that a step costs what it does under any other objective.
        return np.tile(draws.shuffled(len(self.job.y), self.job.batch_size // 2, self.job.seed, step), 2)

    def loss(self, batch: Batch) -> Tensor:
        return self.criterion(self.projection(batch.features), torch.as_tensor(batch.rows, device=batch.y.device))
