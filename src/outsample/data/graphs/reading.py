"""Finding the columns that hold a set or a graph, and reading their cells."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.data import columns, recognise
from outsample.data.graphs import objects
from outsample.data.graphs.graph import Graph
from outsample.data.graphs.kind import Graphs, Sets, checked
from outsample.data.tables import Table
from outsample.errors import InputError, first_line, listing

PARTS = {
    "edge_index": ("edge_index", "edges"),
    "node_feat": ("node_feat", "node_features", "node_attr", "x", "nodes"),
    "edge_attr": ("edge_attr", "edge_feat", "edge_features"),
    "num_nodes": ("num_nodes",),
}
SET_NAMES = ("set", "points")
_SEEN = 200
_NUMBERS = re.compile(r"\[[\[(\s\d.,eE+\])-]*\]$")
_SQUARE = str.maketrans("()", "[]")


def find(table: Table, roles: dict[str, list[str]], kind: str | None = None) -> Graphs | None:
    """The inputs, if they are sets or graphs; `roles` then gets their columns. Other data may have settled `kind`."""
    if kind not in (None, Sets.kind, Graphs.kind):
        return None
    taken = {name for role, names in roles.items() if role != "input" for name in names}
    free = roles.get("input") or [name for name in table.order if name not in taken]
    frame = table.frame[[name for name in free if name in table.frame and name.casefold() not in recognise.KINDS]]
    frame = frame.assign(**{name: _parsed(frame[name], table.source) for name in frame if _is_written_out(frame[name])})
    parts = _graph_columns(frame)
    whole = [name for name in frame if any(map(objects.is_graph, _head(frame[name])[:1]))]
    used = list(parts.values()) or whole or _set_columns(frame, asked="input" in roles)
    if not used:
        return None
    others = [name for name in free if name not in used]
    if "input" in roles and others:
        raise InputError(f"{listing(others)} is no part of the input in {listing(used)}. Leave it out of --input.")
    # A table of images may have a column of boxes, and one of texts their tokens' places.
    evident = parts or whole or used[0].casefold() in SET_NAMES
    if {recognise.kind_of(table, name) for name in others} - {None, "text" if evident else None}:
        return None
    if not parts and len(used) > 1:
        raise InputError(f"The input can be only one of the columns {listing(used)}: pass --input.")
    roles["input"] = used
    if "label" not in roles and "y" in table.frame and "y" not in taken:
        roles["label"] = ["y"]
    if whole and not parts:
        frame = objects.graph_frame([cell if objects.is_graph(cell) else {} for cell in frame[used[0]]])
        parts = _graph_columns(frame)
    return _graphs(frame, parts, table.source) if parts else _sets(frame[used[0]], table.source)


def _is_written_out(column: pd.Series) -> bool:
    """Whether it holds a set or a part of a graph as a CSV file does, in text. Each would pass for a category."""
    if str(column.name).casefold() not in {*SET_NAMES, *(name for names in PARTS.values() for name in names)}:
        return False
    cells = column.head(_SEEN).dropna()
    return len(cells) > 0 and all(isinstance(cell, str) and _NUMBERS.match(cell) for cell in cells)


def _parsed(column: pd.Series, source: str) -> pd.Series:
    cells = np.full(len(column), None)
    for row, cell in enumerate(column):
        with _row(row, [str(column.name)], source):
            try:
                cells[row] = json.loads(cell.translate(_SQUARE)) if isinstance(cell, str) else None
            except ValueError:
                raise ValueError("it must be a whole list with commas, such as [[0, 1], [1, 2]]") from None
    return pd.Series(cells, column.index, name=column.name)


def _head(column: pd.Series) -> list[Any]:
    return column.head(_SEEN).dropna().tolist() if column.dtype == object else []


def _is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | np.ndarray) or hasattr(cell, "detach")


def _graph_columns(frame: pd.DataFrame) -> dict[str, str]:
    lists = [name for name in frame if any(map(_is_list, _head(frame[name])))]
    found = {}
    for part, names in PARTS.items():
        among = list(frame) if part == "num_nodes" else lists
        if name := next(filter(None, (columns.find(name, among) for name in names)), None):
            found[part] = name
    return found if "edge_index" in found else {}


def _set_columns(frame: pd.DataFrame, *, asked: bool) -> list[str]:
    def is_set(name: str) -> bool:
        cells = [cell for cell in _head(frame[name]) if _is_list(cell) and len(cell)]
        if not cells or name.casefold() in SET_NAMES:
            return bool(cells)
        if getattr(cells[0], "ndim", 1) > 1:
            return objects.are_sets(cells)
        if _is_list(cells[0][0]):
            return len(cells[0][0]) > 0 and isinstance(cells[0][0][0], int | float | np.number)
        return asked and len(set(map(len, cells))) > 1 and not isinstance(cells[0][0], str)

    found = [name for name in frame if is_set(name)]
    return [name for name in found if name.casefold() in SET_NAMES] or found


@contextmanager
def _row(row: int, names: Sequence[str], source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Row {row + 1:,} of {source} cannot be read from {listing(names)}: {first_line(error)}. Mend or remove it."
        ) from error


def _matrix(cell: Any) -> np.ndarray:
    try:
        values = objects.array(cell).astype(np.float32)
    except ValueError:
        raise ValueError("its vectors must hold numbers, and be equally long") from None
    return values[:, None] if values.ndim == 1 else values


def _sets(column: pd.Series, source: str) -> Sets:
    graphs: list[Graph | None] = []
    for row, cell in enumerate(column):
        with _row(row, [str(column.name)], source):
            graphs.append(checked(Graph.of_set(_matrix(cell))) if _is_list(cell) and len(cell) else None)
    return Sets(_alike(graphs, source))


def _graphs(frame: pd.DataFrame, found: Mapping[str, str], source: str) -> Graphs:
    cells = {part: frame[name].tolist() for part, name in found.items()}
    listed = [cell for cell in cells["edge_index"] if _is_list(cell) and len(cell)]
    plain = found["edge_index"].casefold() == "edges"
    # Two edges look the same either way round, so the whole column decides.
    lengths = {len(cell) for cell in listed}, {len(cell[0]) if _is_list(cell[0]) else 0 for cell in listed}
    as_pairs = lengths[0] != {2} or (lengths[1] == {2} and plain)
    if "node_feat" in cells and all(map(_numbers_them, cells["node_feat"])):
        cells["num_nodes"] = [len(cell) if _is_list(cell) else None for cell in cells.pop("node_feat")]
    graphs: list[Graph | None] = []
    for row in range(len(frame)):
        with _row(row, list(found.values()), source):
            graph = _graph({part: column[row] for part, column in cells.items()}, as_pairs)
            graphs.append(_undirected(graph) if graph and plain else graph)
    return Graphs(_alike(graphs, source))


def _numbers_them(cell: Any) -> bool:
    """A list of node numbers says only how many nodes there are."""
    return not _is_list(cell) or all(np.ndim(item) == 0 and item == place for place, item in enumerate(cell))


def _graph(cells: Mapping[str, Any], as_pairs: bool) -> Graph | None:
    if not all(_is_list(cells[part]) for part in ("edge_index", "node_feat") if part in cells):
        return None
    edges, count = _matrix_of_edges(cells["edge_index"], as_pairs), cells.get("num_nodes", np.nan)
    if "node_feat" not in cells:
        nodes = np.ones((int(edges.max(initial=-1)) + 1 if pd.isna(count) else int(count), 1))
    elif len(nodes := _matrix(cells["node_feat"])) != count and not pd.isna(count):
        raise ValueError(f"it has {count} nodes, and features for {len(nodes)}")
    values = _matrix(cells["edge_attr"]) if _is_list(cells.get("edge_attr")) else None
    return checked(Graph(nodes, edges, values)) if len(nodes) else None


def _matrix_of_edges(cell: Any, as_pairs: bool) -> np.ndarray:
    edges = objects.array(cell)
    return np.empty((2, 0), np.int64) if not edges.size else edges.T if as_pairs else edges


def _undirected(graph: Graph) -> Graph:
    """With each edge that is listed one way only listed the other way too."""
    source, target = graph.edges
    lone = np.flatnonzero(~np.isin(target * len(graph.nodes) + source, source * len(graph.nodes) + target))
    both = graph.with_edges(np.append(np.arange(len(source)), lone))
    return replace(both, edges=np.hstack([graph.edges, graph.edges[::-1, lone]]))


def _alike(graphs: list[Graph | None], source: str) -> list[Graph | None]:
    """All with the same widths. A graph with no edges does not say how wide their features would be."""
    present = {row: graph for row, graph in enumerate(graphs) if graph}
    if not present:
        raise InputError(f"Every set or graph in {source} is empty.")
    nodes = {row: graph.nodes.shape[1] for row, graph in present.items()}
    edges = {row: graph.edge_values.shape[1] for row, graph in present.items() if graph.edges.size}
    for what, widths in (("vectors", nodes), ("edge features", edges)):
        first = next(iter(widths), 0)
        if (odd := next((row for row in widths if widths[row] != widths[first]), None)) is not None:
            raise InputError(
                f"In {source}, the {what} of row {first + 1:,} have {widths[first]} numbers, and those of row "
                f"{odd + 1:,} have {widths[odd]}. Give them all the same length."
            )
    width = max(edges.values(), default=0)
    none = np.empty((0, width), np.float32) if width else None
    return [graph if not graph or graph.edges.size else replace(graph, edge_features=none) for graph in graphs]
