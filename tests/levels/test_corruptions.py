import made
import numpy as np
import pandas as pd
import pytest
from scene_cases import colour_reader, scenes
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import outsample
from outsample.data.cell_noise import DEVIATIONS
from outsample.data.images import corruptions
from outsample.errors import InputError
from outsample.models.attacks import STRENGTHS

ABC = {"classes": ["a", "b", "c"]}


def audit(data, model=None, **options):
    return outsample.audit(data, model, **{"only": "corruptions"} | options)


def figures(report, name, **where):
    return [m for m in report.metrics if m.name == name and where.items() <= m.where.items()]


def values(report, name, **where):
    return [m.value for m in figures(report, name, **where)]


def signs(n, seed=0):
    """A column whose sign is the class, and a fitted model that knows it."""
    frame = pd.DataFrame({"a": np.random.default_rng(seed).normal(size=n)})
    model = LogisticRegression().fit(pd.DataFrame({"a": [-1.0, 1.0]}), [0, 1])
    return frame.assign(label=(frame["a"] > 0).astype(int)), model


def test_noise_on_a_table_matches_the_closed_form():
    report = audit(*signs(10_000), floor=0.9)
    expected = 1 - np.arctan(DEVIATIONS) / np.pi
    assert values(report, "accuracy", corruption="noise") == pytest.approx(expected, abs=0.012)
    assert values(report, "accuracy_drop", corruption="noise") == pytest.approx(1 - expected, abs=0.012)
    assert values(report, "envelope", corruption="noise") == [1 + np.argmax(expected < 0.9)]


def test_an_error_passes_its_floor_by_rising():
    frame = signs(4000)[0].assign(label=lambda frame: 3 * frame["a"])
    report = audit(frame, LinearRegression().fit(frame[["a"]], frame["label"]), metric="rmse", floor=1.0)
    assert values(report, "rmse", corruption="noise") == pytest.approx(3 * DEVIATIONS, rel=0.06)
    assert values(report, "envelope") == [4]


def test_a_fitted_pipeline_sees_the_change_and_may_refuse_it():
    frame = made.table(600)
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression()).fit(frame.drop(columns="label"), frame["label"])
    report = audit(frame, model)
    assert figures(report, "accuracy_drop", corruption="noise", severity=5)[0].low > 0.05
    assert [f.where["corruption"] for f in report.findings if f.code == "refused-input"] == ["missing-values"]
    assert not figures(report, "accuracy", corruption="missing-values") and not made.found(report).warnings


def test_rows_are_never_put_to_a_fold_that_was_fitted_on_them():
    frame = made.table(120, noise=1000).assign(group=np.arange(120) % 10)
    report = audit(frame, "sklearn:ExtraTreeClassifier")
    assert max(values(report, "accuracy")) < 0.65 and figures(report, "accuracy")[0].n == 120
    assert not made.found(report).codes


def test_only_the_users_floor_warns():
    frame, model = signs(3000)
    assert not made.found(audit(frame, model)).codes - {"refused-input"}
    assert not made.found(audit(frame, model, floor=0.95)).warnings
    assert made.found(audit(frame, model, floor=1.0)).warnings == {"fragile"}


def test_a_class_that_rests_on_a_tiny_difference_is_fragile():
    frame = signs(3000)[0]
    frame["b"] = frame["a"] + 0.01 * (2 * np.random.default_rng(1).integers(0, 2, len(frame)) - 1)
    frame["label"] = (frame["b"] > frame["a"]).astype(int)
    found = made.found(audit(frame, LogisticRegression(C=1e6)))
    assert "fragile" in found.codes and not found.warnings


def test_a_floor_that_is_just_met_seldom_warns():
    frame, model = signs(200 * 150)
    floor = 1 - np.arctan(DEVIATIONS[1]) / np.pi
    parts = (frame[start : start + 150] for start in range(0, len(frame), 150))
    reports = [audit(part, model, floor=floor) for part in parts]
    assert sum(bool(made.found(report).warnings) for report in reports) <= made.at_most(0.002, 200)
    truth = np.mean(1 - np.arctan(DEVIATIONS) / np.pi)
    overall = [figures(report, "accuracy_corrupted")[0] for report in reports]
    assert sum(found.low <= truth <= found.high for found in overall) >= made.at_least(0.95, 200)


def test_a_rare_class_is_drawn_for_a_metric_that_needs_it():
    frame, model = signs(30_000)
    frame = pd.concat([frame[frame["label"] == 0], frame[frame["label"] == 1][:12]])
    clean = figures(audit(frame, model, metric="sensitivity", positive=1), "sensitivity_uncorrupted")[0]
    assert clean.low == pytest.approx(stats.binomtest(12, 12).proportion_ci().low)


