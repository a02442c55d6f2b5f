"""Formulas over facts that may be unknown, and the cheapest change of some facts that makes them hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

# Kleene's three values, in the order that makes "and" the least and "or" the greatest.
FALSE, UNKNOWN, TRUE = np.int8(-1), np.int8(0), np.int8(1)


@dataclass(frozen=True)
class Literal:
    fact: Any
    sign: int = 1  # -1 for its negation

    def __invert__(self) -> "Literal":
        return Literal(self.fact, -self.sign)


@dataclass(frozen=True)
class Junction:
    every: bool  # "and", or else "or"
    parts: "tuple[Formula, ...]"

    def __invert__(self) -> "Junction":
        return Junction(not self.every, tuple(~part for part in self.parts))


Formula = Literal | Junction


def truth(flags: np.ndarray) -> np.ndarray:
    return np.where(flags, TRUE, FALSE)


def literals(formula: Formula) -> Iterator[Literal]:
    if isinstance(formula, Literal):
        yield formula
    else:
        for part in formula.parts:
            yield from literals(part)


def evaluate(formula: Formula, value: Callable[[Any], np.ndarray]) -> np.ndarray:
    """The facts' values may be of any shapes that broadcast."""
    if isinstance(formula, Literal):
        return formula.sign * value(formula.fact)
    return reduce(np.minimum if formula.every else np.maximum, (evaluate(part, value) for part in formula.parts))


class Repair:
    """An integer programme with a variable for each flag, and one for each other node that says "is not false".

    `place` gives the flag that a fact stands for, or None for a fact that cannot be changed.
    """

    def __init__(self, formulas: Sequence[Formula], place: Callable[[Any], int | None]) -> None:
        from scipy import optimize, sparse

        facts = [literal.fact for formula in formulas for literal in literals(formula)]
        self.flags = np.unique([at for fact in facts if (at := place(fact)) is not None]).astype(int)
        self.fixed: dict[int, Literal] = {}
        self._width = len(self.flags)
        limits: list[tuple[list[int], list[int], int]] = []  # variables, their factors, and the most of their sum

        def node(formula: Formula) -> int:
            own, self._width = self._width, self._width + 1
            if isinstance(formula, Junction):
                parts = [node(part) for part in formula.parts]
                for some in [[part] for part in parts] if formula.every else [parts]:
                    limits.append(([own, *some], [1] + [-1] * len(some), 0))
            elif (at := place(formula.fact)) is None:
                self.fixed[own] = formula
            else:
                limits.append(([own, int(np.searchsorted(self.flags, at))], [1, -formula.sign], int(formula.sign < 0)))
            return own

        roots = [node(formula) for formula in formulas]
        limits += [([root], [-1], -1) for root in roots]
        matrix = sparse.lil_array((len(limits), self._width))
        for row, (variables, factors, _) in enumerate(limits):
            matrix[row, variables] = factors
        self._limits = optimize.LinearConstraint(matrix.tocsc(), ub=[most for *_, most in limits])

    def cheapest(self, flags: np.ndarray, costs: np.ndarray, value: Callable[[Any], Any]) -> np.ndarray | None:
        """The flags that leave no formula false at the least cost of flips, or None if there are none."""
        from scipy import optimize

        prices, upper = np.zeros(self._width), np.ones(self._width)
        prices[: len(self.flags)] = np.where(flags, -costs, costs)[self.flags]
        for variable, literal in self.fixed.items():
            upper[variable] = evaluate(literal, value) != FALSE
        found = optimize.milp(
            prices, integrality=1, bounds=(0, upper), constraints=self._limits, options={"mip_rel_gap": 0}
        )
        if found.x is None:
            return None
        mended = flags.copy()
        mended[self.flags] = found.x[: len(self.flags)] > 0.5
        return mended
