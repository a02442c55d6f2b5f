"""Finding a network's stem, blocks, pooled output and head, and how to pool each, from one traced pass."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

import torch
from torch import nn

from outsample.errors import InputError, unknown
from outsample.models.base import OUTPUTS
from outsample.models.networks.batches import Batch
from outsample.models.networks.plan import OUTPUT, POOLED, PROJECTED, STEM, Tap
from outsample.models.networks.taps import first_tensor, reading
from outsample.models.networks.trace import Call, Trace, width

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
_CLASS_TOKEN = re.compile(r"(^|\.)(cls|cls_token|class_token|class_embedding)$")
_MOSTLY = 0.6
SENTENCE = "sentence_embedding"  # the entry of the output in which sentence-transformers' modules end


def find_head(module: nn.Module, run: Trace) -> Tap | None:
    """The tap that gives the logits, if the network ends in a layer with one output for each class."""
    result, last = first_tensor(run.output), run.weighted[-1] if run.weighted else None
    headless = getattr(module, "num_classes", None) == 0 or (
        isinstance(run.output, Mapping) and "last_hidden_state" in run.output
    )
    if headless or result is None or last is None:
        return None
    if last.small_output is None:
        return Tap(OUTPUTS, "") if _scores_every_token(run) else None
    return Tap(OUTPUTS, "") if result.numel() == last.small_output.numel() else None


def _scores_every_token(run: Trace) -> bool:
    """A decoder's classifier does, and returns the scores of the last one."""
    shape = run.weighted[-1].gives or ()
    logits = run.output.get("logits") if isinstance(run.output, Mapping) else None
    return logits is not None and len(shape) == 3 and logits.shape == (shape[0], shape[2])


def gives_probabilities(run: Trace) -> bool:
    """Of a network with a head: whether it squashes its last layer, as a softmax or a sigmoid does."""
    result, logits = first_tensor(run.output), run.weighted[-1].small_output
    if result is None or logits is None:
        return False
    return not torch.equal(result.flatten(), logits.flatten()) and bool(((result >= 0) & (result <= 1)).all())


def find_layers(
    module: nn.Module, run: Trace, batch: int, has_head: bool, wanted: Sequence[str], whole: Collection[str] = ()
) -> list[Tap]:
    """The default layers, or those that `wanted` names: a default's name, any module's, or a pattern with `*`.

    `whole` names the classes that are known to be blocks.
    """
    root = run.calls[-1]
    blocks = _blocks(module, run, whole)
    found: list[tuple[Tap, Call]] = [(_output_of(call), call) for call in blocks or _stretches(run, has_head)]
    if blocks and (blocks[0].start or _looks_up_first(run, blocks[0])):
        found.insert(0, (Tap(STEM, blocks[0].name, "input", blocks[0].index), blocks[0]))
    if has_head:
        head = run.weighted[-1]
        pooling: Any = "last" if _scores_every_token(run) else "mean"
        found.append((Tap(POOLED, head.name, "input", head.index, pooling=pooling), head))
    else:
        found.append((Tap(POOLED, "", key=_pooled_key(module, run.output)), root))
    if isinstance(run.output, Mapping) and PROJECTED in run.output:
        found.append((Tap(PROJECTED, "", key=PROJECTED), root))
    if wanted:
        others = [(_output_of(call), call) for call in run.calls[:-1] if call.gives is not None]
        found = _select(wanted, found, [*others, (Tap(OUTPUT, ""), root)])

    taps: list[Tap] = []
    for tap, call in found:
        shape = run.output[tap.key].shape if tap.key else call.takes if tap.side == "input" else call.gives
        if shape is not None and batch in shape[:2]:
            done = call.start if tap.side == "input" else call.end
            channels = width(run.weighted[done - 1].module) if done else 0
            taps.append(_with_axes(tap, shape, batch, channels, module, taps))
        elif wanted or tap.name == POOLED:
            raise InputError(
                f"The layer {tap.name!r} does not give one tensor for each row. Name another with --layers."
            )
    return taps


def of_fixed_width(
    module: nn.Module, taps: list[Tap], call: Callable[[Batch], Any], short: Batch, long: Batch
) -> list[Tap]:
    """Where inputs differ in length, an axis that grows with them holds positions, whatever its size suggested."""

    def growing(tried: list[Tap]) -> set[str]:
        with reading(module, tried, call) as read:
            first, second = read(short), read(long)
        return {name for name in first if first[name].shape != second[name].shape}

    if wrong := growing(taps):
        taps = [
            replace(tap, channel_axis=1 if tap.channel_axis > 1 else 2) if tap.name in wrong else tap for tap in taps
        ]
        if wrong := growing(taps):
            raise InputError(f"The layer {min(wrong)!r} grows with the input's length. Name others with --layers.")
    return taps


