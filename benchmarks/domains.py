"""Leave-one-domain-out accuracy on PACS, and the adjusted gap on LaLonde's job-training data.

    python benchmarks/domains.py DATA_FOLDER [pacs] [lalonde]

The folder holds `pacs.parquet` (Li et al., 2017), and `lalonde/` with `nsw_mixtape.dta` and `cps_mixtape.dta`
(LaLonde, 1986; Dehejia and Wahba, 1999).
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import outsample

EXPECTED = {"timm/resnet18.a1_in1k": 0.66, "facebook/dinov2-small": 0.92}
CONFOUNDERS = "age,educ,black,hisp,marr,nodegree,re74,re75"


def pacs(folder: Path) -> None:
    for model, expected in EXPECTED.items():
        report = outsample.audit(folder / "pacs.parquet", model, only="domains", head="probe")
        print(f"{model}: mean {report.metric('accuracy_domain_mean').estimate}, expected about {expected}")
        for metric in report.metrics:
            if metric.name == "accuracy" and "held_out" in metric.where:
                gap = report.metric("domain_gap", held_out=metric.where["held_out"])
                print(f"  {metric.where['held_out']:<14}{metric.estimate}, gap {gap.estimate}")


def lalonde(folder: Path) -> None:
    trial, survey = (pd.read_stata(folder / "lalonde" / f"{name}_mixtape.dta") for name in ("nsw", "cps"))
    means = trial.groupby("treat")["re78"].mean()
    print(f"LaLonde: the experiment gives {means[1] - means[0]:,.0f}. Treated rows against the survey sample:")
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch) / "lalonde.csv"
        pd.concat([trial[trial["treat"] == 1], survey]).drop(columns="data_id").to_csv(table, index=False)
        report = outsample.audit(table, label="re78", domain="treat", adjust=CONFOUNDERS, only="subgroups")
    for name in ("label_gap_raw", "label_gap_matched", "label_gap_doubly_robust", "overlap"):
        print(f"  {name:<25}{report.metric(name).estimate}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["pacs", "lalonde"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"pacs": pacs, "lalonde": lalonde}[part](arguments.folder)
