"""`--select`: the rules that keep a checkpoint, and the rows that each one needs held out."""

from dataclasses import dataclass, replace

import numpy as np

from outsample.data import facets, labels
from outsample.data.samples import Samples
from outsample.data.splits import TEST, TRAIN, UNKNOWN, UNUSED, VALIDATION
from outsample.errors import InputError, listing, unknown
from outsample.learn.parts import divide
from outsample.models.trained.record import identifying

RULES = ("validation", "domain", "g", "last")
_SPELLINGS = {"val": "validation", "accuracy": "validation", "held-out-domain": "domain", "final": "last"}
FEWEST_CLASSES = 4  # two to train on, and two to tell apart


@dataclass(frozen=True)
class Rule:
    name: str
    named: str = ""  # the domain, or the classes, that the user wants held out

    @staticmethod
    def read(text: str) -> "Rule":
        name, _, named = str(text).partition(":")
        name = name.strip().casefold().replace("_", "-")
        name = _SPELLINGS.get(name, name)
        if name not in RULES or (named and name not in ("domain", "g")):
            raise unknown("--select rule", text, [*RULES, "domain:NAME", "g:A,B"])
        return Rule(name, named.strip())


@dataclass(frozen=True)
class Division:
    """`samples` is split as it is used. `choosing` picks checkpoints, and is neither trained on nor scored."""

    samples: Samples
    choosing: Samples | None
    held_out: list[str]  # the domains or classes of `choosing`, where it has its own
    invented: bool  # outsample drew the test rows
    copies: int  # test rows that were left out, as copies of rows that train or choose


def divided(samples: Samples, rule: Rule, unseen: np.ndarray, used: np.ndarray, seed: int, *, scores: bool) -> Division:
    """`used` marks the rows that the starting model has seen. With `scores`, even `last` gets validation rows."""
    samples, seen = _with_seen(samples, unseen)
    y, pool = samples.targets.y, np.flatnonzero(seen)
    split, invented = _three_ways(samples, pool, seed)
    spare = (split == VALIDATION) & (samples.split != VALIDATION)  # taken from the training rows
    held, names = split == VALIDATION, list[str]()
    if rule.name == "domain":
        held, names = _domain(samples, split, spare, rule.named, seed)
    elif rule.name == "g":
        chosen = _classes(samples, np.unique(y[split == TRAIN]), rule.named, seed)
        held, names = np.isin(y, chosen) & (split != TEST), [samples.targets.classes[code] for code in chosen]
        split[np.isin(y, chosen)] = UNUSED
    elif rule.name == "last" and not scores:
        held[:] = False
    split[spare & ~held & (split != UNUSED)] = TRAIN
    split[held] = UNUSED if rule.name == "g" else VALIDATION

    hashes = samples.inputs.hashes
    trained = identifying(samples, np.flatnonzero(split == TRAIN))
    held &= ~np.isin(hashes, trained)
    if not held.any() and (rule.name != "last" or scores):
        raise InputError(
            f"{samples.name} has too few distinct rows or groups to hold some out for choosing a checkpoint. "
            "Give more, or validation rows, or train one objective with --select last."
        )
    copies = (split == TEST) & (np.isin(hashes, np.union1d(trained, identifying(samples, np.flatnonzero(held)))) | used)
    split[copies] = UNUSED
    if samples.targets.task == "classification":
        _require_trained(samples, split, seen, held & (rule.name != "g"))
    if not (split[pool] == TEST).any():
        raise InputError(f"No row of {samples.name} is left to score that training has not seen. Add --test FILE.")
    choosing = samples.take(np.flatnonzero(held)) if held.any() else None
    kept = replace(samples, split=split).take(np.flatnonzero(split != UNUSED))
    return Division(replace(kept, targets=kept.targets.present()), choosing, names, invented, int(copies.sum()))


