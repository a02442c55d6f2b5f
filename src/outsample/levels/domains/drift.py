"""`drift`: where a stream of rows began to change, in what, and what to do about it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from outsample.engine.views import View
from outsample.exhibits import Cell, Curves, Estimate, Table, number
from outsample.learn import backtest, spaces
from outsample.learn.scoring import Scoring
from outsample.levels.check import Check, about, needs_scored_rows
from outsample.levels.on_target import on_target
from outsample.results import Result
from outsample.stats import two_sample
from outsample.stats.changes import FEWEST_BLOCKS, change_points, rise
from outsample.stats.intervals import Spread, Units
from outsample.stats.scores import Predictions
from outsample.study import Study

NOTABLE_AUC = 0.6
NOTABLE_DROP = 0.05  # on the metric's scale, where 1 is the whole range
WINDOWS, SHORTEST_WINDOW, MOST_WINDOWS = 50, 50, 500
MOST_ROWS, MOST_REFERENCE_ROWS = 20_000, 2000
PLACING_ALPHA = 0.02  # where the alarm is raised anyway, and only its place is in question
IN_RUNS = 0.3  # Cohen's kappa between the classes of neighbouring rows
CLEAR_STEP = 0.9  # the chance that a later row is further from the source than an earlier one
TESTS = 4  # inputs and errors, each along the stream and against the source


@dataclass(frozen=True)
class Stream:
    """Rows in time order, with the model's predictions for them."""

    view: View
    rows: np.ndarray
    moment: np.ndarray  # rows that share one are shuffled
    predictions: Predictions
    edges: np.ndarray  # where each window starts, and where the last ends
    reference: np.ndarray  # rows of the source that its inputs should resemble
    declared: bool  # the user has said that the order is that of time

    def units(self, places: np.ndarray) -> Units:
        group = self.view.samples.group
        return Units(len(places), None if group is None else group[self.rows[places]], places)

    def labelled(self, start: int = 0, end: int | None = None) -> np.ndarray:
        return start + np.flatnonzero(self.view.samples.targets.labelled[self.rows[start:end]])

    def truth(self, places: np.ndarray) -> tuple[np.ndarray, Predictions]:
        return self.view.samples.targets.y[self.rows[places]], self.predictions.take(places)

    @property
    def in_runs(self) -> bool:
        """Whether the rows come class by class, so that the plainest changes are from one class to the next."""
        targets = self.view.samples.targets
        if targets.task != "classification":
            return False
        classes = np.where(targets.labelled[self.rows], targets.y[self.rows], self.predictions.predicted)
        chance = np.square(np.bincount(classes) / len(classes)).sum()
        return bool(np.mean(classes[1:] == classes[:-1]) - chance > IN_RUNS * (1 - chance))

    def snapped(self, place: int) -> int:
        """The nearest place at which a moment begins."""
        starts = np.flatnonzero(self.moment[1:] != self.moment[:-1]) + 1
        return int(starts[np.abs(starts - place).argmin()]) if len(starts) else 0

    def row(self, place: int) -> int:
        """In the data, the first row of this place's moment."""
        return int(self.view.samples.origin[self.rows[self.moment == self.moment[place]]].min())


@dataclass(frozen=True)
class Onset:
    place: int  # 0 where the stream is steady but was never like the source
    said: str
    differs: bool  # the stream as a whole differs from the source, which no order of its rows can explain


def needs(study: Study) -> str | None:
    if study.target is None and study.samples.time is None:
        return "Pass `--target DATA` in time order, or `--time COLUMN`."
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
        onsets = {"inputs": inputs, "errors": _in_errors(study, scoring, stream, inputs)}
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
        view, predictions = on_target(study, scoring)
        # A random split leaves the training rows as good a reference, and there are more of them.
        whole = scoring.invented and scoring.own is None and study.samples.time is None
        rows, reference = view.samples.everything, scoring.pool if whole else scoring.rows
    else:
        view, rows, predictions = scoring.view, scoring.rows, scoring.predictions
        # A network embeds the rows that it was trained on unlike any others.
        trained = scoring.own is not None and bool(view.model.card.layers)
        reference = rows[:0] if trained else np.setdiff1d(scoring.pool, rows)
    order, moment = np.arange(len(rows)), _moments(study, view, rows)
    if moment is not None:
        # Rows of one moment are often sorted by class or by site, which is no change over time.
        order = np.lexsort((np.random.default_rng(study.seed).random(len(rows)), moment))
    moment, rows = order if moment is None else moment[order], rows[order]
    declared = view.samples.time is not None or bool(study.options.get("window")) or _is_glob(study)
    reference = study.sample(reference, MOST_REFERENCE_ROWS)
    return Stream(view, rows, moment, predictions.take(order), _edges(study, rows), reference, declared)


