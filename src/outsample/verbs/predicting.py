"""Running `predict`."""

import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.cache import Cache
from outsample.data import columns, rule_syntax
from outsample.data.load import load
from outsample.data.rules import Rules
from outsample.data.samples import Samples
from outsample.data.screen import require_labels, screen, unreadable_rows
from outsample.data.sources import open_source
from outsample.data.targets import Targets
from outsample.engine.composed import Bank
from outsample.engine.views import Engine, View
from outsample.errors import InputError, listing, unknown
from outsample.learn import answers, enriching, heads, ruled
from outsample.learn.answers import Answers
from outsample.learn.making import codes_in
from outsample.models.base import OUTPUTS, Model
from outsample.models.fitted.adapter import Frozen, row_keys
from outsample.models.resolve import resolve
from outsample.models.stored import Stored
from outsample.report import folder
from outsample.stats import selective
from outsample.stats.prototypes import FEWEST_CLASSES
from outsample.stats.scores import TASKS, Task
from outsample.verbs import outputs, setup


def run(options: Mapping[str, Any]) -> pd.DataFrame:
    _check(options)
    out = options["out"]
    path = None if out is None else outputs.claim_file(Path(out).expanduser(), folder.TABLE_SUFFIXES, options["data"])
    job = _Job(options)
    frame = job.table()
    if path:
        outputs.write_table(frame, path)
    return frame


def _check(options: Mapping[str, Any]) -> None:
    setup.check_common(options)
    if options["model"] is None:
        raise InputError("predict needs --model: the --out of `outsample fit`, or a model with a head of its own.")
    if options["max_error"] is not None and not 0 < options["max_error"] < 1:
        raise InputError("--max-error is a share between 0 and 1, such as 0.05.")
    if options["calibration"] is not None and options["max_error"] is None:
        raise InputError("--calibration is what --max-error is judged on. Pass that too.")
    if options["keep_classes"] and options["examples"] is None:
        raise InputError("--keep-classes goes with --examples.")
    if options["examples"] is None and not (options["paired_model"] is options["descriptions"] is None):
        raise InputError("--paired-model and --descriptions enrich --examples. Pass those too.")
    if options["task"] not in (None, *TASKS):
        raise unknown("task", options["task"], TASKS)


def values(names: Sequence[str]) -> np.ndarray:
    """Class names as the user's own code is likely to hold them: integers, booleans or text."""
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names):
        return np.array([int(name) for name in names])
    return np.array([name == "True" for name in names]) if set(names) == {"True", "False"} else np.array(names, object)


def unlabelled(data: Any, model: Model, options: Mapping[str, Any], cache: Cache) -> Samples:
    """`label` and `group` may name columns that only the labelled rows have."""
    table = open_source(data)
    named = {role: options.get(role) for role in ("input", "drop")} | {"lenient": model.reads_table}
    named["takes_table"] = model.takes_table
    if isinstance(model, Stored):  # where there are labels, they help to tell which column is which class
        named["task"] = options.get("task")
    for role in ("label", "group"):
        if isinstance(name := options.get(role), str):
            named[role] = [part for part in columns.names_in(name) if columns.find(part, table.order)]
    samples = load(table, named, cache, model.columns)
    return replace(samples, roles={"label": [""]} | samples.roles)


