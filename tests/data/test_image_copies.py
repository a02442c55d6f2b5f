import io

import cv2
import numpy as np
import pytest
from copy_cases import EDITS, LOOK_ALIKES, clouds, digits, edited, glyphs, picture, scans, shapes
from PIL import Image, ImageOps
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_sample_images

from outsample.data.images.copies import near_copies, sketch


def scenes(count, rng, side=96):
    """Pictures with detail at every scale, as photos have."""

    def channel():
        return sum(clouds(side, grain, rng) * grain**0.5 for grain in (3, 6, 12, 24))

    return [picture(128 + 6 * channel()[..., None] + 2 * np.dstack([channel() for _ in "rgb"])) for _ in range(count)]


def sketched(images):
    return np.stack([sketch(image) for image in images])


def pairs(sketches, queries, pool):
    query, other, score = near_copies(sketches, np.array(queries, int), np.array(pool, int))
    return dict(zip(zip(query.tolist(), other.tolist(), strict=True), score.tolist(), strict=True))


def across(test, train):
    found = pairs(sketched(test + train), range(len(test)), range(len(test), len(test) + len(train)))
    return {(query, other - len(test)): score for (query, other), score in found.items()}


def families(found, count):
    graph = coo_array((np.ones(len(found)), tuple(np.array(list(found)).T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def tangle():
    """Sketches of six pictures in eight versions each, some of them copies of copies, and their true families."""
    rng, images = np.random.default_rng(1), []
    for original in scenes(6, rng):
        versions = [original]
        for _ in range(7):
            versions.append(edited(versions[rng.integers(len(versions))], rng.choice(list(EDITS)), rng))
        images += versions
    return sketched(images), np.repeat(range(6), 8)


@pytest.mark.parametrize("kind", [*EDITS, "two edits", "three edits"])
def test_edited_copies_are_found_and_nothing_else(kind, rng):
    images = scenes(40, rng)
    found = across([edited(image, kind, rng) for image in images[:20]] + images[30:], images[:30])
    assert set(found) <= {(row, row) for row in range(20)}
    assert len(found) >= 19
    assert all(0.8 < score <= 1 for score in found.values())


def test_copies_of_photos_are_found_whichever_side_the_original_is_on(rng):
    boxes = [(0, 150, 200, 300), (120, 300, 320, 427), (210, 130, 420, 290)]
    photos = [Image.fromarray(photo).crop(box) for photo in load_sample_images().images for box in boxes]
    copies = [edited(photo, "two edits", rng) for photo in photos]
    found = across(copies, photos)
    assert set(found) == {(row, row) for row in range(6)}
    assert across(photos, copies) == found


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_are_not_copies(name, rng):
    images = LOOK_ALIKES[name](60, rng)
    assert not across(images[:15], images[15:])


def test_a_copy_is_found_among_aligned_scans(rng):
    images = scans(40, rng)
    copies = [edited(image, kind, rng) for image, kind in zip(images, ["jpeg", "resize", "mirror"], strict=False)]
    assert set(across(copies, images)) == {(0, 0), (1, 1), (2, 2)}


def test_a_copy_of_a_glyph_is_told_from_the_same_character_written_again(rng):
    images = glyphs(30, rng)
    copies = [edited(image, kind, rng) for image, kind in zip(images, ["jpeg", "crop", "border"], strict=False)]
    assert set(across(copies, images)) == {(0, 0), (1, 1), (2, 2)}


def test_an_enlarged_icon_is_found_when_it_agrees_closely(rng):
    icons = [picture(rng.integers(256, size=(8, 8, 3))).resize((96, 96)) for _ in range(5)]
    assert set(across([ImageOps.mirror(icon) for icon in icons], icons)) == {(row, row) for row in range(5)}


def test_the_same_pixels_are_found_however_plain(rng):
    faint = picture(100 + (clouds(40, 20, rng) > 0))
    images = [*digits(2, rng), *shapes(2, rng, noise=0), faint, picture(np.array([[0, 9]]))]
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        image.save(file, "BMP")
    assert across([Image.open(file) for file in files], images) == {(row, row): 1.0 for row in range(6)}


def test_blank_images_are_no_evidence():
    blanks = [Image.new("RGB", (20, 20), colour) for colour in ("black", "white", "red")]
    assert not across(blanks, blanks)


def test_any_shape_of_image_has_a_sketch_of_one_shape(rng):
    images = [picture(rng.integers(256, size=size)) for size in [(1, 1), (1, 500), (500, 2), (3, 3), (700, 900)]]
    sketches = sketched(images)
    assert sketches.dtype == np.uint8
    assert sketches[0].nbytes < 6000
    assert not pairs(sketches, range(5), range(5))


def test_an_empty_side_has_no_copies(tangle):
    assert not pairs(tangle[0], [], range(48))
    assert not pairs(tangle[0], range(48), [])


def test_all_against_all_gives_each_pair_once_and_the_true_families(tangle):
    sketches, truth = tangle
    found = pairs(sketches, range(48), range(48))
    assert all(query < other for query, other in found)
    assert families(found, 48).tolist() == truth.tolist()


def test_nothing_is_found_across_a_split_by_family(tangle):
    sketches, _ = tangle
    family = families(pairs(sketches, range(48), range(48)), 48)
    assert not pairs(sketches, np.flatnonzero(family % 3 == 0), np.flatnonzero(family % 3 == 1))


def test_many_copies_do_not_crowd_each_other_out(rng):
    [original] = scenes(1, rng)
    crowds = [EDITS["colour"](version, rng) for version in (original, ImageOps.mirror(original)) for _ in range(15)]
    assert len(across(crowds, [original])) == 30
    assert not families(pairs(sketched(crowds), range(30), range(30)), 30).any()


def test_neither_row_order_nor_thread_count_matters(tangle, rng, monkeypatch):
    sketches, _ = tangle
    expected = pairs(sketches, range(0, 48, 2), range(1, 48, 2))
    order = rng.permutation(48)
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: 5)
    found = pairs(sketches[order], np.flatnonzero(order % 2 == 0), np.flatnonzero(order % 2 == 1))
    assert {(order[query], order[other]): score for (query, other), score in found.items()} == expected
