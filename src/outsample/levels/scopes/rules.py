"""Part of `concepts`: how often predictions break the user's rules, and what keeping to them would gain."""

from dataclasses import replace

import numpy as np

from outsample.data import rule_syntax
from outsample.data.rules import Rules
from outsample.exhibits import Cell, Table, number
from outsample.learn import ruled
from outsample.levels.check import about, needs_scored_rows
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import intervals
from outsample.study import Study

SMALLEST_EXCESS = 0.01  # of the rows, over the share whose labels break the rule
SHUFFLES, MOST_EXAMPLES, MOST_REPAIRS = 20, 10, 2000


def _rules(study: Study, model: Model) -> Rules:
    targets = study.samples.targets
    others = study.scoring(model).other_outputs if targets.task == "classification" else []
    return Rules(rule_syntax.read(study.options["rules"]), study.samples, [*targets.classes, *others])


def needs(study: Study) -> str | None:
    if study.samples.targets.task == "regression":
        return "Rules are about classes or labels, and this is a regression task."
    for model in study.models:
        _rules(study, model)
    return needs_scored_rows(study)


def describe(study: Study, result: Result) -> None:
    for model in study.models:
        rules = _rules(study, model)
        _violations(study, model, rules, result)
    for message in rules.unmatched:
        result.find("unmatched-value", "info", message)
    # All the rows can speak to whether a rule is true.
    by_labels = rules.broken(study.samples.everything, study.samples.targets.y)
    for statement, broken in zip(rules.statements, by_labels, strict=True):
        if broken.any():
            message = (
                f"The labels of {broken.sum():,} of the {len(broken):,} rows break the rule `{statement.text}`. "
                "Mend the rule or those labels: `predict --rules` can never get such rows right."
            )
            examples = map(str, study.samples.ids[broken][:MOST_EXAMPLES])
            result.find("labels-break-rule", "info", message, examples=examples, rule=statement.text)
    result.notes.append(
        "An empty cell breaks no rule. Chance is the rate when the predictions are dealt to the rows at random, or "
        "with several labels, each label's calls. The score under the rules assumes that the columns which they read "
        "will be at hand, and right, when the model is used."
    )


def _violations(study: Study, model: Model, rules: Rules, result: Result) -> None:
    scoring, prefix = study.scoring(model), about(study, model.name)
    rows, said, units = scoring.rows, scoring.predictions.predicted, scoring.units
    broken, by_labels, rng = rules.broken(rows, said), rules.broken(rows, scoring.y), np.random.default_rng(study.seed)
    chance = np.mean([rules.broken(rows, rng.permuted(said, axis=0)).any(axis=0) for _ in range(SHUFFLES)])
    rate, usual = (intervals.share(flags.sum(axis=0) > 0, units) for flags in (broken, by_labels))
    for name, figure in (("", rate), ("_labels", usual), ("_chance", float(chance))):
        result.measure(f"rule_violations{name}", figure, len(rows), model=model.name)
    table = list[list[Cell]]()
    for statement, mine, theirs in zip(rules.statements, broken, by_labels, strict=True):
        share, where = intervals.share(mine, units), {"model": model.name, "rule": statement.text}
        result.measure("rule_violations", share, len(rows), oracle=False, **where)
        table.append([statement.text, int(mine.sum()), share, int(theirs.sum())])
        if mine.any():
            excess = intervals.mean(mine.astype(float) - theirs, units)
            grave = excess.value > SMALLEST_EXCESS and excess.above(0, study.alpha / len(broken))
            message = (
                f"{mine.sum():,} of the {len(rows):,} predictions of {model.name} break the rule `{statement.text}`, "
                f"and {theirs.sum():,} of the labels do. `outsample predict --rules` gives answers that do not."
            )
            examples = map(str, study.samples.ids[rows[mine][:MOST_EXAMPLES]])
            result.find("broken-rule", "warning" if grave else "info", message, examples=examples, **where)
    columns = ["Rule", "Predictions that break it", "Share", "Labels that break it"]
    result.exhibits.append(Table(f"{prefix}Rules", columns, table))
    result.summary.append(
        f"{prefix}The share of predictions that break a rule is {rate}, against {number(usual.value)} of the labels "
        f"and {number(float(chance))} by chance." + (_gain(study, model, rules, broken, result) if broken.any() else "")
    )


def _gain(study: Study, model: Model, rules: Rules, broken: np.ndarray, result: Result) -> str:
    scoring, scorer = study.scoring(model), study.scorer
    # Scores cover the data's classes alone, so a wider head would be spared its other wrong answers.
    wider = scoring.own is not None and (scoring.own.match.codes < 0).any() and scoring.y.ndim == 1
    if scoring.predictions.scores is None or wider or scorer.needs_scores:
        return ""
    places = np.arange(len(scoring.rows))
    if scoring.y.ndim > 1:
        places = study.sample(places, MOST_REPAIRS * len(places) // int(broken.any(axis=0).sum()))
    before, y, units = scoring.predictions.take(places), scoring.y[places], scoring.units.take(places)
    assert before.scores is not None
    scores = before.scores if y.ndim == 1 else ruled.costs(before.scores, study.rule.threshold)
    after = replace(before, predicted=rules.obeyed(scoring.rows[places], before.predicted, scores))
    figure = scorer.estimate(y, after, units)
    gain = scorer.advantage(y, after, before, units).estimate()
    result.measure(f"{scorer.name}_with_rules", figure, len(y), model=model.name)
    result.measure("rules_gain", gain, len(y), model=model.name)
    return f" Keeping to the rules gains {gain} in {scorer.title}."
