"""`cross-modal`: whether what a model has learnt of one kind of input carries over to another."""

from weakref import WeakKeyDictionary

import numpy as np

from outsample import progress
from outsample.data.knowledge import loose, paired_columns
from outsample.errors import InputError, listing
from outsample.exhibits import Cell, Curves, Table, number
from outsample.learn.class_texts import read_descriptions
from outsample.levels.check import Check, about
from outsample.levels.modalities import crossing, zero_shot
from outsample.levels.modalities.crossing import Cosines, Plan
from outsample.levels.modalities.second import Second, asked, open_second, reads_names
from outsample.models.base import Model
from outsample.results import Result
from outsample.stats import bridge, classwise, intervals
from outsample.stats.intervals import Units
from outsample.stats.readout import unit
from outsample.study import Study

RECALLS = (1, 5, 10)
MOST_ITEMS, MOST_SHUFFLED = 1000, 200

# `needs` opens the second model, so that a wrong one is refused before any long work, and `run` takes it from here.
_OPENED: WeakKeyDictionary[Study, list[tuple[Model, Second, Plan]]] = WeakKeyDictionary()


def _opened(study: Study) -> list[tuple[Model, Second, Plan]]:
    if study not in _OPENED:
        models = [model for model in study.models if model.card.layers and (asked(study) or reads_names(study, model))]
        seconds = [(model, open_second(study, model)) for model in models]
        _OPENED[study] = [(model, second, crossing.plan(study, second)) for model, second in seconds]
    return _OPENED[study]


def needs(study: Study) -> str | None:
    if not asked(study) and not any(reads_names(study, model) for model in study.models):
        return "It needs a second input: `--paired COLUMN`, or `--paired-model M` for the class names as text."
    if not any(model.card.layers for model in study.models):
        return "It needs a network's layers. Pass a network, or `embeddings:NAME`, as `--model`."
    by_class = not paired_columns(study.options, study.samples.table) or study.options.get("descriptions") is not None
    if by_class and (task := study.samples.targets.task) != "classification":
        return f"Names and descriptions need one class for each row, and this is a {task} task. Pass `--paired` alone."
    try:
        opened = _opened(study)
    except InputError as error:
        if asked(study):
            raise
        return f"The model's text tower cannot be opened. {error}"  # no cause to stop an audit that never asked for it
    for _, second, plan in opened:
        if not len(plan.unseen) and len(np.unique(second.items[plan.fresh])) < bridge.FEWEST_ITEMS:
            what = f"with {bridge.FEWEST_ITEMS} different values of {second.title}"
            return f"It needs held-out rows {what if second.paired else f'of {bridge.FEWEST_ITEMS} classes'}."
    return None


def run(study: Study) -> Result:
    result = Result("cross-modal")
    for model, second, plan in _opened(study):
        study.view(model).compute(np.unique(np.concatenate([plan.fitted, plan.pool, plan.unseen, plan.fresh])))
        if len(plan.unseen) or len(np.unique(second.items[plan.pool])) > 1:
            _cross(study, model, second, plan, result)
        if len(np.unique(second.items[plan.fresh])) >= bridge.FEWEST_ITEMS:
            _alignment(study, model, second, plan.fresh, result)
        if not len(plan.unseen):
            result.notes.append(
                f"{about(study, model.name)}There is no zero-shot accuracy: it needs two unseen classes, and four "
                "others to fit the map on. Name the first with `--unseen a,b`."
            )
    result.notes.append(
        "Alignment is the debiased linear CKA of the two spaces on held-out rows, with the rows of one class name or "
        "paired input taken as one point. It is 0 for unrelated spaces and 1 for the same geometry."
    )
    _remarks(study, _OPENED.pop(study)[0][1], result)
    return result


def _cross(study: Study, model: Model, second: Second, plan: Plan, result: Result) -> None:
    view, layers = study.view(model), model.card.layers
    maps: dict[str, Cosines] = {layers[-1]: crossing.directly}
    layer, how = layers[-1], f"{model.name} has a tower for each, so its last layer is compared directly."
    if not second.direct:
        fitter, scores, maps = crossing.Crossing(study, second, plan), {}, {}
        with progress.task("Mapping between the two spaces", len(layers)) as advance:
            for layer in layers:
                maps[layer], scores[layer] = fitter.fit(view.embeddings(layer, plan.fitted))
                advance(1)
        layer = crossing.chosen(scores)
        result.measure("map_layer", layers.index(layer), len(plan.fitted), model=model.name, layer=layer)
        how = (
            f"A linear map joins `{layer}` of {model.name} to {second.title}, embedded by {second.model.name}. It was "
            f"fitted, and its layer and penalties chosen, on {len(plan.fitted):,} rows"
            + (" of the other classes." if len(plan.unseen) else " that are not scored.")
        )
    result.notes.append(how)
    if len(plan.unseen):
        zero_shot.describe(study, model, second, plan, maps, layer, result)
    if len(np.unique(second.items[plan.pool])) > 1:
        _, first, item = np.unique(second.items[plan.pool], return_index=True, return_inverse=True)
        cosines = maps[layer](view.embeddings(layer, plan.pool), second.vectors(study.engine, plan.pool[first]))
        _retrieval(study, model, second, cosines, item, plan.pool, result)


