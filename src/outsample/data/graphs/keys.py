"""Hashes of a graph: one that follows the order of its nodes and edges, and one that is blind to it."""

from collections.abc import Sequence

import numpy as np
import xxhash

from outsample.data.graphs.graph import Graph

_MOST_MARKED = 64


def _mixed(values: np.ndarray, salt: int) -> np.ndarray:
    values = (values ^ (values >> np.uint64(31)) ^ np.uint64(salt)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(32))


def _colours(features: np.ndarray) -> np.ndarray:
    """A hash of each row. Adding zero turns -0.0 into 0.0."""
    bits = (features + np.float32(0)).view(np.uint32).astype(np.uint64)
    cells = _mixed(bits + (np.arange(features.shape[1], dtype=np.uint64) << np.uint64(32)), 1)
    return cells.sum(axis=1, dtype=np.uint64)


def ordered(graph: Graph) -> int:
    parts = np.array([len(graph.nodes)]), _colours(graph.nodes), graph.edges, _colours(graph.edge_values)
    return xxhash.xxh3_64_intdigest(b"".join(part.tobytes() for part in parts))


def order_blind(graphs: Sequence[Graph]) -> np.ndarray:
    """Equal for graphs that differ only in order, by Weisfeiler and Leman's refinement of node colours.

    That alone cannot tell a ring of six from two rings of three. So where keys are equal, each node that has a
    look-alike is marked in turn, which leaves only the likes of strongly regular graphs confused.
    """
    refined = [_refined(graph, _colours(graph.nodes)) for graph in graphs]
    keys = np.array([_of_multiset(colours) for colours in refined], np.uint64)
    _, family, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    for row in np.flatnonzero(sizes[family] > 1).tolist():
        keys[row] = _marked(graphs[row], refined[row])
    return keys


def _of_multiset(colours: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(np.sort(colours).tobytes())


def _refined(graph: Graph, colours: np.ndarray) -> np.ndarray:
    (source, target), bonds, classes = graph.edges, _colours(graph.edge_values), 0
    while len(source) and (count := len(np.unique(colours))) > classes:
        classes, gathered = count, _mixed(colours, 2)
        np.add.at(gathered, target, _mixed(_mixed(colours, 3)[source] + bonds, 4))
        np.add.at(gathered, source, _mixed(_mixed(colours, 5)[target] + bonds, 6))
        colours = gathered
    return colours


def _marked(graph: Graph, colours: np.ndarray) -> int:
    values, counts = np.unique(colours[np.unique(graph.edges)], return_counts=True)
    if counts.max(initial=0) < 2:
        return _of_multiset(colours)
    # Twins, such as a nitro group's two oxygens, tell nothing. So every class takes part while that is affordable.
    repeated = np.flatnonzero(counts > 1)
    repeated = repeated[np.argsort(counts[repeated], kind="stable")]
    chosen = repeated[np.cumsum(counts[repeated]) <= _MOST_MARKED]
    if not len(chosen):
        return ordered(graph)  # better to miss a copy than to report one that is none
    positions = np.arange(len(colours))
    marks = (
        np.where(positions == node, ~colours, colours) for node in np.flatnonzero(np.isin(colours, values[chosen]))
    )
    return _of_multiset(np.array([_of_multiset(_refined(graph, marked)) for marked in marks], np.uint64))