def _is_glob(study: Study) -> bool:
    return study.target is not None and len(study.target.files) > 1


def _moments(study: Study, view: View, rows: np.ndarray) -> np.ndarray | None:
    """What orders the rows, or None if their own order does."""
    if view.samples.time is not None:
        return view.samples.time[rows]
    assert study.target
    targets = view.samples.targets
    y = targets.y[targets.labelled]
    by_class = targets.task == "classification" and 1 < np.count_nonzero(np.diff(y)) + 1 == len(np.unique(y))
    return study.target.file if by_class or (_is_glob(study) and not study.options.get("window")) else None


def _edges(study: Study, rows: np.ndarray) -> np.ndarray:
    size, count = study.options.get("window"), len(rows)
    if not size and study.target and _is_glob(study):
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

    whole, moved = Spread(np.nan), np.zeros(len(places))
    if len(stream.reference):
        units = study.samples.units.take(reference), stream.view.samples.units.take(stream.rows[places])
        test = two_sample.separate(np.vstack([known, features]), *units, seed)
        whole, moved = test.auc, test.moved
    differs = whole.above(0.5, study.alpha / TESTS)
    notable = differs and whole.value > NOTABLE_AUC

    def apart(first: np.ndarray, second: np.ndarray) -> float:
        return two_sample.separate(np.vstack([first, second]), Units(len(first)), Units(len(second)), seed).auc.value

    # What tells the stream from the source is much the same for every class, and so passes over their boundaries.
    if differs and stream.in_runs:
        start = rise(moved)
        step = two_sample.placements(moved[start:], moved[:start]).mean()
        if step > CLEAR_STEP or apart(known, features[:start]) <= NOTABLE_AUC < apart(known, features[start:]):
            auc = apart(features[:start], features[start:])
            if auc > NOTABLE_AUC:
                return Onset(stream.snapped(places[start]), _told("earlier ones", auc), True), distances
    alpha = PLACING_ALPHA if notable else study.alpha / TESTS
    for start, end in pairwise([*change_points(features, alpha, seed), len(places)]):
        auc = apart(features[:start], features[start:end])
        # A stretch too short to fit a classifier on has passed the test only by being far out.
        if not auc <= NOTABLE_AUC:
            return Onset(stream.snapped(places[start]), _told("earlier ones", auc), differs), distances
    return Onset(0, _told("the source's", whole.value), True) if notable else None, distances


def _told(others: str, auc: float) -> str:
    size = f" (AUC {number(auc)}, where 0.5 is chance)" if np.isfinite(auc) else ""
    return f"the inputs can be told from {others}{size}"


