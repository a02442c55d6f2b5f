"""Embeddings, labels and groups as a caller holds them, turned into checked NumPy arrays."""

from collections.abc import Hashable, Iterable, Mapping
from hashlib import blake2b
from typing import Any

import numpy as np

from outsample.errors import InputError


def layers(embeddings: Any, n: int) -> dict[Hashable, np.ndarray]:
    """One array, a list of them or a dict of them, as a dict of finite (n, features) arrays."""
    if isinstance(embeddings, Mapping):
        named = dict(embeddings)
    elif isinstance(embeddings, list | tuple) and (not embeddings or _array(embeddings[0], "The embeddings").ndim > 1):
        named = dict(enumerate(embeddings))
    else:
        named = {0: embeddings}
    if not named:
        raise InputError("There are no embeddings. Pass an array, or a list or dict with an array for each layer.")
    return {name: _layer(values, f"The embeddings of layer {name!r}", n) for name, values in named.items()}


def _layer(values: Any, what: str, n: int) -> np.ndarray:
    x = _array(values, what)
    if x.ndim != 2 or not x.shape[1]:
        raise InputError(f"{what} have shape {x.shape}. Pool or flatten them to (rows, features).")
    if len(x) != n:
        raise InputError(f"{what} have {len(x):,} rows, but there are {n:,} labels. Pass one label for each row.")
    if len(bad := np.flatnonzero(~np.isfinite(x).all(1))):
        raise InputError(
            f"{what} hold NaN or infinity in {len(bad):,} of {n:,} rows, first in row {bad[0]}. "
            "Leave those rows out, or check whether the model has diverged."
        )
    return x


def _array(values: Any, what: str) -> np.ndarray:
    if isinstance(values, list | tuple):
        values = [_off_device(row) for row in values]
    try:
        x = np.asarray(_off_device(values))
        return x if x.dtype.kind == "f" else x.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} are not an array of numbers. Pass one of shape (rows, features).") from error


def _off_device(values: Any) -> Any:
    """A torch tensor as an array; anything else as it is."""
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    # NumPy has no bfloat16.
    return (values.float() if values.is_floating_point() and values.element_size() < 4 else values).numpy()


def codes(values: Any, what: str) -> tuple[np.ndarray, list[Hashable]]:
    """Each value's position among the distinct ones, or -1 if it is missing, and the distinct values."""
    values = _off_device(values)
    problem = f"The {what} must be a flat sequence with one name or number for each row."
    if isinstance(values, str | bytes) or getattr(values, "ndim", 1) != 1:
        raise InputError(problem)
    seen: dict[Hashable, int] = {}
    try:
        plain = map(_plain, values.to_pylist() if hasattr(values, "to_pylist") else values)
        found = [-1 if _missing(value) else seen.setdefault(value, len(seen)) for value in plain]
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error
    return np.array(found, np.intp), list(seen)


def _plain(value: Any) -> Any:
    """A NumPy or torch scalar as Python's own: tensors hash by identity, so equal ones would be different classes."""
    return _off_device(value).item() if hasattr(value, "item") else value


def _missing(value: Any) -> bool:
    """None, or a value that does not equal itself: NaN, and the NA and NaT of pandas."""
    return value is None or (value == value) is not True


def groups(values: Any, n: int) -> np.ndarray:
    """A number for each row's group. A row with none is a group of its own."""
    found, names = codes(values, "groups")
    if len(found) != n:
        raise InputError(f"There are {len(found):,} groups for {n:,} labels. Pass one group for each row.")
    return np.where(found < 0, len(names) + np.arange(n), found)


def copies(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """A key for each row, equal for rows that are the same in every array."""
    digests = [blake2b(b"".join(part.tobytes() for part in row)).digest() for row in zip(*arrays, strict=True)]
    return codes(digests, "rows")[0]
