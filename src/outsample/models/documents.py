"""Giving a scikit-learn estimator its texts in the form that it expects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outsample.data import columns
from outsample.data.samples import Samples
from outsample.errors import InputError, listing
from outsample.models import frames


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
        chosen = (np.ravel(names).tolist() for _, part, names in step.transformers if part != "drop")
        picked = [column for names in chosen for column in names if isinstance(column, str)]
        usable = [*samples.roles["input"], *samples.metadata]
        return Documents({column: columns.require([column], usable)[0] for column in picked or usable[:1]})

    def frame(self, samples: Samples, rows: np.ndarray) -> pd.Series | pd.DataFrame:
        (text,), texts = samples.roles["input"], pd.Series(list(samples.inputs.read(rows)), dtype=object)
        if self.names is None:
            return texts
        return pd.DataFrame(
            {name: texts if own == text else samples.column(own, rows) for name, own in self.names.items()}
        )


def with_vectorizer(estimator: Any) -> Any:
    """A bare estimator behind the least that lets it take texts: TF-IDF."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    if hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().input_tags.sparse:
        return make_pipeline(TfidfVectorizer(sublinear_tf=True), estimator)
    dense = FunctionTransformer(lambda counts: counts.toarray(), accept_sparse=True)
    return make_pipeline(TfidfVectorizer(sublinear_tf=True, max_features=2000, dtype=np.float32), dense, estimator)
