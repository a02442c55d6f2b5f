"""What must hold for every check, on every kind of data and model."""

import json
import math

import graph_cases
import made
import numpy as np
import pandas as pd
import pytest
import sequence_cases
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import outsample
from outsample.levels import CHECKS
from outsample.results import SEVERITIES

X, Y = made.pictures(classes=6, each=20, strength=0.4)
PRIVATE = "private-"


def images(**columns):
    cells = [{"bytes": made.encoded(x), "path": f"{PRIVATE}{row}.png"} for row, x in enumerate(X)]
    return pd.DataFrame({"image": cells, "label": Y, **columns})


def table(n=240, **columns):
    return made.table(n).assign(id=[f"{PRIVATE}{row}" for row in range(n)], **columns)


def texts(seed=0, **columns):
    questions, labels = made.questions(classes=6, each=20, seed=seed)
    return pd.DataFrame({"text": [f"{PRIVATE}{question}" for question in questions], "label": labels, **columns})


def recordings(**columns):
    waves, labels = made.recordings(classes=6, each=10)
    cells = [{"bytes": made.sound_file(wave), "path": f"{PRIVATE}{row}.wav"} for row, wave in enumerate(waves)]
    return pd.DataFrame({"audio": cells, "label": labels, **columns})


def text_network():
    return sequence_cases.bert(), sequence_cases.tokenizer()


def text_pipeline():
    frame = texts(seed=1)
    return make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(frame["text"], frame["label"])


def everything(n):
    rows = np.arange(n)
    return {"group": [f"{PRIVATE}{row % 17}" for row in rows], "domain": np.array(list("pqr"))[rows % 3]}


def fitted():
    frame = made.table(100, seed=5)
    return LogisticRegression().fit(frame[["a", "b", "c"]], frame["label"])


CASES = {
    "probe": lambda: (images(), made.network(), {"unseen": "eel,fox"}),
    "probe with groups and domains": lambda: (images(**everything(120)), made.network(), {"metric": "auc"}),
    "own head": lambda: (images(split=made.alternating(120)), made.network(4), {"classes": made.NAMES[:4]}),
    "two networks": lambda: (images(), {"one": made.network(), "two": made.network(seed=1)}, {"unseen": "eel,fox"}),
    "multi-label images": lambda: (
        images(label=[[y, "big"][: 1 + row % 2] for row, y in enumerate(Y)]),
        made.network(),
        {},
    ),
    "regression on images": lambda: (images(label=X.mean((1, 2, 3))), made.network(), {"metric": "rmse"}),
    "few images": lambda: (images()[::6], made.network(), {}),
    "text": lambda: (texts(**everything(120)), text_network(), {"unseen": "eel,fox"}),
    "text pipeline with a target": lambda: (
        texts(split=made.alternating(120)),
        text_pipeline(),
        {"target": texts(seed=2)[::2], "second_opinion": "none"},
    ),
    "audio": lambda: (recordings(**everything(60)), sequence_cases.whisper(), {"unseen": "eel,fox"}),
    "audio estimator with a target": lambda: (
        recordings()[:30],
        "sklearn:GaussianNB",
        {"target": recordings()[:12].drop(columns="label"), "second_opinion": "none"},
    ),
    "boosting": lambda: (table(), None, {}),
    "time and groups": lambda: (table(time=np.arange(240), **everything(240)), LogisticRegression(), {}),
    "regression": lambda: (table(label=lambda t: t["a"] * 50 + t["b"]), "sklearn:Ridge", {"metric": "mae"}),
    "multi-label": lambda: (
        table(p=lambda t: t["a"] > 1, q=lambda t: t["b"] > 0),
        LogisticRegression(),
        {"label": "p,q"},
    ),
    "fitted, no split": lambda: (table(**everything(240)), fitted(), {"metric": "sensitivity", "threshold": 0.3}),
    "fitted, split": lambda: (table(split=["train", "val", "test"] * 80), fitted(), {}),
    "stored labels": lambda: (table(said=lambda t: np.where(t["a"] > 0, "yes", "no")), "column:said", {}),
    "stored probabilities": lambda: (
        table(p=lambda t: 1 / (1 + np.exp(-t["a"])), split=made.alternating(240)),
        "probabilities:p",
        {},
    ),
    "stored embeddings": lambda: (
        pd.DataFrame({"e": list(X.mean((1, 2))), "label": Y}),
        "embeddings:e",
        {"unseen": "eel,fox"},
    ),
    "own metric": lambda: (table(), LogisticRegression(), {"metric": lambda y_true, y_pred: np.mean(y_true != y_pred)}),
    "tiny and odd": lambda: (table(21, same=1, gaps=[np.nan, 1, 2] * 7, label=["yes", "no"] * 10 + ["once"]), None, {}),
    "labelled target": lambda: (
        table(**everything(240)),
        fitted(),
        {"target": table(120, c=lambda t: t["c"] + 3, colour=f"{PRIVATE}colour", b=[np.nan, 1, 2] * 40)},
    ),
    "unlabelled target": lambda: (
        images(),
        {"one": made.network(), "two": made.network(seed=1)},
        {"target": images()[:60].drop(columns="label"), "second_opinion": made.network(seed=2), "unseen": "eel,fox"},
    ),
    "tiny target": lambda: (table(label=lambda t: t["a"] * 50), "sklearn:Ridge", {"target": table(3, label=np.nan)}),
    "sets": lambda: (graph_cases.sets(), graph_cases.flattening(2), {"classes": ["tall", "wide"]}),
    "graphs": lambda: (graph_cases.hub_frame(*graph_cases.graphs()).assign(**everything(80)), None, {}),
    "knowledge": lambda: (
        images(**everything(120), kin=Y < "d", light=X.mean((1, 2, 3)), other=list(X.mean((1, 2)))),
        {"one": made.network(), "two": made.network(seed=1)},
        {"hierarchy": "kin", "concepts": "light,domain", "rules": ["kin -> not fox", "never ant"], "paired": "other"},
    ),
    "one group": lambda: (table(60, group=1, split=made.alternating(60)), LogisticRegression(), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_check_keeps_the_contract(case, tmp_path):
    data, model, options = CASES[case]()
    report = outsample.audit(data, model, **options, no_examples=True, out=tmp_path)
    assert {check.name for check in report.checks} == {check.name for check in CHECKS} - {"checkpoints"}
    for result in report.results[:-1]:
        assert result.status != "failed", result.reason
        assert result.summary if result.status == "ran" else result.reason, result.check

    keys = [(metric.name, json.dumps(metric.where, sort_keys=True)) for metric in report.metrics]
    assert [key for key in set(keys) if keys.count(key) > 1] == []
    for metric in report.metrics:
        assert math.isfinite(metric.value), metric
        assert metric.low is metric.high is None or metric.low - 1e-9 <= metric.value <= metric.high + 1e-9, metric
    assert all(finding.severity in SEVERITIES and finding.message.endswith(".") for finding in report.findings)

    written = (tmp_path / "report.json").read_text()
    assert " nan" not in written + str(report)
    assert PRIVATE not in written + (tmp_path / "report.html").read_text()
    assert outsample.audit(data, model, **options, no_examples=True).to_dict() == json.loads(written)
