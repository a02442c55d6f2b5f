"""Part of `cross-modal`: the second modality, be it a paired input or the classes' texts."""

from dataclasses import dataclass, replace

import numpy as np

from outsample.data import columns, knowledge, recognise
from outsample.data.features import is_number
from outsample.data.load import load
from outsample.data.samples import Samples
from outsample.data.text.kind import Texts
from outsample.engine.views import Engine
from outsample.errors import InputError, listing
from outsample.learn import class_texts
from outsample.models.base import Model, Network
from outsample.models.fitted.adapter import row_keys
from outsample.models.fitted.columns import Columns
from outsample.study import Study


@dataclass(frozen=True)
class Second:
    """An item is one distinct paired input, or one class. Many rows may share it."""

    model: Model
    direct: bool  # the two models' last layers share a space already
    items: np.ndarray  # of each row of the study, or -1
    paired: Samples | None  # row for row with the study's
    texts: Samples | None  # of the classes
    title: str

    def vectors(self, engine: Engine, rows: np.ndarray) -> np.ndarray:
        if self.paired is None:
            return self.of_classes(engine)[self.items[rows]]
        return engine.view(self.model, self.paired).embeddings(self.model.card.layers[-1], rows)

    def of_classes(self, engine: Engine) -> np.ndarray:
        assert self.texts
        return class_texts.embedded(engine, self.model, self.texts)


def asked(study: Study) -> bool:
    """A default audit fetches no second model."""
    given = any(study.options.get(name) is not None for name in ("paired", "paired_model", "descriptions"))
    return given or "cross-modal" in study.options.get("named", ())


def reads_names(study: Study, model: Model) -> bool:
    """Whether it has a tower of its own for the class names."""
    return Texts.kind in {*model.card.towers} - {study.samples.inputs.kind}


def open_second(study: Study, model: Model) -> Second:
    samples, options, cache = study.samples, study.options, study.engine.cache
    given, classes = options.get("paired_model"), samples.targets.classes
    names, texts = list(dict.fromkeys(knowledge.paired_columns(options, samples.table))), None
    if not names or options.get("descriptions") is not None:
        texts = class_texts.as_samples(
            classes, class_texts.read_descriptions(options.get("descriptions"), classes), cache
        )
    paired = _paired(study, names) if names else None
    other = paired or texts
    assert other
    # The towers of one model are two ways into one space; the same tower twice is no second modality.
    own = given is None or (isinstance(given, str) and given == model.name)
    direct = own and other.inputs.kind in {*model.card.towers} - {samples.inputs.kind}
    if direct:
        second = model.tower(other)
    elif paired is None:
        second = class_texts.text_model(given, other, options, cache)
    else:
        second = _paired_model(study, paired, names)
    if paired is None:
        title = "the class names" if options.get("descriptions") is None else "the class descriptions"
        return Second(second, direct, samples.targets.y, None, texts, title)
    if texts and (paired.inputs.kind != texts.inputs.kind or not isinstance(second, Network)):
        raise InputError("--descriptions are text, and --paired is not. Pass one or the other.")
    usable = second.covers(paired, np.flatnonzero(~paired.inputs.unreadable()))
    items = np.full(len(samples), -1)
    keys = row_keys([second], paired.take(usable)) if isinstance(second, Columns) else paired.inputs.copy_keys()[usable]
    items[usable] = np.unique(keys, return_inverse=True)[1]
    title = f"`{names[0]}`" + f" and {len(names) - 1:,} more columns" * (len(names) > 1)
    return Second(second, direct, items, paired, texts, title)


def _paired(study: Study, names: list[str]) -> Samples:
    table = study.samples.table
    numbers = all(name in table.frame and (is_number(table.frame[name]) or _vectors(study, name)) for name in names)
    stored = str(study.options.get("paired_model")).startswith("embeddings:")
    if len(names) > 1 and not (numbers or stored):
        raise InputError(f"--paired takes one column, or several of numbers, not {listing(names)}.")
    kind = "table" if numbers or stored else recognise.kind_of(table, names[0]) or Texts.kind
    rest = [name for name in table.order if name not in names]
    options = {"input": names, "drop": rest, "kind": kind, "lenient": True}
    return load(table, options, study.engine.cache).take(study.samples.origin)


def _vectors(study: Study, name: str) -> bool:
    """Lists of numbers, also as a CSV holds them."""
    column = study.samples.table.frame[name]
    if recognise.kind_of(study.samples.table, name):
        return False
    written = column.dropna().head(20).astype(str).str.fullmatch(r"\[[-+\d\s.,eE]+\]")
    lists = (cell for cell in column.dropna().head(20) if isinstance(cell, list | tuple | np.ndarray))
    if any(isinstance(item, str) for cell in lists for item in cell):
        raise InputError(f"--paired {name} holds lists of texts. Keep one in each row, or join them into one.")
    return columns.holds_lists(column) or (len(written) > 0 and bool(written.all()))


def _paired_model(study: Study, paired: Samples, names: list[str]) -> Model:
    given = study.options.get("paired_model")
    if given is None and paired.inputs.kind == "table":
        model: Model = Columns(", ".join(names[:3]), names)
    else:
        model = class_texts.open_model(given or paired.inputs.default_model, study.options, study.engine.cache)
        model = Columns(model.name, own) if (own := model.columns(paired.table)) else model
    with class_texts.as_paired():
        model.attach(replace(paired, targets=study.samples.targets))
    if not model.card.layers:
        raise InputError(f"--paired-model {model.name} has no embeddings. Pass a network, or embeddings:NAME.")
    return model
