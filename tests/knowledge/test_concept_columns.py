import made
import numpy as np
import pandas as pd
import pytest
from knowledge_cases import figure
from sklearn.linear_model import Ridge

import outsample
from outsample import InputError
from outsample.stats import concepts
from outsample.stats.intervals import Units
from outsample.stats.scores import Predictions


def test_the_probe_is_ridge_regression():
    x, y, new = np.split(np.random.default_rng(0).normal(size=(50, 12)), [5, 7], axis=1)
    for share, said in zip(concepts.PENALTIES, concepts.ridges(x, y, new), strict=True):
        assert said == pytest.approx(Ridge(share * 50 * x.var(axis=0).mean()).fit(x, y).predict(new))


def trial(task, rng, effect, groups=None, n=800):
    """The concept follows the label closely, and moves the prediction by `effect`."""
    group = np.arange(n) if groups is None else np.arange(n) % groups
    label, noise, luck = (rng.normal(size=n)[group] for _ in range(3))
    y = label if task == "regression" else (label > 0).astype(int)
    codes = (y - y.mean() + 0.7 * noise > 0).astype(int)
    said = y - y.mean() + 0.5 * luck + effect * (codes - 0.5)
    said = said if task == "regression" else (said > 0).astype(int)
    if task == "multilabel":
        y, said = (np.column_stack([part, rng.random(n) < 0.3]).astype(bool) for part in (y, said))
    units = Units(n, None if groups is None else group)
    return concepts.dependence(task, y, Predictions(said), codes, group % 2 == 0, units).shift


@pytest.mark.parametrize(
    ("task", "groups"), [("classification", None), ("classification", 160), ("multilabel", None), ("regression", None)]
)
def test_a_concept_that_only_follows_the_label_shifts_nothing(task, groups):
    rng = np.random.default_rng(0)
    assert sum(trial(task, rng, 0, groups).above(0, 0.05) for _ in range(200)) <= made.at_most(0.05, 200)
    assert trial(task, rng, 1.5, groups).above(0, 0.01)


def test_the_shift_is_the_share_of_answers_that_move():
    rng = np.random.default_rng(0)
    y, water, other = rng.integers(2, size=(3, 4000))
    said = np.where(rng.random(4000) < 0.3, water, y)
    frame = pd.DataFrame({"label": y, "said": said, "water": water, "other": other, "same": 1 - y})
    report = outsample.audit(frame, "column:said", only="concepts", concepts="water,other,same")
    shift = figure(report, "concept_dependence", concept="water")
    assert shift.low < 0.3 < shift.high
    assert [f.where["concept"] for f in report.findings if f.code == "depends-on-concept"] == ["water"]
    assert not [metric for metric in report.metrics if metric.where.get("concept") == "same"]


def test_layers_are_probed_on_rows_that_chose_nothing():
    x, y = made.pictures(classes=2, each=100)
    rng = np.random.default_rng(0)
    light = rng.uniform(-40, 40, 200)
    frame = pd.DataFrame({"image": list((x + light[:, None, None, None]).clip(0, 255).astype(np.uint8)), "label": y})
    frame = frame.assign(light=np.where(np.arange(200) % 9, light, np.nan), dice=rng.choice(list("abc"), 200))
    report = outsample.audit(frame, made.network(), only="concepts", concepts=["light", "dice"])
    assert figure(report, "concept_r2", concept="light").low > 0.9
    dice = figure(report, "concept_auc", concept="dice")
    assert dice.low < 0.5 < dice.high


def test_a_probe_gets_no_credit_for_knowing_the_group():
    rng, group = np.random.default_rng(0), np.arange(1200) // 10
    x = rng.normal(size=(120, 200))[group] + 0.1 * rng.normal(size=(1200, 200))
    frame = pd.DataFrame({"e": list(x), "label": np.arange(1200) % 2, "sex": rng.integers(2, size=120)[group]})
    apart, mixed = (
        figure(outsample.audit(data, "embeddings:e", only="concepts", concepts="sex"), "concept_auc", concept="sex")
        for data in (frame.assign(group=group), frame)
    )
    assert apart.low < 0.5 < 0.9 < mixed.low
    itself = outsample.audit(frame.assign(group=group // 10), "embeddings:e", only="concepts", concepts="group")
    assert "unprobed-concept" in made.found(itself).codes and "concept_auc" not in {m.name for m in itself.metrics}


def test_a_column_of_names_is_no_concept():
    with pytest.raises(InputError, match="needs two values with 10 rows"):
        outsample.audit(made.table(60).assign(who=[f"n{row}" for row in range(60)]), concepts="who")


def test_it_is_said_when_the_concept_is_kept_from_the_model():
    for options, said in (({}, True), ({"input": "a,b,c"}, False)):
        report = outsample.audit(
            made.table(200), "sklearn:LogisticRegression", only="concepts", concepts="a", **options
        )
        assert ("concept-not-input" in made.found(report).codes) == said
