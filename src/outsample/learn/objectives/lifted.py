"""Lifted structure loss (Song and others, 2016): each pair of one class against all that is near either row."""

from torch import Tensor
from torch.nn import functional

from outsample.learn.objectives.base import Batch
from outsample.learn.objectives.pairs import Pairs, library

CELLS = 1 << 22  # the library sets every alike pair against every unlike one, which grows as the fourth power


class Lifted(Pairs):
    name = "lifted"

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        self.criterion = library(self.name).losses.LiftedStructureLoss(neg_margin=margin)

    def loss(self, batch: Batch) -> Tensor:
        same = batch.y[:, None] == batch.y
        alike, unlike = same.triu(1).nonzero(), (~same).nonzero()
        alike = alike[:: 1 + len(alike) * len(unlike) // CELLS]
        return self.criterion(functional.normalize(batch.features), indices_tuple=(*alike.T, *unlike.T))
