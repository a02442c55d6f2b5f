"""The work of `split`: from DATA to the same rows with a `split` column, and an account of it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.cache import Cache
from outsample.data import columns, export, splits
from outsample.data.dividing import divide
from outsample.data.duplicates import Duplicates
from outsample.data.load import load
from outsample.data.regions import regions
from outsample.data.samples import Samples
from outsample.data.screen import unreadable_rows
from outsample.data.tables import Table
from outsample.errors import InputError, listing
from outsample.verbs import outputs, setup

REGIONS = 30
MOST_STRATA, CLUSTERS_IN_STRATUM = 10, 50  # for a numeric target


def run(options: Mapping[str, Any]) -> pd.DataFrame:
    setup.check_common(options)
    shares, path = _shares(options), _claim(options)
    loaded = load(options["data"], {**options, "hint": setup.task_hint(options, [])}, Cache.default())
    if path:
        export.require_room(loaded.table, path, loaded.roles.get("label", []))
    unseen = loaded.targets.named(options["unseen"])

    left_out = {"marked unused before": loaded.split == splits.UNUSED, "unreadable": unreadable_rows(loaded)}
    if "label" in loaded.roles:
        left_out["unlabelled"] = ~loaded.targets.labelled
    samples = loaded.take(np.flatnonzero(~np.any(list(left_out.values()), axis=0)))
    split = np.full(len(loaded), splits.UNUSED)
    split[samples.origin], account = _divided(samples, unseen, shares, options["seed"])

    sizes = zip(splits.NAMES, np.bincount(split, minlength=len(splits.NAMES)), strict=True)
    parts = ", ".join(f"{size:,} {name} ({size / len(split):.0%})" for name, size in sizes if size)
    account += [f"{mask.sum():,} rows are {why}, and are unused." for why, mask in left_out.items() if mask.any()]
    table = _with_split(loaded, split)
    images = [] if loaded.inputs.columns else columns.require(loaded.roles["input"], table.order)
    if path:
        with outputs.writing(path) as draft:
            export.write(table, images, draft)
    frame = export.as_frame(table, images, files=path is None)
    frame.attrs["summary"] = [f"{len(split):,} rows: {parts}.", *account]
    return frame


def _shares(options: Mapping[str, Any]) -> np.ndarray:
    validation, test = options["validation_share"], options["test_share"]
    if not (validation >= 0 and test > 0 and validation + test < 1):
        raise InputError(
            "--test-share must be above 0 and --validation-share at least 0, and together they must be under 1."
        )
    return np.array([1 - validation - test, validation, test])


def _claim(options: Mapping[str, Any]) -> Path | None:
    if options["out"] is None:
        return None
    return outputs.claim_file(Path(options["out"]).expanduser(), export.SUFFIXES, options["data"], options["test"])


def _divided(samples: Samples, unseen: np.ndarray, shares: np.ndarray, seed: int) -> tuple[np.ndarray, list[str]]:
    """Each row's split, and what was done in sentences."""
    targets, roles = samples.targets, {role: ", ".join(names) for role, names in samples.roles.items()}
    held = np.isin(targets.y, unseen) if len(unseen) else np.zeros(len(samples), bool)
    if held.all():
        raise InputError(f"No row of {samples.name} is left to train on. Check its labels, and --unseen.")
    ties = {"families of copies": Duplicates(samples.inputs).families()}
    if samples.group is not None:
        ties[f"groups of `{roles['group']}`"] = samples.group
    if samples.coordinates is not None:
        ties[f"regions of `{roles['coordinates']}`"] = regions(samples.coordinates, REGIONS, seed)
    clusters = splits.linked(list(ties.values()))
    split = divide(_strata(samples, clusters), clusters, samples.time, held, shares, seed)

    if empty := [splits.NAMES[side] for side in np.flatnonzero(shares) if side not in split[~held]]:
        moments = "" if samples.time is None else f" at {len(np.unique(samples.time)):,} different times"
        raise InputError(
            f"No row is left for {listing(empty)}: {samples.name} has only {len(np.unique(clusters)):,} independent "
            f"rows or groups{moments}. Give more, or pass --validation-share 0 or a larger share."
        )
    sizes = np.bincount(ties.pop("families of copies"))
    account = [
        f"{sizes[sizes > 1].sum():,} rows are copies, in {(sizes > 1).sum():,} families that are each on one side."
        if sizes.max() > 1
        else "No row is a copy of another."
    ]
    account += [f"The {len(np.unique(codes)):,} {what} are each on one side." for what, codes in ties.items()]
    if samples.time is not None:
        account.append(f"The test rows are the latest by `{roles['time']}`.")
    if len(unseen):
        account.append(f"Only the test rows hold {listing(targets.classes[code] for code in unseen)}.")
    if lost := np.count_nonzero(split == splits.UNUSED):
        account.append(f"{lost:,} rows would break one of these rules wherever they went, and are unused.")
    if targets.task == "classification" and "label" in roles:
        for side, name in ((splits.TRAIN, "training"), (splits.TEST, "test")):
            if len(lacking := np.setdiff1d(targets.y[~held], targets.y[split == side])):
                account.append(f"There is no {name} row of {listing(targets.classes[code] for code in lacking)}.")
    if len(ties) or samples.time is not None:
        flags = (f"--{role}" for role in ("group", "time", "coordinates") if role in roles)
        account.append(f"Pass the same {' and '.join(flags)} to `audit`.")
    return split, account


def _strata(samples: Samples, clusters: np.ndarray) -> np.ndarray:
    if "label" not in samples.roles:
        return np.zeros(len(samples), int)
    if samples.targets.task != "regression":
        return samples.targets.strata()
    y, count = samples.targets.y, min((clusters.max() + 1) // CLUSTERS_IN_STRATUM, MOST_STRATA)
    return np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


def _with_split(samples: Samples, split: np.ndarray) -> Table:
    """`id`, `split`, and the other columns as they were read."""
    table, roles = samples.table, samples.roles
    own, ids = columns.find("id", table.frame), pd.Series(samples.ids)
    # The user's own column stays as it is, unless two files have used the same ids.
    if own and ("id" not in roles or table.frame[own].hasnans or own in roles["input"]):
        ids = table.frame[own]
    # A patient id that came from the files' headers will be read from there again.
    gone = {own, columns.find("split", table.order), *roles.get("split", ()), *roles.get("header", ())}
    others = [name for name in table.order if name not in gone]
    frame = table.frame.drop(columns=[name for name in table.frame if name in gone])
    return replace(
        table,
        frame=frame.assign(id=ids, split=np.array(splits.NAMES)[split]),
        order=["id", "split", *others],
        names={name: names for name, names in table.names.items() if name in others},
    )
