"""What a training loop and an objective know of each other.

The loop calls, in this order (`Regimen`, in regimen.py, does so for an objective and its remedies together):

    start(job)                          once; then build the optimiser, then load any saved state
    for step in range(job.steps):
        rows(step)                      the same whenever it is asked, so batches can be read ahead
        loss(job.load(rows, step))      with the network put in training mode; and backward
        before_step(step, optimizer)    the gradients are whole, unscaled and not yet clipped
        after_step(step, optimizer)     the weights have moved
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from outsample.errors import InputError, unknown
from outsample.learn.objectives import draws

Number = TypeVar("Number", int, float)


class Trainee(nn.Module):
    """The network in training. Calling it on a batch's inputs gives float32 features, rows × width.

    Mixed precision stays inside that call, so that the head and every loss are computed in float32.
    """

    head: nn.Module  # from features to logits


@dataclass
class Batch:
    """Some training rows. The network runs once, when `features` or `logits` is first read."""

    network: Trainee
    inputs: Any  # a tensor, or a mapping of tensors, with the rows first
    y: Tensor  # class numbers (int64); or float32, rows × outputs, for several labels and for regression
    rows: np.ndarray  # positions among the training rows; a row that comes twice is augmented twice
    step: int = 0  # from 0
    domains: Tensor | None = None
    task: str = "classification"
    dropout: float = 0.0  # the share of the features that are zeroed

    @cached_property
    def features(self) -> Tensor:
        return functional.dropout(self.network(self.inputs), self.dropout)

    @cached_property
    def logits(self) -> Tensor:
        return self.network.head(self.features)

    def losses(self, logits: Tensor | None = None) -> Tensor:
        """Each row's usual loss: cross-entropy, or the squared error in regression."""
        logits = self.logits if logits is None else logits
        if self.task == "regression":
            return (logits - self.y.view_as(logits)).square().mean(1)
        if self.task == "multilabel":
            return functional.binary_cross_entropy_with_logits(logits, self.y, reduction="none").mean(1)
        return functional.cross_entropy(logits, self.y, reduction="none")

    def by_domain(self, values: Tensor) -> list[Tensor]:
        """Per-row values, parted by the domains that are in this batch."""
        assert self.domains is not None
        return [values[self.domains == domain] for domain in self.domains.unique()]

    def take(self, part: slice | np.ndarray) -> "Batch":
        """Some of its rows, on which the network has not yet run."""
        if isinstance(self.inputs, Mapping):
            inputs: Any = {name: values[part] for name, values in self.inputs.items()}
        else:
            inputs = self.inputs[part]
        domains = None if self.domains is None else self.domains[part]
        return replace(self, inputs=inputs, y=self.y[part], rows=self.rows[part], domains=domains)


@dataclass(frozen=True)
class Job:
    """What is to be trained, on what, and for how long. Its arrays have one entry for each training row."""

    network: Trainee
    load: Callable[[np.ndarray, int], Batch]  # from rows and a step; safe to call from a hook
    y: np.ndarray  # as in `Batch`; -1 throughout where there are no labels
    width: int  # of the features
    outputs: int  # of the head
    steps: int
    batch_size: int
    seed: int = 0
    task: str = "classification"  # or "multilabel", "regression"
    domains: np.ndarray | None = None  # numbered from 0, with none left out
    kind: str = "image"  # of the inputs
    # How far an input moves when a pixel goes from black to white: 1 / the preprocessing's deviation.
    span: float = 1.0
    from_inputs: bool = True  # False where `Batch.inputs` are a frozen part's stored activations
    classes: list[str] = field(default_factory=list)  # their names

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def has_domains(self) -> bool:
        return self.domains is not None and bool(self.domains.max() > 0)

    def weights(self) -> dict[str, nn.Parameter]:
        """The network's parameters that are being trained."""
        return {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}

    def ramp(self, step: int) -> float:
        """From 0 to 1, and nearly there half way (Ganin and others, 2016), so that the task is learnt first."""
        return math.tanh(5 * step / self.steps)

    def random(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *keys])


