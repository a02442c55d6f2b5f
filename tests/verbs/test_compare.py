import made
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score
from typer.testing import CliRunner

from outsample import InputError, audit, compare
from outsample.cli import app
from outsample.data.targets import Targets
from outsample.results import Result
from outsample.stats.intervals import Units
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions
from outsample.verbs import comparing
from outsample.verbs.runs import Paired


@pytest.fixture
def frame():
    rng, frame = np.random.default_rng(1), made.table(300)
    other = frame["label"].map({"yes": "no", "no": "yes"})
    said = {name: frame["label"].where(rng.random(300) < rate, other) for name, rate in (("old", 0.9), ("new", 0.75))}
    return frame.assign(**said)


def run(data, model, **options):
    return audit(data, model, only="score", **options)


def shuffled(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def assert_paired(report, frame):
    was, now = frame["old"] == frame["label"], frame["new"] == frame["label"]
    assert report["accuracy_difference"] == pytest.approx(now.mean() - was.mean())
    counts = report["shared_rows"], report["rows_fixed"], report["rows_broken"]
    assert counts == (len(frame), (now & ~was).sum(), (was & ~now).sum())


def apart(frame, columns):
    """Each model's answers in a file of its own, under one name."""
    return (frame[[*columns, "label"]].assign(said=frame[name]) for name in ("old", "new"))


def test_the_difference_is_a_paired_one(frame):
    report = compare(run(frame, "column:old"), run(shuffled(frame), "column:new"))
    assert_paired(report, frame)
    expected = stats.ttest_rel(*(1.0 * (frame[name] == frame["label"]) for name in ("new", "old")))
    found = report.metric("accuracy_difference")
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.012)
    assert made.found(report).warnings == {"regression"}


def test_rows_pair_through_repeats_new_ids_and_other_inputs(frame):
    frame = pd.concat([frame, frame[:40]], ignore_index=True)
    other = shuffled(frame).assign(id=range(340))
    assert_paired(compare(run(frame.assign(id=range(340)), "column:old"), run(other, "column:new", drop="a")), frame)


@pytest.mark.parametrize("columns", [["a", "b"], ["id"], ["id", "colour"]])
def test_two_files_of_predictions(frame, columns):
    first, second = apart(frame.assign(id=range(300)), columns)
    assert_paired(compare(run(first, "column:said"), run(shuffled(second), "column:said")), frame)


def test_rows_are_never_paired_by_position_or_by_their_predictions(frame):
    first, second = apart(frame, [])
    with pytest.raises(InputError, match="Nothing tells the rows"):
        compare(run(first, "column:said"), run(second, "column:said"))


def test_changed_labels_are_counted_and_left_out(frame):
    changed = frame.assign(label=frame["label"].mask(frame.index < 12, frame["label"].map({"yes": "no", "no": "yes"})))
    report = compare(run(frame, "column:old"), run(changed, "column:new"))
    assert_paired(report, frame[12:])
    assert report["relabelled_rows"] == 12
    assert "labels-differ" in made.found(report).codes


def test_renamed_images(tmp_path):
    x, y = made.pictures(classes=2, strength=0.02)
    split = made.alternating(40)
    a = run(made.folder(tmp_path / "a", x, y, split), "sklearn:LogisticRegression")
    b = run(made.folder(tmp_path / "b", x[::-1], y[::-1], split[::-1]), "sklearn:LogisticRegression")
    report = compare(a, b)
    assert (report["shared_rows"], report["rows_fixed"], report["rows_broken"], report.findings) == (20, 0, 0, [])


def test_a_ranking_metric_from_saved_runs_of_several_models(frame, tmp_path):
    frame = frame.assign(p=stats.norm.cdf(frame["a"]), q=stats.norm.cdf(frame["a"] - frame["b"]))
    run(frame, ["column:old", "probabilities:p"], out=tmp_path / "a")
    run(shuffled(frame), "probabilities:q", out=tmp_path / "b")
    report = compare(tmp_path / "a", tmp_path / "b", metric="auc", model_a="probabilities:p")
    expected = roc_auc_score(frame["label"], frame["q"]) - roc_auc_score(frame["label"], frame["p"])
    assert report["auc_difference"] == pytest.approx(expected)
    with pytest.raises(InputError, match="--model-a"):
        compare(tmp_path / "a", tmp_path / "b")
    with pytest.raises(InputError, match="needs class scores"):
        compare(tmp_path / "a", tmp_path / "b", metric="auc", model_a="column:old")


def test_a_larger_error_is_a_regression(frame):
    frame = frame.assign(label=frame["a"], old=frame["a"] + frame["b"], new=frame["a"] + 2 * frame["b"])
    a, b = (run(frame, f"column:{name}", metric="mae") for name in ("old", "new"))
    assert compare(a, b)["mae_difference"] == pytest.approx(frame["b"].abs().mean())
    assert (made.found(compare(a, b)).warnings, made.found(compare(b, a)).warnings) == ({"regression"}, set())


