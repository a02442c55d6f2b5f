"""Sets and graphs that are Python objects, as table columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.data.graphs.graph import Graph
from outsample.data.stores import Spooled
from outsample.data.tables import Table

_FIELDS = {"node_feat": ("node_feat", "x"), "edge_index": ("edge_index",), "edge_attr": ("edge_attr",)}
_OTHERS = ("num_nodes", "y")
_SEEN = 200
_NARROW = 4  # an array of this few columns is a cloud of points, and no picture


def array(value: Any) -> np.ndarray:
    """Of a tensor, of nested lists, or of the arrays within an array that Arrow gives."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    nested = isinstance(value, np.ndarray) and value.dtype == object
    return np.asarray(value.tolist() if nested else value)


def is_graph(value: object) -> bool:
    if isinstance(value, Mapping):
        return "edge_index" in value
    return isinstance(value, Graph) or _is_networkx(value) or getattr(value, "edge_index", None) is not None


def _is_networkx(value: object) -> bool:
    return any(kind.__module__.startswith("networkx.") for kind in type(value).__mro__)


def fields(graph: Any) -> dict[str, Any]:
    """The cells of a `Graph`, a mapping, a PyTorch Geometric `Data` or a NetworkX graph, in Hugging Face's layout."""
    if isinstance(graph, Mapping):
        return dict(graph)
    if isinstance(graph, Graph):
        return {"node_feat": graph.nodes, "edge_index": graph.edges, "edge_attr": graph.edge_features}
    if _is_networkx(graph):
        return _from_networkx(graph)
    names = _FIELDS | {name: (name,) for name in _OTHERS}
    given = {column: (getattr(graph, name, None) for name in options) for column, options in names.items()}
    return {column: next((value for value in values if value is not None), None) for column, values in given.items()}


def _from_networkx(graph: Any) -> dict[str, Any]:
    place, edges = {node: at for at, node in enumerate(graph)}, list(graph.to_directed(as_view=True).edges(data=True))

    def attribute(name: str, owners: list[dict[str, Any]]) -> list[Any] | None:
        return [owner[name] for owner in owners] if owners and all(name in owner for owner in owners) else None

    return {
        "node_feat": attribute("x", [values for _, values in graph.nodes(data=True)]),
        "edge_index": [[place[edge[end]] for edge in edges] for end in (0, 1)],
        "edge_attr": attribute("edge_attr", [values for *_, values in edges]),
        "num_nodes": len(place),
        "y": graph.graph.get("y"),
    }


def _cell(value: Any) -> Any:
    """As lists, which a table can be written with."""
    if hasattr(value, "detach") or isinstance(value, np.ndarray):
        value = array(value)
        return list(value) if value.ndim > 1 else value if value.ndim else value.item()
    return value


def graph_frame(graphs: Sequence[Any]) -> pd.DataFrame:
    frame = pd.DataFrame([{name: _cell(value) for name, value in fields(graph).items()} for graph in graphs])
    return frame.dropna(axis="columns", how="all")


def frame_of(inputs: Sequence[Any]) -> pd.DataFrame | None:
    """The columns of a list or an array of inputs, if they are graphs or sets."""
    if is_graph(inputs[0]):
        return graph_frame(inputs)

    def loaded(rows: range) -> Iterator[Any]:
        return (cell.load() if isinstance(cell := inputs[row], Spooled) else cell for row in rows)

    if not are_sets(loaded(range(min(len(inputs), _SEEN)))):
        return None
    return pd.DataFrame({"set": np.fromiter((list(array(items)) for items in loaded(range(len(inputs)))), object)})


def are_sets(cells: Iterable[Any]) -> bool:
    """Whether these are sets, and not grey pictures: narrow matrices, or floats of one width and several lengths."""
    shapes, floats = set(), True
    for cell in cells:
        try:
            values = array(cell) if isinstance(cell, list | np.ndarray) or hasattr(cell, "detach") else None
        except ValueError:
            return False
        if values is None or (values.size and (values.ndim != 2 or values.dtype.kind not in "fi")):
            return False
        if values.size:
            shapes.add(values.shape)
            floats &= values.dtype.kind == "f"
    widths = {width for _, width in shapes}
    return len(widths) == 1 and (min(widths) <= _NARROW or (floats and len(shapes) > 1))


def with_plain_labels(table: Table) -> Table:
    """Hugging Face and PyTorch Geometric keep a graph's one label in a list, which would read as several."""
    if "y" not in table.frame or table.frame["y"].dtype != object or {"edge_index", "edges"}.isdisjoint(table.frame):
        return table
    cells = [array(cell).ravel() for cell in table.frame["y"]]
    if all(len(cell) == 1 for cell in cells):
        return replace(table, frame=table.frame.assign(y=pd.Series([cell.item() for cell in cells])))
    return replace(table, frame=table.frame.assign(y=[cell if len(cell) > 1 else None for cell in cells]))
