"""Hub names, local folders and bare architectures as sources of networks. torch is imported only to load one."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from outsample.cache import file_digest
from outsample.errors import InputError, first_line
from outsample.models.networks import hub
from outsample.models.networks.adapter import Source

if TYPE_CHECKING:
    from outsample.models.networks.loaded import Loaded
    from outsample.models.networks.weights import State

FORMS = (
    "Give a timm or transformers name such as timm/resnet18.a1_in1k, a local folder, file.py:function, "
    "sklearn:ClassName, column:NAME, probabilities:NAME or embeddings:NAME."
)
_PICKLES = ("pytorch_model*.bin", "*.pth", "*.pth.tar")
_VOCABULARIES = ("vocab.txt", "merges.txt", "bpe.codes", "*.model", "*.spm")  # those that are not JSON
# sentence-transformers keeps each of its modules in a numbered folder.
_OF_TEXT = (*_VOCABULARIES, "vocab.json", "*token*.json", "modules.json", "*sentence*.json", "[0-9]*_*/*.*")


@dataclass(frozen=True)
class Trust:
    pickle: bool = False
    remote_code: bool = False


def named(name: str) -> bool:
    """Whether this could be a hub name or an architecture."""
    return re.fullmatch(r"torchvision[:/]\w+|(\w[\w.-]*/)?\w[\w.-]*(@\w+)?", name) is not None


def architecture(name: str, trust: Trust, *, own_weights: bool) -> Callable[[Path | None], Source]:
    """Find the checkpoint once, and return what gives its source with any one file of the user's weights."""
    build: Callable[[Any, State | None, str], Loaded]
    identity: object = name
    kinds: dict[str, Sequence[object]] = {"image": ()}
    facts = []
    if name.startswith(("torchvision:", "torchvision/")):
        build = lambda families, state, _: families.from_torchvision(name[len("torchvision:") :], state)  # noqa: E731
    elif own_weights and not Path(name).is_dir() and "/" not in name.removeprefix("timm/"):
        build = lambda families, state, _: families.from_timm(name.removeprefix("timm/"), state)  # noqa: E731
    else:
        folder = Path(name) if Path(name).is_dir() else _download(name, trust, own_weights)
        is_timm, files = _inspect(name, folder, trust, own_weights)
        identity = [(file.name, file_digest(file)) for file in files]
        facts = [("Revision", folder.name)] if folder.parent.name == "snapshots" else []
        kinds = {kind: _files_for(kind, folder) for kind in _kinds(folder)}

        def build(families: Any, state: "State | None", kind: str) -> "Loaded":
            if is_timm:
                return families.from_timm(f"local-dir:{folder}", state)
            return families.from_transformers(folder, state, kind, trust)

    def source(weights_file: Path | None) -> Source:
        def load(kind: str, example: Any) -> "Loaded":
            from outsample.models.networks import families, weights

            state = weights.read(weights_file, trust_pickle=trust.pickle) if weights_file else None
            return build(families, state, kind)

        return Source(load, (identity, weights_file and file_digest(weights_file)), facts, kinds)

    return source


def _download(name: str, trust: Trust, own_weights: bool) -> Path:
    from huggingface_hub import constants
    from huggingface_hub.utils import disable_progress_bars

    constants.HF_HUB_DISABLE_TELEMETRY = True
    name, _, revision = name.partition("@")
    repository = name if "/" in name else _timm_repository(name)
    patterns = ["*.json", *_VOCABULARIES, "[0-9]*_*/model.safetensors", *["[0-9]*_*/*.bin"] * trust.pickle]
    patterns += [*["*.py"] * trust.remote_code, *["model*.safetensors"] * (not own_weights)]
    try:
        with disable_progress_bars():
            folder = hub.snapshot(repository, patterns, revision or None)
            if trust.pickle and not own_weights and not any(folder.glob("*.safetensors")):
                hub.snapshot(repository, list(_PICKLES), folder.name)
    except Exception as error:
        raise InputError(
            f"The model {name!r} is no local folder, and the Hugging Face hub did not give it "
            f"({first_line(error)}). {FORMS}"
        ) from None
    return folder


def _timm_repository(name: str) -> str:
    import timm

    config = timm.models.get_pretrained_cfg(name, allow_unregistered=True) if timm.is_model(name) else None
    if config is None or not config.hf_hub_id:
        raise InputError(f"There is no pretrained model {name!r}. {FORMS}")
    return str(config.hf_hub_id)


def _kinds(folder: Path) -> list[str]:
    """What a checkpoint takes, by its settings."""
    config = json.loads((folder / "config.json").read_bytes())
    processor = b"".join(file.read_bytes() for file in folder.glob("*processor_config.json"))
    if "vision_config" in config:
        return ["image", *["text"] * ("text_config" in config)]
    if b'"sampling_rate"' in processor or not {"conv_stride", "num_mel_bins"}.isdisjoint(config):
        return ["audio"]
    return ["text" if "vocab_size" in config and b'"image_' not in processor else "image"]


def _files_for(kind: str, folder: Path) -> list[tuple[str, str]]:
    patterns = _OF_TEXT if kind == "text" else ()
    files = sorted({file for pattern in patterns for file in folder.glob(pattern) if file.is_file()})
    return [(file.relative_to(folder).as_posix(), file_digest(file)) for file in files]


def _inspect(name: str, folder: Path, trust: Trust, own_weights: bool) -> tuple[bool, list[Path]]:
    """Whether the folder is timm's, and the files that make the model. Refuses what would run code."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        raise InputError(f"{name} has no readable config.json, so it is no timm or transformers checkpoint.") from None
    if "auto_map" in config and not trust.remote_code:
        raise InputError(f"{name} needs its own code to run. Pass --trust-remote-code if you trust it.")
    weights = [] if own_weights else sorted(folder.glob("*.safetensors"))
    if not weights and not own_weights:
        weights = sorted(file for pattern in _PICKLES for file in folder.glob(pattern))
        if not trust.pickle or not weights:
            raise InputError(
                f"{name} has no safetensors weights. If they are a pickle, which can run code when it is loaded, "
                "pass --trust-pickle."
            )
    settings = [file for pattern in ("*config.json", "*.py") for file in sorted(folder.glob(pattern))]
    return "architecture" in config and "model_type" not in config, settings + weights
