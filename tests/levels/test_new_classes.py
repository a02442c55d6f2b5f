"""The `few-shot` and `incremental` checks."""

import made
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier

import outsample
from outsample.stats import incremental


def blobs(sizes=(60,) * 8, apart=0.7, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    x = apart * rng.normal(size=(len(sizes), 32))[y] + rng.normal(size=(len(y), 32))
    return pd.DataFrame({"e": list(x), "label": np.array(made.NAMES)[y]})


def audit(frame, only, **options):
    report = outsample.audit(frame, "embeddings:e", only=only, **options)
    assert report.exit_status == 0
    assert len({(m.name, *sorted(m.where.items())) for m in report.metrics}) == len(report.metrics)
    return report


def test_few_shot_figures_follow_shots_and_difficulty():
    report = audit(blobs(), "few-shot")

    def found(method="prototypes", shots=1, **where):
        return report.metric("few_shot_accuracy", method=method, ways=5, shots=shots, **where).value

    assert report["few_shot_accuracy"] == found(shots=5) > found() > found(episodes="hard")
    assert found("pemne-bms") > found("pemne-bms", queries="imbalanced")
    assert report.metrics == audit(blobs(), "few-shot").metrics
    assert not made.found(report).warnings


@pytest.mark.parametrize("apart", [0, 3])
def test_the_need_for_balance_is_told_only_where_it_costs(apart):
    report = audit(blobs(apart=apart / 3), "few-shot")
    assert ("needs-balance" in made.found(report).codes) == bool(apart)
    assert "small-class" not in made.found(report).codes


def test_twins_in_a_group_do_not_lift_chance():
    frame = blobs((20,) * 5, apart=0)
    frame = frame.loc[frame.index.repeat(4)].assign(group=np.arange(100).repeat(4))
    frame["e"] = list(np.stack(frame["e"]) + np.random.default_rng(0).normal(0, 0.01, (400, 32)))
    assert max(m.value for m in audit(frame, "few-shot").metrics if m.name == "few_shot_accuracy") < 0.3


@pytest.mark.parametrize(("sizes", "ways", "shots"), [((40, 40, 40, 1, 3), 3, {1, 5}), ((5, 5), 2, {1, 2})])
def test_small_pools_give_fewer_ways_or_shots(sizes, ways, shots):
    report = audit(blobs(sizes), "few-shot")
    assert {m.where["ways"] for m in report.metrics if not m.headline} == {ways}
    assert {m.where["shots"] for m in report.metrics if not m.headline} == shots
    assert any("'dog', 'eel'" in finding.message for finding in report.findings) == (len(sizes) > 2)


def test_options_shape_the_episodes_and_bad_ones_are_refused():
    assert (
        audit(blobs(), "few-shot", ways=2, shots=10, episodes=50)
        .metric("few_shot_accuracy", method="sot", ways=2, shots=10)
        .value
        > 0.9
    )
    for options in ({"shots": "1,x"}, {"ways": 1}, {"ways": "2,3"}, {"shots": 500}):
        with pytest.raises(outsample.InputError, match=f"--{next(iter(options))}"):
            audit(blobs(), "few-shot", **options)


def test_equal_embeddings_score_chance():
    frame = blobs((30,) * 4).assign(e=[np.zeros(4)] * 120, other=np.arange(120))
    report = audit(frame, "few-shot,incremental")
    assert [report["few_shot_accuracy"], report["incremental_accuracy"]] == [0.25, 0.25]


def test_a_naive_head_forgets_and_closed_form_heads_keep_up_with_joint_training():
    report = audit(blobs((100,) * 8), "incremental")
    final, lost = (
        {method: report.metric(name, method=method).value for method in ("naive", "nearest-mean", "ridge", "joint")}
        for name in ("incremental_accuracy", "forgetting")
    )
    assert final["naive"] + 0.2 < min(final["ridge"], final["nearest-mean"])
    assert final["ridge"] == report["incremental_accuracy"] == pytest.approx(final["joint"], abs=0.05)
    assert lost["naive"] > lost["ridge"] + 0.2
    assert "forgetting" in made.found(report).codes
    assert "forgetting" not in made.found(audit(blobs(apart=0), "incremental")).codes


def test_staged_ridge_ends_as_scikit_learns():
    frame = blobs()
    x, y = np.stack(frame["e"]), pd.factorize(frame["label"])[0]
    *_, last = incremental.closed_form(x, y, y % 3)
    np.testing.assert_array_equal(last["ridge"].predict(x), RidgeClassifier(incremental.RIDGE).fit(x, y).predict(x))


def test_test_rows_train_nothing():
    """Their labels are moved on by one class, so a head scores only by having seen them."""
    frame = blobs(apart=3)
    frame["split"] = np.where(np.arange(len(frame)) % 4, "test", "train")
    frame["label"] = np.where(frame["split"] == "test", np.roll(frame["label"], 60), frame["label"])
    report = audit(frame, "incremental")
    assert [report.metric("incremental_accuracy", method=m).value for m in ("ridge", "nearest-mean", "joint")] == [
        0
    ] * 3
    with pytest.raises(outsample.InputError, match="training and test rows"):
        audit(frame.assign(split="test"), "incremental")
