"""scikit-learn estimators behind the `Model` interface: those that come fitted, and those that outsample fits."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from outsample import threads
from outsample.cache import Arrays
from outsample.data import labels
from outsample.data.columns import holds_lists
from outsample.data.features import is_number
from outsample.data.samples import Samples
from outsample.errors import InputError, first_line, unknown
from outsample.models import frames
from outsample.models.base import DECISIONS, OUTPUTS, Card, Head, Model
from outsample.models.documents import Documents, takes_table, with_vectorizer


def is_estimator(value: object) -> bool:
    return hasattr(value, "fit") and hasattr(value, "predict")


def adapt(name: str, estimator: Any) -> Model:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return Unfitted(name, estimator)
    except (TypeError, AttributeError):
        pass  # an object with scikit-learn's methods but not its base class: taken as it comes
    return Fitted(name, estimator)


def by_name(name: str) -> Any:
    from sklearn.utils import all_estimators

    known = dict(all_estimators(type_filter=["classifier", "regressor"]))
    if name not in known:
        raise unknown("scikit-learn estimator", name, known)
    try:
        return known[name]()
    except TypeError:
        raise InputError(f"{name} needs arguments. Build it in a function and pass --model file.py:function.") from None


def outputs(estimator: Any, x: Any) -> np.ndarray:
    """Probabilities if it has them, else margins, else its predictions."""
    with warnings.catch_warnings(), threads.fitting(x.size):
        warnings.simplefilter("ignore")
        if hasattr(estimator, "predict_proba"):
            found = estimator.predict_proba(x)
            if isinstance(found, list):  # one array for each label
                pairs = zip(found, estimator.classes_, strict=True)
                return np.column_stack([part @ (np.asarray(classes) == 1) for part, classes in pairs])
            return np.asarray(found)
        if hasattr(estimator, "decision_function") and hasattr(estimator, "classes_"):
            return np.asarray(estimator.decision_function(x))
        return np.asarray(estimator.predict(x))


def gives(estimator: Any, task: str | None) -> Any:
    if hasattr(estimator, "predict_proba"):
        return "probabilities"
    if hasattr(estimator, "decision_function") and hasattr(estimator, "classes_"):
        return "margins"
    return "values" if task == "regression" else "labels"


def decisions(estimator: Any, x: Any) -> np.ndarray:
    """The position in `classes_` of each row's prediction, or for several labels their flags."""
    with warnings.catch_warnings(), threads.fitting(x.size):
        warnings.simplefilter("ignore")
        said = np.asarray(estimator.predict(x))
    return said if said.ndim == 2 and said.shape[1] > 1 else pd.Index(estimator.classes_).get_indexer(said.ravel())


class _Estimator(Model):
    def __init__(self, name: str, estimator: Any) -> None:
        from sklearn.base import is_classifier, is_regressor

        self.name, self._estimator = name, estimator
        self.card = Card(facts=[("Estimator", type(estimator).__name__)])
        if hasattr(estimator, "__sklearn_tags__"):
            self.task = (
                "regression" if is_regressor(estimator) else "classification" if is_classifier(estimator) else None
            )

    def takes_table(self, text: pd.Series) -> bool:
        return takes_table(self._estimator, str(text.name))

    def estimator(self) -> Any | None:
        from sklearn.base import clone

        return clone(self._estimator) if hasattr(self._estimator, "get_params") else None


class Unfitted(_Estimator):
    """The user's recipe, which outsample fits on the training rows."""

    _documents: Documents | None = None

    def attach(self, samples: Samples) -> None:
        self._documents = Documents.of(self._estimator, samples, self.name)

    def estimator(self) -> Any:
        estimator, prepared = super().estimator(), with_vectorizer if self._documents else frames.with_encoding
        return estimator if frames.is_pipeline(estimator) else prepared(estimator)

    def features(self, samples: Samples, rows: np.ndarray) -> Any:
        return self._documents.frame(samples, rows) if self._documents else super().features(samples, rows)


class Fitted(_Estimator):
    reads_table = True

    def attach(self, samples: Samples) -> None:
        classes = getattr(self._estimator, "classes_", None)
        trial = self._trial(samples)
        flat = classes is not None and samples.targets.task != "multilabel"
        names = [[labels.spelling(name)] for name in classes] if flat and classes is not None else None
        width = len(names) if names else trial.shape[1] if trial.ndim > 1 else 1
        self.card.head = Head(gives(self._estimator, samples.targets.task), width, names)
        self.card.size = frames.size(self._estimator)

    def run(self, samples: Samples, rows: np.ndarray) -> Arrays:
        x = self.features(samples, rows)
        try:
            found = {OUTPUTS: outputs(self._estimator, x)}
            # A tuned threshold, or an SVM's own vote, need not pick the most probable class.
            return found | ({DECISIONS: decisions(self._estimator, x)} if hasattr(self._estimator, "classes_") else {})
        except Exception as error:
            raise InputError(f"{self.name} cannot predict on {samples.name}: {first_line(error)}.") from error

    def _trial(self, samples: Samples) -> np.ndarray:
        """Settle on the first form of the input that it accepts."""
        errors, texts = [], Documents.of(self._estimator, samples, self.name)
        forms: list[Any] = [texts] if texts else frames.Recipe.candidates(self._estimator, samples, self.name)
        for self._recipe in forms:
            try:
                return self.run(samples, _odd_rows(samples))[OUTPUTS]
            except InputError as error:
                errors.append(error)
        # A message about one cell says more than the estimator's own complaint.
        raise next((error for error in errors if error.__cause__ is None), errors[0])

    def features(self, samples: Samples, rows: np.ndarray) -> pd.DataFrame | np.ndarray:
        return self._recipe.frame(samples, rows)


def _odd_rows(samples: Samples) -> np.ndarray:
    """A few rows, and among them the first with each value of a text column: one stray cell makes a column text."""
    rows = [samples.everything[:20]]
    for name in samples.table.frame:
        column = samples.column(name)
        if not is_number(column) and not holds_lists(column):
            first = column.drop_duplicates()
            rows.append(first.index[pd.to_numeric(first, errors="coerce").isna()][:20].to_numpy())
    return np.unique(np.concatenate(rows))


class Boosting(Model):
    """The default for tables."""

    name = "gradient-boosting"

    def __init__(self) -> None:
        self.card = Card(facts=[("Estimator", "scikit-learn's histogram gradient boosting, 100 trees")])

    def takes_table(self, text: pd.Series) -> bool:
        return True

    def attach(self, samples: Samples) -> None:
        self._regression = samples.targets.task == "regression"

    def estimator(self) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
        from sklearn.pipeline import make_pipeline

        trees = HistGradientBoostingRegressor if self._regression else HistGradientBoostingClassifier
        # Early stopping would hold out rows at random, across groups and time.
        return make_pipeline(frames.categories_encoder(), trees(early_stopping=False))
