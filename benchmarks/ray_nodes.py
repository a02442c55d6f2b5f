"""Does a Ray cluster of two nodes give the figures of a local run, also when a worker or a node is killed in a job?

    python benchmarks/ray_nodes.py DATA_FOLDER [--rows 120]

ResNet-18 on a sample of PACS. The cluster has no network but loopback, and cannot see the driver's data, model or
cache. It needs Linux's `unshare`.
"""

import argparse
import json
import os
import shutil
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import two_nodes

MODEL = "timm/resnet18.a1_in1k"
NET = """
import timm, two_nodes

def build():
    module = timm.create_model("local-dir:model", pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return module, lambda picture: (two_nodes.visit(), transform(picture))[1]
"""


def driver(data, model, rows):
    import numpy as np
    import pyarrow.parquet as pq

    import outsample

    table = pq.read_table(data / "pacs.parquet", columns=["image", "label"])
    pq.write_table(table.take(np.sort(np.random.default_rng(0).choice(len(table), rows, False))), "data.parquet")
    shutil.copytree(model, "model")
    Path("net.py").write_text(NET)

    def audit(ray):
        shutil.rmtree("cache", ignore_errors=True)
        options = {"device": "cpu", "precision": "float32", "ray": ray}
        report = outsample.audit("data.parquet", "net.py:build", only="score,unseen", head="probe", **options)
        return json.dumps(report.to_dict()["metrics"]), len(report.metrics)

    expected = audit(None)
    for victim in (None, "worker", "node"):
        if victim:
            two_nodes.doom(victim)
        began = time.process_time()
        found = audit(os.environ["ADDRESS"])
        assert not victim or f"killed-{victim}" in two_nodes.record()
        print(
            f"{f'A {victim} killed' if victim else 'Two nodes':<16} {found[1]} figures,",
            "all equal to the local ones;" if found == expected else "NOT EQUAL to the local ones;",
            f"the driver took {time.process_time() - began:.1f} s",
        )
    print("Workers that ran:", *(name for name in two_nodes.record() if name.startswith("visit")))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--rows", type=int, default=120)
    parser.add_argument("--model-folder", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.model_folder:
        return driver(options.data, options.model_folder, options.rows)
    from outsample.models.networks import hub

    folder = hub.snapshot(MODEL, ["*.json", "model*.safetensors"], None)
    done = two_nodes.drive(Path(__file__).resolve(), options.data, "--rows", options.rows, "--model-folder", folder)
    ours = [line for line in done.stdout.splitlines() if line.startswith(("Two nodes", "A ", "Workers"))]
    print("\n".join(ours), done.stderr if done.returncode else "")  # Ray has much to say of a death
    return done.returncode or "NOT EQUAL" in done.stdout


if __name__ == "__main__":
    sys.exit(main())
