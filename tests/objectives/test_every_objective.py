"""What holds for every objective."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from objective_cases import Run, hidden_classes, trained
from torch import nn

from outsample.errors import InputError
from outsample.learn import objectives
from outsample.learn.objectives.base import Objective

every = pytest.mark.parametrize("name", objectives.OBJECTIVES)
X, Y = hidden_classes(6, 16, 0)
DOMAINS = np.arange(len(Y)) % 3
REMEDIES = {
    "weight_decay": 0.1,
    "dropout": 0.1,
    "augment": ["auto"],
    "adversarial": 2.0,
    "patience": 9,
    "swad": True,
    "prune": 0.3,
    "auxiliary": DOMAINS,
    "teacher": np.eye(6)[Y],
}


def normed(width):
    return nn.Sequential(nn.Linear(width, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 8))


class Killed(Exception):
    pass


@every
def test_it_takes_every_remedy_at_once_and_resumes_to_the_same_weights(name, tmp_path):
    def run(score=lambda run, done: 0.5, **options):
        return trained(name, X, Y, DOMAINS, steps=8, batch=20, every=1, body=normed, score=score, **REMEDIES, **options)

    def killing(run, done):
        if done == 7:
            raise Killed
        return 0.5

    whole = run()
    with pytest.raises(Killed):
        run(killing, path=tmp_path / "state")
    resumed = run(path=tmp_path / "state")
    assert whole.history.ending == "finished"
    assert resumed.history.losses == whole.history.losses and resumed.history.facts == whole.history.facts
    assert torch.equal(resumed.weights(), whole.weights())


@every
def test_its_batches_keep_to_the_budget_and_follow_from_the_seed_and_the_step(name):
    first, again, other = (Run(name, X, Y, DOMAINS, seed=seed, steps=9, batch=20).objective for seed in (0, 0, 1))
    rows = [first.rows(step) for step in range(9)]
    assert all(np.array_equal(again.rows(step), rows[step]) for step in reversed(range(9)))
    assert not np.array_equal(other.rows(0), rows[0])
    assert all(16 <= len(batch) <= 20 for batch in rows)


@every
def test_what_it_declares_is_true(name):
    run = Run(name, X, Y, DOMAINS, batch=20)
    batch = run.job.load(run.objective.rows(0), 0)
    loss = run.objective.loss(batch)
    loss.backward()
    assert run.network.body[0].weight.grad.any()
    assert (run.network.head.weight.grad is not None) == run.objective.trains_head
    if run.objective.row_mean:
        halves = [run.objective.loss(batch.take(part)).item() for part in (slice(10), slice(10, 20))]
        assert np.mean(halves) == pytest.approx(loss.item())


@every
@pytest.mark.parametrize(
    "case",
    [
        {"y": X[:, :1], "domains": DOMAINS},
        {"y": (X[:, :3] > 0).astype(np.float32), "domains": DOMAINS},
        {"y": Y, "domains": None},
        {"y": np.full_like(Y, -1), "domains": DOMAINS},
        {"y": np.r_[Y[:-3], 6, 7, 7], "domains": np.r_[DOMAINS[:-1], 3]},
        {"y": Y, "domains": np.arange(len(Y)) // 2},
        {"y": Y, "domains": DOMAINS, "batch": 2},
        {"y": Y % 2, "domains": DOMAINS, "batch": 500},
    ],
    ids=["regression", "multilabel", "no domains", "no labels", "rare", "many domains", "tiny batch", "huge batch"],
)
def test_it_trains_on_awkward_data_or_refuses_before_it_starts(name, case):
    try:
        run = Run(name, X, steps=5, **{"batch": 16, **case})
    except InputError as error:
        assert name in str(error)
    else:
        assert run.train().history.ending == "finished"


class Attending(nn.Module):
    def __init__(self, _):
        super().__init__()
        self.words, self.layer = nn.Embedding(30, 8), nn.TransformerEncoderLayer(8, 2, 8, 0.0, batch_first=True)

    def forward(self, input_ids, attention_mask):
        return self.layer(self.words(input_ids), src_key_padding_mask=attention_mask == 0)[:, 0]


@pytest.mark.parametrize("name", [*(name for name in objectives.OBJECTIVES if name != "simclr"), "maml:order=2"])
def test_it_trains_on_padded_tokens_under_attack(name):
    tokens = torch.randint(30, (len(Y), 5), generator=torch.Generator().manual_seed(0))
    x = {"input_ids": tokens, "attention_mask": (torch.arange(5) <= tokens[:, :1] % 5).long()}
    run = Run(name, x, Y, DOMAINS, steps=3, batch=12, body=Attending, kind="text", adversarial=2.0)
    before = run.weights()
    assert run.train().history.ending == "finished" and not torch.equal(run.weights(), before)
    assert all(weight.is_leaf for weight in run.network.parameters())


def test_a_plain_function_or_a_subclass_is_an_objective():
    class Mine(Objective):
        def loss(self, batch):
            return batch.losses().mean()

    def mine(batch):
        return nn.functional.cross_entropy(batch.logits, batch.y)

    erm, *own = (trained(objective, X, Y, steps=5).weights() for objective in ("erm", mine, Mine, Mine()))
    assert all(torch.allclose(weights, erm, atol=1e-6) for weights in own)
    assert [objectives.make(objective).name for objective in (mine, Mine)] == ["mine", "Mine"]


def test_settings_follow_the_name():
    made = objectives.make("Group_DRO:rate=0.5:by=domains")
    assert (made.name, made.rate, made.by) == ("group-dro", 0.5, "domains")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tripplet", "Did you mean 'triplet'"),
        ("irm:wieght=1", "Did you mean 'weight'"),
        ("irm:weight=heavy", "irm:weight takes a number"),
        ("irm:weight=nan", "irm:weight takes a number"),
        ("maml:steps=1.5", "whole number"),
        ("maml:order=3", "from 1 to 2"),
        ("erm:weight=1", "no settings"),
        ("ewc:over=time", "Choose from 'auto', 'classes', 'domains'"),
        (3, "a name, an Objective or a function"),
    ],
)
def test_a_bad_name_or_setting_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        objectives.make(text)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pytorch_metric_learning.losses", None)
    with pytest.raises(InputError, match="`train` extra"):
        objectives.make("triplet")


def test_the_names_are_known_without_torch():
    code = "import sys, outsample.learn.objectives, outsample.learn.remedies; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
