"""A folder of images, `[split/]class/file`, as a table of paths."""

import os
from collections import Counter
from pathlib import Path

import pandas as pd

from outsample.data import splits
from outsample.data.images.decode import SUFFIXES
from outsample.errors import InputError, listing

_LITTER = ("__macosx", "__pycache__", "@eadir", "$recycle.bin")


def list_folder(root: Path) -> pd.DataFrame:
    """The columns `image` (relative to `root`, in path order), and `label` and `split` where the layout has them."""
    paths = _image_paths(root)
    if not paths:
        raise InputError(f"The folder {root} holds no images. Expected [split/]class/file, such as train/cat/1.jpg.")
    frame = pd.DataFrame({"image": ["/".join(parts) for parts in paths]})
    if _has_splits(paths, root):
        frame["split"] = [parts[0] if len(parts) > 1 else "unused" for parts in paths]
        paths = [parts[1:] for parts in paths]
    if any(len(parts) > 1 for parts in paths):
        frame["label"] = [parts[0] if len(parts) > 1 else None for parts in paths]
    return frame


def _image_paths(root: Path) -> list[tuple[str, ...]]:
    found = []
    for folder, children, files in os.walk(root, followlinks=True):
        above = Path(folder).resolve()
        # Class folders are often links; one that leads back up would never end.
        children[:] = [
            name for name in children if not _is_litter(name) and not above.is_relative_to(Path(folder, name).resolve())
        ]
        parts = Path(folder).relative_to(root).parts
        found += [(*parts, name) for name in files if not _is_litter(name) and _is_image(folder, name)]
    return sorted(found)


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _LITTER


def _is_image(folder: str, name: str) -> bool:
    suffix = os.path.splitext(name)[1].casefold()
    if suffix in SUFFIXES:
        return True
    # Scanners name DICOM files by a dotted number, or give them no suffix.
    if (suffix and not suffix[1:].isdigit()) or name == "DICOMDIR" or not os.path.isfile(os.path.join(folder, name)):
        return False
    with open(os.path.join(folder, name), "rb") as file:
        return file.read(132)[128:] == b"DICM"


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
            "validation and test, or list the files in a CSV with the columns image and label."
        )
    return False
