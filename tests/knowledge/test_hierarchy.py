import itertools

import made
import numpy as np
import pandas as pd
import pytest
from knowledge_cases import families, figure
from scipy import stats
from sklearn.linear_model import LogisticRegression

import outsample
from outsample import InputError
from outsample.stats import classwise
from outsample.stats.intervals import Units

UNSEEN = [f"c{parent}_0" for parent in range(5)]


def audit(frame, hierarchy="family", unseen=UNSEEN, **options):
    return outsample.audit(frame, "embeddings:e", only="concepts", hierarchy=hierarchy, unseen=unseen, **options)


def test_agreement_and_its_error_are_those_of_counting_every_triple():
    rng = np.random.default_rng(0)
    distances, steps = rng.integers(5, size=(8, 8)), rng.integers(1, 4, size=(8, 8)) * (1 - np.eye(8))

    def counted(classes):
        triples = [(a, b, c) for a, b, c in itertools.permutations(classes, 3) if steps[a, b] < steps[a, c]]
        return np.mean([(1 + np.sign(distances[a, c] - distances[a, b])) / 2 for a, b, c in triples])

    found, left_out = classwise.agreement(distances, steps), [counted({*range(8)} - {one}) for one in range(8)]
    assert found.value == pytest.approx(counted(range(8)))
    assert found.error == pytest.approx(np.sqrt(7 * np.mean((np.array(left_out) - found.value) ** 2)))


def test_the_p_value_of_few_names_is_exact():
    scores = np.random.default_rng(0).normal(size=(5, 5))

    def trace(order):
        return scores[np.arange(5), order].sum()

    truth = stats.permutation_test([np.arange(5)], trace, permutation_type="pairings", alternative="greater")
    assert classwise.p_value(trace, 5, 0) == pytest.approx(truth.pvalue)


@pytest.mark.parametrize(("classes", "a", "b"), [(8, 2, 2), (5, 0.5, 0.5), (5, 0.4, 1.6), (14, 3, 0.5)])
def test_the_two_intervals_cover_new_rows_and_new_classes(classes, a, b):
    rng, y, covered = np.random.default_rng(0), np.repeat(np.arange(classes), 10 + 5 * np.arange(classes)), np.zeros(2)
    for _ in range(300):
        rates = rng.beta(a, b, classes)
        these, others = classwise.accuracy(rng.random(len(y)) < rates[y], y, Units(len(y)))
        covered += these.low <= rates.mean() <= these.high, others.low <= a / (a + b) <= others.high
    assert covered.min() >= made.at_least(0.95, 300)


def test_the_interval_covers_new_families_whose_classes_stand_or_fall_together():
    rng, y, family, covered = np.random.default_rng(0), np.repeat(np.arange(40), 10), np.arange(40) // 5, np.zeros(2)
    for _ in range(200):
        hits = rng.random(400) < rng.beta(1, 1, 8)[family][y]
        found = (classwise.accuracy(hits, y, Units(400), given).others for given in (family, None))
        covered += [one.low <= 0.5 <= one.high for one in found]
    assert covered[0] >= made.at_least(0.95, 200) > covered[1]


