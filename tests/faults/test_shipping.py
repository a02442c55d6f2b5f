"""What is sent to a worker gives the local result. Jobs are packed and unpacked as for Ray, which is not started."""

import shutil

import made
import numpy as np
import pytest
import sequence_cases as cases
import transformers as tf

import outsample
from outsample.engine import batching, shipping
from outsample.engine.workers import Workers

pytest.importorskip("ray")
X, Y = made.pictures(3, 14, strength=0.3)
BRIEFLY = {"steps": 4, "eval_every": 2, "batch_size": 8}


class Elsewhere(Workers):
    remote, jobs, stop_after = True, 0, None

    def map(self, fn, jobs):
        arrived = shipping.unpacked(shipping.packed(fn))
        for job in jobs:
            if self.jobs == self.stop_after:
                raise KeyboardInterrupt
            self.jobs += 1
            yield shipping.unpacked(shipping.packed(arrived(shipping.unpacked(shipping.packed(job)))))


@pytest.fixture
def elsewhere(monkeypatch):
    workers = Elsewhere()
    monkeypatch.setattr(Workers, "of", lambda options: workers if options.get("ray") else Workers())
    return workers


@pytest.fixture
def both(elsewhere, cache):
    def run(verb, *arguments, **options):
        local = verb(*arguments, **options)
        shutil.rmtree(cache)
        return local, verb(*arguments, **options, ray="local")

    yield run
    assert elsewhere.jobs


def figures(report):
    return report.to_dict()["metrics"]


def test_texts_of_many_lengths_are_batched_alike(both, elsewhere, tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "_SORTED_BATCHES", 1)
    texts = cases.texts(np.random.default_rng(0).integers(1, 50, 100))
    model = cases.saved(tmp_path, cases.bert(), cases.tokenizer())
    with pytest.warns(UserWarning):  # of those that are cut
        assert np.array_equal(*both(outsample.embed, texts, model))
    assert elsewhere.jobs > 1


def test_a_network_with_weight_norm_travels(both, tmp_path):
    model = cases.saved(tmp_path, cases.wav2vec2(), tf.Wav2Vec2FeatureExtractor())
    assert np.array_equal(*both(outsample.embed, cases.sounds()[1], model))


def test_training_with_a_teacher_and_the_users_metric_and_then_its_result(both, tmp_path):
    (tmp_path / "mine.py").write_text("def hits(y_true, y_pred):\n    return (y_true == y_pred).mean()\n")
    options = {"teacher": made.network(seed=1), "metric": f"{tmp_path}/mine.py:hits", "unseen": "cat", **BRIEFLY}
    local, remote = both(outsample.train, (X, Y), made.network(), augment="flip", **options)
    assert figures(local) == figures(remote)
    assert np.array_equal(*both(outsample.embed, X, remote.model))


def test_training_without_labels(both):
    local, remote = both(outsample.train, X, made.network(), objective="simclr", **BRIEFLY)
    assert np.array_equal(outsample.embed(X, local.model), outsample.embed(X, remote.model))


def test_runs_that_came_back_are_not_trained_again(elsewhere, tmp_path, monkeypatch):
    from outsample.learn.training.loop import Loop

    def train(out, **options):
        return outsample.train((X, Y), made.network(), seeds=2, out=tmp_path / out, **BRIEFLY, **options)

    expected, steps, step = figures(train("local")), [], Loop.step
    elsewhere.stop_after = 1
    with pytest.raises(KeyboardInterrupt):
        train("run", ray="local")
    elsewhere.stop_after = None
    monkeypatch.setattr(Loop, "step", lambda self, batch: steps.append(batch.step) or step(self, batch))
    assert figures(train("run", ray="local")) == expected
    assert len(steps) == BRIEFLY["steps"]


def test_what_cannot_travel_is_refused(elsewhere):
    import threading

    lock = threading.Lock()
    with pytest.raises(outsample.InputError, match="cannot be sent"):
        outsample.embed(X, (made.network()[0], lambda picture: lock and made.prepare(picture)), ray="local")
