"""`predict`: predictions in row order, with their confidence, and whether to abstain."""

from typing import TYPE_CHECKING, Annotated, Any

from outsample.verbs import knowledge_options as k
from outsample.verbs import options as o

if TYPE_CHECKING:
    import pandas as pd

MaxError = Annotated[
    float | None,
    o.Help("Abstain enough to keep the error of the rest to this, with 95% confidence.", "Run", "E", float),
]
Calibration = Annotated[
    Any, o.Help("Labelled rows to judge --max-error on, in place of those that a predictor keeps.", "Data", "DATA")
]
Examples = Annotated[Any, o.Help("A few labelled examples of the classes to choose among.", "Data", "DATA")]
KeepClasses = Annotated[bool, o.Help("Choose among the predictor's classes too, beside --examples.", "Data", kind=bool)]


def predict(
    data: o.Data,
    model: o.Models = None,
    *,
    out: Annotated[o.Place | None, o.Help("The .csv, .tsv, .jsonl or .parquet file to write.", metavar="FILE")] = None,
    max_error: MaxError = None,
    calibration: Calibration = None,
    examples: Examples = None,
    keep_classes: KeepClasses = False,
    paired_model: k.TextModel = None,
    descriptions: k.Descriptions = None,
    rules: k.Rules = None,
    input: o.Input = None,
    label: o.Label = None,
    group: o.Group = None,
    drop: o.Drop = None,
    task: o.Task = None,
    weights: o.Weights = None,
    classes: o.Classes = None,
    backbone: o.Backbone = None,
    trust_pickle: o.TrustPickle = False,
    trust_remote_code: o.TrustRemoteCode = False,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    ray: o.Ray = None,
) -> "pd.DataFrame":
    """Write a table of id, prediction, confidence and abstain, a row for each row of the data. No labels are needed."""
    options = dict(locals())
    from outsample.verbs import predicting

    return predicting.run(options)
