"""`demo`: an audit of real data that needs no download but the model."""

from outsample.report import Report
from outsample.verbs import options as o

MODEL = "timm/resnet18.a1_in1k"
UNSEEN = "6,7,8,9"
ROWS = 1200  # of the 1,797, so that two slow cores finish within a minute


def demo(
    *,
    out: o.Out = None,
    only: o.Only = None,
    fail_on: o.FailOn = None,
    no_examples: o.NoExamples = False,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
) -> Report:
    """Audit a pretrained ResNet-18 on scikit-learn's handwritten digits, with 6 to 9 held out as unseen."""
    options = dict(locals())
    from dataclasses import replace

    from sklearn.datasets import load_digits

    from outsample.data.sources import open_source
    from outsample.verbs import auditing

    digits = load_digits()
    table = replace(open_source((1 - digits.images[:ROWS] / 16, digits.target[:ROWS])), source="scikit-learn's digits")
    return auditing.run({"data": table, "model": MODEL, "unseen": UNSEEN, "task": None, **options}, "demo")