class _Job:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options, self.engine = options, Engine.of(options)
        self.model, *others = resolve(options["model"], options, self.engine.cache)
        if others:
            raise InputError("predict takes one model and one file of weights.")
        if self.model.name.startswith("column:"):
            raise InputError(f"{self.model.name} is a column of predictions already. Pass a model as --model.")
        self.task: Task = options["task"] or ("regression" if self.model.task == "regression" else "classification")
        self.statements = None if options["rules"] is None else rule_syntax.read(options["rules"])
        samples = unlabelled(options["data"], self.model, options, self.engine.cache)
        self.samples = replace(samples, targets=replace(samples.targets, task=self.task))
        self.model.attach(self.samples)
        self.unreadable = unreadable_rows(samples)
        self.view = self.engine.view(self.model, self.samples.take(np.flatnonzero(~self.unreadable)))
        self.examples = None if options["examples"] is None else self._labelled("examples")

    def table(self) -> pd.DataFrame:
        names, answer = self._from_examples(self.examples) if self.examples is not None else self._own()
        rules = self._rules(self.view.samples, names)
        cut = None if self.options["max_error"] is None else self._cut(names, answer, rules)
        free, rows = answer(self.view), np.flatnonzero(~self.unreadable)
        found = free if rules is None else ruled.obeying(free, rules, np.arange(len(rows)))
        self.engine.warn_of_truncation(self.model, self.view.samples)
        if self.task == "classification" and names:
            said = values(names)[found.predicted]
        else:
            said = Targets(self.task, rows, rows, names).spelled(found.predicted) if names else found.predicted
        frame = pd.DataFrame({"prediction": said, "confidence": found.confidence, "abstain": found.abstains(cut)}, rows)
        if rules:
            frame["overruled"] = (found.predicted != free.predicted).reshape(len(rows), -1).any(axis=1)
            if count := rules.broken(np.arange(len(rows)), found.predicted).any(axis=0).sum():
                _warn(f"The rules allow no answer for {count:,} rows, which abstain. Look for rules that conflict.")
        if self.unreadable.any():
            ids = listing(self.samples.ids[self.unreadable])
            _warn(f"{self.unreadable.sum():,} inputs are empty or unreadable, and their rows abstain: {ids}.")
            frame["prediction"] = frame["prediction"].convert_dtypes()
            frame = frame.reindex(self.samples.everything)
            frame["abstain"] = frame["abstain"].ne(False)
            frame = frame.assign(overruled=frame["overruled"].eq(True)) if rules else frame
        frame.insert(0, "id", self.samples.ids)
        return frame.reset_index(drop=True)

    def _rules(self, samples: Samples, names: list[str]) -> Rules | None:
        if self.statements is None:
            return None
        if self.task == "regression" or not names:
            raise InputError(f"--rules needs a score for each class, and {self.model.name} gives none. Leave it out.")
        rules = Rules(self.statements, samples, names)
        for message in rules.unmatched:
            _warn(message.replace("`", ""))
        return rules

    def _labelled(self, option: str) -> Samples:
        named = {role: self.options[role] for role in ("input", "label", "drop")} | {"lenient": self.model.reads_table}
        named["takes_table"] = self.model.takes_table
        table = open_source(self.options[option])
        group = self.options["group"] if option == "calibration" else None
        samples = load(table, named | {"group": group, "task": "classification"}, self.engine.cache, self.model.columns)
        require_labels(samples, varied=False)
        screened = screen(samples, varied=False)
        if count := screened.unreadable.sum():
            _warn(f"{count:,} inputs of --{option} are empty or unreadable, and are left out.")
        return screened.samples

    def _view(self, samples: Samples) -> View:
        return Bank(self.engine, [self.model], samples, [self.view.precision]).views[0]

    def _own(self) -> tuple[list[str], Callable[[View], Answers]]:
        model, head = self.model, self.model.card.head
        if isinstance(model, Frozen):
            if self.task != "classification" or self.options["classes"] is not None:
                raise InputError(
                    f"{model.name} is a fitted classifier that knows its classes. Drop --task and --classes."
                )
            return model.saved.classes, lambda view: answers.of_predictor(view, view.samples.everything)
        if head is None:
            raise InputError(
                f"{model.name} has no fitted head to predict with. Make one with `outsample fit`, or pass --examples."
            )
        if head.gives == "labels":
            return [], _as_given
        if self.task == "regression" and head.width > 1:
            raise InputError(f"{model.name} gives {head.width} outputs, and regression needs one. Check --task.")
        names = answers.head_names(model, heads.read_classes(self.options["classes"]), self.task)
        return names, lambda view: answers.of_head(view, names, self.task)

    def _from_examples(self, examples: Samples) -> tuple[list[str], Callable[[View], Answers]]:
        model, names, kept = self.model, examples.targets.classes, []
        if not model.card.layers or self.task != "classification":
            raise InputError(
                f"--examples needs classes and embeddings. Pass a predictor or a network, not {model.name}."
            )
        if self.options["keep_classes"]:
            if not isinstance(model, Frozen):
                raise InputError("--keep-classes needs a predictor from `outsample fit` as --model.")
            kept = np.setdiff1d(np.arange(len(model.saved.classes)), codes_in(model.saved.classes, examples)).tolist()
            names = [*names, *(model.saved.classes[place] for place in kept)]
        if len(names) < 2:
            raise InputError("--examples has one class, so there is nothing to choose. Add another, or --keep-classes.")
        guessed, z = self._guessed(examples), answers.features(self._view(examples))
        readout, calibrated = answers.from_examples(model, z, examples.targets.y, kept, guessed)
        if not calibrated:
            _warn("With one example of each class, the confidence is not calibrated. Give two or more.")
        return names, lambda view: Answers.of(readout, answers.features(view))

    def _guessed(self, examples: Samples) -> tuple[np.ndarray, float] | None:
        """What the classes' text says of their centres, as learnt from the predictor's other classes."""
        model, classes = self.model, examples.targets.classes
        asked = self.options["paired_model"] not in (None, "none") or self.options["descriptions"] is not None
        if not isinstance(model, Frozen):
            if asked:
                raise InputError("Text is mapped to the embedding by a predictor's classes. Make one with `fit` first.")
            return None
        others = np.setdiff1d(np.arange(len(model.saved.classes)), codes_in(model.saved.classes, examples))
        if not asked and len(others) < FEWEST_CLASSES:
            return None
        reader = enriching.reader(self.engine, self.options, classes, model)
        return reader.guesses(model.saved, others, classes) if reader else None

    def _cut(self, names: list[str], answer: Callable[[View], Answers], rules: Rules | None) -> float:
        """The calibration rows pass through the rules too, so the rate holds even if a rule is wrong."""
        model, rate = self.model, self.options["max_error"]
        if self.options["calibration"] is not None:
            samples = self._calibration()
            theirs = self._rules(samples, names)
            found, count = answer(self._view(samples)), len(samples)
            found = ruled.obeying(found, theirs, samples.everything) if theirs else found
            if np.isnan(found.confidence).any():
                raise InputError(f"--max-error needs the probability of one class, and {model.name} gives none.")
            matched = (
                None
                if self.examples
                else heads.match(model, samples, heads.read_classes(self.options["classes"]), None)
            )
            y = samples.targets.y
            right = matched.codes[found.predicted] == y if matched else codes_in(names, samples)[y] == found.predicted
            cut = found.cut(~right, rate)
        elif rules and rules.reads_columns:
            raise InputError(
                "With rules that read columns, --max-error has to be judged on labelled rows that have those columns. "
                "Pass them as --calibration DATA."
            )
        elif isinstance(model, Frozen) and self.examples is None and "target" not in model.saved.recipe["alignment"]:
            z, y = model.saved.calibration
            found, count = Answers.of(model.saved.readout, z), len(y)
            found = ruled.obeying(found, rules, np.arange(count)) if rules else found
            cut = found.cut(found.predicted != y, rate)
            if model.saved.goal == "domains":
                _warn(
                    "--max-error was judged on the domains that it was fitted on, and may not hold in a new one. "
                    "Give labelled rows from there as --calibration DATA."
                )
        else:
            raise InputError(
                "--max-error has to be judged on labelled rows like these that the model was not fitted on, and it "
                "keeps none. Pass them as --calibration DATA."
            )
        if cut == math.inf:
            needed = selective.fewest_rows(rate)
            why = f"it takes {needed:,} even if none is wrong" if count < needed else "too many sure answers are wrong"
            _warn(
                f"Every row abstains: {count:,} independent calibration rows cannot show an error of at most {rate:g} "
                f"({why}). Allow a larger --max-error, or give more rows as --calibration."
            )
        return cut

    def _calibration(self) -> Samples:
        """One row of each group, of those that the model has not met."""
        samples = self._labelled("calibration")
        met = self.model.used_rows(samples)
        if self.examples is not None:
            parts = self.model.parts if isinstance(self.model, Frozen) else [self.model]
            met |= np.isin(row_keys(parts, samples), row_keys(parts, self.examples))
        if met.all():
            raise InputError("The model was fitted on every row of --calibration. Give rows that it has not met.")
        if met.any():
            _warn(f"{met.sum():,} rows of --calibration went into the model, and are left out.")
        rows = np.flatnonzero(~met)
        return samples.take(rows[selective.one_of_each(samples.constraints(rows).clusters, self.options["seed"])])


def _as_given(view: View) -> Answers:
    said = view.outputs(view.samples.everything)[OUTPUTS]
    if said.ndim > 1:
        raise InputError(f"{view.model.name} gives several labels without probabilities. Use its own predict method.")
    never = np.zeros(len(said), bool)
    return Answers(said, np.full(len(said), np.nan), never, never)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
