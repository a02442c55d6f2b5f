"""Sets and graphs behind the `Inputs` interface."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from outsample.cache import derived
from outsample.data import transforms
from outsample.data.features import FEWEST_DISTINCT
from outsample.data.graphs import changes, keys, objects
from outsample.data.graphs.graph import Graph
from outsample.data.kind import Inputs
from outsample.data.transforms import Own, Transform
from outsample.exhibits import Example

DEEP_SETS, MESSAGE_PASSING = "deep-sets", "message-passing"
_DEGREES = 8  # the higher ones are counted together
_SPREAD_ROWS = 2000


def checked(graph: Graph) -> Graph:
    """In the usual types. Raises ValueError for what is no graph."""
    nodes, edges = np.asarray(graph.nodes, np.float32), np.asarray(graph.edges)
    values = None if graph.edge_features is None else np.asarray(graph.edge_features, np.float32)
    if nodes.ndim != 2 or not nodes.size:
        raise ValueError("it must have one or more vectors, all equally long")
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iuf":
        raise ValueError("its edges must be two lists of node numbers, or a list of pairs")
    if (wrong := edges[(edges < 0) | (edges >= len(nodes)) | (edges % 1 != 0)]).size:
        raise ValueError(f"an edge has the node {wrong[0]:g}, and its nodes are numbered 0 to {len(nodes) - 1}")
    if values is not None and (values.ndim != 2 or len(values) != edges.shape[1]):
        raise ValueError(f"it has {edges.shape[1]} edges, and features for {len(values)}")
    if not np.isfinite(nodes).all() or (values is not None and not np.isfinite(values).all()):
        raise ValueError("it has missing or infinite numbers")
    return Graph(nodes, edges.astype(np.int64), values)


class Graphs(Inputs):
    kind = "graph"
    raw_name = "counts and averages of the nodes and edges"
    default_model = MESSAGE_PASSING
    _parts = "nodes"

    def __init__(self, graphs: list[Graph | None]) -> None:
        """None stands for a row that is missing or empty."""
        self._graphs = graphs

    def __len__(self) -> int:
        return len(self._graphs)

    def take(self, rows: np.ndarray) -> Self:
        part = self._of(self.read(rows))
        if "hashes" in vars(self):
            part.hashes = self.hashes[rows]
        return part

    def read(self, rows: np.ndarray) -> Iterator[Any]:
        return (self._graphs[row] for row in rows)

    def decode(self, stored: Graph) -> Any:
        # Copies, since a user's function may work in place.
        values = None if stored.edge_features is None else stored.edge_features.copy()
        return Graph(stored.nodes.copy(), stored.edges.copy(), values)

    @cached_property
    def hashes(self) -> np.ndarray:  # type: ignore[override]
        return np.array([keys.ordered(graph) if graph else 0 for graph in self._graphs], np.uint64)

    def unreadable(self) -> np.ndarray:
        return self._sizes == 0

    def raw(self, rows: np.ndarray) -> np.ndarray:
        blank = np.zeros_like(self._summary(next(filter(None, self._graphs))))
        return np.array([self._summary(graph) if graph else blank for graph in self.read(rows)], np.float32)

    def examples(self, rows: np.ndarray, names: list[str]) -> list[Example]:
        from outsample.data.graphs.drawing import jpeg

        pairs = zip(names, self.read(rows), strict=True)
        return [Example(name, graph and jpeg(graph, is_set=self.kind == "set")) for name, graph in pairs]

    def traits(self) -> dict[str, pd.DataFrame]:
        return {self._parts: pd.DataFrame({self._parts: self._sizes})}

    def copy_keys(self) -> np.ndarray:
        return self._copy_keys

    def corruptions(self) -> dict[str, list[str]]:
        return {"dropped-nodes": changes.DROPPED, "dropped-edges": changes.DROPPED}

    def corrupted(self, rows: np.ndarray, name: str, severities: np.ndarray, seed: int, side: int | None) -> Self:
        draws = map(np.random.default_rng, derived(self.hashes[rows], name, seed))
        each = zip(self.read(rows), severities, draws, strict=True)
        return self._of(changes.corrupt(graph, name, severity, self._spread, rng) for graph, severity, rng in each)

    def transforms(self, own: Own) -> dict[str, Transform]:
        make = transforms.remaking(self, self._from_decoded, "order", changes.reordered)
        order = Transform(f"the {self._parts} shuffled", make, changes.ORDER, never_matters=True)
        return {"order": order} | transforms.users(self, self._from_decoded, own)

    def _of(self, graphs: Iterable[Graph | None]) -> Self:
        return type(self)(list(graphs))

    def _from_decoded(self, decoded: Iterable[Any]) -> Self:
        return self._of(checked(self._stored(each)) for each in decoded)

    def _stored(self, decoded: Any) -> Graph:
        if not isinstance(decoded, Graph):
            raise TypeError(f"it must return an outsample.Graph, not {type(decoded).__name__}")
        return decoded

    def _summary(self, graph: Graph) -> np.ndarray:
        degrees = np.bincount(graph.edges[1], minlength=len(graph.nodes)).clip(max=_DEGREES)
        shares = np.bincount(degrees, minlength=_DEGREES + 1) / len(degrees)
        count = graph.edges.shape[1]
        bonds = graph.edge_values.sum(axis=0, dtype=np.float64) / max(count, 1)
        return np.concatenate([_moments(graph.nodes), shares, bonds, [np.log1p(count)]])

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([len(graph.nodes) if graph else 0 for graph in self._graphs])

    @cached_property
    def _spread(self) -> np.ndarray:
        return np.vstack([graph.nodes for graph in self._graphs[:_SPREAD_ROWS] if graph]).std(axis=0)

    @cached_property
    def _copy_keys(self) -> np.ndarray:
        found, present = np.arange(len(self), dtype=np.uint64), np.flatnonzero(self._sizes)
        blind = keys.order_blind(list(self.read(present)))
        # Where nearly every row has an equal, as among pairs of digits, that is chance and no copying.
        if len(np.unique(blind)) >= FEWEST_DISTINCT * len(blind):
            found[present] = blind
        return found


class Sets(Graphs):
    """Decoded, a set is an array of items × features."""

    kind = "set"
    raw_name = "counts and averages of the items"
    default_model = DEEP_SETS
    _parts = "items"

    def decode(self, stored: Graph) -> np.ndarray:
        return stored.nodes.copy()

    def corruptions(self) -> dict[str, list[str]]:
        return {"noise": changes.NOISE, "dropped-items": changes.DROPPED}

    def _stored(self, decoded: Any) -> Graph:
        return Graph.of_set(objects.array(decoded))

    def _summary(self, graph: Graph) -> np.ndarray:
        return _moments(graph.nodes)


def _moments(vectors: np.ndarray) -> np.ndarray:
    exact = vectors.astype(np.float64)
    return np.concatenate([exact.mean(0), exact.std(0), exact.min(0), exact.max(0), [np.log(len(exact))]])
