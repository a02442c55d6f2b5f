import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from outsample.cache import Cache
from outsample.data.load import load
from outsample.learn.attacks import affine
from outsample.learn.learners import Learner, Trained
from outsample.models.attacks import STEPS, Attack, NoGradient
from outsample.models.base import OUTPUTS
from outsample.models.resolve import resolve

DEVIATIONS = np.array([0.1, 0.25, 0.5])[:, None, None]


def normalised(picture):
    return (np.asarray(picture).transpose(2, 0, 1) / 255 - 0.4) / DEVIATIONS


def linear(x, prepare, scale=1.0):
    head = nn.Linear(3 * 64, 1)
    head.weight.data = torch.tensor(np.random.default_rng(1).normal(0, scale, (1, 3 * 64)), dtype=torch.float32)
    (model,) = resolve((nn.Sequential(nn.Flatten(), head), prepare), {}, Cache())
    model.attach(load(x, {}, Cache()))
    return model, head.weight.detach().numpy().reshape(3, 8, 8), head.bias.item()


@pytest.mark.parametrize("scale", [0.01, 100], ids=["unsure", "saturated"])
@pytest.mark.parametrize("name", STEPS)
def test_a_linear_model_is_pushed_to_the_corner_of_the_pixel_box(name, scale):
    x = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)
    model, weights, bias = linear(x, normalised, scale)
    y, attack = np.arange(6) % 2, Attack("classification", STEPS[name], OUTPUTS)
    with torch.inference_mode():
        found = model.attacked([*map(Image.fromarray, x)], np.eye(2)[y], attack)
    for step, strength in enumerate(attack.strengths):
        worst = x + strength * (1 - 2 * y)[:, None, None, None] * np.sign(weights).transpose(1, 2, 0)
        expected = [(normalised(picture) * weights).sum() + bias for picture in worst.clip(0, 255)]
        assert found[:, step, 0] == pytest.approx(expected, abs=1e-3 * scale)


def test_preprocessing_that_is_not_linear_is_refused():
    x = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    model, _, _ = linear(x, lambda picture: normalised(picture) ** 2)
    with pytest.raises(NoGradient, match="not linear"):
        model.attacked([*map(Image.fromarray, x)], np.eye(2), Attack("classification", 1, OUTPUTS))


@pytest.mark.parametrize("classes", [2, 4])
def test_a_probe_folds_into_one_matrix(classes):
    x = np.random.default_rng(0).normal(3, [1, 5, 0], (40, 3))
    probe = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, np.arange(40) % classes)
    weights, bias = affine(Trained(Learner(None, None, 0, False), [probe], np.arange(classes), None), 3)
    assert np.squeeze(x @ weights + bias) == pytest.approx(probe.decision_function(x))
