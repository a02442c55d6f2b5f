"""Which rows train, choose and score; and how runs are compared."""

import made
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from train_cases import QUICK, blobs, by_step, perceptron, same_weights, values

import outsample
from outsample.cache import Cache
from outsample.data.load import load
from outsample.data.splits import TEST, TRAIN
from outsample.learn.objectives import OBJECTIVES
from outsample.learn.objectives.erm import ERM
from outsample.learn.training.selection import Rule, divided, evenly
from outsample.levels.trained.ranking import over_seeds
from outsample.stats.intervals import Spread


def division(frame, rule="validation", scores=False, seed=0):
    samples = load(frame, {"task": None}, Cache())
    found = divided(samples, Rule.read(rule), np.empty(0, int), np.zeros(len(samples), bool), seed, scores=scores)
    train, test = (found.samples.origin[found.samples.split == name] for name in (TRAIN, TEST))
    return (frame.iloc[rows] for rows in (train, found.choosing.origin if found.choosing else [], test))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rule", ["validation", "domain", "g", "last"])
@pytest.mark.parametrize("names", [None, ["train"], ["train", "train", "val"], ["train", "train", "val", "test"]])
def test_no_row_has_two_roles(rule, names, seed):
    rng = np.random.default_rng(seed)
    frame = blobs(5, 30, domain=rng.choice(list("pqr"), 150), **({"split": rng.choice(names, 150)} if names else {}))
    train, choosing, test = division(frame, rule, seed=seed)
    assert pd.concat([train, choosing, test]).index.is_unique
    assert len(train) and len(test) and bool(len(choosing)) == (rule != "last")
    if names and len(names) > 1:
        assert set(train.split) == {"train"} and set(test.split) == {names[-1]}
    if rule == "domain":
        assert choosing.domain.nunique() == 1 and set(train.domain) == set("pqr") - set(choosing.domain)
    if rule == "g":
        assert choosing.label.nunique() == 2 and set(choosing.label).isdisjoint({*train.label, *test.label})
    if rule == "last" and not names:
        assert len(train) + len(test) == len(frame)


