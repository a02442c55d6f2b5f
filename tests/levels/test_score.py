import made
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from made import found
from scipy import special
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import outsample
from outsample import InputError

X, Y = made.pictures()


def score(data, model=None, **options):
    return outsample.audit(data, model, only="score", **options)


def outcomes(report):
    return report.results[-1].files["rows.parquet"]


def colour_head(order):
    """A network that truly knows the made classes, with its outputs in this order."""
    x, y = made.pictures(classes=8)
    means = torch.tensor(np.stack([(x[y == name] / 127.5 - 1).mean((0, 1, 2)) for name in order])).float()
    head = torch.nn.Linear(3, len(order))
    head.weight.data, head.bias.data = 100 * means, -50 * (means**2).sum(1)
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), head), made.prepare


def test_outputs_are_matched_by_name_and_all_of_them_compete(tmp_path):
    order = ["fox", "dog", "cat", "bee", "ant"]
    (tmp_path / "classes.txt").write_text("\n".join(name.upper() for name in order) + "\n")
    assert score((X, Y), colour_head(order), classes=tmp_path / "classes.txt")["accuracy"] == 1
    report = score((X, Y), colour_head(order), classes=["ant", "dog", "cat", "bee", "fox"])
    assert report["accuracy"] == 0.75
    assert report.metric("confusion", **{"class": "ant", "predicted": "fox"}).value == 1
    assert "its own head" in report.whose[0]
    assert "unmatched-labels" not in found(report).codes


def test_labels_that_match_only_in_part_are_reported():
    report = score((X, Y), colour_head(["ant", "bee", "cat"]), classes=["ant", "bee", "cat"])
    assert (report["accuracy"], report.metric("accuracy").n) == (1, 60)
    assert "unmatched-labels" in found(report).warnings


def test_a_probe_never_stands_in_silently():
    with pytest.raises(InputError, match="--classes"):
        score((X, Y), made.network(4))
    with pytest.raises(InputError, match="4 outputs"):
        score((X, Y), made.network(4), classes=["ant", "bee"])
    with pytest.raises(InputError, match="no head"):
        score((X, Y), made.network(), head="own")
    report = score((X, Y), made.network(4), head="probe")
    assert "not its own head but a linear probe" in report.whose[0]
    assert (report["accuracy"], report.metric("accuracy").n) == (1, 16)


@pytest.mark.parametrize(
    ("label", "output"),
    [("goldfish", 1), ("n01443537", 1), ("Carassius_auratus", 1), ("Cardigan", 264), ("cardigan", 474)],
)
def test_an_imagenet_head_knows_names_and_wordnet_ids(label, output):
    module = timm.create_model("test_resnet")
    module.fc.bias.data[output] = 100
    report = score((X[:4], [label] * 3 + ["tench"]), module)
    assert report["accuracy"] == 0.75


def test_assumed_preprocessing_is_said():
    assert "assumed-preprocessing" in found(score((X[::4], Y[::4]), made.network()[0])).codes
    assert "assumed-preprocessing" not in found(score((X[::4], Y[::4]), made.network())).codes


def test_unseen_classes_and_test_rows_do_not_reach_the_probe():
    split = made.alternating(80)
    first = score((X, Y), made.network(), split=split, unseen="dog")
    changed = np.where(((split == "test") & (Y == "ant") | (Y == "dog"))[:, None, None, None], 255 - X, X)
    second = score((changed, Y), made.network(), split=split, unseen="dog")
    assert first.metric("accuracy").n == 30
    assert outcomes(first)["confidence"][20:60].equals(outcomes(second)["confidence"][20:60])


def test_a_fitted_model_never_gets_an_invented_split():
    frame = made.table(1000, noise=3).drop(columns="colour")
    forest = RandomForestClassifier(20, random_state=0).fit(frame[:800].drop(columns="label"), frame["label"][:800])
    given = score(frame, forest, split=np.where(frame.index < 800, "train", "test"))
    assert given["accuracy"] == forest.score(frame[800:].drop(columns="label"), frame["label"][800:])
    assert given["gap"] > 0.2
    assert "unknown-training-rows" not in found(given).codes
    none = score(frame, forest)
    assert (none.metric("accuracy").n, "gap" in none) == (1000, False)
    assert "unknown-training-rows" in found(none).codes
    with pytest.raises(InputError, match="No test row"):
        score(frame, forest, split=["train"] * 1000)