def _units(study: Study, rows: np.ndarray, item: np.ndarray) -> tuple[Units, Units]:
    """Of the rows, and of their items. An item with several rows is a unit of its own."""
    units = study.samples.units.take(rows)
    if item.max() + 1 == len(rows):
        return units, units.take(np.argsort(item))
    few = item.max() + 1 < intervals.FEWEST_UNITS
    return units if few else Units(len(rows), item), Units(item.max() + 1)


def _retrieval(
    study: Study, model: Model, second: Second, cosines: np.ndarray, item: np.ndarray, rows: np.ndarray, result: Result
) -> None:
    right, prefix, table = item[:, None] == np.arange(item.max() + 1), about(study, model.name), list[list[Cell]]()
    directions = {"to_paired": (cosines, right), "to_input": (cosines.T, right.T)}
    titles, firsts = (f"Input to {second.title}", f"From {second.title} to the input"), []
    for (direction, (scores, wanted)), units, title in zip(
        directions.items(), _units(study, rows, item), titles, strict=True
    ):
        hits = bridge.ranked(scores, wanted, study.seed)
        for k in (k for k in RECALLS if k < hits.shape[1]):
            recall, chance = intervals.share(hits[:, :k].sum(axis=1) > 0, units), bridge.recall_by_chance(wanted, k)
            for name, figure in (("retrieval_recall", recall), ("retrieval_recall_chance", chance)):
                result.measure(name, figure, len(hits), model=model.name, direction=direction, k=k)
            table.append([title.replace("`", ""), hits.shape[1], k, recall, chance])
            firsts += [f"{recall}, against {number(chance)} by chance"] * (k == 1)
    if second.paired:
        result.summary.append(
            f"{prefix}An input's nearest of {right.shape[1]:,} held-out pairs is its own at a rate of {firsts[0]}; "
            f"the other way round, {firsts[1]}."
        )
    columns = ["Direction", "Candidates", "k", "A right one in the first k", "Chance"]
    result.exhibits.append(Table(f"{prefix}Retrieval", columns, table))


def _alignment(study: Study, model: Model, second: Second, rows: np.ndarray, result: Result) -> None:
    rows = rows[np.isin(second.items[rows], study.sample(np.unique(second.items[rows]), MOST_ITEMS))]
    _, first, item = np.unique(second.items[rows], return_index=True, return_inverse=True)
    vectors, units = second.vectors(study.engine, rows[first]), _units(study, rows, item)[1]
    if second.paired and second.paired.inputs.columns:
        vectors = vectors / (vectors.std(axis=0) + 1e-30)
    theirs, found, prefix = bridge.gram(vectors), [], about(study, model.name)
    for layer in model.card.layers:
        mine = bridge.gram(classwise.means(unit(study.view(model).embeddings(layer, rows)), item))
        found.append(bridge.alignment(mine, theirs, units).estimate(-1, 1))
        result.measure("alignment", found[-1], len(first), model=model.name, layer=layer)
    if np.isnan(found[-1].value):
        result.summary.append(f"{prefix}Its last layer, or {second.title}, hardly varies, so nothing can align.")
        return
    result.measure("alignment", found[-1], len(first), model=model.name)
    test = ""
    # With more items the interval is test enough, and shuffling takes them as independent.
    if len(first) <= MOST_SHUFFLED and units.independent:
        result.measure(
            "alignment_p_value", p := bridge.alignment_p_value(mine, theirs, study.seed), len(first), model=model.name
        )
        test = f" (p = {number(p)})"
    result.summary.append(f"{prefix}The last layer's alignment with {second.title} is {found[-1]}; chance is 0{test}.")
    if len(found) > 1:
        title, series = f"{prefix}How well does each layer align?", [("alignment", found)]
        result.exhibits.append(Curves(title, "layer", "debiased CKA", model.card.layers, series, [("chance", 0.0)]))


def _remarks(study: Study, second: Second, result: Result) -> None:
    classes, given = study.samples.targets.classes, study.options.get("descriptions")
    if lacking := np.count_nonzero(second.items < 0):
        message = f"{lacking:,} rows have no readable {second.title}, and are left out of this check."
        result.find("unpaired", "info", message, examples=map(str, study.samples.ids[second.items < 0][:10]))
    described = read_descriptions(given, classes)
    if given is not None and (named := [name for name in classes if loose(name) not in described]):
        result.find("undescribed-class", "info", f"These classes go by their names alone: {listing(named)}.")
    if given is None and second.paired is None and not any(sign.isalpha() for name in classes for sign in name):
        message = "The classes' names are numbers. Unless they mean those numbers, give words in `--descriptions FILE`."
        result.find("numbered-classes", "info", message)


CHECK = Check("cross-modal", "modalities", needs, run)
