import json
import subprocess
import sys
from itertools import permutations

import joblib
import made
import numpy as np
import pandas as pd
import pytest
from command import command
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import outsample
from outsample.levels.explained import surrogate
from outsample.stats.surrogate import Descriptor, imitate

COLUMNS = ["a", "b", "c", "colour"]


def files(report):
    return {name: content for result in report.results for name, content in result.files.items()}


def pipeline(frame, final, columns=COLUMNS):
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    return make_pipeline(encoder, final).fit(frame[columns], frame["label"])


@pytest.fixture(scope="module")
def frame():
    # All 30 training rows are then the background.
    return made.table(130).assign(split=["train"] * 30 + ["test"] * 100)


def test_shapley_values_are_those_of_every_order_of_a_fitted_pipelines_columns(frame):
    model = pipeline(frame, DecisionTreeClassifier(min_samples_leaf=4, random_state=0))
    found = files(outsample.explain(frame, model, count=2, only="shapley"))["attributions.parquet"]
    assert set(found["role"]) == {"predicted", "true"}
    for (row, label), given in found.groupby(["id", "class"]):

        def worth(kept, row=row, label=label):
            mixed = frame[COLUMNS][:30].assign(**frame.loc[int(row), list(kept)])
            return model.predict_proba(mixed)[:, list(model.classes_).index(label)].mean()

        worths = {frozenset(order[:k]): None for order in permutations(COLUMNS) for k in range(5)}
        worths = {kept: worth(kept) for kept in worths}
        gains = pd.DataFrame(
            {name: worths[frozenset(order[: k + 1])] - worths[frozenset(order[:k])] for k, name in enumerate(order)}
            for order in permutations(COLUMNS)
        )
        assert given["attribution"].to_numpy() == pytest.approx(gains.mean()[given["part"]].to_numpy(), abs=1e-12)


def test_it_explains_the_most_confident_mistakes_of_what_audit_scores():
    table = made.table(300).assign(group=np.arange(300) // 25)  # few groups: each fold has its own predictor
    audited = files(outsample.audit(table, "sklearn:LogisticRegression", only="score"))["rows.parquet"]
    report = outsample.explain(table, "sklearn:LogisticRegression", count=4, only="shapley")
    pd.testing.assert_frame_equal(files(report)["rows.parquet"], audited)
    worst = audited[~audited["correct"]].nlargest(4, "confidence")
    shown = files(report)["attributions.parquet"].drop_duplicates(["rank", "role"]).groupby("role")
    assert list(shown.get_group("predicted")["id"]) == list(worst["id"].astype(str))
    assert list(shown.get_group("predicted")["class"]) == list(worst["prediction"])
    assert list(shown.get_group("true")["class"]) == list(worst["label"])


@pytest.mark.parametrize("model", [None, "fitted"])
def test_a_planted_column_among_many_is_found(model, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 12))).rename(columns="x{}".format)
    table["label"] = rng.choice(["ant", "bee"], 200)
    table["ward"] = table["label"].map({"ant": "north", "bee": "south"})
    if model:
        outsample.fit(table[:100], out=(model := tmp_path / "predictor"))
    report = outsample.explain(table, model, count=5, coalitions=64)
    found = files(report)
    best = found["attributions.parquet"].sort_values("attribution").groupby("rank").last()
    assert set(best["part"]) == set(found["counterfactuals.csv"]["column"]) == {"ward"}
    assert report.metric("faithfulness", method="shapley").low > report.metric("faithfulness", method="random").value
    assert report["fidelity"] == 1 and all("ward is" in rule for rule in found["rules.csv"]["if"])
    assert not made.found(report).codes


def test_a_model_that_uses_nothing_gets_no_credit(frame):
    report = outsample.explain(frame, "sklearn:DummyClassifier", count=5)
    assert report.metric("faithfulness", method="shapley").value == 0 and report["flipped"] == 0
    assert "unfaithful" in made.found(report).codes


def test_fidelity_is_of_held_out_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(440, 30))).rename(columns="x{}".format)
    table = table.assign(label=rng.choice(["u", "v"], 440), said=rng.choice(["u", "v"], 440))
    report = outsample.explain(table.assign(split=["train"] * 40 + ["test"] * 400), "column:said")
    # The tree has learnt its 40 rows of noise by heart.
    assert report.metric("fidelity").low < 0.5 < report.metric("fidelity").high
    assert "low-fidelity" in made.found(report).codes
    assert [check.name for check in report.checks if check.status == "ran"] == ["surrogate"]


def test_a_tree_that_misses_the_rare_answer_is_no_summary():
    table = made.table(600).assign(said=np.where(np.random.default_rng(1).random(600) < 0.05, "yes", "no"))
    report = outsample.explain(table, "column:said")
    assert report["fidelity"] > 0.8 and "low-fidelity" in made.found(report).codes


def test_rules_say_what_the_tree_does():
    rng = np.random.default_rng(0)
    age, flag = rng.integers(20, 60, 600).astype(float), rng.random(600) < 0.5
    age[:60] = np.nan
    said = np.where(np.isnan(age), 2, (age > 30) & (age <= 45) & flag)
    descriptors = [Descriptor("age", age), Descriptor("x", flag, ("x is on", "x is off"))]
    branches = imitate(descriptors, said, np.arange(600), 0)
    assert (np.sum([branch.covers for branch in branches], axis=0) == 1).all()
    rules = {int(branch.answer): set(branch.conditions) for branch in branches}
    assert rules[2] == {"age is empty"} and rules[1] == {"30 < age ≤ 45", "x is on"}


