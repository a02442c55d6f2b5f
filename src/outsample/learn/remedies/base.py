"""What a remedy may do. Each leaves alone all that it does not name."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from outsample.learn.objectives.base import Batch, Part

Loss = Callable[[Batch], Tensor]


class Remedy(Part):
    row_mean = True
    alters_inputs = False  # it writes `alter`
    decay = 0.0  # the weight decay that it asks of the optimiser

    def alter(self, decoded: Any, random: np.random.Generator) -> Any:
        """Change one decoded training input, before it is prepared for the network. It must be safe in threads."""
        return decoded

    def perturb(self, batch: Batch, loss: Loss) -> Batch:
        """The batch that the objective is to see in place of this one. `loss` is the objective's."""
        return batch

    def penalty(self, batch: Batch) -> Tensor | float:
        """What is added to the objective's loss."""
        return 0.0

    def evaluated(self, done: int, score: float) -> bool:
        """Hear the selection rule's score (higher is better) after `done` steps, and say whether to stop."""
        return False

    def finish(self) -> bool:
        """Change the network's last weights, and say whether it did: they are then kept, in place of any checkpoint."""
        return False
