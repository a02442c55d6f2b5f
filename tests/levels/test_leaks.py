import made
import numpy as np
import pandas as pd
import pytest
from copy_cases import clouds, picture
from PIL import ImageOps
from sklearn import datasets
from sklearn.linear_model import LogisticRegression

import outsample

TRIALS = 200


def audit(data, model="sklearn:DummyClassifier", **options):
    report = outsample.audit(data, model, only="leaks", **options)
    assert report.checks[0].status == "ran"
    return report


def found(report, code):
    return [(f.severity, *f.where.values()) for f in report.findings if f.code == code]


def pairs(report):
    return report.results[0].files["leaks.csv"]


def with_copies(count, side="train"):
    """The stored prediction is right on every copy, and on three in four of the other test rows."""
    frame = made.table(400).assign(split=np.repeat(["train", "validation", "test"], [200, 100, 100]))
    frame["said"] = frame["label"].where(frame.index % 4 > 0, frame["label"].map({"yes": "no", "no": "yes"}))
    copies = frame[frame["split"] == side][:count].assign(split="test", said=lambda rows: rows["label"])
    return pd.concat([frame, copies], ignore_index=True)


@pytest.mark.parametrize(("side", "start"), [("train", 0), ("validation", 200)])
def test_copies_are_listed_and_left_out_of_the_clean_score(side, start, tmp_path):
    report = audit(with_copies(25, side), "column:said", out=tmp_path)
    assert (report["leaked_share"], report["accuracy_clean"]) == (0.2, 0.75)
    assert found(report, "leak") == [("error",)]
    listed = pd.read_csv(tmp_path / "leaks.csv").to_numpy().tolist()
    assert listed == [[400 + row, start + row, "exact", 1.0] for row in range(25)]
    assert "Without them accuracy is 0.750" in report.results[0].summary[0]


def test_clean_data_gives_an_empty_list_and_follows_the_metric(tmp_path):
    report = audit(with_copies(0), "column:said", metric="macro_f1", out=tmp_path)
    assert not report.findings and report["leaked_share"] == 0 and "macro_f1_clean" in report
    assert (tmp_path / "leaks.csv").read_text().split() == ["id,other_id,kind,score"]


def test_one_exact_copy_is_a_warning():
    assert found(audit(with_copies(1), "column:said"), "leak") == [("warning",)]


def test_a_test_set_of_copies_has_no_clean_score():
    frame = made.table(100)
    report = audit(frame, test=frame[:30])
    assert report["leaked_share"] == 1 and "accuracy_clean" not in report


def photos(count, copies):
    rng = np.random.default_rng(0)
    images = [picture(128 + 30 * clouds(48, 3, rng) + 40 * clouds(48, 10, rng)) for _ in range(count)]
    images += [ImageOps.mirror(image).resize((40, 40)) for image in images[:copies]]
    label = np.arange(count + copies) % 2
    return pd.DataFrame({"image": [made.encoded(image, "JPEG") for image in images], "label": label})


@pytest.mark.parametrize(("copies", "severity"), [(1, "info"), (10, "error")])
def test_edited_images_count_when_there_are_more_than_chance_gives(copies, severity):
    frame = photos(60, copies).assign(split=lambda rows: np.where(rows.index < 30, "train", "test"))
    report = audit(frame)
    assert pairs(report).iloc[:, :3].to_numpy().tolist() == [[60 + row, row, "near"] for row in range(copies)]
    assert found(report, "leak") == [(severity,)] and not found(report, "label-conflict")


def test_the_folds_that_outsample_invents_are_searched():
    report = audit(photos(30, 30).assign(group=np.arange(60)))
    rows = pairs(report)
    assert len(rows) > 30 and (abs(rows["id"] - rows["other_id"]) == 30).all()


def test_a_fitted_model_with_no_split_gets_what_still_applies():
    frame = made.table(200).drop(columns="colour").assign(hint=lambda rows: rows["label"].eq("yes") * 1.0)
    flipped = frame[:3].assign(label=frame["label"].map({"yes": "no", "no": "yes"}))
    model = LogisticRegression().fit(frame.drop(columns="label"), frame["label"])
    report = audit(pd.concat([frame, flipped]), model)
    assert made.found(report).warnings == {"label-conflict", "feature-leak"}
    assert report["conflicting_rows"] == 6 and "leaked_share" not in report and pairs(report).empty


def test_shared_groups_are_left_out_of_a_second_score():
    frame = with_copies(0).assign(group=np.arange(400) // 4)
    assert not audit(frame, "column:said").findings
    frame.loc[300:339, ["group", "said"]] = pd.DataFrame({"group": 0, "said": frame["label"]})
    report = audit(frame, "column:said")
    assert found(report, "group-leak") == [("error",)] and report["group_leaked_share"] == 0.4
    assert report.metric("accuracy_clean", without="groups").value == 0.75


@pytest.mark.parametrize(
    ("time", "expected"),
    [(np.arange(400), []), (np.arange(400) % 50, [("warning",)]), (np.r_[999, 1:400], [("info",)])],
)
def test_the_future_among_the_training_rows(time, expected):
    assert found(audit(with_copies(0).assign(time=time), "column:said"), "time-leak") == expected


@pytest.mark.parametrize("kind", ["number", "text", "missing"])
def test_a_column_that_gives_the_class(kind):
    frame, rng = made.table(), np.random.default_rng(1)
    yes = frame["label"] == "yes"
    frame["later"] = {
        "number": yes + rng.normal(0, 0.1, 400),
        "text": np.where(yes, rng.choice(["a", "c"], 400), rng.choice(["b", "d"], 400)),
        "missing": frame["c"].where(yes),
    }[kind]
    assert found(audit(frame), "feature-leak") == [("warning", "later")]
    assert not made.found(audit(frame, input="a,b")).warnings
    assert not made.found(
        audit(frame, LogisticRegression().fit(frame[["a", "b"]], yes.map({1: "yes", 0: "no"}.get)))
    ).warnings


@pytest.mark.parametrize(
    ("name", "noise", "expected"),
    [("x", 0.05, "warning"), ("x", 0.3, "info"), ("predicted_score", 0.3, "info")],
)
def test_a_column_that_gives_the_number(name, noise, expected):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 4)), columns=["a", "b", "c", "score"])
    frame[name] = frame["score"] + rng.normal(0, noise, 500)
    assert found(audit(frame, "sklearn:DummyRegressor", label="score"), "feature-leak") == [(expected, name)]


