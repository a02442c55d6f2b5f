"""The loop: what a step does, freezing, resuming, and a loss that turns NaN."""

import json

import made
import numpy as np
import pytest
import torch
from torch.nn import functional
from train_cases import QUICK, Killed, blobs, by_step, counting, images, perceptron, same_weights, values

import outsample
from outsample import InputError
from outsample.learn.training import freezing, speed, trainee
from outsample.learn.training.settings import seeds
from outsample.learn.training.trainee import Student
from outsample.models.networks.plan import Tap


def test_steps_are_those_of_plain_adamw_with_clipping_and_linear_decay():
    frame, model = blobs(split=made.alternating(120)), perceptron()
    report = outsample.train(frame, model, steps=8, batch_size=60, lr=0.02, select="last", eval_every=8)
    assert same_weights(model, perceptron()), "the user's own module was changed"

    rows = frame[frame.split == "train"]
    y = torch.tensor(np.unique(rows.label, return_inverse=True)[1])
    optimizer = torch.optim.AdamW(model.parameters(), 0.02, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 8)
    for _ in range(8):
        optimizer.zero_grad()
        functional.cross_entropy(model(values(rows)), y).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
    assert same_weights(report.module, model, 1e-4)
    test = frame[frame.split == "test"]
    assert report["accuracy"] == np.mean(np.array(report.classes)[model(values(test)).argmax(1)] == test.label)


def test_a_batch_in_uneven_pieces_gives_the_same_weights(monkeypatch):
    options = {**QUICK, "batch_size": 19}
    whole = outsample.train(blobs(), perceptron(), **options)
    monkeypatch.setattr(trainee, "PIECE_WORK", 1)
    sizes, forward = set(), Student.forward
    monkeypatch.setattr(Student, "forward", lambda self, x: sizes.add(len(x)) or forward(self, x))
    assert same_weights(whole.module, outsample.train(blobs(), perceptron(), **options).module, 1e-4)
    assert {7, 5} <= sizes and 19 not in sizes


@pytest.mark.parametrize("mask", [None, "bias", "flags"])
def test_plain_attention_agrees_with_torch(mask):
    random = torch.Generator().manual_seed(0)
    q, k, v, bias = torch.randn(4, 2, 3, 8, 8, generator=random)
    given = {None: None, "bias": bias, "flags": (bias > 0) | torch.eye(8, dtype=bool)}[mask]
    with speed.PlainAttention():
        found = functional.scaled_dot_product_attention(q.bfloat16(), k.bfloat16(), v.bfloat16(), attn_mask=given)
    assert torch.allclose(found.float(), functional.scaled_dot_product_attention(q, k, v, given), atol=0.05)


@pytest.mark.parametrize(("kernel", "channels_last"), [(1, False), (3, True)])
def test_the_layout_in_which_torch_crashes_is_avoided(kernel, channels_last):
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.Conv2d(8, 8, kernel, 2)
    example = torch.ones(3, 3, 56, 56).contiguous(memory_format=torch.channels_last)
    student = Student(torch.nn.Sequential(*layers), Tap("last", "1"), None, example, mixed=False)
    assert student.channels_last == channels_last
    student(example).sum().backward()
    assert student.body[0].weight.grad.isfinite().all()


def test_mixed_precision_keeps_faint_marks_on_a_bright_ground():
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8, 1e-12), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 3)
    x = 2 + 0.005 * torch.randn(6, 3, 5, 5, generator=torch.Generator().manual_seed(0))
    exact, mixed = (
        Student(torch.nn.Sequential(*layers), Tap("last", "3"), None, x, mixed=it).train()(x) for it in (False, True)
    )
    assert 0 < (mixed - exact).norm() < 0.02 * exact.norm()
    assert not torch.is_autocast_enabled("cpu")


def test_the_frozen_part_stays_and_is_computed_once(monkeypatch):
    frame, (module, prepare), rows = images(), made.network(3), []
    output_of = Student.frozen_output
    monkeypatch.setattr(Student, "frozen_output", lambda self, x: rows.append(len(x)) or output_of(self, x))
    options = {**QUICK, "steps": 20, "eval_every": 20, "freeze": "1", "select": "last"}
    stored = outsample.train(frame, (module, prepare), **options)
    assert 0 < sum(rows) < 80, "320 rows were drawn, of 33"
    trained = stored.module
    assert same_weights(trained[:2], module[:2]), "batch norm's statistics are frozen too"
    assert not same_weights(trained[2], module[2])

    monkeypatch.setattr(freezing.Activations, "fit", staticmethod(lambda *_: False))
    assert same_weights(trained, outsample.train(frame, (module, prepare), **options).module, 2e-3)


def test_a_path_around_the_frozen_layer_is_not_lost(monkeypatch):
    class Skipping(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 8), torch.nn.Linear(8, 3)

        def forward(self, x):
            return self.head(self.second(self.first(x) + x).relu())

    model, options = Skipping(), {**QUICK, "freeze": "first", "eval_every": 12}
    trained = outsample.train(blobs(), model, **options).module
    monkeypatch.setattr(freezing.Activations, "fit", staticmethod(lambda *_: False))
    assert same_weights(trained, outsample.train(blobs(), model, **options).module)
    assert same_weights(trained.first, model.first) and not same_weights(trained.second, model.second)


