"""Honest splits on two real tables, the published PAC table, and the cost of auditing small and large tables.

    python benchmarks/tables.py DATA_FOLDER [--only parkinsons,electricity,forest,pac,small,large] [--rows N]

The folder holds parkinsons.csv and electricity.csv. `large` takes a few minutes at its default of a million rows.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from outsample import audit
from outsample.stats import bounds

# The command in a process of its own, which says at its exit what it used. Linux gives that memory in kilobytes.
COMMAND = """
import atexit, json, resource, sys
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
atexit.register(lambda: print(json.dumps({"peak": peak(), "torch": "torch" in sys.modules})))
from outsample.cli import main
main()
"""


def codes(report):
    return ", ".join(f"{finding.code} ({finding.severity})" for finding in report.findings)


def show_schemes(title, report):
    for metric in report.metrics:
        if metric.name == "cv_score" and "scheme" in metric.where:
            print(f"{title}, {metric.where['scheme']}: {metric.estimate}")
    print(f"{title}, in words: {report.results[1].summary[0]}\n{title}, findings: {codes(report)}")


def parkinsons(options):
    roles = {"label": "total_UPDRS", "drop": "motor_UPDRS", "group": "subject#"}
    show_schemes("parkinsons R²", audit(options.data / "parkinsons.csv", **roles, only="score,cross-validation"))


def electricity(options):
    frame = pd.read_csv(options.data / "electricity.csv")
    report = audit(frame.assign(time=frame.index), only="score,cross-validation")
    show_schemes("electricity accuracy", report)
    print(f"electricity, the last value: {report.metric('accuracy_baseline', method='last').estimate}")


def forest(options):
    frame = pd.read_csv(options.data / "electricity.csv")
    early = frame.index < 0.8 * len(frame)
    model = RandomForestClassifier(random_state=0, n_jobs=-1).fit(
        frame[early].drop(columns="class"), frame["class"][early]
    )
    split = audit(frame.assign(split=np.where(early, "train", "test")), model, only="score")
    print(f"forest, given its split: accuracy {split['accuracy']:.3f}, gap {split['gap']:.3f}")
    whole = audit(frame, model, only="score")
    print(f"forest, given no split: has a gap: {'gap' in whole}; findings: {codes(whole)}")


def pac(options):
    for d in (10, 100):
        upper = " and ".join(f"{bounds.pac_upper_bound(d, e, 0.01):,} at ε = {e}" for e in (0.01, 0.05))
        print(f"PAC, d = {d}, δ = 0.01: lower {bounds.pac_lower_bound(d, 0.05)} at ε = 0.05; upper {upper}")


def made_up(rows):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
    return x, (x["x0"] + x["x1"] * x["x2"] + np.sin(2 * x["x3"]) + rng.normal(size=rows) > 0).astype(int)


def whole_process(x, y, name, *flags):
    """The seconds that the command takes on this table, and what it used."""
    with tempfile.TemporaryDirectory() as folder:
        frame, path = x.assign(label=y), Path(folder) / name
        (frame.to_csv if name.endswith(".csv") else frame.to_parquet)(path, index=False)
        start = time.perf_counter()
        line = [sys.executable, "-c", COMMAND, "audit", path, "--out", Path(folder) / "run", *flags]
        said = subprocess.run(line, check=True, capture_output=True, text=True).stdout
        return time.perf_counter() - start, json.loads(said.splitlines()[-1])


def small(options):
    seconds, used = whole_process(*made_up(5000), "table.csv", "--only", "score")
    print(f"--only score on 5,000 rows: {seconds:.1f} s for the whole process; torch imported: {used['torch']}")


def large(options):
    x, y = made_up(options.rows)
    start = time.perf_counter()
    HistGradientBoostingClassifier(early_stopping=False).fit(x, y)
    fit = time.perf_counter() - start
    seconds, used = whole_process(x, y, "table.parquet")
    print(
        f"all checks on {options.rows:,} × 20: {seconds:.1f} s, {seconds / fit:.1f}× one fit of {fit:.1f} s; "
        f"peak memory {used['peak'] / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (parkinsons, electricity, forest, pac, small, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    for name in arguments.only.split(","):
        parts[name](arguments)
