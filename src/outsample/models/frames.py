"""Giving an estimator its input in the form that it expects."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from outsample.data import columns, labels
from outsample.data.features import is_number
from outsample.data.samples import Samples
from outsample.data.tables import typed
from outsample.errors import InputError, listing

# pandas.read_csv reads these as missing, so a pipeline fitted on its frames never saw them as categories.
_PANDAS_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"})
_MOST_CATEGORIES = 250


def is_pipeline(estimator: Any) -> bool:
    """Whether it prepares its own columns, perhaps inside a search or a calibration."""
    return any(_steps(part) for part in _nested(estimator))


def _steps(estimator: Any) -> list[Any]:
    """The parts of a pipeline. Another estimator's `steps` may be a count of iterations."""
    steps = getattr(estimator, "steps", None)
    return [part for _, part in steps] if isinstance(steps, list | tuple) else []


def is_search(estimator: Any) -> bool:
    """Whether it tunes itself by cross-validation, as GridSearchCV and RidgeCV do."""
    tuners = (part for part in _parts(estimator) if type(part).__name__.endswith("CV"))
    return any(type(part).__name__ != "CalibratedClassifierCV" for part in tuners)


def is_frozen(estimator: Any) -> bool:
    """Whether some part of it stays fitted when it is cloned."""
    return any(type(part).__name__ == "FrozenEstimator" for part in _parts(estimator))


def _parts(estimator: Any) -> list[Any]:
    return [estimator, *estimator.get_params().values()] if hasattr(estimator, "get_params") else []


def _nested(estimator: Any) -> Iterator[Any]:
    while estimator is not None:
        yield estimator
        calibrated = getattr(estimator, "calibrated_classifiers_", [None])[0]
        inner = (
            getattr(estimator, name, None) for name in ("best_estimator_", "estimator_", "regressor_", "estimator")
        )
        estimator = next((part for part in (calibrated, *inner) if part is not None), None)


def first_step(estimator: Any) -> Any:
    *_, estimator = estimator, *filter(_steps, _nested(estimator))
    return first_step(_steps(estimator)[0]) if _steps(estimator) else estimator


@dataclass(frozen=True)
class Recipe:
    """The columns that an estimator was fitted on, and the categories that it knows in each."""

    names: dict[str, str | None] | None  # its name to the table's; None where it was fitted on a bare array
    categories: dict[str, np.ndarray] = field(default_factory=dict)
    text: Literal["as read", "numbers", "categories"] = "as read"  # what becomes of the other text columns

    @staticmethod
    def candidates(estimator: Any, samples: Samples, name: str) -> list["Recipe"]:
        """The likeliest first. An estimator does not record the types that it was fitted on, but it fails on others."""
        barred = {column for role in ("label", "drop") for column in samples.roles.get(role, ())}
        usable, given = [column for column in samples.table.frame if column not in barred], samples.inputs.columns
        fitted_on, width = (getattr(estimator, part, None) for part in ("feature_names_in_", "n_features_in_"))
        if fitted_on is not None:
            categories, ignored = _learnt(first_step(estimator), list(fitted_on))
            names = {column: columns.find(column, usable) for column in fitted_on}
            if lacking := [column for column, found in names.items() if found is None and column not in ignored]:
                raise InputError(
                    f"{name} was fitted on {listing(lacking)}, which {samples.name} does not have as an input: it is "
                    "absent, dropped or the label."
                )
            frames = [Recipe(names, categories)]
        elif given and width is None:  # a first step of the user's own, which records nothing
            frames = [Recipe(dict(zip(part, part, strict=True))) for part in (given, usable)]
        elif given and width == len(given):
            frames = []
        else:
            raise InputError(
                f"{name} was fitted on {width} unnamed columns, but the inputs are {listing(given) or 'images'}. "
                "List its columns in order with --input."
            )
        typings = [replace(frame, text=text) for text in ("numbers", "categories") for frame in frames]
        return [*frames, *typings, *[Recipe(None)] * (fitted_on is None)]

    def frame(self, samples: Samples, rows: np.ndarray) -> pd.DataFrame | np.ndarray:
        if self.names is None:
            return samples.inputs.features(rows).to_numpy()
        cells = {}
        for name, source in self.names.items():
            column = samples.column(source, rows) if source else pd.Series(np.nan, range(len(rows)))
            if name in self.categories:
                column = _as_learnt(column, self.categories[name])
            elif self.text != "as read" and is_number(numbers := typed(column, samples.table.source)):
                column = numbers
            elif self.text == "categories":
                column = column.astype("category")
            cells[name] = column
        return pd.DataFrame(cells, copy=False)


