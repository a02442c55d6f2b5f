import numpy as np
import pytest
import torch
from objective_cases import Run, digits, hidden_classes, linear, seeds, trained
from torch import nn

from outsample.errors import InputError
from outsample.learn.remedies.adversarial import Adversarial
from outsample.learn.remedies.base import Remedy
from outsample.learn.remedies.swad import SWAD


def test_weight_decay_shrinks_what_the_loss_leaves_alone_by_the_known_factor_and_spares_biases():
    x, y = np.zeros((20, 4), np.float32), np.arange(20) % 2
    run = Run("erm", x, y, steps=20, lr=0.01, body=linear, weight_decay=2.0)
    before = run.network.body[0].weight.detach().clone()
    factor = np.prod(1 - 2.0 * 0.01 * (1 - np.arange(20) / 20))
    assert torch.allclose(run.train().network.body[0].weight, before * factor)
    assert {weight.ndim for weight in run.regimen.groups()[1]["params"]} == {1}


@seeds
def test_dropout_gives_features_that_survive_losing_some(seed):
    x, y, test_x, test_y = digits(seed)
    kept = np.random.default_rng(0).random((len(test_y), 64)) < 0.5

    def maimed(**remedy):
        run = trained("erm", x, y, seed=seed, lr=0.01, **remedy)
        assert np.array_equal(run.logits(test_x), run.logits(test_x))
        logits = run.network.head(torch.tensor(run.features(test_x) * kept * 2))
        return (logits.argmax(1).numpy() == test_y).mean()

    plain, dropped = maimed(), maimed(dropout=0.5)
    assert dropped > plain + 0.08


@seeds
def test_augmentation_teaches_what_the_rows_do_not_show(seed):
    x, y, test_x, test_y = digits(seed)
    noisy = test_x + np.random.default_rng(0).normal(0, 0.5, test_x.shape).astype(np.float32)
    plain, augmented = (trained("erm", x, y, seed=seed, lr=0.02, augment=it) for it in ([], ["noise:0.5"]))
    assert augmented.accuracy(noisy, test_y) > plain.accuracy(noisy, test_y) + 0.05


