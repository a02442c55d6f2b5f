"""Networks for sets and graphs: the built-in ones, and the forms in which the user's own are called."""

import graph_cases as cases
import made
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import outsample
from outsample import InputError
from outsample.data.graphs.changes import reordered

GRAPHS, Y = cases.graphs()
SETS, SHAPES = cases.sets()


class Summing(nn.Module):
    """Each subclass gives, by its own convention, a linear function of the sum over edges of the source's features."""

    def __init__(self):
        super().__init__()
        self.out = nn.Linear(3, 4)


class Dense(Summing):
    def forward(self, nodes, adj, mask):
        return self.out(((adj.transpose(1, 2) @ nodes) * mask[..., None]).sum(1))


class Joined(Summing):
    def forward(self, x, edge_index, batch, edge_weight=None):
        source, target = edge_index
        return self.out(x.new_zeros(int(batch.max()) + 1, 3).index_add(0, batch[target], x[source]))


class OneObject(Joined):
    def forward(self, data):
        return super().forward(data.x, data.edge_index, data.batch)


@pytest.mark.parametrize("form", [Dense, Joined, OneObject])
def test_each_calling_convention_gives_the_module_its_graph(form):
    expected = [graph.nodes[graph.edges[0]].sum(axis=0) for graph in GRAPHS]
    np.testing.assert_allclose(outsample.embed((GRAPHS, Y), form()), expected, atol=1e-4)


@pytest.mark.parametrize("build", [Dense, Joined, OneObject, lambda: cases.flattening(3)])
def test_each_calling_convention_can_be_trained(build):
    sums = np.array([graph.nodes[graph.edges[0], 0].sum() for graph in GRAPHS])
    data = GRAPHS, np.where(sums > 0, "up", "down")
    trained = outsample.train(data, cases.seeded(build), steps=40, batch_size=32, lr=0.05)
    assert np.mean(outsample.predict(GRAPHS, trained)["prediction"] == data[1]) > 0.8


def test_a_module_with_no_mask_never_sees_padding():
    class Largest(Summing):
        def forward(self, points):
            return self.out(points.amax(1))

    below_zero = [-np.abs(graph.nodes) for graph in GRAPHS]
    expected = [items.max(axis=0) for items in below_zero]
    np.testing.assert_allclose(outsample.embed((below_zero, Y), Largest()), expected)


def test_the_users_own_preprocessing_gets_the_graph():
    def prepare(graph):
        return torch.tensor([len(graph.nodes), graph.edges.shape[1], 0.0])

    found = outsample.embed((GRAPHS, Y), (nn.Sequential(nn.Linear(3, 2)), prepare))
    assert found[:, 0].tolist() == [len(graph.nodes) for graph in GRAPHS]


def test_what_a_module_cannot_take_is_refused():
    class Needy(Summing):
        def forward(self, x, charges): ...

    with pytest.raises(InputError, match="needs 'charges'"):
        outsample.embed((GRAPHS, Y), Needy())
    with pytest.raises(InputError, match="at most 12 items or nodes, and a row has 13"):
        outsample.embed([*SETS, np.ones((13, 2))], cases.flattening(2))
    with pytest.raises(InputError, match="graphs"):
        outsample.embed(SETS, "message-passing")


@pytest.mark.parametrize("rows", [GRAPHS, SETS])
def test_a_built_in_embedding_depends_on_neither_order_nor_batch(rows):
    together = outsample.embed(rows)
    shuffled = [reordered(row, np.random.default_rng(0)) for row in rows[:3]]
    np.testing.assert_allclose(outsample.embed(shuffled), together[:3], atol=1e-5)
    assert together.std(axis=0).mean() > 0.01


