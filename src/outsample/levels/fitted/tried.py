"""What the search tried, and what it chose."""

import math
from collections.abc import Callable, Hashable, Sequence

from outsample.exhibits import Cell, Table
from outsample.learn.making import Made
from outsample.learn.recipes import Recipe
from outsample.learn.search import Trial
from outsample.results import Result


def describe(made: Made, result: Result) -> None:
    choice, problem = made.choice, made.problem
    trials = [trial for trial in choice.trials if math.isfinite(trial.score)]
    result.measure("recipes_tried", len(trials), choice.rows, model=made.model.name)
    if not trials:
        result.summary.append(f"No rows could be held out to choose by, so the recipe is the default: {choice.recipe}.")
        return
    result.summary.append(f"Chosen of {len(trials):,} recipes, on held-out {choice.held_out}: {choice.recipe}.")
    special = {"classes": "AMI", "groups": "Worst group"}.get("groups" if problem.goal == "groups" else choice.held_out)
    title, sign = (special, 1) if special else (problem.scorer.heading, problem.scorer.sign)
    best = max(trial.score for trial in trials)
    result.measure("search_score", sign * best, choice.rows, oracle=True, model=made.model.name)

    def table(heading: str, listed: Sequence[Trial], caption: str, *, folded: bool = False) -> None:
        rows: list[list[Cell]] = [
            [
                t.recipe.source.title + " (chosen)" * (t.recipe == choice.recipe),
                ", ".join(t.recipe.steps),
                sign * t.score,
            ]
            for t in listed
        ]
        result.exhibits.append(Table(heading, ["Features", "Then", title], rows, caption, folded))

    ranked = sorted(trials, key=lambda trial: -trial.score)
    caption = (
        f"The best recipe for each set of features, on held-out {choice.held_out} among {choice.rows:,} training rows. "
        "These figures made the choice, so they flatter: quote the ones above."
    )
    table("What was tried", _first_of_each(ranked, lambda recipe: recipe.source), caption)
    table("Every recipe", ranked, "", folded=True)
    if problem.goal == "domains" and choice.held_out != "domains":
        result.notes.append("Too few domains have training rows to hold one out, so held-out rows made the choice.")


def _first_of_each(trials: Sequence[Trial], kind: Callable[[Recipe], Hashable]) -> list[Trial]:
    first: dict[Hashable, Trial] = {}
    for trial in trials:
        first.setdefault(kind(trial.recipe), trial)
    return list(first.values())
