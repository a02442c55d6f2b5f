import numpy as np
import pytest
import torch
from objective_cases import Run, hidden_classes, seeds
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from torch.nn import functional

from outsample.learn.remedies.base import Remedy


def recall(run, x, y):
    """How often a row's nearest neighbour is of its class."""
    nearest = NearestNeighbors(n_neighbors=1).fit(normalize(run.features(x))).kneighbors(return_distance=False)
    return (y[nearest[:, 0]] == y).mean()


@seeds
@pytest.mark.parametrize("name", ["contrastive", "triplet", "n-pair", "lifted", "angular", "prototypical"])
def test_classes_that_it_never_saw_come_together(name, seed):
    run, new = Run(name, *hidden_classes(100, 30, seed), seed=seed, steps=120, lr=0.01), hidden_classes(10, 20, 99)
    before, after = recall(run, *new), recall(run.train(), *new)
    assert before < 0.4 and after > (0.6 if name == "angular" else 0.8)  # with no temperature, it sharpens slowly


class FreshNoise(Remedy):
    alters_inputs = True

    def alter(self, decoded, random):
        return np.concatenate([decoded[:6], random.normal(0, 2, 18)], dtype=np.float32)


@seeds
def test_simclr_learns_with_no_labels_to_ignore_what_its_views_change(seed):
    (x, y), new = hidden_classes(100, 30, seed), hidden_classes(10, 20, 99)
    run = Run("simclr", x, np.full_like(y, -1), seed=seed, steps=100, lr=0.01, also=[FreshNoise()])
    before, after = recall(run, *new), recall(run.train(), *new)
    assert before < 0.4 and after > 0.8


def first_batch(name, **options):
    run = Run(name, *hidden_classes(4, 20, 0), **options)
    return run.objective, run.job.load(run.objective.rows(0), 0)


def test_simclr_is_nt_xent():
    objective, batch = first_batch("simclr", batch=16)
    z = functional.normalize(objective.projection(batch.features))
    truth = functional.cross_entropy((z @ z.T / 0.2).fill_diagonal_(-1e9), torch.arange(16).roll(8))
    assert not torch.equal(batch.inputs[:8], batch.inputs[8:])
    assert objective.loss(batch).item() == pytest.approx(truth.item(), rel=1e-5)


def test_n_pair_uses_every_pair_of_a_batch_with_few_classes():
    objective, batch = first_batch("n-pair", batch=24)
    z = functional.normalize(batch.features).view(4, 3, 2, -1)
    rounds = [functional.cross_entropy(z[:, k, 0] @ z[:, k, 1].T / 0.1, torch.arange(4)) for k in range(3)]
    assert objective.loss(batch).item() == pytest.approx(torch.stack(rounds).mean().item(), rel=1e-5)


def test_lifted_is_its_papers_loss():
    objective, batch = first_batch("lifted", batch=12)
    z, same = functional.normalize(batch.features).detach().double(), batch.y[:, None] == batch.y
    distance = torch.cdist(z, z)
    near = ((1 - distance).exp() * ~same).sum(1)
    each_pair = ((near[:, None] + near).log() + distance).relu().square()[same.triu(1)]
    assert objective.loss(batch).item() == pytest.approx(each_pair.mean().item() / 2, rel=1e-4)
