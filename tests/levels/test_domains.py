import json

import made
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.naive_bayes import GaussianNB

import outsample


def sites(seed=0, n=900, odd=False, shares=None):
    """With `odd`, the label in the east follows a column that is zero elsewhere."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    frame["domain"] = rng.choice(["east", "north", "south"], n, p=shares)
    signal = frame["a"].copy()
    if odd:
        frame["c"] *= frame["domain"] == "east"
        signal += 4 * frame["c"]
    return frame.assign(label=np.where(signal + rng.normal(0, 0.4, n) > 0, "yes", "no"))


def audit(frame, model, **options):
    report = outsample.audit(frame, model, **{"only": "domains", **options})
    assert report.exit_status == 0
    return report


def test_held_out_scores_are_scikit_learns_and_the_odd_domain_is_found():
    frame = sites(odd=True)
    report = audit(frame, LogisticRegression())
    x = frame[["a", "b", "c"]]
    truth = cross_val_score(LogisticRegression(), x, frame["label"], groups=frame["domain"], cv=LeaveOneGroupOut())
    found = [report.metric("accuracy", held_out=name).value for name in ("east", "north", "south")]
    assert found == pytest.approx(truth, abs=0.01)
    assert report["accuracy_domain_mean"] == pytest.approx(np.mean(found))
    assert report["accuracy_worst_domain"] == found[0]
    assert [f.where["held_out"] for f in report.findings if f.severity == "warning"] == ["east"]
    own, other = (report.metric("accuracy", trained_on=name, tested_on="east").value for name in ("east", "north"))
    assert own > other + 0.2


def test_equal_domains_of_unequal_size_keep_to_the_false_alarm_budget():
    frames = (sites(seed, 400, shares=[0.9, 0.05, 0.05]) for seed in range(200))
    embedded = (frame.assign(e=list(frame[["a", "b", "c"]].to_numpy()))[["e", "domain", "label"]] for frame in frames)
    assert sum(bool(made.found(audit(f, "embeddings:e")).warnings) for f in embedded) <= made.at_most(0.002, 200)


@pytest.mark.parametrize("odd", [False, True])
def test_an_own_head_is_scored_as_it_is(odd):
    frame = sites(odd=odd)
    frame["said"] = np.where(frame["a"] > 0, "yes", "no")
    report, east = audit(frame, "column:said"), frame[frame["domain"] == "east"]
    assert report.metric("accuracy", held_out="east").value == (east["said"] == east["label"]).mean()
    assert "may have been trained on them" in repr(report)
    assert ("domain-gap" in made.found(report).warnings) == odd


def test_a_group_that_recurs_in_every_domain_is_not_remembered():
    rng, group = np.random.default_rng(0), np.arange(600) // 6
    x = rng.normal(size=(100, 2))[group] + rng.normal(0, 0.001, (600, 2))
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(group=group, domain=np.arange(600) % 3)
    frame["label"] = rng.choice(["yes", "no"], 100)[group]
    assert audit(frame, "sklearn:KNeighborsClassifier")["accuracy_domain_mean"] < 0.7


@pytest.mark.parametrize("holds", ["domain", "label"])
def test_a_layer_reads_out_what_it_holds(holds):
    frame, rng = sites(), np.random.default_rng(1)
    frame["e"] = list(6 * np.eye(8)[pd.factorize(frame[holds])[0]] + rng.normal(size=(len(frame), 8)))
    report = audit(frame, "embeddings:e")
    found = [report.metric(name, layer="e").value for name in ("domain_readout", "class_readout")]
    assert found == pytest.approx([1, 0] if holds == "domain" else [0, 1], abs=0.12)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda f: f.assign(label=f["a"] + f["b"] / 3), {"metric": "mae"}),
        (lambda f: f.assign(u=(f["a"] > 0) * 1, v=(f["b"] > 1) * 1).drop(columns="label"), {"label": "u,v"}),
        (lambda f: f.assign(domain=[*f["domain"][:-4], None, None, "tiny", "tiny"]), {"model": GaussianNB()}),
        (lambda f: f.assign(label=["odd", *f["label"][1:]], a=f["a"].where(f["b"] < 1)), {}),
        (lambda f: f.assign(label=np.where(f["domain"] == "east", "yes", "no")), {"metric": "auc"}),
        (lambda f: f.assign(domain=np.arange(len(f)) % 12, time=np.arange(len(f))), {}),
        (lambda f: f.assign(group=f["domain"]), {}),
        (lambda f: f.assign(group=np.arange(len(f)) // 8, time=np.arange(len(f))), {}),
    ],
)
def test_odd_data_gives_a_report(change, options):
    model = options.pop(
        "model", "sklearn:DecisionTreeRegressor" if options.get("metric") == "mae" else "sklearn:DecisionTreeClassifier"
    )
    report = audit(change(sites(n=300)), model, only="domains,subgroups", adjust="b", **options)
    assert all(result.summary for result in report.results if result.level)
    assert "NaN" not in json.dumps(report.to_dict())
    assert "nan" not in repr(report)


def test_it_says_what_it_needs():
    for frame in (sites().drop(columns="domain"), sites().assign(domain="one")):
        with pytest.raises(outsample.InputError, match="--domain"):
            audit(frame, None)


def test_a_domain_that_is_bad_even_when_seen_is_found():
    frame = sites(shares=[0.1, 0.45, 0.45])
    guesses = np.random.default_rng(1).choice(["yes", "no"], len(frame))
    report = audit(frame.assign(label=frame["label"].where(frame["domain"] != "east", guesses)), LogisticRegression())
    assert report.metric("domain_gap", held_out="east").low <= 0
    assert [f.where["held_out"] for f in report.findings if f.severity == "warning"] == ["east"]
