"""MAML (Finn and others, 2017): weights from which a few gradient steps learn a new task well."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from outsample.learn.objectives.base import Batch
from outsample.learn.objectives.episodes import Episodes

HEAD_RATE = 4.0  # for each way: one step then gives each class four times its mean feature as its weights


class MAML(Episodes):
    """`order=1` leaves out the second derivatives, as the paper also does, and saves most of the time and memory."""

    name = "maml"

    def __init__(
        self, ways: int | None = None, shots: int | None = None, steps: int = 3, rate: float = 0.01, order: int = 1
    ) -> None:
        super().__init__(ways, shots)
        self.steps, self.rate, self.exact = self.within("steps", steps, 1), rate, self.within("order", order, 1, 2) > 1

    def loss(self, batch: Batch) -> Tensor:
        support, query = self.parted(batch)
        # The fused attention kernels have no second derivative.
        with sdpa_kernel(SDPBackend.MATH) if self.exact else nullcontext():
            return functional.cross_entropy(self.adapted(support)(query), query.y)

    def adapted(self, support: Batch) -> Callable[[Batch], Tensor]:
        """From a batch to its logits, once the network and a new head have taken their steps on the support rows."""
        named = support.network.named_parameters()
        body: dict[str, Tensor] = {name: weight for name, weight in named if weight.requires_grad}
        ways = int(support.y.max()) + 1
        # Classes are numbered anew in each episode, so the head has nothing to carry over, and starts from zero.
        head = torch.zeros(self.job.width, ways, device=support.y.device, requires_grad=True)

        def features(batch: Batch) -> Tensor:
            # With tie_weights, a layer that is held under two names does not get its own weights back.
            found = functional_call(batch.network, body, (batch.inputs,), tie_weights=False)
            return functional.dropout(found, batch.dropout)

        for _ in range(self.steps):
            seen = features(support)
            # The head reads centred features of unit length, so that one rate suits every network.
            centre = seen.mean(0)
            length = ((seen - centre).square().sum(1).mean() + 1e-12).sqrt()
            loss = functional.cross_entropy((seen - centre) / length @ head, support.y)
            to_head, *slopes = torch.autograd.grad(
                loss, [head, *body.values()], create_graph=self.exact, retain_graph=True, materialize_grads=True
            )
            # No step is longer than `rate`, however steep a pretrained network is.
            rate = self.rate / sum((slope.square().sum() for slope in slopes), loss.new_zeros(())).clamp(min=1).sqrt()
            head = head - HEAD_RATE * ways * to_head
            body = {name: weight - rate * slope for (name, weight), slope in zip(body.items(), slopes, strict=True)}
        return lambda batch: (features(batch) - centre) / length @ head
