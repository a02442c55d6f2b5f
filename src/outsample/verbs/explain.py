"""`explain`: what a model's predictions rest on."""

from typing import Annotated, Any

from outsample.report import Report
from outsample.verbs import options as o

Model = Annotated[
    Any,
    o.Help(
        "A timm or transformers name, a folder, file.py:function, FILE.joblib or sklearn:ClassName.",
        "Model", "M", list[str],
    ),
]  # fmt: skip
Only = Annotated[
    o.Names,
    o.Help(
        "The methods to run, of grad-cam, lrp, integrated-gradients, shapley, surrogate and counterfactual.",
        "Explain", "A,B", list[str],
    ),
]  # fmt: skip
Rows = Annotated[o.Names | int, o.Help("The ids of the rows to explain.", "Explain", "A,B", list[str])]
Pick = Annotated[
    str,
    o.Help("Which rows to explain: the most confident mistakes, or right, unsure or random ones.", "Explain", "WHICH"),
]
Count = Annotated[int | None, o.Help("How many rows to pick; 8 by default.", "Explain", "N", int)]
Coalitions = Annotated[
    int | None, o.Help("Versions of a row to try for its Shapley values. More are more exact.", "Explain", "N", int)
]
Fixed = Annotated[o.Names, o.Help("Columns that a counterfactual may not change.", "Explain", "A,B", list[str])]


def explain(
    data: o.Data,
    model: Model = None,
    *,
    out: o.Out = None,
    only: Only = None,
    rows: Rows = None,
    pick: Pick = "mistakes",
    count: Count = None,
    coalitions: Coalitions = None,
    fixed: Fixed = None,
    test: o.Test = None,
    input: o.Input = None,
    label: o.Label = None,
    split: o.Split = None,
    group: o.Group = None,
    domain: o.Domain = None,
    time: o.Time = None,
    drop: o.Drop = None,
    task: o.Task = None,
    label_separator: o.LabelSeparator = None,
    unseen: o.Unseen = None,
    weights: o.Weights = None,
    classes: o.Classes = None,
    head: o.Head = "auto",
    layers: o.Layers = None,
    backbone: o.Backbone = None,
    trust_pickle: o.TrustPickle = False,
    trust_remote_code: o.TrustRemoteCode = False,
    metric: o.Metric = None,
    positive: o.Positive = None,
    threshold: o.Threshold = None,
    fail_on: o.FailOn = None,
    no_examples: o.NoExamples = False,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
) -> Report:
    """Show what predictions rest on, and how far to believe it. By default, of the most confident mistakes."""
    options = dict(locals())
    from outsample.verbs import explaining

    return explaining.run(options)
