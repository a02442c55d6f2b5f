"""A vision transformer's patch tokens, from which masks are made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from outsample.data.images import decode
from outsample.models.networks.loaded import IMAGENET_MEAN, IMAGENET_STD
from outsample.models.networks.plan import Plan
from outsample.models.networks.session import Session


def patches(session: Session, plan: Plan, decoded: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """For a transformers DINO model. Pictures are squeezed, not cropped, so that the patches cover all of each."""
    size = plan.shape[2], plan.shape[1]
    pixels = np.array([decode.picture(image).resize(size, Image.Resampling.BICUBIC) for image in decoded])
    batch = torch.tensor((pixels / 255 - IMAGENET_MEAN) / IMAGENET_STD, dtype=torch.float32).permute(0, 3, 1, 2)
    module: Any = session.module
    module.set_attn_implementation("eager")  # the fused kernels do not give their weights
    with torch.inference_mode():
        found = module(batch.to(session.device), output_attentions=True)
    return found.last_hidden_state[:, 1:].cpu().numpy(), found.attentions[-1][:, :, 0, 1:].mean(1).cpu().numpy()
