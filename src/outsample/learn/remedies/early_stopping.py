"""Early stopping: training ends once the selection rule's score has stopped rising."""

import math

import torch
from torch import Tensor

from outsample.learn.remedies.base import Remedy


class EarlyStopping(Remedy):
    name = "early stopping"
    best: Tensor
    waited: Tensor

    def __init__(self, patience: int) -> None:
        super().__init__()
        self.patience = self.within("patience", patience, 1)
        self.register_buffer("best", torch.tensor(-math.inf))
        self.register_buffer("waited", torch.tensor(0))

    def evaluated(self, done: int, score: float) -> bool:
        if math.isnan(score):
            return False
        if self.best.new_tensor(score) > self.best:
            self.best.fill_(score)
            self.waited.zero_()
        else:
            self.waited += 1
        return bool(self.waited >= self.patience)
