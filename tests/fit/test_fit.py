import json

import made
import numpy as np
import pandas as pd
import pytest
from fit_cases import WIDTH, blobs
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

import outsample
from outsample import InputError
from outsample.engine import precision
from outsample.models.networks import tuning


def fitted(report):
    """All that the run folder says of the predictor."""
    return report.model.saved.files()


def test_after_is_the_saved_predictors_accuracy_on_the_test_rows():
    train, test = blobs(gap=0.7), blobs(seed=1, gap=0.7)
    report = outsample.fit(train, test=test)
    assert report["accuracy"] == pytest.approx(np.mean(report.predictor.predict(test) == test["label"]))
    assert report["accuracy_gain"] == pytest.approx(report["accuracy"] - report["accuracy_before"])
    assert report.metric("search_score").oracle and not report.metric("accuracy").oracle
    keys = [(metric.name, json.dumps(metric.where, sort_keys=True)) for metric in report.metrics]
    assert len(keys) == len(set(keys))
    assert not made.found(report).warnings


def test_shuffled_labels_score_at_chance_however_many_recipes_are_tried():
    data = blobs(classes=2, each=500)
    data["label"] = np.random.default_rng(0).permutation(data["label"])
    score = outsample.fit(data).metric("accuracy")
    assert score.low < 0.5 < score.high


def test_whitening_is_found_for_unseen_classes_and_embed_gives_that_embedding():
    data, unseen = blobs(classes=12), ["c9", "c10", "c11"]
    report = outsample.fit(data, goal="classes", unseen=unseen)
    assert report["nmi"] == report["g"] > 0.85 > 0.6 > report["g_before"]
    new = data[data["label"].isin(unseen)]
    clusters = KMeans(3, n_init=10, random_state=0).fit_predict(outsample.embed(new, report.predictor))
    assert normalized_mutual_info_score(new["label"], clusters) == pytest.approx(report["nmi"], abs=0.02)
    assert not set(unseen) & set(report.predictor.classes_)


def test_a_backbone_that_already_separates_the_classes_is_left_alone():
    recipe = outsample.fit(blobs(9, nuisance=1, gap=5), goal="classes").model.saved.recipe
    assert not recipe["standardised"] and recipe["dimension"] is None and recipe["shrinkage"] in (None, 0.1)


def test_without_unseen_classes_some_are_held_out_of_a_second_search():
    report = outsample.fit(blobs(classes=9), goal="classes")
    assert report.metric("nmi", layer="embedding", classes="held-out").value > 0.8
    assert len(report.predictor.classes_) == 9
    assert "no-unseen-classes" not in made.found(report).codes
    assert "no-unseen-classes" in made.found(outsample.fit(blobs(classes=3), goal="classes")).codes


@pytest.mark.parametrize("goal", ["samples", "domains", "groups", "classes"])
def test_test_and_unseen_rows_change_nothing_that_is_chosen(goal):
    def dressed(frame, split, seed):
        rng = np.random.default_rng(seed)
        kinds = {
            "domain": rng.choice(list("pqr"), len(frame)),
            "group": rng.integers(2 if goal == "groups" else 60, size=len(frame)),
        }
        return frame.assign(split=split, **kinds)

    train, test = dressed(blobs(each=30, gap=0.8), "train", 0), dressed(blobs(8, 10, seed=1), "test", 1)
    wild = dressed(blobs(11, 25, seed=2, nuisance=1e3), "test", 2).replace({"c10": "a first class"})
    wild = wild.assign(domain="a", group=wild["group"] - 1)
    hidden = dressed(blobs(1, 40, seed=3), "train", 3).assign(label="b")
    mixed = pd.concat([wild[:99], train[:50], hidden, wild[99:], train[50:]])
    first = fitted(outsample.fit(pd.concat([train, test]), goal=goal))
    assert fitted(outsample.fit(train, goal=goal)) == first
    assert fitted(outsample.fit(mixed, goal=goal, unseen="b")) == first


