"""Networks for text: encoders, decoders, the encoder of a model that has both, and classifiers."""

import copy
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from outsample.errors import InputError
from outsample.models.base import CUT
from outsample.models.networks import pretrained, sentences, towers
from outsample.models.networks.checkpoints import Trust
from outsample.models.networks.feeds import Feed, Own
from outsample.models.networks.loaded import Loaded, is_from

MOST_TOKENS = 8192  # of a model that would take more, whose attention a long document would make too costly
USUAL_TOKENS = 512  # of one that names no limit
_SENTENCE = "When I came home on the 21st, the door was open; but Zoë said that it is not a problem at all. Is it?"
MADE_UP = ("this is a good one to have, and so is that", _SENTENCE, " ".join([_SENTENCE] * 400))


class Tokens(Feed):
    """By one of transformers' tokenizers. Padding is always at the end, where it moves no real token's position."""

    def __init__(
        self, tokenizer: Any, most: int, pad: int, *, prompt: str = "", lower: bool = False, filled: bool = False
    ) -> None:
        """`filled` pads every row to `most`, and lets the network see the padding, as SigLIP was trained."""
        self.tokenizer, self.prompt, self._most, self._lower, self._filled = tokenizer, prompt, most, lower, filled
        self.fill, self.limit = {"input_ids": pad}, f"{most:,} tokens"
        self.description = f"{type(tokenizer).__name__}, at most {self.limit}" + f", after {prompt!r}" * bool(prompt)
        self._types = "token_type_ids" in tokenizer.model_input_names
        # Called directly, the Rust tokenizer is several times faster, and safe in threads.
        self._backend = copy.deepcopy(getattr(tokenizer, "backend_tokenizer", None))
        if self._backend is not None:
            self._backend.no_padding()
            self._backend.enable_truncation(most, direction=tokenizer.truncation_side)

    def made_up(self) -> tuple[str, ...]:
        return MADE_UP

    def __call__(self, text: str) -> dict[str, np.ndarray]:
        text = self.prompt + text
        ids, types, cut = self._encoded(text.lower() if self._lower else text)
        if not ids:  # an empty text, and a tokenizer that adds nothing
            ids, types = [self.tokenizer.eos_token_id or self.fill["input_ids"]], [0]
        item = {"input_ids": ids, "_mask" if self._filled else "attention_mask": [1] * len(ids)}
        item |= {"token_type_ids": types} if self._types else {}
        if self._filled:
            item = {name: [*part, *[self.fill.get(name, 0)] * (self._most - len(ids))] for name, part in item.items()}
        return {name: np.array(part, np.int64) for name, part in item.items()} | {CUT: np.array(cut)}

    def _encoded(self, text: str) -> tuple[list[int], list[int], bool]:
        if self._backend is not None:
            found = self._backend.encode(text)
            return found.ids, found.type_ids, bool(found.overflowing)
        options = {"truncation": True, "return_token_type_ids": True}
        found, longer = (self.tokenizer(text, max_length=self._most + more, **options) for more in (0, 1))
        return found["input_ids"], found["token_type_ids"], len(longer["input_ids"]) > self._most


def loaded(module: Any, preprocessing: Any, folder: Path | None, trust: Trust) -> Loaded:
    if is_from(module, "sentence_transformers"):
        return _as_saved(module)
    tokenizer, paired = getattr(preprocessing, "tokenizer", preprocessing), towers.kinds(module)
    if tokenizer is None or hasattr(tokenizer, "image_mean"):
        tokenizer = _tokenizer(module, folder, trust)
    filled = bool(paired) and module.config.model_type.startswith("siglip")
    module = towers.tower(module, "text") if paired else pretrained.encoder(module, "text")
    if not hasattr(tokenizer, "model_input_names"):
        return replace(pretrained.with_feed(module, Own(tokenizer, MADE_UP)), towers=paired)

    settings = sentences.Settings.of(folder)
    most = min(settings.most or _most_tokens(module, tokenizer), _positions(module) or MOST_TOKENS, MOST_TOKENS)
    pad = _pad(module, tokenizer)
    feed = Tokens(tokenizer, most, pad, prompt=settings.prompt, lower=settings.lower, filled=filled)
    if folder and not paired and not pretrained.classifies(module, "text"):
        ids = feed("")["input_ids"].tolist() if settings.prompt else []
        prompt_tokens = len(ids) - bool(ids and ids[-1] in tokenizer.all_special_ids)
        if steps := sentences.add_modules(module, folder, prompt_tokens, trust):
            feed.description += f"; then {', '.join(steps)}"
    return replace(pretrained.with_feed(module, feed), towers=paired)


def _as_saved(model: Any) -> Loaded:
    """A SentenceTransformer object, by way of its files, which are all that we depend on."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, pretrained.quiet():
        model.save(name, create_model_card=False)
        # The module is copied, since its weights may be mapped from the files.
        module = copy.deepcopy(pretrained.module_in(Path(name), None, "text", Trust()))
        return loaded(module, None, Path(name), Trust())


def _tokenizer(module: Any, folder: Path | None, trust: Trust) -> Any:
    source = folder or getattr(module, "name_or_path", None)
    if not source:
        raise InputError(
            f"{type(module).__name__} does not say how text is prepared for it. Give a (module, preprocessing) pair, "
            "with a tokenizer, or a function from a string to a tensor or a dict of tensors."
        )
    tokenizer = pretrained.part_of(source, "AutoTokenizer", trust)
    # With no files, transformers makes one up, to which every word is unknown.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{source} has no tokenizer. Save it there with tokenizer.save_pretrained().")
    return tokenizer


def _most_tokens(module: nn.Module, tokenizer: Any) -> int:
    named = tokenizer.model_max_length < 1e9  # else it is transformers' mark for none
    return int(tokenizer.model_max_length) if named else _positions(module) or USUAL_TOKENS


def _positions(module: nn.Module) -> int | None:
    """Those that it has embeddings for. RoBERTa's begin after its padding index."""
    for name, part in module.named_modules():
        if name.endswith("position_embeddings") and isinstance(part, nn.Embedding) and part.padding_idx is not None:
            return part.num_embeddings - part.padding_idx - 1
    count = getattr(getattr(module, "config", None), "max_position_embeddings", None)
    return count if count and count > 0 else None


def _pad(module: Any, tokenizer: Any) -> int:
    pad = next(int(value) for value in (tokenizer.pad_token_id, tokenizer.eos_token_id, 0) if value is not None)
    if not (pretrained.is_transformers(module) and pretrained.classifies(module, "text")):
        return pad
    # A decoder's classifier finds each row's last token by its own id for padding.
    if module.config.pad_token_id is None:
        module.config.pad_token_id = pad
    return int(module.config.pad_token_id)
