"""`drift`: where a stream of rows began to change, in what, and what to do about it."""

from dataclasses import dataclass

import numpy as np

from outsample.engine.views import View
from outsample.exhibits import Curves, Estimate, Table, number
from outsample.learn import backtest, spaces
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.results import Result
from outsample.stats import two_sample
from outsample.stats.changes import FEWEST_BLOCKS, change_points
from outsample.stats.intervals import Spread, Units
from outsample.stats.scores import Predictions
from outsample.study import Study

NOTABLE_AUC = 0.6
NOTABLE_DROP = 0.05  # on the metric's scale, where 1 is the whole range
WINDOWS, SHORTEST_WINDOW, MOST_WINDOWS = 50, 50, 500
MOST_ROWS, MOST_REFERENCE_ROWS = 20_000, 2000
TESTS = 4  # inputs and errors, each along the stream and against the source


@dataclass(frozen=True)
class Stream:
    """Rows in time order, with the model's predictions for them."""

    view: View
    rows: np.ndarray
    predictions: Predictions
    edges: np.ndarray  # where each window starts, and where the last ends
    reference: np.ndarray  # rows of the source that its inputs should resemble

    def units(self, places: np.ndarray) -> Units:
        group = self.view.samples.group
        return Units(len(places), None if group is None else group[self.rows[places]], places)

    def labelled(self, start: int = 0, end: int | None = None) -> np.ndarray:
        return start + np.flatnonzero(self.view.samples.targets.labelled[self.rows[start:end]])

    def truth(self, places: np.ndarray) -> tuple[np.ndarray, Predictions]:
        return self.view.samples.targets.y[self.rows[places]], self.predictions.take(places)

    def row(self, place: int) -> int:
        return int(self.view.samples.origin[self.rows[place]])


@dataclass(frozen=True)
class Onset:
    place: int  # 0 where the stream is steady but was never like the source
    said: str


def needs(study: Study) -> str | None:
    if study.target is None and study.samples.time is None:
        return "Pass new rows in time order with `--target DATA`, or name the time column with `--time`."
    if reason := needs_scored_rows(study):
        return reason
    scored = [study.scoring(model).rows for model in study.models]
    if (len(study.target.samples) if study.target else min(map(len, scored))) < FEWEST_BLOCKS:
        return f"A stream needs {FEWEST_BLOCKS} rows or more. Pass more with `--target DATA`."
    if study.target is None and min(len(np.unique(study.samples.time[rows])) for rows in scored) < 5:  # type: ignore[index]
        return "The held-out rows span fewer than five moments. Pass later rows with `--target DATA`."
    return None


def run(study: Study) -> Result:
    result = Result("drift")
    for model in study.models:
        scoring = study.scoring(model)
        stream = _stream(study, scoring)
        inputs, distances = _in_inputs(study, scoring, stream)
        onsets = {"inputs": inputs, "errors": _in_errors(study, scoring, stream)}
        found = {signal: onset for signal, onset in onsets.items() if onset}
        _windows(study, scoring, stream, distances, found, result)
        _conclude(study, model.name, stream, found, _backtest(study, scoring, stream, result), result)
    whose = "the target" if study.target else "the held-out rows"
    order = "by time" if stream.view.samples.time is not None else "as given"
    result.notes.append(
        f"The stream is {whose}, ordered {order}; rows are counted from 0 in the order of the data. One test covers "
        "the whole stream, so more windows do not bring more false alarms."
    )
    return result


def _stream(study: Study, scoring: Scoring) -> Stream:
    if study.target:
        view, reference = study.target_view(scoring.view.model), scoring.rows
        rows = view.samples.everything
        predictions = scoring.predictors[0].predict(view, rows)
    else:
        view, rows, predictions = scoring.view, scoring.rows, scoring.predictions
        # A network embeds the rows that it was trained on unlike any others.
        trained = scoring.own is not None and bool(view.model.card.layers)
        reference = rows[:0] if trained else np.setdiff1d(scoring.pool, rows)
    if (time := view.samples.time) is not None:
        # Rows of one moment are often sorted by class or by site, which is no change over time.
        order = np.lexsort((np.random.default_rng(study.seed).random(len(rows)), time[rows]))
    elif study.target and len(study.target.files) > 1:
        order = np.lexsort((np.random.default_rng(study.seed).random(len(rows)), study.target.file))
        order = np.arange(len(rows)) if study.options.get("window") else order
    else:
        order = np.arange(len(rows))
    rows = rows[order]
    reference = study.sample(reference, MOST_REFERENCE_ROWS)
    return Stream(view, rows, predictions.take(order), _edges(study, rows), reference)


