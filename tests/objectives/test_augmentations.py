import numpy as np
import pytest
from made import pictures
from PIL import Image

from outsample.data.audio.sound import Sound
from outsample.data.augmentations import MENUS, Augmenter
from outsample.errors import InputError

PICTURE = pictures(each=1)[0][0, :24]
INPUTS = {
    "image": [Image.fromarray(PICTURE), PICTURE.transpose(2, 0, 1) / np.float32(127.5) - 1],
    "text": ["the quick brown fox jumps over the lazy dog and runs far away from here"],
    "audio": [Sound(np.sin(np.arange(800, dtype=np.float32)), 8000)],
    "table": [np.arange(1, 31, dtype=np.float32)],
}


def values(decoded):
    return np.array(decoded.wave if isinstance(decoded, Sound) else decoded)


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind, menu in MENUS.items() for name in (*menu.changes, "auto", "strong")]
)
def test_a_change_follows_its_seed_keeps_the_form_and_leaves_the_original_alone(kind, name):
    augment = Augmenter(kind, [name])
    for decoded in INPUTS[kind]:
        before = values(decoded)
        first, again = ([augment(decoded, np.random.default_rng(seed)) for seed in range(20)] for _ in range(2))
        assert all(np.array_equal(values(a), values(b)) for a, b in zip(first, again, strict=True))
        assert not all(np.array_equal(values(changed), before) for changed in first)
        assert np.array_equal(values(decoded), before)
        for changed in first:
            assert type(changed) is type(decoded)
            assert kind == "text" or values(changed).dtype == before.dtype
            assert kind == "audio" or values(changed).shape == before.shape


def test_rotations_fill_the_range_that_is_named():
    line = np.zeros((65, 65, 3), np.uint8)
    line[32, 8:57] = 255
    augment, angles = Augmenter("image", ["rotate:10"]), []
    for seed in range(100):
        turned = np.asarray(augment(Image.fromarray(line), np.random.default_rng(seed)))[:, 52, 0]
        angles.append(np.degrees(np.arctan((np.average(np.arange(65), weights=turned) - 32) / 20)))
    assert (min(angles), max(angles)) == pytest.approx((-10, 10), abs=1)


def test_the_bands_of_a_prepared_picture_move_together():
    bands = np.repeat(PICTURE[None, ..., 0], 2, axis=0) / np.float32(255)
    changed = Augmenter("image", ["rotate:90", "crop"])(bands, np.random.default_rng(0))
    assert np.array_equal(changed[0], changed[1])


@pytest.mark.parametrize("text", ["", "word", "没有空格"])
def test_no_text_is_emptied(text):
    assert Augmenter("text", ["drop:1", "swap:1"])(text, np.random.default_rng(0)) == text


def test_a_kind_without_changes_is_refused():
    with pytest.raises(InputError, match="no augmentation for graph inputs"):
        Augmenter("graph", ["auto"])
