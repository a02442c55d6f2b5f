"""What a gradient method of attribution explains, as plain data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

GRAD_CAM, LRP, INTEGRATED_GRADIENTS = "grad-cam", "lrp", "integrated-gradients"
BY_GRADIENT = (GRAD_CAM, LRP, INTEGRATED_GRADIENTS)


@dataclass(frozen=True)
class Aim:
    """Each column of `weights` times the pooled layers, side by side, is one quantity to explain."""

    layers: list[str]
    weights: np.ndarray
    undo: Literal["", "softmax", "sigmoid"] = ""  # what the network has done to its logits
