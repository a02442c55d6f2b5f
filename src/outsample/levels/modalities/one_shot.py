"""Whether a class's text improves the prototype that one example gives: for `cross-modal` and for `fit`."""

import numpy as np

from outsample.exhibits import number
from outsample.levels.check import about
from outsample.results import Result
from outsample.stats import classwise, episodes, intervals
from outsample.stats.halves import halves, with_copies
from outsample.stats.readout import unit
from outsample.study import Study

WAYS, QUERIES, EPISODES = 5, 15, 1000


def describe(
    study: Study, model: str, rows: np.ndarray, points: np.ndarray, guesses: np.ndarray, worth: float, result: Result
) -> None:
    """`points` embed these rows of unseen classes, and `guesses` has a centre for each class of the study."""
    samples = study.samples
    y, copies = np.unique(samples.targets.y[rows], return_inverse=True)[1], samples.inputs.copy_keys()[rows]
    half = halves(y, samples.units.take(rows), copies, study.seed)
    kept = np.flatnonzero(((np.bincount(y, half) > 0) & (np.bincount(y, ~half) > 0))[y])
    codes, y = np.unique(samples.targets.y[rows[kept]], return_inverse=True)
    if len(codes) < 2:
        return
    points, units = points[kept], with_copies(samples.units.take(rows[kept]), copies[kept])
    rng, ways = np.random.default_rng(study.seed), min(WAYS, len(codes))
    drawn = episodes.draw(y, half[kept], episodes.random_classes(len(codes), ways, EPISODES, rng), 1, QUERIES, rng)
    hits, figures = [], []
    for method, weight in (("prototypes", 0.0), ("prototypes-with-text", worth)):
        centres = unit(points + weight * guesses[codes][y]).astype(np.float32)
        pairs = zip(drawn.queries, drawn.support, strict=True)
        said = np.array([(points[queries] @ centres[support].T).argmax(axis=1) for queries, support in pairs])
        hits.append(said == drawn.truth)
        figures.append(episodes.accuracy(drawn, said, units))
        result.measure("one_shot_accuracy", figures[-1], len(y), model=model, method=method, ways=ways)
    # A name either suits its class or not, so it is classes that have to agree.
    true = np.take_along_axis(drawn.classes, drawn.truth, 1).ravel()
    gains = classwise.means((hits[1].astype(float) - hits[0]).reshape(-1, 1), np.unique(true, return_inverse=True)[1])
    spread = intervals.mean(gains[:, 0], intervals.Units(len(gains)))
    gain = intervals.Spread(figures[1].value - figures[0].value, spread.error, spread.units).estimate()
    result.measure("text_gain", gain, len(codes), model=model)
    result.measure("text_worth", worth, None, model=model)
    result.summary.append(
        f"{about(study, model)}With the classes' text, {ways}-way 1-shot accuracy on unseen classes goes from "
        f"{number(figures[0].value)} to {number(figures[1].value)}, a gain of {gain}."
    )
