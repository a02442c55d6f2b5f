"""Changing a set or a graph: its order, which never matters, and damage, which may."""

from dataclasses import replace
from typing import Any

import numpy as np

from outsample.data.cell_noise import DEVIATIONS, SHARES
from outsample.data.graphs.graph import Graph
from outsample.data.transforms import Motion

DROPPED = [f"{share:.0%} of them" for share in SHARES]
NOISE = [f"{deviation:.0%} of the spread" for deviation in DEVIATIONS]


def _order(count: int, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(count)
    return np.roll(order, 1) if (order == np.arange(count)).all() else order


def reordered(decoded: Any, rng: np.random.Generator) -> Any:
    """A set's items, or a graph's nodes and edges."""
    if not isinstance(decoded, Graph):
        return decoded[_order(len(decoded), rng)]
    graph = decoded.with_nodes(_order(len(decoded.nodes), rng))
    # Sorted again, as a file would list them.
    return graph.with_edges(np.lexsort(graph.edges[::-1]))


# A map has a row for each item or node, so it is reordered as a set is.
ORDER = Motion(reordered, reordered, prepared=False)


def corrupt(graph: Graph, name: str, severity: int, spread: np.ndarray, rng: np.random.Generator) -> Graph:
    """The draws do not depend on the severity, so that each step adds to the one before."""
    if name == "noise":
        noise = rng.standard_normal(graph.nodes.shape) * DEVIATIONS[severity - 1] * spread
        return replace(graph, nodes=(graph.nodes + noise).astype(np.float32))
    if name == "dropped-edges":
        # The two directions of an edge go together.
        pairs, pair = np.unique(np.sort(graph.edges, axis=0).T @ [len(graph.nodes), 1], return_inverse=True)
        return graph.with_edges(np.flatnonzero(rng.random(len(pairs))[pair] >= SHARES[severity - 1]))
    draws = rng.random(len(graph.nodes))
    return graph.with_nodes(np.flatnonzero(draws >= min(SHARES[severity - 1], draws.max())))
