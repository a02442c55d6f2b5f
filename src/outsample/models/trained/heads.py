"""A copy of a network that ends in one linear layer with an output for each class."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from outsample.models.networks import layers
from outsample.models.networks.adapter import TorchNetwork
from outsample.models.networks.batches import Batch, call, masks_in
from outsample.models.networks.loaded import private_copy
from outsample.models.networks.plan import Tap
from outsample.models.networks.pretrained import is_transformers
from outsample.models.networks.taps import first_tensor, pool, reading, tapped
from outsample.models.networks.trace import Trace, trace, width

_CLASSIFIERS = {"image": "Image", "text": "Sequence", "audio": "Audio"}
_PROBLEMS = {"classification": "single_label_classification", "multilabel": "multi_label_classification"}


class Headed(nn.Module):
    """A head on the embedding of a network that has no place of its own for one."""

    def __init__(self, body: nn.Module, tap: Tap, features: int, outputs: int) -> None:
        super().__init__()
        self.body, self.tap, self.head = body, tap, nn.Linear(features, outputs)

    def forward(self, x: Tensor | None = None, /, **named: Tensor) -> Tensor:
        batch, found = named if x is None else x, []

        def record(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> None:
            found.append(tapped(self.tap, args, kwargs, output))

        with self.body.get_submodule(self.tap.module).register_forward_hook(record, with_kwargs=True):
            call(self.body, batch)
        embedding = found[self.tap.call]
        assert embedding is not None
        return self.head(pool(embedding, self.tap, masks_in(batch)).to(self.head.weight.dtype))


def is_timm(module: nn.Module) -> bool:
    return hasattr(module, "pretrained_cfg") and hasattr(module, "reset_classifier")


def example_for(network: TorchNetwork) -> Batch:
    """Two made-up rows of one size."""
    session = network.session
    probes = session.feed.probes(network.plan.shape)
    return session.collate([probes[1]] * 2 if session.feed.ragged else probes)


def embedding_of(network: TorchNetwork) -> Tap:
    return network.plan.taps[len(network.card.layers) - 1]


def with_head(network: TorchNetwork, task: str, classes: Sequence[str]) -> tuple[nn.Module, str]:
    """The copy, and what now comes before the names of its layers. Its library builds the head where it can."""
    module, embedding, batch = network.session.module, embedding_of(network), example_for(network)
    outputs, device = 1 if task == "regression" else len(classes), network.device
    # A user's forward() may do anything after its last layer, and fail in any way when that layer changes.
    with suppress(Exception):
        changed, prefix = _with_outputs(private_copy(module), batch, network.kind, outputs)
        changed = changed.eval().requires_grad_(False).to(device)
        if _ends_plainly(changed, _traced(changed, batch), task):
            _name_outputs(changed, task, classes)
            return changed, prefix
    with reading(module, [embedding], partial(call, module)) as read:
        features = read(batch)[embedding.name].shape[1]
    return Headed(private_copy(module), embedding, features, outputs).eval().requires_grad_(False).to(device), "body."


def headless(module: nn.Module) -> nn.Module:
    """A copy without timm's head, which training without labels would leave stale. Other heads cannot be removed."""
    module = private_copy(module)
    if is_timm(module):
        module.reset_classifier(0)  # type: ignore[operator]
    return module


def _traced(module: nn.Module, batch: Batch) -> Trace:
    return trace(module, partial(call, module), batch)


def _with_outputs(module: Any, batch: Batch, kind: str, outputs: int) -> tuple[nn.Module, str]:
    run = _traced(module, batch)
    if layers.find_head(module, run) is None:
        if is_timm(module):
            module.reset_classifier(outputs)
            return module, ""
        return _classifier(module, kind, outputs)
    last = run.weighted[-1]
    if width(last.module) != outputs:
        if is_timm(module):
            module.reset_classifier(outputs)
        else:
            module.set_submodule(last.name, nn.Linear(last.module.in_features, outputs))  # type: ignore[arg-type]
    return module, ""


def _classifier(base: Any, kind: str, outputs: int) -> tuple[nn.Module, str]:
    """transformers' own classifier around a bare encoder."""
    import transformers

    config = copy.deepcopy(base.config)
    config.num_labels = outputs
    made = getattr(transformers, f"AutoModelFor{_CLASSIFIERS[kind]}Classification").from_config(config).float()
    missing = made.base_model.load_state_dict(base.base_model.state_dict(), strict=False).missing_keys
    if made.base_model is made or any("pooler" not in name for name in missing):
        raise ValueError("its classifier has another encoder")
    return made, f"{made.base_model_prefix}." * (base.base_model is base)


def _ends_plainly(module: nn.Module, run: Trace, task: str) -> bool:
    """Whether what it returns is what the loss will take its last layer to mean."""
    last, result = run.weighted[-1], first_tensor(run.output)
    if layers.find_head(module, run) is None or last.index or getattr(last.module, "bias", None) is None:
        return False
    assert result is not None and last.small_output is not None and last.takes is not None
    if last.takes.numel() != len(result) * last.module.weight[0].numel():  # type: ignore[index]
        return False
    logits, result = last.small_output.reshape(len(result), -1), result.reshape(len(result), -1)
    meant = {"classification": (logits.softmax(1), logits.log_softmax(1)), "multilabel": (logits.sigmoid(),)}
    return any(torch.allclose(result, same, atol=1e-5) for same in (logits, *meant.get(task, ())))


def _name_outputs(module: Any, task: str, classes: Sequence[str]) -> None:
    if is_timm(module):
        kept = {name: value for name, value in module.pretrained_cfg.items() if not name.startswith("label_")}
        module.pretrained_cfg = kept | ({"label_names": list(classes)} if classes else {})
    elif is_transformers(module):
        names = list(classes) or ["LABEL_0"]
        module.config.num_labels = module.num_labels = len(names)  # PVT's does not follow its id2label
        module.config.id2label = dict(enumerate(names))
        module.config.label2id = {name: place for place, name in enumerate(names)}
        module.config.problem_type = _PROBLEMS.get(task, task)
