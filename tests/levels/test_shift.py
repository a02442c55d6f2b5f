import json

import made
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import outsample
from outsample.errors import InputError
from outsample.levels.distributions import evidence
from outsample.models.networks.adapter import TorchNetwork

LINEAR = "sklearn:LogisticRegression"


def audit(source, target, model=LINEAR, **options):
    return outsample.audit(source, model, target=target, **{"only": "shift", **options})


def figure(report, name, **where):
    (found,) = (
        m for m in report.metrics if m.name == name and {k: v for k, v in m.where.items() if k != "model"} == where
    )
    return found


def test_more_of_the_same_gives_the_test_score_and_no_warning():
    report = audit(made.table(3000), made.table(2000, 1).drop(columns="label"), only="score,shift")
    estimate = figure(report, "accuracy_estimate")
    assert estimate.value == pytest.approx(figure(report, "accuracy").value, abs=0.015)
    assert estimate.high - estimate.low < 0.08
    assert not [finding for finding in report.findings if finding.check == "shift"]


def test_rows_that_crowd_the_boundary_are_foreseen_to_score_worse():
    new = made.table(6000, 1)
    new = new[(2 * new.a - new.b).abs() < 0.8]
    blind = audit(made.table(3000), new.drop(columns="label"))
    truth = figure(audit(made.table(3000), new), "accuracy", split="target").value
    assert made.found(blind).warnings == {"shift", "accuracy-drop"}
    assert figure(blind, "accuracy_estimate").value == pytest.approx(truth, abs=0.04)


def test_no_estimate_depends_on_the_labels_and_only_they_show_a_changed_rule():
    new = made.table(400, 1)
    new["c"] += 2
    mixed = new.assign(label=np.random.default_rng(0).permutation(new.label))
    reports = [audit(made.table(), target) for target in (new, new.drop(columns="label"), mixed)]
    estimates = [[m for m in report.metrics if "estimate" in m.name or "threshold" in m.name] for report in reports]
    assert len(estimates[0]) > 10
    assert estimates[0] == estimates[1] == estimates[2]
    assert ["accuracy-drop" in made.found(report).warnings for report in reports] == [False, False, True]
    assert figure(reports[0], "column_shift", column="c").value == pytest.approx(0.68, abs=0.12)


def test_new_class_shares_are_estimated_with_the_threshold_that_allows_for_them():
    new = made.table(5000, 1)
    new = new[(new.label == "no") | (np.arange(5000) % 9 == 0)]
    report = audit(made.table(3000), new.drop(columns="label"))
    share = figure(report, "class_share_estimate", **{"class": "yes"})
    assert "label-shift" in made.found(report).warnings
    assert share.low < np.mean(new.label == "yes") < share.high < 0.2
    assert figure(report, "corrected_threshold", **{"class": "yes"}).value == pytest.approx(0.9, abs=0.04)


def test_far_from_the_source_it_says_that_it_cannot_know():
    new = made.table(400, 1).drop(columns="label")
    report = audit(made.table(), new.assign(c=new.c + 30), "gradient-boosting")
    assert "estimate-uncertain" in made.found(report).codes
    assert figure(report, "novel_share").value > 0.95


def test_schema_changes_are_named_and_their_cells_stay_private(tmp_path):
    source = made.table()
    fitted = LogisticRegression().fit(source[["a", "b", "c"]], source.label)
    new = made.table(200, 1).drop(columns="a").assign(b="secret kg", colour=["red", "secret"] * 100)
    new.loc[:20, "label"] = "perhaps"
    report = audit(source, new, fitted, no_examples=True, out=tmp_path / "run")
    found = {(f.where["column"], f.where["change"], f.severity) for f in report.findings if f.code == "schema-change"}
    assert found == {("a", "lost", "error"), ("b", "retyped", "error"), ("colour", "categories", "warning")}
    assert "unknown-classes" in made.found(report).warnings
    assert all("secret" not in (tmp_path / "run" / name).read_text() for name in ("report.json", "report.html"))


def test_a_column_that_always_brings_new_values_is_no_schema_change():
    rng = np.random.default_rng(0)
    source, new = (made.table(400, seed).assign(town=[f"t{n}" for n in rng.zipf(1.3, 400)]) for seed in (0, 1))
    assert "schema-change" not in made.found(audit(source, new)).codes


def as_task(frame, task):
    if task == "regression":
        noise = np.random.default_rng(len(frame)).normal(size=len(frame))
        return frame.assign(label=2 * frame.a + noise * np.exp(frame.c / 2))
    return frame.assign(
        label=[["y"] * (y == "yes") + ["c"] * (c > 0) for y, c in zip(frame.label, frame.c, strict=True)]
    )


def test_an_error_that_grows_with_a_column_is_foreseen():
    new = as_task(made.table(4000, 1), "regression").query("c > 0.5")
    report = audit(as_task(made.table(3000), "regression"), new, "sklearn:Ridge", metric="mae")
    estimate, truth = figure(report, "mae_estimate"), figure(report, "mae", split="target").value
    assert estimate.low < truth < estimate.high
    assert abs(estimate.value - truth) < abs(figure(report, "mae_estimate", method="validation").value - truth) / 2


def stored(frame):
    p = 1 / (1 + np.exp(-3 * frame.a))
    return pd.DataFrame(
        {"label": frame.label, "p": p, "said": np.where(p > 0.5, "yes", "no"), "e": list(frame[["a", "b"]].to_numpy())}
    )


