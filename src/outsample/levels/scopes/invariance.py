"""`invariance`: whether predictions outlast changes that should not matter, and from which layer on."""

from typing import Any

import numpy as np

from outsample.data.transforms import Transform
from outsample.engine.equivariance import concordances
from outsample.exhibits import Cell, Curves, Estimate, Exhibit, Gallery, Intervals, Table, Tabs, number
from outsample.levels.check import Check, about
from outsample.levels.distributions import trials
from outsample.levels.distributions.trials import Trial
from outsample.levels.scopes import declared
from outsample.levels.scopes.declared import Declared
from outsample.levels.scopes.responses import INVARIANT, Response
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import intervals, invariance
from outsample.stats.intervals import Units
from outsample.study import Study

NAME = "invariance"
BUDGET = 0.15  # changed inputs for each row audited; the feature maps take the rest of a fifth
FEWEST_ROWS, MOST_ROWS = 20, 1000  # a table's rows are cheap, and always get the most
JUDGED_ROWS = 100  # the fewest, where a finding can rest on them
WHEN_NAMED = 5  # times as many rows
MAPPED_SHARE, FEWEST_MAPPED, MOST_MAPPED = 0.1, 5, 50
LEAST_SHARE = 0.01  # of the rows, that a change has to affect
SHOWN_ROWS = 6


def needs(study: Study) -> str | None:
    asked = _declared(study)
    if not asked.transforms:
        return "A table has no changes that are known not to matter. Give your own as `--invariant file.py:function`."
    if reason := trials.needs_rerun(study):
        return reason
    for name in asked.required:  # a user's function fails now, and not after the other checks
        asked.transforms[name].make(study.samples.everything[:2], study.seed)
    return None


def _declared(study: Study) -> Declared:
    return declared.read(study.options.get("invariant"), study.samples.inputs)


def run(study: Study) -> Result:
    result, asked, tabs = Result(NAME), _declared(study), []
    for model in trials.rerunnable(study):
        scoring = study.scoring(model)
        order = trials.drawn(study, scoring)[: _size(study, asked)]
        trial, responses = Trial.of(study, scoring, order), {}
        for name, transform in asked.transforms.items():
            if response := Response.of(trial, transform, required=name in asked.required):
                responses[name] = response
            elif name in asked.required:
                message = f"`{name}` leaves all the {len(trial):,} rows drawn as they are, so it is not tested."
                result.find("no-change", "info", message, model=model.name, transform=name)
        if not responses:
            result.summary.append(f"{about(study, model.name)}No change does anything to the rows drawn.")
            continue
        for name, response in responses.items():
            _record(name, response, result)
            if response.required:
                _judge(name, response, asked, result)
        _summarise(trial, responses, result)
        mapped = int(np.clip(MAPPED_SHARE * len(order), FEWEST_MAPPED, MOST_MAPPED))
        exhibits = _exhibits(model, responses, asked)
        exhibits += _maps(Trial.of(study, scoring, order[:mapped]), asked.transforms, result)
        tabs.append((model.name, exhibits + _gallery(responses)))
    result.exhibits += [Tabs("By model", tabs)] if len(tabs) > 1 else [part for _, parts in tabs for part in parts]
    result.summary += trials.left_out(study)
    result.notes.append(
        "Consistency is the share of held-out rows that keep their prediction, be it right or wrong. Only a change "
        "that is named in `--invariant`, or that can never matter, gives a warning."
        + ("" if trials.is_named(study, NAME) else " `--only invariance` draws more rows.")
    )
    return result


def _size(study: Study, asked: Declared) -> int:
    inputs = study.samples.inputs
    affordable = MOST_ROWS if inputs.columns else int(BUDGET * len(inputs) / len(asked.transforms))
    size = min(max(affordable, JUDGED_ROWS if asked.required else FEWEST_ROWS), MOST_ROWS)
    return max(size, 2 * FEWEST_ROWS) * WHEN_NAMED if trials.is_named(study, NAME) else size


def _record(name: str, response: Response, result: Result) -> None:
    trial, model, count = response.trial, response.view.model, len(response.trial)
    scorer, where = trial.study.scorer, dict[str, Any](model=model.name, transform=name)
    result.measure("consistency", response.consistency, count, **where)
    result.measure("consistency_chance", response.chance, count, **where)
    result.measure("consistency_adjusted", response.adjusted, count, **where)
    drop = scorer.advantage(trial.y, *response.predictions, trial.units)
    result.measure(f"{scorer.name}_drop", drop.estimate(), count, **where)
    for layer, figure in response.layers.items():
        result.measure("invariance", figure, count, **where, layer=layer)
    if first := response.invariant_from:
        result.measure("invariant_from", model.card.layers.index(first), count, **where, layer=first)


def _judge(name: str, response: Response, asked: Declared, result: Result) -> None:
    trial, model, moved = response.trial, response.view.model, response.moved
    if not invariance.exceeds(moved, trial.units, LEAST_SHARE, trial.study.alpha / len(asked.required)):
        return
    flips = int((~response.same).sum())
    message = (
        f"{model.name} is not invariant to `{name}` ({asked.transforms[name].wording}): {flips:,} of {len(trial):,} "
        "predictions change" + (f", and the scores of {moved.sum() - flips:,} more. " if moved.sum() > flips else ". ")
    )
    message += (
        "Use a network that pools over the items or nodes, or pass `--invariant none` if their order has a meaning."
        if response.strict
        else "Train on changed copies, average the predictions over them, or undo the change before the model."
    )
    examples = map(str, trial.study.samples.ids[trial.rows[moved][:10]])
    result.find("not-invariant", "warning", message, examples=examples, model=model.name, transform=name)


