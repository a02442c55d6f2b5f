"""The user's own models, where a wrong guess about them would give a wrong figure."""

import made
import numpy as np
import pandas as pd
import pytest
import torch
from made import found
from scipy import special
from sklearn import metrics
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import outsample
from outsample import InputError

rng = np.random.default_rng(0)


def score(data, model=None, **options):
    return outsample.audit(data, model, only="score", **options)


def linear(weight, *after):
    layer = torch.nn.Linear(*np.shape(weight)[::-1], bias=False)
    layer.weight.data = torch.tensor(weight).float()
    return torch.nn.Sequential(layer, *after)


def test_the_cache_knows_the_order_of_columns():
    frame = made.table().assign(label=lambda t: np.where(t["a"] > t["b"], "yes", "no"))
    scores = [
        score(frame, linear(np.eye(2)), input=order, classes=["yes", "no"])["accuracy"] for order in ("a,b", "b,a")
    ]
    assert scores == [1, 0]


def test_a_tracker_scores_the_head_though_a_class_is_missing():
    y = np.arange(100) % 5
    figures = outsample.Tracker((np.eye(6)[y], y))(linear(np.roll(np.eye(6), 1, axis=0)))
    assert figures["accuracy"] == 0
    with pytest.raises(InputError, match="--classes"):
        outsample.Tracker((np.eye(6)[y], y), unseen=[0])(linear(np.eye(6)[1:5]))


def test_the_head_says_whether_whole_numbers_are_classes_or_amounts():
    y = np.arange(300) % 30
    assert outsample.Tracker((np.eye(30)[y], y))(linear(np.eye(30)))["accuracy"] == 1
    assert score(((y % 9)[:, None] * 1.0, y % 9), linear([[1.0]]))["r2"] == 1
    stored = score(pd.DataFrame({"label": y, "said": np.where(y < 15, y, 29)}), "column:said")
    assert stored["accuracy"] == pytest.approx(16 / 30)
    assert "guessed-task" not in found(stored).codes
    assert "guessed-task" in found(score((y[:, None], y))).codes


def test_a_final_activation_is_kept():
    x = rng.normal(size=(200, 1))
    assert score((x, special.expit(x[:, 0])), linear([[1.0]], torch.nn.Sigmoid()))["r2"] == pytest.approx(1)
    report = score((x, x[:, 0] > 0), linear([[1.0]], torch.nn.Tanh(), torch.nn.Sigmoid()), classes=["True"])
    assert report["accuracy"] == 1


def test_classes_that_are_numbered_otherwise_are_refused():
    x = rng.normal(size=(200, 2))
    y = (x > 0) @ [1, 2]
    model = LogisticRegression().fit(x, y)
    with pytest.raises(InputError, match="--classes"):
        score((x, y + 1), model)
    assert score((x, y + 1), model, classes=[1, 2, 3, 4])["accuracy"] == model.score(x, y)
    with pytest.raises(InputError, match="Write both alike"):
        score(pd.DataFrame({"label": y + 1, "said": y}), "column:said")


def test_a_head_with_no_output_for_no_finding_is_not_passed_over():
    x, _ = made.pictures(classes=2, each=6)
    with pytest.raises(InputError, match="--classes"):
        score((x, ["Edema|Mass", "Mass", "No Finding"] * 4), made.network(2), label_separator="|")


def test_several_outputs_are_labels_or_refused():
    x = rng.normal(size=(200, 3))
    flags = pd.DataFrame((x[:, :2] > 0) * 1, columns=["z", "a"])
    assert score((x, flags), RandomForestClassifier(9, bootstrap=False).fit(x, flags))["subset_accuracy"] == 1
    for amounts in (flags * 3, flags.to_numpy() * 3):
        with pytest.raises(InputError, match="0 or 1"):
            score((x, amounts))


def test_stored_results_are_read_by_their_names():
    y = rng.integers(0, 2, 200)
    p = special.expit(2 * y - 1 + rng.normal(size=200))
    expected = metrics.roc_auc_score(y, p)
    assert score(pd.DataFrame({"label": y, "p_0": 1 - p}), "probabilities:p_0")["auc"] == pytest.approx(expected)
    both = pd.DataFrame({"A": y, "B": 1 - y, "B_prob": 1 - p, "A_prob": p})
    assert score(both, "probabilities:*_prob", label="A,B")["auc"] == pytest.approx(expected)
    text = pd.DataFrame({"label": ["a|b", "b", None, "a"] * 5, "said": ["a|b", "a", None, "a"] * 5})
    assert score(text, "column:said", label_separator="|")["subset_accuracy"] == 0.75
    truth, said = list("abababab"), list("abxbyaab")
    found_f1 = score(pd.DataFrame({"label": truth, "said": said}), "column:said")["macro_f1"]
    assert found_f1 == pytest.approx(metrics.f1_score(truth, said, average="macro"))


