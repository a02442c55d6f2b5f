"""What a check is, and the needs that several share."""

from collections.abc import Callable
from dataclasses import dataclass

from outsample.results import Result
from outsample.study import Study


@dataclass(frozen=True)
class Check:
    """`needs` gives None if the check can run, else what to pass to make it run. It starts no long work."""

    name: str
    level: str
    needs: Callable[[Study], str | None]
    run: Callable[[Study], Result]
    leading: bool = False  # it answers what most users came to ask


def needs_scored_rows(study: Study) -> str | None:
    for model in study.models:
        scoring = study.scoring(model)
        if scoring.folds:
            continue
        if scoring.left_out:
            return f"{model.name} was fitted or chosen on every row that could be scored. Give rows that are new to it."
        if scoring.own:
            return f"No test row is of a class that {model.name} knows. Add some with `--test FILE`."
        if study.samples.targets.task == "classification" and len(study.seen) < 2:
            return "Fewer than two classes are seen. Give training rows of more classes, or name fewer in `--unseen`."
        return "There are too few rows or groups to hold some out. Give more, or a `split` column."
    return None


def about(study: Study, name: str) -> str:
    """What opens a sentence about one model, when there are several."""
    return f"{name}: " if len(study.models) > 1 else ""
