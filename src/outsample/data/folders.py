"""A folder of images, recordings or texts, `[split/]class/file`, as a table of paths."""

import os
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd

from outsample.data import splits
from outsample.data.recognise import SUFFIXES
from outsample.data.tables.files import is_notes
from outsample.errors import InputError, listing

_LITTER = ("__macosx", "__pycache__", "@eadir", "$recycle.bin")
_TEXT_WEIGHT = 0.3  # a text file or two beside each image or recording holds its boxes or its words


def holds_tables(root: Path) -> bool:
    """Whether it has nothing but .txt files of tab-separated rows, which are no documents."""
    entries = (entry for entry in root.iterdir() if not _is_litter(entry.name))
    files = list(islice((entry for entry in entries if entry.is_dir() or entry.suffix.casefold() in SUFFIXES), 100))
    return bool(files) and all(file.suffix == ".txt" and file.is_file() and _has_rows(file) for file in files)


def _has_rows(path: Path) -> bool:
    with path.open("rb") as file:
        tabs = [line.strip().count(b"\t") for line in islice(file, 20) if line.strip()]
    return len(tabs) > 1 and min(tabs) == max(tabs) > 0


def list_folder(root: Path) -> pd.DataFrame:
    """The paths (relative to `root`, in order) of the commonest kind of file, and any `label` and `split`."""
    found = _paths(root)
    if not found:
        raise InputError(
            f"The folder {root} holds no images, recordings (WAV, FLAC, MP3, Ogg) or .txt files. Expected "
            "[split/]class/file, such as train/cat/1.jpg."
        )
    kind = max(sorted(found), key=lambda kind: len(found[kind]) * (_TEXT_WEIGHT if kind == "text" else 1))
    paths = sorted(found[kind])
    frame = pd.DataFrame({kind: ["/".join(parts) for parts in paths]})
    if _has_splits(paths, root):
        frame["split"] = [parts[0] if len(parts) > 1 else "unused" for parts in paths]
        paths = [parts[1:] for parts in paths]
    if any(len(parts) > 1 for parts in paths):
        frame["label"] = [parts[0] if len(parts) > 1 else None for parts in paths]
    return frame


def _paths(root: Path) -> dict[str, list[tuple[str, ...]]]:
    found: dict[str, list[tuple[str, ...]]] = {}
    for folder, children, files in os.walk(root, followlinks=True):
        above = Path(folder).resolve()
        # Class folders are often links; one that leads back up would never end.
        children[:] = [
            name for name in children if not _is_litter(name) and not above.is_relative_to(Path(folder, name).resolve())
        ]
        parts = Path(folder).relative_to(root).parts
        for name in files:
            if not _is_litter(name) and (kind := _kind(folder, name)):
                found.setdefault(kind, []).append((*parts, name))
    return found


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _LITTER or is_notes(name)


def _kind(folder: str, name: str) -> str | None:
    suffix = os.path.splitext(name)[1].casefold()
    if suffix in SUFFIXES:
        return SUFFIXES[suffix]
    # Scanners name DICOM files by a dotted number, or give them no suffix.
    if (suffix and not suffix[1:].isdigit()) or name == "DICOMDIR" or not os.path.isfile(os.path.join(folder, name)):
        return None
    with open(os.path.join(folder, name), "rb") as file:
        return "image" if file.read(132)[128:] == b"DICM" else None


def _has_splits(paths: list[tuple[str, ...]], root: Path) -> bool:
    tops = sorted({parts[0] for parts in paths if len(parts) > 1})
    strangers = [name for name in tops if splits.code(name) is None]
    if not strangers:
        return bool(tops)
    nested = {parts[:2] for parts in paths if len(parts) > 2}
    beside_a_split = any(splits.code(top) is not None for top, _ in nested)
    # The same subfolders under every top folder are classes, and the top folders are then no classes.
    repeated = Counter(child for _, child in nested)
    alike = len(repeated) > 1 and min(repeated.values()) > 1 and all(len(parts) > 2 for parts in paths)
    if beside_a_split or (alike and len(tops) > 1):
        raise InputError(
            f"In {root}, the top folders look like splits, but {listing(strangers)} is no split name. Use train, "
            "validation and test, or list the files in a CSV with the columns path and label."
        )
    return False
