import itertools

import made
import numpy as np
import pandas as pd
import pytest
from command import command
from fit_cases import blobs
from knowledge_cases import figure
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import LinearSVC

import outsample
from outsample import InputError

CLASSES = ["camel", "cod", "sea lion"]
ZOO = pd.DataFrame(
    {
        "habitat": ["sea", "Land", None, "ice"],
        "legs": [0, 4, np.nan, 4.5],
        "wet": ["yes", "no", None, "yes"],
        "p_camel": [0.5, 0.1, 0.6, 0.6],
        "p_cod": [0.3, 0.6, 0.3, 0.1],
        "p_sea lion": [0.2, 0.3, 0.1, 0.3],
    }
)


def predicted(*rules):
    return outsample.predict(ZOO, "probabilities:p", classes=CLASSES, rules=list(rules))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("habitat = sea -> not camel", ["cod", "cod", "camel", "camel"]),
        ("IF habitat == land THEN camel  # a comment", ["camel", "camel", "camel", "camel"]),
        ("camel excludes wet", ["cod", "cod", "camel", "sea lion"]),
        ("cod=>legs<1", ["camel", "sea lion", "camel", "camel"]),
        ("never (camel or cod) and habitat in (ice, 'sea')", ["sea lion", "cod", "camel", "sea lion"]),
        ("habitat not in (land) implies label = Sea_Lion", ["sea lion", "cod", "camel", "sea lion"]),
        ('legs != 4.0 -> "sea lion" or cod and not wet', ["sea lion", "cod", "camel", "sea lion"]),
        ("prediction != cod or wet = true", ["camel", "sea lion", "camel", "camel"]),
    ],
)
def test_each_form_of_rule(rule, expected):
    assert predicted(rule)["prediction"].tolist() == expected


def test_confidence_is_the_chance_given_rules_that_are_nearly_always_true():
    found = predicted("camel excludes wet")
    assert found["confidence"].to_numpy() == pytest.approx([0.3 / 0.505, 0.6, 0.6, 0.3 / 0.406])
    assert found["overruled"].tolist() == [True, False, False, True]


def test_a_row_with_no_allowed_class_abstains_and_keeps_its_guess():
    with pytest.warns(UserWarning, match="no answer for 1 rows"):
        found = predicted("habitat = ice -> cod", "cod -> legs = 0")
    assert found.loc[3, ["prediction", "abstain"]].tolist() == ["camel", True] and not found["abstain"][:3].any()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("camle -> wet", "Did you mean 'camel'"),
        ("cod -> habitta = sea", "no column 'habitta'"),
        ("cod -> (wet", r"Expected '\)'"),
        ("cod -> wet -> camel", "the end of the rule"),
        ("cod -> 'wet", "Close the quote"),
        ("cod & wet", "Write and"),
        ("cod -> habitat", "does not hold yes and no"),
        ("cod -> habitat > 2", "holds text"),
        ("cod -> legs > many", "needs a number"),
        ("wet -> legs = 0", "names no class"),
        ("label > 2", "stands for the prediction"),
        ("(" * 500 + "cod", "nested too deeply"),
    ],
)
def test_a_bad_rule_is_refused_with_its_line(rule, message):
    with pytest.raises(InputError, match=f"Line 3 of --rules.*{message}"):
        predicted("# the zoo", "", rule)


def test_the_command_reads_a_file_and_doubts_a_value_that_no_row_has(tmp_path):
    ZOO.to_csv(tmp_path / "zoo.csv")
    (tmp_path / "classes.txt").write_text("\n".join(CLASSES))
    (tmp_path / "rules.txt").write_bytes(b"\xef\xbb\xbfcamel excludes wet\r\nhabitat = see -> cod\r\n")
    done = command(tmp_path, "predict zoo.csv --model probabilities:p --classes classes.txt --rules rules.txt")
    assert done.exit_code == 0 and "Line 2 of rules.txt: no row's habitat is 'see'" in done.output
    assert pd.read_csv(tmp_path / "predictions.csv")["prediction"][0] == "cod"
    assert command(tmp_path, "predict zoo.csv --model probabilities:p --rules none.txt").exit_code == 2


