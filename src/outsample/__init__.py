"""How far does your model generalize?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from outsample.errors import InputError
from outsample.report import Report
from outsample.verbs.audit import audit
from outsample.verbs.compare import compare
from outsample.verbs.demo import demo
from outsample.verbs.embed import embed
from outsample.verbs.explain import explain
from outsample.verbs.fit import fit
from outsample.verbs.predict import predict
from outsample.verbs.split import split
from outsample.verbs.tracker import Tracker
from outsample.verbs.train import train

if TYPE_CHECKING:
    from outsample.data.graphs.graph import Graph
    from outsample.stats.adjustment import adjusted_gap
    from outsample.stats.separation import generalization_index
    from outsample.verbs.predictor import Predictor, load

__all__ = [
    "Graph",
    "InputError",
    "Predictor",
    "Report",
    "Tracker",
    "adjusted_gap",
    "audit",
    "compare",
    "demo",
    "embed",
    "explain",
    "fit",
    "generalization_index",
    "load",
    "predict",
    "split",
    "train",
]


def __getattr__(name: str) -> Any:
    # These would cost every import, and every --help, a tenth of a second.
    if name == "adjusted_gap":
        return import_module("outsample.stats.adjustment").adjusted_gap
    if name == "generalization_index":
        return import_module("outsample.stats.separation").generalization_index
    if name == "Graph":
        return import_module("outsample.data.graphs.graph").Graph
    if name in ("Predictor", "load"):
        return getattr(import_module("outsample.verbs.predictor"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("outsample")
    raise AttributeError(f"module 'outsample' has no attribute {name!r}")
