"""Three users' whole jobs, each in one command or call."""

import copy
import json
import random

import joblib
import made
import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from command import command, headline
from films import film
from made import found
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import outsample
from outsample.data.images import decode

RADIOLOGY = """
import numpy as np, torchvision
def build():
    return torchvision.models.DenseNet(4, (2, 2), 8, num_classes=2), lambda p: np.moveaxis(np.asarray(p) / 255, 2, 0)
"""


def test_a_radiology_model(tmp_path):
    rng, n = np.random.default_rng(0), 600
    findings = np.column_stack([np.arange(n) % 50 == 7, rng.random(n) < 0.1])
    x = rng.normal(1500, 200, (n, 32, 32))
    x[findings[:, 0], 4:12] += 1800
    x[findings[:, 1], :, 20:28] -= 1000
    x = x.clip(0, 4095).round()
    for row in range(n):
        inverted = row % 3 == 0
        header = {"PatientID": f"P{row // 4}", "PhotometricInterpretation": f"MONOCHROME{2 - inverted}"}
        (tmp_path / f"{row}.dcm").write_bytes(film(4095 - x[row] if inverted else x[row], **header))
    labels = ["|".join(np.array(["Mass", "Edema"])[row]) for row in findings]
    split = np.where(np.arange(n) < 300, "train", "test")
    pd.DataFrame({"path": [f"{row}.dcm" for row in range(n)], "Findings": labels, "split": split}).to_csv(
        tmp_path / "films.csv"
    )

    torch.manual_seed(0)
    module = torchvision.models.DenseNet(4, (2, 2), 8, num_classes=2)
    batch = torch.tensor(np.rint(x / 4095 * 255) / 255).float()[:, None].expand(-1, 3, -1, -1)
    optimizer = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(30):
        optimizer.zero_grad()
        torch.nn.BCEWithLogitsLoss()(module(batch[:300]), torch.tensor(findings[:300]).float()).backward()
        optimizer.step()
    torch.save({f"module.{name}": value for name, value in module.state_dict().items()}, tmp_path / "best.pt")
    (tmp_path / "net.py").write_text(RADIOLOGY)
    (tmp_path / "classes.txt").write_text("Mass\nEdema\n")

    done = command(
        tmp_path, "audit films.csv --label findings --label-separator | --model net.py:build --weights best.pt "
        "--classes classes.txt --metric auc --no-examples --out run",
    )  # fmt: skip
    assert done.exit_code == 0, done.output
    report = json.loads((tmp_path / "run/report.json").read_text())
    expected = metrics.roc_auc_score(findings[300:], module.eval()(batch[300:]).detach())
    assert headline(report, "auc")["value"] == pytest.approx(expected, abs=1e-3)
    assert report["config"]["group"] == "PatientID"
    assert "possible-group" in {finding["code"] for finding in report["findings"]}
    private = (tmp_path / "run/report.html").read_text() + json.dumps(report)
    assert not any(text in private for text in (".dcm", "P17", "data:image/jpeg"))


