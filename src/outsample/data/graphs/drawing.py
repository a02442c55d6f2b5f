"""A small picture of a set or a graph, for a report's examples."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import sparse
from scipy.sparse import csgraph

from outsample.data.graphs.graph import Graph

SIDE, _FINER = 96, 3
_MOST_NODES = 150
_COLOURS = ("#4b5563", "#2563eb", "#dc2626", "#16a34a", "#9333ea", "#ea580c", "#0891b2", "#a16207")


def jpeg(graph: Graph, *, is_set: bool) -> bytes:
    """A set by its first two numbers, and a graph by its distances, with a colour for each node's largest feature."""
    graph = graph if is_set else graph.with_nodes(np.arange(min(len(graph.nodes), _MOST_NODES)))
    places = np.pad(graph.nodes[:, :2], ((0, 0), (0, 2)))[:, :2] * [1, -1] if is_set else _layout(graph)
    places = places - (places.min(axis=0) + places.max(axis=0)) / 2
    side = SIDE * _FINER
    places = side * (0.5 + 0.43 * places / (np.abs(places).max() or 1))
    picture = Image.new("RGB", (side, side), "white")
    pen, radius = ImageDraw.Draw(picture), float(np.clip(0.14 * side / np.sqrt(len(places)), 2, 10))
    for ends in graph.edges.T:
        pen.line(places[ends].ravel().tolist(), "#9ca3af", _FINER)
    for (x, y), kind in zip(places.tolist(), graph.nodes.argmax(axis=1), strict=True):
        pen.circle((x, y), radius, _COLOURS[1 if is_set else kind % len(_COLOURS)])
    buffer = io.BytesIO()
    picture.reduce(_FINER).save(buffer, "JPEG", quality=85, optimize=True)
    return buffer.getvalue()


def _layout(graph: Graph) -> np.ndarray:
    """Stress majorisation of the path lengths, from a circle."""
    count = len(graph.nodes)
    links = sparse.csr_matrix((np.ones(graph.edges.shape[1]), tuple(graph.edges)), (count, count))
    wanted = csgraph.shortest_path(links, directed=False, unweighted=True)
    wanted[np.isinf(wanted)] = wanted[np.isfinite(wanted)].max() + 1
    weights, places = 1 / np.maximum(wanted, 1) ** 2, np.exp(2j * np.pi * np.arange(count) / count) * count / 4
    for _ in range(150):
        apart = places[:, None] - places
        places = (weights * (places + wanted * apart / np.maximum(np.abs(apart), 1e-9))).sum(1) / weights.sum(1)
    return np.column_stack([places.real, places.imag])
