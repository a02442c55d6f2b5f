"""Time a default audit against its first forward pass, each in a new process with an empty cache.

    python benchmarks/audit_cost.py DATA_FOLDER --rows 10000 --model microsoft/resnet-50

The forward pass is timed inside its process, without imports, loading or the reading of the table. The audit is
timed from outside, with all of those and the report. Models must have been downloaded before.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

FIRST_PASS = """
import sys, time
from outsample.verbs.setup import open_study

study = open_study({"data": sys.argv[1], "model": sys.argv[2], "precision": "auto", "task": None, "only": []})
(model,) = study.models
model.preparer()
start = time.perf_counter()
study.view(model).compute(study.samples.everything)
print(time.perf_counter() - start)
"""


def cold(arguments: list[str], cache: Path) -> tuple[float, str]:
    start, settings = time.perf_counter(), os.environ | {"OUTSAMPLE_CACHE": str(cache)}
    done = subprocess.run([sys.executable, *arguments], env=settings, stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - start, done.stdout


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--file", default="calligraphy.parquet")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--model", default="microsoft/resnet-50")
    given = parser.parse_args()

    table = pq.read_table(given.folder / given.file)
    rows = np.sort(np.random.default_rng(0).permutation(len(table))[: given.rows])
    with tempfile.TemporaryDirectory() as place:
        data = f"{place}/rows.parquet"
        pq.write_table(table.take(rows), data)
        first = float(cold(["-c", FIRST_PASS, data, given.model], Path(place, "first"))[1])
        command = ["-m", "outsample", "audit", data, "--model", given.model, "--out", f"{place}/run"]
        whole, printed = cold(command, Path(place, "audit"))
        again, _ = cold(command, Path(place, "audit"))
    print(printed)
    print(f"{len(rows):,} images, {given.model}")
    print(f"first forward pass {first:.1f} s; audit {whole:.1f} s, or {whole / first:.2f}×; cached rerun {again:.1f} s")