def test_a_tabular_pipeline(tmp_path):
    rng = np.random.default_rng(0)
    frame = made.table(600).assign(zip=rng.choice(["02134", "10001", "94110"], 600), group=np.arange(600) // 3)
    frame["colour"] = " " + frame["colour"]
    frame["label"] = ((frame["label"] == "yes") ^ (frame["zip"] == "02134")) * 1
    frame.loc[::9, ["a", "colour"]] = np.nan
    text = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"))
    prepare = make_column_transformer((text, ["colour", "zip"]), remainder="passthrough")
    train, test = frame[:402], frame[402:]
    pipeline = make_pipeline(prepare, XGBClassifier(n_estimators=20, n_jobs=1))
    joblib.dump(pipeline.fit(train.drop(columns="label"), train["label"]), tmp_path / "model.joblib")
    # A spreadsheet has dropped the zeros, and reordered the columns.
    train.astype({"zip": int}).to_csv(tmp_path / "train.csv", index=False)
    test.astype({"zip": int})[test.columns[::-1]].to_csv(tmp_path / "test.csv", index=False, sep=";")

    line = "audit train.csv --test test.csv --model model.joblib --out run"
    refused = command(tmp_path, line)
    assert (refused.exit_code, "--trust-pickle" in refused.output) == (2, True)
    assert command(tmp_path, f"{line} --trust-pickle").exit_code == 0
    report = json.loads((tmp_path / "run/report.json").read_text())
    chances = pipeline.predict_proba(test.drop(columns="label"))[:, 1]
    assert headline(report, "accuracy")["value"] == pipeline.score(test.drop(columns="label"), test["label"])
    assert headline(report, "auc")["value"] == pytest.approx(metrics.roc_auc_score(test["label"], chances))


X, Y = made.pictures(classes=6, each=24, strength=0.5)
OPTIONS = {
    "split": made.alternating(len(X)),
    "unseen": "dog,eel,fox",
    "classes": made.NAMES[:3],
    "only": "score,unseen",
}


def checkpoints(collapse):
    """Thirty networks. With `collapse`, the last ten have forgotten how to see."""
    module, _ = made.network(3)
    for step in range(1, 31):
        if collapse and step == 21:
            module[0].weight.data.zero_()
        module[-1].bias.data += 0.01
        yield 5 * step, copy.deepcopy(module)


@pytest.mark.parametrize("collapse", [True, False])
def test_a_series_of_checkpoints(collapse, tmp_path, monkeypatch):
    for step, module in checkpoints(collapse):
        torch.save(module.state_dict(), tmp_path / f"run2-step{step}.pt")
    prepared = []

    def prepare(picture):
        prepared.append(picture.tobytes())
        return made.prepare(picture)

    report = outsample.audit((X, Y), (made.network(3)[0], prepare), weights=tmp_path / "*.pt", **OPTIONS)
    assert prepared.count(decode.picture(X[100]).tobytes()) == 1
    for name in ("accuracy", "g"):
        assert [m.where["step"] for m in report.metrics if m.name == name and "step" in m.where] == list(
            range(5, 155, 5)
        )
    assert report.metric("nmi", step=5, layer="stem", classes="unseen").value > 0.8
    assert report["g"] == report.metric("g", step=150).value
    assert ("generalization-peaked" in found(report).warnings) == collapse
    assert report["best_step"] == (100 if collapse else 150)


def test_a_tracker_gives_the_same_report_and_writes_no_cache(tmp_path, cache):
    tracker = outsample.Tracker((X, Y), preprocessing=made.prepare, **OPTIONS)
    for step, module in list(checkpoints(True))[18:22]:
        torch.save(module.state_dict(), tmp_path / f"{step}.pt")
        figures = tracker(module, step)
    tracked = tracker.report()
    assert not any(cache.iterdir())
    audited = outsample.audit((X, Y), made.network(3), weights=tmp_path / "*.pt", **OPTIONS)
    assert (tracked.metrics, found(tracked)) == (audited.metrics, found(audited))
    assert figures["g"] == tracked["g"]


def trained(tracked):
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(0)
    x, y = torch.from_numpy(X).permute(0, 3, 1, 2) / 255, torch.arange(6).repeat_interleave(24)
    module = torch.nn.Sequential(*made.network(3)[0], torch.nn.Dropout(0.2))
    loaders = [
        torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x[rows], y[rows]), 24, shuffle=True)
        for rows in (slice(0, 72, 2), slice(1, None, 2))
    ]
    tracker = outsample.Tracker(loaders[1], unseen=[3, 4, 5]) if tracked else None
    optimizer = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(3):
        for images, labels in loaders[0]:
            optimizer.zero_grad()
            noise = random.random() + np.random.rand()  # noqa: NPY002
            (noise * torch.nn.functional.cross_entropy(module(images), labels)).backward()
            optimizer.step()
        if tracker:
            figures = tracker(module)
            right = copy.deepcopy(module).eval()(x[1:72:2]).argmax(1) == y[1:72:2]
            assert figures["accuracy"] == pytest.approx(right.float().mean().item())
    return module.state_dict()


def test_training_with_and_without_a_tracker_gives_identical_weights():
    with_it, without = trained(True), trained(False)
    assert all(torch.equal(with_it[name], without[name]) for name in without)


def test_a_tracker_sees_through_compilation_and_ddp(tmp_path):
    module, prepare = made.network(3)
    tracker = outsample.Tracker((X, Y), preprocessing=prepare, **OPTIONS)
    plain = tracker(module)
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        assert tracker(torch.compile(torch.nn.parallel.DistributedDataParallel(module))) == plain
    finally:
        torch.distributed.destroy_process_group()
