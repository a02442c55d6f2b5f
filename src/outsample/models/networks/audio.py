"""Networks for sound: Whisper's encoder, wav2vec 2.0 and its kin, and classifiers built on them."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from outsample.data.audio.sound import Sound
from outsample.errors import InputError
from outsample.models.base import CUT
from outsample.models.networks import pretrained
from outsample.models.networks.checkpoints import Trust
from outsample.models.networks.feeds import Feed, Own, as_item
from outsample.models.networks.loaded import Loaded

MOST_SECONDS = 60  # of a network with no limit of its own, whose attention grows with the square of the length
_MEL_RATE = 100  # frames of a spectrogram in a second
_RATES = (16000, 8000, 22050, 24000, 32000, 44100, 48000)


def made_up(rates: Sequence[int]) -> list[Sound]:
    """Two or three rising tones over noise, one at each rate."""
    rng, sounds = np.random.default_rng(0), []
    for seconds, rate in zip((0.6, 1.5, 0.5), rates, strict=False):
        time = np.arange(int(seconds * rate)) / rate
        wave = 0.3 * np.sin(2 * np.pi * (200 + 400 * time) * time) + 0.02 * rng.standard_normal(len(time))
        sounds.append(Sound(wave.astype(np.float32), rate))
    return sounds


class Extracted(Feed):
    """By one of transformers' feature extractors, one recording at a time, so that each is normalised by itself."""

    portable = False

    def __init__(self, extractor: Any, seconds: float) -> None:
        self._extractor, self._rate = extractor, int(extractor.sampling_rate)
        self._most, self.limit = round(seconds * self._rate), f"{seconds:g} seconds"
        self.description = f"{type(extractor).__name__}, mono at {self._rate:,} Hz, at most {self.limit}"

    def made_up(self) -> list[Sound]:
        return made_up((16000, 16000, 11025))  # the last shows a change in resampling

    def __call__(self, sound: Sound) -> dict[str, np.ndarray]:
        # A second more, so that the resampler's filter does not meet the cut.
        wave = Sound(sound.wave[: (self._most // self._rate + 2) * sound.rate], sound.rate).at(self._rate)
        return self._features(wave[: self._most]) | {CUT: np.array(len(wave) > self._most)}

    def _features(self, wave: np.ndarray, **options: Any) -> dict[str, np.ndarray]:
        item = as_item(self._extractor(wave, sampling_rate=self._rate, return_tensors="np", **options))
        assert isinstance(item, dict)
        return item


class _Whisper(Extracted):
    """Its encoder always attends to 30 seconds, as in training. The masks keep the silence out of the pooling."""

    def _features(self, wave: np.ndarray, **options: Any) -> dict[str, np.ndarray]:
        features = super()._features(wave, return_attention_mask=False)["input_features"]
        return {"input_features": features, **_whisper_masks(len(wave) / self._extractor.hop_length, features.shape[1])}


class _OwnWhisper(Own):
    """The user's function pads for Whisper too, and the recording's length tells how much of that is sound."""

    def __init__(self, apply: Callable[[Sound], Any], sounds: list[Sound], argument: str, frames: int) -> None:
        super().__init__(apply, sounds, portable=False)
        self._argument, self._frames, self.limit = argument, frames, f"{frames / _MEL_RATE:g} seconds"

    def __call__(self, sound: Sound) -> dict[str, np.ndarray]:
        item, real = super().__call__(sound), len(sound.wave) * _MEL_RATE / sound.rate
        item = item if isinstance(item, dict) else {self._argument: item}
        return item | _whisper_masks(real, self._frames) | {CUT: np.array(real > self._frames)}


def _whisper_masks(real: float, frames: int) -> dict[str, np.ndarray]:
    mask = np.arange(frames) < max(real, 1)
    return {"_mel_mask": mask, "_frame_mask": mask[::2]}


class _Waves(Extracted):
    """For a network that begins with strided convolutions over the wave."""

    def __init__(self, extractor: Any, kernels: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__(extractor, MOST_SECONDS)
        self._hop = int(np.prod(strides))
        self._span = 1 + int(np.dot(np.subtract(kernels, 1), np.cumprod([1, *strides[:-1]])))  # of one frame

    def _features(self, wave: np.ndarray, **options: Any) -> dict[str, np.ndarray]:
        item = super()._features(np.pad(wave, (0, max(self._span - len(wave), 0))), return_attention_mask=True)
        return item | {"_frame_mask": np.ones((len(item["input_values"]) - self._span) // self._hop + 1, bool)}


def loaded(module: Any, preprocessing: Any, folder: Path | None, trust: Trust) -> Loaded:
    extractor = getattr(preprocessing, "feature_extractor", preprocessing) or _extractor(module, folder, trust)
    module = pretrained.encoder(module, "audio")
    if not hasattr(extractor, "sampling_rate"):
        return pretrained.with_feed(module, _own(module, extractor))
    config = getattr(module, "config", None)
    if hasattr(extractor, "chunk_length") and hasattr(extractor, "hop_length"):
        return pretrained.with_feed(module, _Whisper(extractor, extractor.chunk_length))
    if config is not None and hasattr(config, "conv_stride"):
        _normalise_rows_apart(module)
        return pretrained.with_feed(module, _Waves(extractor, config.conv_kernel, config.conv_stride))
    frames = getattr(extractor, "max_length", None)  # of a spectrogram of a fixed size
    return pretrained.with_feed(module, Extracted(extractor, frames / _MEL_RATE if frames else MOST_SECONDS))


def _own(module: nn.Module, function: Callable[..., Any]) -> Own:
    """`function` takes a wave and its rate, or one `Sound`."""
    required = [p for p in _parameters(function) if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    apply = (lambda sound: function(*sound)) if len(required) == 2 else function
    whisper: Any = next((part for part in module.modules() if type(part).__name__ == "WhisperEncoder"), None)
    if whisper is None:
        return Own(apply, _accepted(apply), portable=False)
    return _OwnWhisper(apply, _accepted(apply), _parameters(module.forward)[0].name, 2 * whisper.max_source_positions)


def _accepted(apply: Callable[[Sound], Any]) -> list[Sound]:
    """Made-up sounds at the first rate that the user's function takes. It may insist on that of their data."""
    for rate in _RATES:
        with suppress(Exception):
            apply((sounds := made_up([rate, rate]))[0])
            return sounds
    return made_up(_RATES[:2])


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def _extractor(module: Any, folder: Path | None, trust: Trust) -> Any:
    source = folder or getattr(module, "name_or_path", None)
    if not source:
        raise InputError(
            f"{type(module).__name__} does not say how sound is prepared for it. Give a (module, preprocessing) pair, "
            "with a feature extractor, or a function from a wave and its rate to a tensor or a dict of tensors."
        )
    return pretrained.part_of(source, "AutoFeatureExtractor", trust)


class _RowNorm(nn.GroupNorm):
    """wav2vec 2.0 Base normalises its first convolution over all of time, of which padding must be no part."""

    frames: list[int] | None = None  # the real ones in each row of the batch that is being run

    def forward(self, x: Tensor) -> Tensor:
        if self.frames is None or min(self.frames) == x.shape[2]:
            return super().forward(x)
        rows = [super(_RowNorm, self).forward(row[None, :, :count]) for row, count in zip(x, self.frames, strict=True)]
        return torch.cat([functional.pad(row, (0, x.shape[2] - row.shape[2])) for row in rows])


def _normalise_rows_apart(module: Any) -> None:
    layers = getattr(getattr(module.base_model, "feature_extractor", None), "conv_layers", None)
    if layers and type(getattr(layers[0], "layer_norm", None)) is nn.GroupNorm:
        layers[0].layer_norm.__class__ = _RowNorm
        module.base_model.register_forward_pre_hook(_count_frames, with_kwargs=True)


def _count_frames(module: Any, args: Any, kwargs: dict[str, Any]) -> None:
    first, mask = module.feature_extractor.conv_layers[0], kwargs.get("attention_mask")
    (kernel,), (stride,) = first.conv.kernel_size, first.conv.stride
    first.layer_norm.frames = None if mask is None else ((mask.sum(1) - kernel) // stride + 1).tolist()
