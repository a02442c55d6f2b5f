"""CLIP-style models: a tower for images and one for text, whose embeddings are projected into one space."""

from typing import Any

from torch import Tensor, nn

from outsample.models.networks.loaded import add_output
from outsample.models.networks.plan import PROJECTED

_PARTS = {"image": ("vision_model", "visual_projection"), "text": ("text_model", "text_projection")}
_BY_FIRST_TOKEN = ("chinese_clip", "align")  # their text towers are BERT, whose pooler they pass over


def kinds(module: nn.Module) -> list[str]:
    """Empty unless the module is CLIP-style."""
    return list(_PARTS) if all(hasattr(module, name) for name, _ in _PARTS.values()) else []


def tower(module: Any, kind: str) -> nn.Module:
    """Its last layer lies in the shared space. SigLIP's does without a projection."""
    part, projection = (getattr(module, name, None) for name in _PARTS[kind])
    assert isinstance(part, nn.Module)
    if isinstance(projection, nn.Module):
        first_token = kind == "text" and module.config.model_type in _BY_FIRST_TOKEN
        add_output(part, PROJECTED, _Projection(projection, first_token))
    return part


class _Projection(nn.Module):
    def __init__(self, projection: nn.Module, first_token: bool) -> None:
        super().__init__()
        self.projection, self.first_token = projection, first_token

    def forward(self, output: Any, mask: Tensor | None) -> Tensor:
        return self.projection(output["last_hidden_state"][:, 0] if self.first_token else output["pooler_output"])
