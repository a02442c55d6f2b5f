"""Multi-class N-pair loss (Sohn, 2016): a row must pick its partner from one row of each class."""

import torch
from torch import Tensor
from torch.nn import functional

from outsample.learn.objectives.base import Batch
from outsample.learn.objectives.pairs import Pairs, library, ranks


class NPair(Pairs):
    name = "n-pair"
    each = 2

    def __init__(self, temperature: float = 0.1) -> None:
        super().__init__()
        self.temperature, found = self.within("temperature", temperature, 0.001), library(self.name)
        self.criterion = found.losses.NPairsLoss(
            distance=found.distances.DotProductSimilarity(normalize_embeddings=False)
        )

    def loss(self, batch: Batch) -> Tensor:
        features = functional.normalize(batch.features) / self.temperature**0.5
        # The library reads only the first pair of each class, so it is given one round of pairs after another.
        rank = ranks(batch.y)
        rounds = [rank // 2 == k for k in range((int(rank.max()) + 1) // 2)]
        return torch.stack([self.criterion(features[rows], batch.y[rows]) for rows in rounds]).mean()
