import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier

from outsample.learn import recipes, sources
from outsample.learn.recipes import UNPROJECTED, Labels, Solver
from outsample.models.networks.plan import Tap
from outsample.models.networks.taps import pool


def rows(seed=0, n=300):
    rng = np.random.default_rng(seed)
    y, domain = rng.choice(3, n, p=[0.6, 0.3, 0.1]), rng.integers(3, size=n)
    z = rng.normal(size=(n, 6)) @ rng.normal(size=(6, 6)) + np.eye(6)[y] + 2 * np.eye(6)[3 + domain]
    return z.astype(np.float32), Labels(y, 3, domain, 3 * domain + y)


@pytest.mark.parametrize("balance", ["none", "classes", "groups"])
def test_ridge_is_scikit_learns(balance):
    z, labels = rows()
    scores = Solver.of(z, labels, balance).readout(UNPROJECTED, 0.1, "ridge").scores(z)
    theirs = RidgeClassifier(0.1 * len(z)).fit(z, labels.y, labels.weights(balance))
    assert np.allclose(2 * scores - 1, theirs.decision_function(z), atol=1e-4)


def test_the_nearest_whitened_mean_is_linear_discriminant_analysis():
    z, labels = rows()
    shares = Solver.of(z, labels, "none").readout(UNPROJECTED, 1e-9, "nearest-mean").probabilities(z)
    theirs = LinearDiscriminantAnalysis(priors=[1 / 3] * 3).fit(z, labels.y)
    assert np.allclose(shares, theirs.predict_proba(z), atol=0.02)


def test_the_ensemble_averages_a_head_for_each_domain():
    z, labels = rows()
    masks = [labels.domain == domain for domain in range(3)]
    theirs = np.mean(
        [RidgeClassifier(0.1 * m.sum()).fit(z[m], labels.y[m]).decision_function(z) for m in masks], axis=0
    )
    scores = Solver.of(z, labels, "none").readout(UNPROJECTED, 0.1, "ensemble").scores(z)
    assert np.allclose(2 * scores - 1, theirs, atol=1e-4)


def test_alignments():
    (z, labels), target = rows(n=6000), rows(1)[0] + 5
    for how in ("centred", "projected"):
        moved = recipes.align(z, labels, how, None)[0]
        assert np.ptp([moved[labels.domain == domain].mean(axis=0) for domain in range(3)], axis=0).max() < 0.1
    moved = recipes.align(z, labels, "target-coral", target)[1](target)
    assert np.allclose(moved.mean(axis=0), z.mean(axis=0), atol=1e-3)
    assert np.allclose(np.cov(moved.T, bias=True), np.cov(z.T, bias=True), atol=0.05)


@pytest.mark.parametrize("n", [10, 200])
def test_the_projection_keeps_distances_within_its_width(n):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(n, 15)) * np.logspace(0, -3, 15) @ rng.normal(size=(15, 60)) + 3).astype(np.float32)
    z, centred = recipes.project([x], False, 16, 0)(x), x - x.mean(axis=0)
    assert z.shape == (n, 16) and np.allclose(z @ z.T, centred @ centred.T / centred.var(axis=0).sum(), atol=1e-4)


def test_sources_of_a_wide_network_are_capped_and_keep_the_last_layer():
    poolings = {f"b{i}": {"mean": f"b{i}", "deviation": f"b{i}:deviation"} for i in range(24)}
    rng = np.random.default_rng(0)
    found = sources.sources(0, "", poolings, lambda field: rng.normal(size=(2, 1024)))
    assert found[0].fields == ((0, "b23"),) and not found[0].standardised
    assert max(len(source.fields) for source in found) * 1024 <= sources.MOST_FEATURES


@pytest.mark.parametrize(("shape", "channel_axis", "over"), [((3, 8, 14, 14), 1, (2, 3)), ((3, 7, 7, 8), 3, (1, 2))])
def test_deviations_survive_bfloat16_under_a_large_mean(shape, channel_axis, over):
    x = (20 + torch.randn(shape, generator=torch.Generator().manual_seed(0))).bfloat16()
    found = pool(
        x.contiguous(memory_format=torch.channels_last), Tap("", "", pooling="deviation", channel_axis=channel_axis)
    )
    assert np.allclose(found, x.double().numpy().std(axis=over), rtol=0.01)


def test_other_poolings_of_tokens_leave_out_the_class_token_and_registers():
    x = torch.randn(2, 9, 4)
    for skip, first in ((0, 1), (3, 3)):
        token, mean, deviation = (
            pool(x, tap) for tap in Tap("b", "", pooling="token", channel_axis=2, skip=skip).poolings()
        )
        assert torch.equal(token, x[:, 0]) and torch.allclose(mean, x[:, first:].mean(1))
        assert torch.allclose(deviation, x[:, first:].std(1, correction=0))
    assert pool(x[:, 0], Tap("", "", pooling="deviation")).shape == (2, 0)