def test_a_flip_is_real_observed_and_the_nearest():
    table = made.table(500).assign(split=made.alternating(500))
    model, train = pipeline(table, LogisticRegression()), table[table["split"] == "train"]
    flips = files(outsample.explain(table, model, only="counterfactual", fixed="b,c,colour"))["counterfactuals.csv"]
    assert len(flips) == 8 and set(flips["column"]) == {"a"}
    for flip in flips.itertuples():
        row = table.loc[int(flip.id)]
        tried = train[COLUMNS].assign(**row[COLUMNS[1:]])
        flipping = tried["a"][model.predict(tried) == flip.new_prediction]
        assert float(flip.to) == flipping[(flipping - row["a"]).abs().idxmin()]


@pytest.mark.parametrize("needed", [2, 6])
def test_a_flip_that_needs_several_columns_changes_just_those(needed):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.integers(0, 2, (600, 8))).rename(columns="x{}".format)
    x.loc[0], x.loc[1:40] = 0, 1
    y = x.iloc[:, :needed].all(axis=1).astype(int)
    model = DecisionTreeClassifier(random_state=0).fit(x, y)
    flips = files(outsample.explain(x.assign(label=y), model, rows=0, only="counterfactual"))["counterfactuals.csv"]
    assert list(flips["column"]) == list(x.columns[:needed])


def test_a_linear_regressions_values_are_its_terms(frame):
    table = frame.assign(label=frame["a"] * 3 - frame["b"] + frame["c"] ** 2).drop(columns="colour")
    model = LinearRegression().fit(x := table[["a", "b", "c"]], table["label"])
    report = outsample.explain(table, model)
    worst = (table["label"] - model.predict(x))[30:].abs().idxmax()
    found = files(report)["attributions.parquet"].query("rank == 0")["attribution"]
    assert found.to_numpy() == pytest.approx((model.coef_ * (x.loc[worst] - x[:30].mean())).to_numpy())
    assert report.metric("faithfulness_gain", method="shapley").value > 0 and 0.3 < report["fidelity"] < 1


def test_new_rows_need_no_labels(frame):
    model = pipeline(frame, LogisticRegression())
    found = files(outsample.explain(frame[COLUMNS], model, rows="3,5"))
    assert list(found["attributions.parquet"]["class"][::4]) == list(model.predict(frame.loc[[3, 5]]))
    model = LinearRegression().fit(frame[["a", "b"]], frame["c"])
    found = files(outsample.explain(frame[["a", "b"]][:20], model, rows=3))["attributions.parquet"]
    assert found["attribution"].sum() == pytest.approx(
        (frame.loc[3, ["a", "b"]] - frame[["a", "b"]][:20].mean()) @ model.coef_
    )


def test_a_method_that_breaks_does_not_stop_the_others(frame, monkeypatch):
    monkeypatch.setattr(surrogate, "imitate", None)
    report = outsample.explain(frame, "sklearn:LogisticRegression", count=1)
    assert report.exit_status == 3 and "attributions.parquet" in files(report)


def test_margins_several_labels_and_empty_cells(frame):
    margins = outsample.explain(frame, pipeline(frame, LinearSVC()))
    table = frame.drop(columns=["label", "split"]).assign(
        p=1 * (frame["a"] + frame["c"] ** 2 > 1), q=1 * (frame["b"] > 0)
    )
    table.loc[::7, "c"] = np.nan
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(130) % 9, "D")
    labels = outsample.explain(table, "sklearn:LogisticRegression", label="p,q", count=12)
    for report in (margins, labels):
        assert report.metric("faithfulness_gain", method="shapley").low > 0
        assert "Shapley values" in report.to_html()


@pytest.fixture
def home(tmp_path, frame):
    table = frame.assign(id=[f"secret{row}" for row in range(130)], colour=frame["colour"].replace("red", "<b>red"))
    table.to_csv(tmp_path / "t.csv", index=False)
    joblib.dump(pipeline(table, LogisticRegression()), tmp_path / "m.joblib")
    return tmp_path


def test_the_command_is_repeatable_and_keeps_rows_private(home):
    line = "explain t.csv --model m.joblib --trust-pickle --pick random --count 3"
    for rest in ("--out a", "--out b", "--out c --no-examples"):
        assert command(home, f"{line} {rest}").exit_code == 0
    for name in json.loads((home / "a/report.json").read_text())["files"]:
        assert (home / "a" / name).read_bytes() == (home / "b" / name).read_bytes()
    page = (home / "a/report.html").read_text()
    assert "secret" in page and "&lt;b&gt;red" in page and "<b>red" not in page
    assert "secret" not in (home / "c/report.html").read_text() + (home / "c/report.json").read_text()
    assert "content" not in pd.read_parquet(home / "c/attributions.parquet")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--only gradcam", "Did you mean 'grad-cam'"),
        ("--only lrp", "no torch network"),
        ("--rows nobody", "has the id 'nobody'"),
        ("--rows secret1 --count 3", "Leave out --count"),
        ("--count 0", "from 1 up"),
        ("--pick best", "no --pick 'best'"),
        ("--fixed color", "Did you mean 'colour'"),
        ("--model sklearn:SVC --model sklearn:LinearSVC", "one --model"),
        ("--model column:label --only shapley", "label"),
    ],
)
def test_bad_input_is_one_message(options, said, home):
    done = command(home, f"explain t.csv {options}")
    assert (done.exit_code, len(done.output.splitlines())) == (2, 1) and said in done.output, done.output
    assert not (home / "outsample-explanation").exists()


def test_a_table_needs_no_torch(home):
    code = "import outsample, sys; outsample.explain('t.csv', count=1); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=home).returncode == 0