def test_groups_stay_on_one_side():
    parts = list(division(blobs(group=np.arange(120) // 4)))
    assert sum(part.group.nunique() for part in parts) == 30


def test_a_named_domain_is_held_out_and_validation_rows_of_their_own_domain_serve():
    frame = blobs(domain=np.repeat(list("pqrs"), 30), split=np.repeat(["train", "train", "val", "test"], 30))
    assert [set(part.domain) for part in division(frame, "domain")] == [{"p", "q"}, {"r"}, {"s"}]
    assert [set(part.domain) for part in division(frame, "domain:Q")] == [{"p"}, {"q"}, {"s"}]


def test_an_even_sample_keeps_shares_and_rare_classes():
    strata = np.repeat([0, 1, 2], [9000, 997, 3])
    assert np.bincount(strata[evenly(strata, 100, 0)]).tolist() == [90, 10, 2]


def test_the_checkpoint_follows_validation_rows_and_never_test_rows():
    """The validation labels are all wrong, so that the worst checkpoint wins."""
    frame = blobs(2, 90, noise=2, split=np.repeat(["train", "val", "test"], 60))
    frame.loc[frame.split == "val", "label"] = ["bee", "ant"] * 30
    options = {**QUICK, "lr": 0.004, "eval_every": 3}
    report = outsample.train(frame, perceptron(2), **options)
    scores, tested = by_step(report, "selection_score"), by_step(report, "accuracy")
    assert scores[report["selected_step"]] == max(scores.values()) > scores[12]
    assert report["accuracy"] == tested[report["selected_step"]] < tested[12]

    frame.loc[frame.split == "test", "label"] = ["bee", "ant"] * 30
    assert same_weights(report.module, outsample.train(frame, perceptron(2), **options).module)


def test_each_step_has_its_figures_and_copies_are_not_scored():
    frame = blobs(6, 30, split=np.repeat(["train", "test"], 90))
    frame = pd.concat([frame, frame[:2].assign(split="test")], ignore_index=True)
    report = outsample.train(frame, perceptron(), unseen="eel,fox", **QUICK)
    for name in ("accuracy", "gap", "g", "g_seen"):
        assert list(by_step(report, name)) == [0, 6, 12]
        assert by_step(report, name)[report["selected_step"]] == pytest.approx(report[name], abs=0.03)
    assert report.metric("nmi", step=6, layer="pooled", classes="unseen").n == 60
    assert report.metric("accuracy").n == 60 and "fitted-rows" in made.found(report).codes
    assert not made.found(report).warnings and report.classes == ["ant", "bee", "cat", "dog"]
    keys = [(row.name, str(sorted(row.where.items()))) for row in report.metrics]
    assert len(set(keys)) == len(keys)


def test_classes_that_chose_the_checkpoint_do_not_count_as_unseen():
    report = outsample.train(blobs(7, 20), perceptron(), select="g:ant,bee", unseen="fox,gnu", **QUICK)
    assert report.classes == ["cat", "dog", "eel"] and report.metric("g").n == 40
    assert "held-out-classes" in made.found(report).codes


def test_regression_and_several_labels_are_scored_as_scikit_learn_does():
    frame, options = blobs(split=made.alternating(120)), {**QUICK, "steps": 60, "eval_every": 60}
    test = frame.split == "test"
    amounts = frame.assign(label=5000 + 300 * frame.a)
    report = outsample.train(amounts, perceptron(), metric="mae", **options)
    found = report.module(values(frame[test])).detach()
    assert report["mae"] == pytest.approx(metrics.mean_absolute_error(amounts.label[test], found), rel=1e-3)
    assert metrics.r2_score(amounts.label[test], found) > 0.8

    flags = frame.drop(columns="label").assign(p=(frame.a > frame.a.median()) * 1, q=(frame.b > frame.b.median()) * 1)
    report = outsample.train(flags, perceptron(), label="p,q", metric="auc", seeds=2, **options)
    found = report.module(values(frame[test])).detach()
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(flags[["p", "q"]][test], found), abs=1e-3)
    assert report["auc"] > 0.85 and report.metric("auc", method="probe").value > 0.85


def test_a_teacher_and_a_second_label_reach_the_loss():
    frame = blobs(side=np.arange(120) % 2 * 0.5 + np.arange(120))
    plain = outsample.train(frame, perceptron(), drop="side", **QUICK)
    helped = outsample.train(frame, perceptron(), auxiliary="side", **QUICK)
    assert helped.model.record.inputs == list("abcd") and not same_weights(plain.module, helped.module, 1e-3)

    def nothing(batch):
        return batch.logits.sum() * 0

    longer = {**QUICK, "steps": 40, "eval_every": 40}
    assert (
        outsample.train(frame, perceptron(), drop="side", objective=nothing, teacher=plain, **longer)["accuracy"] > 0.9
    )


def test_a_comparison_ranks_with_both_baselines_and_says_when_nothing_beats_erm():
    def backwards(batch):
        return -batch.losses().mean()

    report = outsample.train(blobs(5, 40), perceptron(), objective=[backwards, "prototypical"], seeds=2, **QUICK)
    ranks = {row.where["method"]: row.value for row in report.metrics if row.name == "rank"}
    assert ranks.keys() == {"erm", "fit", "backwards", "prototypical"} and ranks["backwards"] == 4
    each = [report.metric("accuracy", method="erm", seed=seed).value for seed in (0, 1)]
    assert report.metric("accuracy", method="erm").value == pytest.approx(np.mean(each))
    assert report.metric("accuracy_difference", method="backwards", versus="erm").value < -0.5
    assert report.metric("accuracy", method="prototypical").value > 0.9, "it gets a head"
    assert {"nothing-beats-erm", "frozen-is-enough"} <= made.found(report).codes
    assert report["accuracy"] > 0.9


def test_every_objective_and_remedy_runs_in_the_loop():
    frame = blobs(4, 30, domain=np.repeat(list("pq"), 60))
    remedies = {"weight_decay": 0.1, "dropout": 0.1, "augment": "auto", "adversarial": 2, "prune": 0.2, "patience": 3}
    options = {**QUICK, "steps": 4, "eval_every": 4, "layers": "last", "freeze": "1"}
    report = outsample.train(frame, perceptron(), objective=",".join(OBJECTIVES), **remedies, **options)
    assert {row.where["method"] for row in report.metrics if row.name == "rank"} == {*OBJECTIVES, "fit"}
    assert "diverged" not in made.found(report).codes
    assert (report.module[3].weight == 0).any()


def test_a_real_lead_over_erm_is_told():
    """Balanced accuracy with a rare class, which a weighted loss finds and a short plain run does not."""

    def weighted(batch):
        return (batch.losses() * (1 + 29 * batch.y)).mean()

    rng = np.random.default_rng(0)
    rare = np.arange(3000) % 30 == 0
    frame = pd.DataFrame(rng.normal(size=(3000, 4)) + 0.7 * rare[:, None], columns=list("abcd"))
    frame = frame.assign(label=np.where(rare, "rare", "common"), split=np.repeat(["train", "test"], 1500))
    report = outsample.train(
        frame, perceptron(2), objective=[weighted, "erm"], steps=20, batch_size=256, lr=0.02, eval_every=20
    )
    assert "nothing-beats-erm" not in made.found(report).codes
    assert report.results[0].summary[0].startswith("ERM is beaten in balanced accuracy: weighted by")


@pytest.mark.parametrize(("count", "between"), [(2, 0.3), (3, 1.0), (3, 3.0), (5, 10.0)])
def test_intervals_cover_both_rows_and_seeds(count, between):
    rng, trials, covered = np.random.default_rng(0), 1000, 0
    for _ in range(trials):
        found = over_seeds([Spread(value, 1.0, 500) for value in rng.normal() + rng.normal(0, between, count)])
        covered += abs(found.value) <= found.margin()
    assert covered >= made.at_least(0.95, trials)


def test_a_second_label_keeps_its_role_as_the_group():
    report = outsample.train(blobs(group=np.arange(120) // 4), perceptron(), auxiliary="group", **QUICK)
    assert report.config["group"] == "group" and report.model.record.inputs == list("abcd")


def test_a_run_among_several_seeds_is_the_run_of_that_seed_alone():
    """Its new head is its own too: with whole batches, nothing else tells the seeds apart."""
    frame = blobs(noise=3, split=np.repeat(["train", "val", "test"], 40))
    options = {**QUICK, "steps": 1, "batch_size": 40, "lr": 1e-4, "metric": "auc"}
    both = outsample.train(frame, perceptron(5), seeds=2, **options)
    alone = [outsample.train(frame, perceptron(5), seed=seed, **options) for seed in (0, 1)]
    each = [both.metric("auc", method="erm", seed=seed).value for seed in (0, 1)]
    assert each == [report["auc"] for report in alone] and abs(each[0] - each[1]) > 0.01
    assert by_step(both, "auc") == by_step(alone[each.index(both["auc"])], "auc")


def test_swad_is_judged_by_the_mean_that_it_keeps_and_not_by_its_last_step():
    def ruinous(batch):
        return batch.losses(batch.logits.roll(int(batch.step >= 20), 1)).mean()

    frame, options = blobs(each=100), {**QUICK, "steps": 60, "eval_every": 5, "swad": True}
    report = outsample.train(frame, perceptron(), objective=ruinous, **options)
    assert report["accuracy"] == 1 and by_step(report, "accuracy")[report["steps"]] < 0.5
    assert "generalization-peaked" not in made.found(report).codes

    report = outsample.train(frame, perceptron(), **{**options, "steps": 5})
    assert "mean of several" not in report.results[0].summary[0], "one evaluation leaves nothing to average"


def test_classes_that_the_starting_model_was_trained_on_are_not_passed_off_as_unseen():
    options = {**QUICK, "eval_every": 12}
    first = outsample.train(blobs(6, 20), perceptron(), unseen="eel,fox", **options)
    for unseen, warns in (("cat,dog", True), ("eel,fox", False)):
        report = outsample.train(blobs(6, 20, seed=1), first, unseen=unseen, **options)
        assert ("not-unseen" in made.found(report).warnings) == warns


def test_no_verdict_rests_on_a_diverged_erm_or_on_too_few_groups(monkeypatch):
    options = {**QUICK, "eval_every": 12, "objective": "erm,prototypical"}
    report = outsample.train(blobs(group=np.arange(120) // 20, domain=made.alternating(120)), perceptron(), **options)
    assert "too few test rows or groups" in report.results[0].summary[0]
    assert not {"nothing-beats-erm", "frozen-is-enough"} & made.found(report).codes
    assert "domains that were trained on" in report.results[0].notes[0]

    monkeypatch.setattr(ERM, "loss", lambda _, batch: batch.losses().mean() * np.nan)
    report = outsample.train(blobs(), perceptron(), **options)
    assert report.results[0].summary[0].startswith("ERM diverged") and report["accuracy"] > 0.9
