"""Rules over classes and columns, bound to some rows: which answers break them, and the best answers that do not."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from outsample.data import columns, facets, labels
from outsample.data.features import is_number
from outsample.data.knowledge import loose, spelled
from outsample.data.rule_syntax import ORDERINGS, Fact, Statement
from outsample.data.samples import Samples
from outsample.errors import InputError, unknown
from outsample.stats import logic
from outsample.stats.logic import FALSE, UNKNOWN, truth

_COMPARE = dict(zip(ORDERINGS, (operator.lt, operator.le, operator.gt, operator.ge), strict=True))
_FLAGS = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no"), False)


class Rules:
    """An answer is a position in `classes`, or with several labels a row of flags.

    The label column stands for the answer and is never read, so no rule can pass the truth to a prediction. An empty
    cell is unknown, and breaks nothing.
    """

    def __init__(self, statements: Sequence[Statement], samples: Samples, classes: Sequence[str]) -> None:
        self.statements, self._samples, self._classes = statements, samples, classes
        self._label_columns = samples.roles.get("label", [])
        self._places: dict[str, int] = {}
        for spell in (labels.key, loose):
            for place, name in enumerate(classes):
                self._places.setdefault(spell(name), place)
        self._about: dict[Fact, tuple[int, int]] = {}  # a class, and -1 where the fact denies it
        self._cells: dict[Fact, np.ndarray] = {}
        self.unmatched: list[str] = []  # a sentence for each value that its column never holds
        for statement in statements:
            for literal in logic.literals(statement.formula):
                try:
                    self._bind(literal.fact, statement)
                except InputError as error:
                    raise statement.error(error) from None
            if not any(literal.fact in self._about for literal in logic.literals(statement.formula)):
                raise statement.error("It names no class, so no prediction could break it.")

    @property
    def reads_columns(self) -> bool:
        return bool(self._cells)

    def broken(self, rows: np.ndarray, said: np.ndarray) -> np.ndarray:
        """Rules × rows."""
        return np.array(self._false(rows, lambda place: said[:, place] if said.ndim > 1 else said == place))

    def allowed(self, rows: np.ndarray) -> np.ndarray:
        """Rows × classes, where a row has one class."""
        found, every = np.ones((len(rows), len(self._classes)), bool), np.arange(len(self._classes))
        for statement in self.statements:
            found &= logic.evaluate(statement.formula, self._values(rows[:, None], every.__eq__)) != FALSE
        return found

    def obeyed(self, rows: np.ndarray, said: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The best answers that break no rule. An answer that breaks none stays, and so does one with no way out.

        With several labels, `scores` are the costs of changing each.
        """
        said, wrong = said.copy(), np.flatnonzero(self.broken(rows, said).any(axis=0))
        if said.ndim == 1:
            allowed = self.allowed(rows[wrong])[:, : scores.shape[1]]
            best = np.where(allowed, scores[wrong], -np.inf).argmax(axis=1)
            said[wrong] = np.where(allowed.any(axis=1), best, said[wrong])
            return said
        for at in wrong:
            mended = self._repair.cheapest(said[at], scores[at], lambda fact, row=rows[at]: self._cells[fact][row])  # type: ignore[misc]
            said[at] = said[at] if mended is None else mended
        return said

    @cached_property
    def _repair(self) -> logic.Repair:
        def plain(formula: logic.Formula) -> logic.Formula:
            if isinstance(formula, logic.Junction):
                return logic.Junction(formula.every, tuple(map(plain, formula.parts)))
            return ~formula if self._about.get(formula.fact, (0, 1))[1] < 0 else formula

        formulas = [plain(statement.formula) for statement in self.statements]
        return logic.Repair(formulas, lambda fact: self._about[fact][0] if fact in self._about else None)

    def _false(self, rows: np.ndarray, says: Callable[[int], np.ndarray]) -> list[np.ndarray]:
        return [logic.evaluate(one.formula, self._values(rows, says)) == FALSE for one in self.statements]

    def _values(self, rows: np.ndarray, says: Callable[[int], np.ndarray]) -> Callable[[Fact], np.ndarray]:
        def value(fact: Fact) -> np.ndarray:
            if fact in self._cells:
                return self._cells[fact][rows]
            place, sign = self._about[fact]
            return sign * truth(says(place))

        return value

    def _place(self, name: str) -> int | None:
        return self._places.get(labels.key(name), self._places.get(loose(name)))

    def _bind(self, fact: Fact, statement: Statement) -> None:
        order, place = self._samples.table.order, self._place(fact.name)
        column, several = columns.find(fact.name, order), self._samples.targets.task == "multilabel"
        if place is not None and fact.comparison is None:
            self._about[fact] = place, 1
        elif place is not None and several and fact.comparison == "=" and labels.key(fact.value) in _FLAGS:
            self._about[fact] = place, 1 if _FLAGS[labels.key(fact.value)] else -1
        elif column in self._label_columns or (column is None and fact.name.casefold() in ("label", "prediction")):
            if fact.comparison != "=":
                raise InputError(f"{fact.name!r} stands for the prediction. Compare it with a class, by =, != or in.")
            if (place := self._place(fact.value)) is None:
                raise unknown("class", fact.value, self._classes)
            self._about[fact] = place, 1
        elif column is None:
            known = [*self._classes, *order] if fact.comparison is None else order
            raise unknown("class or column" if fact.comparison is None else "column", fact.name, known)
        elif fact not in self._cells:
            self._cells[fact] = self._compared(column, fact, statement)

    def _compared(self, name: str, fact: Fact, statement: Statement) -> np.ndarray:
        samples = self._samples
        if (column := facets.cells(samples, name, samples.everything)) is None:
            raise InputError(f"Column {name!r} holds files or lists, which a rule cannot compare.")
        if fact.comparison in ORDERINGS or (fact.comparison and _is_number(fact.value) and is_number(column)):
            return _ordered(column, fact)
        codes, values = labels.encode(spelled(samples, name))
        keys = [labels.key(value) for value in values]
        if fact.comparison is None or (labels.key(fact.value) in _FLAGS and set(keys) <= _FLAGS.keys()):
            if not set(keys) <= _FLAGS.keys():
                raise InputError(f"Column {name!r} does not hold yes and no. Compare it with a value: {name} = ...")
            holds = [_FLAGS[key] == _FLAGS[labels.key(fact.value or 1)] for key in keys]
        else:
            holds = [key == labels.key(fact.value) for key in keys]
            if not any(holds):
                self.unmatched.append(f"{statement.place}: no row's `{name}` is {fact.value!r}. Check its spelling.")
        return np.append(truth(np.array(holds, bool)), UNKNOWN)[codes]


def _is_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False


def _ordered(column: pd.Series, fact: Fact) -> np.ndarray:
    if not _is_number(fact.value):
        raise InputError(f"{fact.comparison} needs a number on its right, not {fact.value!r}.")
    if not is_number(column) and column.notna().any():
        raise InputError(f"{fact.comparison} needs numbers, and column {column.name!r} holds text.")
    # In a float32 column, 0.1 has to equal 0.1.
    values = column.to_numpy(np.float32 if column.dtype == np.float32 else np.float64, na_value=np.nan)
    holds = _COMPARE.get(str(fact.comparison), operator.eq)(values, float(fact.value))
    return np.where(np.isnan(values), UNKNOWN, truth(holds))
