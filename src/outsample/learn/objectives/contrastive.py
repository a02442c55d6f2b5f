"""Contrastive loss (Hadsell and others, 2006): rows of one class together, all others a margin apart."""

from outsample.learn.objectives.pairs import Pairs, library


class Contrastive(Pairs):
    name = "contrastive"

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        self.criterion = library(self.name).losses.ContrastiveLoss(neg_margin=self.within("margin", margin, 0.01, 2))
