import json
import pickle
import shutil
import subprocess
import sys

import made
import numpy as np
import pandas as pd
import pytest
import torch
from fit_cases import blobs
from safetensors.torch import save_file
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import outsample
from outsample import InputError
from outsample.learn.recipes import Solver
from outsample.stats.moments import Moments

CODE = """
import pathlib, made
pathlib.Path(__file__).with_name("ran").touch()
def build():
    return made.network(seed={seed})
"""


def edit(folder, change):
    document = json.loads((folder / "predictor.json").read_text())
    change(document)
    (folder / "predictor.json").write_text(json.dumps(document))


def test_a_new_process_gives_the_same_predictions_without_torch(tmp_path):
    data = blobs(gap=0.6)
    data = pd.DataFrame({"vector": list(data.iloc[:, :-1].to_numpy()), "label": data["label"]})
    data.to_parquet(tmp_path / "data.parquet")
    report = outsample.fit(data, "embeddings:vector", out=tmp_path / "run")
    assert {file.suffix for file in (tmp_path / "run").iterdir()} == {".json", ".safetensors", ".html", ".parquet"}
    code = "import sys, outsample; outsample.predict('data.parquet', 'run', out='p.parquet')"
    code += "; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    again = pd.read_parquet(tmp_path / "p.parquet")
    assert (again["prediction"] == report.predictor.predict(data)).all()
    assert (again["confidence"] == report.predictor.predict_proba(data).max(axis=1)).all()
    assert (report.predictor.predict(np.stack(data["vector"])) == again["prediction"]).all()
    with pytest.raises(InputError, match="fitted on 12 features"):
        report.predictor.predict(np.zeros((3, 5)))


def format_1(tmp_path):
    """The files are spelled out here, so that a change to how they are written cannot hide a change to the reading."""
    import xxhash
    from safetensors.numpy import save

    eye, zeros = np.eye(2, dtype=np.float32), np.zeros(2, np.float32)
    arrays = {f"{part}.{name}": zeros for part in ("projection", "whitening") for name in ("centre", "offset")}
    arrays |= {"projection.matrix": 2 * eye, "whitening.matrix": eye, "head.weights": eye, "head.bias": zeros}
    arrays |= {"moments.counts": zeros + 1, "moments.sums": eye, "moments.products": eye, "classes.centres": eye}
    arrays |= {"calibration.z": eye, "calibration.y": np.arange(2), "rows.hashes": np.zeros(0, np.uint64)}
    (tmp_path / "predictor.safetensors").write_bytes(content := save(arrays))
    document = {
        "format": 1, "classes": ["no", "yes"], "goal": "samples", "features": [[0, "columns"]],
        "recipe": {"description": "", "shrinkage": 0.1, "head": "ridge", "balance": "none", "alignment": "none"},
        "backbones": [{"name": "embeddings:a,b", "columns": ["a", "b"]}],
        "readout": {"normalised": False, "sharpness": 0.5, "farthest": 3.0},
        "arrays_digest": xxhash.xxh3_128_hexdigest(content),
    }  # fmt: skip
    (tmp_path / "predictor.json").write_text(json.dumps(document))


def test_format_1_stays_readable(tmp_path):
    format_1(tmp_path)
    found = outsample.predict(pd.DataFrame({"b": [1.0, 0.0], "a": [0.0, 9.0]}), tmp_path)
    assert found["prediction"].tolist() == ["yes", "no"] and found["abstain"].tolist() == [False, True]
    assert found["confidence"][0] == pytest.approx(1 / (1 + np.exp(-1)))


def test_the_coding_of_a_table_stays_readable(tmp_path):
    format_1(tmp_path)
    coding = [{"fill": 4.0, "unit": 2.0, "flagged": False}, {"levels": ["red"]}]
    edit(tmp_path, lambda document: document["backbones"][0].update(coding=coding))
    found = outsample.predict(pd.DataFrame({"a": [0.0, None], "b": ["Red", "blue"]}), tmp_path)
    assert found["prediction"].tolist() == ["yes", "no"]
    assert found["confidence"].tolist() == pytest.approx(1 / (1 + np.exp([-1, -2])))


