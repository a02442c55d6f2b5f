"""Augmentation: a row is changed a little, and differently, each time it is drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from outsample.data.augmentations import Augmenter
from outsample.learn.objectives.base import Job
from outsample.learn.remedies.base import Remedy


class Augmentation(Remedy):
    name = "augmentation"
    alters_inputs = True

    def __init__(self, names: Sequence[str] = ("auto",)) -> None:
        super().__init__()
        self.names = [names] if isinstance(names, str) else list(names)

    def start(self, job: Job) -> None:
        super().start(job)
        self.augmenter = Augmenter(job.kind, self.names)

    def alter(self, decoded: Any, random: np.random.Generator) -> Any:
        return self.augmenter(decoded, random)

    def facts(self) -> list[tuple[str, str]]:
        return [("Augmentation", str(self.augmenter))]
