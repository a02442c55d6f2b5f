"""Made-up reports: one like a real audit, and one whose every label is awkward."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from outsample.exhibits import Cloud, Curves, Estimate, Example, Gallery, Intervals, Points, Table, Tabs
from outsample.report import Report
from outsample.results import Result

MODELS = ["microsoft/resnet-50", "facebook/dinov2-small"]
CLASSES = ["orchid", "poppy", "rose", "sunflower", "tulip", "maple tree", "oak", "palm", "pine", "willow"]
BLOCKS = [f"resnet.encoder.stages.{s}.layers.{i}" for s, depth in enumerate((3, 4, 6, 3)) for i in range(depth)]
LAYERS = ["resnet.embedder", *BLOCKS, "pooled"]
AWKWARD = ["<b>bold</b>", "[red]red[/red]", "$x$", "=1+1", "書法", '"><hr id="escaped">', "{{ 7 * 7 }}", "w" * 90]


def around(value, half=0.02):
    return Estimate(value, value - half, value + half)


def example(rng, name):
    jpeg = io.BytesIO()
    Image.fromarray(rng.integers(60, 230, (2, 2, 3), dtype=np.uint8)).resize((48, 48)).save(jpeg, "JPEG")
    return Example(name, jpeg.getvalue())


def score():
    result = Result("score", "samples", notes=["Intervals are Wilson's, over test rows. `--group` resamples groups."])
    for model, value in zip(MODELS, (0.842, 0.913), strict=True):
        result.summary.append(f"`{model}` has an accuracy of {around(value)} on 1,000 test rows.")
        result.measure("accuracy", around(value), 1000, model=model)
        result.measure("accuracy", around(value + 0.05), 4000, model=model, split="train")
    rows = [(MODELS[0], around(0.842)), (MODELS[1], around(0.913))]
    per_class = [[name, 100, around(0.7 + i / 40), None] for i, name in enumerate(CLASSES[:5])]
    result.exhibits += [
        Intervals("Accuracy on the test rows", "accuracy", rows, [("always the commonest class", 0.2)]),
        Table("By class", ["Class", "Rows", "Recall", "AUC"], per_class, "Ranges are 95% intervals."),
    ]
    return result


def leaks(rng):
    result = Result("leaks", "samples", summary=["24 of 1,000 test rows are copies of training rows."])
    result.measure("leaked_share", 0.024, 1000)
    advice = "2.4% of the test rows have a copy in training. Use `outsample split` to keep copies on one side."
    result.find("leak", "error", advice, examples=[f"private-{i}.jpg" for i in range(12)])
    pairs = [(f"near copy, 0.9{i}", [example(rng, f"private-{i}.jpg")] * 2) for i in range(10)]
    result.exhibits.append(Gallery("Test rows beside their copies", pairs))
    result.files["leaks.csv"] = pd.DataFrame({"id": ["a"], "other_id": ["b"]})
    return result


def unseen(rng):
    result = Result("unseen", "tasks", summary=["Unseen classes separate best at an inner layer: g is 0.480."])
    result.measure("g", around(0.48), 2500, oracle=True, model=MODELS[0])
    result.find("few-rows", "info", "One class has too few rows, and was left out.")
    result.find("better-layer", "warning", "An inner layer beats the last by 0.110. Pass `--layer`.", model=MODELS[0])
    depth = np.linspace(0, 1, len(LAYERS))
    nmi = 0.08 + 0.4 * np.exp(-(((depth - 0.7) / 0.45) ** 2))
    for layer, value in zip(LAYERS, nmi, strict=True):
        result.measure("nmi", around(value), 2500, model=MODELS[0], layer=layer)
    series = [("unseen classes", [around(v) for v in nmi]), ("seen classes", [around(0.1 + 0.6 * d**2) for d in depth])]
    strips = [(name, [example(rng, f"private-{name}-{i}.jpg") for i in range(10)]) for name in CLASSES]
    tabs = []
    for layer, value in zip(LAYERS, nmi, strict=True):
        swarms = [(name, (rng.normal(size=2) * value * 6 + rng.normal(size=(60, 2))).tolist()) for name in CLASSES]
        tabs.append((layer, [Cloud("First two components", swarms), Gallery("Nearest the centre", strips, keyed=True)]))
    references = [("raw pixels", 0.06), ("shuffled labels", 0.01)]
    points = [(MODELS[0], around(0.842), around(0.48)), (MODELS[1], around(0.913), around(0.73))]
    result.exhibits += [
        Curves("Separation by layer", "layer", "NMI", LAYERS, series, references, [("best layer", 12)]),
        Tabs("What each layer sees", tabs, first=12),
        Points("Accuracy against g", "accuracy", "g", points),
    ]
    return result


def make_audit():
    rng = np.random.default_rng(0)
    data = Result("data", files={"rows.parquet": pd.DataFrame({"id": ["a", "b"], "correct": [True, False]})})
    data.find("unlabelled", "info", "3 rows have no label, and were left out.")
    skipped = Result("domains", "domains", "skipped", "No column names a source. Pass `--domain`.")
    return Report(
        "audit",
        "flowers.parquet",
        {"seed": 0, "model": MODELS, "fail_on": None},
        {"outsample": "0.1.0"},
        [f"`{model}`: a linear probe, fitted on 4,000 training rows." for model in MODELS],
        [("Data", [("Rows", "7,500"), ("Classes", "10")]), (MODELS[0], [("Input", "224 px, bicubic")])],
        [data, score(), leaks(rng), skipped, unseen(rng)],
    )


def make_awkward():
    rng = np.random.default_rng(0)
    words = " ".join(AWKWARD)
    result = Result("score", "samples", summary=[words], notes=[words])
    result.find("odd", "warning", words, examples=AWKWARD, label=words)
    result.measure("recall", 0.5, 10, label=words)
    series = [(f"{AWKWARD[i % 8]} {i}", [around(i / 20 + j / 50) for j in range(8)]) for i in range(20)]
    exhibits = [
        Table(words, AWKWARD, [AWKWARD], words),
        Intervals(words, words, [(name, around(0.5)) for name in AWKWARD], [(words, 0.1)]),
        Curves(words, words, words, AWKWARD, series, [(words, 0.1)], [(words, 0), (words, 7)]),
        Points(words, words, words, [(name, around(i / 9), around(i / 7)) for i, name in enumerate(AWKWARD)]),
        Cloud(words, [(name, [(i, i), (0, 1)]) for i, name in enumerate(AWKWARD)]),
        Gallery(words, [(name, [example(rng, name)]) for name in AWKWARD]),
        Gallery(words, [(name, [Example(name, text=words)] * 2) for name in AWKWARD[:2]]),
    ]
    result.exhibits.append(Tabs(words, [(name, exhibits) for name in AWKWARD]))
    return Report("audit", words, {words: words}, {words: words}, [words], [(words, [(words, words)])], [result])


@pytest.fixture
def audit():
    return make_audit()


@pytest.fixture
def awkward():
    return make_awkward()


@pytest.fixture
def awkward_labels():
    return AWKWARD