@pytest.mark.parametrize(
    ("case", "kill_at"),
    [
        (lambda: (images(), made.network(3), {"augment": "auto", "dropout": 0.2}), 9),
        (lambda: (blobs(5), perceptron(dropout=0.3), {"objective": "erm,si", "swad": True, "unseen": "ant"}), 21),
    ],
)
def test_a_killed_run_resumes_to_the_same_result(tmp_path, case, kill_at):
    frame, model, options = case()
    options |= QUICK
    straight = outsample.train(frame, model, **options)
    with pytest.raises(Killed), counting(kill_at):
        outsample.train(frame, model, out=tmp_path, **options)
    with pytest.raises(InputError, match=r"unfinished run that differs in 'lr'"):
        outsample.train(frame, model, out=tmp_path, **{**options, "lr": 0.1})
    with counting() as steps:
        resumed = outsample.train(frame, model, out=tmp_path, **options)
    assert len(steps) == 6
    assert same_weights(straight.module, resumed.module)
    assert straight.to_dict() == resumed.to_dict()
    assert not (tmp_path / "training-state").exists()


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    def loss(batch):
        return batch.losses().mean() * (np.nan if batch.step == 8 else 1)

    frame, model = blobs(), perceptron()
    with pytest.raises(InputError, match=r"after 8 steps.*NaN.*step 6 is kept.*--lr") as caught:
        outsample.train(frame, model, objective=loss, out=tmp_path, keep_all=True, **QUICK)
    kept = caught.value.report
    assert kept["selected_step"] == 6 and "diverged" in made.found(kept).warnings
    assert json.loads((tmp_path / "report.json").read_text())["findings"][0]["code"] == "diverged"
    for weights in (None, tmp_path / "checkpoints" / "step-6.safetensors"):
        audit = outsample.audit(frame, tmp_path, backbone=model, weights=weights, only="score")
        assert audit["accuracy"] == by_step(kept, "accuracy")[6]


@pytest.mark.parametrize("every", [1, 12])
def test_weights_that_blow_up_are_never_kept(every):
    frame = blobs().assign(label=lambda frame: frame.a * 1.5)
    with pytest.raises(InputError, match="NaN") as caught:
        outsample.train(frame, perceptron(1), **{**QUICK, "lr": 1e30, "eval_every": every})
    assert caught.value.report.module(values(frame)).isfinite().all()


def test_the_callers_random_state_is_untouched_and_seeds_matter():
    before, frame = torch.get_rng_state(), blobs(split=made.alternating(120))
    runs = [outsample.train(frame, perceptron(), seed=seed, select="last", **QUICK) for seed in (0, 1)]
    assert torch.equal(before, torch.get_rng_state())
    assert not same_weights(runs[0].module, runs[1].module, 1e-3)


@pytest.mark.parametrize(
    ("given", "meant"), [(None, [7]), (3, [7, 8, 9]), (["2"], [7, 8]), (["0,4"], [0, 4]), ([3], [3]), ("0", [0])]
)
def test_seeds_are_a_count_or_a_list(given, meant):
    assert seeds(given, 7) == meant


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"steps": 0}, "--steps must be"),
        ({"lr": -1.0}, "--lr must be"),
        ({"seeds": "some"}, "--seeds is a count"),
        ({"select": "best"}, "no --select rule 'best'"),
        ({"select": "domain"}, "--domain"),
        ({"select": "g"}, "4 seen classes"),
        ({"objective": "erm,irm"}, "two or more domains"),
        ({"objective": "iram"}, "Did you mean 'irm'"),
        ({"objective": {"fit": "triplet"}}, "name of a baseline"),
        ({"freeze": "layer9"}, "no layer to freeze"),
        ({"freeze": "all", "objective": "prototypical"}, "nothing to train"),
        ({"auxiliary": "nowhere"}, "nowhere"),
        ({"model": "sklearn:LogisticRegression"}, "fine-tunes a network"),
        ({"model": None}, "a table has no default"),
    ],
)
def test_bad_input_is_refused_before_any_step_and_leaves_nothing(tmp_path, options, said):
    with pytest.raises(InputError, match=said), counting() as steps:
        outsample.train(blobs(), **{"model": perceptron(), "out": tmp_path / "run", **QUICK, **options})
    assert not steps and not (tmp_path / "run").exists()


def test_a_loss_for_each_row_is_refused():
    with pytest.raises(InputError, match="take the mean"):
        outsample.train(blobs(), perceptron(), objective=lambda batch: batch.losses(), **QUICK)


def test_a_checkpoint_of_the_users_is_never_overwritten(tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(InputError, match="will not overwrite"), counting() as steps:
        outsample.train(blobs(), perceptron(), out=tmp_path, **QUICK)
    assert not steps and (tmp_path / "model.safetensors").read_text() == "mine"