def _with_seen(samples: Samples, unseen: np.ndarray) -> tuple[Samples, np.ndarray]:
    """A mask of the rows of classes that may be trained on. Validation rows are scored where no test rows are."""
    targets, split = samples.targets, samples.split
    seen = np.ones(len(samples), bool)
    if targets.task == "classification":
        classes = np.setdiff1d(targets.y[np.isin(split, (TRAIN, UNKNOWN))], unseen)
        if len(classes) < 2:
            raise InputError("train needs training rows of two classes or more. Add some, or name fewer in --unseen.")
        seen = np.isin(targets.y, classes)
    if not (split[seen] == TEST).any():
        split = np.where(split == VALIDATION, TEST, split) if (split[seen] == VALIDATION).any() else split * 0 + UNKNOWN
    return replace(samples, split=split), seen


def _three_ways(samples: Samples, pool: np.ndarray, seed: int) -> tuple[np.ndarray, bool]:
    """`fit`'s own split, so that neither verb scores a model on rows that the other trained it on."""
    if (targets := samples.targets).task != "classification":  # which it takes for granted
        samples = replace(samples, targets=replace(targets, task="classification", y=targets.strata()))
    parts, split = divide(samples, pool, None, seed), np.full(len(samples), TEST)
    validation = parts.calibration
    if not len(validation):
        validation = divide(replace(samples, split=split * 0 + UNKNOWN), parts.fit, None, seed).test
    split[parts.fit], split[validation] = TRAIN, VALIDATION
    return split, parts.invented


def _domain(
    samples: Samples, split: np.ndarray, spare: np.ndarray, named: str, seed: int
) -> tuple[np.ndarray, list[str]]:
    if samples.domain is None:
        raise InputError("--select domain holds one source out of training. Name the column of sources with --domain.")
    facet = facets.domains(samples, samples.everything)
    training = (split == TRAIN) | spare
    trained, usable = np.setdiff1d(facet.codes[training], -1), np.setdiff1d(facet.codes[split != TEST], -1)
    chosen = np.setdiff1d(usable, trained)  # the validation rows may be a domain of their own already
    if named:
        chosen = np.array([code for code in usable if labels.key(facet.levels[code]) == labels.key(named)])
        if not len(chosen):
            raise unknown("training or validation domain", named, [facet.levels[code] for code in usable])
    elif not len(chosen) and len(trained):
        chosen = np.random.default_rng(seed).choice(trained, 1)
    if not len(np.setdiff1d(trained, chosen)):
        raise InputError("--select domain needs training rows from two domains or more. Use --select validation.")
    held = np.isin(facet.codes, chosen) & (split != TEST)
    return held, [facet.levels[code] for code in chosen]


def _classes(samples: Samples, seen: np.ndarray, named: str, seed: int) -> np.ndarray:
    if samples.targets.task != "classification" or len(seen) < FEWEST_CLASSES:
        raise InputError(
            f"--select g holds two or more classes out of training, so it needs {FEWEST_CLASSES} seen classes, with "
            "one class for each row. Use --select validation."
        )
    if not named:
        return np.sort(np.random.default_rng(seed).choice(seen, max(2, round(len(seen) / 5)), replace=False))
    chosen = samples.targets.named(named)
    if not np.isin(chosen, seen).all() or not 2 <= len(chosen) <= len(seen) - 2:
        raise InputError("--select g:A,B names two or more seen classes, and leaves two or more to train on.")
    return chosen


def _require_trained(samples: Samples, split: np.ndarray, seen: np.ndarray, held: np.ndarray) -> None:
    y = samples.targets.y
    if len(lost := np.setdiff1d(y[held | (seen & (split == TEST))], y[split == TRAIN])):
        raise InputError(
            f"Every training row of {listing(samples.targets.classes[code] for code in lost)} would be held out. "
            "Name another domain with --select domain:NAME, or use --select validation."
        )


def evenly(strata: np.ndarray, most: int, seed: int, least: int = 2) -> np.ndarray:
    """About `most` positions, with each stratum in its share, and `least` of even the rarest."""
    if len(strata) <= most:
        return np.arange(len(strata))
    order = np.random.default_rng(seed).permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    _, starts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    quotas = np.maximum(np.rint(counts * most / len(strata)), least)
    return np.sort(order[np.arange(len(order)) - starts.repeat(counts) < quotas.repeat(counts)])