def _edges(study: Study, rows: np.ndarray) -> np.ndarray:
    size, count = study.options.get("window"), len(rows)
    if not size and study.target and len(study.target.files) > 1:
        starts = np.flatnonzero(np.diff(study.target.file[rows], prepend=-1))
        if len(starts) <= len(study.target.files):  # else the files overlap in time
            return np.append(starts, count)
    size = max(size or max(-(-count // WINDOWS), SHORTEST_WINDOW), -(-count // MOST_WINDOWS))
    return np.append(np.arange(0, count, size), count)


def _in_inputs(study: Study, scoring: Scoring, stream: Stream) -> tuple[Onset | None, np.ndarray]:
    """The first notable change in the inputs, and how far each window is from the source."""
    places, seed = study.sample(np.arange(len(stream.rows)), MOST_ROWS), study.seed
    reference = stream.reference if len(stream.reference) else stream.rows[: stream.edges[1]]
    points = spaces.of_inputs([(scoring.view, reference), (stream.view, stream.rows[places])])
    if not points[0].shape[1]:  # stored predictions, and no inputs beside them
        said = scoring.predictors[0].predict(scoring.view, reference), stream.predictions.take(places)
        points = [spaces.of_outputs(part, study.rule.task, study.rule.classes) for part in said]
    known, features = np.split(two_sample.kernel_features(np.vstack(points), seed), [len(reference)])
    windows = np.split(features, np.searchsorted(places, stream.edges[1:-1]))
    distances = np.array([two_sample.mean_distance(known, window) for window in windows])

    cuts = change_points(features, study.alpha / TESTS, seed)
    for start, end in zip(cuts, [*cuts[1:], len(places)], strict=False):
        sides = Units(start), Units(end - start)
        auc = two_sample.separate(features[:end], *sides, seed).auc
        # A stretch too short to fit a classifier on has passed the test only by being far out.
        if not auc.value <= NOTABLE_AUC:
            size = f" (AUC {number(auc.value)}, where 0.5 is chance)" if np.isfinite(auc.value) else ""
            return Onset(int(places[start]), f"the inputs can be told from earlier ones{size}"), distances
    if len(stream.reference):
        units = study.samples.units.take(reference), stream.view.samples.units.take(stream.rows[places])
        auc = two_sample.separate(np.vstack([known, features]), *units, seed).auc
        if auc.value > NOTABLE_AUC and auc.above(0.5, study.alpha / TESTS):
            said_of = f"the inputs can be told from the source's (AUC {number(auc.value)}, where 0.5 is chance)"
            return Onset(0, said_of), distances
    return None, distances


def _in_errors(study: Study, scoring: Scoring, stream: Stream) -> Onset | None:
    """The first stretch that scores notably worse than the rows before it."""
    scorer, places = study.scorer, study.sample(stream.labelled(), 10 * MOST_ROWS)
    if len(places) < FEWEST_BLOCKS:
        return None
    least = NOTABLE_DROP * scorer.scale(scoring.y)
    cuts = change_points(_losses(study, *stream.truth(places)), study.alpha / TESTS, study.seed)
    for start, end in zip(cuts, [*cuts[1:], len(places)], strict=False):
        before, after = scorer(*stream.truth(places[:start])), scorer(*stream.truth(places[start:end]))
        if scorer.sign * (before - after) > least:
            return Onset(int(places[start]), f"{scorer.title} goes from {number(before)} to {number(after)}")
    if study.target:
        held_out = scorer.spread(scoring.y, scoring.predictions, scoring.units)
        now = scorer.spread(*stream.truth(places), stream.view.samples.units.take(stream.rows[places]))
        drop: Spread = held_out - now if scorer.sign > 0 else now - held_out
        if drop.value > least and drop.above(0, study.alpha / TESTS):
            return Onset(0, f"{scorer.title} is {number(now.value)}, against {number(held_out.value)} held out")
    return None


def _losses(study: Study, y: np.ndarray, predictions: Predictions) -> np.ndarray:
    if study.rule.task == "regression":
        errors = np.abs(y - predictions.predicted)
        return np.minimum(errors, np.quantile(errors, 0.99))
    wrong = (y != predictions.predicted).astype(float)
    if study.rule.task == "multilabel":
        return wrong.mean(axis=1)
    # Every other metric minds a rare class more than its rows are many.
    return wrong if study.scorer.name == "accuracy" else wrong / np.sqrt(np.bincount(y)[y])


def _windows(
    study: Study, scoring: Scoring, stream: Stream, distances: np.ndarray, found: dict[str, Onset], result: Result
) -> None:
    scorer, name, starts = study.scorer, scoring.view.model.name, stream.edges[:-1]
    scores = []
    for window, (start, end) in enumerate(zip(starts, stream.edges[1:], strict=True)):
        places = stream.labelled(start, end)
        scores.append(Estimate(scorer(*stream.truth(places))))
        result.measure(scorer.name, scores[-1], len(places), model=name, window=window)
        result.measure("drift_distance", distances[window], end - start, model=name, window=window)
    curves = [
        ("How far the inputs are from the source", "distance", [Estimate(float(value)) for value in distances], []),
        (f"{scorer.heading} over time", scorer.title, scores, [("held out", scorer(scoring.y, scoring.predictions))]),
    ]
    for signal, (title, axis, values, references) in zip(("inputs", "errors"), curves, strict=True):
        shown = np.flatnonzero(np.isfinite([value.value for value in values]))
        if len(shown) > 1:
            place = found[signal].place if signal in found else 0
            marks = [("change", max(int(np.searchsorted(starts[shown], place, "right")) - 1, 0))] if place else []
            series = [(axis, [values[window] for window in shown])]
            x = starts[shown].tolist()
            result.exhibits.append(Curves(about(study, name) + title, "rows so far", axis, x, series, references, marks))


def _backtest(study: Study, scoring: Scoring, stream: Stream, result: Result) -> str:
    """Each policy's score on the stream, and the advice that follows."""
    scorer, name = study.scorer, scoring.view.model.name
    places, policies = backtest.replay(scoring, scorer, study.rule, stream.view, stream.rows, stream.predictions, study.seed)
    if len(policies) < 2:
        return "Label some recent rows to learn whether it costs anything, and what would help."
    y, units, rows = stream.truth(places)[0], stream.units(places), []
    gains = {policy: scorer.advantage(y, said, policies["never"], units) for policy, said in policies.items()}
    for policy, said in policies.items():
        score = scorer.estimate(y, said, units)
        gain = None if policy == "never" else gains[policy].estimate()
        result.measure(f"{scorer.name}_backtest", score, len(y), model=name, method=policy)
        if np.isfinite(score.value):
            rows.append([backtest.TITLES[policy].capitalize(), score, gain])
    caption = (
        "Each stretch is scored with only the labels that had arrived before it. The refitted policies use a fresh "
        f"{'linear probe' if scoring.view.model.card.layers else 'copy of the estimator'} on at most "
        f"{backtest.MOST_ROWS:,} rows."
    )
    result.exhibits.append(
        Table(f"{about(study, name)}What would have helped", ["Policy", scorer.heading, "Gain"], rows, caption)  # type: ignore[arg-type]
    )
    least = 0.01 * scorer.scale(y)
    # The policies are in order of cost, and a dearer one has to do clearly better.
    best = "never"
    for policy, gain in gains.items():
        if gain.value > gains[best].value + least and gain.above(0, 0.1):
            best = policy
    if best == "never":
        return "In a backtest, no policy did clearly better than leaving the model as it is."
    return f"In a backtest it was best to {backtest.TITLES[best]}, which gained {number(gains[best].value)}."


def _conclude(study: Study, name: str, stream: Stream, found: dict[str, Onset], advice: str, result: Result) -> None:
    count, opening = len(stream.rows), about(study, name)
    if not found:
        what = "inputs or the errors" if len(stream.labelled()) >= FEWEST_BLOCKS else "inputs"
        result.summary.append(f"{opening}No drift is seen in the {what} over {count:,} rows.")
        return
    for signal, onset in found.items():
        result.measure("drift_start", stream.row(onset.place), count, model=name, signal=signal)
    # A change within the stream is the news, even if the stream never matched the source.
    first = min((onset.place for onset in found.values() if onset.place), default=0)
    result.measure("drift_start", stream.row(first), count, model=name)
    result.measure("drift_window", np.searchsorted(stream.edges, first, "right") - 1, count, model=name)
    parts = [f"from {_place(stream, onset.place)}, {onset.said}" for onset in found.values()]
    steady = "errors" not in found and len(stream.labelled(first)) >= FEWEST_BLOCKS
    message = f"For {name}, {'; '.join(parts)}. {'The errors have not clearly grown. ' * steady}{advice}"
    result.find("drift", "warning", message, model=name)
    result.summary.append(f"{opening}The {' and the '.join(found)} drift from {_place(stream, first)}. {advice}")


def _place(stream: Stream, place: int) -> str:
    return f"row {stream.row(place):,}" if place else "the start"


CHECK = Check("drift", "domains", needs, run)
