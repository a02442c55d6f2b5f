import json
import os
import socket
import sys
from pathlib import Path
from types import SimpleNamespace as Fake
from unittest import mock

import made
import numpy as np
import pytest
import two_nodes

import outsample
from outsample.engine import cluster, shipping, workers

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


def test_two_nodes():
    """One test, since each process of a parallel run would start a cluster of its own for a shared fixture."""
    require_ray()
    done = two_nodes.drive(Path(__file__).with_name("ray_driver.py"))
    assert done.returncode == 0, done.stderr
    found = json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))
    assert "gave-up" not in found["record"]

    # They give the local figures.
    assert len(found["local"]) > 20
    assert found["whole"] == found["local"]
    assert {name.split("-")[1] for name in found["visits"] if name.startswith("visit")} == {"1", "2"}

    # So they do when a worker dies in a training run, and a whole node in an audit's pass.
    for what in ("worker", "node"):
        assert f"killed-{what}" in found["record"]
        local, on_ray = found[what]
        assert on_ray == local, what
    assert {"model.safetensors", "checkpoints/erm-seed-2/step-4.safetensors"} <= set(found["worker"][1][1])

    # Each job has one GPU, and sees none of the driver's files. Results come in order, and no worker writes a cache.
    assert found["gpus"] == [2, "cuda", [[job, "0", []] for job in range(7)]]
    assert "cache" not in found["record"]

    # A worker's words reach the user.
    assert found["refusal"] == "A worker's refusal."
    assert "A worker's warning." in found["warnings"]
    assert "absent_package" in found["missing"]


def test_a_local_ray_listens_on_loopback_and_calls_nobody():
    require_ray()
    done = two_nodes.isolated("-c", LOCAL)
    assert done.stdout.split() == ["4", "9", "True", "0"], done.stderr[-5000:]


@pytest.mark.parametrize("inside", [{}, {"_private": Fake(node=Fake(Node=type("Node", (), {})))}])
def test_a_ray_without_the_private_method_starts_with_a_warning(monkeypatch, inside):
    started = []
    ray = Fake(is_initialized=lambda: False, init=lambda address, **_: started.append(address), **inside)
    for name in [name for name in sys.modules if name.startswith("ray.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setattr(cluster, "_joined", [])
    with pytest.warns(UserWarning, match="cloud metadata"):
        assert cluster._connected("local") is ray
    assert started == ["local"]


@pytest.mark.parametrize(("kind", "cancelled"), [(list, 2), (iter, 0)])
def test_a_stop_cancels_training_runs_and_lets_a_streams_short_jobs_end(monkeypatch, kind, cancelled):
    ray = mock.MagicMock(**{"cluster_resources.return_value": {"CPU": 1}, "nodes.return_value": []})
    ray.get.return_value, ray.wait = (1, None, []), lambda references, **_: ([], references)
    monkeypatch.setattr(cluster, "_connected", lambda address: ray)
    monkeypatch.setattr(cluster, "shipping", mock.Mock(unpacked=lambda result: result))
    results = cluster.Cluster("local", "cpu").map(abs, kind(range(9)))
    assert next(results) == 1
    results.close()
    assert ray.cancel.call_count == cancelled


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
