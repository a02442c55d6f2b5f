"""Inputs that differ in length, through the engine and the verbs."""

import json
import subprocess
import sys

import made
import numpy as np
import pandas as pd
import pytest
import sequence_cases as cases
import torch
import transformers as tf

import outsample
from outsample.engine import batching
from outsample.models.networks import adapter


@pytest.mark.parametrize("seed", range(5))
def test_batches_hold_every_row_once_and_little_padding(seed):
    lengths = np.random.default_rng(seed).lognormal(2.7, 0.6, 2000).astype(int) + 1
    lengths[0] = 5000
    groups = batching.by_length(lengths.tolist(), 1024)
    padded = [len(group) * lengths[group].max() for group in groups]
    assert sorted(np.concatenate(groups)) == list(range(2000))
    assert groups[0] == [0] and max(padded[1:]) <= 1024 and sum(padded) < 1.06 * lengths.sum()


def test_rows_come_back_in_order_from_many_windows(monkeypatch):
    data, model = cases.texts(np.random.default_rng(0).integers(1, 30, 60)), (cases.bert(), cases.tokenizer())
    together = cases.fields(*cases.attached(model, data))
    monkeypatch.setattr(adapter, "_BATCH_POSITIONS", 50)
    monkeypatch.setattr(batching, "_SORTED_BATCHES", 4)
    apart = cases.fields(*cases.attached(model, data))
    assert all(cases.same(apart[layer], values) for layer, values in together.items())


def labelled(kind, folder):
    """Two classes that differ plainly, three of whose rows are too long; and a checkpoint for them."""
    if kind == "text":
        lengths = [[*range(5, 35), 38, 39, 50, 60], range(5, 35)]
        parts = [cases.texts(lengths[half], half, cases.WORDS[half::2]) for half in (0, 1)]
        model = cases.bert(), cases.tokenizer()
    else:
        seconds = np.linspace(0.3, 1, 30)
        parts = [cases.sounds([*seconds, 1.01, 2, 3], pitch=200)[1], cases.sounds(seconds, seed=1, pitch=3000)[1]]
        model = cases.whisper()
    pd.concat([part.assign(label=name) for part, name in zip(parts, "ab", strict=True)]).to_parquet(
        folder / "data.parquet", index=False
    )
    return str(folder / "data.parquet"), cases.saved(folder / "model", *model)


@pytest.mark.filterwarnings("ignore:.*reads only")
def test_both_kinds_in_every_verb_and_again_without_torch(tmp_path):
    first = []
    for kind in ("text", "audio"):
        (folder := tmp_path / kind).mkdir()
        data, model = labelled(kind, folder)
        report = outsample.audit(data, model, only="score")
        assert report["accuracy"] > 0.75 and report["truncated_rows"] == 3
        assert "truncated" in made.found(report).codes - made.found(report).warnings
        fitted = outsample.fit(data, model, out=folder / "run")
        assert "truncated" in made.found(fitted).codes
        with pytest.warns(UserWarning, match="reads only"):
            predicted = outsample.predict(data, folder / "run")["prediction"]
        assert (predicted == pd.read_parquet(data)["label"]).mean() > 0.9
        first.append([data, model, str(folder / "run"), [report["accuracy"], 3, list(predicted)]])
    script = """
import json, sys, outsample
for data, model, run, expected in json.loads(sys.argv[1]):
    report = outsample.audit(data, model, only="score")
    assert [report["accuracy"], report["truncated_rows"], list(outsample.predict(data, run)["prediction"])] == expected
print("torch" in sys.modules, "transformers" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script, json.dumps(first)], text=True) == "False False\n"
    for predictor in (fitted, first[1][2]):
        with pytest.raises(outsample.InputError, match=r"takes audio, and the inputs in .* are text"):
            outsample.predict(first[0][0], predictor)


def test_a_predictor_on_own_audio_code_allows_for_rounding_and_no_more(tmp_path):
    data = labelled("audio", tmp_path)[0]
    module = torch.nn.Sequential(torch.nn.Conv1d(1, 8, 40, 20), torch.nn.ReLU())

    def backbone(gain):
        return module, lambda wave, rate: {"input": gain * wave[None]}

    outsample.fit(data, backbone(1), out=tmp_path / "run")
    predicted = outsample.predict(data, tmp_path / "run", backbone=backbone(1 + 1e-6))["prediction"]
    assert (predicted == pd.read_parquet(data)["label"]).mean() > 0.9
    with pytest.raises(outsample.InputError, match="is not the one that the predictor was fitted on"):
        outsample.predict(data, tmp_path / "run", backbone=backbone(3))


def test_nothing_is_reported_where_nothing_is_cut():
    data = cases.texts([38, *range(1, 30)]).assign(label=list("ab") * 15)
    report = outsample.audit(data, (cases.bert(), cases.tokenizer()), only="score")
    assert report["truncated_rows"] == 0 and "truncated" not in made.found(report).codes


def test_a_series_of_checkpoints_prepares_each_text_once(tmp_path):
    data, folder = labelled("text", tmp_path)
    module = cases.bert(tf.AutoModel)
    for step in (1, 2):
        torch.save({name: value * step for name, value in module.state_dict().items()}, tmp_path / f"step{step}.pt")
    series = outsample.audit(data, folder, weights=tmp_path / "step*.pt", only="score")
    assert {metric.where["step"] for metric in series.metrics if "step" in metric.where} == {1, 2}
    assert series["truncated_rows"] == 3
