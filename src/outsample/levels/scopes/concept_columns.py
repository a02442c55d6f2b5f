"""Part of `concepts`: which layer encodes each concept column, and whether the prediction depends on it."""

from dataclasses import dataclass

import numpy as np

from outsample.data import columns, facets, knowledge, labels
from outsample.data.features import is_number
from outsample.data.samples import Samples
from outsample.errors import InputError, listing
from outsample.exhibits import Cell, Curves, Estimate, Table
from outsample.levels.check import about, needs_scored_rows
from outsample.levels.fresh import fresh_rows
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import concepts
from outsample.stats.halves import halves, with_copies
from outsample.stats.intervals import Units
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions
from outsample.study import Study

MOST_ROWS, MOST_SCORED_ROWS, FEWEST_ROWS = 2000, 20_000, 24
MOST_BANDED_LEVELS = 4  # with more, an interval at every layer would cost more than all the probes
SMALLEST_SHIFT = 0.05


@dataclass(frozen=True)
class _Concept:
    """Arrays have an entry for every row of the study. An amount has two levels, below and above its median."""

    name: str
    codes: np.ndarray  # -1 where the cell is empty, or its value rare
    levels: list[str]
    amounts: np.ndarray | None = None

    @property
    def scorer(self) -> Scorer:
        return Scorer("", "classification").named("auc") if self.amounts is None else Scorer("r2", "regression")


def _read(samples: Samples, name: str) -> _Concept:
    column = facets.cells(samples, name, samples.everything)
    if column is not None and is_number(column) and name not in samples.table.names:
        amounts = column.to_numpy(np.float64, na_value=np.nan)
        if len(np.unique(known := amounts[np.isfinite(amounts)])) > facets.FEW_VALUES:
            middle = np.median(known)
            high = amounts > middle if middle < known.max() else amounts == middle
            return _Concept(name, np.where(np.isfinite(amounts), high, -1), ["low", "high"], amounts)
    if column is None:
        raise InputError(f"The concept {name!r} holds files or lists. Give one category or number for each row.")
    codes, levels = labels.encode(knowledge.spelled(samples, name))
    common = np.bincount(codes[codes >= 0], minlength=len(levels)) >= facets.FEWEST_ROWS
    if common.sum() < 2:
        raise InputError(f"The concept {name!r} needs two values with {facets.FEWEST_ROWS} rows each. Leave it out.")
    return _Concept(name, np.where(np.append(common, False)[codes], codes, -1), levels)


def _concepts(study: Study) -> list[_Concept]:
    names = dict.fromkeys(columns.require(study.options["concepts"], study.samples.table.order))
    return [_read(study.samples, name) for name in names]


def needs(study: Study) -> str | None:
    if not _concepts(study):
        return "`--concepts` names no column."
    layered = any(model.card.layers for model in study.models) and len(fresh_rows(study)) >= FEWEST_ROWS
    return None if layered else needs_scored_rows(study)


def describe(study: Study, result: Result) -> None:
    for model in study.models:
        prefix, table, found = about(study, model.name), list[list[Cell]](), _concepts(study)
        readings = _encodings(study, model, found, result) if model.card.layers else {}
        for concept in found:
            layer, score = readings.get(concept.name, (None, None))
            shift, verdict = _dependence(study, model, concept, result)
            read = f"is read best from `{layer}`, with {concept.scorer.title} {score}; " if score else ""
            result.summary.append(f"{prefix}`{concept.name}`{' ' if read else ': '}{read}{verdict}.")
            table.append([concept.name, layer, concept.scorer.title if score else None, score, shift])
        headings = ["Concept", "Best layer", "Read by", "Held-out score", "Shift in predictions"]
        result.exhibits.append(Table(f"{prefix}Concepts", headings, table))
    fitted = any(not study.scoring(model).own and not model.card.layers for model in study.models)
    if fitted and study.samples.inputs.columns and (aside := study.samples.roles.get("concepts")):
        message = (
            f"`--concepts` keeps {listing(aside)} out of the inputs of the model that is fitted here, in every check. "
            "To test a model that reads them, list all its inputs in `--input`."
        )
        result.find("concept-not-input", "info", message)
    result.notes.append(
        "A ridge probe reads each concept. One half of the rows fits it and picks the layer, and the other half scores "
        "it. A concept that follows the label can be read from any layer that knows the label. The shift compares "
        "rows of the same label, so it is 0 where the label explains all. It is an association: whatever goes with "
        "the concept may be what the model uses, and with the label fixed, one of its causes goes with the others."
    )


