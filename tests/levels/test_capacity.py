import made
import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from outsample import audit
from outsample.stats import bounds


@pytest.fixture
def frame():
    return made.table().drop(columns="colour").assign(split=made.alternating(400))


def fitted(model, frame):
    return model.fit(frame.loc[::2, ["a", "b", "c"]], frame.loc[::2, "label"])


def test_a_linear_models_size_and_bounds(frame):
    model = fitted(LogisticRegression(), frame)
    report = audit(frame, model, only="score,capacity")
    assert (report["parameters"], report["multiply_adds"]) == (4, 3)
    assert report["weight_norm"] == pytest.approx(np.linalg.norm(model.coef_))
    assert report["hoeffding_bound"] == pytest.approx(np.sqrt(np.log(40) / 400))
    assert report["pac_upper_bound"] == bounds.pac_upper_bound(4)
    size, theory, curve = report.results[1].exhibits
    assert size.rows[0][-1] == pytest.approx(report["gap"])
    assert report["vc_bound"] > 1
    assert "Vacuous" in theory.rows[-1][-1]
    assert curve.x[curve.marks[0][1]] == report["interpolation_threshold"] == 200


@pytest.mark.parametrize(
    "model", [RandomForestClassifier(7, max_depth=1), HistGradientBoostingClassifier(max_iter=7, max_depth=1)]
)
def test_trees_count_their_leaves_whoever_fits_them(frame, model):
    assert audit(frame, model, only="capacity")["parameters"] == 14
    assert audit(frame, fitted(model, frame), only="capacity")["parameters"] == 14


def test_groups_not_rows_are_the_draws(frame):
    report = audit(frame.assign(group=np.arange(400) % 20), LogisticRegression(), only="capacity")
    assert report["hoeffding_bound"] == pytest.approx(bounds.hoeffding_margin(10))


def test_a_network_and_its_probe_are_counted_apart():
    network = made.network()
    report = audit(made.pictures(), network, only="capacity")
    assert report["parameters"] == sum(part.numel() for part in network[0].parameters())
    assert report["probe_parameters"] == 4 * (16 + 1)


def test_regression_gets_no_bound_that_assumes_a_bounded_loss(frame):
    report = audit(frame.assign(label=frame["a"] * 2), "sklearn:Ridge", only="capacity")
    assert "hoeffding_bound" not in report
    assert report["parameters"] == 4


def test_stored_predictions_have_no_size(frame):
    report = audit(frame[["label"]].assign(said=frame["label"]), "column:said", only="capacity")
    assert {metric.name for metric in report.metrics} == {"hoeffding_bound"}
