"""The `invariance` check, on models whose symmetries are known."""

import made
import numpy as np
import pandas as pd
import pytest
import torch
from graph_cases import decoded, loaded, seeded
from PIL import Image, ImageOps
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score
from torch import nn

import outsample
from outsample import InputError
from outsample.data.audio.sound import Sound
from outsample.data.images.transforms import KINDS
from outsample.stats import invariance
from outsample.stats.intervals import Units
from outsample.stats.scores import Predictions


def sided(n=60):
    """Pictures that are bright on the left or on the right, and red or blue."""
    x, rows = np.random.default_rng(0).integers(0, 90, (n, made.SIDE, made.SIDE, 3), np.uint8), np.arange(n)
    x[rows % 2 == 0, :, :16] += 80
    x[rows % 2 == 1, :, 16:] += 80
    x[rows % 4 < 2, ..., 0] += 60
    return x, np.where(rows % 2, "right", "left"), np.where(rows % 4 < 2, "red", "blue")


X, SIDES, COLOURS = sided()


def network(*ending):
    """Its maps move exactly with a mirrored input, since each position is treated alone."""
    blocks = (nn.Sequential(nn.Conv2d(8, 8, 1), nn.ReLU(), nn.Conv2d(8, 8, 1)) for _ in range(2))
    return seeded(lambda: nn.Sequential(nn.Conv2d(3, 8, 1), *blocks, *ending, nn.Flatten())), made.prepare


def audit(y, model, **options):
    return outsample.audit(pd.DataFrame({"image": list(X), "label": y}), model, only="invariance", **options)


def test_only_a_declared_change_warns():
    model = network(nn.AdaptiveAvgPool2d(2))
    report = audit(SIDES, model)
    assert report.metric("consistency", transform="mirror").value == 0
    assert report.metric("accuracy_drop", transform="mirror").value == 1
    assert report.metric("consistency", transform="shift").value == 1
    assert not made.found(report).warnings
    findings = audit(SIDES, model, invariant="Mirror,shift,upside_down").findings
    assert [f.where["transform"] for f in findings if f.code == "not-invariant"] == ["mirror"]


def test_maps_are_equivariant_and_invariance_comes_with_pooling():
    report = audit(COLOURS, network(nn.AdaptiveAvgPool2d(1)), invariant="mirror")
    assert not made.found(report).warnings
    assert report.metric("equivariance", transform="mirror", layer="2").value == pytest.approx(1)
    assert report.metric("map_invariance", transform="mirror", layer="2").value < 0
    assert report.metric("invariance", transform="mirror", layer="pooled").value == pytest.approx(1)
    assert report.metric("invariant_from", transform="mirror", layer="stem").value == 0


def test_a_collapsed_network_does_not_look_invariant():
    module, prepare = network(nn.AdaptiveAvgPool2d(1))
    nn.init.zeros_(module[2][2].weight)
    report = audit(np.where(np.arange(60) % 3, "many", "few"), (module, prepare), metric="accuracy")
    assert report.metric("consistency_adjusted", transform="mirror").value == 0
    assert report.metric("invariance", transform="mirror", layer="pooled").value == 0
    assert report.metric("equivariance", transform="mirror", layer="2").value == 0
    assert not any(metric.name == "invariant_from" for metric in report.metrics)
    assert "shows nothing" in report.results[0].summary[0]


def test_the_users_function_is_not_mistaken_for_its_last_version(tmp_path):
    model, file = network(nn.AdaptiveAvgPool2d(2)), tmp_path / "changes.py"
    for operation, expected in (("flip", 1), ("mirror", 0)):
        file.write_text(f"from PIL import ImageOps\ndef turn(picture):\n    return ImageOps.{operation}(picture)")
        report = audit(SIDES, model, invariant=f"{file}:turn")
        assert report.metric("consistency", transform="turn").value == expected
    assert "not-invariant" in made.found(report).warnings


def test_a_random_function_follows_the_seed():
    def sometimes(picture):
        return ImageOps.mirror(picture) if torch.rand(1) + np.random.rand() > 1 else picture  # noqa: NPY002

    first, second = (audit(SIDES, network(nn.AdaptiveAvgPool2d(2)), invariant=sometimes) for _ in range(2))
    assert first.metrics == second.metrics


@pytest.mark.parametrize(
    ("given", "said"),
    [("miror", "Did you mean 'mirror'"), (lambda picture: None, "must return a picture"), (3, "not int")],
)
def test_a_bad_declaration_is_refused(given, said):
    with pytest.raises(InputError, match=said):
        audit(SIDES, network(nn.AdaptiveAvgPool2d(1)), invariant=given)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_tables_own_change(task):
    frame = made.table().drop(columns="colour")
    frame = frame.assign(label=2 * frame["a"]) if task == "regression" else frame
    changes = {"a": lambda t: t.assign(a=-t["a"]), "c": lambda t: t.assign(c=t["c"] + 1e-3), "same": lambda t: t}
    model = "sklearn:Ridge" if task == "regression" else "sklearn:LogisticRegression"
    report = outsample.audit(frame, model, only="invariance", invariant=changes)
    found = {(f.code, f.where["transform"]) for f in report.findings if f.check == "invariance"}
    assert found == {("not-invariant", "a"), ("no-change", "same")}