def test_several_labels_get_the_likeliest_set_that_is_allowed():
    rng = np.random.default_rng(0)
    p, old = rng.random((60, 4)), rng.random(60) < 0.5
    frame = pd.DataFrame(p).add_prefix("p_").assign(old=old)
    rules = ["a -> b", "c excludes b and d", "old -> a = 0 and (c or d)"]
    found = outsample.predict(frame, "probabilities:p", classes=list("abcd"), task="multilabel", rules=rules)
    for row in range(60):
        sets = [
            (a, b, c, d)
            for a, b, c, d in itertools.product([False, True], repeat=4)
            if (b or not a) and not (c and b and d) and (not old[row] or (not a and (c or d)))
        ]
        best = max(sets, key=lambda flags: np.where(flags, p[row], 1 - p[row]).prod())
        assert found["prediction"][row] == "|".join(itertools.compress("abcd", best))


def test_margins_are_enough_to_obey():
    data = blobs(3, 30)
    model = LinearSVC().fit(data.drop(columns="label"), data["label"])
    found = outsample.predict(data, model, rules=["never c0"])
    margins = model.decision_function(data.drop(columns="label"))
    assert found["prediction"].tolist() == model.classes_[1 + margins[:, 1:].argmax(axis=1)].tolist()


def test_the_stated_error_holds_even_under_a_false_rule():
    predictor = outsample.fit(blobs(4, 1000, gap=1.5).assign(split="train")).predictor
    new, other = (blobs(4, 500, seed=seed, gap=1.5) for seed in (1, 2))
    for rules, calibration in ((["never c0"], None), (["f9 > 0 -> not c0"], other)):
        found = outsample.predict(new, predictor, rules=rules, max_error=0.1, calibration=calibration)
        wrong = found["prediction"] != new["label"]
        assert wrong.mean() > 0.1 >= wrong[~found["abstain"]].mean()
    with pytest.raises(InputError, match="--calibration"):
        outsample.predict(new, predictor, rules=["f9 > 0 -> not c0"], max_error=0.1)


def test_an_audit_counts_broken_rules_and_what_obeying_gains():
    frame = made.table(600)
    frame["sure"] = (frame["label"] == "yes") & (frame["c"] > 0)
    frame["p"] = 1 / (1 + np.exp(-frame["a"]))
    report = outsample.audit(frame, "probabilities:p", only="concepts", rules=["sure -> yes"])
    broken = (frame["sure"] & (frame["p"] < 0.5)).mean()
    assert figure(report, "rule_violations").value == figure(report, "rules_gain").value == pytest.approx(broken)
    assert figure(report, "rule_violations_labels").value == 0
    assert figure(report, "rule_violations_chance").value == pytest.approx(
        frame["sure"].mean() * (frame["p"] < 0.5).mean(), abs=0.01
    )
    assert made.found(report).warnings == {"broken-rule"}


def test_a_rule_that_the_labels_break_as_often_is_no_warning():
    report = outsample.audit(made.table(600), LogisticRegression(), only="concepts", rules=["c > 0 -> yes"])
    assert made.found(report) == ({"broken-rule", "labels-break-rule"}, set())


def test_label_columns_stand_for_predictions_and_not_for_the_truth():
    frame = made.table(300).drop(columns=["label", "colour"]).assign(p=lambda t: t["a"] > 0, q=lambda t: t["a"] > 0.3)
    model = MultiOutputClassifier(LogisticRegression()).fit(
        frame[list("abc")], frame[["p", "q"]].assign(p=frame["b"] > 0)
    )
    said = model.predict(frame[list("abc")])
    report = outsample.audit(frame, model, label="p,q", only="concepts", rules=["q -> p"], metric="macro_f1")
    assert figure(report, "rule_violations").value == pytest.approx(np.mean(said[:, 1] & ~said[:, 0]))
    assert made.found(report).warnings == {"broken-rule"} and figure(report, "rules_gain").value != 0
