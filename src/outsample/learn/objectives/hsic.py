"""HSIC (Greenfeld and Shalit, 2020): what the model gets wrong should not depend on where a row comes from."""

import torch
from torch import Tensor
from torch.nn import functional

from outsample.learn.objectives.base import Batch, Job, Objective, standard


class HSIC(Objective):
    """The residuals are made independent of the domain, or, as in the paper, of the inputs.

    `auto` takes the domains where there are some. The usual loss stays, since HSIC is blind to a constant error.
    """

    name = "hsic"

    def __init__(self, weight: float = 100.0, against: str = "auto") -> None:
        super().__init__()
        self.weight, self.against = weight, self.among("against", against, "auto", "domains", "inputs")

    def start(self, job: Job) -> None:
        self.needs_domains = job.has_domains if self.against == "auto" else self.against == "domains"
        super().start(job)

    def loss(self, batch: Batch) -> Tensor:
        if self.needs_domains:
            assert batch.domains is not None
            source = (batch.domains[:, None] == batch.domains).float()
        else:
            # Tokens and padded batches have no distance of their own.
            plain = isinstance(batch.inputs, Tensor) and batch.inputs.is_floating_point()
            source = gaussian(_unit((batch.inputs if plain else batch.features).detach().flatten(1).float()))
        return batch.losses().mean() + self.weight * criterion(gaussian(_residuals(batch)), source)

    def facts(self) -> list[tuple[str, str]]:
        return [("Residuals made independent of", "the domain" if self.needs_domains else "the inputs")]


def criterion(first: Tensor, second: Tensor) -> Tensor:
    """tr(KHLH) / (n − 1)² of two kernel matrices (Gretton and others, 2005)."""
    centred = second - second.mean(0) - second.mean(1, keepdim=True) + second.mean()
    return (first * centred).sum() / max(len(first) - 1, 1) ** 2


def gaussian(x: Tensor) -> Tensor:
    inner = x @ x.T
    return torch.exp(2 * inner - inner.diag() - inner.diag()[:, None])


def _unit(x: Tensor) -> Tensor:
    """Centred, with a mean squared length of 1."""
    return standard(x) / x.shape[1] ** 0.5


def _residuals(batch: Batch) -> Tensor:
    if batch.task == "regression":
        return _unit(batch.y.view_as(batch.logits) - batch.logits)
    if batch.task == "multilabel":
        return batch.y - batch.logits.sigmoid()
    return functional.one_hot(batch.y, batch.logits.shape[1]) - batch.logits.softmax(1)