def with_class_tokens(module: nn.Module, taps: list[Tap], call: Callable[[Batch], Any], batch: Batch) -> list[Tap]:
    """Pool by the class token wherever there is one.

    Counting tokens cannot tell: registers add some, and PVT and CvT have theirs in the last stage only. So the
    token's weights are changed, and the layers whose first position then changes are those that carry it.
    """
    tokens = [weights for name, weights in module.named_parameters() if _CLASS_TOKEN.search(name)]
    sequences = [replace(tap, pooling="token") for tap in taps if tap.channel_axis == 2]
    if not tokens or not sequences:
        return taps
    with reading(module, sequences, call) as read, torch.no_grad():
        before, kept = read(batch), [weights.clone() for weights in tokens]
        for weights in tokens:
            weights.add_(torch.linspace(-1, 1, weights.shape[-1], device=weights.device))
        after = read(batch)
        for weights, original in zip(tokens, kept, strict=True):
            weights.copy_(original)
    carry = {tap.name: tap for tap in sequences if not torch.allclose(before[tap.name], after[tap.name], 1e-3, 1e-4)}
    return [carry.get(tap.name, tap) for tap in taps]


def _looks_up_first(run: Trace, block: Call) -> bool:
    """Whether a table of embeddings is read before the block, which makes a stem with no weighted layer."""
    return any(isinstance(call.module, nn.Embedding) for call in takewhile(lambda call: call is not block, run.calls))


def _output_of(call: Call) -> Tap:
    return Tap(call.label, call.name, call=call.index)


def _blocks(module: nn.Module, run: Trace, whole: Collection[str]) -> list[Call]:
    """The repeated units with two or more weighted layers. A stage, being mostly such units, gives way to them."""
    repeated = set()
    for parent in module.modules():
        kinds = Counter(type(child) for child in parent.children())
        for child in parent.children():
            if isinstance(parent, _CONTAINERS) or (kinds[type(child)] > 1 and not isinstance(child, _CONTAINERS)):
                repeated.add(child)
    blocks: list[Call] = []
    for call in run.calls:
        if call.module in repeated and call.weight > 1 and call.takes is not None and call.gives is not None:
            inner = [block for block in blocks if block.start >= call.start]
            if type(call.module).__name__ in whole or sum(block.weight for block in inner) <= _MOSTLY * call.weight:
                blocks = [*blocks[: len(blocks) - len(inner)], call]
    # A head of several layers is no block: it ends the network.
    blocks = [block for block in blocks if block.end < len(run.weighted) or len(block.gives or ()) > 2]
    return blocks if 2 * sum(block.weight for block in blocks) >= len(run.weighted) else []


def _stretches(run: Trace, has_head: bool) -> list[Call]:
    """For a network with no blocks: each weighted layer, after the activation and pooling that follow it."""
    last: dict[int, Call] = {}
    for call in run.calls:
        if call.end and call.gives is not None and next(call.module.children(), None) is None:
            current = last.get(call.end)
            # Flattening a feature map would put every position into the embedding.
            if current is None or len(call.gives) == len(current.gives or ()):
                last[call.end] = call
    return list(last.values())[: -1 if has_head else None]


def _pooled_key(module: nn.Module, output: Any) -> str:
    """A pooler with weights of its own is passed over: transformers adds an untrained one to ViT."""
    if isinstance(output, Mapping) and SENTENCE in output:
        return SENTENCE
    pooler = getattr(module, "pooler", None)
    trainable = isinstance(pooler, nn.Module) and next(pooler.parameters(), None) is not None
    return "pooler_output" if isinstance(output, Mapping) and "pooler_output" in output and not trainable else ""


def _select(
    wanted: Sequence[str], defaults: list[tuple[Tap, Call]], others: list[tuple[Tap, Call]]
) -> list[tuple[Tap, Call]]:
    chosen: dict[str, tuple[Tap, Call]] = {}
    for name in wanted:
        pattern = defaults[-1][0].name if name == "last" else name
        matches = [pair for pair in defaults if fnmatchcase(pair[0].name, pattern)]
        matches = matches or [pair for pair in others if fnmatchcase(pair[0].name, pattern)]
        if not matches:
            raise unknown("layer", name, [tap.name for tap, _ in defaults])
        chosen |= {tap.name: (tap, call) for tap, call in matches}
    ends = {POOLED: 1, PROJECTED: 2}
    return sorted(
        chosen.values(),
        key=lambda pair: (pair[1].start if pair[0].side == "input" else pair[1].end, ends.get(pair[0].name, 0)),
    )


def _with_axes(tap: Tap, shape: torch.Size, batch: int, channels: int, module: nn.Module, earlier: list[Tap]) -> Tap:
    """The channels lie along the axis that is as wide as the last weighted layer, else the one unlike the others."""
    batch_axis = shape[:2].index(batch)
    sizes = [size for axis, size in enumerate(shape) if axis != batch_axis]
    last = len(sizes)
    if last < 2:
        return replace(tap, batch_axis=batch_axis)
    if (sizes[0] == channels) != (sizes[-1] == channels) and not (last == 3 and sizes[1] == channels):
        axis = 1 if sizes[0] == channels else last
    elif last == 3 and (sizes[0] == sizes[1]) != (sizes[1] == sizes[2]):
        axis = last if sizes[0] == sizes[1] else 1
    elif last == 2:
        axis = last
    else:
        channels_last = getattr(module, "output_fmt", "") == "NHWC" or any(t.channel_axis == last for t in earlier[-1:])
        axis = last if channels_last else 1
    registers = getattr(module, "num_prefix_tokens", 0) if axis == last == 2 else 0
    return replace(tap, batch_axis=batch_axis, channel_axis=axis, skip=registers if registers < sizes[0] else 0)
