"""Kills, signals and full disks."""

import errno
import os
import shutil
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import made
import numpy as np
import pandas as pd
import pytest
from command import command

import outsample
from outsample import InputError
from outsample import cache as caching
from outsample.models.networks.adapter import TorchNetwork
from outsample.report import drafts
from outsample.report.folder import claim, read_run, write_run
from outsample.verbs import outputs

X, Y = made.pictures(3, 10)
FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture
def work(tmp_path, monkeypatch):
    """A working folder with the cache inside it. Each batch makes a shard, and the last batch is a short one."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("OUTSAMPLE_CACHE", "cache")
    monkeypatch.setattr(caching, "SHARD_BYTES", 0)
    monkeypatch.setattr(TorchNetwork, "batch_size", lambda self, dtype: 7)
    return tmp_path / "work"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*") if path.is_file()}


@contextmanager
def kills(work):
    """Copies of the folder just before and after each rename: every state in which a kill can leave the disk."""
    states, replace = [], Path.replace

    def keep():
        states.append(shutil.copytree(work, work.with_name(f"killed-{len(states)}")))

    def watched(draft, path):
        keep()
        return replace(draft, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        yield states
    keep()


def test_an_audit_killed_at_any_point_resumes_to_the_same_bytes(work, monkeypatch):
    def audit(seed=0):
        outsample.audit((X, Y), made.network(), only="score", out="run", seed=seed)

    audit(seed=1)
    earlier = contents(work / "run")
    shutil.rmtree("cache")
    with kills(work) as states:
        audit()
    expected = contents(work / "run")
    assert len(states) > 10
    for state in states:
        monkeypatch.chdir(state)
        with suppress(InputError):
            read_run(state / "run")
            assert {name: contents(state / "run")[name] for name in expected} in (earlier, expected)
        audit()
        assert contents(state / "run") == expected


@pytest.mark.parametrize("verb", ["embed", "split", "predict"])
def test_a_file_is_whole_or_absent_and_never_blocks_the_rerun(work, monkeypatch, verb):
    jobs = {
        "embed": lambda: outsample.embed(X[:5], made.network(), out="out.npy"),
        "split": lambda: outsample.split(made.table(60), out="out.csv"),
        "predict": lambda: outsample.predict(X[:5], made.network(3), classes=made.NAMES[:3], out="out.csv"),
    }
    replace = Path.replace

    def then_killed(draft, path):
        replace(draft, path)
        if path.stem == "out":
            raise KeyboardInterrupt

    with kills(work) as states, pytest.MonkeyPatch.context() as patch:
        jobs[verb]()
        expected = contents(work)
        for name in expected:
            Path(name).unlink()
        shutil.rmtree("cache")
        patch.setattr(Path, "replace", then_killed)
        with pytest.raises(KeyboardInterrupt):
            jobs[verb]()
    for state in states:
        monkeypatch.chdir(state)
        assert all(contents(state).get(name, content) == content for name, content in expected.items())
        jobs[verb]()
        assert contents(state) == expected


def test_its_own_file_is_replaced_after_the_cache_is_cleared(work):
    outsample.split(made.table(60), out="out.csv")
    try:
        os.setxattr("out.csv", "user.test", b"")
    except (OSError, AttributeError):
        pytest.skip("files have no attributes here")
    assert command(work, "cache --clear").exit_code == 0
    outsample.split(made.table(60), out="out.csv", seed=1)
    with open("out.csv", "a") as file:
        file.write("my own row\n")
    with pytest.raises(InputError, match="not as outsample wrote it"):
        outsample.split(made.table(60), out="out.csv")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("handling", ["raise", "raise RuntimeError('interrupted')"])
def test_a_signal_keeps_the_finished_rows_and_writes_no_report(work, monkeypatch, request, number, handling):
    # A shell starts its background jobs with SIGINT ignored, which outsample respects.
    request.addfinalizer(partial(signal.signal, number, signal.signal(number, lambda *_: None)))
    monkeypatch.setattr(caching, "SHARD_BYTES", 2**30)
    made.folder(work / "data", X, Y)
    (work / "net.py").write_text(f"""
