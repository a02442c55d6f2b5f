"""The classes' names or descriptions, and the model that embeds them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.cache import Cache
from outsample.data import knowledge
from outsample.data.knowledge import loose
from outsample.data.load import load
from outsample.data.samples import Samples
from outsample.engine.views import Engine
from outsample.errors import InputError, listing
from outsample.models.base import Model, Network
from outsample.models.resolve import resolve
from outsample.stats import classwise
from outsample.stats.readout import unit

Descriptions = dict[str, list[str]]  # by a class's loose name


def read_descriptions(given: Any, classes: Sequence[str]) -> Descriptions:
    """A class may have several rows. Those of other classes, and so a header, do no harm."""
    found: Descriptions = {}
    for place, row in [] if given is None else knowledge.records(given, "--descriptions"):
        if len(row) != 2 or not row[0]:
            raise InputError(f"{place} must hold a class and its description. Quote a description that has commas.")
        if row[1]:
            found.setdefault(loose(row[0]), []).append(row[1])
    if given is not None and not any(loose(name) in found for name in classes):
        raise InputError(f"--descriptions names none of the classes {listing(classes)}. Put them in its first column.")
    return found


def as_samples(classes: Sequence[str], descriptions: Descriptions, cache: Cache) -> Samples:
    """A row for each text, whose `group` is its class's place. With no description, the name is read as words."""
    texts = [descriptions.get(loose(name), [_words(name)]) for name in classes]
    samples = load(pd.DataFrame({"text": [text for some in texts for text in some]}), {"input": "text"}, cache)
    return replace(samples, group=np.repeat(np.arange(len(texts)), [len(some) for some in texts]))


def _words(name: str) -> str:
    """Without ImageNet's ids, or the numbers that order folders as in `012.Yellow_Warbler`."""
    bare = re.sub(r"^(n\d{8}|\d+(?=\.\D))[\s._-]*", "", name)
    return " ".join(bare.replace("_", " ").split()) or name


@contextmanager
def as_paired() -> Iterator[None]:
    """A model's refusals are worded for the main one, and would send the user to the wrong options."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"--input\b", "--paired", re.sub(r"--model\b", "--paired-model", str(error)))
        raise InputError(message) from error


def open_model(given: Any, options: Mapping[str, Any], cache: Cache) -> Model:
    """Of the verb's options, those that describe the main model are not for this one."""
    shared = {name: options.get(name) for name in ("device", "trust_pickle", "trust_remote_code")}
    with as_paired():
        (model,) = resolve([given], shared, cache)
    return model


def text_model(given: Any, texts: Samples, options: Mapping[str, Any], cache: Cache) -> Model:
    model = open_model(texts.inputs.default_model if given is None else given, options, cache)
    if not isinstance(model, Network):
        raise InputError(f"Class names and descriptions need a text network as --paired-model, not {model.name}.")
    with as_paired():
        model.attach(texts)
    return model


def embedded(engine: Engine, model: Model, texts: Samples) -> np.ndarray:
    """A row for each class: the mean direction of its texts."""
    assert texts.group is not None
    view = engine.view(model, texts)
    view.precision = "float32"  # they are few, and a class's vector must not depend on which others there are
    return unit(classwise.means(unit(view.embeddings(model.card.layers[-1], texts.everything)), texts.group))
