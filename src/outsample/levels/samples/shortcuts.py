"""`shortcuts`: whether the label can be told from what should not matter."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from outsample.data.features import as_numbers
from outsample.data.splits import TRAIN
from outsample.exhibits import Intervals, Table, number
from outsample.levels.check import Check
from outsample.levels.samples.telltales import FEWEST_IN_CLASS, MOST_ROWS, balanced_sample, trial_folds
from outsample.results import Result
from outsample.stats import telling
from outsample.stats.scorer import Scorer
from outsample.stats.scores import Predictions
from outsample.study import Study

MILD = 0.6  # the AUC, for one class against the rest, from which an association is mentioned
THIRDS = ("the lowest third of the target", "the middle third of the target", "the highest third of the target")
FEW_COLUMNS = 3  # one tree does for these


class Source(NamedTuple):
    title: str
    fix: str = "Prepare every class in the same way."
    serious: float = 0.75  # the AUC from which it is a warning


# Shape, surroundings and gaps in a record go with the class by nature, so it takes more of them to warn.
SOURCES = {
    "size": Source("image size", "Bring all images to one size in the same way, from originals if you can.", 0.8),
    "format": Source("file format", "Save every class in the same way, from originals if you can."),
    "compression": Source("JPEG quality", "Save every class in the same way, from originals if you can."),
    "colour_mode": Source("colour mode", "Convert all images to grey, or collect every class in colour."),
    "border": Source("border colour", "Crop frames and marks away, or vary the backgrounds.", 0.98),
    "items": Source("the number of items", "If it comes of how the sets were collected, sample them alike.", 0.98),
    "nodes": Source("the number of nodes", "If it comes of how the graphs were collected, sample them alike.", 0.98),
    "missing": Source("which values are missing", "Check that the gaps do not arise after the label is known.", 0.95),
    "length": Source("length", "Cut every class to like lengths, unless length will tell in use too.", 0.92),
    "typography": Source("case and spacing", "Clean every class's texts in the same way.", 0.9),
    "tokens": Source("tags and boilerplate", "Strip them, unless they will be there, and true, in use too."),
    "sample_rate": Source("sample rate", "Bring all recordings down to the lowest rate."),
    "channels": Source("the number of channels", "Record every class in the same way."),
    "bandwidth": Source("bandwidth", "Filter all recordings down to the narrowest band.", 0.9),
    "loudness": Source("loudness", "Bring all recordings to one level, unless it will tell in use too.", 0.92),
    "noise_floor": Source("background noise", "Record every class with the same equipment and rooms.", 0.95),
    "padding": Source("silence at the ends", "Trim every recording in the same way.", 0.92),
    "domain": Source("the domain", "Collect every class from every domain, or compare classes within one."),
}


class Problem(NamedTuple):
    rows: np.ndarray
    y: np.ndarray  # classes from 0, or a row of booleans
    names: list[str]


def _problem(study: Study) -> Problem:
    """A sample of the seen classes, without those too small to judge. Numbers are cut into thirds."""
    targets, rows = study.samples.targets, study.rows_of(study.seen)
    # A test set may be built to break the very link that the training rows teach.
    if 2 * len(training := rows[study.samples.split[rows] == TRAIN]) >= len(rows):
        rows = training
    y, names = targets.y, [repr(name) for name in targets.classes]
    if targets.task == "multilabel":
        rows = study.sample(rows, 2 * MOST_ROWS)
        counts = y[rows].sum(axis=0)
        kept = np.flatnonzero(np.minimum(counts, len(rows) - counts) >= FEWEST_IN_CLASS)
        return Problem(rows, y[rows][:, kept], [names[label] for label in kept])
    if targets.task == "regression":
        y, names = np.searchsorted(np.quantile(y, [1 / 3, 2 / 3]), y), list(THIRDS)
    rows = balanced_sample(y[rows], rows, study.seed)
    kept, codes = np.unique(y[rows], return_inverse=True)
    return Problem(rows, codes, [names[code] for code in kept] if len(kept) > 1 else [])


def needs(study: Study) -> str | None:
    if study.samples.domain is None and not study.samples.inputs.traits():
        return "This table has no missing values and no domain. Name the column of sources with `--domain`."
    if not _problem(study).names:
        return f"Give at least two seen classes with {FEWEST_IN_CLASS} rows each."
    return None


def run(study: Study) -> Result:
    result, samples, (rows, y, names) = Result("shortcuts"), study.samples, _problem(study)
    traits = samples.inputs.traits()
    if samples.domain is not None:
        traits["domain"] = pd.DataFrame({"domain": samples.domain})
    (folds, clusters), flags = trial_folds(study, rows), telling.indicators(y)
    errors = telling.auc_errors(flags, clusters)
    critical = -special.ndtri(study.alpha / len(traits) / len(names))
    scorer = Scorer("balanced_accuracy", "multilabel" if y.ndim > 1 else "classification")
    chance = 0.5 if y.ndim > 1 else 1 / len(names)
    result.measure("shortcut_accuracy_baseline", chance, len(rows))

    bars, table, told = [], list[list](), dict[str, list[str]](warning=[], info=[])
    for key, frame in traits.items():
        source = SOURCES.get(key, Source(key.replace("_", " ")))
        x = np.column_stack([as_numbers(column) for _, column in frame.take(rows).items()])
        if (x == x[0]).all():
            result.measure("shortcut_accuracy", chance, len(rows), source=key)
            table.append([source.title, chance, "the same in every row", None])
            continue
        scores = telling.out_of_fold(x, y, folds, study.seed, telling.TREES if x.shape[1] > FEW_COLUMNS else 1)
        said = scores > flags.mean(axis=0) if y.ndim > 1 else scores.argmax(axis=1)
        accuracy = scorer.estimate(y, Predictions(said), samples.units.take(rows))
        result.measure("shortcut_accuracy", accuracy, len(rows), source=key)
        bars.append((source.title, accuracy))

        # One class of many that stands apart barely moves the accuracy, so each is judged against the rest.
        aucs = telling.aucs(flags, scores)
        sure = (aucs - 0.5 > critical * errors) & (aucs >= MILD)
        top = int(np.argmax(aucs + sure))
        table.append([source.title, accuracy, names[top], float(aucs[top])])
        if not sure[top]:
            continue
        serious = aucs[top] >= source.serious
        told["warning" if serious else "info"].append(source.title)
        advice = (
            f"A model can score well on this without learning the task. {source.fix}"
            if serious
            else "An association of this size is often natural."
        )
        message = (
            f"From {source.title} alone, {names[top]} can be told from the rest with AUC {number(aucs[top])}; over "
            f"all, balanced accuracy is {number(accuracy.value)} where chance gives {number(chance)}. {advice}"
        )
        signs = _signs(frame.take(rows), flags[:, top] > 0)
        result.find("shortcut", "warning" if serious else "info", message, examples=signs, source=key)

    if told["warning"]:
        result.summary.append(f"The label can be told from {_series(told['warning'], 'and')}.")
    elif told["info"]:
        result.summary.append(f"The label goes with {_series(told['info'], 'and')}, but is not given away.")
    else:
        result.summary.append(f"There is no sign of the label in {_series([row[0] for row in table], 'or')}.")
    if bars:
        result.exhibits.append(
            Intervals("The label from one property", "balanced accuracy", bars, [("chance", chance)])
        )
    columns = ["Property", "Balanced accuracy", "Easiest to tell from the rest", "Its AUC"]
    result.exhibits.append(Table("What each property gives away", columns, table))
    result.notes.append(
        f"Decision trees are given one property at a time, and scored out of fold on {len(rows):,} rows. This shows "
        "what the data allows, not what the model does."
    )
    return result


def _signs(frame: pd.DataFrame, inside: np.ndarray) -> list[str]:
    """Of a source that is all flags, such as tokens, those that most set these rows apart."""
    if not (frame.dtypes == np.bool_).all():
        return []
    gaps = (frame[inside].mean() - frame[~inside].mean()).abs().nlargest(3)
    return [str(name) for name in gaps.index[gaps >= gaps.max() / 2]]


def _series(words: list[str], last: str) -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


CHECK = Check("shortcuts", "samples", needs, run)