def test_later_formats_and_damage_are_refused_and_no_audit_overwrites_it(tmp_path):
    outsample.fit(blobs(), out=tmp_path)
    with pytest.raises(InputError, match="holds a fitted model"):
        outsample.audit(blobs(), tmp_path, out=tmp_path)
    (tmp_path / "predictor.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        outsample.load(tmp_path)
    edit(tmp_path, lambda document: document.update(format=2))
    with pytest.raises(InputError, match="Upgrade"):
        outsample.load(tmp_path)


def test_it_is_a_scikit_learn_classifier_and_transformer():
    data = blobs(12)
    x, y = data.iloc[:, :-1].to_numpy(), data["label"].to_numpy(str)
    predictor = outsample.fit((x, y)).predictor
    assert is_classifier(predictor) and list(predictor.classes_) == sorted(set(y))
    assert (predictor.classes_[predictor.predict_proba(x).argmax(axis=1)] == predictor.predict(x)).all()
    assert predictor.score(x, y) > 0.9
    assert cross_val_score(make_pipeline(predictor, LogisticRegression()), x, y == "c0", cv=2).min() > 0.9
    numbered = outsample.fit((x, np.arange(len(x)) % 12)).predictor
    assert numbered.classes_.tolist() == list(range(12))
    assert numbered.score(x, (np.arange(len(x)) % 12).astype(str)) > 0.9


def test_code_runs_only_with_consent_and_a_changed_backbone_is_refused(tmp_path, monkeypatch):
    data = made.pictures(3, 10)
    (tmp_path / "net.py").write_text(CODE.format(seed=0))
    monkeypatch.chdir(tmp_path)
    report = outsample.fit(data, "net.py:build", out="run")
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.setenv("OUTSAMPLE_CACHE", str(tmp_path / "empty"))
    assert (outsample.predict(data, tmp_path / "run")["prediction"] == report.predictor.predict(data)).all()
    (tmp_path / "ran").unlink()
    # The user's consent was to one function.
    other = shutil.copytree(tmp_path / "run", tmp_path / "other")
    edit(other, lambda document: document["backbones"][0].update(source=f"{tmp_path / 'net.py'}:other"))
    with pytest.raises(InputError, match="--trust-remote-code"):
        outsample.load(other)
    # The same code at the same path, as unpacking someone else's archive would leave it.
    shutil.copy2(tmp_path / "net.py", tmp_path / "copy.py").replace(tmp_path / "net.py")
    for verb in (outsample.predict, outsample.audit, outsample.embed, outsample.fit):
        with pytest.raises(InputError, match="--trust-remote-code"):
            verb(data, tmp_path / "run")
    assert not (tmp_path / "ran").exists()
    again = outsample.load(tmp_path / "run", trust_remote_code=True)
    assert np.array_equal(again.predict_proba(data[0]), report.predictor.predict_proba(data[0]))
    (tmp_path / "net.py").write_text(CODE.format(seed=1))
    with pytest.raises(InputError, match="not the one that the predictor was fitted on"):
        outsample.predict(data, tmp_path / "run", trust_remote_code=True)


def test_a_python_object_is_passed_again(tmp_path):
    data, network = made.pictures(3, 10), made.network()
    expected = outsample.fit(data, network, out=tmp_path).predictor.transform(data)
    with pytest.raises(InputError, match="was a Python object"):
        outsample.load(tmp_path)
    assert np.array_equal(outsample.load(tmp_path, backbone=network).transform(data), expected)
    network[0][1][2] = network[0][2][2] = torch.nn.Tanh()  # the same weights, in other code
    with pytest.raises(InputError, match="have changed"):
        outsample.load(tmp_path, backbone=network).transform(data)


def test_own_weights_move_with_the_folder_and_must_not_change(tmp_path):
    data, here = made.pictures(3, 10), tmp_path / "here"
    here.mkdir()
    save_file(made.network(seed=5)[0].state_dict(), here / "w.safetensors")
    expected = outsample.fit(data, made.network(), weights=here / "w.safetensors", out=here / "run").predictor
    there = shutil.move(here, tmp_path / "there")
    moved = outsample.load(there / "run", backbone=made.network())
    assert np.array_equal(moved.predict_proba(data), expected.predict_proba(data))
    save_file(made.network(seed=6)[0].state_dict(), there / "w.safetensors")
    with pytest.raises(InputError, match="have changed"):
        outsample.predict(data, there / "run", backbone=made.network())


def test_a_hub_backbone_is_loaded_at_its_revision(tmp_path, monkeypatch):
    import huggingface_hub
    import timm

    for seed, revision in enumerate(("aaa", "bbb")):
        torch.manual_seed(seed)
        network = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 32, 32)})
        (tmp_path / "snapshots" / revision).mkdir(parents=True)
        timm.models._hub.save_for_hf(network, tmp_path / "snapshots" / revision, safe_serialization=True)
    newest = "aaa"
    monkeypatch.setattr(
        huggingface_hub,
        "snapshot_download",
        lambda *_, revision=None, **__: tmp_path / "snapshots" / (revision or newest),
    )
    data = made.pictures(3, 6)
    report = outsample.fit(data, "someone/net", out=tmp_path / "run")
    expected, newest = report.predictor.predict_proba(data), "bbb"
    assert json.loads((tmp_path / "run/predictor.json").read_text())["backbones"][0]["revision"] == "aaa"
    assert np.array_equal(outsample.load(tmp_path / "run").predict_proba(data), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(report.predictor)).predict_proba(data), expected)