def test_several_labels(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random((200, 2)) < 0.4
    p, q = (y ^ (rng.random((200, 2)) < rate) for rate in (0.1, 0.3))
    frame = pd.DataFrame(np.hstack([y, p, q]).astype(int), columns=["u", "v", "p_u", "p_v", "q_u", "q_v"])
    for name in "pq":
        run(frame.assign(x=range(200)), f"probabilities:{name}", label="u,v", out=tmp_path / name)
    found = compare(tmp_path / "p", tmp_path / "q", metric="macro_f1")["macro_f1_difference"]
    assert found == pytest.approx(f1_score(y, q, average="macro") - f1_score(y, p, average="macro"))


def test_groups_widen_the_interval_and_too_few_never_pass_a_large_drop(frame):
    frame = frame.assign(ward=np.arange(300) // 30, old=frame["label"])
    frame["new"] = frame["label"].mask(frame["ward"] < 2, "no")
    a = run(frame, "column:old")
    assert "regression" in made.found(compare(a, run(frame, "column:new"))).codes
    assert "regression" not in made.found(compare(a, run(frame, "column:new", group="ward"))).codes
    few = frame[:90]
    assert made.found(compare(a, run(few, "column:new", group="ward"))).warnings == {"small-test"}


@pytest.mark.parametrize("groups", [None, 6, 20])
def test_equally_good_models_seldom_regress(groups):
    rng, alarms, y = np.random.default_rng(0), 0, np.ones(600, int)
    group = np.arange(600) % (groups or 600)
    for _ in range(200):
        said = (Predictions((rng.random(600) < rng.beta(8, 2, 600)[group]).astype(int)) for _ in "ab")
        paired = Paired(y, y, y[:0], Targets("classification", y, y > 0), *said, Units(600, group if groups else None))
        rows, result = pd.DataFrame({"id": y, "change": "same"}), Result("compare")
        comparing._overall(Scorer("accuracy", "classification"), paired, rows, comparing.ALPHA, "", result, "b")
        alarms += bool(result.findings)
    assert alarms <= made.at_most(0.025, 200)


def test_the_command_is_a_gate(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(frame[:200], "column:old", out="a")
    run(frame[:200], "column:new", out="b")
    run(frame[200:], "column:new", out="elsewhere")
    expected = {
        "a b": 0,
        "a b --fail-on warning": 1,
        "b a --fail-on warning": 0,
        "a a --fail-on warning": 0,
        "a elsewhere": 2,
        "a b --out b": 2,
        "a nowhere": 2,
        "a outsample-comparison --out c": 2,
    }
    assert {line: CliRunner().invoke(app, ["compare", *line.split()]).exit_code for line in expected} == expected


def test_unseen_classes_stand_side_by_side_and_a_fallen_class_is_named():
    rng, label = np.random.default_rng(0), np.arange(600) % 5
    sharp = np.eye(5)[label] * 6 + rng.normal(size=(600, 5))
    blurred = np.where((label == 1)[:, None], sharp[np.arange(600) - 1], sharp) + rng.normal(0, 0.1, (600, 5))
    frame = pd.DataFrame({"label": label, "u": list(sharp), "v": list(blurred), "split": made.alternating(600)})
    report = compare(*(audit(frame, f"embeddings:{name}", unseen="3,4", only="score,unseen") for name in "uv"))
    assert {"regression", "class-regression"} <= made.found(report).codes
    assert report.metric("accuracy_difference", **{"class": "2"}).value == pytest.approx(0, abs=0.05)
    table = report.results[0].exhibits[-1]
    assert ("unpaired" in table.title, {row[1] for row in table.rows}) == (True, {"A", "B"})


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(product=rows["a"] * rows["b"]),
        lambda rows: rows.drop(columns="a"),
        lambda rows: rows.assign(a=rows["a"] * 10),
        lambda rows: rows.astype(dict.fromkeys("abc", "float32")),
    ],
)
@pytest.mark.parametrize("coarse", [False, True])
def test_rows_are_paired_after_the_features_change(frame, change, coarse):
    frame = frame.round(0).assign(id=frame.index) if coarse else frame
    first, second = frame.drop(columns="new"), change(frame.drop(columns="old")).sample(frac=1, random_state=0)
    report = compare(run(first, "column:old"), run(second, "column:new"))
    assert report.metric("shared_rows").value == 300
    assert report.metric("rows_broken").value == ((frame.old == frame.label) & (frame.new != frame.label)).sum()


def test_equal_ids_and_labels_do_not_make_other_rows_the_same(frame):
    first = frame.assign(id=frame.index)
    second = first.assign(**made.table(300, seed=1).drop(columns="label"))
    with pytest.raises(InputError, match="share no scored row"):
        compare(*(run(rows.drop(columns="new"), "column:old") for rows in (first, second)))


@pytest.mark.parametrize(("broken", "verdict"), [(0, "No clear"), (4, "No clear"), (8, "B is worse")])
def test_a_few_changed_rows_are_no_verdict(broken, verdict):
    """Four rows that all change one way are four heads in a row."""
    frame = made.table(200)
    frame["old"] = frame["label"]
    frame["new"] = frame["label"].where(frame.index >= broken, frame["label"].map({"yes": "no", "no": "yes"}))
    report = compare(run(frame, "column:old"), run(frame, "column:new"))
    assert report.results[0].summary[0].startswith(verdict)
    assert (report.metric("accuracy_difference").high > 0) == (verdict == "No clear")
