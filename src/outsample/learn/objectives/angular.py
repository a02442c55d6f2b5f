"""Angular loss (Wang and others, 2017): seen from another class, two rows of one class span a small angle."""

from outsample.learn.objectives.pairs import Pairs, library


class Angular(Pairs):
    name = "angular"

    def __init__(self, degrees: float = 40.0) -> None:
        super().__init__()
        self.criterion = library(self.name).losses.AngularLoss(alpha=self.within("degrees", degrees, 1, 80))
