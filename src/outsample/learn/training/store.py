"""The state of runs on disk, from which a killed command goes on. It is tensors and JSON, with no pickle."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from outsample.errors import InputError, first_line
from outsample.models.networks.loaded import copied

FORMAT = "1"
Sections = dict[str, dict[str, Tensor]]


@dataclass(frozen=True)
class Store:
    """One run's file. It is replaced whole, so a kill at any moment leaves the last state or the one before."""

    path: Path
    resumable: bool = True  # else only the finished run is written

    def write(self, notes: Mapping[str, Any], sections: Sections) -> None:
        tensors = {f"{section}/{name}": value for section, part in sections.items() for name, value in part.items()}
        write_tensors(self.path, tensors, {"format": FORMAT, "notes": json.dumps(notes)})

    def read(self) -> tuple[dict[str, Any], Sections] | None:
        if not self.path.is_file():
            return None
        sections: Sections = {}
        try:
            with safe_open(self.path, "pt") as file:
                if file.metadata()["format"] != FORMAT:
                    raise ValueError("another version of outsample wrote it")
                for key in file.keys():  # noqa: SIM118 (it is no mapping)
                    section, _, name = key.partition("/")
                    sections.setdefault(section, {})[name] = file.get_tensor(key).clone()
                return json.loads(file.metadata()["notes"]), sections
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(
                f"Training cannot go on from {self.path} ({first_line(error)}). Delete it to start that run again."
            ) from error


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    draft = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(copied(tensors), draft, metadata)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except (OSError, SafetensorError) as error:
        draft.unlink(missing_ok=True)
        raise InputError(
            f"Cannot write {path}: {first_line(error)}. Make room, and repeat the command: it goes on where it was."
        ) from error
