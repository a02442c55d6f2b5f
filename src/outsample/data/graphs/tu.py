"""A folder in the TU layout (Morris et al., 2020): NAME_A.txt, NAME_graph_indicator.txt and their companions."""

from pathlib import Path

import numpy as np
import pandas as pd

from outsample.errors import InputError, first_line, listing

_MARK = "_graph_indicator.txt"
_MOST_CODES = 200


def read_folder(root: Path) -> pd.DataFrame | None:
    """A row for each graph; None for a folder of another kind."""
    marks = [path for folder in (root, root / "raw") for path in sorted(folder.glob(f"[!.]*{_MARK}"))]
    if len(marks) > 1:
        raise InputError(f"{root} holds several data sets: {listing(m.name for m in marks)}. Give each its own folder.")
    if not marks:
        return None
    stem = str(marks[0]).removesuffix(_MARK)
    owner, pairs = _read(marks[0], whole=True)[:, 0], _read(Path(f"{stem}_A.txt"), whole=True) - 1
    if pairs.shape[1] != 2 or pairs.min() < 0 or pairs.max() >= len(owner):
        raise InputError(f"Each line of {stem}_A.txt must hold two node numbers, from 1 to {len(owner):,}.")
    numbers, owner = np.unique(owner, return_inverse=True)
    if (across := np.flatnonzero(owner[pairs[:, 0]] != owner[pairs[:, 1]])).size:
        raise InputError(f"Line {across[0] + 1:,} of {stem}_A.txt joins nodes of two graphs. Check {marks[0].name}.")

    nodes, edges = (_members(of, len(numbers)) for of in (owner, owner[pairs[:, 0]]))
    place = np.empty(len(owner), np.int64)
    place[np.concatenate(nodes)] = np.concatenate([np.arange(len(rows)) for rows in nodes])
    columns: dict[str, object] = {"edge_index": [list(place[pairs[rows]].T) for rows in edges]}
    columns["num_nodes"] = [len(rows) for rows in nodes]
    for part, members, count in (("node", nodes, len(owner)), ("edge", edges, len(pairs))):
        if (values := _features(f"{stem}_{part}", count)).size:
            columns["node_feat" if part == "node" else "edge_attr"] = [list(values[rows]) for rows in members]
    for name, whole in (("labels", True), ("attributes", False)):
        if (path := Path(f"{stem}_graph_{name}.txt")).exists():
            for index, values in enumerate(_read(path, len(numbers), whole=whole).T):
                columns[f"{name[:-1]}_{index + 1}" if "label" in columns else "label"] = values
    return pd.DataFrame({"id": numbers, **columns})


def _features(stem: str, count: int) -> np.ndarray:
    """The attributes, and then the labels, one-hot."""
    parts = [np.empty((count, 0))]
    if (path := Path(f"{stem}_attributes.txt")).exists():
        parts.append(_read(path, count))
    if (path := Path(f"{stem}_labels.txt")).exists():
        for codes in _read(path, count, whole=True).T:
            # Every code up to the largest, so that a file which lacks one still has the same columns.
            known = np.arange(codes.max() + 1) if 0 <= codes.min() <= codes.max() < _MOST_CODES else np.unique(codes)
            parts.append(codes[:, None] == known)
    return np.hstack(parts, dtype=np.float32)


def _members(owner: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner, minlength=count))[:-1])


def _read(path: Path, lines: int | None = None, *, whole: bool = False) -> np.ndarray:
    try:
        values = pd.read_csv(path, header=None, dtype=np.int64 if whole else np.float64).to_numpy()
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as lines of numbers ({first_line(error)}).") from error
    if lines not in (None, len(values)):
        raise InputError(f"{path} has {len(values):,} lines, and the other files call for {lines:,}.")
    return values