def test_a_clock_is_no_leak_although_neighbours_in_time_are_alike():
    rng, time = np.random.default_rng(0), np.arange(2000)
    frame = pd.DataFrame({"time": time, "wear": time + rng.random(2000), "label": np.sin(time / 40)})
    assert not found(audit(frame, "sklearn:DummyRegressor"), "feature-leak")
    frame["later"] = frame["label"] * 2
    assert found(audit(frame, "sklearn:DummyRegressor"), "feature-leak") == [("warning", "later")]


def test_an_easy_task_is_no_leak():
    report = audit(datasets.make_blobs(300, 4, centers=[[0] * 4, [9] * 4], random_state=0))
    assert made.found(report) == ({"feature-leak"}, set())


def test_a_column_that_gives_one_of_several_labels():
    frame = made.table().assign(p=lambda rows: rows["a"] + rows["b"] > 0, q=lambda rows: rows["c"] > 1)
    assert found(audit(frame, label="p,q", drop="label"), "feature-leak") == [("warning", "c")]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_classic_tables_give_no_warning(name):
    model = "sklearn:DummyRegressor" if name == "diabetes" else "sklearn:DummyClassifier"
    assert not made.found(audit(getattr(datasets, f"load_{name}")(as_frame=True).frame, model)).warnings


def visits(name):
    rng, who = np.random.default_rng(0), np.arange(600) // 15
    age, voice, state = rng.integers(40, 80, 40), rng.normal(size=40), rng.normal(size=40)
    noise = rng.normal(0, 0.4, (2, 600))
    return pd.DataFrame({"age": age[who], name: who, "voice": voice[who] + noise[0], "label": state[who] + noise[1]})


@pytest.mark.parametrize("name", ["subject#", "PatientID", "id", "farm_id", "k"])
def test_a_column_that_behaves_like_a_group_is_named(name):
    frame, model = visits(name), "sklearn:DummyRegressor"
    assert found(audit(frame, model), "possible-group") == [("warning", name)]
    assert not found(audit(frame, model, group=name), "possible-group")
    apart = frame.assign(split=np.where(frame[name] < 30, "train", "test")).drop(columns="age")
    assert not found(audit(apart, model), "possible-group")


def test_ordinary_tables_keep_to_the_false_alarm_budget():
    """Categories that matter, a smooth trend, a coarser label, rare classes and strong features are all ordinary."""
    alarms = 0
    for seed in range(TRIALS):
        rng = np.random.default_rng(seed)
        count = rng.choice([20, 100, 400])
        state, hour, x = rng.integers(0, 30, count), rng.integers(0, 24, count), rng.normal(size=count)
        signal = [2 * rng.normal(size=30)[state], 3 * np.sin(hour / 4), 2 * x][seed % 3] + rng.normal(size=count)
        frame = pd.DataFrame({"state": [f"s{code}" for code in state], "hour": hour, "x": x})
        frame["customer_id"] = rng.integers(0, count // 2, count)
        frame["label"] = signal if seed % 2 else signal > np.quantile(signal, rng.choice([0.5, 0.95]))
        alarms += bool(made.found(audit(frame, f"sklearn:Dummy{'Regressor' if seed % 2 else 'Classifier'}")).warnings)
    assert alarms <= made.at_most(0.004, TRIALS)


@pytest.mark.parametrize(
    "roles", [{}, {"group": "pair", "time": "a"}, {"group": "same", "time": "same", "split": made.alternating(20)}]
)
def test_tiny_odd_tables(roles):
    frame = made.table(20).assign(same=1, empty=np.nan, pair=np.arange(20) // 2, mixed=[1, "x", None, "y"] * 5)
    frame.loc[0, "label"] = "alone"
    assert audit(frame.astype({"mixed": "category"}), **roles).to_dict()["checks"][0]["status"] == "ran"


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.astype({"a": "float32", "b": "float32"}),
        lambda rows: rows.assign(a=rows["a"].astype("float32").astype(str).astype(float)),
        lambda rows: rows.assign(colour=rows["colour"].str.upper() + " "),
    ],
)
@pytest.mark.parametrize("numbered", [False, True])
def test_copies_survive_a_trip_through_another_system(change, numbered):
    rows = made.table(400)
    frame = pd.concat([rows, change(rows[:30])], ignore_index=True).assign(split=["train"] * 300 + ["test"] * 130)
    listed = pairs(audit(frame.assign(record=frame.index + 1000) if numbered else frame))
    assert listed[["id", "other_id"]].astype(int).to_numpy().tolist() == [[400 + row, row] for row in range(30)]


def test_rows_that_differ_in_the_last_digits_of_a_whole_number_are_no_copies():
    rows = made.table(200).assign(stamp=1.7e12 + np.arange(200) * 10)
    frame = pd.concat([rows.assign(split="train"), rows.assign(split="test", stamp=rows["stamp"] + 1)])
    assert pairs(audit(frame)).empty
