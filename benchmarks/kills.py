"""Do runs that are killed at random moments resume to the same report as an undisturbed run?

    python benchmarks/kills.py DATA_FOLDER [--runs 20]

A whole audit of CIFAR pictures with a small network, from an empty cache. Each run is a fork of this process, which has
done the imports, so that the kills land in the work. They are dealt out over its phases, and each falls after a random
share of its phase's processor time. The kernel's timer does it by a signal that nothing handles, as with `kill -9`.
"""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import timm
import torch

from outsample import InputError, cache, cli, progress
from outsample.report import folder, report
from outsample.verbs import auditing

PHASES = ("extraction", "checks", "writing", "extraction", "checks", "writing", "other work")
IMPORTS = ("cv2", "scipy.stats", "sklearn.ensemble", "sklearn.linear_model", "outsample.models.networks.families")
LINE = "audit data.parquet --model model --unseen orchid,poppy,rose,sunflower,tulip --episodes 100 --out run"


class Clock:
    """Processor time by phase, and a timer that runs in one phase only."""

    def __init__(self, fatal=None, after=0.0):
        self.fatal, self.left = fatal, max(after, 1e-6)
        self.spent, self.phase, self.since = Counter(), "", time.process_time()

    def switch(self, phase):
        signal.setitimer(signal.ITIMER_PROF, 0)
        before, now = self.phase, time.process_time()
        self.spent[before] += now - self.since
        self.phase, self.since = phase, now
        if phase == self.fatal:
            signal.setitimer(signal.ITIMER_PROF, max(self.left - self.spent[phase], 1e-6))
        return before

    @contextmanager
    def during(self, phase):
        before = self.switch(phase)
        try:
            yield
        finally:
            self.switch(before)


def run(clock):
    """The command, in a child process. True if it was killed."""
    sys.stdout.flush()
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGPROF), Path("log").read_text()
        return status != 0
    status, task = 3, progress.task

    @contextmanager
    def timed_task(title, total):
        with clock.during("extraction" if title.startswith("Running") else clock.phase), task(title, total) as advance:
            yield advance

    try:
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1), os.dup2(log, 2)
        progress.task = timed_task
        auditing.results = clock.during("checks")(auditing.results)
        report.write_run = clock.during("writing")(report.write_run)
        clock.since = time.process_time()
        with clock.during("other work"):
            status = cli.app(LINE.split(), standalone_mode=False)
        Path("spent.json").write_text(json.dumps(clock.spent))
    finally:
        os._exit(status)


def prepare(data):
    table = pq.read_table(data / "cifar-flowers.parquet")
    pq.write_table(table.take(np.sort(np.random.default_rng(0).choice(len(table), 250, replace=False))), "data.parquet")
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=0, pretrained_cfg_overlay={"input_size": (3, 64, 64)})
    timm.models._hub.save_for_hf(network, Path("model"), safe_serialization=True)


def contents():
    return {path.name: path.read_bytes() for path in Path("run").glob("*")}


def afresh():
    for name in ("cache", "run"):
        shutil.rmtree(name, ignore_errors=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in IMPORTS:
        import_module(name)
    torch.set_num_threads(1)  # OpenMP's threads do not outlive a fork
    cache.SHARD_SECONDS = 0.1  # in step with so small a job, so that a killed pass leaves part of its rows
    rng, same = np.random.default_rng(options.seed), 0
    with tempfile.TemporaryDirectory() as place:
        os.chdir(place)
        os.environ["OUTSAMPLE_CACHE"] = f"{place}/cache"
        prepare(options.data)
        run(Clock())
        expected, spent = contents(), json.loads(Path("spent.json").read_text())
        print("Undisturbed:", ", ".join(f"{phase} {spent[phase]:.2f} s" for phase in dict.fromkeys(PHASES)))
        for number in range(options.runs):
            phase, killed = PHASES[number % len(PHASES)], False
            while not killed:
                afresh()
                killed = run(Clock(phase, after := rng.uniform(0, spent[phase])))
            shards, left, honest = len(list(Path("cache").glob("arrays/*/*"))), len(contents()), True
            with suppress(InputError):  # what can be read as a run must be the whole run
                folder.read_run(Path("run"))
                honest = contents() == expected
            run(Clock())
            same += (agrees := honest and contents() == expected)
            print(
                f"{number + 1:>3}  killed {after:6.3f} s into {phase:<10}  left {shards:>3} shards and {left} files"
                f"  {'the same' if agrees else 'DIFFERENT'}"
            )
    print(f"{same} of {options.runs} resumed to a run folder that is the same, byte for byte.")
    return same != options.runs


if __name__ == "__main__":
    sys.exit(main())
