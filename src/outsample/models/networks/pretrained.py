"""Loading from transformers, whatever the kind of input."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from outsample.models.networks import towers, weights
from outsample.models.networks.checkpoints import Trust
from outsample.models.networks.feeds import Feed
from outsample.models.networks.loaded import Loaded

_CLASSIFIERS = {
    "image": ("AutoModelForImageClassification", "ForImageClassification"),
    "text": ("AutoModelForSequenceClassification", "ForSequenceClassification"),
    "audio": ("AutoModelForAudioClassification", "For(Audio|Sequence)Classification"),
}
_KINDS = {"pixel_values": "image", "input_ids": "text", "input_values": "audio", "input_features": "audio"}
# Never read: a pooler, the vector that hides frames in pretraining, and the heads that predict tokens.
_UNUSED = re.compile(r"pooler|masked_spec_embed|^(cls\.|lm_head|vocab_)")


def module_in(folder: Path, state: weights.State | None, kind: str, trust: Trust) -> nn.Module:
    """The classifier if the weights have one, else the bare network."""
    import transformers

    classifier, pattern = _CLASSIFIERS[kind]
    with quiet():
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust.remote_code)
        if state is None:
            classifies = any(re.search(pattern, name) for name in config.architectures or ())
            source: dict[str, Any] = {"pretrained_model_name_or_path": folder, "trust_remote_code": trust.remote_code}
        else:
            state = weights.for_transformers(state, config)
            classifies = (width := weights.classifier_width(state)) is not None
            if classifies and width != config.num_labels:
                config.num_labels = width
            source = {"pretrained_model_name_or_path": None, "state_dict": state.tensors}
        if hasattr(config, "mask_time_prob"):  # or a checkpoint that lacks the vector for it would get a random one
            config.mask_time_prob = config.mask_feature_prob = 0.0
        loader = getattr(transformers, classifier if classifies else "AutoModel")
        if state is not None:
            loader = loader._model_mapping[type(config)]
        module, info = loader.from_pretrained(**source, config=config, dtype="float32", output_loading_info=True)
    # Any other weights that the checkpoint lacks would be scored at their random start.
    read = (name for name in info["missing_keys"] if classifies or not name.startswith("decoder."))
    missing = sorted(name for name in read if not _UNUSED.search(name))
    unexpected = sorted(name for name in info["unexpected_keys"] if not _UNUSED.search(name)) if state else []
    if missing or unexpected:
        raise weights.mismatch(state.source if state else str(folder), missing, unexpected, [])
    return module


def part_of(checkpoint: Path | str, loader: str, trust: Trust) -> Any:
    """A checkpoint's tokenizer, image processor or feature extractor, by the name of the class that loads it."""
    import transformers

    with quiet():
        return getattr(transformers, loader).from_pretrained(checkpoint, trust_remote_code=trust.remote_code)


def is_transformers(module: nn.Module) -> bool:
    return hasattr(module, "config") and hasattr(module, "base_model_prefix")


def kinds_of(module: nn.Module) -> list[str]:
    """The kinds of input that one of transformers' own classes takes. Of any other module, nothing is known."""
    if not type(module).__module__.startswith("transformers.") or not is_transformers(module):
        return []
    first = next(iter(inspect.signature(module.forward).parameters), "")
    return towers.kinds(module) or ([_KINDS[first]] if first in _KINDS else [])


def labels(config: Any) -> list[str]:
    """The names of a classifier's outputs, unless they are the placeholders."""
    names = [str(name) for _, name in sorted((config.id2label or {}).items())]
    return [] if all(re.fullmatch(r"LABEL_\d+", name) for name in names) else names


def classifies(module: nn.Module, kind: str) -> bool:
    return re.search(_CLASSIFIERS[kind][1], type(module).__name__) is not None


def encoder(module: Any, kind: str) -> nn.Module:
    """The part that gives a row's embedding: without a decoder, or a head that gives something for every position."""
    if not is_transformers(module):
        return module
    config = module.config
    config.use_cache = False
    # A block that is dropped at random in training could not be read.
    for part in module.modules():
        for holder in (part, getattr(part, "config", None)):
            if getattr(holder, "layerdrop", 0):
                holder.layerdrop = 0.0  # type: ignore[union-attr]
    if classifies(module, kind) or not type(module).__module__.startswith("transformers"):
        return module
    return module.get_encoder() if config.is_encoder_decoder else module.base_model


def with_feed(module: Any, feed: Feed) -> Loaded:
    if not is_transformers(module):
        return Loaded(module, feed)
    names = [[name] for name in labels(module.config)] or None
    return Loaded(module, feed, names, blocks=getattr(module, "_no_split_modules", None) or ())


@contextmanager
def quiet() -> Iterator[None]:
    """transformers' load reports and bars would bury ours, and we check what they report."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
