from itertools import combinations

import numpy as np
import pytest
import torch
from objective_cases import Run, coloured, digits, linear, seeds, trained
from sklearn.metrics.pairwise import rbf_kernel

from outsample.learn.objectives import coral, hsic, irm


def flipping(seed, disagreeing, copies=1):
    rng, (x, y, test_x, test_y) = np.random.default_rng(seed), digits(seed)
    x, y = np.tile(x, (copies, 1)), np.tile(y, copies)
    domains = rng.integers(2, size=len(y))
    train = (*coloured(x, y, np.array(disagreeing)[domains], rng), domains)
    return train, coloured(test_x, test_y, 0.9, rng), coloured(test_x, test_y, 0.5, rng)


@seeds
def test_irm_beats_erm_by_25_points_when_the_colour_flips(seed):
    """The recipe of the IRM paper, and the last checkpoint. Guessing would win too, so it must also read the digit."""
    train, flipped, neutral = flipping(seed, (0.1, 0.2), copies=10)
    plain, invariant = (trained(name, *train, seed=seed, steps=300, batch=256) for name in ("erm", "irm"))
    assert invariant.accuracy(*flipped) >= plain.accuracy(*flipped) + 0.25
    assert invariant.accuracy(*neutral) > 0.57


@seeds
def test_hsic_drops_a_colour_whose_errors_differ_by_domain(seed):
    train, flipped, neutral = flipping(seed, (0.0, 0.4), copies=10)
    plain, independent = (trained(name, *train, seed=seed, steps=250, batch=128) for name in ("erm", "hsic"))
    assert independent.accuracy(*flipped) >= plain.accuracy(*flipped) + 0.25
    assert independent.accuracy(*neutral) > 0.6


@seeds
def test_hsic_without_domains_finds_a_slope_under_skewed_noise_better_than_least_squares(seed):
    rng = np.random.default_rng(seed)
    x, slope = rng.normal(size=(256, 12)).astype(np.float32), rng.normal(0, 0.3, (12, 1))
    y = (x @ slope + rng.exponential(size=(256, 1)) ** 2 / 5).astype(np.float32)
    run = trained("hsic", x, y, seed=seed, steps=200, batch=128, lr=0.03, body=linear)
    basis = np.vstack([np.zeros(12), np.eye(12)]).astype(np.float32)
    found = run.logits(basis)[1:] - run.logits(basis)[0]
    least_squares = np.linalg.lstsq(x - x.mean(0), y - y.mean())[0]
    assert np.linalg.norm(found - slope) < 0.8 * np.linalg.norm(least_squares - slope)
    assert abs((y - run.logits(x)).mean()) < 0.1


@seeds
@pytest.mark.parametrize("name", ["irm", "irm-v1"])
def test_irm_regresses_on_the_cause_and_not_on_the_effect(name, seed):
    """Example 1 of the IRM paper: cause → y → effect, where the invariant weights are 1 and 0."""
    rng, domains = np.random.default_rng(seed), np.arange(8000) % 2
    cause = rng.normal(size=8000)
    y = cause + rng.normal(size=8000) * 0.7
    x = np.column_stack([cause, y + rng.normal(size=8000) * np.where(domains, 0.1, 1.0)]).astype(np.float32)

    def weights(objective):
        run = trained(objective, x, y[:, None].astype("f4"), domains, seed=seed, batch=2000, lr=0.03, body=linear)
        return (run.logits(np.eye(2, dtype="f4")) - run.logits(np.zeros((1, 2), "f4")))[:, 0]

    plain, invariant = weights("erm"), weights(name)
    assert plain == pytest.approx([0.5, 0.5], abs=0.05)
    assert invariant[0] > 0.7 and abs(invariant[1]) < 0.3


@seeds
@pytest.mark.parametrize("name", ["coral", "dann"])
def test_matching_the_domains_ignores_what_marks_them(name, seed):
    """One site adds a pattern to the digits, and the other takes it away."""
    x, y, test_x, test_y = digits(seed)
    pattern, domains = np.random.default_rng(seed).normal(0, 0.3, 64).astype(np.float32), np.arange(len(y)) % 2
    x = x + pattern * np.where(domains, 1, -1)[:, None].astype(np.float32)
    plain, matched = (trained(it, x, y, domains, seed=seed, steps=300) for it in ("erm", name))

    def moved(run):
        first, second = run.features(test_x + pattern), run.features(test_x - pattern)
        return np.square(first.mean(0) - second.mean(0)).sum() / first.var(0).sum()

    assert moved(matched) < moved(plain) / 2
    assert matched.accuracy(test_x + pattern, test_y) > 0.85


@seeds
def test_group_dro_lifts_the_worst_group(seed):
    rng, (x, digit, test_x, test_digit) = np.random.default_rng(seed), digits(seed)

    def marked(x, red):
        return np.hstack([x, np.eye(2, dtype=np.float32)[red].repeat(8, 1)])

    y, test_y = (digit < 5).astype(int), (test_digit < 5).astype(int)
    red = y ^ (rng.random(len(y)) < 0.05)

    def worst(name):
        run = trained(name, marked(x, red), y, red, seed=seed, steps=150)
        cells = [(test_x[test_y == label], label, colour) for label in (0, 1) for colour in (0, 1)]
        return min(run.accuracy(marked(rows, np.full(len(rows), colour)), label) for rows, label, colour in cells)

    plain, robust = worst("erm"), worst("group-dro")
    assert robust >= plain + 0.15


def test_group_dro_reaches_the_minimax_and_not_just_the_balanced_answer():
    """One number for targets of 0, 0 and 3: the mean is 1, and the worst error is least at 1.5."""
    domains = np.arange(300) % 3
    x, y = np.zeros((300, 1), np.float32), np.where(domains == 2, 3, 0).astype(np.float32)[:, None]
    run = trained("group-dro", x, y, domains, steps=400, batch=12, lr=0.05, body=linear)
    assert run.logits(x[:1]).item() == pytest.approx(1.5, abs=0.15)


def test_corals_distance_is_that_of_the_means_and_covariances():
    rng = np.random.default_rng(0)
    domains = rng.choice([0, 2, 5], 40)
    x = rng.normal(size=(40, 7)) * (1 + domains[:, None]) + domains[:, None]
    parts = [x[domains == domain] for domain in (0, 2, 5)]
    gaps = [
        np.square(a.mean(0) - b.mean(0)).mean() + np.square(np.cov(a.T) - np.cov(b.T)).mean()
        for a, b in combinations(parts, 2)
    ]
    assert coral.distance(torch.tensor(x), torch.tensor(domains)).item() == pytest.approx(np.mean(gaps))


def test_hsic_is_the_trace_of_the_centred_kernels():
    a, b = np.random.default_rng(0).normal(size=(2, 20, 2))
    centring = np.eye(20) - 1 / 20
    truth = np.trace(rbf_kernel(a, gamma=1) @ centring @ rbf_kernel(b, gamma=1) @ centring) / 19**2
    assert hsic.criterion(*(hsic.gaussian(torch.tensor(x)) for x in (a, b))).item() == pytest.approx(truth)


def test_irms_slope_is_the_derivative_of_the_loss_along_the_logits():
    batch = Run("erm", *digits(0)[:2]).job.load(np.arange(20), 0)
    logits = batch.logits.double()
    slope = (batch.losses(logits * (1 + 1e-6)) - batch.losses(logits)) / 1e-6
    assert irm.slopes(batch).tolist() == pytest.approx(slope.tolist(), abs=1e-5)
