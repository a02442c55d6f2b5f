import json

import made
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import outsample


def predicted(seed, n=1500, shape="linear"):
    """Clean rows, with the best possible probabilities in `p`."""
    rng, frame = np.random.default_rng(seed), made.table(n, seed)
    a, b, red = frame["a"], frame["b"], frame["colour"] == "red"
    signal = {"linear": 2 * a - b + 1.5 * red, "steep": 4 * a, "rare": 1.5 * a + 2 * red - 3, "crossed": 4 * a * b}[
        shape
    ]
    frame["p"] = special.ndtr(signal)
    frame["label"] = np.where(rng.random(n) < frame["p"], "yes", "no")
    return frame.assign(domain=rng.choice(["north", "south", "east", "west"], n))


def audit(frame, model="probabilities:p", **options):
    report = outsample.audit(frame, model, **{"only": "subgroups", **options})
    assert report.exit_status == 0
    return report


def scrambled(frame, where):
    labels = np.random.default_rng(0).choice(["yes", "no"], len(frame))
    return frame.assign(label=np.where(where, labels, frame["label"]))


def warnings(report):
    return [finding.where for finding in report.findings if finding.severity == "warning"]


def test_scores_by_domain_and_column_are_those_of_scikit_learn():
    frame = predicted(0)
    report = audit(frame, metric="auc", positive="yes")
    truths = {
        name: roc_auc_score(part["label"], part["p"]) for by in ("domain", "colour") for name, part in frame.groupby(by)
    }
    assert report.metric("auc", domain="east").value == pytest.approx(truths["east"])
    assert report.metric("auc", column="colour", value="red").value == pytest.approx(truths["red"])
    assert report["auc_worst_group"] == pytest.approx(min(truths.values()))


@pytest.mark.parametrize(
    ("query", "where"),
    [
        ("domain == 'east'", {"domain": "east"}),
        ("colour == 'red'", {"column": "colour", "value": "red"}),
        ("c > 0.85", {"column": "c"}),
        ("a > 0.85", {"column": "a"}),
    ],
)
@pytest.mark.parametrize("fitted", [False, True])
def test_a_planted_slice_is_found(query, where, fitted):
    frame = predicted(1, 5000 if fitted else 1500)
    frame = scrambled(frame, frame.eval(query))
    report = audit(frame.drop(columns="p"), None) if fitted else audit(frame)
    assert any(where.items() <= found.items() for found in warnings(report))


def test_clean_data_keeps_to_the_false_alarm_budget_despite_its_boundaries():
    shapes = ["linear", "steep", "rare", "crossed"]
    reports = [audit(predicted(seed, shape=shapes[seed % 4])) for seed in range(200)]
    assert sum(bool(warnings(report)) for report in reports) <= made.at_most(0.002, 200)
    assert any("weak-subgroup" in made.found(report).codes for report in reports)


def test_a_harder_class_is_no_warning_even_where_it_is_common():
    rng = np.random.default_rng(0)
    domain = rng.choice(["north", "south"], 4000)
    label = np.where(rng.random(4000) < np.where(domain == "north", 0.8, 0.1), "hard", rng.choice(["a", "b"], 4000))
    said = np.where(rng.random(4000) < np.where(label == "hard", 0.5, 0.02), "a", label)
    report = audit(pd.DataFrame({"domain": domain, "label": label, "said": said}), "column:said")
    assert report.metric("accuracy", domain="north").high < report.metric("accuracy", domain="south").low
    assert not warnings(report)
    assert report["accuracy_worst_mix"] < (said == label).mean() - 0.1


@pytest.mark.parametrize("planted", [False, True])
def test_regression_errors_that_grow_with_the_prediction_are_ordinary(planted):
    frame, rng = made.table(3000), np.random.default_rng(1)
    frame["p"] = np.exp(frame["a"] / 2)
    frame["label"] = frame["p"] * (1 + rng.normal(size=3000) * np.where(planted & (frame["colour"] == "red"), 1, 0.3))
    assert bool(warnings(audit(frame, "column:p"))) == planted


def test_identifying_values_stay_out_and_figures_are_unique():
    frame = predicted(2).assign(patient_id=[f"secret{row % 9}" for row in range(1500)], flat=1.0, empty=np.nan)
    frame["note"] = [f"secret note {row}" for row in range(1500)]
    report = audit(scrambled(frame, frame["patient_id"] == "secret1"), only="score,subgroups,domains")
    assert "secret" not in json.dumps(report.to_dict()) + report.to_html()
    assert len({(m.name, *sorted(m.where.items())) for m in report.metrics}) == len(report.metrics)


def confounded(effect, n=2000):
    rng = np.random.default_rng(0)
    age = rng.normal(size=n)
    treat = (rng.random(n) < special.expit(1.5 * age)) * 1
    label = 3 * age + effect * treat + rng.normal(size=n)
    return pd.DataFrame({"age": age, "town": rng.choice(["a", "b"], n), "treat": treat, "label": label, "p": 3 * age})


@pytest.mark.parametrize("effect", [0, 2])
def test_adjusting_leaves_the_true_gap(effect):
    report = audit(confounded(effect), "column:p", domain="treat", adjust="age,town")
    assert report["label_gap_raw"] > effect + 2
    for name in ("label_gap_matched", "label_gap_doubly_robust"):
        assert report[name] == pytest.approx(effect, abs=0.3)
    assert (report.metric("error_gap_doubly_robust").low > 0.3) == bool(effect)
    assert ("adjusted-gap" in made.found(report).codes) == bool(effect)
    assert "poor-overlap" not in made.found(report).codes


def test_groups_without_overlap_get_no_adjusted_figure():
    frame = confounded(0)
    report = audit(frame.assign(treat=frame["age"] > 0), "column:p", group="treat", adjust="age")
    assert "poor-overlap" in made.found(report).warnings
    assert "label_gap_raw" in report
    assert "label_gap_doubly_robust" not in report


def test_without_a_domain_every_other_column_is_compared():
    report = audit(confounded(2), "column:p", adjust="age")
    assert {m.where["column"] for m in report.metrics if m.name == "label_gap_matched"} == {"town", "treat"}


@pytest.mark.parametrize(("adjust", "said"), [("agee", "Did you mean"), ("label", "label"), ("town,treat", "--domain")])
def test_bad_confounders_are_refused(adjust, said):
    with pytest.raises(outsample.InputError, match=said):
        audit(confounded(0), "column:p", adjust=adjust)


def test_a_named_group_at_chance_is_found_in_a_few_hundred_rows():
    frames = (predicted(seed, 300, "steep") for seed in range(30))
    found = [warnings(audit(scrambled(frame, frame["domain"] == "east"))) for frame in frames]
    assert sum(any(where.get("domain") == "east" for where in places) for places in found) >= 28


def test_the_worst_mix_is_never_better_than_the_present_one():
    for seed in range(8):
        report = audit(predicted(seed, n=120), only="score,subgroups", positive="yes", metric="accuracy")
        assert report["accuracy_worst_mix"] <= report["accuracy"]