@pytest.mark.parametrize("lowercase", [True, False])
def test_case_matters_only_to_a_model_that_sees_it(lowercase):
    from sklearn.pipeline import make_pipeline

    rng = np.random.default_rng(0)
    y = rng.choice(["good", "bad"], 200)
    frame = pd.DataFrame({"text": [f"a {word} film number {row}" for row, word in enumerate(y)], "label": y})
    model = make_pipeline(CountVectorizer(lowercase=lowercase), LogisticRegression())
    report = outsample.audit(frame, model, only="invariance", invariant="case,spacing")
    assert [f.where["transform"] for f in report.findings if f.code == "not-invariant"] == ["case"] * (not lowercase)


def test_gain_scales_a_wave_and_never_clips_it():
    waves = [
        Sound(peak * np.sin(np.arange(4000) / (3 + row), dtype=np.float32), 8000)
        for row, peak in enumerate([0.1, 0.9] * 8)
    ]
    samples = loaded((waves, ["a", "b"] * 8))
    known = samples.inputs.transforms({"half": lambda sound: (sound.wave / 2, sound.rate)})
    for name, expected in (("gain", {-10, 10}), ("half", {-6})):
        made_ = known[name].make(samples.everything, 0)
        peaks = np.array([np.abs(made_.decode(stored).wave).max() for stored in made_.read(samples.everything)])
        assert set(np.rint(20 * np.log10(peaks / ([0.1, 0.9] * 8)))) == expected
        assert peaks.max() <= 1


def test_colour_leaves_grey_pictures_out():
    samples = loaded(([X[0], X[1, ..., :1].repeat(3, axis=2)], ["a", "b"]))
    changed = samples.inputs.transforms({})["colour"].make(samples.everything, 0)
    assert (changed.hashes == samples.inputs.hashes).tolist() == [False, True]
    before, after = np.asarray(decoded(samples)[0]), np.asarray(changed.decode(next(changed.read(np.array([0])))))
    assert np.abs(after.mean(axis=2) - before.mean(axis=2)).mean() < 1 < np.abs(after - before.astype(int)).mean()


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.moves])
def test_a_coarse_map_is_carried_as_its_picture_is(name):
    smooth = np.asarray(Image.fromarray(X[0, :4, 14:18]).resize((64, 64), Image.Resampling.BICUBIC), np.float32)
    motion = KINDS[name].motion

    def coarse(array):
        return array.reshape(3, 16, 4, 16, 4).mean((2, 4)).transpose(1, 2, 0)

    prepared = smooth.transpose(2, 0, 1)
    after = coarse(motion.of_input(prepared, np.random.default_rng(3)))
    assert invariance.of_maps(motion.of_map(coarse(prepared), np.random.default_rng(3)), after) > 0.995
    assert invariance.of_maps(coarse(prepared), after) < 0.99
    tokens = [np.vstack([[[9, 9, 9]], part.reshape(-1, 3)]) for part in (coarse(prepared), after)]
    assert invariance.of_maps(motion.of_map(tokens[0], np.random.default_rng(3)), tokens[1]) > 0.995


def test_a_layers_invariance_is_its_definition_and_its_interval_covers():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        before = rng.normal(5, 1, (25, 6))
        after = before + rng.normal(0, 0.5, before.shape)
        figure = invariance.of_embeddings(before, after, Units(25)).estimate()
        covered += figure.low < 1 - 0.25 / 2.25 < figure.high
    distances = cdist(before, after, "sqeuclidean")
    assert figure.value == pytest.approx(1 - distances.diagonal().mean() / distances[~np.eye(25, dtype=bool)].mean())
    assert covered >= made.at_least(0.95, 200)


def test_chance_gives_cohens_kappa():
    rng = np.random.default_rng(0)
    before = rng.choice(3, 400, p=[0.7, 0.2, 0.1])
    after = np.where(rng.random(400) < 0.3, rng.choice(3, 400), before)
    chance = invariance.chance(Predictions(before), Predictions(after), 0)
    assert (np.mean(before == after) - chance) / (1 - chance) == pytest.approx(
        cohen_kappa_score(before, after), abs=0.005
    )


def test_the_test_is_binomial_and_counts_a_group_once():
    for flagged in range(12):
        significant = stats.binomtest(flagged, 100, 0.01, "greater").pvalue < 0.002
        assert invariance.exceeds(np.arange(100) < flagged, Units(100), 0.01, 0.002) == significant
    assert not invariance.exceeds(np.arange(100) < 10, Units(100, np.arange(100) // 10), 0.01, 0.002)


def test_a_function_that_works_in_place_leaves_the_data_alone():
    def blank(given):
        (given.wave if isinstance(given, Sound) else given)[:] = 0
        return given

    rng, y = np.random.default_rng(0), np.arange(40) % 2
    for name, shape in (("image", (40, 3, 8, 8)), ("audio", (40, 800))):
        arrays = rng.random(shape, np.float32)
        before, data = arrays.copy(), {name: arrays, "sampling_rate": 8000, "label": y}
        outsample.audit(data, "sklearn:GaussianNB", only="invariance", invariant=blank)
        assert np.array_equal(arrays, before)
