import made
import numpy as np
import pandas as pd
import pytest
from scipy import signal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from outsample import InputError, audit
from outsample.levels.samples import cross_validation
from outsample.verbs.setup import open_study


def validate(data, model=None, **options):
    return audit(data, model, only="cross-validation", **options)


def sites(seed=0, effect=1.0):
    """Each site has a level of its own, which its place gives away."""
    rng = np.random.default_rng(seed)
    site = np.arange(600) % 60
    frame = pd.DataFrame(rng.uniform(-30, 30, (60, 2))[site], columns=["lat", "lon"])
    return frame.assign(site=site, label=effect * rng.normal(size=60)[site] + rng.normal(0, 0.2, 600))


def numbers(n=300, seed=0):
    return made.table(n, seed).drop(columns="colour")


def test_forward_in_time_is_scikit_learns():
    frame = numbers().assign(label=lambda f: f["a"] + np.sin(np.arange(300) / 40), time=np.arange(300))
    x, y = frame[["a", "b", "c"]].to_numpy(), frame["label"].to_numpy()
    said = [LinearRegression().fit(x[old], y[old]).predict(x[new]) for old, new in TimeSeriesSplit(5).split(x)]
    report = validate(frame.sample(frac=1, random_state=0), LinearRegression())
    assert report["cv_score"] == report.metric("cv_score", scheme="time").value
    assert report["cv_score"] == pytest.approx(r2_score(y[50:], np.concatenate(said)))


def test_groups_expose_a_flattering_split_without_tripping_a_gate():
    report = audit(sites(), KNeighborsRegressor(), group="site", only="score,cross-validation")
    assert report["cv_score"] == report["r2"] < 0.1
    assert report.metric("cv_score", scheme="random").value > 0.8
    assert "random-split-flatters" in made.found(report).codes - made.found(report).warnings
    assert "flatters" in report.results[1].summary[0]


def test_a_score_that_ignores_space_is_warned_of():
    report = validate(sites().drop(columns="site"), KNeighborsRegressor(), coordinates="lat,lon")
    assert report["cv_score"] == report.metric("cv_score", scheme="space").value < 0.1
    assert made.found(report).warnings == {"random-split-flatters"}


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_rows_are_not_flattered(seed):
    frame = numbers(seed=seed).assign(group=np.arange(300) // 5, time=np.arange(300))
    assert not made.found(validate(frame, make_pipeline(LogisticRegression()))).codes


def test_a_search_runs_inside_each_fold_and_never_sees_test_rows():
    seen = []

    class Spy(DecisionTreeClassifier):
        def fit(self, x, y):
            seen.append(set(x["c"]))
            return super().fit(x, y)

    frame = numbers(100).assign(c=np.arange(100), split=made.alternating(100))
    report = validate(frame, GridSearchCV(make_pipeline(Spy()), {"spy__max_depth": [1, 2]}, cv=2))
    assert len(seen) == 5 * (2 * 2 + 1)
    for start in range(0, 25, 5):
        assert set.union(*seen[start : start + 4]) == seen[start + 4]
        assert len(seen[start + 4]) < 43
    assert set.union(*seen) == set(range(0, 100, 2))
    assert any("nested" in note for note in report.results[0].notes)


def test_a_fitted_model_is_refitted_and_left_alone():
    frame = numbers().assign(label=np.random.default_rng(0).integers(0, 2, 300))
    tree = DecisionTreeClassifier().fit(frame.drop(columns="label"), frame["label"])
    report = validate(frame, tree)
    assert report["cv_score"] < 0.62
    assert "refitted" in report.results[0].summary[0]
    assert tree.score(frame.drop(columns="label"), frame["label"]) == 1
    with pytest.raises(InputError, match="frozen"):
        validate(frame, FrozenEstimator(tree))


def test_a_model_that_fails_on_a_fold_costs_only_this_check():
    frame = numbers(50)
    model = KNeighborsClassifier(45).fit(frame.drop(columns="label"), frame["label"])
    statuses = {check.name: check.status for check in audit(frame, model).checks}
    assert (statuses["score"], statuses["cross-validation"]) == ("ran", "skipped")
    with pytest.raises(InputError, match="fails when refitted"):
        validate(frame, model)


def test_a_networks_probe_is_validated_but_not_its_head():
    data = made.pictures(classes=2)
    assert validate(data, made.network())["cv_score"] > 0.9
    with pytest.raises(InputError, match="--head probe"):
        validate(data, made.network(2), classes=["ant", "bee"])


def test_the_learning_curve_tells_whether_more_data_would_help():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 100))
    hungry = validate((x, x.sum(axis=1) + rng.normal(0, 6, 400)), make_pipeline(LinearRegression()))
    sated = validate((x[:, :2], x[:, 0] + rng.normal(0, 0.5, 400)), make_pipeline(LinearRegression()))
    assert "would help:" in hungry.results[0].summary[0]
    assert "help little" in sated.results[0].summary[0]
    assert sated.metric("learning_curve", rows=320).value == pytest.approx(sated["cv_score"])


def test_large_tables_are_sampled_and_say_so(monkeypatch):
    monkeypatch.setattr(cross_validation, "MOST_ROWS", 100)
    monkeypatch.setattr(cross_validation, "ALWAYS_ROWS", 100)
    report = validate(numbers(), make_pipeline(LogisticRegression()))
    assert report.metric("cv_score").n == 100
    assert any("100 of the 300" in note for note in report.results[0].notes)


def test_twenty_odd_rows():
    frame = made.table(20).assign(flat=1, time=np.arange(20) // 9)
    frame.loc[0, ["a", "label"]] = np.nan, "lone"
    assert audit(frame, only="cross-validation,capacity").exit_status == 0


class Line(RegressorMixin, BaseEstimator):
    """Least squares on `x` with none of scikit-learn's checks, which would take most of a simulation's time."""

    steps = (("line", None),)  # as a pipeline, it gets the columns as they are

    def fit(self, frame, y):
        self.line_ = np.polyfit(frame["x"].to_numpy(), y, 1)
        return self

    def predict(self, frame):
        return np.polyval(self.line_, frame["x"].to_numpy())


@pytest.mark.parametrize("groups", [6, 20, 100, None])
def test_intervals_cover_with_groups_and_in_time(groups, monkeypatch):
    monkeypatch.setattr(cross_validation, "CURVE_SHARES", ())
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        x, group = rng.normal(size=600), np.arange(600) % (groups or 1)
        drift = signal.lfilter([0.44], [1, -0.9], rng.normal(size=600))
        y = x + 0.5 * (rng.normal(size=groups)[group] if groups else drift) + rng.normal(size=600)
        frame = pd.DataFrame({"x": x, "label": y, **({"group": group} if groups else {"time": np.arange(600)})})
        found.append(simulated(frame, metric="mae").metrics[2])
    assert found[0].name == "cv_score"
    truth = np.mean([metric.value for metric in found])
    assert sum(metric.low <= truth <= metric.high for metric in found) >= made.at_least(0.95, 200)


def test_places_that_tell_nothing_seldom_warn():
    rng, warned = np.random.default_rng(0), 0
    for _ in range(200):
        frame = pd.DataFrame(rng.normal(size=(60, 4)), columns=["x", "lat", "lon", "label"])
        result = simulated(frame.assign(label=frame["x"] + frame["label"]), coordinates="lat,lon")
        warned += any(finding.severity != "info" for finding in result.findings)
    assert warned <= made.at_most(0.002, 200)


def simulated(frame, **options):
    options |= {"data": frame, "model": Line(), "task": None, "precision": "auto", "only": ["cross-validation"]}
    return cross_validation.run(open_study(options))
