import made
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

from outsample import InputError, audit


def people(n=1000, women=0.2, oldest=80, seed=0):
    rng = np.random.default_rng(seed)
    sex, label = np.where(rng.random(n) < women, "F", "M"), rng.integers(0, 2, n)
    right = rng.random(n) < np.where(sex == "F", 0.6, 0.9)
    columns = {"sex": sex, "age": rng.integers(18, oldest, n), "town": rng.choice(["x", "y"], n), "label": label}
    return pd.DataFrame(columns).assign(said=np.where(right, label, 1 - label))


def check(frame, population=None, **options):
    return audit(frame, "column:said", population=population, only="population", **options)


@pytest.mark.parametrize(
    "population",
    [
        {"sex": {"F": 0.5, "M": 0.5}},
        pd.Series(["F", "M"], name="sex").value_counts(),
        pd.DataFrame({"Sex": ["f", "m"] * 500}),
        "sex,share\nF,0.5\nM,0.5\n",
        "SEX;Percent\r\nF;50%\r\nM;50%\r\n",
        "sex,county,count\nF,a,1000\nF,b,2000\nM,a,2500\nM,b,500\n",
        "sex,inhabitants\nF,3100\nM,3100\n",
        "column,value,share\nsex,F,0.5\nsex,M,0.5\n",
    ],
)
@pytest.mark.parametrize("metric", ["accuracy", accuracy_score])
def test_every_form_of_population_gives_the_stratified_mean(population, metric, tmp_path):
    if isinstance(population, str):
        (tmp_path / "people.csv").write_text(population)
        population = tmp_path / "people.csv"
    frame = people()
    report, by_sex = check(frame, population, metric=metric), (frame["said"] == frame["label"]).groupby(frame["sex"])
    assert report[f"{getattr(metric, '__name__', metric)}_reweighted"] == pytest.approx(by_sex.mean().mean(), abs=3e-4)
    assert report["effective_sample_size"] == pytest.approx(4 / (1 / by_sex.size()).sum())
    assert made.found(report).warnings == {"unrepresentative"}


@pytest.mark.parametrize("seed", range(5))
def test_a_fair_sample_raises_nothing(seed):
    report = check(people(seed=seed), people(300, seed=seed + 10).drop(columns=["label", "said"]))
    assert not made.found(report).codes
    assert report["effective_sample_size"] > 800


def test_strata_with_no_row_are_not_hidden():
    report = check(people(), {"town": {"x": 0.45, "y": 0.45, "z": 0.1}})
    assert report["uncovered_share"] == pytest.approx(0.1)
    assert "says nothing of the 10.0%" in report.results[0].summary[1]
    assert "'z'" in report.findings[0].message
    assert "accuracy_reweighted" not in check(people(), {"town": {"x": 0.2, "y": 0.2, "z": 0.6}})


def test_combinations_with_no_row_are_found():
    frame = people(women=0.5).assign(town=lambda f: np.where(f["sex"] == "F", "x", "y"))
    report = check(frame, people(women=0.5, seed=1)[["sex", "town"]])
    assert [finding.where["column"] for finding in report.findings] == ["sex / town"]


def test_numbers_are_binned_or_put_in_the_ranges_given():
    assert check(people(oldest=60), people(seed=1)[["age"]])["uncovered_share"] > 0.15
    frame = people()
    report = check(frame, {"age": {"<30": 20, "30-64": 50, "65+": 30}})
    for stratum, (low, high) in {"<30": (0, 29), "30-64": (30, 64), "65+": (65, 99)}.items():
        found = report.metric("sample_share", column="age", stratum=stratum)
        assert found.value == pytest.approx(frame["age"].between(low, high).mean())


def test_bare_shares_are_of_the_classes():
    frame = people()
    recall = (frame["said"] == frame["label"]).groupby(frame["label"]).mean()
    assert check(frame, {0: 0.9, 1: 0.1})["accuracy_reweighted"] == pytest.approx(recall @ [0.9, 0.1], abs=1e-5)


@pytest.mark.parametrize(
    ("population", "said"),
    [
        ({"sex": {"F": 0.3, "M": 0.3}}, "add up to 0.6"),
        ({"sex": {"F": -1, "M": 2}}, "share or count"),
        ({"sex": {"female": 0.5, "male": 0.5}}, "Spell them alike"),
        ({"sex": {"F": 5, "M": 5, "Total": 10}}, "Remove it"),
        ({"height": {"tall": 1}}, "none of them"),
        (pd.DataFrame({"sex": ["F", "M"]}), "too few"),
        (pd.DataFrame({"age": [*map(str, range(20, 60)), "about 30"]}), "row 41 of column 'age'"),
        ("nowhere.csv", "no file"),
        (None, "--population"),
    ],
)
def test_a_population_that_cannot_be_read_is_refused(population, said):
    with pytest.raises(InputError, match=said):
        check(people(100), population)


def test_unlabelled_rows_are_compared_with_the_rest():
    frame, luck = people(), np.random.default_rng(1).random(1000)
    biased = check(frame.assign(label=frame["label"].mask((frame["age"] > 60) & (luck < 0.7))))
    assert [f.where for f in biased.findings if f.severity == "warning"] == [{"column": "age", "rows": "unlabelled"}]
    assert made.found(check(frame.assign(label=frame["label"].mask(luck < 0.2)))).codes == {"unlabelled"}


def test_unreadable_files_of_one_class_are_noticed(tmp_path):
    made.folder(tmp_path, *made.pictures(classes=8, each=30))
    for path in sorted((tmp_path / "cat").iterdir())[:10]:
        path.write_bytes(b"")
    report = audit(tmp_path, "sklearn:LogisticRegression", only="population")
    assert ["'cat'" in f.message for f in report.findings if f.code == "unrepresentative"] == [True]
