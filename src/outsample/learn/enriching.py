"""The classes' names or descriptions as further examples, for a predictor's classes that have few."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from outsample.engine.views import Engine
from outsample.errors import InputError
from outsample.learn import class_texts
from outsample.learn.class_texts import Descriptions
from outsample.learn.recipes import Solver
from outsample.models.base import Model
from outsample.models.fitted import backbones
from outsample.models.fitted.adapter import Frozen
from outsample.models.fitted.saved import Backbone, Saved, Text
from outsample.models.resolve import named, resolve
from outsample.stats.moments import Moments
from outsample.stats.prototypes import FEWEST_CLASSES, Guesser, blended

FEW_ROWS = 10  # a class with more has little to gain


@dataclass(frozen=True)
class Reader:
    """A text model, and what is written of the classes."""

    engine: Engine
    model: Model
    spec: Any  # what the user passed for it in this process, if anything
    record: Backbone
    descriptions: Descriptions

    def vectors(self, classes: Sequence[str]) -> np.ndarray:
        texts = class_texts.as_samples(classes, self.descriptions, self.engine.cache)
        return class_texts.embedded(self.engine, self.model, texts)

    def guesses(self, saved: Saved, known: np.ndarray, classes: Sequence[str]) -> tuple[np.ndarray, float]:
        """The centres of these classes in the predictor's whitened space, and their worth, from its `known` ones."""
        guesser = self.guesser(saved, known)
        return guesser.weights(self.vectors(classes)) @ saved.readout.centres[known], guesser.worth

    def guesser(self, saved: Saved, known: np.ndarray) -> Guesser:
        require_classes(len(known))
        moments, matrix = saved.moments, saved.readout.whitening.matrix
        spare = moments.counts.sum() - len(moments.counts)
        within = np.sum((moments.within @ matrix) * matrix) / spare if spare >= 1 else 0.0
        return Guesser.of(self.vectors([saved.classes[place] for place in known]), saved.readout.centres[known], within)


def require_classes(count: int) -> None:
    if count < FEWEST_CLASSES:
        raise InputError(
            f"It takes {FEWEST_CLASSES} other classes to learn how text maps to the embedding, and the predictor has "
            f"{count}. Fit it on more, or pass --paired-model none."
        )


def reader(engine: Engine, options: Mapping[str, Any], classes: Sequence[str], earlier: Frozen | None) -> Reader | None:
    """None unless text is asked for now, or was when the earlier predictor was fitted."""
    given, kept = options["paired_model"], earlier.saved.text if earlier else None
    if given == "none" or (given is None and options["descriptions"] is None and kept is None):
        return None
    classes = [*classes, *(earlier.saved.classes if earlier else ())]
    descriptions = (kept.descriptions if kept else {}) | class_texts.read_descriptions(options["descriptions"], classes)
    texts = class_texts.as_samples(classes, descriptions, engine.cache)
    if earlier and kept and given is None and (given := earlier.given.get(kept.model.name)) is None:
        if kept.model.source is None:
            raise InputError("The predictor's text model was a Python object. Pass it again as paired_model, or none.")
        model = backbones.reopen(
            kept.model, None, None, {**options, "weights": None}, partial(resolve, cache=engine.cache)
        )
        model.attach(texts)
        return Reader(engine, model, None, kept.model, descriptions)
    model = class_texts.text_model(given, texts, options, engine.cache)
    (spec,) = named([given or texts.inputs.default_model]).values()
    model.name = model.name if isinstance(spec, str) else f"{model.name} (text)"  # apart from a backbone of its type
    return Reader(engine, model, spec, backbones.located(model, spec), descriptions)


def enriched(model: Frozen, text: Reader, rows: Mapping[str, int]) -> Frozen:
    """`rows` counts those that each class has just been fitted on, and the predictor keeps the count of the few.

    The moments stay as they were measured, so that they still add up.
    """
    saved = model.saved
    few = {name: count for name, count in rows.items() if count <= FEW_ROWS}
    few = {} if saved.recipe["head"] == "ensemble" else few  # its parts are not kept, so it cannot be solved again
    readout, moments = saved.readout, saved.moments
    if few:
        guesser, means = text.guesser(saved, np.arange(len(saved.classes))), moments.means
        places, counts = [saved.classes.index(name) for name in few], np.array(list(few.values()))
        means[places] = blended(
            counts[:, None] * means[places], counts, guesser.left_out[places] @ means, guesser.worth
        )
        sums = moments.counts[:, None] * means
        moved = Moments(moments.counts, sums, moments.within + sums.T @ means)
        solved = Solver(moved).readout(readout.projection, saved.recipe["shrinkage"], saved.recipe["head"])
        readout = replace(readout, whitening=solved.whitening, head=solved.head, centres=solved.centres)
    given = {**model.given, **({} if text.spec is None else {text.record.name: text.spec})}
    saved = replace(saved, readout=readout, text=Text(text.record, text.descriptions, few))
    return Frozen(model.name, saved, model.parts, given)
