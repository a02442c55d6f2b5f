"""`fit`: the predictor on frozen features that generalizes best."""

from typing import TYPE_CHECKING, Annotated, Any

from outsample.verbs import knowledge_options as k
from outsample.verbs import options as o

if TYPE_CHECKING:
    from outsample.verbs.fitting import FitReport

Goal = Annotated[
    str | None,
    o.Help(
        "What to generalize to. By default, domains if there is a domain column, and else samples.",
        metavar="samples|domains|groups|classes",
    ),
]
Target = Annotated[Any, o.Help("Rows from where it will be used, to align to. Labels are optional.", "Data", "DATA")]


def fit(
    data: o.Data,
    model: o.Models = None,
    *,
    goal: Goal = None,
    out: o.Out = None,
    test: o.Test = None,
    target: Target = None,
    input: o.Input = None,
    label: o.Label = None,
    split: o.Split = None,
    group: o.Group = None,
    domain: o.Domain = None,
    time: o.Time = None,
    drop: o.Drop = None,
    task: o.Task = None,
    unseen: o.Unseen = None,
    paired_model: k.TextModel = None,
    descriptions: k.Descriptions = None,
    weights: o.Weights = None,
    layers: o.Layers = None,
    backbone: o.Backbone = None,
    trust_pickle: o.TrustPickle = False,
    trust_remote_code: o.TrustRemoteCode = False,
    metric: o.Metric = None,
    positive: o.Positive = None,
    fail_on: o.FailOn = None,
    no_examples: o.NoExamples = False,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    ray: o.Ray = None,
) -> "FitReport":
    """Make the classifier on frozen features that generalizes best. Given an earlier one as --model, add classes."""
    options = dict(locals())
    from outsample.verbs import fitting

    return fitting.run(options)
