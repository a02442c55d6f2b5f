"""`attributions`: which parts of an input a prediction rests on, and how far each method can be believed."""

import io
from collections.abc import Collection, Sequence
from importlib.util import find_spec

import numpy as np
import pandas as pd

from outsample import progress
from outsample.errors import InputError, listing
from outsample.exhibits import Curves, Estimate, Exhibit, Intervals, Tabs, number
from outsample.explanations import Case, Explanations, Panel
from outsample.learn import explained
from outsample.levels.explained.attributing import RANDOM, SHAPLEY, SHARES, Attributed, Attributor
from outsample.levels.explained.subject import Subject
from outsample.models.aims import GRAD_CAM, INTEGRATED_GRADIENTS, LRP
from outsample.results import Result
from outsample.stats import intervals
from outsample.stats.intervals import Spread
from outsample.stats.shapley import is_exact

NAME, TABLE, MAPS = "attributions", "attributions.parquet", "heatmaps.npz"
TITLES = {
    GRAD_CAM: "Grad-CAM",
    LRP: "Relevance (LRP)",
    INTEGRATED_GRADIENTS: "Integrated gradients",
    SHAPLEY: "Shapley values",
    RANDOM: "Random order",
}
MOST_SHOWN, MOST_WEIGHED = 40, 12
FAVOURED = (
    "Shapley values are worked out by deleting these very parts, so this score favours them: compare the other methods "
    "with each other, and with the random order."
)
_FALLING = {
    "probability": "the prediction's probability",
    "margin": "the prediction's margin",
    "vote": "the share of predictions that stand",
    "value": "the prediction's distance from the usual one",
}


def needs(subject: Subject, method: str) -> str | None:
    if explained.is_stored(subject.model):
        return "Stored results cannot be computed again for changed inputs. Pass the model itself as `--model`."
    if method == SHAPLEY:
        return None
    if not explained.networks(subject.model):
        return f"It follows a network's gradient, and {subject.model.name} is no torch network."
    if method == GRAD_CAM and not subject.kind.has_maps:
        return "It needs a feature map that lies over a picture, and these inputs are no pictures."
    if find_spec("captum") is None:
        raise InputError(
            "Grad-CAM, LRP and integrated gradients need Captum: install outsample with its `explain` extra, or pass "
            "--only shapley,surrogate."
        )
    return None


def run(subject: Subject, methods: Sequence[str], named: Collection[str], reasons: dict[str, str | None]) -> Result:
    """`reasons` is told of the methods that the network turns out not to allow."""
    attributor, done = Attributor(subject, methods), []
    with progress.task(f"Explaining {subject.model.name}", len(subject.rows)) as advance:
        for row in subject.rows:
            parts = subject.parts(row)
            found = attributor.by_gradient(row, parts)
            for method in set(named) & set(attributor.refused):
                raise InputError(f"The method {method!r} cannot run. {attributor.refused[method]}")
            done.append(attributor.completed(row, parts, found))
            advance(1)
    ran = [method for method in methods if method not in attributor.refused]
    result = Result(NAME)
    _faithfulness(subject, done, ran, result)
    if SHAPLEY in ran and subject.columns:
        _weigh_columns(subject, done, result)
    result.exhibits.append(_gallery(subject, done, ran))
    _write(subject, done, ran, result)
    _explain_method(subject, done, ran, attributor.coalitions, result)
    reasons.update(attributor.refused)
    return result


def _faithfulness(subject: Subject, done: list[Attributed], methods: list[str], result: Result) -> None:
    name, gives, noun = subject.model.name, subject.explained().gives, done[0].parts.noun
    falls = {method: np.array([one.falls[method] for one in done]) / _unit(subject) for method in [*methods, RANDOM]}
    limits = (-1.0, 1.0) if gives in ("probability", "vote") else ()

    def mean(values: np.ndarray) -> Estimate:
        return intervals.mean(values, subject.units).estimate(*limits)

    scores = {method: mean(fall.mean(axis=1)) for method, fall in falls.items()}
    gains = {method: intervals.mean((falls[method] - falls[RANDOM]).mean(axis=1), subject.units) for method in methods}
    for method, score in scores.items():
        result.measure("faithfulness", score, len(done), model=name, method=method)
    for method, gain in gains.items():
        result.measure("faithfulness_gain", gain.estimate(), len(done), model=name, method=method)
    what = _FALLING[gives] + ", in standard deviations," * (not limits)
    ranked = sorted(methods, key=lambda method: -scores[method].value)
    result.summary.append(
        f"Explained {subject.which}. Deleting the {noun} that a method ranks first lowers {what} by "
        f"{', '.join(f'{number(scores[method].value)} (`{method}`)' for method in ranked)}; deleting at random, by "
        f"{number(scores[RANDOM].value)}. {_judged(name, scores, gains, result)}"
    )
    bars = [(TITLES[method], score) for method, score in scores.items()]
    caption = f"The mean fall in {what} as {SHARES[0]:.0%} to {SHARES[-1]:.0%} of the {noun} are deleted."
    if SHAPLEY in methods and len(methods) > 1:
        # Beside the ranking, since that is where it would mislead.
        result.summary.append(FAVOURED)
        caption += f" {FAVOURED}"
    series = [(TITLES[method], [*map(mean, fall.T)]) for method, fall in falls.items()]
    tabs: list[tuple[str, list[Exhibit]]] = [
        ("Overall", [Intervals("", "faithfulness (higher is better)", bars, caption=caption)]),
        ("As more is deleted", [Curves("", f"{noun} deleted", "fall", [f"{share:.0%}" for share in SHARES], series)]),
    ]
    result.exhibits.append(Tabs("Which method to believe", tabs))


