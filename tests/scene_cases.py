"""Pictures of an object before a background, either of which may give the class."""

import numpy as np
from made import SIDE

COLOURS = np.array([[90, -50, -50], [-50, 90, -50], [-50, -50, 90]])


def scenes(each=40, seed=0, *, cue, clear=1.0):
    """Pictures, labels and masks. With `cue` the background's colour is the class's, else it is drawn at random.

    `clear` is how strongly the object's colour shows its class. Its shape always does.
    """
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(3), each)
    x = 128 + 0.6 * COLOURS[y if cue else rng.integers(0, 3, len(y))][:, None, None] * np.ones((SIDE, SIDE, 1))
    down, across = np.abs(np.indices((SIDE, SIDE))[:, None] - rng.integers(13, 19, (2, len(y), 1, 1)))
    shapes = [np.hypot(down, across) < 9, np.maximum(down, across) < 9, down + across < 9]
    masks = np.choose(y[:, None, None], shapes)
    x = np.where(masks[..., None], 128 + clear * COLOURS[y][:, None, None], x)
    return (x + rng.normal(0, 10, x.shape)).clip(0, 255).astype(np.uint8), np.array(["a", "b", "c"])[y], masks


def colour_reader(box=None):
    """A network that names the strongest colour, in the whole picture or in its middle alone."""
    import torch
    from made import prepare
    from torch import nn

    weight = torch.zeros(3, 3, SIDE, SIDE)
    weight[range(3), range(3), box or slice(None), box or slice(None)] = 1
    head = nn.Linear(3 * SIDE * SIDE, 3, bias=False)
    head.weight.data = 10 * weight.flatten(1) / weight[0].sum()
    return nn.Sequential(nn.Flatten(), head), prepare
