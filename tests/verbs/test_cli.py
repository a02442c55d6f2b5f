import dataclasses
import inspect
import json
import subprocess
import sys

import made
import numpy as np
import pandas as pd
import pytest
from command import command, headline

import outsample
from outsample import cli
from outsample.models.networks.adapter import TorchNetwork
from outsample.verbs import auditing

X, Y = made.pictures(each=10)
MODEL = "--model net.py:build"


@pytest.fixture
def home(tmp_path):
    made.folder(tmp_path / "images", X, Y)
    made.folder(tmp_path / "one", X[:10], Y[:10])
    (tmp_path / "empty").mkdir()
    (tmp_path / "net.py").write_text("from made import network as build")
    made.table().assign(never="no").to_csv(tmp_path / "t.csv", index=False)
    return tmp_path


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"audit nowhere {MODEL}", "no file or folder nowhere"),
        (f"audit empty {MODEL}", "holds no images"),
        (f"audit one {MODEL}", "only one class"),
        ("audit images --model nonesuch", "no pretrained model 'nonesuch'"),
        ("audit images --model ./a/b/c", "no model"),
        ("audit images --model empty", "config.json"),
        ("audit images --model net.py:built", "Did you mean 'build'"),
        (f"audit images {MODEL} --unseen cat,dogs", "no class 'dogs'. Did you mean 'dog'"),
        (f"audit images {MODEL} --layers block9", "no layer 'block9'"),
        (f"audit images {MODEL} --weights none/*.pt", "no file of weights"),
        (f"audit images {MODEL} --device tpu", "not available"),
        (f"audit images {MODEL} --precision half", "no precision"),
        (f"audit images {MODEL} --unseen cat --only unseen", "two unseen classes"),
        (f"audit images {MODEL} --out t.csv", "t.csv"),
        (f"embed images {MODEL} --out t.csv", ".npy"),
        ("audit t.csv --label lable", "Did you mean 'label'"),
        ("audit t.csv --only scores", "Did you mean 'score'"),
        ("audit t.csv --only unseen", "cannot run"),
        ("audit t.csv --metric r2", "holds text|no metric for classification"),
        ("audit t.csv --threshold 3", "between 0 and 1"),
        ("audit t.csv --fail-on always", "--fail-on"),
        ("audit t.csv --model sklearn:RandomForest", "RandomForestClassifier"),
    ],
)
def test_bad_input_is_one_message_before_any_long_work(line, said, home, monkeypatch):
    monkeypatch.setattr(TorchNetwork, "forward", None)
    done = command(home, line)
    assert (done.exit_code, len(done.output.splitlines())) == (2, 1), done.output
    assert any(part in done.output for part in said.split("|"))
    assert not (home / "outsample-run").exists()


def test_a_run_folder_is_complete_and_repeatable(home):
    for out in ("a", "b"):
        assert command(home, f"audit images {MODEL} --unseen cat,dog --out {out}").exit_code == 0
    assert (home / "a/report.json").read_text() == (home / "b/report.json").read_text()
    report, rows = json.loads((home / "a/report.json").read_text()), pd.read_parquet(home / "a/rows.parquet")
    assert headline(report, "accuracy")["where"] == {"model": "net.py:build"}
    assert headline(report, "accuracy")["value"] == rows["correct"].mean()
    assert (rows["id"][0], rows["hash"].nunique()) == ("ant/0000.png", 40)
    assert rows["split"].value_counts().to_dict() == {"train": 16, "test": 4}

    config = {name: value for name, value in report["config"].items() if name != "engine"}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        assert outsample.audit(**config).to_dict()["metrics"] == report["metrics"]


def test_gates_and_broken_checks(home, monkeypatch):
    line = "audit t.csv --model column:never"
    assert [command(home, line + gate).exit_code for gate in ("", " --fail-on error", " --fail-on warning")] == [
        0,
        0,
        1,
    ]
    broken = dataclasses.replace(auditing.CHECKS[0], name="broken", run=lambda study: 1 / 0)
    monkeypatch.setattr(auditing, "CHECKS", (broken, *auditing.CHECKS))
    assert command(home, line + " --fail-on warning").exit_code == 3
    checks = json.loads((home / "outsample-run/report.json").read_text())["checks"]
    assert [check["status"] for check in checks[:2]] == ["failed", "ran"]


def test_out_never_overwrites_another_file(home):
    (home / "mine").mkdir()
    for name in ("mine/report.html", "mine.npy"):
        (home / name).write_text("mine")
    assert command(home, "audit t.csv --out mine").exit_code == 2
    assert command(home, f"embed images {MODEL} --out mine.npy").exit_code == 2
    assert (home / "mine/report.html").read_text() == (home / "mine.npy").read_text() == "mine"


def test_embed_writes_any_layer_in_row_order(home):
    for _ in range(2):
        assert command(home, f"embed images {MODEL} --out e.npy").exit_code == 0
    assert np.array_equal(np.load(home / "e.npy"), outsample.embed(X, made.network()))
    (home / "images/ant/0001.png").write_bytes(b"")
    done = command(home, f"embed images {MODEL} --layer 1.0 --out e.parquet")
    assert "ant/0001.png" in done.output
    table = pd.read_parquet(home / "e.parquet")
    assert np.isnan(np.stack(table["embedding"])).any(axis=1).tolist() == list(table["id"] == "ant/0001.png")
    assert np.stack(table["embedding"]).shape == (40, 12)


def test_rows_left_out_are_counted_and_named_unless_private(home):
    assert (
        not {"unreadable", "unlabelled"}
        & made.found(outsample.audit(home / "images", made.network(), only="score")).codes
    )
    (home / "images/ant/0001.png").write_bytes(b"")
    (home / "images/stray.png").write_bytes(made.encoded(X[0]))
    report = outsample.audit(home / "images", made.network(), unseen="cat,dog")
    assert (report["unreadable_rows"], report["unlabelled_rows"]) == (1, 1)
    assert "ant/0001.png" in json.dumps(report.to_dict())
    private = outsample.audit(home / "images", made.network(), unseen="cat,dog", no_examples=True)
    assert ".png" not in json.dumps(private.to_dict()) + private.to_html()


@pytest.mark.parametrize("verb", cli.VERBS)
def test_each_option_is_the_same_in_python_and_the_command(verb, home):
    shown = command(home, f"{verb.__name__} --help").output
    names = [name for name, p in inspect.signature(verb).parameters.items() if p.default is not p.empty]
    assert all(f"--{name.replace('_', '-')}"[:12] in shown for name in names)


@pytest.mark.parametrize(("line", "heavy"), [("--help", {"numpy", "pandas", "torch"}), ("audit t.csv", {"torch"})])
def test_what_is_not_needed_is_not_imported(line, heavy, home):
    run = [sys.executable, "-X", "importtime", "-m", "outsample", *line.split()]
    done = subprocess.run(run, cwd=home, capture_output=True, text=True, check=True)
    assert not heavy & {entry.split("|")[-1].strip() for entry in done.stderr.splitlines()}


def test_the_demo(home, monkeypatch):
    monkeypatch.setattr(sys.modules["outsample.verbs.demo"], "MODEL", "net.py:build")
    assert command(home, "demo").exit_code == 0
    report = json.loads((home / "outsample-demo/report.json").read_text())
    assert (report["command"], headline(report, "g")["n"]) == ("demo", 479)
