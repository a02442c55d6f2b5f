import json
import os
import socket
import sys
from pathlib import Path

import made
import numpy as np
import pytest
import two_nodes

import outsample
from outsample.engine import shipping, workers

X, Y = made.pictures(2, 3)
LOCAL = """
from outsample.engine.workers import Workers
print(*Workers.of({"ray": "local", "device": "cpu"}).map(lambda job: job**2, [2, 3]))
sockets = [line.split() for name in ("tcp", "tcp6") for line in open("/proc/net/" + name)]
print(all("0100007F:" in socket[1] for socket in sockets if socket[3] == "0A"))
names, counts = (line.split() for line in open("/proc/net/snmp") if line.startswith("Ip:"))
print(counts[names.index("OutNoRoutes")])
"""


def require_ray():
    pytest.importorskip("ray")
    if not two_nodes.possible():
        pytest.skip("Ray is started only where `unshare` can cut it off from the network")


@pytest.fixture(scope="module")
def found():
    require_ray()
    done = two_nodes.drive(Path(__file__).with_name("ray_driver.py"))
    assert done.returncode == 0, done.stderr
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))


def test_two_nodes_give_the_local_figures(found):
    assert len(found["local"]) > 20
    assert found["whole"] == found["local"]
    assert {name.split("-")[1] for name in found["visits"] if name.startswith("visit")} == {"1", "2"}


@pytest.mark.parametrize("what", ["worker", "node"])
def test_they_do_so_when_one_is_killed_in_a_job(found, what):
    """The worker dies in a training run, and the whole node in an audit's pass."""
    assert f"killed-{what}" in found["record"]
    local, on_ray = found[what]
    assert on_ray == local


def test_trained_weights_and_checkpoints_come_back(found):
    weights = found["worker"][1][1]
    assert "model.safetensors" in weights
    assert "checkpoints/erm-seed-2/step-4.safetensors" in weights


def test_workers_see_none_of_the_drivers_files_and_write_no_cache(found):
    assert all(files == [] for _, _, files in found["gpus"][2])
    assert "cache" not in found["record"]


def test_each_job_has_one_gpu_and_results_come_in_order(found):
    count, device, seen = found["gpus"]
    assert (count, device) == (2, "cuda")
    assert [(job, visible) for job, visible, _ in seen] == [(job, "0") for job in range(7)]


def test_a_workers_words_reach_the_user(found):
    assert found["refusal"] == "A worker's refusal."
    assert "A worker's warning." in found["warnings"]
    assert "absent_package" in found["missing"]


def test_a_local_ray_listens_on_loopback_and_calls_nobody():
    require_ray()
    done = two_nodes.isolated("-c", LOCAL)
    assert done.stdout.split() == ["4", "9", "True", "0"], done.stderr[-5000:]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(workers, "find_spec", lambda name: None)
    with pytest.raises(outsample.InputError, match=r"outsample\[ray\]"):
        outsample.embed(X, made.network(), ray="local")


@pytest.mark.parametrize(("address", "words"), [("127.0.0.1:{}", "Nothing answers"), ("locale", "is no address")])
def test_a_wrong_address_is_refused_at_once(monkeypatch, address, words):
    monkeypatch.setattr(workers, "find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "ray", None)  # so that nothing can start it here
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "unset")
    with socket.socket() as closed, pytest.raises(outsample.InputError, match=words):
        closed.bind(("127.0.0.1", 0))
        outsample.audit("no data yet", ray=address.format(closed.getsockname()[1]))
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


def test_a_cached_rerun_starts_no_ray(monkeypatch):
    monkeypatch.setattr(workers, "find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "ray", None)
    expected = outsample.embed(X, made.network(), device="cpu")
    assert np.array_equal(outsample.embed(X, made.network(), device="cpu", ray="local"), expected)


def test_other_versions_on_a_worker_are_refused():
    with pytest.raises(outsample.InputError, match=r"this machine has 0\.1"):
        shipping._require(shipping.versions() | {"torch": "0.1"})
