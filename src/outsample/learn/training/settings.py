"""The budget and the seeds of a training command, checked before anything slow begins."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from outsample.data.columns import names_in
from outsample.errors import InputError

EVALUATIONS = 5
MOST_SEEDS = 100


@dataclass(frozen=True)
class Settings:
    steps: int
    batch_size: int
    lr: float
    eval_every: int

    @staticmethod
    def of(options: Mapping[str, Any]) -> "Settings":
        for name, least in (("steps", 1), ("batch_size", 2), ("eval_every", 1), ("eval_rows", 10), ("patience", 1)):
            value = options[name]
            if value is not None and (not isinstance(value, Integral) or value < least):
                raise InputError(f"--{name.replace('_', '-')} must be a whole number from {least} up, not {value!r}.")
        if not 0 < options["lr"] < math.inf:
            raise InputError(f"--lr must be a number above 0, such as 2e-4, not {options['lr']!r}.")
        steps = int(options["steps"])
        # Both rules read the curve as it goes, and five points are too few to show a turn.
        usual = math.ceil(steps / (EVALUATIONS * (4 if options["swad"] or options["patience"] else 1)))
        return Settings(steps, int(options["batch_size"]), float(options["lr"]), int(options["eval_every"] or usual))

    def rate(self, step: int) -> float:
        return self.lr * (1 - step / self.steps)

    def evaluates(self, done: int) -> bool:
        return done % self.eval_every == 0 or done == self.steps


def seeds(given: Any, first: int) -> list[int]:
    """One number is a count of seeds from `first`; several, or a Python list, are the seeds themselves."""
    if given is None:
        return [first]
    items = [given] if isinstance(given, str | Integral) else list(given)
    words = names_in([str(item) for item in items])
    if not words or not all(word.isdecimal() and int(word) < 2**32 for word in words):
        raise InputError(f"--seeds is a count, such as 3, or the seeds themselves, such as 0,1,2; not {given!r}.")
    numbers = [int(word) for word in words]
    if len(numbers) > 1 or not numbers[0] or not (isinstance(given, Integral) or isinstance(items[0], str)):
        return list(dict.fromkeys(numbers))
    if numbers[0] > MOST_SEEDS:
        raise InputError(f"--seeds {numbers[0]} would train that many times. For one run with that seed, use --seed.")
    return list(range(first, first + numbers[0]))
