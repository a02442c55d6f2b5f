"""Giving a scikit-learn estimator its texts in the form that it expects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outsample.data import columns
from outsample.data.samples import Samples
from outsample.errors import InputError, listing
from outsample.models import frames

_OF_COLUMNS = ("sklearn.preprocessing", "sklearn.impute")


@dataclass(frozen=True)
class Documents:
    """A series of strings, as a vectorizer takes them; or a frame, for a pipeline that picks its columns."""

    names: dict[str, str] | None = None  # its names to the table's

    @staticmethod
    def of(estimator: Any, samples: Samples, name: str) -> "Documents | None":
        """None for other inputs, and for a fitted estimator that names its columns, and so reads the table."""
        step = frames.first_step(estimator)
        if samples.inputs.kind != "text" and hasattr(step, "build_analyzer"):
            raise InputError(
                f"{name} takes text, and the input of {samples.name} is {listing(samples.roles['input'])}. "
                "Name its column of text with --input."
            )
        if samples.inputs.kind != "text" or hasattr(estimator, "feature_names_in_"):
            return None
        if not hasattr(step, "transformers"):
            return Documents()
        picked = [column for column in _picked(step) if isinstance(column, str)]
        usable = [*samples.roles["input"], *samples.metadata]
        return Documents({column: columns.require([column], usable)[0] for column in picked or usable[:1]})

    def frame(self, samples: Samples, rows: np.ndarray) -> pd.Series | pd.DataFrame:
        (text,), texts = samples.roles["input"], pd.Series(list(samples.inputs.read(rows)), dtype=object)
        if self.names is None:
            return texts
        return pd.DataFrame(
            {name: texts if own == text else samples.column(own, rows) for name, own in self.names.items()}
        )


def _picked(step: Any) -> list[Any]:
    """What a ColumnTransformer selects: names, positions, slices or functions."""
    return [column for _, part, names in step.transformers if part != "drop" for column in np.ravel(names).tolist()]


def takes_table(estimator: Any, text: str) -> bool:
    """Whether it is made for a table's columns, rather than for the column `text`.

    Taken for text, such a table would lose its rows with no note, and rows with one stock note would be copies.
    """
    step = frames.first_step(estimator)
    if hasattr(step, "transformers"):
        read = _picked(step)
        if step.remainder != "drop" or not all(isinstance(column, str) for column in read):
            return True
    elif hasattr(estimator, "feature_names_in_"):
        read = list(estimator.feature_names_in_)
    else:
        encodes = type(step).__module__.startswith(_OF_COLUMNS) and type(step).__name__ != "FunctionTransformer"
        return encodes or (getattr(estimator, "n_features_in_", None) or 0) > 1
    # A column called `text` stays the input of a pipeline that reads others too.
    return not columns.find(text, set(read)) or (len(set(read)) > 1 and text.casefold() != "text")


def with_vectorizer(estimator: Any) -> Any:
    """A bare estimator behind the least that lets it take texts: TF-IDF."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    if hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().input_tags.sparse:
        return make_pipeline(TfidfVectorizer(sublinear_tf=True), estimator)
    dense = FunctionTransformer(lambda counts: counts.toarray(), accept_sparse=True)
    return make_pipeline(TfidfVectorizer(sublinear_tf=True, max_features=2000, dtype=np.float32), dense, estimator)