@pytest.mark.parametrize(
    ("change", "model", "options"),
    [
        (lambda frame: as_task(frame, "multilabel"), LINEAR, {}),
        (lambda frame: as_task(frame, "regression"), "sklearn:Ridge", {}),
        (lambda frame: stored(frame)[["label", "said"]], "column:said", {}),
        (lambda frame: stored(frame)[["label", "p"]], "probabilities:p", {"metric": "auc"}),
        (stored, ["embeddings:e", "column:said"], {"second_opinion": "probabilities:p"}),
        (lambda frame: frame.assign(group=frame.index // 10), "sklearn:LinearSVC", {"second_opinion": "none"}),
        (lambda frame: frame.assign(time=frame.index, k=1, b=frame.b.mask(frame.b > 1)), LINEAR, {"threshold": 0.3}),
        (lambda frame: frame.assign(label=frame.label.mask(frame.index == 3, "rare")), LINEAR, {}),
    ],
)
@pytest.mark.parametrize("rows", [(240, 120), (20, 25), (40, 1)])
def test_every_task_and_model_gets_an_estimate(change, model, options, rows, tmp_path):
    source, new = change(made.table(rows[0])), change(made.table(rows[1], 1))
    only = "shift,drift" if rows[1] > 1 else "shift"
    report = audit(source, new, model, only=only, out=tmp_path / "run", **options)
    saved = json.loads((tmp_path / "run" / "report.json").read_text())
    assert {check["status"] for check in saved["checks"]} == {"ran"}
    assert not made.found(report).warnings
    if rows[0] > 100:
        estimate = next(m for m in report.metrics if m.name.endswith("_estimate"))
        truth = figure(
            audit(source, new, model[0], **options) if isinstance(model, list) else report,
            estimate.name[:-9],
            split="target",
        )
        assert estimate.low <= truth.value <= estimate.high


def test_a_grown_target_runs_the_networks_on_the_new_rows_alone(monkeypatch):
    monkeypatch.setattr(evidence, "MOST_FOR_NETWORKS", 64)
    ran, preparer = [], TorchNetwork.preparer

    def counting(self):
        prepare = preparer(self)
        return lambda picture: ran.append(np.asarray(picture).tobytes()) or prepare(picture)

    monkeypatch.setattr(TorchNetwork, "preparer", counting)
    x, _ = made.pictures(4, 30, seed=1, strength=0.3)
    x = x[np.random.default_rng(0).permutation(120)]
    options = {"second_opinion": made.network(seed=1), "only": "shift,drift"}
    report = audit(made.pictures(4, 50), x[:100], made.network(), **options)
    assert {"shift", "drift"} <= made.found(report).warnings
    ran.clear()
    audit(made.pictures(4, 50), x, made.network(), **options)
    assert set(ran) == {picture.tobytes() for picture in x[100:]}


def test_naming_the_check_without_a_target_is_refused():
    with pytest.raises(InputError, match="--target"):
        outsample.audit(made.table(), only="shift")


def two_normals(n, share, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < share
    return pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")).assign(a=lambda t: t.a + 1.5 * y, label=y * 1)


@pytest.mark.parametrize(("before", "after"), [(0.1, 0.4), (0.05, 0.13)])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_rare_class_that_grows_lowers_the_estimate_as_the_closed_form_says(before, after, seed):
    odds = np.log(before / (1 - before))
    source, new = (
        two_normals(2000, share, 10 * seed + n).eval(f"p = 1 / (1 + exp(1.125 - 1.5 * a - {odds}))")
        for n, share in enumerate([before, after])
    )
    report = audit(source, new.drop(columns="label"), "probabilities:p", metric="accuracy", second_opinion="none")
    cut, estimate = (1.125 - odds) / 1.5, figure(report, "accuracy_estimate")
    truth = after * norm.sf(cut - 1.5) + (1 - after) * norm.cdf(cut)
    assert estimate.low < truth < estimate.high
    assert estimate.value < truth + 0.035
    threshold = 1 / (1 + after / (1 - after) / np.exp(odds))
    assert figure(report, "corrected_threshold", **{"class": "1"}).value == pytest.approx(threshold, abs=0.12)


def test_a_model_that_may_have_memorised_the_source_is_not_taken_at_its_word():
    source, new = two_normals(600, 0.5, 0), two_normals(600, 0.5, 1)
    tree = DecisionTreeClassifier(random_state=0).fit(source[list("abc")], source.label)
    report = audit(source, new.drop(columns="label"), tree)
    assert figure(report, "accuracy_estimate").low < tree.score(new[list("abc")], new.label) < 0.8
    assert "estimate-uncertain" in made.found(report).codes
    assert not made.found(audit(new, two_normals(600, 0.5, 2).drop(columns="label"), tree)).codes


@pytest.mark.parametrize(("cell", "change"), [(np.nan, "missing"), (np.inf, "retyped")])
def test_a_cell_that_the_model_refuses_is_reported_and_stops_nothing(cell, change):
    source, new = two_normals(300, 0.5, 0), two_normals(100, 0.5, 1)
    fitted = LogisticRegression().fit(source[list("abc")], source.label)
    report = audit(source, new.assign(c=new.c.mask(new.index == 3, cell)), fitted, only="shift,drift")
    assert {check.status for check in report.checks} == {"ran"}
    assert [f.where["change"] for f in report.findings if f.code == "schema-change"] == [change]
    truth = fitted.score(new[list("abc")], new.label)
    assert figure(report, "accuracy", split="target").value == pytest.approx(truth, abs=0.011)


def test_a_time_column_that_only_the_target_has_need_not_hold_times():
    assert not made.found(audit(made.table(), made.table(100, 1).assign(time="morning"))).warnings
