"""How timm, transformers and torchvision each build a network, preprocess for it and name its outputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import nn

from outsample.errors import InputError
from outsample.models.networks import audio, pretrained, text, towers, weights
from outsample.models.networks.checkpoints import Trust
from outsample.models.networks.loaded import IMAGENET_MEAN, IMAGENET_STD, Loaded, Preprocessing, is_from

Names = Sequence[Sequence[str]]


def from_timm(source: str, state: weights.State | None) -> Loaded:
    """`source` is an architecture's name, or `local-dir:` and a folder."""
    import timm

    module = timm.create_model(source, pretrained=state is None)
    names = _timm_names(module)
    if state is not None and weights.load_into(module, state, resize=True):
        names = None
    return Loaded(module, _timm_preprocessing(module).assumed(state is not None), names, general=state is None)


def from_torchvision(name: str, state: weights.State | None) -> Loaded:
    from torchvision import models

    published = models.get_model_weights(name).DEFAULT
    module = models.get_model(name, weights=published if state is None else None)
    resized = state is not None and weights.load_into(module, state, resize=True)
    transform = published.transforms()
    preprocessing = Preprocessing(transform, " ".join(str(transform).split())).assumed(state is not None)
    return Loaded(module, preprocessing, None if resized else _imagenet_names(1000), general=state is None)


def from_transformers(folder: Path, state: weights.State | None, kind: str, trust: Trust) -> Loaded:
    module = pretrained.module_in(folder, state, kind, trust)
    return replace(_BY_KIND[kind](module, None, folder, trust), general=state is None)


def from_module(module: nn.Module, preprocessing: Any = None, *, kind: str = "image") -> Loaded:
    """A module that is already built. What its library knows of it is used unless `preprocessing` is given."""
    takes = pretrained.kinds_of(module)
    if takes and kind not in takes:
        raise InputError(
            f"{type(module).__name__} is a network for {' or '.join(takes)} inputs, and these are {kind} inputs. "
            "Pass another --model, or name another column with --input."
        )
    return _BY_KIND.get(kind, _for_pictures)(module, preprocessing, None, Trust())


def _for_pictures(module: nn.Module, preprocessing: Any, folder: Path | None, trust: Trust) -> Loaded:
    """Or for rows of numbers."""
    if folder is not None:
        preprocessing = _processor_preprocessing(pretrained.part_of(folder, "AutoImageProcessor", trust))
    preprocessing, paired = getattr(preprocessing, "image_processor", preprocessing), towers.kinds(module)
    names: Names | None = None
    known: Preprocessing | None = None
    if hasattr(module, "pretrained_cfg"):
        names, known = _timm_names(module), _timm_preprocessing(module)
    elif pretrained.is_transformers(module):
        names = _transformers_names(module.config)
        known = None if preprocessing else _saved_processor(module)
        if paired:
            module, names = towers.tower(module, "image"), None
    elif is_from(module, "torchvision"):
        names = _imagenet_names(1000)
    if preprocessing is None:
        return Loaded(module, known or _assumed_preprocessing(module), names, takes_tensors=True, towers=paired)
    if not isinstance(preprocessing, Preprocessing):
        own = hasattr(preprocessing, "image_mean")
        preprocessing = _processor_preprocessing(preprocessing) if own else Preprocessing(preprocessing, "your own")
    return Loaded(module, preprocessing, names, towers=paired)


# Each takes a module, the user's preprocessing if any, the checkpoint's folder if any, and what may be trusted there.
_BY_KIND = {"image": _for_pictures, "text": text.loaded, "audio": audio.loaded}


def _timm_preprocessing(module: nn.Module) -> Preprocessing:
    import timm.data

    config = timm.data.resolve_model_data_config(module)
    built_for = getattr(getattr(module, "patch_embed", None), "img_size", None)
    channels, size = _input_channels(module), built_for or config["input_size"][1:]
    config["input_size"] = (channels, *size)
    if channels == 1:
        config |= {name: (float(np.mean(config[name])),) for name in ("mean", "std")}
    transform = timm.data.create_transform(**config)
    description = (
        f"{config['interpolation']} resize, centre {config['crop_pct']:.0%} at {size[0]} × {size[1]}, "
        f"mean {_numbers(config['mean'])}, deviation {_numbers(config['std'])}"
    )
    return Preprocessing(lambda picture: transform(picture.convert("L") if channels == 1 else picture), description)