import made, os, signal
def prepare(picture):
    if picture.size == (made.SIDE, made.SIDE):
        os.environ["SEEN"] += "."
        try:
            if len(os.environ["SEEN"]) == 17:
                signal.raise_signal({int(number)})
        except KeyboardInterrupt:
            {handling}
    return made.prepare(picture)
def build():
    return made.network()[0], prepare
""")
    monkeypatch.setenv("SEEN", "")
    handler, line = signal.getsignal(number), "audit data --model net.py:build --only score --out run"
    stopped = command(work, line)
    assert stopped.exit_code == 128 + number
    assert "Stopped" in stopped.output
    assert not (work / "run").exists()
    assert signal.getsignal(number) == handler
    assert command(work, line).exit_code == 0
    assert len(os.environ["SEEN"]) - 17 == 1 + len(X) - 14  # one for the trace, and all but two batches


def test_an_estimator_that_swallows_ctrl_c_is_not_scored_half_trained(monkeypatch):
    from sklearn.neural_network import MLPClassifier

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPClassifier, "_update_no_improvement_count", interrupted)
    with pytest.raises(KeyboardInterrupt):
        outsample.audit(made.table(60).drop(columns="colour"), MLPClassifier(), only="score")


@pytest.mark.parametrize("room", range(4))
def test_a_full_disk_leaves_the_earlier_run_as_it_was(work, monkeypatch, room):
    earlier, later = (outsample.audit(made.table(60), "sklearn:GaussianNB", only="score", seed=s) for s in (0, 1))
    earlier.save("run")
    before, calls = contents(work / "run"), iter(range(9))

    def fsync(descriptor):
        if next(calls) == room:
            raise FULL

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space left"):
        later.save("run")
    assert contents(work / "run") == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_temporary_folder_is_named(monkeypatch):
    from outsample.data.stores import Spool

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: open("/dev/full", "r+b", **options))  # noqa: SIM115
    with pytest.raises(InputError, match="TMPDIR"):
        Spool().append(np.zeros(3))


def test_two_runs_into_one_folder_never_mix(work):
    reports = [outsample.audit(made.table(60), "sklearn:GaussianNB", only="score", seed=seed) for seed in (0, 1)]
    for number, report in enumerate(reports):
        report.save(f"alone-{number}")
    with ThreadPoolExecutor(2) as pool:
        for turn in range(10):
            list(pool.map(lambda report, turn=turn: report.save(f"run-{turn}"), reports))
            assert contents(work / f"run-{turn}") in [contents(work / f"alone-{number}") for number in (0, 1)]


def test_a_living_writers_draft_is_not_swept(work):
    with drafts.atomic(work / "first.csv") as draft:
        draft.write_text("a\n1\n")
        outsample.split(made.table(60), out="second.csv")
    assert list(pd.read_csv("first.csv")["a"]) == [1]


def test_a_file_that_the_user_saves_during_the_job_is_kept(work):
    path = outputs.claim_file(work / "out.csv", [".csv"])
    path.write_text("mine")
    with pytest.raises(InputError, match="not as outsample wrote it"):
        outputs.write_table(made.table(60), path)
    assert contents(work) == {"out.csv": b"mine"}


def test_its_own_file_is_not_replaced_while_it_is_the_data(work):
    outsample.split(made.table(60), out="out.csv")
    with pytest.raises(InputError, match="the data itself"):
        outputs.claim_file(work / "out.csv", [".csv"], X, "*.csv")


def test_a_fit_does_not_remove_the_trained_network_in_its_folder(work):
    def save(name):
        write_run(work, {"format": 1, "command": "any", "files": ["report.json", name]}, "", {name: b"weights"})

    save("model.safetensors")
    save("model.safetensors")
    for attempt in (save, lambda name: claim(work, [name])):
        with pytest.raises(InputError, match="would remove"):
            attempt("predictor.safetensors")
    assert (work / "model.safetensors").exists()