def test_unseen_rows_do_not_sway_a_seeded_split():
    seen, extra = blobs(gap=0.8), blobs(1, 33, seed=1).assign(label="a")
    assert fitted(outsample.fit(pd.concat([extra, seen]), unseen="a")) == fitted(outsample.fit(seen))


def test_only_rows_that_are_fitted_on_take_part_in_the_precision_trial(monkeypatch):
    monkeypatch.setattr(tuning, "bfloat16_is_faster", lambda device: True)
    monkeypatch.setattr(precision, "repays", lambda card, rows: True)
    trials, agrees = [], precision.agrees
    monkeypatch.setattr(precision, "agrees", lambda *both: trials.append(both[0].tobytes()) or agrees(*both))
    train, network, seen = made.pictures(3, 10), made.network(), []
    for test in (made.pictures(3, 3, seed=1), made.pictures(5, 12, seed=2)):
        report = outsample.fit(train, network, test=test)
        seen.append((fitted(report), trials.copy()))
        trials.clear()
    assert seen[0] == seen[1] and seen[0][1]


def test_deviations_are_found_where_only_texture_tells_the_classes_apart():
    from torch import nn

    rng, y = np.random.default_rng(0), np.tile([0, 1], 80)
    x = (128 + rng.normal(size=(160, 32, 32, 3)) * (20 + 10 * y)[:, None, None, None]).clip(0, 255).astype(np.uint8)
    linear = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    report = outsample.fit((x, y), (linear, made.prepare))
    assert "deviation" in report.model.saved.recipe["description"]
    assert report["accuracy"] == 1 and report.metric("accuracy_gain").low > 0


def sites(seed=0, each=40):
    """Each site has an offset of its own, along the columns that say nothing of the class."""
    parts = [blobs(3, each, seed + place, nuisance=1, gap=0.8).assign(domain=name) for place, name in enumerate("pqrs")]
    for place, part in enumerate(parts):
        part[f"f{8 + place}"] += 3
    return pd.concat(parts, ignore_index=True)


def test_a_held_out_domain_has_no_say_in_the_recipe_that_is_scored_on_it():
    data = sites().assign(split="train")
    report = outsample.fit(data)
    assert report.config["goal"] == "domains"
    each = [report.metric("accuracy", held_out=name).value for name in "pqrs"]
    assert report["accuracy_held_out"] == pytest.approx(np.mean(each))
    recipes = {trial for table in report.results[0].exhibits[-1:] for trial, _ in table.rows}
    assert all(any(word in recipe for recipe in recipes) for word in ("one mean", "directions", "for each domain"))

    spoilt = data.copy()
    spoilt.loc[data["domain"] == "p", [f"f{i}" for i in range(WIDTH)]] = np.random.default_rng(0).normal(
        size=(120, WIDTH)
    )
    tables = [
        next(e for e in r.results[0].exhibits if e.title == "Held-out domains") for r in (report, outsample.fit(spoilt))
    ]
    before, after = (next(row for row in table.rows if row[0] == "p") for table in tables)
    assert before[-1] == after[-1] and after[3].low < 1 / 3 < before[3].low


def test_a_target_is_labelled_as_such_and_its_labels_are_not_used():
    target = blobs(3, seed=1, nuisance=1)
    target.iloc[:, :8] += 4
    data = blobs(3, nuisance=1)
    report = outsample.fit(data, target=target)
    assert "transductive" in made.found(report).codes and "transductive" in report.whose[0]
    assert (
        report.metric("accuracy", split="target").value > 0.95 > report.metric("accuracy_before", split="target").value
    )
    assert fitted(outsample.fit(data, target=target.drop(columns="label"))) == fitted(report)
    with pytest.raises(InputError, match="--calibration"):
        outsample.predict(target, report.predictor, max_error=0.1)


