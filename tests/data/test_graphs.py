"""Sets and graphs as inputs: every way of giving them, their keys, and their changes."""

import json
from itertools import combinations
from types import SimpleNamespace

import graph_cases as cases
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import outsample
from outsample import Graph, InputError
from outsample.cache import Cache
from outsample.data.graphs import changes, keys
from outsample.data.load import load

GRAPHS, Y = cases.graphs(20)
SETS, SHAPES = cases.sets(20)


def written(frame, path):
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_json(path, orient="records", lines=True)
    return path


def as_networkx(graph):
    made = nx.DiGraph()
    made.add_nodes_from((f"n{node}", {"x": x}) for node, x in enumerate(graph.nodes))
    ends = zip(*graph.edges, graph.edge_features, strict=True)
    made.add_edges_from((f"n{a}", f"n{b}", {"edge_attr": values}) for a, b, values in ends)
    return made


def as_geometric(graph, label):
    x, edges, values = map(torch.tensor, (graph.nodes, graph.edges, graph.edge_features))
    return SimpleNamespace(x=x, edge_index=edges, edge_attr=values, y=torch.tensor([int(label == "star")]))


def as_pairs(frame):
    pairs = [np.transpose(edges).tolist() for edges in frame.pop("edge_index")]
    return frame.rename(columns={"node_feat": "nodes"}).assign(edges=pairs)


FORMS = {
    "parquet": lambda folder: written(cases.hub_frame(GRAPHS, Y), folder / "g.parquet"),
    "json lines": lambda folder: written(cases.hub_frame(GRAPHS, Y), folder / "g.jsonl"),
    "pairs": lambda _: as_pairs(cases.hub_frame(GRAPHS, Y)),
    "objects": lambda _: (GRAPHS, Y),
    "objects in a frame": lambda _: pd.DataFrame({"molecule": GRAPHS, "label": Y}),
    "a dataset of pairs": lambda _: list(zip(GRAPHS, Y, strict=True)),
    "mappings": lambda _: cases.hub_frame(GRAPHS, Y).to_dict("records"),
    "geometric": lambda _: [*map(as_geometric, GRAPHS, Y)],
    "networkx": lambda _: ([*map(as_networkx, GRAPHS)], Y),
}


def dense(graph):
    matrix = np.zeros((len(graph.nodes), len(graph.nodes), graph.edge_values.shape[1]))
    np.add.at(matrix, tuple(graph.edges), graph.edge_values)
    return matrix


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_graphs(form, tmp_path):
    samples = cases.loaded(FORMS[form](tmp_path))
    assert (samples.inputs.kind, samples.targets.task) == ("graph", "classification")
    assert samples.targets.y.tolist() == [0, 1] * 10
    for found, graph in zip(cases.decoded(samples), GRAPHS, strict=True):
        np.testing.assert_allclose(found.nodes, graph.nodes, atol=1e-6)
        np.testing.assert_allclose(dense(found), dense(graph), atol=1e-6)


@pytest.mark.parametrize("form", ["parquet", "jsonl", "arrays", "tensors"])
def test_every_form_gives_the_same_sets(form, tmp_path):
    frame = pd.DataFrame({"cloud": [items.tolist() for items in SETS], "label": SHAPES, "weight": 1.5})
    objects = {"arrays": (SETS, SHAPES), "tensors": list(zip(map(torch.tensor, SETS), SHAPES, strict=True))}
    samples = cases.loaded(objects.get(form) or written(frame, tmp_path / f"s.{form}"))
    assert samples.inputs.kind == "set"
    for found, items in zip(cases.decoded(samples), SETS, strict=True):
        np.testing.assert_allclose(found, items, atol=1e-6)


def test_pictures_and_their_boxes_are_no_sets():
    grey = np.random.default_rng(0).random((20, 8, 8))
    assert cases.loaded((grey, SHAPES)).inputs.kind == "image"
    frame = pd.DataFrame({"photo": list(grey), "boxes": [items.tolist() for items in SETS], "label": SHAPES})
    assert cases.loaded(frame).inputs.kind == "image"
    assert cases.loaded(frame, input="boxes").inputs.kind == "set"


def tu_folder(root, **changed):
    files = {"A": "1, 2\n2, 1\n4, 5\n5, 4\n", "graph_indicator": "1\n1\n2\n3\n3\n", "graph_labels": "1\n-1\n1\n"}
    files |= {
        "node_labels": "0\n2\n0\n2\n2\n",
        "node_attributes": ".1\n.2\n.3\n.4\n.5\n",
        "edge_labels": "0\n0\n1\n1\n",
    }
    for name, text in (files | changed).items():
        (root / f"TOY_{name}.txt").write_text(text)
    return root


def test_a_folder_in_the_tu_layout(tmp_path):
    samples = cases.loaded(tu_folder(tmp_path))
    first, lone, last = cases.decoded(samples)
    assert samples.targets.spelled(samples.targets.y).tolist() == ["1", "-1", "1"]
    np.testing.assert_allclose(first.nodes, [[0.1, 1, 0, 0], [0.2, 0, 0, 1]])
    assert (lone.edges.shape, lone.edge_features.shape) == ((2, 0), (0, 2))
    assert (last.edges.tolist(), last.edge_features.tolist()) == ([[0, 1], [1, 0]], [[0, 1], [0, 1]])