def _in_errors(study: Study, scoring: Scoring, stream: Stream, inputs: Onset | None) -> Onset | None:
    """The first stretch that scores notably worse than the rows before it."""
    scorer, places = study.scorer, study.sample(stream.labelled(), 10 * MOST_ROWS)
    if len(places) < FEWEST_BLOCKS:
        return None
    least, drop = NOTABLE_DROP * scorer.scale(scoring.y), Spread(np.nan)
    if study.target:
        held_out = scorer.spread(scoring.y, scoring.predictions, scoring.units)
        now = scorer.spread(*stream.truth(places), stream.view.samples.units.take(stream.rows[places]))
        drop = held_out - now if scorer.sign > 0 else now - held_out
    differs = drop.above(0, study.alpha / TESTS)
    cuts = change_points(_losses(study, *stream.truth(places)), study.alpha / TESTS, study.seed)
    stretches = list(pairwise([*cuts, len(places)]))
    # The inputs place a change better than errors that are few, or that vary from one class to the next.
    start = int(np.searchsorted(places, inputs.place)) if inputs else 0
    if 0 < start < len(places) and (stream.in_runs if cuts else differs):
        stretches.insert(0, (start, len(places)))
    for start, end in stretches:
        before, after = scorer(*stream.truth(places[:start])), scorer(*stream.truth(places[start:end]))
        if scorer.sign * (before - after) > least:
            said = f"{scorer.title} goes from {number(before)} to {number(after)}"
            return Onset(stream.snapped(places[start]), said, differs)
    if differs and drop.value > least:
        return Onset(0, f"{scorer.title} is {number(now.value)}, against {number(held_out.value)} held out", True)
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
        (
            "How far the inputs are from the source",
            "distance",
            [Estimate(float(value)) for value in distances],
            [("as the source", 0.0)],
        ),
        (f"{scorer.heading} over time", scorer.title, scores, [("held out", scorer(scoring.y, scoring.predictions))]),
    ]
    for signal, (title, axis, values, references) in zip(("inputs", "errors"), curves, strict=True):
        shown = np.flatnonzero(np.isfinite([value.value for value in values]))
        if len(shown) > 1:
            place = found[signal].place if signal in found else 0
            marks = [("change", max(int(np.searchsorted(starts[shown], place, "right")) - 1, 0))] if place else []
            series = [(axis, [values[window] for window in shown])]
            x = starts[shown].tolist()
            result.exhibits.append(
                Curves(about(study, name) + title, "rows so far", axis, x, series, references, marks)
            )


def _backtest(study: Study, scoring: Scoring, stream: Stream, result: Result) -> str:
    """Each policy's score on the stream, and the advice that follows."""
    scorer, name = study.scorer, scoring.view.model.name
    places, policies = backtest.replay(
        scoring, scorer, study.rule, stream.view, stream.rows, stream.predictions, study.seed
    )
    if len(policies) == 1:
        return "This model cannot be refitted or rethresholded here, so no remedy was backtested."
    if not policies:
        return "Label some recent rows to learn whether it costs anything, and what would help."
    y, units, rows = stream.truth(places)[0], stream.units(places), list[list[Cell]]()
    gains = {policy: scorer.advantage(y, said, policies["never"], units) for policy, said in policies.items()}
    for policy, said in policies.items():
        score = scorer.estimate(y, said, units)
        lead = None if policy == "never" else gains[policy].estimate()
        result.measure(f"{scorer.name}_backtest", score, len(y), model=name, method=policy)
        if np.isfinite(score.value):
            rows.append([backtest.TITLES[policy].capitalize(), score, lead])
    caption = (
        "Each stretch is scored with only the labels that had arrived before it. The refitted policies use a fresh "
        f"{'linear probe' if scoring.view.model.card.layers else 'copy of the estimator'} on at most "
        f"{backtest.MOST_ROWS:,} rows."
    )
    result.exhibits.append(
        Table(f"{about(study, name)}What would have helped", ["Policy", scorer.heading, "Gain"], rows, caption)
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
    result.measure("drift_window", int(np.searchsorted(stream.edges, first, "right")) - 1, count, model=name)
    parts = [f"from {_place(stream, onset.place)}, {onset.said}" for onset in found.values()]
    steady = "errors" not in found and len(stream.labelled(first)) >= FEWEST_BLOCKS
    message = f"For {name}, {'; '.join(parts)}. {'The errors have not clearly grown. ' * steady}{advice}"
    sure = stream.declared or any(onset.differs for onset in found.values())
    if first and not stream.declared:
        message += " The rows may merely be sorted: if their order is that of time, say so with `--window N`."
    result.find("drift", "warning" if sure else "info", message, model=name)
    signals = [signal for signal, onset in found.items() if onset.place or not first]
    when = f"in the {' and the '.join(signals)} from {_place(stream, first)}"
    result.summary.append(f"{opening}There is drift {when}.{' The rows may merely be sorted.' * (not sure)}")


def _place(stream: Stream, place: int) -> str:
    return f"row {stream.row(place):,}" if place else "the start"


CHECK = Check("drift", "domains", needs, run)
