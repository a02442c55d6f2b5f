"""What adding classes to a predictor won, and what it cost the old ones."""

import numpy as np

from outsample.data.samples import Samples
from outsample.errors import listing
from outsample.exhibits import Estimate, Intervals, number
from outsample.learn import answers
from outsample.learn.making import codes_in
from outsample.models.fitted.adapter import Frozen
from outsample.results import Result
from outsample.stats import intervals
from outsample.stats.intervals import Units
from outsample.study import Study


def describe(study: Study, old: Frozen, new: Frozen, samples: Samples, rows: np.ndarray, result: Result) -> None:
    added, name = new.saved.classes[len(old.saved.classes) :], new.name
    result.measure("classes_added", len(added), None, model=name)
    what = f"Added {listing(added)}" if added else "Added rows to classes that it knew"
    result.summary.append(f"{what}, without the old data. It now has {len(new.saved.classes):,} classes.")
    bars: list[tuple[str, Estimate]] = []
    if len(rows):
        y = codes_in(new.saved.classes, samples)[samples.targets.y[rows]]
        score = intervals.share(answers.of_predictor(study.view(new), rows).predicted == y, samples.units.take(rows))
        result.measure("accuracy", score, len(rows), model=name)
        result.summary.append(f"Accuracy on held-out new rows, among all the classes, is {score}.")
        bars.append(("new rows", score))
    z, y = old.saved.calibration
    if len(y):
        was, now = (model.saved.readout.scores(z).argmax(axis=1) == y for model in (old, new))
        before, after = (intervals.share(right, Units(len(y))) for right in (was, now))
        lost = intervals.mean(was.astype(float) - now, Units(len(y))).estimate()
        for metric, figure in (("accuracy_old", after), ("accuracy_old_before", before), ("forgetting", lost)):
            result.measure(metric, figure, len(y), model=name)
        result.summary.append(f"On the old calibration rows it is {after}, and was {number(before.value)}.")
        bars += [("old rows, before", before), ("old rows, after", after)]
    if bars:
        result.exhibits.append(Intervals("Old and new classes", "accuracy", bars))
    result.notes.append(
        "The head is the one that this recipe would give on all the rows at once. What the old classes lose is to "
        "their new rivals. The recipe, the projection and the scale of the confidence are the earlier predictor's."
    )