def _summarise(trial: Trial, responses: dict[str, Response], result: Result) -> None:
    study, name = trial.study, trial.scoring.view.model.name
    same = np.concatenate([response.same for response in responses.values()])
    # The versions of one row are left out together.
    source = np.concatenate([np.searchsorted(trial.rows, response.trial.rows) for response in responses.values()])
    units = trial.units.take(source)
    units = Units(len(source), source, units.time) if units.group is None and len(responses) > 1 else units
    result.measure("consistency", intervals.share(same, units), len(np.unique(source)), model=name)
    ranked = sorted(responses.items(), key=lambda pair: pair[1].consistency.value)
    (worst, response), rest = ranked[0], [f"{number(r.consistency.value)} for {change}" for change, r in ranked[1:]]
    sentence = f"Consistency is {response.consistency} for {worst}, on {len(response.trial):,} rows"
    sentence += f"; {', '.join(rest)}." if rest else "."
    if all(response.chance == 1 for response in responses.values()):
        sentence += " That shows nothing: it gives all these rows the same answer."
    elif response.chance > 0.75:
        sentence += f" Unrelated rows agree {response.chance:.0%} of the time."
    result.summary.append(about(study, name) + sentence)


def _exhibits(model: Model, responses: dict[str, Response], asked: Declared) -> list[Exhibit]:
    layered = len(model.card.layers) > 1
    rows: list[list[Cell]] = []
    for name, response in responses.items():
        rows.append([name, asked.transforms[name].wording, "yes" if response.required else "no"])
        rows[-1] += [response.consistency, response.chance, *[response.invariant_from or "no layer"] * layered]
    columns = ["Change", "Amount", "Required", "Consistency", "By chance", *["Settled from"] * layered]
    bars = [(name, response.consistency) for name, response in responses.items()]
    exhibits: list[Exhibit] = [Intervals("Predictions that stay the same", "consistency", bars)] * (len(bars) > 1)
    caption = "By chance: how often two unrelated rows agree." + layered * (
        f" Settled from: the layer from which invariance stays above {INVARIANT}. That is near, and not exact."
    )
    exhibits.append(Table("The changes", columns, rows, caption))
    if layered:
        caption = (
            "Of each layer's embedding, which is pooled over positions. 1: the change moves nothing. 0: a changed row "
            "is no nearer to its original than to any other row."
        )
        lines = {name: list(response.layers.values()) for name, response in responses.items()}
        exhibits.append(_curves("Invariance by layer", "invariance", model.card.layers, lines, caption, INVARIANT))
    return exhibits


def _curves(
    title: str, axis: str, layers: list[str], lines: dict[str, list[Estimate]], caption: str, level: float | None = None
) -> Curves:
    # More than a few bands would hide each other.
    series = [(name, line if len(lines) <= 3 else [Estimate(f.value) for f in line]) for name, line in lines.items()]
    return Curves(title, "layer", axis, layers, series, [("settled", level)] if level else [], caption=caption)


def _maps(trial: Trial, transforms: dict[str, Transform], result: Result) -> list[Exhibit]:
    study, model = trial.study, trial.scoring.view.model
    motions = {name: transform.motion for name, transform in transforms.items() if transform.motion}
    found = concordances(model, study.samples.inputs, trial.rows, motions, study.seed, study.engine.cache)
    if not found:
        return []
    known = ~np.isnan(np.stack(list(found.values()))).any(axis=3)  # motions × rows × layers
    places, tabs = np.flatnonzero(known.any(axis=1).all(axis=0)), []
    layers = [model.card.layers[place] for place in places]
    views = {
        "equivariance": ("Moved with the input", "1: the map of a moved input is the moved map."),
        "map_invariance": ("Unmoved", "1: the map stays as it was, position by position."),
    }
    for column, (metric, (title, meaning)) in enumerate(views.items()):
        lines: dict[str, list[Estimate]] = {name: [] for name in found}
        for (name, values), usable in zip(found.items(), known, strict=True):
            for layer, place in zip(layers, places, strict=True):
                rows = np.flatnonzero(usable[:, place])
                figure = intervals.mean(values[rows, place, column], trial.units.take(rows)).estimate(-1.0, 1.0)
                result.measure(metric, figure, len(rows), model=model.name, transform=name, layer=layer)
                lines[name].append(figure)
        caption = f"{meaning} 0: they are unrelated, or the map is flat. On {len(trial):,} rows."
        tabs.append((title, [_curves(metric.replace("_", " ").capitalize(), "concordance", layers, lines, caption)]))
    return [Tabs("Feature maps", tabs)] if layers else []


def _gallery(responses: dict[str, Response]) -> list[Exhibit]:
    strips = []
    for name, response in responses.items():
        places = np.flatnonzero(~response.same)[: SHOWN_ROWS // 2]
        before = response.trial.study.samples.examples(response.trial.rows[places]) if len(places) else []
        after = response.view.samples.inputs.examples(places, ["changed"] * len(places)) if len(places) else []
        strips += [(name, [example for pair in zip(before, after, strict=True) for example in pair])] * bool(before)
    return [Gallery("Rows whose prediction changes", strips, "Each row, and then its changed copy.")] * bool(strips)


CHECK = Check(NAME, "scopes", needs, run)
