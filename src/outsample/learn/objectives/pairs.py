"""What the embedding objectives share: batches with several rows of each class, and their library."""

from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from outsample.errors import InputError
from outsample.learn.objectives import draws
from outsample.learn.objectives.base import Batch, Job, Objective


def library(name: str) -> ModuleType:
    try:
        import pytorch_metric_learning.distances
        import pytorch_metric_learning.losses
        import pytorch_metric_learning.utils.loss_and_miner_utils
    except ImportError as error:
        raise InputError(
            f"The objective {name} needs pytorch-metric-learning: install outsample with its `train` extra."
        ) from error
    return pytorch_metric_learning


class ByClass(Objective):
    """It learns from rows of one class set against rows of others, and trains no head."""

    trains_head = False
    needs_classes = True

    def start(self, job: Job) -> None:
        super().start(job)
        self.pools = [pool for pool in draws.pools(job.y) if len(pool) > 1]
        if len(self.pools) < 2:
            raise InputError(
                f"The objective {self.name} needs two or more classes with two or more training rows each. "
                "Add rows, or use erm."
            )
        if job.batch_size < 4:
            raise InputError(f"The objective {self.name} needs a --batch-size of 4 or more: two rows of two classes.")

    def facts(self) -> list[tuple[str, str]]:
        alone = len(self.job.y) - sum(map(len, self.pools))
        return [("Classes left out for having one row", f"{alone:,}")] if alone else []


class Pairs(ByClass):
    """A loss of pytorch-metric-learning, on features of unit length."""

    criterion: Any
    each = 4  # rows of a class in a batch; more where the classes are too few to fill it

    def rows(self, step: int) -> np.ndarray:
        count = min(len(self.pools), max(2, self.job.batch_size // self.each))
        return draws.blocks(self.pools, count, self.job.batch_size // count, self.job.random(step))

    def loss(self, batch: Batch) -> Tensor:
        return self.criterion(functional.normalize(batch.features), batch.y)


def ranks(y: Tensor) -> Tensor:
    """How many earlier rows each row has of its own class."""
    return (y[:, None] == y).tril(-1).sum(1)