def test_the_backbone_is_cut_after_the_last_layer_used():
    (network, prepare), calls = made.network(), []
    network[2].register_forward_pre_hook(lambda *_: calls.append(1))
    predictor = outsample.fit(made.pictures(3, 10), (network, prepare), layers="1").predictor
    calls.clear()
    predictor.predict(made.pictures(3, 1, seed=1)[0])  # sets the cut network up, which takes whole passes
    calls.clear()
    x, y = made.pictures(3, 5, seed=2)
    assert (predictor.predict(x) == y).all() and not calls


def test_audit_leaves_out_the_rows_it_was_fitted_on_and_examines_its_embedding(tmp_path):
    data = blobs(9)
    report = outsample.fit(data, goal="classes", unseen="c7,c8", out=tmp_path)
    audit = outsample.audit(data.sample(frac=1, random_state=0).assign(more=1), tmp_path, only="score,unseen")
    assert audit.metric("accuracy").n == report.metric("accuracy").n and audit["accuracy"] == report["accuracy"]
    assert audit["g"] == pytest.approx(report["g"], abs=0.01)
    found = made.found(audit)
    assert "fitted-rows" in found.codes and not found.warnings and "unknown-training-rows" not in found.codes
    fresh = outsample.audit(blobs(7, seed=1), tmp_path, only="score")
    assert fresh.metric("accuracy").n == 420 and "fitted-rows" not in made.found(fresh).codes
    outsample.fit(data.assign(split="train"), out=tmp_path)
    with pytest.raises(InputError, match="fitted or chosen on every row"):
        outsample.audit(data, tmp_path, only="score")


@pytest.mark.parametrize("kind", ["table", "images"])
def test_every_default_check_takes_a_predictor(kind):
    data, model = (made.table(), None) if kind == "table" else (made.pictures(4, 20), made.network())
    report = outsample.fit(data, model)
    audit = outsample.audit(data, report.predictor)
    assert audit["accuracy"] == report["accuracy"] and not made.found(audit).warnings


def test_classes_added_one_by_one_give_the_head_of_all_at_once(tmp_path):
    data = blobs(5, 19, gap=1).assign(split="train")
    first = outsample.fit(data[data["label"] < "c2"], out=tmp_path).model.saved
    edit(tmp_path, lambda document: document["recipe"].update(head="ridge", shrinkage=1e-3))
    for name in ("c4", "c2", "c3"):
        report = outsample.fit(data[data["label"] == name], tmp_path, out=tmp_path)
    saved = report.model.saved
    assert saved.classes == ["c0", "c1", "c4", "c2", "c3"]
    z = first.readout.projection(data.iloc[:, :12].to_numpy(np.float32))
    y = data["label"].map(saved.classes.index).to_numpy()
    at_once = Solver(Moments.of(z, y)).readout(first.readout.projection, 1e-3, "ridge").head
    assert np.allclose(saved.readout.head.scores(z), at_once.scores(z), atol=1e-4)
    with pytest.raises(InputError, match="already"):
        outsample.fit(data, tmp_path)


def test_adding_classes_reports_what_the_old_ones_lost():
    data, test = blobs(6, 150, gap=0.7), blobs(6, 100, seed=1, gap=0.7)
    old = outsample.fit(data[data["label"] < "c3"]).predictor
    report = outsample.fit(data[data["label"] >= "c3"], old)
    assert report["classes_added"] == 3 and len(old.classes_) == 3
    assert report["forgetting"] == pytest.approx(report["accuracy_old_before"] - report["accuracy_old"])
    assert report.predictor.score(test, test["label"]) > outsample.fit(data, test=test)["accuracy"] - 0.05
