"""What the search tried, and what it chose."""

import math
from collections.abc import Iterable

from outsample.exhibits import Cell, Table
from outsample.learn.making import Made
from outsample.learn.recipes import Source
from outsample.learn.search import Trial
from outsample.results import Result


def describe(made: Made, result: Result) -> None:
    choice, problem = made.choice, made.problem
    first, second = (_ranked(trials) for trials in (choice.first, choice.second))
    count = len({trial.recipe for trial in first + second})
    result.measure("recipes_tried", count, choice.rows, model=made.model.name)
    if not second:
        result.summary.append(f"No rows could be held out to choose by, so the recipe is the default: {choice.recipe}.")
        return
    result.summary.append(f"Chosen of {count:,} recipes, on held-out {choice.held_out}: {choice.recipe}.")
    special = "Worst group" if problem.goal == "groups" else "AMI" if choice.held_out == "classes" else None
    title, sign = (special, 1) if special else (problem.scorer.heading, problem.scorer.sign)
    score = next((trial.score for trial in second if trial.recipe == choice.recipe), second[0].score)
    result.measure("search_score", sign * score, choice.rows, oracle=True, model=made.model.name)

    leaders: dict[Source, Trial] = {}
    for trial in first:
        leaders.setdefault(trial.recipe.source, trial)
    rows: list[list[Cell]] = [[s.title, ", ".join(t.recipe.steps), sign * t.score] for s, t in leaders.items()]
    caption = (
        f"Each at its best, on {choice.held_out} held out of the training rows. These figures made the choice, so "
        "they flatter: quote the ones above."
    )
    caption += " A bolder recipe had to win by a margin." * (choice.held_out != "rows")
    result.exhibits.append(Table("Features that were tried", ["Features", "Then", title], rows, caption))
    rows = [[", ".join(trial.recipe.steps), sign * trial.score] for trial in second]
    caption = f"On {choice.rows:,} training rows, with {choice.recipe.source.title}."
    result.exhibits.append(Table("Every recipe for the best features", ["Recipe", title], rows, caption, folded=True))


def _ranked(trials: Iterable[Trial]) -> list[Trial]:
    return sorted((trial for trial in trials if math.isfinite(trial.score)), key=lambda trial: -trial.score)
