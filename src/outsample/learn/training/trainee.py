"""Any network as an objective sees it: a function from inputs to features, and a linear head on those."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Self, cast

import torch
from torch import Tensor, nn

from outsample.learn.objectives.base import Trainee
from outsample.learn.training import freezing
from outsample.learn.training.speed import PlainAttention, exact_stem
from outsample.models.base import Item
from outsample.models.networks.batches import Batch, call, each, shapes
from outsample.models.networks.loaded import private_copy
from outsample.models.networks.plan import Tap
from outsample.models.networks.taps import reading

PIECE_WORK = 5.3e10  # multiply-adds; the activations of about that much stay in a processor's cache
FEWEST_IN_A_PIECE = 8  # each piece casts every weight again
SIZES, ALONE = "_sizes", "_values"


def with_sizes(batch: Batch, items: Sequence[Item]) -> Batch:
    """For a network that padding would mislead: a batch that can be parted again by its rows' own sizes."""
    named = {ALONE: batch} if isinstance(batch, Tensor) else batch
    return named | {SIZES: torch.tensor([[size for shape in shapes(item) for size in shape] for item in items])}


def by_size(batch: dict[str, Tensor]) -> Iterator[tuple[Tensor, Batch]]:
    """The rows of each size, and those rows without their padding."""
    kinds, kind = batch[SIZES].unique(dim=0, return_inverse=True)
    for place, sizes in enumerate(map(iter, kinds.tolist())):
        rows = (kind == place).nonzero()[:, 0]
        part = {
            name: values[rows][:, *(slice(next(sizes)) for _ in values.shape[1:])]
            for name, values in batch.items()
            if name != SIZES
        }
        yield rows, part.get(ALONE, part)


def unpadded(batch: Batch) -> Batch:
    """Some rows of a batch, as the module itself takes them."""
    return batch if isinstance(batch, Tensor) or SIZES not in batch else next(by_size(batch))[1]