def rare(seed=0, n=3000):
    rng = np.random.default_rng(seed)
    sick = rng.random(n) < 0.02
    risk = special.expit(4 * sick - 2 + rng.normal(size=n))
    return pd.DataFrame({"label": np.where(sick, "sick", "well"), "risk": risk, "never": "well", "split": "test"})


@pytest.mark.parametrize("metric", [None, "accuracy", "sensitivity", "specificity"])
def test_always_saying_no_is_below_the_baseline(metric):
    report = score(rare(), "column:never", metric=metric)
    assert "below-baseline" in found(report).warnings
    assert report.config["metric"] == (metric or "balanced_accuracy")


@pytest.mark.parametrize("metric", [None, "auc", "sensitivity", "specificity", "average-precision"])
def test_a_good_model_of_a_rare_class_is_not(metric):
    assert "below-baseline" not in found(score(rare(), "probabilities:risk", positive="sick", metric=metric)).codes


def test_outsamples_own_fit_serves_a_rare_class():
    assert score(rare().drop(columns=["never", "split"]))["balanced_accuracy"] > 0.8


def test_the_threshold_and_the_positive_class():
    frame = rare()
    report = score(frame, "probabilities:risk", positive="sick", threshold=0.8, metric="sensitivity")
    sick, called = frame["label"] == "sick", frame["risk"] >= 0.8
    assert report["sensitivity"] == pytest.approx(metrics.recall_score(sick, called))
    assert report["specificity"] == pytest.approx(metrics.recall_score(~sick, ~called))
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(sick, frame["risk"]))
    with pytest.raises(InputError, match="class that it stands for"):
        score(frame, "probabilities:risk")
    with pytest.raises(InputError, match="needs probabilities"):
        score(frame, "column:never", metric="auc")
    with pytest.raises(InputError, match="probabilities:NAME"):
        score(frame, "column:risk")


def test_the_users_own_function(tmp_path):
    frame = rare(n=500).assign(said=lambda frame: np.where(frame["risk"] > 0.5, "sick", "well"))
    (tmp_path / "mine.py").write_text(
        "def cost(y_true, y_pred):\n    return ((y_true == 'well') & (y_pred == 'sick')).mean()"
    )
    report = score(frame, "column:said", metric=f"{tmp_path}/mine.py:cost")
    assert report["cost"] == np.mean((frame["label"] == "well") & (frame["said"] == "sick"))
    assert "below-baseline" in found(report).warnings  # lower is better, and a constant answer costs nothing
    brier = score(frame, "probabilities:risk", positive="sick", metric=metrics.brier_score_loss)["brier_score_loss"]
    assert brier == pytest.approx(np.mean((frame["risk"] - (frame["label"] == "sick")) ** 2))


def test_stored_probabilities_by_column_name_or_in_a_list(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 200)
    p = special.softmax(np.eye(3)[y] * 2 + rng.normal(size=(200, 3)), axis=1)
    expected = metrics.roc_auc_score(y, p, multi_class="ovr")
    wide = pd.DataFrame({"label": np.array(made.NAMES)[y], "p_cat": p[:, 2], "p_ant": p[:, 0], "p_bee": p[:, 1]})
    assert score(wide, "probabilities:p", metric="auc")["auc"] == pytest.approx(expected)
    pd.DataFrame({"label": y, "p": p.tolist()}).to_csv(tmp_path / "t.csv", index=False)
    assert score(tmp_path / "t.csv", "probabilities:p", metric="auc")["auc"] == pytest.approx(expected)
    with pytest.raises(InputError, match="--classes"):
        score(pd.DataFrame({"label": wide["label"], "p": p.tolist()}), "probabilities:p")


def test_regression_equals_a_fit_by_hand():
    frame = made.table().drop(columns="colour").assign(split=made.alternating(400))
    frame["label"] = 100 + 30 * frame["a"] + 10 * np.random.default_rng(1).normal(size=400)
    train, test = frame[::2], frame[1::2]
    said = LinearRegression().fit(train[["a", "b", "c"]], train["label"]).predict(test[["a", "b", "c"]])
    report = score(frame, "sklearn:LinearRegression", metric="mae")
    assert report["mae"] == pytest.approx(metrics.mean_absolute_error(test["label"], said))
    assert report["r2"] == pytest.approx(metrics.r2_score(test["label"], said))
    assert report["mae_baseline"] == pytest.approx((test["label"] - train["label"].mean()).abs().mean())
    assert not found(report).warnings


