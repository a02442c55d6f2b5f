import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from outsample.errors import InputError
from outsample.stats.information import Contingency
from outsample.stats.intervals import Units
from outsample.stats.separation import best, generalization_index, halves, separate, shuffled

LABELS = np.repeat(np.arange(4), 40)
UNITS = Units(len(LABELS))
FIRST = halves(LABELS, UNITS, None, 0)


def layer(gap, seed=0):
    return np.random.default_rng(seed).normal(size=(len(LABELS), 8)) + gap * np.eye(8)[LABELS]


def test_the_second_half_has_no_say_in_the_choice():
    x, other = layer(2), layer(2)
    other[~FIRST] = 100 * layer(0, seed=1)[~FIRST]
    assert separate(x, LABELS, UNITS, FIRST, 0).choice == separate(other, LABELS, UNITS, FIRST, 0).choice


def test_the_best_of_many_noise_layers_is_not_confirmed():
    found = []
    for trial in range(20):
        layers = {i: separate(layer(0, 8 * trial + i), LABELS, UNITS, FIRST, 0, knn=False) for i in range(8)}
        found.append(best(layers, LABELS, UNITS, FIRST))
    assert np.mean([one.g for one in found]) > 0.03
    assert np.mean([one.confirmed.estimate.value for one in found]) == pytest.approx(0, abs=0.015)
    assert not any(one.confirmed.above_chance(0.002) for one in found)


def test_a_constant_layer_scores_chance():
    scores = separate(np.full((160, 100), 0.7), LABELS, UNITS, FIRST, 0)
    assert (scores.nmi.value, scores.ami.value, scores.choice) == (0, 0, 0)
    assert scores.knn.value == pytest.approx(39 / 159)


def test_what_is_skipped_is_undefined():
    scores = separate(layer(20), LABELS, UNITS, None, 0, knn=False)
    assert scores.nmi.value == 1
    assert np.isnan([scores.choice, scores.knn.value]).all()
    assert not len(scores.held_out)


def test_the_knn_band_covers_its_mean():
    bands = np.array([separate(layer(2, seed), LABELS, UNITS, None, 0).knn for seed in range(200)])
    truth = bands[:, 0].mean()
    assert np.mean((bands[:, 1] <= truth) & (truth <= bands[:, 2])) >= 0.92


def test_shuffled_labels_score_the_chance_level():
    labels = np.arange(25) % 5
    table = Contingency(labels, labels)
    assert shuffled(labels, labels, 0) == pytest.approx(table.chance / table.entropy, abs=0.03)


def test_the_index_names_the_best_layer():
    result = generalization_index({"stem": layer(0), "block": layer(5), "last": layer(2)}, LABELS)
    assert result.layer == result.confirmed_layer == max(result.knn, key=result.knn.get) == "block"
    assert float(result) == result.g == result.nmi["block"] > 0.9
    assert result.g_confirmed.low < result.g_confirmed.value <= result.g_confirmed.high
    assert f"g={result.g:.3f} at layer 'block'" in repr(result)
    assert generalization_index([layer(0), layer(5), layer(2)], LABELS).layer == 1


@pytest.mark.parametrize(
    "labels",
    [LABELS.tolist(), LABELS.astype(str), pd.Series(LABELS, dtype="category"), [("a", 1), "b", 2.5, False] * 40],
    ids=["list", "strings", "pandas", "mixed"],
)
def test_labels_may_be_of_any_type(labels):
    x = layer(20) if labels[0] == labels[1] else layer(20)[np.arange(160).reshape(4, 40).T.ravel()]
    assert generalization_index(x.tolist(), labels).g == 1


def test_tensors_are_read_as_they_come():
    import torch

    x, labels = torch.tensor(layer(3), dtype=torch.bfloat16, requires_grad=True), torch.tensor(LABELS)
    expected = generalization_index(x.detach().float().numpy(), LABELS)
    assert generalization_index(x, labels) == generalization_index([x], list(labels)) == expected
    assert generalization_index(list(x), labels) == expected


def test_small_classes_and_unlabelled_rows_are_left_out_and_named():
    result = generalization_index(layer(20), ["rare", None, float("nan"), pd.NA, *LABELS[4:]])
    assert (result.g, result.n, result.left_out, result.unlabelled) == (1, 156, ("rare",), 3)
    assert "'rare'" in repr(result)


@pytest.mark.parametrize("x", [np.eye(4), np.zeros((4, 2)), np.eye(2)[[0, 0, 1, 1]]])
@pytest.mark.parametrize("seed", range(4))
def test_the_smallest_inputs_confirm_nothing(x, seed):
    assert generalization_index(x, ["a", "a", "b", "b"], seed=seed).g_confirmed == (0, None, None)


def test_copies_and_groups_do_not_confirm_each_other():
    rng = np.random.default_rng(0)
    source = np.repeat(np.arange(40), 10)
    x, labels = rng.normal(size=(40, 30))[source], source % 10
    for result in (generalization_index(x, labels), generalization_index(x + x[::-1] / 1e3, labels, groups=source)):
        assert result.g_confirmed.low <= 0


@pytest.mark.parametrize(
    ("embeddings", "labels", "groups", "message"),
    [
        (np.where(np.arange(160)[:, None] == 7, np.nan, layer(1)), LABELS, None, "NaN .* row 7"),
        ({"a": layer(1), "b": layer(1)[1:]}, LABELS, None, "'b' have 159 rows.*160 labels"),
        (layer(1), np.zeros(160), None, "two classes"),
        (layer(1), np.arange(160), None, "two classes"),
        (layer(1), np.eye(4)[LABELS], None, "flat sequence"),
        (layer(1), [[1, 2]] * 160, None, "flat sequence"),
        (layer(1), None, None, "flat sequence"),
        (layer(1), LABELS, [1, 2], "2 groups"),
        (np.zeros((160, 3, 3)), LABELS, None, "Pool"),
        ([["a"]] * 160, LABELS, None, "not an array of numbers"),
        ([], LABELS, None, "no embeddings"),
    ],
)
def test_bad_input_is_refused_by_name(embeddings, labels, groups, message):
    with pytest.raises(InputError, match=message):
        generalization_index(embeddings, labels, groups=groups)


def test_scoring_loads_no_heavy_library():
    code = "import sys, outsample.stats.separation; print({'torch', 'sklearn', 'scipy.stats'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
