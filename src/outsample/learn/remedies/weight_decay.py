"""Decoupled weight decay (Loshchilov and Hutter, 2019). The optimiser does the work."""

from outsample.learn.remedies.base import Remedy


class WeightDecay(Remedy):
    name = "weight decay"

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.decay = self.within("rate", rate, 0)