@pytest.mark.parametrize("model", [None, "sklearn:LogisticRegression", "sklearn:RidgeClassifier", LinearSVC()])
def test_a_table_with_text_and_gaps_can_be_fitted(model):
    frame = made.table(600).assign(flag=[True, False, None] * 200, empty=np.nan, day=pd.Timestamp("2024-01-01"))
    frame.loc[::7, ["c", "colour"]] = None
    assert score(frame, model)["accuracy"] > 0.78


def test_the_last_value_is_a_baseline_when_there_is_time():
    rng = np.random.default_rng(0)
    label = np.cumsum(rng.random(1000) < 0.05) % 2
    frame = pd.DataFrame({"x": label + rng.normal(size=1000), "label": label, "time": np.arange(1000)})
    report = score(frame.sample(frac=1, random_state=0), "sklearn:LogisticRegression")
    assert report.metric("accuracy_baseline", method="last").value == np.mean(label[800:] == label[799:-1])
    assert "below-baseline" in found(report).warnings
    assert "below-baseline" not in found(score(frame.drop(columns="time"), "sklearn:LogisticRegression")).codes


def test_overfit_underfit_and_small_test():
    sound = found(score(made.table(3000), LogisticRegression()))
    assert not sound.codes
    assert "overfit" in found(score(made.table(3000, noise=5), DecisionTreeClassifier())).warnings
    crossed = made.table(3000).assign(label=lambda frame: frame["a"] * frame["b"] > 0)
    assert "underfit" in found(score(crossed, LogisticRegression())).codes
    small = score(made.table(200), LogisticRegression())
    assert "small-test" in found(small).codes
    assert small["rows_needed"] == pytest.approx(1.96**2 * 0.85 * 0.15 / 0.05**2, rel=0.5)


@pytest.mark.parametrize(("on_validation", "fires"), [(0.95, True), (0.8, False)])
def test_the_gap_that_selection_leaves(on_validation, fires):
    rng, split = np.random.default_rng(0), np.repeat(["val", "test"], 500)
    label = rng.integers(0, 2, 1000)
    said = np.where(rng.random(1000) < np.where(split == "val", on_validation, 0.8), label, 1 - label)
    report = score(pd.DataFrame({"label": label, "said": said, "split": split}), "column:said")
    assert report["validation_gap"] == pytest.approx(np.mean((said == label)[:500]) - np.mean((said == label)[500:]))
    assert ("selection-gap" in found(report).warnings) == fires


def test_an_undefined_score_is_said():
    frame = rare(n=200).assign(split=lambda frame: np.where(frame["label"] == "sick", "train", "test"))
    frame.loc[:5, "split"] = "train"
    assert "undefined-score" in found(score(frame, "probabilities:risk", positive="sick", metric="auc")).warnings
    assert "undefined-score" not in found(score(rare(), "probabilities:risk", positive="sick", metric="auc")).codes


def test_several_models_are_ranked_on_the_same_rows():
    frame = made.table(1000).assign(split=made.alternating(1000))
    report = score(frame, {"stump": DecisionTreeClassifier(max_depth=1), "linear": LogisticRegression()})
    difference = report.metric("accuracy_difference", model="stump", versus="linear")
    scores = [report.metric("accuracy", model=name).value for name in ("stump", "linear")]
    assert difference.value == pytest.approx(scores[0] - scores[1])
    assert difference.high < 0


def test_multi_label_tables_are_scored_for_each_label():
    frame = made.table(800).drop(columns="label").assign(split=made.alternating(800))
    frame = frame.assign(p=(frame["a"] > 1) * 1, q=(frame["b"] + frame["c"] > 0) * 1)
    report = outsample.audit(frame, "sklearn:LogisticRegression", label="p,q", metric="auc")
    each = [report.metric("auc", **{"class": name}).value for name in "pq"]
    assert report["auc"] == pytest.approx(np.mean(each))
    assert min(each) > 0.98
    assert "one class for each row" in next(check.reason for check in report.checks if check.name == "unseen")
