import argparse

import made
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import outsample
from outsample import InputError

X, _ = made.pictures(classes=2, each=2)


def prefixed(prefix, state):
    return {prefix + name: value for name, value in state.items()}


WRAPPINGS = {
    "plain": lambda state: state,
    "parallel and compiled": lambda state: prefixed("module._orig_mod.", state),
    "own loop": lambda state: {"epoch": 3, "model_state_dict": state, "best": np.float64(0.9), "optimizer": {}},
    "lightning": lambda state: {
        "state_dict": prefixed("net.", state) | {"loss.pos_weight": torch.ones(3)},
        "hyper_parameters": argparse.Namespace(rate=0.1),
    },
}


@pytest.mark.parametrize("wrapping", [*WRAPPINGS, "safetensors"])
def test_weights_load_however_they_were_wrapped(wrapping, tmp_path):
    trained = made.network(3, seed=1)
    path = tmp_path / ("w.safetensors" if wrapping == "safetensors" else "w.ckpt")
    state = trained[0].state_dict()
    save_file(state, path) if wrapping == "safetensors" else torch.save(WRAPPINGS[wrapping](state), path)
    assert np.array_equal(outsample.embed(X, made.network(3), weights=path), outsample.embed(X, trained))


def test_a_named_architecture_takes_the_files_head_and_channels(tmp_path):
    trained = timm.create_model("test_resnet", num_classes=7, in_chans=1).eval()
    torch.save(trained.state_dict(), tmp_path / "w.pt")
    found = outsample.embed(X, "timm/test_resnet", weights=tmp_path / "w.pt", layer="output")
    assert found.shape == (4, 7)
    assert np.allclose(found, outsample.embed(X, trained, layer="output"))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda state: {name: value for name, value in state.items() if name != "0.weight"}, "lacks '0.weight'"),
        (lambda state: prefixed("body.", state) | {"head.weight": torch.ones(2, 2)}, "also has 'head.weight'"),
        (lambda state: state | {"5.weight": torch.ones(9, 16)}, "other shapes for '5.weight'"),
        (lambda state: prefixed("body.", state) | {"mean": torch.ones(3)}, "also has .mean."),
        (lambda state: {"epoch": 1}, "no state dict"),
    ],
)
def test_a_mismatch_is_an_error(change, said, tmp_path):
    torch.save(change(made.network(3)[0].state_dict()), tmp_path / "w.pt")
    with pytest.raises(InputError, match=said):
        outsample.embed(X, made.network(3), weights=tmp_path / "w.pt")


def test_a_pickled_module_is_loaded_only_with_trust(tmp_path):
    trained = made.network(3, seed=1)
    torch.save(trained[0], tmp_path / "w.pt")
    with pytest.raises(InputError, match="--trust-pickle"):
        outsample.embed(X, made.network(3), weights=tmp_path / "w.pt")
    found = outsample.embed(X, made.network(3), weights=tmp_path / "w.pt", trust_pickle=True)
    assert np.array_equal(found, outsample.embed(X, trained))