def _halved(study: Study, rows: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, Units]:
    units, copies = study.samples.units.take(rows), study.samples.inputs.copy_keys()[rows]
    if units.time is not None and units.group is None:  # neighbours in time would give each other away
        first = units.time <= np.sort(units.time)[(len(rows) - 1) // 2]
        if not first.all():
            return first, with_copies(units, copies)
    # Whole groups are kept apart even if that costs a value, or a probe would know the group and not the concept.
    strata = np.unique(strata, return_inverse=True)[1] * (units.group is None)
    return halves(strata, units, copies, study.seed), with_copies(units, copies)


@dataclass(frozen=True)
class _Probe:
    """Positions among the sampled rows: those that fit, those that choose, and those that score."""

    concept: _Concept
    y: np.ndarray
    inner: np.ndarray
    choosing: np.ndarray
    scored: np.ndarray

    def read(self, x: np.ndarray, fitted: np.ndarray, new: np.ndarray) -> list[Predictions]:
        if self.concept.amounts is not None:
            return [Predictions(said[:, 0]) for said in concepts.ridges(x[fitted], self.y[fitted, None], x[new])]
        flags = (self.y[fitted, None] == np.arange(len(self.concept.levels))).astype(float)
        return [Predictions(said.argmax(axis=1), said) for said in concepts.ridges(x[fitted], flags, x[new])]


def _encodings(study: Study, model: Model, found: list[_Concept], result: Result) -> dict[str, tuple[str, Estimate]]:
    """For each concept that has rows enough, the layer that the first half picks, and the second half's score."""
    rows, probes = study.sample(fresh_rows(study), MOST_ROWS), []
    if len(rows) < FEWEST_ROWS:
        return {}
    first, units = _halved(study, rows, np.zeros(len(rows)))
    inner = first.copy()
    inner[first] = _halved(study, rows[first], np.zeros(first.sum()))[0] if first.any() else False
    for concept in found:
        codes = concept.codes[rows]
        # A value that the probe never met would pass for one that the layer does not hold.
        met = [codes >= 0, *(np.isin(codes, codes[part & (codes >= 0)]) for part in (inner, first))]
        parts = [np.flatnonzero(part & kept) for part, kept in zip((inner, first & ~inner, ~first), met, strict=True)]
        if all(len(np.unique(codes[part])) > 1 for part in parts):
            probes.append(_Probe(concept, codes if concept.amounts is None else concept.amounts[rows], *parts))
        else:
            message = (
                f"`{concept.name}` is not probed: too few of its values recur in separate parts of the held-out rows. "
                "Add rows, or if it is the group itself, leave out `--group`."
            )
            result.find("unprobed-concept", "info", message, model=model.name, concept=concept.name)
    layers = model.card.layers
    choices, answers = np.zeros((len(probes), len(layers))), [list[Predictions]() for _ in probes]
    for depth, layer in enumerate(layers if probes else ()):
        x = study.view(model).embeddings(layer, rows)
        x = concepts.principal(x[first], study.seed)(x)
        for place, probe in enumerate(probes):
            scorer, y = probe.concept.scorer, probe.y
            tried = [scorer(y[probe.choosing], said) for said in probe.read(x, probe.inner, probe.choosing)]
            said = probe.read(x, np.union1d(probe.inner, probe.choosing), probe.scored)[int(np.argmax(tried))]
            choices[place, depth] = max(tried)
            answers[place].append(said)
    readings = {}
    for probe, choice, each in zip(probes, choices, answers, strict=True):
        name, scorer, best = probe.concept.name, probe.concept.scorer, int(choice.argmax())
        metric, count, chance = f"concept_{scorer.name}", len(probe.scored), 0.5 * (scorer.name == "auc")
        y, few = probe.y[probe.scored], len(probe.concept.levels) <= MOST_BANDED_LEVELS
        figures = [
            scorer.estimate(y, said, units.take(probe.scored)) if few or depth == best else Estimate(scorer(y, said))
            for depth, said in enumerate(each)
        ]
        for layer, figure in zip(layers, figures, strict=True):
            result.measure(metric, figure, count, model=model.name, concept=name, layer=layer)
        result.measure(metric, figures[best], count, model=model.name, concept=name)
        result.measure("concept_layer", best, count, model=model.name, concept=name, layer=layers[best])
        readings[name] = layers[best], figures[best]
        if len(layers) > 1:
            title, lines = f"{about(study, model.name)}Which layer encodes {name}?", [("chance", chance)]
            result.exhibits.append(
                Curves(title, "layer", scorer.title, layers, [(name, figures)], lines, [("picked", best)])
            )
    return readings


def _dependence(study: Study, model: Model, concept: _Concept, result: Result) -> tuple[Estimate | None, str]:
    """The shift, and a clause that says what it means."""
    scoring, task = study.scoring(model), study.samples.targets.task
    if not scoring.folds:
        return None, "there are no held-out predictions to set against it"
    places = study.sample(np.flatnonzero(concept.codes[scoring.rows] >= 0), MOST_SCORED_ROWS)
    if len(places) < FEWEST_ROWS:
        return None, "too few scored rows have it to tell whether the prediction depends on it"
    rows, y = scoring.rows[places], scoring.y[places]
    strata = concept.codes[rows] + len(concept.levels) * (y if task == "classification" else 0)
    first, units = _halved(study, rows, strata)
    found = concepts.dependence(task, y, scoring.predictions.take(places), concept.codes[rows], first, units)
    if found is None:
        return None, "it hardly varies within a label, so its effect cannot be told from the label's"
    shift, count = found.shift.estimate(*(() if task == "regression" else (-1, 1))), np.count_nonzero(~first)
    result.measure("concept_dependence", shift, count, model=model.name, concept=concept.name)
    if not (shift.value > SMALLEST_SHIFT and found.shift.above(0, study.alpha)):
        return shift, f"the shift in predictions within a label is {shift}, too small or unsure to count"
    what = f"by {shift} of the label's standard deviation" if task == "regression" else f"in a share of {shift}"
    message = (
        f"Among rows of the same label, the predictions of {model.name} differ {what} between those whose "
        f"`{concept.name}` is {concept.levels[found.level]} and the rest. If it should not matter, balance it within "
        "each label in the training rows, or use `outsample fit --goal groups`."
    )
    result.find("depends-on-concept", "info", message, model=model.name, concept=concept.name)
    return shift, f"predictions move with it, or with what goes with it, within a label: the shift is {shift}"
