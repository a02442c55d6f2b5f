import made
import numpy as np
import pandas as pd
import pytest
import torch
from made import at_most, found
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

import outsample

X, Y = made.pictures(classes=6, each=40, strength=0.3)


def unseen(data, model, **options):
    return outsample.audit(data, model, only="unseen", **options)


def stored(x, y):
    return pd.DataFrame({"e": list(x), "label": y})


def test_each_layer_agrees_with_scikit_learn_and_g_is_the_best():
    report = unseen((X, Y), made.network(), split=made.alternating(240), unseen="dog,eel,fox")
    layers = {}
    for layer in ("stem", "1", "2", "pooled"):
        x = outsample.embed(X[120:], made.network(), layer=layer)
        layers[layer] = report.metric("nmi", layer=layer, classes="unseen")
        clusters = KMeans(3, n_init=100, tol=0, random_state=0).fit_predict(x)
        assert layers[layer].value == pytest.approx(normalized_mutual_info_score(Y[120:], clusters), abs=0.02)
    assert report["g"] == max(metric.value for metric in layers.values())
    assert [report.metric(name).n for name in ("g", "g_seen", "g_confirmed")] == [120, 60, 60]
    assert [report.metric(name).oracle for name in ("g", "g_seen", "g_confirmed")] == [True, True, False]
    assert report["nmi_shuffled"] < 0.05 < report["nmi_raw"]
    assert not found(report).warnings


def test_which_classes_are_unseen():
    def note(**options):
        return unseen((X, Y), made.network(3), **options).results[0].notes[0]

    assert "named by `--unseen`: 'ant', 'fox'" in note(unseen=["ANT", "fox"])
    assert "no training rows: 'eel', 'fox'" in note(split=np.where(np.arange(240) < 150, "train", "test"))
    assert "head knows: 'bee', 'dog', 'fox'" in note(classes=["ant", "cat", "eel"])


def test_shuffled_labels_give_no_signal():
    rng = np.random.default_rng(0)
    assert "no-signal" in found(unseen((X, rng.permutation(Y)), made.network())).warnings
    x, y = np.eye(3)[np.arange(90) % 3] + rng.normal(0, 0.3, (90, 3)), np.arange(90) % 3
    trials = (unseen(stored(x, rng.permutation(y)), "embeddings:e", seed=seed) for seed in range(200))
    assert sum("no-signal" not in found(report).codes for report in trials) <= at_most(0.005, 200)


def test_classes_that_form_no_clusters_warn_only_if_they_were_asked_about():
    rng, y = np.random.default_rng(0), np.arange(240) % 2
    x = np.column_stack([y, 2 * (np.arange(240) // 80)]) + rng.normal(0, 0.1, (240, 2))
    for options, severity in (({}, "info"), ({"unseen": "0,1"}, "warning")):
        findings = unseen(stored(x, y), "embeddings:e", **options).findings
        assert [finding.severity for finding in findings if finding.code == "no-signal"] == [severity]


def test_better_layer_fires_only_when_the_last_loses_something():
    class Scramble(torch.nn.Module):
        def forward(self, x):
            return torch.sin(1e6 * x)

    x, y = made.pictures(classes=2, each=80)
    module, prepare = made.network()
    assert "better-layer" not in found(unseen((x, y), (module, prepare))).codes
    report = unseen((x, y), (torch.nn.Sequential(*module, Scramble()), prepare))
    assert "better-layer" in found(report).codes
    assert report["nmi_last"] < 0.2 < 0.9 < report["g_confirmed"]


def test_a_class_of_one_row_is_left_out_and_named():
    report = unseen((X[:81], Y[:81]), made.network())
    assert report.metric("g").n == 80
    assert "'cat'" in next(finding.message for finding in report.findings if finding.code == "small-class")
    assert "small-class" not in found(unseen((X[:82], Y[:82]), made.network())).codes


def test_models_are_ranked_with_paired_intervals():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    frame = stored(np.eye(4)[y] + rng.normal(0, 0.2, (400, 4)), y).assign(
        blurred=list(np.eye(4)[y] + rng.normal(size=(400, 4)))
    )
    report = outsample.audit(frame, ["embeddings:blurred", "embeddings:e"], unseen="2,3", only="score,unseen")
    assert report.metric("rank", model="embeddings:e").value == 1
    assert report.metric("g_confirmed_difference", model="embeddings:blurred", versus="embeddings:e").high < -0.3
    assert "Seen against unseen" in report.to_html()


def test_unseen_classes_that_the_head_knows_are_pointed_out():
    for classes, fires in ((["ant", "bee", "fox"], True), (["ant", "bee", "cat"], False)):
        assert (
            "not-unseen" in found(unseen((X, Y), made.network(3), classes=classes, unseen="eel,fox")).codes
        ) == fires