def test_a_small_sample_scores_as_all_the_rows_do():
    x, y = made.pictures(3, 100, strength=0.03)
    report = outsample.audit((x, y), colour_reader(), classes=made.NAMES[:3])
    (clean,), whole = figures(report, "accuracy_uncorrupted"), figures(report, "accuracy")[0]
    assert clean.n == 40 and whole.n == 300 and 0.1 < whole.value < 0.9
    assert clean.value == pytest.approx(whole.value, abs=2 / 40)


def test_odd_tables():
    frame = made.table(20).assign(flat=1, flag=[True, False] * 10, empty=np.nan, gaps=[1.5, np.nan] * 10)
    frame.loc[0, "label"] = "rare"
    assert len(values(audit(frame), "balanced_accuracy")) == 10


def test_stored_results_cannot_be_rerun():
    frame = made.table(100).assign(said=lambda frame: frame["label"])
    with pytest.raises(InputError, match="Stored results"):
        audit(frame, "column:said")
    assert {m.where["model"] for m in audit(frame, ["column:said", "gradient-boosting"]).metrics} == {
        "gradient-boosting"
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [({"attack": "pgd"}, "needs images"), ({"attack": "cw"}, "no attack"), ({"floor": 80}, "--floor")],
)
def test_bad_options(options, words):
    with pytest.raises(InputError, match=words):
        audit(made.table(50), **options)


def test_images_each_corruption_hurts_the_model_that_it_should(monkeypatch):
    x, y, _ = scenes(10, cue=False)
    model = colour_reader(slice(14, 18))
    report = audit((x, y), model, **ABC)
    assert len(figures(report, "accuracy")) == 35 and values(report, "accuracy_uncorrupted") == [1]
    assert values(report, "accuracy", corruption="noise") == [1] * 5
    assert values(report, "accuracy", corruption="occlusion", severity=5)[0] < 0.5
    assert values(report, "accuracy_corrupted") == pytest.approx([np.mean(values(report, "accuracy"))])

    # Shuffled, the same rows are all found in the cache: only the gallery is drawn again.
    calls, corrupt = [], corruptions.corrupt
    monkeypatch.setattr(corruptions, "corrupt", lambda *args, **named: calls.append(1) or corrupt(*args, **named))
    again = audit((x[::-1], y[::-1]), model, **ABC)
    assert values(again, "accuracy") == values(report, "accuracy") and len(calls) == 35


def test_an_estimator_on_images():
    report = audit(made.pictures(2, 10), "sklearn:RidgeClassifier", split=made.alternating(20))
    assert values(report, "accuracy", corruption="blur", severity=1) == [1]
    assert values(report, "accuracy_corrupted")[0] < 1


def test_attacks_on_a_linear_head_match_the_closed_form():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 30)
    lead = 2 * rng.integers(0, 10, 30) + 1
    x = np.full((30, made.SIDE, made.SIDE, 3), 100, np.uint8)
    x[range(30), :, :, y] += lead[:, None, None].astype(np.uint8)
    report = audit((x, np.array(ABC["classes"])[y]), colour_reader(), attack="fgsm,pgd", **ABC)
    # The right channel falls and the others rise, so a row survives if it leads by over twice the strength.
    for attack in ("fgsm", "pgd"):
        expected = [np.mean(lead > 2 * strength) for strength in STRENGTHS[1:]]
        assert values(report, "accuracy", attack=attack)[2:] == pytest.approx(expected)


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_attacks_go_through_the_probe(task):
    x, y = made.pictures(2, 12, strength=0.08)
    labels = {"classification": y, "multilabel": [[name, "both"] for name in y], "regression": (y == "ant") + 0.5}
    data = {"image": x, "label": labels[task], "split": made.alternating(len(x))}
    report = audit(data, made.network(), attack="fgsm,pgd", task=task)
    name = next(m.name for m in report.metrics if m.name.endswith("_drop"))
    fgsm, pgd = (values(report, name, attack=attack, strength=8)[0] for attack in ("fgsm", "pgd"))
    assert pgd >= 0.95 * fgsm > 0.3


def test_a_network_without_gradients_is_not_called_robust():
    network, prepare = colour_reader()
    network.register_forward_pre_hook(lambda _, inputs: (inputs[0] * 50).round() / 50)
    report = audit(scenes(3, cue=True)[:2], (network, prepare), attack="fgsm", **ABC)
    assert "not-attacked" in made.found(report).codes and not figures(report, "accuracy", attack="fgsm")


def test_a_lead_that_chance_could_give_has_no_envelope():
    frame, model = signs(200)
    frame["label"] = np.where(np.arange(200) < 110, frame["label"], 1 - frame["label"])
    report = audit(frame, model)
    assert report["accuracy_uncorrupted"] > max(frame["label"].mean(), 1 - frame["label"].mean())
    assert not figures(report, "envelope") and not figures(report, "accuracy_floor")
