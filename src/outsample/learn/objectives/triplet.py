"""Triplet loss (Schroff and others, 2015): a row is nearer to its own class than to another, by a margin."""

from outsample.learn.objectives.pairs import Pairs, library


class Triplet(Pairs):
    name = "triplet"

    def __init__(self, margin: float = 0.2) -> None:
        super().__init__()
        self.criterion = library(self.name).losses.TripletMarginLoss(margin=self.within("margin", margin, 0, 2))
