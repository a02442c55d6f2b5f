"""`audit`: every check that the data and the model allow."""

from outsample.report import Report
from outsample.verbs import knowledge_options as k
from outsample.verbs import options as o


def audit(
    data: o.Data,
    model: o.Models = None,
    *,
    out: o.Out = None,
    only: o.Only = None,
    test: o.Test = None,
    target: o.Target = None,
    window: o.Window = None,
    input: o.Input = None,
    label: o.Label = None,
    split: o.Split = None,
    group: o.Group = None,
    domain: o.Domain = None,
    time: o.Time = None,
    coordinates: o.Coordinates = None,
    mask: o.Mask = None,
    drop: o.Drop = None,
    task: o.Task = None,
    label_separator: o.LabelSeparator = None,
    unseen: o.Unseen = None,
    population: o.Population = None,
    adjust: o.Adjust = None,
    ways: o.Ways = None,
    shots: o.Shots = None,
    episodes: o.Episodes = None,
    invariant: o.Invariant = None,
    paired: k.Paired = None,
    paired_model: k.PairedModel = None,
    descriptions: k.Descriptions = None,
    hierarchy: k.Hierarchy = None,
    concepts: k.Concepts = None,
    rules: k.Rules = None,
    second_opinion: o.SecondOpinion = None,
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
    floor: o.Floor = None,
    attack: o.Attack = None,
    fail_on: o.FailOn = None,
    no_examples: o.NoExamples = False,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    ray: o.Ray = None,
) -> Report:
    """Find out how far a model generalizes: run every check that the data and the model allow."""
    options = dict(locals())
    from outsample.verbs import auditing

    return auditing.run(options)