def _timm_names(module: Any) -> Names | None:
    import timm.data

    config = module.pretrained_cfg
    labels = config.get("label_names")
    if labels:
        described = config.get("label_descriptions") or {}
        listed = [labels[key] for key in sorted(labels, key=int)] if isinstance(labels, dict) else labels
        return [[name, *_synonyms(described.get(name, ""))] for name in listed]
    return (
        _imagenet_names(module.num_classes)
        if timm.data.infer_imagenet_subset({"num_classes": module.num_classes})
        else None
    )


def _imagenet_names(width: int) -> Names:
    """Each class by its first name, its WordNet id, and then its other names."""
    from timm.data import ImageNetInfo, infer_imagenet_subset

    info = ImageNetInfo(infer_imagenet_subset({"num_classes": width}))
    described = [(info.index_to_description(index), name) for index, name in enumerate(info.label_names())]
    return [[text.split(",")[0], wordnet, *_synonyms(text)] for text, wordnet in described]


def _synonyms(text: str) -> list[str]:
    return [text, *(part.strip() for part in text.split(",")[1:])] if text else []


def _transformers_names(config: Any) -> Names | None:
    names = pretrained.labels(config)
    if not names:
        return None
    if len(names) == 1000 and names[0].startswith("tench") and names[-1].startswith("toilet"):
        return [[*standard, name] for standard, name in zip(_imagenet_names(1000), names, strict=True)]
    return [[name] for name in names]


def _processor_preprocessing(processor: Any) -> Preprocessing:
    settings = processor.to_dict()
    steps = []
    if settings.get("do_resize"):
        method = Image.Resampling(settings.get("resample", 2)).name.lower()
        steps.append(f"{method} resize to {_size(settings['size'])}")
    if settings.get("do_center_crop"):
        steps.append(f"centre crop {_size(settings['crop_size'])}")
    elif settings.get("crop_pct"):
        steps.append(f"of the centre {settings['crop_pct']:.0%}")
    if settings.get("do_normalize"):
        steps.append(f"mean {_numbers(settings['image_mean'])}, deviation {_numbers(settings['image_std'])}")
    return Preprocessing(lambda picture: processor(picture, return_tensors="pt"), ", ".join(steps))


def _saved_processor(module: Any) -> Preprocessing | None:
    if not module.name_or_path:
        return None
    try:
        processor = pretrained.part_of(module.name_or_path, "AutoImageProcessor", Trust())
    except (OSError, ValueError):
        return None
    return _processor_preprocessing(processor)


def _assumed_preprocessing(module: nn.Module) -> Preprocessing:
    """ImageNet's, which torchvision's networks and most fine-tuning recipes use."""
    from torchvision import transforms

    size = getattr(getattr(module, "config", module), "image_size", 224)
    grey = _input_channels(module) == 1
    mean, std = ((0.449,), (0.226,)) if grey else (IMAGENET_MEAN, IMAGENET_STD)
    steps = [transforms.Resize(round(size * 256 / 224)), transforms.CenterCrop(size), transforms.ToTensor()]
    transform = transforms.Compose([transforms.Grayscale()] * grey + steps + [transforms.Normalize(mean, std)])
    description = f"bilinear resize, centre 88% at {size} × {size}, mean {_numbers(mean)}, deviation {_numbers(std)}"
    return Preprocessing(transform, description).assumed()


def _input_channels(module: nn.Module) -> int:
    first = next((part for part in module.modules() if isinstance(part, nn.Conv2d)), None)
    return 1 if first is not None and first.in_channels == 1 else 3


def _size(size: dict[str, int]) -> str:
    return (
        f"{size['height']} × {size['width']}"
        if size.get("height")
        else f"{size.get('shortest_edge')} on the short side"
    )


def _numbers(values: Any) -> str:
    return "/".join(f"{value:.3g}" for value in np.ravel(values))