def test_an_audit_says_that_the_default_network_is_untrained(tmp_path):
    frame = cases.hub_frame(GRAPHS, Y).assign(split=["train", "train", "test", "test"] * 20)
    report = outsample.audit(frame, target=frame[:30].drop(columns="split"), out=tmp_path)
    assert "failed" not in {check.status for check in report.checks}
    assert "untrained-network" in made.found(report).codes
    assert "untrained" in str(report).splitlines()[1]
    assert report.metric("accuracy").low > 0.6
    assert report.metric("consistency", transform="order").value == 1
    assert report.metric("equivariance", transform="order", layer="blocks.2").value == pytest.approx(1)
    assert abs(report.metric("map_invariance", transform="order", layer="stem").value) < 0.5
    assert "not-invariant" not in made.found(report).codes
    # With no edges, nothing is left to tell a path from a star.
    assert outsample.audit(frame, "deep-sets", only="score").metric("accuracy").low < 0.5


def test_a_flattening_network_is_not_invariant():
    options = {"classes": ["tall", "wide"], "only": "invariance"}
    report = outsample.audit((SETS, SHAPES), cases.flattening(2), **options)
    (finding,) = (finding for finding in report.findings if finding.code == "not-invariant")
    assert (finding.severity, finding.where["transform"]) == ("warning", "order")
    ordered = outsample.audit((SETS, SHAPES), cases.flattening(2), invariant="none", **options)
    assert not made.found(ordered).warnings


def test_scores_that_follow_the_order_count_though_no_class_changes():
    module = cases.flattening(2)
    module[-1].bias.data = torch.tensor([3.0, 0.0])
    report = outsample.audit((SETS, SHAPES), module, classes=["tall", "wide"], only="invariance")
    assert (report.metric("consistency").value, report.metric("consistency_adjusted", transform="order").value) == (
        1,
        0,
    )
    assert "not-invariant" in made.found(report).warnings


def test_rounding_in_bfloat16_raises_no_finding():
    class Rounding(nn.Module):
        """Invariant, but it sums in order, and decides by a small difference."""

        def __init__(self):
            super().__init__()
            self.each, self.out = nn.Linear(2, 8), nn.Linear(8, 2)

        def forward(self, x):
            return self.out(sum(self.each(x).unbind(1), 16.0) - 16)

    data, options = cases.sets(200), {"classes": ["tall", "wide"], "only": "invariance", "precision": "bfloat16"}
    report = outsample.audit(data, cases.seeded(Rounding), **options)
    assert report.metric("invariance", transform="order", layer="pooled").value < 0.9999
    assert report.metric("consistency").value == 1
    assert not made.found(report).warnings


def test_a_fitted_predictor_reads_new_graphs(tmp_path):
    outsample.fit((GRAPHS, Y), out=tmp_path)
    others, truth = cases.graphs(40, seed=1)
    assert np.mean(outsample.predict(others, tmp_path)["prediction"] == truth) > 0.9
    assert "untrained-network" in made.found(outsample.audit((others, truth), tmp_path, only="score")).codes


@pytest.mark.parametrize("rows", [cases.graphs, cases.sets])
def test_a_trained_network_tells_new_rows_apart_in_any_order(rows, tmp_path):
    def signed(inputs, y):  # as TU folders write two classes
        return inputs, np.where(y == y[0], -1, 1)

    outsample.train(signed(*rows()), steps=60, batch_size=32, lr=2e-3, out=tmp_path)
    report = outsample.audit(signed(*rows(seed=1)), tmp_path, only="score,invariance")
    assert (report.metric("accuracy").n, report["consistency"]) == (80, 1)
    assert report["accuracy"] > 0.9
    assert not made.found(report).codes & {"untrained-network", "not-invariant"}


def test_a_reordered_copy_is_a_leak():
    copies = [reordered(items, np.random.default_rng(0)) for items in SETS[:20]]
    frame = pd.DataFrame(
        {"set": SETS + copies, "label": [*SHAPES, *SHAPES[:20]], "split": ["train"] * 60 + ["test"] * 40}
    )
    assert "leak" in made.found(outsample.audit(frame, only="leaks")).warnings
