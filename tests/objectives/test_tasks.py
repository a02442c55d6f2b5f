import numpy as np
import pytest
import torch
from objective_cases import Run, digits, hidden_classes, linear, seeds, trained
from torch import nn

from outsample.learn.objectives import ewc


def after_adapting(run, tasks):
    """Accuracy on episodes of other classes, after MAML's own inner steps."""
    right = []
    for step in range(20):
        batch = tasks.job.load(tasks.objective.rows(step), step)
        batch.network = run.network
        support, query = tasks.objective.parted(batch)
        right += (run.objective.adapted(support)(query).argmax(1) == query.y).tolist()
    return np.mean(right)


@seeds
@pytest.mark.parametrize("name", ["maml", "maml:order=2"])
def test_maml_adapts_to_new_classes_better_than_its_starting_point(name, seed):
    run = Run(name, *hidden_classes(100, 30, seed), seed=seed, steps=80, lr=0.01)
    tasks = Run("maml:shots=2", *hidden_classes(20, 20, 99))
    before, after = after_adapting(run, tasks), after_adapting(run.train(), tasks)
    assert after > max(before + 0.3, 0.8)


def test_exact_maml_gives_the_gradient_through_its_inner_steps():
    x, y = hidden_classes(3, 6, 0)
    run = Run("maml:order=2:rate=0.5", x, y, batch=12, body=lambda width: nn.Sequential(nn.Linear(width, 5), nn.Tanh()))
    weight, rows = run.network.body[0].weight, run.objective.rows(0)

    def loss():
        return run.objective.loss(run.job.load(rows, 0))

    slope = torch.autograd.grad(loss(), weight)[0]
    way = 1e-3 * slope / slope.norm()
    weight.data += way
    above = loss().item()
    weight.data -= 2 * way
    assert (above - loss().item()) / 2e-3 == pytest.approx(slope.norm().item(), rel=0.01)


@seeds
def test_ewc_and_si_forget_less_than_plain_fine_tuning_over_domains(seed):
    """The digits, with their pixels shuffled anew in each of three domains."""
    x, y, test_x, test_y = digits(seed)
    orders = [np.random.default_rng([seed, k]).permutation(64) for k in range(3)]
    train = np.vstack([x[:, order] for order in orders]), np.tile(y, 3), np.arange(3).repeat(len(y))

    def accuracies(name):
        run = trained(name, *train, seed=seed, steps=360, batch=32, lr=0.01)
        return [run.accuracy(test_x[:, order], test_y) for order in orders]

    plain = accuracies("staged")
    for name in ("ewc", "si"):
        first, _, last = found = accuracies(name)
        assert first > plain[0] + 0.15 and last > 0.6 and np.mean(found) > np.mean(plain)


@seeds
def test_ewc_and_si_forget_less_than_plain_fine_tuning_over_classes(seed):
    x, y, test_x, test_y = digits(seed)

    def narrow(inputs):
        return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, 4))  # so that the stages must share

    def first_five(name):
        run = trained(f"{name}:stages=2", x, y, seed=seed, steps=250, batch=32, lr=0.03, body=narrow)
        return (run.logits(test_x)[:, :5].argmax(1) == test_y)[test_y < 5].mean()

    plain, *held = map(first_five, ("staged", "ewc", "si"))
    assert min(held) > plain and np.mean(held) > plain + 0.05


def test_a_stage_never_sees_the_rows_of_another():
    x, y = digits(0)[:2]
    objective = Run("ewc:stages=3", x, y, steps=30).objective
    seen = [set(np.concatenate([y[objective.rows(step)] for step in range(at, at + 10)])) for at in (0, 10, 20)]
    assert seen == [{0, 1, 2, 3}, {4, 5, 6}, {7, 8, 9}]


def test_ewc_estimates_the_exact_fisher_information(monkeypatch):
    monkeypatch.setattr(ewc, "PASSES", 600)
    x, y = hidden_classes(6, 10, 0)
    run = Run("ewc:stages=2", x[:, :6], y, body=linear)
    shares, features = torch.tensor(run.logits(x[:30, :6])[:, :3]).softmax(1), torch.tensor(run.features(x[:30, :6]))
    spread = shares * (1 - shares)
    found = dict(zip(run.job.weights(), run.objective.importances(0), strict=True))["head.weight"]
    assert found[:3].numpy() == pytest.approx((spread.T @ features.square() / spread.sum()).numpy(), rel=0.25)
    assert not found[3:].any()


def test_batch_norm_keeps_the_first_stages_statistics():
    x, y = hidden_classes(4, 20, 0)
    run = trained("si", x, y, steps=10, body=lambda width: nn.Sequential(nn.Linear(width, 8), nn.BatchNorm1d(8)))
    assert run.network.body[1].num_batches_tracked == 5
