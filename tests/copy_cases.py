"""Edits that make a copy of an image, and sets of images that look alike without being copies."""

import io
from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from sklearn.datasets import load_digits


def resize(image, rng):
    scale = max(rng.uniform(0.4, 1.5), 24 / min(image.size))
    return image.resize([round(side * scale) for side in image.size], Image.Resampling(rng.choice([1, 2, 3])))


def recompress(image, rng):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(30 if min(image.size) > 64 else 60, 90)))
    return Image.open(file).convert("RGB")


def recolour(image, rng):
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(rng.uniform(0.65, 1.35))
    return image


def crop(image, rng):
    size = np.array(image.size) * rng.uniform(0.7, 0.95, rng.integers(1, 3))
    corner = (image.size - size) * rng.random(2)
    return image.crop((*corner.round(), *(corner + size).round()))


def frame(image, rng):
    across, down = (np.array(image.size) * rng.uniform(0.04, 0.2) * [(1, 1), (0, 1), (1, 0)][rng.integers(3)]).round()
    return ImageOps.expand(image, (int(across), int(down)), str(rng.choice(["black", "white", "grey"])))


def rotate(image, rng):
    angle = rng.uniform(2, 10) * rng.choice([-1, 1])
    return image.rotate(angle, Image.Resampling(rng.choice([0, 2, 3])), expand=rng.random() < 0.3)


EDITS = {
    "crop": crop,
    "rotate": rotate,
    "mirror": lambda image, rng: ImageOps.mirror(image),
    "colour": recolour,
    "grey": lambda image, rng: image.convert("L").convert("RGB"),
    "border": frame,
    "resize": resize,
    "jpeg": recompress,
}


def edited(image, kind, rng):
    """The image after the edit named `kind`, or after "two edits" or "three edits" drawn at random."""
    kinds = [kind] if kind in EDITS else rng.choice(list(EDITS), 2 if kind == "two edits" else 3, replace=False)
    for name, edit in EDITS.items():
        if name in kinds:
            image = edit(image, rng)
    return image


def picture(pixels):
    return Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).convert("RGB")


def clouds(side, grain, rng):
    """Smooth noise of unit variance, with features about `grain` pixels across."""
    cells = max(2, round(side / grain))
    field = cv2.resize(rng.normal(size=(cells, cells)).astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
    return field / field.std()


def shapes(count, rng, side=64, noise=12, jitter=0.1):
    """Red discs, squares and triangles on a noisy background."""
    images = []
    for row in range(count):
        image = Image.new("RGB", (side, side), (170, 170, 170))
        x, y, radius = side * (np.array([0.5, 0.5, 0.28]) + rng.uniform(-jitter, jitter, 3))
        ImageDraw.Draw(image).regular_polygon((x, y, radius), [60, 4, 3][row % 3], fill=(220, 30, 30))
        images.append(picture(np.asarray(image) + rng.normal(0, noise, (side, side, 3))))
    return images


def stripes(count, rng, side=64, noise=12):
    """Upright stripes, level stripes and chequers."""
    images = []
    for row in range(count):
        wave = np.sign(np.sin((np.arange(side) + rng.integers(8) + 0.5) * np.pi / side * rng.choice([4, 8])))
        pattern = [wave[None, :], wave[:, None], np.outer(wave, wave)][row % 3]
        images.append(picture(128 + 70 * pattern[..., None] + rng.normal(0, noise, (side, side, 3))))
    return images


def scans(count, rng, side=128, bend=0.012, texture=4):
    """Chest X-rays, roughly: one anatomy, bent a little for each patient, with that patient's texture and noise."""
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].astype(np.float32)
    lungs = ((abs(x) - 0.42) / 0.3) ** 2 + (y / 0.7) ** 2 < 1
    heart = (x - 0.15) ** 2 + (y - 0.3) ** 2 < 0.08
    ribs, spine = np.sin(22 * (y - 0.5 * x**2)) > 0.3, (abs(x) < 0.08) * (2 + np.sin(40 * y))
    body = 30 + 120 * (abs(x) < 0.85) - 90 * (lungs & ~heart) + 30 * ribs * lungs + 20 * spine
    anatomy = cv2.GaussianBlur(body.astype(np.float32), (0, 0), side / 128)
    images = []
    for _ in range(count):
        across, down = (((axis + 1) / 2 + bend * clouds(side, side / 4, rng)) * (side - 1) for axis in (x, y))
        bent = cv2.remap(anatomy, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        images.append(picture(bent + texture * clouds(side, side / 40, rng) + rng.normal(0, 3, bent.shape)))
    return images


def digits(count, rng, side=8, resample=Image.Resampling.BICUBIC):
    return [picture(digit * 16).resize((side, side), resample) for digit in load_digits().images[:count]]


def strokes(count, rng, side=28):
    """Pen strokes in the manner of MNIST: a 1, a 7, a 0 and a 3, each with an unsteady hand."""
    paths = [
        [(5, 2), (5, 5), (5, 8)],
        [(3, 2), (7, 2), (6, 5), (4, 8)],
        [(5, 2), (3, 3), (3, 7), (5, 8), (7, 7), (7, 3), (5, 2)],
        [(3, 2), (7, 3), (5, 5), (7, 7), (3, 8)],
    ]
    images = []
    for row in range(count):
        image, points = Image.new("L", (200, 200)), rng.normal(paths[row % 4], 0.5) * 20
        ImageDraw.Draw(image).line(points.ravel().tolist(), 255, int(rng.integers(12, 26)), "curve")
        images.append(image.resize((side, side)).convert("RGB"))
    return images


def glyph(paths, side=64):
    """Black strokes through points that run from 0 to 1."""
    image = Image.new("RGB", (256, 256), "white")
    for path in paths:
        ImageDraw.Draw(image).line((20 + 216 * path).ravel().tolist(), "black", 10, "curve")
    return image.resize((side, side))


def glyphs(count, rng):
    """Five characters, each written many times over."""
    characters = rng.random((5, 7, 3, 2))
    return [glyph(rng.normal(characters[row % 5], 0.012)) for row in range(count)]


LOOK_ALIKES = {
    "shapes": shapes,
    "small shapes": partial(shapes, side=32, noise=6),
    "large faint-noise shapes": partial(shapes, side=224, noise=5),
    "shapes in one place": partial(shapes, jitter=0),
    "clean shapes": partial(shapes, side=128, noise=0),
    "stripes": stripes,
    "large stripes": partial(stripes, side=128, noise=8),
    "scans": scans,
    "small scans": partial(scans, side=64),
    "very alike scans": partial(scans, bend=0.005, texture=3),
    "strokes": strokes,
    "glyphs": glyphs,
    "digits": digits,
    "large digits": partial(digits, side=96, resample=Image.Resampling.BILINEAR),
    "smooth digits": partial(digits, side=32),
    "blocky digits": partial(digits, side=64, resample=Image.Resampling.NEAREST),
}
