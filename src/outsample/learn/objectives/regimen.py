"""An objective and its remedies as one: all that the training loop needs to hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from outsample.errors import InputError
from outsample.learn.objectives.base import Batch, Job, Objective, Part
from outsample.learn.remedies.augmentation import Augmentation
from outsample.learn.remedies.base import Remedy


class Regimen(nn.Module):
    """Its `parameters` go to the optimiser with the network's, and its `state_dict` into the checkpoint."""

    def __init__(self, objective: Objective, remedies: Sequence[Remedy] = ()) -> None:
        super().__init__()
        self.objective, self.remedies = objective, list(remedies)
        if objective.needs_augmentation and not any(remedy.alters_inputs for remedy in remedies):
            self.remedies.append(Augmentation(["strong"]))
        self.parts: list[Part] = [objective, *self.remedies]
        self.held = nn.ModuleList(self.remedies)
        self.alters_inputs = any(remedy.alters_inputs for remedy in self.remedies)
        self.reads_inputs = self.alters_inputs or any(part.reads_inputs for part in self.parts)
        self.row_mean = all(part.row_mean for part in self.parts)

    def start(self, job: Job) -> None:
        """Seed torch first: new parameters are drawn here."""
        for part in self.parts:
            part.start(job)
        self.to(job.device)

    def groups(self) -> list[dict[str, Any]]:
        """AdamW's parameter groups: the network's and its own, each with its weight decay."""
        weights = [*self.objective.job.weights().values(), *self.parameters()]
        decay = sum(remedy.decay for remedy in self.remedies)
        # Biases and the scales of normalisation layers do not overfit, and are harmed by shrinking.
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": decay},
            {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        return [group for group in groups if group["params"]]

    def rows(self, step: int) -> np.ndarray:
        return self.objective.rows(step)

    def alter(self, decoded: Any, step: int, position: int) -> Any:
        """One decoded input as it is to be seen at this position in this step's batch. It is safe in threads."""
        random = self.objective.job.random(step, position, 1)
        for remedy in self.remedies:
            decoded = remedy.alter(decoded, random)
        return decoded

    def loss(self, batch: Batch) -> Tensor:
        for remedy in self.remedies:
            batch = remedy.perturb(batch, self.objective.loss)
        loss = self.objective.loss(batch)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise InputError(f"The objective {self.objective.name} must return a tensor of one number: take the mean.")
        return loss + sum(remedy.penalty(batch) for remedy in self.remedies)

    def before_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        for part in self.parts:
            part.before_step(step, optimizer)

    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        for part in self.parts:
            part.after_step(step, optimizer)

    def settled(self) -> int:
        """No checkpoint with fewer steps than this may be selected."""
        return min(max(part.settled() for part in self.parts), self.objective.job.steps)

    def evaluated(self, done: int, score: float) -> bool:
        """Whether to stop, given the selection rule's score (higher is better) after `done` steps."""
        stops = [remedy.evaluated(done, score) for remedy in self.remedies if done >= self.settled()]
        return any(stops)

    def finish(self) -> bool:
        """After the last step. True where the network now holds the weights to keep, whatever was selected."""
        changed = [remedy.finish() for remedy in self.remedies]
        return any(changed)

    def facts(self) -> list[tuple[str, str]]:
        return [fact for part in self.parts for fact in part.facts()]
