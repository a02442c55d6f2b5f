"""A real Ray cluster of two nodes, in namespaces of its own: it has no network but loopback, and ends with its script.

The script is the driver. Its working folder, which holds its cache too, is on a disk that the nodes cannot see.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

SPACES = ["--map-root-user", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED = ["unshare", *SPACES, "sh", "-c"]
# Where /etc/hosts lacks the machine's name, looking it up would be a call to the network.
LOOPBACK = "hostname localhost 2>/dev/null; ip link set lo up"
BUSY_MACHINE = {
    "RAY_worker_niceness": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # or other tests' memory gets these workers killed
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_worker_register_timeout_seconds": "300",
}


def possible():
    with suppress(OSError):
        trial = f"{LOOPBACK} && unshare --mount mount -t tmpfs none {shlex.quote(tempfile.gettempdir())}"
        return subprocess.run([*ISOLATED, trial], capture_output=True).returncode == 0
    return False


def isolated(*arguments, timeout=900):
    """Run Python with these arguments. $SHARED is a folder that every process can see."""
    # Ray's sockets need short paths.
    shared = tempfile.mkdtemp(prefix="ray", dir="/tmp")
    kept = {name: value for name, value in os.environ.items() if "proxy" not in name.lower() and "RAY_" not in name}
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = kept | {"RAY_USAGE_STATS_ENABLED": "0", "HF_HUB_OFFLINE": "1", "PYTHONPATH": os.pathsep.join(paths)}
    env |= BUSY_MACHINE
    env |= dict.fromkeys(["SHARED", "RAY_TMPDIR", "HOME"], shared) | {"OUTSAMPLE_CACHE": f"{shared}/cache"}
    # The shell stays as the first process, to reap the orphans.
    line = f"{LOOPBACK} && {shlex.join([sys.executable, *map(str, arguments)])}; exit $?"
    try:
        return subprocess.run([*ISOLATED, line], env=env, cwd=shared, timeout=timeout, capture_output=True, text=True)
    finally:
        shutil.rmtree(shared, ignore_errors=True)


def drive(*arguments):
    """As `isolated`, with a cluster at $ADDRESS. Each node has one processor, and claims to have one GPU."""
    return isolated(__file__, *arguments)


def doom(what):
    """In the driver: have the next worker on the second node that calls `visit` die, alone or with its "node"."""
    Path(os.environ["SHARED"], f"kill-{what}").touch()


def visit():
    """In a job: go on record, and die if the driver wants it."""
    if node := os.environ.get("NODE"):
        shared = Path(os.environ["SHARED"])
        (shared / f"visit-{node}-{os.getpid()}").touch()
        for what in ("worker", "node") if node == "2" else ():
            with suppress(FileNotFoundError):
                (shared / f"kill-{what}").rename(shared / f"killed-{what}")
                if what == "node":
                    os.kill(int((shared / "raylet").read_text()), 9)
                os.kill(os.getpid(), 9)
    return node


def give_way():
    """In a job on the first node: wait until the second has had a job, and any death that is due to it.

    Otherwise the first could take every job while the second's worker starts.
    """
    deadline = time.monotonic() + 120
    while os.environ.get("NODE") == "1" and "gave-up" not in (names := record()):
        if any(name.startswith("visit-2") for name in names) and not any(name.startswith("kill-") for name in names):
            return
        if time.monotonic() > deadline:
            Path(os.environ["SHARED"], "gave-up").touch()
        time.sleep(0.05)


def record():
    return sorted(path.name for path in Path(os.environ["SHARED"]).iterdir())


def _main():
    from outsample.engine import cluster

    shared, env = Path(os.environ["SHARED"]), dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    with cluster.private():
        from ray.cluster_utils import Cluster

        nodes, small = Cluster(), {"num_cpus": 1, "num_gpus": 1, "object_store_memory": 300 << 20}
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300, "health_check_timeout_ms": 60_000}
        os.environ["NODE"] = "1"
        nodes.add_node(**small, include_dashboard=False, no_monitor=True, _system_config=quick)
        os.environ["NODE"] = "2"
        second = nodes.add_node(**small)
        env |= {name: value for name, value in os.environ.items() if name.startswith("RAY_AUTH")}
    (shared / "raylet").write_text(str(second.all_processes["raylet"][0].process.pid))
    (shared / "driver").mkdir()
    line = f"mount -t tmpfs none driver && cd driver && {shlex.join([sys.executable, *sys.argv[1:]])}"
    env |= {"ADDRESS": nodes.address, "OUTSAMPLE_CACHE": "cache"}
    status = subprocess.call(["unshare", "--mount", "sh", "-c", line], env=env)
    nodes.shutdown()
    return status


if __name__ == "__main__":
    sys.exit(_main())