class Student(Trainee):
    """The module's own last layer, if it is named, stands aside for `head`, and gets its weights in `exported`."""

    def __init__(self, module: nn.Module, features: Tap, last: str | None, example: Batch, *, mixed: bool) -> None:
        super().__init__()
        self.body, self.tap, self.last, self.mixed = private_copy(module), features, last, mixed
        self.device = next(module.parameters()).device
        self.cut: Tap | None = None
        self.stand_in: Tensor | None = None  # one input, while batches hold the frozen part's output instead
        self.resting: list[nn.Module] = []
        self.most_rows = 0  # of a piece; 0 for no limit
        self.channels_last = False
        for weight in self.body.parameters():
            weight.requires_grad_(weight.is_floating_point())
        if last is not None:
            self.body.get_submodule(last).requires_grad_(False)
        self._try_channels_last(example)
        with torch.no_grad():
            self.width = self(example).shape[1]
        self.head = nn.Linear(self.width, len(self._own("bias")) if last is not None else 1, device=self.device)

    def forward(self, inputs: Batch) -> Tensor:
        if isinstance(inputs, Tensor) or SIZES not in inputs:
            return self._features(inputs)
        rows, parts = zip(*by_size(inputs), strict=True)
        return torch.cat([self._features(part) for part in parts])[torch.cat(rows).argsort()]

    def _features(self, inputs: Batch) -> Tensor:
        with ExitStack() as stack:
            stack.enter_context(self._precision())
            if self.cut and self.stand_in is not None:
                stored = cast(Tensor, inputs)
                # The frozen part runs on one row, for whatever else it hands on. An in-place step may follow.
                stack.enter_context(freezing.at(self.body, self.cut, lambda _: stored.clone()))
                inputs = self.stand_in
            learns = torch.is_grad_enabled()
            read = stack.enter_context(reading(self.body, [self.tap], partial(call, self.body), gradients=learns))
            features = read(self._laid_out(inputs))[self.tap.name]
        return features if learns else features.clone()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self.resting:
            part.training = False
        return self

    def freeze(self, cut: Tap, example: Batch) -> None:
        self.cut, self.resting = cut, freezing.freeze(self.body.eval(), cut, self._laid_out(unpadded(example)))

    def frozen_output(self, inputs: Batch) -> Tensor:
        assert self.cut
        with self.train(False)._precision(), torch.no_grad():
            return freezing.output_of(self.body, self.cut, self._laid_out(inputs))

    def skip_frozen(self, example: Batch) -> bool:
        """From now on take the frozen part's output for inputs, if nothing else of a row gets past the cut."""
        if self.cut is None or not isinstance(example, Tensor) or self.cut.batch_axis:
            return False
        stored = self.frozen_output(example)
        with torch.no_grad():
            whole, self.stand_in = self(example), example[:1]
            with suppress(Exception):  # as when the rest of the network counts on the batch's size
                if (found := self(stored)).shape == whole.shape and torch.allclose(found, whole, 1e-3, 1e-4):
                    return True
        self.stand_in = None
        return False

    def in_pieces(self, multiply_adds: float) -> None:
        """Run a batch a few rows at a time, unless batch norm makes each row depend on the rest."""
        coupled = any(
            isinstance(part, nn.modules.batchnorm._BatchNorm) and part.training for part in self.train().modules()
        )
        if self.device.type == "cpu" and not coupled:
            self.most_rows = max(round(PIECE_WORK / max(multiply_adds, 1)), FEWEST_IN_A_PIECE)

    def piece(self, rows: int) -> int:
        """The size of even pieces of a batch."""
        return -(-rows // -(-rows // (self.most_rows or rows)))

    def changing(self) -> dict[str, Tensor]:
        """What training can change: frozen weights need no saving."""
        fixed = {name for name, weight in self.named_parameters(remove_duplicate=False) if not weight.requires_grad}
        return {name: value for name, value in self.state_dict().items() if name not in fixed}

    @torch.no_grad()
    def take_outputs(self, weight: Tensor, bias: Tensor) -> None:
        self.head.load_state_dict({"weight": weight.flatten(1), "bias": bias})

    @torch.no_grad()
    def exported(self, centre: float = 0.0, scale: float = 1.0) -> nn.Module:
        """A plain copy for inference. `centre` and `scale` are what a regression's targets were standardised by."""
        assert isinstance(self.head, nn.Linear)
        if self.last is not None:
            self._own("weight").copy_((self.head.weight * scale).view_as(self._own("weight")))
            self._own("bias").copy_(self.head.bias * scale + centre)
        self.zero_grad()
        module = private_copy(self.body)
        for weight in module.parameters():
            weight.data = weight.data.clone(memory_format=torch.contiguous_format)
        return module

    def _own(self, name: str) -> Tensor:
        return self.body.get_parameter(f"{self.last}.{name}".lstrip("."))

    @contextmanager
    def _precision(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.mixed:
                stack.enter_context(torch.autocast(self.device.type, torch.bfloat16))
                stack.enter_context(exact_stem(self.body, self.device.type))
            if self.mixed and self.device.type == "cpu":
                stack.enter_context(PlainAttention())
            yield

    def _laid_out(self, inputs: Batch) -> Batch:
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        return each(inputs, lambda x: x.contiguous(memory_format=layout) if x.ndim == 4 else x)

    def _try_channels_last(self, example: Batch) -> None:
        """Convolutions are much faster so, but a user's forward() may assume the usual layout."""
        convolutions = [part for part in self.body.modules() if isinstance(part, nn.Conv2d)]
        # On a CPU, torch corrupts memory in the channels-last gradient of a narrow, strided 1 × 1 convolution.
        unsafe = any(it.kernel_size == (1, 1) != it.stride and it.in_channels < 16 for it in convolutions)
        for layout in (torch.channels_last, torch.contiguous_format)[unsafe:] if convolutions else ():
            self.channels_last = layout is torch.channels_last
            for part in convolutions:
                part.to(memory_format=layout)
            with suppress(RuntimeError):
                self(example).sum().backward()
                break
        self.zero_grad()
