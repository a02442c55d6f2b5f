"""A whole default audit of clean data warns at most one time in twenty."""

import made
import numpy as np
import pandas as pd

import outsample

BUDGET, TABLES, PICTURES = 0.05, 200, 9


def clean_table(seed):
    """Independent rows, with columns of every role that say nothing of the label, and the options to audit them."""
    rng = np.random.default_rng(seed)
    n, task = int(rng.choice([120, 200, 400, 800], p=[0.55, 0.3, 0.1, 0.05])), seed % 4
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "c", "d"])
    frame["age"] = rng.integers(20, 70, n)
    signal = 2 * frame["a"] - 1.5 * frame["b"] + frame["c"] + (frame["age"] - 45) / 30 + rng.normal(0, 1, n)
    if rng.random() < 0.5:
        frame["colour"] = rng.choice(["red", "green", "blue"], n, p=[0.6, 0.3, 0.1])
        signal += frame["colour"] == "red"
    if rng.random() < 0.3:
        frame.loc[rng.random(n) < 0.1, "d"] = np.nan
    cuts = [[0.5], [0.75], [1 / 3, 2 / 3], None][task]
    frame["label"] = signal if cuts is None else np.array(made.NAMES)[np.searchsorted(signal.quantile(cuts), signal)]

    role, given = seed // 4 % 5, seed // 20 % 2
    lot = np.arange(n) // (4 if role == 1 else 1)
    if role == 1:
        frame["group"] = lot
    elif role == 2:
        frame["domain"] = rng.choice(["north", "south", "west"], n)
    elif role == 3:
        frame["time"] = pd.date_range("2020-01-01", periods=n)
    elif role == 4:
        frame["sex"] = rng.choice(["female", "male"], n)
    if given:
        frame["split"] = np.where(lot < 0.7 * lot.max(), "train", "test")
    options = {"input": [name for name in ("a", "b", "c", "d", "age", "colour") if name in frame]} if role == 4 else {}
    if seed % 67:  # the others get the default boosting
        options["model"] = "sklearn:Ridge" if cuts is None else "sklearn:LogisticRegression"
    return frame, options


def alarms(reports):
    assert all(check.status != "failed" for report in reports for check in report.results)
    return {seed: codes for seed, report in enumerate(reports) if (codes := made.found(report).warnings)}


def test_clean_tables_seldom_warn():
    trials = map(clean_table, range(TABLES))
    raised = alarms([outsample.audit(frame, seed=seed, **options) for seed, (frame, options) in enumerate(trials)])
    assert len(raised) <= made.at_most(BUDGET, TABLES), raised


def test_clean_pictures_seldom_warn():
    reports = []
    for seed in range(PICTURES):
        x, y = made.pictures(classes=2 + seed % 3, each=30, seed=seed)
        frame = pd.DataFrame({"image": list(x), "label": y})
        if seed % 2:
            frame["split"] = made.alternating(len(y))
        reports.append(outsample.audit(frame, model=made.network(seed=seed), seed=seed))
    raised = alarms(reports)
    assert len(raised) <= made.at_most(BUDGET, PICTURES), raised