def standard(x: Tensor) -> Tensor:
    """Centred, with a mean variance of 1. A penalty on these suits every network, and shrinking them gains nothing."""
    x = x - x.mean(0)
    return x / (x.square().mean() + 1e-12).sqrt()


class Shadow(nn.Module):
    """A buffer for each of some tensors, of the same shape: zeros, or a copy."""

    def __init__(self, tensors: Iterable[Tensor], *, copy: bool = False) -> None:
        super().__init__()
        for position, tensor in enumerate(tensors):
            self.register_buffer(str(position), tensor.detach().clone() if copy else torch.zeros_like(tensor))

    def __iter__(self) -> Iterator[Tensor]:
        return self.buffers()

    def set(self, tensors: Iterable[Tensor]) -> None:
        for mine, tensor in zip(self, tensors, strict=True):
            mine.copy_(tensor.detach())

    def clear(self) -> None:
        for mine in self:
            mine.zero_()


class Part(nn.Module):
    """What objectives and remedies share. Settings are the constructor's keywords.

    Parameters are trained with the network's. All else that changes is a buffer whose shape `start` fixes, so that
    `state_dict` is all that resuming needs.
    """

    name = "custom"
    row_mean = False  # its loss is a plain mean over rows, so a batch may be run in pieces
    reads_inputs = False  # it needs the inputs themselves, so a frozen part cannot be computed once
    job: Job

    def start(self, job: Job) -> None:
        """Meet the data: refuse what it cannot work on, and make parameters and buffers."""
        self.job = job

    def before_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        """The gradients are ready."""

    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        """The weights have moved."""

    def settled(self) -> int:
        """How many steps a checkpoint must have had to be kept: before that, this part has not yet done its job."""
        return 0

    def facts(self) -> list[tuple[str, str]]:
        """What the report should say of it, once training is over."""
        return []

    def within(self, setting: str, value: Number, low: float, high: float = math.inf) -> Number:
        if not (low <= value <= high and math.isfinite(value)):
            allowed = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
            raise InputError(f"The {setting} of {self.name} must be {allowed}, not {value:g}.")
        return value

    def among(self, setting: str, value: str, *choices: str) -> str:
        if value not in choices:
            raise unknown(f"{self.name}:{setting}", value, choices)
        return value


class Objective(Part):
    """A loss, and the way in which its batches are drawn. A subclass need only write `loss`."""

    trains_head = True  # else the loop fits one on the features, whenever it scores or saves
    needs_labels = True
    needs_classes = False  # exactly one class for each row
    needs_domains = False  # two or more; its batches then hold as many rows of each
    needs_augmentation = False  # where the user names none, `Regimen` adds the usual one

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" not in vars(cls):
            cls.name = cls.__name__  # or a user's subclass of ERM would be reported as erm

    def start(self, job: Job) -> None:
        super().start(job)
        if self.needs_classes and job.task != "classification":
            raise InputError(f"The objective {self.name} needs one class for each row, not {job.task}. Use erm.")
        if self.needs_labels and job.task == "classification" and (job.y < 0).all():
            raise InputError(f"The objective {self.name} needs labels. Name them with --label, or use simclr.")
        if self.needs_domains:
            if job.domains is None or not job.has_domains:
                raise InputError(
                    f"The objective {self.name} needs training rows from two or more domains, besides any that is "
                    "held out. Name the column of sites or sources with --domain, or use erm."
                )
            self.pools = draws.pools(job.domains)

    def rows(self, step: int) -> np.ndarray:
        """The training rows of this step's batch. They depend on the seed and the step alone."""
        job = self.job
        if self.needs_domains:
            return draws.balanced(self.pools, job.batch_size, job.seed, step)
        return draws.shuffled(len(job.y), job.batch_size, job.seed, step)

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError


class Function(Objective):
    """A user's plain function from a `Batch` to its loss."""

    def __init__(self, function: Callable[[Batch], Tensor]) -> None:
        super().__init__()
        self.function = function
        self.name = getattr(function, "__name__", "custom").strip("<>")

    def loss(self, batch: Batch) -> Tensor:
        return self.function(batch)