def _judged(name: str, scores: dict[str, Estimate], gains: dict[str, Spread], result: Result) -> str:
    if not all(gain.known for gain in gains.values()):
        return "These are too few rows or groups to tell the two apart."
    unproven = [method for method, gain in gains.items() if not gain.above(0, 0.025)]
    for method in unproven:
        message = (
            f"`{method}` is not shown to beat a random order on these rows: its faithfulness is {scores[method]}, "
            f"against {number(scores[RANDOM].value)}. Do not read much into it, or raise `--count` to tell."
        )
        result.find("unfaithful", "info", message, model=name, method=method)
    if unproven:
        return f"Not shown to beat chance: {', '.join(f'`{method}`' for method in unproven)}."
    return f"{'Each method' if len(gains) > 1 else 'The method'} beats chance."


def _unit(subject: Subject) -> float:
    """Margins and amounts have no scale of their own."""
    found = subject.scoring.predictions
    spread = {"value": found.predicted, "margin": found.scores}.get(subject.explained().gives)
    return 1.0 if spread is None else float(spread.std()) or 1.0


def _weigh_columns(subject: Subject, done: list[Attributed], result: Result) -> None:
    sizes = np.abs([one.found[SHAPLEY][0].values for one in done])
    order = np.argsort(-sizes.mean(axis=0), kind="stable")[:MOST_WEIGHED]
    bars = [(subject.columns[place], intervals.mean(sizes[:, place], subject.units).estimate(0)) for place in order]
    for column, size in bars:
        result.measure("importance", size, len(done), model=subject.model.name, column=column)
    if leading := [column for column, size in bars[:3] if size.value > 0.1 * bars[0][1].value]:
        result.summary.append(f"On these rows it leans most on {listing(leading)}.")
    axis = f"mean size of the Shapley value ({subject.explained().scale})"
    result.exhibits.append(Intervals("The columns that weigh most on these rows", axis, bars))


def _gallery(subject: Subject, done: list[Attributed], methods: list[str]) -> Explanations:
    gives, cases = subject.explained().gives, []
    for one in done[:MOST_SHOWN]:
        panels = [
            Panel(
                target.role,
                target.name,
                "" if gives == "vote" else f"{gives} {number(target.support)}",
                [(TITLES[method], one.parts.drawn(one.found[method][place])) for method in methods],
            )
            for place, target in enumerate(one.row.targets)
        ]
        cases.append(Case(one.row.id, one.row.verdict, one.parts.original(), panels))
    caption = f"These are the first {MOST_SHOWN}. " * (len(done) > MOST_SHOWN) + f"`{TABLE}` has every number."
    return Explanations("What each prediction rests on", [], caption, cases=cases)


def _write(subject: Subject, done: list[Attributed], methods: list[str], result: Result) -> None:
    frames, maps, private = [], {}, subject.study.options["no_examples"]
    for rank, one in enumerate(done):
        places = one.parts.places()
        if private:
            places = places.drop(columns="content", errors="ignore")
        for method in methods:
            for target, attribution in zip(one.row.targets, one.found[method], strict=True):
                keys = {"rank": rank, "id": one.row.id, "role": target.role, "class": target.name, "method": method}
                frames.append(pd.DataFrame({**keys, **places, "attribution": attribution.values.astype(np.float64)}))
                if attribution.detail is not None and not private:  # a fine map traces the picture's outlines
                    maps[f"{rank}/{target.role}/{method}"] = attribution.detail.astype(np.float32)
    result.files[TABLE] = pd.concat(frames, ignore_index=True)
    if maps:
        np.savez_compressed(buffer := io.BytesIO(), **maps)  # type: ignore[arg-type]
        result.files[MAPS] = buffer.getvalue()


def _explain_method(subject: Subject, done: list[Attributed], methods: list[str], budget: int, result: Result) -> None:
    result.notes.append(
        f"{done[0].parts.deletion} Faithfulness and its 95% interval are of rows like those explained, not of all the "
        "data. An attribution says what the model uses, not what causes the label."
    )
    if SHAPLEY in methods:
        exact = all(is_exact(len(one.parts), budget) for one in done)
        how = "exact" if exact else "estimated from a sample of coalitions, which `--coalitions` enlarges"
        result.notes.append(
            f"Shapley values share out the {subject.explained().scale}, less what is left with everything deleted. "
            f"They are {how}."
        )
    if methods != [SHAPLEY]:
        result.notes.append("Gradient methods explain a class's logit less the mean of the others', in float32.")
