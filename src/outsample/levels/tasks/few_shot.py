"""`few-shot`: how well the unseen classes are recognised from one or a few examples of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from outsample.data.columns import names_in
from outsample.errors import InputError, listing
from outsample.exhibits import Cell, Estimate, Intervals, Table, number
from outsample.levels.check import Check, about
from outsample.levels.tasks import unseen
from outsample.levels.tasks.separability import unseen_classes
from outsample.results import Result
from outsample.stats import episodes
from outsample.stats.episodes import Episodes
from outsample.stats.few_shot import METHODS, Pool
from outsample.stats.intervals import Units
from outsample.study import Study

WAYS, SHOTS, QUERIES = 5, (1, 5), 15
EPISODES, FEWER_EPISODES = 1000, 200  # the second for the costly methods, and for hard or imbalanced episodes
MOST_ROWS, MOST_CLASSES = 2000, 64
NOTABLE_LOSS = 0.02


@dataclass(frozen=True)
class _Plan:
    rows: np.ndarray
    labels: np.ndarray
    half: np.ndarray
    units: Units
    ways: int
    shots: list[int]
    queries: int
    too_small: list[str]


def _numbers(study: Study, option: str, least: int) -> list[int]:
    given = names_in(study.options.get(option))
    if not all(name.isdecimal() and int(name) >= least for name in given):
        raise InputError(f"--{option} takes whole numbers from {least} up, not {listing(given)}.")
    return sorted({int(name) for name in given})


def needs(study: Study) -> str | None:
    for option, least in (("ways", 2), ("shots", 1), ("episodes", 20)):
        if len(_numbers(study, option, least)) > 1 and option != "shots":
            raise InputError(f"--{option} takes one number. Run the audit again for another.")
    if reason := unseen.needs(study):
        return reason
    if _plan(study) is None:
        return "It needs two unseen classes with two distinct rows each for every shot. Add rows, or lower `--shots`."
    return None


def _plan(study: Study) -> _Plan | None:
    classes, asked = unseen_classes(study), _numbers(study, "shots", 1)
    assert classes
    cells = 2 * classes.labels + classes.first_half
    sizes = np.bincount(cells, minlength=2 * len(classes.names)).reshape(-1, 2).min(axis=1)
    # Where most classes are too small for the usual shots, there are fewer shots rather than no classes.
    most = asked[-1] if asked else max(min(SHOTS[-1], np.sort(sizes)[::-1][max(1, (len(sizes) - 1) // 2)]), 1)
    large, ways = np.flatnonzero(sizes >= most), (_numbers(study, "ways", 2) or [WAYS])[0]
    if len(large) < 2:
        return None
    kept = study.sample(large, max(MOST_CLASSES, ways))
    each = max(MOST_ROWS // (2 * len(kept)), QUERIES, most)
    places = np.concatenate(
        [study.sample(np.flatnonzero(cells == 2 * c + side), each) for c in kept for side in (0, 1)]
    )
    return _Plan(
        classes.rows[places],
        np.searchsorted(kept, classes.labels[places]),
        classes.first_half[places],
        classes.units.take(places),
        min(ways, len(kept)),
        asked or sorted({SHOTS[0], int(most)}),
        int(min(QUERIES, sizes[kept].min())),
        classes.too_small + [name for name, size in zip(classes.names, sizes, strict=True) if size < most],
    )


def run(study: Study) -> Result:
    result, plan = Result("few-shot"), _plan(study)
    assert plan
    for model in study.models:
        if model.card.layers:
            pool = Pool(study.view(model).embeddings(model.card.layers[-1], plan.rows))
            _describe(study, model.name, plan, _measure(study, model.name, plan, pool, result), result)
    classes = plan.labels.max() + 1
    result.notes += [
        f"Episodes have {plan.queries} queries a class, and are drawn from {len(plan.rows):,} rows of {classes} unseen "
        "classes, at the last layer. Support and queries share no group or copy. Intervals cover new rows"
        + (" and new classes like these." if classes >= episodes.FEWEST_UNITS else " of these few classes only."),
        "A transductive method sees all of an episode's queries at once, and does best when their classes are equally "
        "common. Hard episodes join a class to its look-alikes, which are picked on these same rows.",
    ]
    if plan.too_small:
        message = f"These classes have too few rows for an episode, and are left out: {listing(plan.too_small)}."
        result.find("small-class", "info", message)
    return result


def _draws(study: Study, plan: _Plan, pool: Pool, shots: int, count: int) -> Iterator[tuple[str, Episodes]]:
    """Every method and model meets the same episodes, except the hard ones, which follow the model."""
    rng, classes = np.random.default_rng([study.seed, shots]), plan.labels.max() + 1
    chosen = {kind: episodes.random_classes(classes, plan.ways, count, rng) for kind in ("usual", "imbalanced")}
    if classes > plan.ways:
        chosen["hard"] = episodes.alike_classes(pool.x, plan.labels, plan.ways, count)
    for kind, sets in chosen.items():
        yield kind, episodes.draw(plan.labels, plan.half, sets, shots, plan.queries, rng, balanced=kind != "imbalanced")


def _measure(study: Study, model: str, plan: _Plan, pool: Pool, result: Result) -> dict[tuple[str, int, str], Estimate]:
    """By method, shots and kind of episode."""
    asked, found = _numbers(study, "episodes", 20), {}
    places: dict[str, dict[str, Any]] = {
        "usual": {},
        "imbalanced": {"queries": "imbalanced"},
        "hard": {"episodes": "hard"},
    }
    for shots in plan.shots:
        for kind, drawn in _draws(study, plan, pool, shots, asked[0] if asked else EPISODES):
            for name, method in METHODS.items():
                used = drawn if asked or (kind == "usual" and not method.transductive) else drawn[:FEWER_EPISODES]
                if kind == "imbalanced" and not method.transductive:
                    continue  # it treats each query alone, so their mix is nothing to it
                predicted = method.predict(pool, used)
                found[name, shots, kind] = figure = episodes.accuracy(used, predicted, plan.units)
                if (name, kind) == ("prototypes", "usual"):
                    found[name, shots, "these"] = episodes.accuracy(used, predicted, plan.units, new_classes=False)
                where = {"model": model, "method": name, "ways": plan.ways, "shots": shots, **places[kind]}
                result.measure("few_shot_accuracy", figure, len(plan.rows), oracle=kind == "hard", **where)
    return found


def _describe(
    study: Study, model: str, plan: _Plan, found: dict[tuple[str, int, str], Estimate], result: Result
) -> None:
    few, prefix = plan.shots[0], about(study, model)
    shots = SHOTS[-1] if SHOTS[-1] in plan.shots else plan.shots[-1]
    headline = found["prototypes", shots, "usual"]
    result.measure("few_shot_accuracy", headline, len(plan.rows), model=model)
    result.measure(
        "few_shot_accuracy_these_classes", these := found["prototypes", shots, "these"], len(plan.rows), model=model
    )
    if these != headline:
        result.notes.append(f"{prefix}For other classes like these, the interval widens to {headline}.")
    result.summary.append(
        f"{prefix}{plan.ways}-way {shots}-shot accuracy on these unseen classes is {these} with prototypes"
        + f", and {few}-shot {number(found['prototypes', few, 'usual'].value)}" * (few != shots)
        + f"; chance is {number(1 / plan.ways)}."
    )
    titles = {name: name + " (transductive)" * method.transductive for name, method in METHODS.items()}
    kinds = {"usual": "Random classes", "imbalanced": "Imbalanced queries", "hard": "Look-alike classes"}
    kinds = {kind: title for kind, title in kinds.items() if ("sot", few, kind) in found}
    table: list[list[Cell]] = [
        [title, count, *(found.get((name, count, kind)) for kind in kinds)]
        for count in plan.shots
        for name, title in titles.items()
    ]
    bars = [
        (f"{title}, {count}-shot", found[name, count, "usual"])
        for count in plan.shots
        for name, title in titles.items()
    ]
    result.exhibits += [
        Intervals(f"{prefix}{plan.ways}-way accuracy", "accuracy", bars, [("chance", 1 / plan.ways)]),
        Table(f"{prefix}Harder episodes", ["Method", "Shots", *kinds.values()], table),
    ]
    plain = found["prototypes", few, "usual"].value
    for name in (name for name, method in METHODS.items() if method.transductive):
        even, uneven = (found[name, few, kind].value for kind in ("usual", "imbalanced"))
        if even > plain > uneven + NOTABLE_LOSS:
            message = (
                f"With {model} at {few}-shot, {name} scores {number(even)} when the queries' classes are equally "
                f"common and {number(uneven)} when they are not, below the {number(plain)} of prototypes. Use it only "
                "on balanced batches."
            )
            result.find("needs-balance", "info", message, model=model, method=name)


CHECK = Check("few-shot", "tasks", needs, run)