@seeds
def test_adversarial_training_relies_on_the_one_feature_that_an_attack_cannot_turn(seed):
    """Tsipras and others (2019): many faint features are the more accurate, until each is moved a little."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=2000)
    side = (2 * y - 1)[:, None]
    x = np.hstack([side * np.where(rng.random((2000, 1)) < 0.9, 1, -1), rng.normal(0.1 * side, 0.2, (2000, 30))])
    x = x.astype(np.float32)

    def under_attack(strength):
        run = trained("erm", x, y, seed=seed, lr=0.02, body=linear, kind="image", adversarial=strength)
        weights = (run.network.head.weight.diff(dim=0) @ run.network.body[0].weight).detach().numpy()
        return run.accuracy((x - 0.2 * side * np.sign(weights)).astype(np.float32), y)

    plain, hardened = under_attack(0), under_attack(0.2 * 255)
    assert plain < 0.3 and hardened > 0.8


def test_an_attack_on_a_table_moves_each_column_by_its_own_spread():
    x = (np.random.default_rng(0).normal(size=(40, 2)) * [1, 1e4]).astype(np.float32)
    run = Run("erm", x, np.arange(40) % 2, body=linear, also=[attack := Adversarial(8)])
    clean = run.job.load(np.arange(40), 0)
    moved = (attack.perturb(clean, run.objective.loss).inputs - clean.inputs).abs().amax(0)
    assert moved.numpy() == pytest.approx(8 / 255 * 4 * x.std(0), rel=0.01)


class Reader(nn.Module):
    def __init__(self, _):
        super().__init__()
        self.words = nn.Embedding(30, 8)

    def forward(self, tokens):
        return self.words(tokens).mean(1)


def test_an_attack_on_text_moves_the_embeddings_within_its_strength_and_raises_the_loss():
    tokens = torch.randint(30, (40, 5), generator=torch.Generator().manual_seed(0))
    run = Run("erm", {"tokens": tokens}, np.arange(40) % 2, body=Reader, kind="text", also=[attack := Adversarial(8)])
    clean = run.job.load(np.arange(40), 0)
    attacked = attack.perturb(clean, run.objective.loss)
    radius = 8 / 255 * 4 * run.network.body.words(tokens).std()
    assert (attacked.features - clean.features).abs().max() <= radius * 1.001
    assert (attacked.losses() > clean.losses()).all()
    assert not run.network.body.words._forward_hooks


def test_early_stopping_ends_training_and_keeps_the_best():
    scores = {2: 0.5, 4: 0.7, 6: 0.6, 8: 0.8, 10: 0.8, 12: 0.75, 14: 0.9}
    run = trained("erm", *digits(0)[:2], steps=20, every=2, score=lambda _, done: scores[done], patience=2)
    assert (run.history.ending, run.history.done, run.history.score) == ("stopped", 12, 0.8)


class Recorder(Remedy):
    def start(self, job):
        super().start(job)
        self.path = []

    def after_step(self, step, optimizer):
        self.path.append(torch.cat([weight.detach().flatten() for weight in self.job.network.parameters()]))


@pytest.mark.parametrize(
    ("errors", "first", "last", "done"),
    [
        # The valley starts at the best of three, outlasts one bad evaluation, and ends before two.
        ([0.5, 0.3, 0.2, 0.21, 0.2, 0.15, 0.4, 0.2, 0.5, 0.5, 0.1, 0.1], 5, 16, 20),
        ([0.1] * 12, 2, 24, 24),
        (np.linspace(0.5, 0.1, 12), 23, 24, 24),
    ],
)
def test_swad_keeps_the_mean_of_every_step_in_the_valley(errors, first, last, done):
    also = [recorder := Recorder(), SWAD(patience=2)]
    run = trained("erm", *digits(0)[:2], steps=24, every=2, score=lambda _, done: 1 - errors[done // 2 - 1], also=also)
    assert run.history.done == done
    assert torch.allclose(run.weights(), torch.stack(recorder.path[first - 1 : last]).mean(0), atol=1e-6)
    assert ("Weights averaged", f"steps {first} to {last}") in run.history.facts


@seeds
@pytest.mark.parametrize("swad", [False, True])
def test_pruning_zeroes_its_share_of_each_layer_and_keeps_the_accuracy(swad, seed):
    x, y, *test = digits(seed)
    # The first checkpoint scores best, but is not yet pruned.
    run = trained("erm", x, y, seed=seed, lr=0.02, every=20, score=lambda _, done: -done / 1e4, prune=0.8, swad=swad)
    for layer in (run.network.body[0], run.network.body[2]):
        assert (layer.weight == 0).float().mean().item() == pytest.approx(0.8, abs=0.001)
    assert run.network.head.weight.all()
    assert run.accuracy(*test) > 0.92


@seeds
@pytest.mark.parametrize("numeric", [False, True])
def test_an_auxiliary_label_teaches_features_that_the_main_one_does_not_need(numeric, seed):
    x = np.random.default_rng(seed).normal(size=(1000, 20)).astype(np.float32)
    second = x[:, 1] * 50 + 7 if numeric else (x[:, 1] > 0).astype(int)
    second[::3] = np.nan if numeric else -1

    def known(**remedy):
        y = (x[:, 0] > 0).astype(int)
        run = trained("erm", x, y, seed=seed, lr=0.03, body=lambda n: nn.Sequential(nn.Linear(n, 2)), **remedy)
        assert run.accuracy(x, y) > 0.95
        features = run.features(x)
        return np.corrcoef(features @ np.linalg.lstsq(features - features.mean(0), x[:, 1])[0], x[:, 1])[0, 1]

    assert known() < 0.6 and known(auxiliary=second) > 0.95


@seeds
def test_a_teacher_makes_up_for_bad_labels(seed):
    x, y, *test = digits(seed)
    rng = np.random.default_rng(seed)
    spoilt, teacher = np.where(rng.random(len(y)) < 0.8, rng.integers(10, size=len(y)), y), np.eye(10)[y] * 8
    alone, taught = (trained("erm", x, spoilt, seed=seed, steps=150, teacher=it) for it in (None, teacher))
    assert taught.accuracy(*test) > max(alone.accuracy(*test) + 0.05, 0.85)


def test_a_teacher_that_rules_classes_out_gives_a_finite_loss_and_one_of_another_shape_is_refused():
    x, y = hidden_classes(3, 10, 0)
    assert trained("erm", x, y, steps=3, teacher=np.where(np.eye(3)[y], 0, -np.inf)).history.ending == "finished"
    with pytest.raises(InputError, match="must give 3 outputs"):
        Run("erm", x, y, teacher=np.zeros((30, 4)))


@pytest.mark.parametrize(
    ("remedy", "message"),
    [
        ({"dropout": 1.0}, "from 0 to 0.95"),
        ({"prune": 80}, "from 0 to 0.99"),
        ({"weight_decay": -1}, "0 or more"),
        ({"adversarial": float("nan")}, "from 0 to 255"),
        ({"auxiliary": np.zeros(30, int)}, "fewer than two values"),
        ({"augment": ["rotate"]}, "no table augmentation 'rotate'"),
        ({"augment": ["drop:lots"]}, "a number from 0 to 1"),
    ],
)
def test_a_bad_setting_is_refused(remedy, message):
    with pytest.raises(InputError, match=message):
        Run("erm", *hidden_classes(3, 10, 0), **remedy)
