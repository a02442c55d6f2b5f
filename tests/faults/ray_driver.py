"""What test_ray.py runs on its cluster. It prints what came of it, as JSON."""

import json
import os
import shutil
import tempfile
import warnings
from pathlib import Path

import made
import two_nodes

import outsample
from outsample.cache import file_digest
from outsample.engine.workers import Workers
from outsample.models.networks.adapter import TorchNetwork

ADDRESS = os.environ["ADDRESS"]
NET = """
import made, neighbour, two_nodes

def prepare(picture):
    if two_nodes.visit():
        two_nodes.give_way()
    return made.prepare(picture)

def build():
    return made.network()[0].append(neighbour.Twice()), prepare
"""
NEIGHBOUR = """
import torch

class Twice(torch.nn.Module):
    def forward(self, x):
        return 2 * x
"""


def audit(ray, only="score,corruptions"):
    shutil.rmtree("cache", ignore_errors=True)
    return outsample.audit("data", "net.py:build", only=only, ray=ray, device="cpu").to_dict()["metrics"]


def train(ray):
    """The figures, and every file of weights."""
    out = Path(tempfile.mkdtemp(dir="."))
    options = {"seeds": 3, "steps": 4, "eval_every": 2, "batch_size": 8, "keep_all": True}
    report = outsample.train("data", "net.py:build", out=out, ray=ray, device="cpu", **options)
    weights = {str(path.relative_to(out)): file_digest(path) for path in out.rglob("*.safetensors")}
    return [report.to_dict()["metrics"], weights]


def refusal(fn):
    try:
        list(Workers.of({"ray": ADDRESS, "device": "cpu"}).map(fn, [0]))
    except outsample.InputError as error:
        return str(error)


def refusing(job):
    warnings.warn("A worker's warning.", stacklevel=1)
    raise outsample.InputError("A worker's refusal.")


def main():
    TorchNetwork.batch_size = lambda self, dtype: 4
    made.folder(Path("data"), *made.pictures(3, 14, strength=0.2))
    Path("net.py").write_text(NET)
    Path("neighbour.py").write_text(NEIGHBOUR)
    found = {"local": audit(None), "whole": audit(ADDRESS), "visits": two_nodes.record()}
    with warnings.catch_warnings(record=True) as caught:
        found["refusal"] = refusal(refusing)
    found["warnings"] = [str(each.message) for each in caught]
    found["missing"] = refusal(lambda job: __import__("absent_package"))
    gpus = Workers.of({"ray": ADDRESS})
    seen = gpus.map(lambda job: (job, os.environ["CUDA_VISIBLE_DEVICES"], os.listdir(HERE)), range(7))
    found["gpus"] = [gpus.count(), gpus.device("cpu"), list(seen)]
    two_nodes.doom("worker")
    found["worker"] = [train(None), train(ADDRESS)]
    two_nodes.doom("node")
    found["node"] = [found["local"], audit(ADDRESS)]
    print(json.dumps(found | {"record": two_nodes.record()}))


HERE = os.getcwd()
main()
