import made
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import ndimage, stats

from outsample.cache import Cache
from outsample.data import cell_noise
from outsample.data.features import Features
from outsample.data.images import scenes
from outsample.data.images.corruptions import CORRUPTIONS, corrupt
from outsample.data.load import load


def photo(height, width, seed=0):
    """Detail at every scale."""
    rng = np.random.default_rng(seed)
    layers = (
        Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)).resize((width, height)) for n in (3, 9, 27, 81)
    )
    return np.mean([*map(np.asarray, layers)], axis=0).astype(np.uint8)


def changed(images, name, severity, seed=0, side=None):
    inputs, rows = load(images, {}, Cache()).inputs, np.arange(len(images))
    found = inputs.corrupted(rows, name, np.full(len(rows), severity), seed, side)
    return [np.asarray(found.decode(stored)) for stored in found.read(rows)], found.hashes


@pytest.mark.parametrize("shape", [(32, 32), (224, 300)])
@pytest.mark.parametrize("name", CORRUPTIONS)
def test_each_severity_does_more_harm(name, shape):
    pixels = photo(*shape)
    harm = [np.abs(corrupt(pixels, name, severity, 1).astype(int) - pixels).mean() for severity in range(1, 6)]
    assert (np.diff([0, *harm]) > 0).all()


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_any_shape_is_kept(name):
    for shape in ((1, 1), (2, 90), (33, 5)):
        assert corrupt(photo(*shape), name, 5, 0).shape == (*shape, 3)


def test_amounts_are_as_stated():
    pixels, flat = photo(224, 224), np.full((224, 224, 3), [120, 128, 136], np.uint8)
    added = (corrupt(flat, "noise", 2, 0).astype(float) - flat).ravel() / (0.08 * 255)
    assert stats.kstest(added, "norm").statistic < 0.015
    assert (
        np.abs(corrupt(pixels, "blur", 3, 0) - ndimage.gaussian_filter(pixels * 1.0, (3, 3, 0), mode="mirror")).max()
        < 2
    )
    assert (corrupt(flat, "occlusion", 4, 0) != flat).any(axis=2).mean() == pytest.approx(0.35, abs=0.01)
    assert not np.ptp(corrupt(flat[..., [0, 0, 0]].copy(), "noise", 5, 0), axis=2).any()


def test_a_rows_noise_follows_its_content_and_the_seed_alone():
    x, _ = made.pictures(1, 3)
    (pictures, hashes), (others, other_hashes) = changed(x, "noise", 3), changed(x[:0:-1], "noise", 3)
    assert np.array_equal(pictures[2], others[0]) and hashes[2] == other_hashes[0]
    assert not np.array_equal(pictures[0] - x[0], pictures[1] - x[1])
    rivals = [
        changed(x, "noise", 3, seed=1),
        changed(x, "noise", 4),
        changed(x, "blur", 3),
        changed(x, "noise", 3, side=9),
    ]
    assert len({*hashes, *(value for _, found in rivals for value in found)}) == 15


def test_a_large_photo_is_spoilt_at_the_size_that_the_model_sees():
    file = made.encoded(np.full((1200, 1600, 3), [120, 128, 136], np.uint8), "JPEG")
    (picture,), _ = changed([file], "noise", 2, side=224)
    assert picture.shape == (256, 341, 3) and picture[..., 0].std() == pytest.approx(0.08 * 255, rel=0.03)


@pytest.mark.parametrize("channels", [1, 3, 6])
def test_prepared_arrays_stay_prepared(channels):
    x = np.random.default_rng(0).uniform(-1, 3, (2, channels, 40, 40)).astype(np.float32)
    for name in CORRUPTIONS:
        arrays, _ = changed(x, name, 5)
        assert all(a.shape == x[0].shape and a.dtype == np.float32 and -1 <= a.min() < 0 for a in arrays)
    assert (changed(x, "occlusion", 3)[0][0] == x[0]).mean() == pytest.approx(0.8, abs=0.02)


def spoilt(frame, name, severity, rows=None):
    rows = np.arange(len(frame)) if rows is None else rows
    return Features(frame).corrupted(rows, name, np.full(len(rows), severity), 0, None).features(np.arange(len(rows)))


def test_table_noise_is_scaled_to_each_column():
    rng = np.random.default_rng(0)
    frame = made.table(5000).assign(wide=rng.normal(0, 1000, 5000), code=rng.choice([10, 20, 35], 5000), flat=2.5)
    frame.loc[0, "a"], frame.loc[1, "b"] = 1e9, np.nan
    noisy = spoilt(frame, "noise", 3)
    assert (noisy["a"] - frame["a"]).std() == pytest.approx(0.25, rel=0.08)
    assert (noisy["wide"] - frame["wide"]).std() == pytest.approx(250, rel=0.08)
    assert (noisy["colour"] != frame["colour"]).mean() == pytest.approx(0.1 * 2 / 3, abs=0.015)
    assert set(noisy["code"]) == {10, 20, 35} and set(noisy["flat"]) == {2.5} and np.isnan(noisy["b"][1])
    assert noisy.dtypes.equals(frame.dtypes)
    assert spoilt(frame, "noise", 3, np.array([70, 3])).equals(noisy.iloc[[70, 3]].reset_index(drop=True))


def test_missing_cells_are_nested_and_equal_rows_draw_apart():
    dates = pd.to_datetime(["2020-01-01", "2021-01-01"] * 2000)
    frame = pd.DataFrame({"flag": True, "count": 3, "word": pd.Categorical(["x"] * 4000), "day": dates})
    gone = [spoilt(frame, "missing-values", severity).isna().to_numpy() for severity in range(1, 6)]
    assert [part.mean() for part in gone] == pytest.approx(cell_noise.SHARES, abs=0.012)
    assert (np.diff(np.array(gone, int), axis=0) >= 0).all()
    assert spoilt(frame, "noise", 5).dtypes.equals(frame.dtypes)


def test_masks_are_read_however_they_were_saved():
    mask = np.zeros((scenes.SIDE, scenes.SIDE), bool)
    mask[16:64, 32:96] = True
    palette = Image.fromarray(mask * np.uint8(7)).convert("P")
    cut_out = np.dstack([photo(*mask.shape), mask * np.uint8(255)])
    forms = [mask, mask[None] * 0.9, mask.repeat(3, 0) * 1, made.encoded(mask), made.encoded(palette)]
    forms += [made.encoded(cut_out), made.encoded(mask * np.uint8(255), "JPEG", quality=30)]
    assert all(np.array_equal(scenes.read_mask(form), mask) for form in forms)
    assert not scenes.read_mask(b"no picture").any()


def test_a_background_keeps_neither_the_object_nor_its_outline():
    down, across = np.abs(np.indices((scenes.SIDE, scenes.SIDE)) - 50)
    pixels, shapes = photo(scenes.SIDE, scenes.SIDE), [np.hypot(down, across) <= 30, down + across <= 30]
    disc, diamond = (scenes.background(np.where(mask[..., None], np.uint8(255), pixels), mask) for mask in shapes)
    assert np.array_equal(disc, diamond) and disc.max() < 255
    assert np.array_equal(disc[90:], pixels[90:])


def test_an_object_is_pasted_as_it_is():
    front, back, mask = photo(64, 64), np.full((20, 50, 3), 7, np.uint8), np.zeros((64, 64), bool)
    mask[10:30, 20:50] = True
    scene = scenes.compose(front, back, scenes.stretched(mask), scenes.stretched(mask))
    assert np.array_equal(scene, np.where(mask[..., None], front, 7))
