"""A predictor as data, and as the two files of a run folder. Every later release must go on reading these."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from safetensors import SafetensorError
from safetensors.numpy import load, save

from outsample.errors import InputError, first_line
from outsample.stats.moments import Linear, Moments
from outsample.stats.readout import Affine, Prior, Readout

FORMAT = 1
JSON_NAME, ARRAYS_NAME = "predictor.json", "predictor.safetensors"


@dataclass(frozen=True)
class Backbone:
    """Where a backbone is, and how to tell that it is still the same."""

    name: str  # as the user gave it
    source: str | None = None  # a hub name or an absolute path; None for a Python object, and for columns
    revision: str | None = None
    weights: str | None = None
    stamp: str | None = None  # of the file of code that the user named, which lets that file alone run unasked
    digest: str | None = None
    probe: list[float] | None = None  # what it gives for a made-up input, where its code is the user's
    precision: str | None = None
    taps: list[dict[str, Any]] = field(default_factory=list)  # the layers that are read; it runs no further
    inputs: list[str] = field(default_factory=list)  # of a table, in the order that a network receives them
    columns: list[str] | None = None  # of a table, where these are the features
    coding: list[dict[str, Any]] | None = None  # how each of those becomes numbers, unless they are an embedding

    @classmethod
    def from_json(cls, item: dict[str, Any]) -> "Backbone":
        return cls(**{known.name: item[known.name] for known in fields(cls) if known.name in item})


@dataclass(frozen=True)
class Text:
    """What enriches the prototypes of classes with few rows. Any text model would do, so none is fingerprinted."""

    model: Backbone
    descriptions: dict[str, list[str]]
    rows: dict[str, int]  # of each class that has few


class Calibration(NamedTuple):
    """Independent rows that fitted and chose nothing, projected."""

    z: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Saved:
    classes: list[str]
    goal: str
    recipe: dict[str, Any]
    backbones: list[Backbone]
    features: list[tuple[int, str]]  # a backbone's position and a layer's name, in the order that they are joined
    readout: Readout
    moments: Moments
    calibration: Calibration
    used: np.ndarray  # content hashes of the rows that it was fitted, chosen or calibrated on
    text: Text | None = None

    def files(self) -> dict[str, bytes]:
        readout = self.readout
        parts = {
            "projection": readout.projection._asdict(),
            "whitening": readout.whitening._asdict(),
            "head": readout.head._asdict(),
            "moments": vars(self.moments),
            "calibration": self.calibration._asdict(),
            "classes": {"centres": readout.centres},
            "rows": {"hashes": self.used},
        }
        arrays = save({f"{a}.{b}": np.ascontiguousarray(x) for a, part in parts.items() for b, x in part.items()})
        limits = {name: getattr(readout, name) for name in ("farthest", "least_cosine")}
        document = {
            "format": FORMAT,
            "classes": self.classes,
            "goal": self.goal,
            "recipe": self.recipe,
            "backbones": [asdict(backbone) for backbone in self.backbones],
            "features": self.features,
            "readout": {"normalised": readout.normalised, "sharpness": readout.sharpness}
            | {name: limit for name, limit in limits.items() if np.isfinite(limit)},
            "prior": readout.prior and readout.prior._asdict(),
            **({"text": asdict(self.text)} if self.text else {}),
            "arrays_digest": xxhash.xxh3_128_hexdigest(arrays),
        }
        return {JSON_NAME: json.dumps(document, indent=1, allow_nan=False).encode() + b"\n", ARRAYS_NAME: arrays}


@contextmanager
def opened(path: Path, newest: int, what: str, verb: str) -> Iterator[dict[str, Any]]:
    """A run folder's JSON, unless a later release wrote it. What the block cannot read is reported as damage."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > newest:
            raise InputError(
                f"The {what} in {path.parent} has format {document['format']}, and this version reads up to {newest}. "
                "Upgrade outsample."
            )
        yield document
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(
            f"The {what} in {path.parent} is damaged ({first_line(error)}). Copy it again, or {verb} it again."
        ) from error


def read(folder: Path) -> Saved:
    with opened(folder / JSON_NAME, FORMAT, "predictor", "fit") as document:
        content = (folder / ARRAYS_NAME).read_bytes()
        if xxhash.xxh3_128_hexdigest(content) != document["arrays_digest"]:
            raise ValueError(f"{ARRAYS_NAME} is not the file that was written with {JSON_NAME}")
        return _from(document, load(content))


def _from(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> Saved:
    def part(name: str) -> dict[str, np.ndarray]:
        return {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}

    readout = Readout(
        Affine(**part("projection")),
        Affine(**part("whitening")),
        head=Linear(**part("head")),
        centres=arrays["classes.centres"],
        prior=Prior(**document["prior"]) if document.get("prior") else None,
        **document["readout"],
    )
    text = document.get("text")
    if len(document["classes"]) != len(readout.centres):
        raise ValueError("its classes and its head differ in number")
    return Saved(
        document["classes"],
        document["goal"],
        document["recipe"],
        [Backbone.from_json(item) for item in document["backbones"]],
        [(int(position), name) for position, name in document["features"]],
        readout,
        Moments(**part("moments")),
        Calibration(**part("calibration")),
        arrays["rows.hashes"],
        Text(Backbone.from_json(text["model"]), text["descriptions"], text["rows"]) if text else None,
    )