def _learnt(step: Any, names: list[str]) -> tuple[dict[str, np.ndarray], set[str]]:
    """The categories that a first step's encoders learnt, and the columns that it throws away."""
    categories: dict[str, np.ndarray] = {}
    ignored: set[str] = set()
    if hasattr(step, "transformers_"):
        for _, part, chosen in step.transformers_:
            picked = pd.Series(names, index=names)
            chosen = [chosen] if isinstance(chosen, str | int) else chosen
            by_name = (
                isinstance(chosen.start or chosen.stop, str)
                if isinstance(chosen, slice)
                else any(isinstance(c, str) for c in chosen)
            )
            selected = list(picked.loc[chosen] if by_name else picked.iloc[chosen])
            if isinstance(part, str) and part == "drop":
                ignored.update(selected)
            else:
                categories |= _learnt(part, selected)[0]
    for part in _steps(step) or [step]:
        if len(getattr(part, "categories_", ())) == len(names):
            return categories | dict(zip(names, part.categories_, strict=True)), ignored
        if part is not step and type(part).__name__ != "SimpleImputer":
            break  # it may have changed the values that a later encoder saw
    return categories, ignored


def _as_learnt(column: pd.Series, categories: np.ndarray) -> pd.Series:
    """A CSV forgets types: the category "02134" comes back as 2134, and an encoder would silently ignore it."""
    exact = {value: value for value in categories}
    alike = {labels.key(value): value for value in categories}
    alike |= {
        key.lstrip("0") or "0": value
        for key, value in alike.items()
        if key.isdecimal() and key.lstrip("0") not in alike
    }
    text = any(isinstance(value, str) for value in categories)

    def learnt(value: Any) -> Any:
        key = labels.key(value)
        if value in exact or key in alike:
            return exact.get(value, alike.get(key))
        return np.nan if key in _PANDAS_MISSING else labels.spelling(value) if text else value

    codes, distinct = pd.factorize(column)
    cells = pd.Series(np.array([*map(learnt, distinct), alike.get("", np.nan)], object)[codes], dtype=object)
    return cells if text else cells.infer_objects()


def categories_encoder() -> Any:
    """Text columns as pandas categories, which boosting splits on directly."""
    from sklearn.base import BaseEstimator, TransformerMixin

    class Categories(TransformerMixin, BaseEstimator):
        def fit(self, frame: pd.DataFrame, y: object = None) -> "Categories":
            counts = {name: frame[name].value_counts() for name in frame if not _is_ordered(frame[name])}
            self.known_ = {
                name: pd.Index(list(count.index[count > 1][:_MOST_CATEGORIES])) for name, count in counts.items()
            }
            self.empty_ = [name for name in frame if frame[name].isna().all() or not len(self.known_.get(name, [0]))]
            return self

        def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
            changed: dict[str, Any] = {name: _numbers(frame[name]) for name in frame if name not in self.known_}
            for name, known in self.known_.items():
                changed[name] = pd.Categorical.from_codes(known.get_indexer(frame[name]), range(len(known)))
            return pd.DataFrame(changed | dict.fromkeys(self.empty_, 0.0), frame.index, copy=False)

    return Categories()


def _is_ordered(column: pd.Series) -> bool:
    return is_number(column) or column.dtype.kind in "mM"


def _numbers(column: pd.Series) -> pd.Series:
    """Dates and durations in years, a size that a linear model can take."""
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(2020, 1, 1, tz=column.dt.tz)
    return column / pd.Timedelta(days=365.25) if column.dtype.kind == "m" else column.astype(np.float64)


def with_encoding(estimator: Any) -> Any:
    """A bare estimator behind the least that lets it take a table: numbers imputed, text one-hot."""
    from sklearn.compose import ColumnTransformer, make_column_selector
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    numbers = SimpleImputer(strategy="median", keep_empty_features=True)
    text = OneHotEncoder(handle_unknown="ignore", max_categories=50, sparse_output=False)
    steps = [
        ("numbers", numbers, make_column_selector(dtype_include="number")),
        ("text", text, make_column_selector(dtype_exclude="number")),
    ]
    return make_pipeline(categories_encoder(), ColumnTransformer(steps), estimator)


def size(estimator: Any) -> dict[str, float]:
    """Parameters and their norm, for the estimators that have a plain count of them. A tree's are its leaves."""
    final = estimator
    while hasattr(final, "best_estimator_") or _steps(final):
        final = final.best_estimator_ if hasattr(final, "best_estimator_") else _steps(final)[-1]
    if hasattr(final, "get_booster"):
        return {"parameters": sum(tree.count("leaf=") for tree in final.get_booster().get_dump())}
    if hasattr(final, "booster_"):
        return {"parameters": sum(tree["num_leaves"] for tree in final.booster_.dump_model()["tree_info"])}
    weights = getattr(final, "coefs_", None) or ([final.coef_] if hasattr(final, "coef_") else [])
    if weights:
        flat = np.concatenate([np.ravel(part.toarray() if hasattr(part, "toarray") else part) for part in weights])
        biases = getattr(final, "intercepts_", None) or [getattr(final, "intercept_", [])]
        count = len(flat) + sum(map(np.size, biases)) * getattr(final, "fit_intercept", True)
        return {"parameters": count, "weight_norm": float(np.linalg.norm(flat)), "multiply_adds": len(flat)}
    members = getattr(final, "estimators_", [final])
    members = members.ravel() if isinstance(members, np.ndarray) else members
    leaves = [tree.tree_.n_leaves for tree in members] if all(hasattr(tree, "tree_") for tree in members) else []
    leaves += [tree.get_n_leaf_nodes() for stage in getattr(final, "_predictors", ()) for tree in stage]
    return {"parameters": int(sum(leaves))} if leaves else {}
