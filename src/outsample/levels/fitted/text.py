"""What the classes' text did for a predictor, and what it would do for new classes with one example each."""

import numpy as np

from outsample.data.samples import Samples
from outsample.errors import listing
from outsample.learn.enriching import Reader
from outsample.learn.making import codes_in
from outsample.levels.fresh import of_each_class
from outsample.levels.modalities import one_shot
from outsample.models.fitted.adapter import Frozen
from outsample.results import Result
from outsample.study import Study

ROWS_OF_CLASS = 100


def describe(study: Study, model: Frozen, text: Reader, samples: Samples, result: Result) -> None:
    saved, view = model.saved, study.view(model)
    assert saved.text
    result.measure("classes_enriched", len(saved.text.rows), None, model=model.name)
    moved = f"It has moved the centres of {listing(saved.text.rows)}, which have few rows. " * bool(saved.text.rows)
    result.notes.append(
        f"The classes' text is embedded by {text.model.name}. {moved}`predict --examples` will use it for new classes."
    )
    unseen = np.flatnonzero(codes_in(saved.classes, samples)[samples.targets.y] < 0)
    if len(rows := of_each_class(study, unseen, ROWS_OF_CLASS)):
        guesses, worth = text.guesses(saved, np.arange(len(saved.classes)), samples.targets.classes)
        points = saved.readout.whitening(view.projected(rows))  # type: ignore[attr-defined]
        one_shot.describe(study, model.name, rows, points, guesses, worth, result)
