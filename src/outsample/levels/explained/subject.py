"""The model that is explained, and which of its predictions."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from outsample.data.columns import names_in
from outsample.data.parts import BY_KIND
from outsample.data.parts.base import Parts, Prepare, Setting
from outsample.data.parts.tables import Cells
from outsample.errors import InputError, listing
from outsample.exhibits import number
from outsample.learn import explained
from outsample.learn.explained import Explained
from outsample.stats.intervals import Units
from outsample.stats.scores import Predictions
from outsample.study import Study

PICKS = ("mistakes", "right", "unsure", "random")
USUAL_COUNT = 8


class Target(NamedTuple):
    role: str  # "predicted" or "true"
    code: int
    name: str
    support: float


@dataclass(frozen=True)
class Row:
    position: int
    id: str
    fold: int
    targets: list[Target]  # what was predicted comes first
    wrong: bool
    verdict: str
    held: bool = True  # false where what was predicted is that a label is absent


class Subject:
    def __init__(self, study: Study, labelled: bool) -> None:
        """Rows that are not `labelled` have made-up labels, which must not be read."""
        self.labelled, self.pick = labelled, study.options["pick"]
        if self.pick == "unsure" and study.samples.targets.task == "regression":
            raise InputError("A predicted amount has no confidence, so no row is unsure. Choose another --pick.")
        if not labelled and self.pick == "right":
            raise InputError(f"{study.samples.name} has no labels to tell right answers by. Choose another --pick.")
        if not labelled and self.pick == "mistakes":
            self.pick = "random"
        self.study, self.samples, self.model = study, study.samples, study.models[0]
        self.scoring = study.scoring(self.model)
        if (kind := self.samples.inputs.kind) not in BY_KIND:
            raise InputError(
                f"explain takes images, text, audio and tables, and each row of {self.samples.name} is a {kind}. Use "
                "audit --only invariance,concepts to see what the model relies on."
            )
        self.kind = BY_KIND[kind]
        self._folds: dict[int, Explained] = {}
        self._named = self._named_rows()

    def explained(self, fold: int = 0) -> Explained:
        if fold not in self._folds:
            self._folds[fold] = Explained(self.scoring.predictors[fold], self.scoring.view, self.study.engine)
        return self._folds[fold]

    @cached_property
    def columns(self) -> list[str]:
        return explained.columns_read(self.model, self.samples) if self.kind is Cells else []

    def setting(self, fold: int = 0) -> Setting:
        """What is usual is read from the training rows, where they are known."""
        rows = self.scoring.folds[fold].train
        usual = np.random.default_rng(self.study.seed).permutation(rows if len(rows) else self.scoring.pool)
        return Setting(self.samples, usual, self.columns, list(self.preparers.values()), self.model.side)

    @cached_property
    def preparers(self) -> dict[object, Prepare]:
        return {network: network.preparer() for network in explained.networks(self.model)}

    def parts(self, row: Row) -> Parts:
        return self.kind(self.setting(row.fold), row.position)

    def class_name(self, code: int) -> str:
        return str([*self.samples.targets.classes, *self.scoring.other_outputs][code])

    @cached_property
    def rows(self) -> list[Row]:
        folds = {int(row): fold for fold, (_, test) in enumerate(self.scoring.folds) for row in test}
        picked = self._picked() if self._named is None else self._named
        return [self._row(int(row), folds.get(int(row), 0), int(row) in folds) for row in picked]

    @cached_property
    def units(self) -> Units:
        return self.samples.units.take(np.array([row.position for row in self.rows]))

    @property
    def which(self) -> str:
        """The explained rows, as the object of a sentence."""
        count, wrong = len(self.rows), sum(row.wrong for row in self.rows)
        pick, numbers = self.pick, self.samples.targets.task == "regression"
        if self._named is not None:
            return f"the {_some(count, 'row')} named"
        if pick == "random":
            return f"{_some(count, 'row')} drawn at random"
        if numbers:
            return f"the {_some(count, 'largest error' if pick == 'mistakes' else 'smallest error')}"
        if pick != "mistakes":
            return f"the {_some(count, 'most confident right answer' if pick == 'right' else 'least confident answer')}"
        if wrong == count:
            return f"the {_some(count, 'most confident mistake')}"
        rest = f"{_some(count - wrong, 'right answer')} drawn at random"
        return f"its {_some(wrong, 'mistake')} and {rest}" if wrong else f"{rest}, as it made no mistake"

    def _named_rows(self) -> np.ndarray | None:
        given = self.study.options["rows"]
        if given is None:
            return None
        ids = [str(name) for name in self.samples.ids]
        places, counts = {name: row for row, name in enumerate(ids)}, Counter(ids)
        items = [given] if isinstance(given, str) or np.ndim(given) == 0 else given
        names = [name for item in map(str, items) for name in ([item] if item in places else names_in(item))]
        if not names or (absent := [name for name in names if name not in places]):
            what = f"No labelled, readable row has the id {listing(absent)}." if names else "--rows names no row."
            raise InputError(f"{what} The ids in {self.samples.name} are like {listing(ids[:3])}.")
        if shared := [name for name in names if counts[name] > 1]:
            raise InputError(f"Several rows have the id {listing(shared)}. Give each row its own, or drop that column.")
        return np.array([places[name] for name in dict.fromkeys(names)])

    def _picked(self) -> np.ndarray:
        scoring, pick, count = self.scoring, self.pick, self.study.options["count"] or USUAL_COUNT
        order = np.random.default_rng(self.study.seed).permutation(len(scoring.rows))
        y = scoring.y if self.labelled else scoring.predictions.predicted
        wrong, sureness = (values[order] for values in self._sureness(scoring.predictions, y))
        ranked = np.argsort(-sureness, kind="stable")
        if self.samples.targets.task == "regression":
            places = {"mistakes": ranked, "right": ranked[::-1]}.get(pick)
        else:
            mistakes = np.append(ranked[wrong[ranked]], np.flatnonzero(~wrong))
            places = {"mistakes": mistakes, "right": ranked[~wrong[ranked]], "unsure": ranked[::-1]}.get(pick)
        if places is not None and not len(places):
            raise InputError(f"{self.model.name} has no right answer to explain. Choose another --pick.")
        return scoring.rows[order if places is None else order[places]][:count]

    def _sureness(self, found: Predictions, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are wrong, and how sure the model is of each; of amounts, how far off."""
        task = self.samples.targets.task
        if task == "regression":
            return found.predicted != y, np.abs(found.predicted - y)
        if task == "multilabel":
            wrong, distance = found.predicted != y, self._from_cut(found)
            return wrong.any(axis=1), np.where(wrong.any(axis=1), (distance * wrong).max(axis=1), distance.min(axis=1))
        if found.confidence is None and found.scores is not None:
            return found.predicted != y, np.diff(np.sort(found.scores, axis=1)[:, -2:])[:, 0]
        return found.predicted != y, np.zeros(len(y)) if found.confidence is None else found.confidence

    def _from_cut(self, found: Predictions) -> np.ndarray:
        if found.scores is None:
            return np.ones(found.predicted.shape)
        return np.abs(found.scores - (0 if self.explained().gives == "margin" else self.study.rule.threshold or 0.5))

    def _row(self, row: int, fold: int, scored: bool) -> Row:
        model, task = self.explained(fold), self.samples.targets.task
        found = model.of_rows(np.array([row]))
        said = found.predicted[0]
        truth = self.samples.targets.y[row] if self.labelled else said
        wrong, held = bool(np.any(said != truth)), True
        verdict = "Wrong." if wrong else "Right."

        def target(role: str, code: int) -> Target:
            return Target(role, code, self.class_name(code), float(model.support(found, [code])[0, 0]))

        if task == "regression":
            targets = [Target("predicted", 0, "".join(self.samples.roles["label"]) or "value", float(said))]
            verdict = f"Predicted {number(float(said))} for {number(float(truth))}."
        elif task == "multilabel":
            # The label that is most surely wrong, or else the strongest.
            scores = said if found.scores is None else found.scores[0]
            code = int(np.argmax(np.where(said != truth, self._from_cut(found)[0], -1) if wrong else scores))
            held = bool(said[code])
            targets = [target("true" if wrong and not held else "predicted", code)]
            verdict = f"{'Wrongly' if wrong else 'Rightly'} {'gives' if held else 'leaves out'} this label."
        else:
            targets = [target("predicted", int(said))]
            if wrong and model.knows(truth):
                targets.append(target("true", int(truth)))
            elif wrong:
                verdict = f"Wrong: it is {self.class_name(truth)!r}, which the model cannot give."
        verdict = (verdict + " It is not among the scored rows." * (not scored)) if self.labelled else "No label."
        return Row(row, str(self.samples.ids[row]), fold, targets, wrong, verdict, held)


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
