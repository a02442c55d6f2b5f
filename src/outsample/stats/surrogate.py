"""A small decision tree that imitates a model, as rules that a person can read."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MOST_LEAVES, DEEPEST, FEWEST_IN_LEAF = 12, 5, 3


class Descriptor(NamedTuple):
    """A property of each row that a rule can name. A flag has the words for when it holds, and for when it does not."""

    name: str
    values: np.ndarray  # NaN where it is missing
    flag: tuple[str, str] | None = None
    spell: Callable[[float], str] = "{:.5g}".format


@dataclass(frozen=True)
class Branch:
    conditions: list[str]
    answer: np.ndarray  # of the form of one prediction
    covers: np.ndarray  # a mask of all the rows


def imitate(descriptors: Sequence[Descriptor], said: np.ndarray, train: np.ndarray, seed: int) -> list[Branch]:
    """Branches that between them cover every row once. `said` is read at the rows in `train` alone."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    x = np.column_stack([_filled(descriptor.values) for descriptor in descriptors])
    kind = DecisionTreeRegressor if said.dtype.kind == "f" else DecisionTreeClassifier
    sizes = {"max_leaf_nodes": MOST_LEAVES, "max_depth": DEEPEST, "min_samples_leaf": FEWEST_IN_LEAF}
    # Entropy grows a tree that parts many classes, where Gini's would peel off one at a time.
    sizes |= {"criterion": "entropy"} if kind is DecisionTreeClassifier else {}  # type: ignore[dict-item]
    # With nearly a class for each row, scikit-learn suspects a regression.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fitted = kind(**sizes, random_state=seed).fit(x[train], said[train])
    tree: Any = fitted.tree_
    answers, paths = fitted.predict(x).astype(said.dtype), fitted.decision_path(x).tocsc()

    def below(node: int, bounds: dict[int, tuple[float, float]]) -> list[Branch]:
        covers = paths[:, [node]].toarray().ravel() > 0
        given = answers[covers]
        if (given == given[0]).all():  # a split that changes no answer is not worth reading
            conditions = [_condition(descriptors[column], *span) for column, span in bounds.items()]
            return [Branch(conditions, given[0], covers)]
        column, cut = tree.feature[node], tree.threshold[node]
        low, high = bounds.get(column, (-np.inf, np.inf))
        sides = (tree.children_left[node], (low, cut)), (tree.children_right[node], (cut, high))
        return [branch for child, span in sides for branch in below(child, bounds | {column: span})]

    return below(0, {})


def _filled(values: np.ndarray) -> np.ndarray:
    """A missing value goes below all the others."""
    values = values.astype(np.float32)
    known = np.isfinite(values)
    least = values[known].min(initial=0)
    return np.where(known, values, least - abs(least) - 1)


def _condition(descriptor: Descriptor, low: float, high: float) -> str:
    if descriptor.flag:
        return descriptor.flag[0] if low > -np.inf else descriptor.flag[1]
    name, known = descriptor.name, descriptor.values[np.isfinite(descriptor.values)].astype(np.float32)
    # Cuts are spelt by a value that occurs, so that whole numbers stay whole.
    lower, upper = (
        descriptor.spell(float(known[known <= cut].max())) if cut >= known.min() else None for cut in (low, high)
    )
    if upper is None:
        return f"{name} is empty"
    if high == np.inf:
        return f"{name} > {lower}" if lower else f"{name} is not empty"
    if lower:
        return f"{lower} < {name} ≤ {upper}"
    return f"{name} ≤ {upper}" + " or empty" * bool(low == -np.inf and len(known) < len(descriptor.values))
