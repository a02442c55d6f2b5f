"""`Graph`: what one row of graph data is."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Graph:
    """Edges are directed: an undirected one is listed both ways."""

    nodes: np.ndarray  # nodes × features
    edges: np.ndarray  # 2 × edges: the positions of the sources, then of the targets
    edge_features: np.ndarray | None = None  # edges × features

    @staticmethod
    def of_set(items: np.ndarray) -> "Graph":
        return Graph(items, np.empty((2, 0), np.int64))

    @property
    def edge_values(self) -> np.ndarray:
        return np.empty((self.edges.shape[1], 0), np.float32) if self.edge_features is None else self.edge_features

    def with_nodes(self, kept: np.ndarray) -> "Graph":
        """These nodes, in this order, and the edges among them."""
        place = np.full(len(self.nodes), -1)
        place[kept] = np.arange(len(kept))
        moved = Graph(self.nodes[kept], place[self.edges], self.edge_features)
        return moved.with_edges(np.flatnonzero((moved.edges >= 0).all(axis=0)))

    def with_edges(self, kept: np.ndarray) -> "Graph":
        return Graph(self.nodes, self.edges[:, kept], None if self.edge_features is None else self.edge_features[kept])
