import subprocess
import sys

import made
import numpy as np
import pytest
import timm
import torch

import outsample
from outsample import cache as caching
from outsample.engine import precision
from outsample.models.networks import tuning
from outsample.models.networks.adapter import TorchNetwork

X, Y = made.pictures()


@pytest.fixture
def run(monkeypatch):
    """The sizes and precisions of the batches that networks are given."""
    batches, forward = [], TorchNetwork.forward

    def watched(self, given, dtype):
        return forward(self, (batches.append((len(batch), dtype)) or batch for batch in given), dtype)

    monkeypatch.setattr(TorchNetwork, "forward", watched)
    monkeypatch.setattr(TorchNetwork, "batch_size", lambda self, dtype: 4)
    return batches


def rows(batches):
    count = sum(size for size, _ in batches)
    batches.clear()
    return count


def test_only_rows_that_are_needed_and_new_are_run(run):
    split = made.alternating(len(X))
    outsample.audit((X, Y), made.network(), split=split, unseen="cat,dog", only="unseen")
    assert rows(run) == 60
    outsample.audit((X, Y), made.network(), split=split, unseen="cat,dog", only="score,unseen")
    assert rows(run) == 20
    assert np.array_equal(
        outsample.embed(X[::-1], made.network(), layer="1")[::-1], outsample.embed(X, made.network(), layer="1")
    )
    assert rows(run) == 0


def test_the_cache_misses_when_anything_changes(run, tmp_path):
    root, (module, prepare) = made.folder(tmp_path, X[:4], Y[:4]), made.network()
    outsample.embed(root, (module, prepare))
    assert rows(run) == 4
    for model, options in (
        (made.network(seed=1), {}),
        ((module, lambda picture: prepare(picture) / 2), {}),
        ((torch.nn.Sequential(*module, torch.nn.Tanh()), prepare), {}),
        ((module, prepare), {"precision": "bfloat16"}),
    ):
        outsample.embed(root, model, **options)
        assert rows(run) == 4
    (root / "ant/0000.png").write_bytes(made.encoded(X[70]))
    outsample.embed(root, (module, prepare))
    assert rows(run) == 4  # one row, in a batch that is filled up


def test_a_stopped_run_resumes_and_a_damaged_shard_is_redone(run, cache, monkeypatch):
    monkeypatch.setattr(caching, "SHARD_BYTES", 0)
    module, prepare = made.network()

    def stopping(picture):
        if len(run) == 5:
            raise KeyboardInterrupt
        return prepare(picture)

    with pytest.raises(KeyboardInterrupt):
        outsample.embed(X, (module, stopping))
    assert rows(run) == 20
    whole = outsample.embed(X, (module, prepare))
    assert rows(run) == 60
    for shard in cache.glob("arrays/*/*"):
        shard.write_bytes(shard.read_bytes()[:-9])
    assert np.array_equal(outsample.embed(X, (module, prepare)), whole)
    assert rows(run) == 80


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    expected = outsample.embed(X, made.network())
    (tmp_path / "file").touch()
    monkeypatch.setenv("OUTSAMPLE_CACHE", str(tmp_path / "file" / "cache"))
    assert np.array_equal(outsample.embed(X, made.network()), expected)


def test_a_row_does_not_depend_on_its_batch(tmp_path, monkeypatch):
    together = outsample.embed(X[:13], made.network())
    monkeypatch.setenv("OUTSAMPLE_CACHE", str(tmp_path))
    assert np.allclose(outsample.embed(X[12:13], made.network()), together[12:], atol=1e-6)


def test_close_calls_are_redone_in_float32(run):
    x, y = made.pictures(each=100, strength=0.1)
    module, prepare = made.network(4)
    with torch.no_grad():  # centred logits, so that many calls are close
        module[-1].weight *= 300
        module[-1].bias -= torch.from_numpy(outsample.embed(x, (module, prepare), layer="output").mean(0))
    run.clear()
    reports = [
        outsample.audit((x, y), (module, prepare), classes=made.NAMES[:4], only="score", precision=dtype)
        for dtype in ("bfloat16", "float32")
    ]
    rounded, exact = (report.results[-1].files["rows.parquet"]["prediction"] for report in reports)
    assert rounded.equals(exact)
    bfloat16 = outsample.embed(x, (module, prepare), layer="output", precision="bfloat16").argmax(1)
    assert (np.array(made.NAMES)[bfloat16] != exact).any()


@pytest.mark.parametrize(
    ("fast", "contrast", "expected"), [(True, 1, "bfloat16"), (False, 1, "float32"), (True, 1e-3, "float32")]
)
def test_auto_takes_bfloat16_only_where_it_is_faster_and_agrees(fast, contrast, expected, monkeypatch):
    monkeypatch.setattr(tuning, "bfloat16_is_faster", lambda device: fast)
    monkeypatch.setattr(precision, "_SHORT_JOB", 0)
    model = made.network()[0], lambda picture: 1 + contrast * made.prepare(picture)
    assert outsample.audit((X, Y), model, only="score").config["precision"] == expected


def test_a_cached_rerun_does_not_import_torch_and_new_weights_miss(tmp_path):
    def save():
        timm.models._hub.save_for_hf(timm.create_model("test_resnet"), tmp_path / "model", safe_serialization=True)

    save()
    root = made.folder(tmp_path / "data", X[::5], Y[::5])
    first = outsample.audit(root, tmp_path / "model", unseen="cat,dog")
    script = f"""
import sys, outsample
print(outsample.audit({str(root)!r}, {str(tmp_path / "model")!r}, unseen="cat,dog")["g"], "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [str(first["g"]), "False"]
    before = outsample.embed(root, tmp_path / "model")
    save()
    assert not np.allclose(outsample.embed(root, tmp_path / "model"), before)