def test_held_out_domains_decide_whether_to_align_to_a_target():
    data = sites()
    for place, name in enumerate("pqrs"):
        data.loc[data["domain"] == name, [f"f{i}" for i in range(8)]] += 3 * np.random.default_rng(place).normal(size=8)
    assert "transductive" in made.found(outsample.fit(data, target=blobs(3))).codes
    # Where domains differ only in their mix of classes, aligning their means does harm.
    data = blobs(3, 200, nuisance=1, gap=0.5)
    data["domain"] = np.where(
        np.random.default_rng(0).random(600) < 0.7, data["label"], np.repeat(["c0", "c1", "c2"], 200)
    )
    assert "target-unused" in made.found(outsample.fit(data, target=blobs(3))).codes


def cued(n, agreement, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    place = np.where(rng.random(n) < agreement, y, 1 - y)
    x = rng.normal(size=(n, 6))
    x[:, 0] += 2 * y
    x[:, 1] += 8 * place
    return pd.DataFrame(x).add_prefix("f").assign(label=y, place=np.array(["land", "water"])[place])


def test_balancing_lifts_the_worst_group():
    test = cued(2000, 0.5, 1)
    report = outsample.fit(cued(2000, 0.95, 0), test=test, goal="groups", group="place")
    right = report.predictor.predict(test) == test["label"]
    assert report["accuracy_worst_group"] == pytest.approx(right.groupby([test["place"], test["label"]]).mean().min())
    assert report.metric("accuracy_worst_group_gain").low > 0.2
    assert not {"empty-group", "rare-group"} & made.found(report).codes
    report = outsample.fit(cued(300, 1, 0), test=test, goal="groups", group="place")
    assert "empty-group" in made.found(report).codes


@pytest.mark.parametrize("rows", [200, 600, 800])
def test_the_rare_groups_are_not_left_out_of_the_worst(rows):
    report, new = outsample.fit(cued(rows, 0.95, 0), goal="groups", group="place"), cued(8000, 0.5, 1)
    truth = (report.predictor.predict(new) == new["label"]).groupby([new["place"], new["label"]]).mean().min()
    worst, found = report.metric("accuracy_worst_group"), made.found(report)
    assert worst.low < truth < worst.high and truth > 0.5 > report["accuracy_worst_group_before"]
    assert "rare-group" in found.codes and not found.warnings


def test_test_rows_of_other_classes_are_not_left_out_in_silence():
    assert "unknown-classes" in made.found(outsample.fit(blobs(3), test=blobs(5, seed=1))).codes
    assert "unknown-classes" not in made.found(outsample.fit(blobs(3), test=blobs(5, seed=1), goal="classes")).codes
    assert "unknown-classes" not in made.found(outsample.fit(blobs(3), test=blobs(3, seed=1))).codes


def test_confidence_in_a_rare_class_allows_for_its_share(tmp_path):
    def uneven(seed):
        data = blobs(2, 2000, seed, gap=0.5)
        return data[(data["label"] == "c0") | (data.index < 200)].reset_index(drop=True)

    new = uneven(1)
    assert "overconfident-class" not in made.found(outsample.fit(uneven(0), test=new, out=tmp_path)).codes
    found = outsample.predict(new, tmp_path).query("prediction == 'c1'")
    right = new["label"][found.index] == "c1"
    assert len(found) > 300 and found["confidence"].mean() == pytest.approx(right.mean(), abs=0.04)
    more = outsample.fit(blobs(3).query("label == 'c2'"), tmp_path).predictor
    assert outsample.predict(new, more)["confidence"].between(0, 1).all()
    assert "overconfident-class" in made.found(outsample.fit(blobs(2, 500, gap=0.5), test=new)).codes


def test_the_units_of_a_tables_columns_do_not_matter():
    data = blobs(3, 300, gap=1)[["f0", "f1", "f2", "f8", "f9", "f10", "f11", "label"]]
    plain = outsample.fit(data)["accuracy"]
    data.iloc[:, 3:7] *= 1e4
    assert outsample.fit(data)["accuracy"] == pytest.approx(plain, abs=0.03)


def test_text_and_empty_cells_are_coded_by_the_training_rows(tmp_path):
    def mixed(seed):
        frame = made.table(600, seed).assign(note=[f"row {seed} {row}" for row in range(600)])
        frame.loc[::5, "c"], frame.loc[::7, "colour"] = np.nan, None
        return frame.assign(label=np.where((frame["colour"] == "red") | frame["c"].isna(), "yes", "no"))

    train, test = mixed(0), mixed(1)
    report = outsample.fit(train, test=test, out=tmp_path / "run")
    assert report["accuracy"] == 1 and "unread-column" in made.found(report).codes
    other = test.replace({"red": "mauve"}).assign(a=1e9)
    assert fitted(outsample.fit(train, test=other)) == fitted(report)
    # Other spellings, a new value, a new gap, and a file in which every cell is text.
    test = test.replace({"red": " Red"})
    test.loc[1, "a"], test.loc[test["colour"].eq("blue").idxmax(), "colour"] = np.nan, "mauve"
    test.iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    assert (outsample.predict(tmp_path / "new.csv", tmp_path / "run")["prediction"] == test["label"]).mean() > 0.99
    with pytest.raises(InputError, match="must hold numbers"):
        report.predictor.predict(test.assign(a="high"))


def test_falling_behind_the_probe_is_a_warning():
    target = blobs(3, 200, seed=1, gap=0.5)
    assert "no-gain" in made.found(outsample.fit(blobs(3, gap=0.5), target=target[target["label"] == "c0"])).warnings


def test_copies_of_training_rows_are_not_scored():
    train, new = blobs(), blobs(each=5, seed=1)
    report = outsample.fit(train, test=pd.concat([train[:50], new]))
    assert report.metric("accuracy").n == len(new) and "fitted-rows" in made.found(report).codes


@pytest.mark.parametrize(
    "data",
    [
        blobs(2, 10),
        pd.concat([blobs(3, 40), blobs(4, 1)[3:]]),
        blobs(3, 40).assign(f0=1.0, f1=0.0),
        blobs(3, 40)[["f0", "label"]],
        blobs(3, 40).assign(time=np.arange(120)),
        blobs(3, 40).assign(group=np.arange(120) // 60),
        blobs(3, 40).assign(domain=[None, "a", "b", "b"] * 30),
        blobs(3, 40).assign(domain=lambda frame: frame["label"]),
        blobs(3, 40).assign(**{f"f{i}": 1.0 for i in range(WIDTH)}),
    ],
)
@pytest.mark.parametrize("metric", [None, "auc"])
def test_odd_data_gives_a_working_predictor(data, metric):
    report = outsample.fit(data, metric=metric)
    assert np.isfinite(report.predictor.predict_proba(data)).all()
    assert set(report.predictor.classes_) == set(data["label"])


def test_rows_of_a_coarse_table_are_equal_by_chance_and_all_are_scored():
    data = blobs(2, 200)
    data = (data[["f0", "f1", "f2"]] > 0).astype(int).assign(label=data["label"])
    assert outsample.fit(data).metric("accuracy").n == 80


def test_with_nothing_to_hold_out_the_report_says_so():
    report = outsample.fit(blobs(3, 10).assign(group=1))
    assert made.found(report).codes >= {"unscored", "few-calibration-rows"} and "accuracy" not in report


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (made.table()[["label"]].assign(note=[f"row {i}" for i in range(400)]), {}, "nothing to learn from"),
        (blobs().assign(label=np.linspace(0, 1, 360)), {}, "regression"),
        (blobs(), {"model": "sklearn:SVC"}, "outsample audit"),
        (blobs(), {"goal": "domain"}, "Did you mean 'domains'"),
        (blobs(), {"goal": "domains"}, "--domain"),
        (blobs(), {"goal": "groups"}, "--group"),
        (blobs(2), {"goal": "classes"}, "three seen classes"),
        (blobs().assign(split="test"), {}, "no training rows"),
    ],
)
def test_refusals_name_the_fix(data, options, message):
    with pytest.raises(InputError, match=message):
        outsample.fit(data, **options)