@pytest.mark.parametrize(
    ("changed", "said"),
    [({"A": "1, 3\n"}, "two graphs"), ({"A": "1, 9\n"}, "from 1 to 5"), ({"graph_labels": "1\n"}, "call for 3")],
)
def test_a_broken_tu_folder_is_refused(changed, said, tmp_path):
    with pytest.raises(InputError, match=said):
        cases.loaded(tu_folder(tmp_path, **changed))


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ({"edge_index": [[0, 1, 1], [1, 0, 2]]}, "Row 2 .* the node 2"),
        ({"node_feat": [[1, 2], [3]]}, "Row 2 .* equally long"),
        ({"node_feat": [[1, 2], [3, None]]}, "Row 2 .* missing"),
        ({"node_feat": [[1], [3]]}, "row 1 have 2 numbers, and those of row 2 have 1"),
        ({"edge_attr": [[1]]}, "Row 2 .* 2 edges, and features for 1"),
    ],
)
def test_a_broken_row_is_named(second, said, tmp_path):
    row = {"node_feat": [[1, 2], [3, 4]], "edge_index": [[0, 1], [1, 0]], "label": 0}
    (tmp_path / "g.jsonl").write_text(f"{json.dumps(row)}\n{json.dumps(row | second)}\n")
    with pytest.raises(InputError, match=said):
        cases.loaded(tmp_path / "g.jsonl")


def test_plain_edges_go_both_ways_and_an_empty_row_is_unreadable():
    samples = cases.loaded(pd.DataFrame({"edges": [[[0, 1], [1, 2], [2, 1]], None], "label": [0, 1]}))
    assert samples.inputs.unreadable().tolist() == [False, True]
    (graph,) = cases.decoded(samples.take(np.array([0])))
    assert sorted(graph.edges.T.tolist()) == [[0, 1], [1, 0], [1, 2], [2, 1]]


def test_the_copy_key_is_equal_just_for_isomorphic_graphs():
    # Regular graphs are the ones that colour refinement alone confuses.
    known = [nx.random_regular_graph(degree, 8, seed) for degree in (2, 3) for seed in range(12)]
    known += [nx.gnm_random_graph(5, 5, seed) for seed in range(16)]
    found = keys.order_blind([Graph(np.ones((len(g), 1), np.float32), cases.both_ways([*g.edges])) for g in known])
    for first, second in combinations(range(len(known)), 2):
        assert (found[first] == found[second]) == nx.is_isomorphic(known[first], known[second])


@pytest.mark.parametrize("data", [(GRAPHS, Y), (SETS, SHAPES)])
def test_order_changes_the_hash_and_neither_the_copy_key_nor_the_baseline(data):
    inputs, rows = cases.loaded(data).inputs, np.arange(20)
    shuffled = inputs.transforms({})["order"].make(rows, 0)
    assert (shuffled.hashes != inputs.hashes).all()
    assert shuffled.copy_keys().tolist() == inputs.copy_keys().tolist()
    assert len(set(inputs.copy_keys())) == 20
    np.testing.assert_allclose(shuffled.raw(rows), inputs.raw(rows), atol=1e-6)


def test_dropped_edges_go_both_ways_and_add_up():
    def left(severity):
        graph = changes.corrupt(GRAPHS[0], "dropped-edges", severity, np.ones(3), np.random.default_rng(1))
        return set(map(tuple, graph.edges.T))

    assert left(5) < left(1)
    assert left(5) == {(b, a) for a, b in left(5)}


def test_a_split_keeps_reordered_copies_together_and_can_be_read_back(tmp_path):
    copies = [changes.reordered(graph, np.random.default_rng(0)) for graph in GRAPHS]
    frame = outsample.split((GRAPHS + copies, [*Y, *Y]), out=tmp_path / "split.parquet")
    assert frame["split"][:20].tolist() == frame["split"][20:].tolist()
    again = cases.loaded(tmp_path / "split.parquet")
    assert again.inputs.hashes.tolist() == cases.loaded((GRAPHS + copies, [*Y, *Y])).inputs.hashes.tolist()


def test_lists_in_a_csv_file_are_read_or_refused_and_never_categories(tmp_path):
    def opened(**columns):
        pd.DataFrame({**columns, "label": SHAPES}).to_csv(tmp_path / "rows.csv", index=False)
        return load(tmp_path / "rows.csv", {}, Cache()).inputs

    sets = opened(points=[items.tolist() for items in SETS])
    assert np.allclose(next(sets.read([3])).nodes, SETS[3])
    graphs = opened(edges=[[(0, 1), (1, 2), (2, 3)]] * len(SHAPES))
    assert next(graphs.read([0])).edges.shape == (2, 6)
    assert opened(set=["[0, 5)", "[5, 9)"] * (len(SHAPES) // 2)).kind == "table"
    with pytest.raises(InputError, match="whole list with commas"):
        opened(points=[np.ones((2, 3))] * len(SHAPES))
