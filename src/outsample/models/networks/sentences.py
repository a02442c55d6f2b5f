"""The pooling and the other modules of a sentence-transformers checkpoint, built from its files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from outsample.errors import InputError, unknown
from outsample.models.networks import weights
from outsample.models.networks.checkpoints import Trust
from outsample.models.networks.layers import SENTENCE
from outsample.models.networks.loaded import add_output
from outsample.models.networks.taps import last_real, masked_mean

# Each way to pool, with the flag by which older checkpoints ask for it, in the order in which those are joined.
_POOLINGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


class Settings(NamedTuple):
    """What such a checkpoint says about its texts."""

    most: int | None = None
    lower: bool = False
    prompt: str = ""

    @staticmethod
    def of(folder: Path | None) -> "Settings":
        if folder is None:
            return Settings()
        own, general = _json(folder / "sentence_bert_config.json"), _json(folder / "config_sentence_transformers.json")
        prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name")) or ""
        return Settings(own.get("max_seq_length"), bool(own.get("do_lower_case")), prompt)


def add_modules(module: nn.Module, folder: Path, prompt_tokens: int, trust: Trust) -> list[str]:
    """Make the module end as the checkpoint does. Returns each step in words; none for any other checkpoint."""
    listed = [(entry["type"].rpartition(".")[2], folder / entry["path"]) for entry in _json(folder / "modules.json")]
    steps = [(name, place) for name, place in listed if name not in ("Transformer", "Dropout")]
    if not steps:
        return []
    if steps[0][0] != "Pooling" or any(name not in _AFTER_POOLING for name, _ in steps[1:]):
        raise InputError(
            f"{folder} has the modules {', '.join(name for name, _ in steps)}, and only Pooling and then "
            f"{', '.join(_AFTER_POOLING)} are understood. Put its embeddings in the table, and pass embeddings:NAME."
        )
    config = _json(steps[0][1] / "config.json")
    modes = config.get("pooling_mode") or [
        mode for mode, flag in _POOLINGS.items() if config.get(f"pooling_mode_{flag}")
    ]
    modes = [modes] if isinstance(modes, str) else modes or ["mean"]
    if strange := [mode for mode in modes if mode not in _POOLINGS]:
        raise unknown("pooling", strange[0], _POOLINGS)
    rest = nn.Sequential(*(_built(name, place, trust) for name, place in steps[1:]))
    add_output(module, SENTENCE, _Sentence(modes, 0 if config.get("include_prompt", True) else prompt_tokens, rest))
    return [f"{' and '.join(modes)} pooling", *(name.lower() for name, _ in steps[1:])]


class _Sentence(nn.Module):
    def __init__(self, modes: Sequence[str], skip: int, rest: nn.Module) -> None:
        super().__init__()
        self.modes, self.skip, self.rest = modes, skip, rest

    def forward(self, output: Any, mask: Tensor | None) -> Tensor:
        x = output["last_hidden_state"]
        places = torch.arange(x.shape[1], device=x.device).expand(len(x), -1)
        real = (places >= self.skip) & (True if mask is None else mask.bool())
        return self.rest(torch.cat([_pooled(x.float(), real, places, mode) for mode in self.modes], 1).to(x.dtype))


def _pooled(x: Tensor, real: Tensor, places: Tensor, mode: str) -> Tensor:
    if mode == "cls":
        return x[torch.arange(len(x), device=x.device), real.int().argmax(1)]
    if mode == "lasttoken":
        return last_real(x, real)
    if mode == "max":
        return x.where(real[..., None], -torch.inf).amax(1)
    if mode == "weightedmean":
        weight = places[..., None] + 1.0
        return masked_mean(x * weight, real) / masked_mean(weight, real).clamp(min=1)
    return masked_mean(x, real) * (1 if mode == "mean" else real.sum(1, keepdim=True).sqrt())


class _Dense(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        sizes, name = (config["in_features"], config["out_features"]), config.get("activation_function", "torch.Tanh")
        # The name is never imported: the checkpoint may be anyone's.
        known = {known: getattr(nn, known) for known in (*nn.modules.activation.__all__, "Identity")}
        if not name.startswith("torch.") or name.rpartition(".")[2] not in known:
            raise InputError(f"The checkpoint's dense layer ends in {name}, which is none of torch's activations.")
        self.linear, self.activation = nn.Linear(*sizes, config.get("bias", True)), known[name.rpartition(".")[2]]()
        self.residual: nn.Module | None = None
        if config.get("use_residual"):
            self.residual = nn.Identity() if sizes[0] == sizes[1] else nn.Linear(*sizes, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.linear(x)) + (0 if self.residual is None else self.residual(x))


class _LayerNorm(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config["dimension"])

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x)


class _Normalize(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x.float(), dim=1)


_AFTER_POOLING = {"Dense": _Dense, "LayerNorm": _LayerNorm, "Normalize": _Normalize}


def _built(name: str, place: Path, trust: Trust) -> nn.Module:
    step = _AFTER_POOLING[name](_json(place / "config.json"))
    if step.state_dict():
        files = [place / "model.safetensors", *[place / "pytorch_model.bin"] * trust.pickle]
        file = next(filter(Path.is_file, files), None)
        if file is None:
            raise InputError(f"{place} has no safetensors weights. If they are a pickle, pass --trust-pickle.")
        step.load_state_dict(weights.read(file, trust_pickle=trust.pickle).tensors)
    return step


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}
