"""Which layers, pooled in which ways, are worth trying side by side."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from outsample.learn.recipes import Field, Source

MOST_FEATURES = 4608  # of one source; beyond it, layers are passed over at even steps

Poolings = Mapping[str, Mapping[str, str]]  # for each layer, each pooling's name, the usual one first


def sources(position: int, prefix: str, poolings: Poolings, sample: Callable[[Field], np.ndarray]) -> list[Source]:
    """One backbone's, the plainest first. `sample` gives some rows of a field."""
    layers = {
        layer: [(position, name) for name in ways.values() if sample((position, name)).shape[1]]
        for layer, ways in poolings.items()
    }
    *inner, last = layers
    found = [Source(f"{prefix}{last}", (layers[last][0],), standardised) for standardised in (False, True)]
    # A CNN's pooled output is its last block over again.
    stack = inner if inner and _same(sample(layers[inner[-1]][0]), sample(layers[last][0])) else [*inner, last]
    half = len(stack) // 2
    spans = [(stack[half:], False), (stack[-max(len(stack) // 4, 1) :], True), (stack[half:], True), (stack, True)]
    for span, every_pooling in [*spans, (stack[: half + 1], True)]:
        chosen = {layer: layers[layer] if every_pooling else layers[layer][:1] for layer in span}
        kept = _thinned(span, [sum(sample(field).shape[1] for field in chosen[layer]) for layer in span])
        fields = tuple(field for layer in kept for field in chosen[layer])
        ways = dict.fromkeys(
            way for layer in kept for way, name in poolings[layer].items() if (position, name) in fields
        )
        title = kept[0] if len(kept) == 1 else f"{len(kept)} layers from {kept[0]} to {kept[-1]}"
        if all(fields != other.fields for other in found):
            found.append(Source(f"{prefix}{title}, by {' and '.join(ways)}", fields, True))
    return found


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and bool(np.linalg.norm(first - second) <= 0.01 * np.linalg.norm(second))


def _thinned(layers: Sequence[str], widths: Sequence[int]) -> Sequence[str]:
    step = next((step for step in range(1, len(layers)) if sum(widths[::-step]) <= MOST_FEATURES), len(layers))
    return layers[::-step][::-1]


def joined(parts: Sequence[Source]) -> Source:
    return Source(" + ".join(part.title for part in parts), tuple(f for part in parts for f in part.fields), True)