@pytest.mark.parametrize("name", [lambda k: k // 4, lambda k: 19 - k // 4, lambda k: f"n{k // 4 * 4}"])
def test_a_parent_that_bears_a_class_name_is_not_that_class(name):
    frame = families(noise=3)
    labels = [k if isinstance(name(0), int) else f"n{k}" for k in range(20)]
    frame["label"] = labels * 12
    parents = {label: name(k) for k, label in enumerate(labels)}
    assert audit(frame, parents, labels[1::4]).metrics == audit(frame, "family", labels[1::4]).metrics


def test_a_table_of_ranks_is_not_taken_for_triples_in_silence():
    frame = families()
    ranks = [(f"c{p}_{c}", "abcde"[p], "xy"[p % 2]) for p in range(5) for c in range(4)]
    assert "no-parents" in made.found(audit(frame, ranks)).codes - made.found(audit(frame)).codes


def test_a_geometry_that_follows_the_hierarchy_is_found():
    report = audit(families(noise=2.5))
    assert figure(report, "hierarchy_agreement").low > 0.7 and figure(report, "parent_accuracy").value > 0.8
    assert figure(report, "parent_accuracy_chance").value == pytest.approx(3 / 15)
    assert figure(report, "parent_accuracy_p_value").value < 0.01 > figure(report, "hierarchy_agreement_p_value").value
    assert figure(report, "mistake_severity").high < figure(report, "mistake_severity_chance").value


@pytest.mark.parametrize("unseen", [UNSEEN, None])
def test_tight_classes_under_arbitrary_parents_are_seldom_significant(unseen, monkeypatch):
    monkeypatch.setattr(classwise.p_value, "__defaults__", (99,))
    frames = [families(each=2, seed=seed, kinship=0, noise=0.1).assign(split="test") for seed in range(40)]
    reports = [audit(frame, unseen=unseen) for frame in frames]
    for name in ("parent_accuracy", "hierarchy_agreement"):
        assert sum(figure(r, f"{name}_p_value").value <= 0.1 for r in reports) <= made.at_most(0.1, 40)
        lead = [figure(r, name).value - figure(r, f"{name}_chance").value for r in reports]
        assert abs(np.mean(lead)) < 3 * stats.sem(lead)


def test_a_whole_unseen_family_is_placed_by_its_own_members_and_says_so():
    report = audit(families(), unseen=[f"c0_{child}" for child in range(4)])
    assert (
        "no-seen-sibling" in made.found(report).codes and "labelled rows of the others" in report.results[0].summary[0]
    )
    assert figure(report, "parent_accuracy_chance").value == pytest.approx(3 / 19)
    mixed = audit(families(), unseen=[*(f"c0_{child}" for child in range(4)), "c1_0"])
    assert "only-child" in made.found(mixed).codes and figure(mixed, "parent_accuracy").n == 12


@pytest.mark.parametrize(
    ("name", "head", "line"),
    [
        ("a.csv", "subject,relation,object\n", "{child},is_a,{parent}"),
        ("a.tsv", "# the tree\n", "{parent}\tparent of\t{child}"),
        ("a.txt", "c0_0 antonym c1_1\n", "{child} rdfs:subClassOf {parent}"),
        ("b.csv", "parent,child\n", "{parent},{child}"),
        ("c.csv", "", "{child}, in family, {parent}"),
        ("a.jsonl", "", '{{"head": "{child}", "relation": "IsA", "tail": "{parent}"}}'),
    ],
)
def test_a_file_gives_what_the_column_gives(name, head, line, tmp_path):
    frame = families(noise=3)
    pairs = dict(zip(frame["label"].str.upper(), frame["family"], strict=True))
    (tmp_path / name).write_text(head + "\n".join(line.format(child=c, parent=p) for c, p in pairs.items()))
    assert audit(frame, str(tmp_path / name)).metrics == audit(frame).metrics == audit(frame, pairs).metrics


def test_severity_counts_the_links_of_a_knowledge_graph():
    links = [("cat", "is_a", "feline"), ("lynx", "is_a", "feline"), ("feline", "is_a", "animal")]
    links += [("eel", "is_a", "animal"), ("car", "is_a", "machine"), ("car", "similar_to", "van")]
    true = ["cat", "cat", "cat", "car", "lynx", "eel", "van", "moss"]
    frame = pd.DataFrame({"label": true, "said": ["lynx", "eel", "car", "van", "lynx", "eel", "van", "cat"]})
    report = outsample.audit(frame, "column:said", only="concepts", hierarchy=links)
    assert figure(report, "mistake_severity").value == pytest.approx((2 + 3 + 5 + 1) / 4)
    assert figure(report, "mistakes_within_parent").value == 0.25 and "unplaced-class" in made.found(report).codes


@pytest.mark.parametrize("option", ["hierarchy", "concepts", "paired"])
def test_a_column_of_knowledge_is_no_feature_unless_input_names_it(option):
    frame = made.table(300)
    frame["label"] = frame["label"] + np.where(frame["c"] > 0, "+", "-")
    told = frame.assign(family=frame["label"].str[:-1])

    def accuracy(data, **options):
        return figure(outsample.audit(data, LogisticRegression(), only="score", **options), "accuracy").value

    assert accuracy(told, **{option: "family"}) == accuracy(frame) < accuracy(told)
    if option != "paired":
        assert accuracy(told, input="a,b,c,colour,family", **{option: "family"}) == accuracy(told)


@pytest.mark.parametrize(
    ("hierarchy", "message"),
    [
        ("famly", "no file famly.*Did you mean 'family'"),
        ("label", "which is the label"),
        ("torn", "several values of 'torn'"),
        ("flat", "equally far apart"),
        ({"dog": "animal"}, "does not name the classes"),
        ([("c0_0", "is_a", "p0"), ("c0_1",)], "Item 2 of --hierarchy is no link"),
    ],
)
def test_a_bad_hierarchy_is_refused(hierarchy, message):
    with pytest.raises(InputError, match=message):
        audit(families().assign(torn=np.arange(240) // 120, flat="all"), hierarchy)
