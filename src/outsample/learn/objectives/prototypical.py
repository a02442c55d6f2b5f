"""Prototypical networks (Snell and others, 2017): a row belongs to the class whose support rows' mean is nearest."""

from torch import Tensor
from torch.nn import functional

from outsample.learn.objectives.base import Batch
from outsample.learn.objectives.episodes import Episodes


class Prototypical(Episodes):
    name = "prototypical"

    def __init__(self, ways: int | None = None, shots: int | None = None, temperature: float = 0.1) -> None:
        super().__init__(ways, shots)
        self.temperature = self.within("temperature", temperature, 0.001)

    def loss(self, batch: Batch) -> Tensor:
        y, support = self.episode(batch)
        # A pretrained network's raw distances can be of any size, and would leave the softmax flat or saturated.
        features = functional.normalize(batch.features)
        member = functional.one_hot(y[support]).float()
        prototypes = (member / member.sum(0)).T @ features[support]
        distances = (features[~support, None] - prototypes).square().sum(2)
        return functional.cross_entropy(-distances / self.temperature, y[~support])
