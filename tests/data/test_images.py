import io

import cv2
import numpy as np
import pytest
from films import film
from made import encoded
from PIL import Image

from outsample.data.images import decode

rng = np.random.default_rng(0)
RGB = rng.integers(0, 256, (12, 20, 3), np.uint8)
GREY = rng.integers(0, 256, (12, 20), np.uint8)
GREY_LOOK = np.stack([GREY] * 3, axis=2)


def look(stored):
    return np.asarray(decode.picture(decode.opened(stored))).astype(int)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (encoded(GREY), GREY_LOOK),
        (encoded(GREY.astype(np.uint16) * 257), GREY_LOOK),
        (encoded(GREY.astype(np.uint16) * 257, "TIFF"), GREY_LOOK),
        (encoded(np.rint(GREY / 255 * 4095).astype(np.uint16)), GREY_LOOK),
        (encoded((GREY // 4).astype(np.uint16) * 257), GREY_LOOK // 4),
        (cv2.imencode(".png", np.rint(RGB[..., ::-1] / 255 * 4095).astype(np.uint16))[1].tobytes(), RGB),
        (encoded((GREY / 255).astype(np.float32), "TIFF"), GREY_LOOK),
        (encoded(Image.fromarray(GREY).convert("P")), GREY_LOOK),
        (encoded(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
        (encoded(GREY > 127), (GREY_LOOK > 127) * 255),
        (RGB / 255, RGB),
        (RGB.astype(np.float32), RGB),
        (RGB.astype(np.int64), RGB),
        (RGB.transpose(2, 0, 1), RGB),
        (GREY[..., None], GREY_LOOK),
        (Image.fromarray(RGB), RGB),
    ],
    ids=range(16),
)
def test_every_mode_gives_its_8_bit_rgb_look(stored, expected):
    assert np.array_equal(look(stored), expected)


@pytest.mark.parametrize("colours", [RGB, GREY[..., None]])
def test_transparency_goes_on_white(colours):
    alpha = np.where(np.arange(20) < 10, 0, 255).astype(np.uint8) * np.ones((12, 1), np.uint8)
    seen = look(encoded(np.dstack([colours, alpha])))
    assert (seen[:, :10] == 255).all()
    assert (seen[:, 10:] == colours[:, 10:]).all()


def test_a_palette_can_be_transparent():
    assert (look(encoded(Image.new("P", (4, 4), 0), transparency=0)) == 255).all()


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = encoded(np.rot90(RGB).copy(), "JPEG", exif=exif)
    assert np.array_equal(look(stored), np.rot90(np.asarray(Image.open(io.BytesIO(stored))), -1))


def test_dicom_is_scaled_by_its_bit_depth_and_inverted_when_monochrome1():
    values = np.rint(GREY / 255 * 4095)
    assert np.array_equal(look(film(values)), GREY_LOOK)
    assert np.array_equal(look(film(4095 - values, PhotometricInterpretation="MONOCHROME1")), GREY_LOOK)


def test_dicom_is_rescaled_then_windowed_by_the_standards_formula():
    stored = rng.integers(0, 4096, (12, 20))
    header = {"RescaleSlope": 1, "RescaleIntercept": -1024, "WindowCenter": [40, 900], "WindowWidth": [400, 50]}
    expected = (((stored - 1024 - 39.5) / 399 + 0.5) * 255).clip(0, 255)
    assert np.abs(look(film(stored, **header))[..., 0] - expected).max() <= 0.51
