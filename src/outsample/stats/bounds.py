"""Guarantees that hold whatever the data: Hoeffding's bound for a test set, and sample sizes from the VC dimension."""

import math


def hoeffding_margin(n: float, delta: float = 0.05) -> float:
    """How far a mean of `n` independent values in 0..1 can be from its expectation, but for a chance of `delta`."""
    return math.sqrt(math.log(2 / delta) / (2 * n))


def pac_lower_bound(dimension: float, epsilon: float = 0.05) -> int:
    """With fewer rows than this, no learner of that VC dimension can promise an error within `epsilon` of the best."""
    return math.ceil(round(dimension / (320 * epsilon**2), 6))


def vc_gap(dimension: float, n: float, delta: float = 0.01) -> float:
    """The most that training and true error can differ, but for a chance of `delta`. From 1 up, it says nothing."""
    # Up to its dimension, a class of models can give the rows every labelling.
    growth = dimension * math.log(2 * math.e * n / dimension) if 2 * n > dimension else 2 * n * math.log(2)
    return math.sqrt(8 * (growth + math.log(4 / delta)) / n)


def pac_upper_bound(dimension: float, epsilon: float = 0.05, delta: float = 0.01) -> int:
    """The rows that bring `vc_gap` down to `epsilon`."""
    n = dimension / epsilon**2
    for _ in range(100):  # the gap's numerator grows as a logarithm, so this settles in a few steps
        n *= (vc_gap(dimension, n, delta) / epsilon) ** 2
    return round(n)
