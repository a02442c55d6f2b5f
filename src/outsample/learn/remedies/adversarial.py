"""Adversarial training by one signed step from a random start (Wong and others, 2020). It doubles a step's cost."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from outsample.errors import InputError
from outsample.learn.objectives.base import Batch, Trainee
from outsample.learn.remedies.base import Loss, Remedy
from outsample.models.networks.batches import is_mask

PUSH = "push on the embeddings"
STRIDE = 1.25  # of the radius: a random start may lie on the wrong side
SPREAD = 4  # deviations that stand for black to white, as they roughly do in a photograph


class Adversarial(Remedy):
    """No value moves by more than `strength` / 255 of its range. In text, the values are the tokens' embeddings."""

    name = "adversarial training"
    reads_inputs = True

    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = self.within("strength", strength, 0, 255)

    def perturb(self, batch: Batch, loss: Loss) -> Batch:
        clean, span, rebuilt = self._exposed(batch)
        radius = span * self.strength / 255
        push = ((2 * torch.rand_like(clean) - 1) * radius).requires_grad_()
        slope = torch.autograd.grad(loss(rebuilt(clean + push)), push, materialize_grads=True)[0]
        return rebuilt(clean + (push.detach() + STRIDE * radius * slope.nan_to_num().sign()).clamp(-radius, radius))

    def _exposed(self, batch: Batch) -> tuple[Tensor, Any, Callable[[Tensor], Batch]]:
        """The values to attack, their range, and the way from new values to a batch."""
        inputs = batch.inputs
        named = dict(inputs) if isinstance(inputs, Mapping) else {"": inputs}

        def holding(name: str, values: Tensor) -> Any:
            return {**named, name: values} if name else values

        if floats := [name for name, values in named.items() if values.is_floating_point() and not is_mask(name)]:
            values = named[floats[0]]
            # A table's columns each have their own unit.
            deviation = values.std(0 if self.job.kind == "table" else None, correction=0)
            span = self.job.span if self.job.kind == "image" else SPREAD * deviation
            return values, span, lambda new: replace(batch, inputs=holding(floats[0], new))

        network, tokens = Pushed(batch.network), named.get("input_ids", next(iter(named.values())))
        table = network.table.weight.detach()
        zeros = table.new_zeros(*tokens.shape, table.shape[1])
        span = SPREAD * float(table[tokens].std())
        return zeros, span, lambda new: replace(batch, network=network, inputs=holding(PUSH, new))


class Pushed(Trainee):
    """A network whose inputs also say what to add to its tokens' embeddings."""

    def __init__(self, network: Trainee) -> None:
        super().__init__()
        self.network, self.head = network, network.head
        tables = [module for module in network.modules() if isinstance(module, nn.Embedding)]
        if not tables:
            raise InputError("This model's inputs are not numbers that can be moved a little. Leave out --adversarial.")
        # A transformers model knows which of its tables holds the words; else it is the longest.
        owner: Any = next((part for part in network.modules() if hasattr(part, "get_input_embeddings")), None)
        self.table = owner.get_input_embeddings() if owner else max(tables, key=lambda table: table.num_embeddings)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        rest = {name: values for name, values in inputs.items() if name != PUSH}
        with self.table.register_forward_hook(lambda module, given, embedded: embedded + inputs[PUSH]):
            return self.network(rest.get("", rest))
