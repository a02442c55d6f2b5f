"""Batches that are small tasks: a few classes, a few rows of each to learn from, and others to be scored on."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from outsample.errors import InputError
from outsample.learn.objectives import draws
from outsample.learn.objectives.base import Batch, Job
from outsample.learn.objectives.pairs import ByClass, ranks


class Episodes(ByClass):
    """One episode fills a batch. Left out, `ways` and `shots` are as near to 5 each as the batch and the data allow."""

    def __init__(self, ways: int | None = None, shots: int | None = None) -> None:
        super().__init__()
        self.asked_ways = None if ways is None else self.within("ways", ways, 2)
        self.asked_shots = None if shots is None else self.within("shots", shots, 1)

    def start(self, job: Job) -> None:
        super().start(job)
        self.ways = self.asked_ways or min(len(self.pools), 5, job.batch_size // 2)
        if self.ways > len(self.pools):
            raise InputError(
                f"{self.name}:ways={self.ways} is more than the {len(self.pools)} classes that have two or more "
                "training rows. Ask for fewer."
            )
        self.each = job.batch_size // self.ways
        self.shots = self.asked_shots or min(5, max(self.each // 2, 1))
        if self.each <= self.shots:
            raise InputError(
                f"An episode of {self.ways} ways and {self.shots} shots leaves no rows to score in a batch of "
                f"{job.batch_size}. Pass a --batch-size of {self.ways * (self.shots + 1)} or more."
            )

    def rows(self, step: int) -> np.ndarray:
        return draws.blocks(self.pools, self.ways, self.each, self.job.random(step))

    def episode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The classes renumbered from 0, and a mask of the support rows. A small class keeps one row to be scored."""
        _, y, counts = batch.y.unique(return_inverse=True, return_counts=True)
        return y, ranks(y) < (counts[y] - 1).clamp(max=self.shots)

    def parted(self, batch: Batch) -> tuple[Batch, Batch]:
        """The support rows and the query rows."""
        y, support = self.episode(batch)
        batch, mask = replace(batch, y=y), support.cpu().numpy()
        return batch.take(np.flatnonzero(mask)), batch.take(np.flatnonzero(~mask))

    def facts(self) -> list[tuple[str, str]]:
        return [("Episodes", f"{self.ways} ways, {self.shots} shots"), *super().facts()]