def test_results_may_be_stored_for_the_test_rows_alone():
    test = made.table(50, seed=1).assign(said=lambda t: t["label"])
    report = outsample.audit(made.table(100).assign(split=made.alternating(100)), "column:said", test=test)
    assert (report["accuracy"], report.metric("accuracy").n, "gap" in report, report.exit_status) == (1, 50, False, 0)


class Doubled(TransformerMixin, BaseEstimator):
    def fit(self, frame, y=None):
        return self

    def transform(self, frame):
        return frame.assign(a=2 * frame["a"])[["a", "b"]]


PIPELINES = {
    "own first step": lambda: make_pipeline(Doubled(), LogisticRegression()),
    "text and odd strings": lambda: make_pipeline(
        make_column_transformer(
            (TfidfVectorizer(), "text"), (OneHotEncoder(), ["rooms", "time"]), ("passthrough", ["a"])
        ),
        LogisticRegression(),
    ),
    "native categories": lambda: make_pipeline(
        make_column_transformer(("passthrough", ["a", "colour"])).set_output(transform="pandas"),
        XGBClassifier(n_estimators=9, enable_categorical=True),
    ),
    "stray marks": lambda: make_pipeline(
        make_column_transformer(("passthrough", ["a", "c"])), XGBClassifier(n_estimators=9)
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_fitted_pipeline_gets_its_columns_as_it_knew_them(name, tmp_path):
    frame = made.table(300).assign(label=lambda t: (t["label"] == "yes") * 1, c=lambda t: t["c"].where(t.index != 250))
    if name.startswith("text"):
        frame = frame.assign(
            text=frame["colour"] + " car", rooms=["1", "2", "5+"] * 100, time=["Lunch", "Dinner"] * 150
        )
    x = frame.drop(columns="label").astype({"colour": "category"})
    pipeline = PIPELINES[name]().fit(x, frame["label"])
    frame.to_csv(tmp_path / "t.csv", index=False, na_rep="?")
    expected = metrics.roc_auc_score(frame["label"], pipeline.predict_proba(x)[:, 1])
    assert score(tmp_path / "t.csv", pipeline)["auc"] == pytest.approx(expected)


def test_the_positive_class_reaches_estimators_and_metrics():
    frame = made.table().assign(said=lambda t: np.where(t["a"] > 0, "yes", "no"))
    precision = score(frame, "column:said", metric=metrics.precision_score, positive="no")["precision_score"]
    assert precision == metrics.precision_score(frame["label"], frame["said"], pos_label="no")
    cautious = FixedThresholdClassifier(LogisticRegression(), threshold=0.99, pos_label="yes")
    assert score(made.table(), cautious)["specificity"] == 1


def test_a_model_that_came_fitted_is_not_ranked_on_an_invented_split():
    frame = made.table().drop(columns="colour")
    forest = RandomForestClassifier(9).fit(frame.drop(columns="label"), frame["label"])
    assert not [m for m in score(frame, [forest, LogisticRegression()]).metrics if m.name == "accuracy_difference"]


def test_a_model_that_ranks_a_rare_class_well_is_told_to_move_its_threshold():
    y = np.arange(1000) < 20
    risk = np.where(y, 0.3, 0.01)
    risk[0] = 0.6
    frame = pd.DataFrame({"label": y, "risk": risk})
    by_default, chosen = (found(score(frame, "probabilities:risk", threshold=cut)) for cut in (None, 0.5))
    assert {"poor-threshold", "below-baseline"} & by_default.codes == {"poor-threshold"}
    assert {"poor-threshold", "below-baseline"} & chosen.codes == {"below-baseline"}


def test_copies_among_stored_embeddings_stay_on_one_side():
    frame = pd.DataFrame({"e": list(rng.normal(size=(100, 200))) * 3, "label": list(rng.integers(0, 2, 100)) * 3})
    assert score(frame, "embeddings:e")["accuracy"] < 0.85
    assert (
        outsample.audit(frame, "embeddings:e", split=["train"] * 200 + ["test"] * 100, only="leaks")["leaked_share"]
        == 1
    )
