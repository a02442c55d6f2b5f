"""A device that runs out of memory, simulated by a layer that refuses large batches."""

import weakref

import made
import numpy as np
import pytest
import torch

import outsample
from outsample.cache import Cache
from outsample.engine.memory import Halving
from outsample.models.networks.adapter import TorchNetwork

X, Y = made.pictures(3, 15)


def limited(rows, error=torch.OutOfMemoryError, message="CUDA out of memory. Tried to allocate 2.00 GiB"):
    """The network, and the sizes of the batches that it has refused."""
    (module, prepare), refused = made.network(3), []

    def refuse(_, inputs):
        if len(inputs[0]) > rows:
            refused.append(len(inputs[0]))
            raise error(message)

    module[2].register_forward_pre_hook(refuse)
    return (module, prepare), refused


@pytest.mark.parametrize(
    "fault", [(), (RuntimeError, "MPS backend out of memory"), (RuntimeError, "CUBLAS_STATUS_ALLOC_FAILED")]
)
def test_the_batch_is_halved_until_it_fits_and_stays_so(monkeypatch, fault):
    monkeypatch.setattr(TorchNetwork, "batch_size", lambda self, dtype: 20)
    expected = outsample.embed(X, made.network(3))
    Cache.default().disk.clear()
    model, refused = limited(5, *fault)
    assert np.allclose(outsample.embed(X, model), expected, atol=1e-6)
    assert refused == [20, 10]


def test_an_attack_is_halved_too():
    def attacked(model):
        Cache.default().disk.clear()
        report = outsample.audit((X, Y), model, classes=made.NAMES[:3], only="corruptions", attack="fgsm")
        return [(metric.name, metric.where, metric.value) for metric in report.metrics]

    model, refused = limited(12)
    found = attacked(model)
    assert found == attacked(limited(10**6)[0])
    assert refused
    assert "fgsm" in str(found)


def test_another_error_is_not_taken_for_it():
    model, refused = limited(5, RuntimeError, "shapes cannot be multiplied")
    with pytest.raises(RuntimeError, match="shapes"):
        outsample.embed(X, model)
    assert len(refused) == 1


def test_one_row_that_does_not_fit_is_refused_and_no_failed_pass_is_held():
    held = []

    def work(batch):
        assert not any(activation() is not None for activation in held)
        activations = np.zeros(9)
        held.append(weakref.ref(activations))
        raise torch.OutOfMemoryError("CUDA out of memory.")

    with pytest.raises(outsample.InputError, match=r"net runs out of memory on a single row.*--device cpu"):
        Halving("net")(work, range(7))
    assert len(held) == 4
