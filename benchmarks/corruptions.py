"""Time the corruptions against the imagecorruptions package, and look for a planted background.

    python benchmarks/corruptions.py DATA_FOLDER [--speed-only]

Both sides get the same photos at 224 pixels, the peer's own amounts and one thread. The peer is installed with
`pip install --no-deps imagecorruptions scikit-image lazy_loader`.

For the backgrounds, CIFAR pictures are pasted as discs onto textures whose colour gives the class, or does not.
"""

import argparse
import io
import sys
import time
import types
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

import outsample
from outsample.data.images import corruptions as ours

# The peer's name for each operation that both have, and its five amounts in our units.
SAME = {
    "gaussian_noise": (ours.noise, (0.08, 0.12, 0.18, 0.26, 0.38)),
    "gaussian_blur": (ours.blur, (1, 2, 3, 4, 6)),
    "pixelate": (ours.low_resolution, 1 / np.array([0.6, 0.5, 0.4, 0.3, 0.25])),
    "jpeg_compression": (ours.compression, (25, 18, 15, 10, 7)),
}


def pictures(cells: pd.Series, side: int) -> list[np.ndarray]:
    return [np.asarray(Image.open(io.BytesIO(cell["bytes"])).convert("RGB").resize((side, side))) for cell in cells]


def peer():
    """The package predates the removal of pkg_resources, and of scikit-image's `multichannel`."""
    sys.modules.setdefault("pkg_resources", types.SimpleNamespace(resource_filename=None))
    import imagecorruptions
    from skimage.filters import gaussian

    imagecorruptions.corruptions.gaussian = lambda x, sigma, multichannel: gaussian(x, sigma, channel_axis=-1)
    return imagecorruptions.corrupt


def speed(folder: Path) -> None:
    cv2.setNumThreads(1)
    photos, theirs = pictures(pd.read_parquet(folder / "imagenet-photos.parquet")["image"][:40], 224), peer()

    def milliseconds(work) -> float:
        work(photos[0], 1)
        start = time.process_time()
        for photo in photos:
            for severity in range(1, 6):
                work(photo, severity)
        return (time.process_time() - start) * 1000 / (5 * len(photos))

    times = {
        name: (
            milliseconds(lambda photo, severity, name=name: theirs(photo, severity, name)),
            milliseconds(lambda photo, s, f=apply, a=amounts: f(photo, a[s - 1], np.random.default_rng(0))),
        )
        for name, (apply, amounts) in SAME.items()
    }
    times["all four"] = tuple(np.sum(list(times.values()), axis=0))
    print(f"{'ms for each image':20} imagecorruptions  outsample")
    for name, (slow, fast) in times.items():
        print(f"{name:20} {slow:16.2f} {fast:10.2f} {slow / fast:6.1f}×")


def planted(folder: Path, *, cue: bool, each: int = 70) -> pd.DataFrame:
    table = pd.read_parquet(folder / "cifar-fs.parquet")
    table = table[table["label"].isin(table["label"].unique()[:4])].groupby("label").head(each)
    rng, codes = np.random.default_rng(0), pd.factorize(table["label"])[0]
    colours = np.array([[200, 60, 60], [60, 170, 70], [60, 90, 210], [210, 200, 70]])
    images, masks = [], []
    for thing, colour in zip(pictures(table["image"], 64), codes if cue else rng.permutation(codes), strict=True):
        texture = cv2.resize(rng.normal(0, 20, (16, 16, 3)), (128, 128))
        top, left = rng.integers(16, 48, 2)
        masks.append(np.hypot(*(np.indices((128, 128)) - np.reshape([top + 31.5, left + 31.5], (2, 1, 1)))) < 32)
        placed = np.pad(thing, [(top, 64 - top), (left, 64 - left), (0, 0)])
        images.append(np.where(masks[-1][..., None], placed, colours[colour] + texture).clip(0, 255).astype(np.uint8))
    split = np.where(np.arange(len(codes)) % 5 < 2, "test", "train")
    return pd.DataFrame({"image": images, "label": codes, "mask": masks, "split": split})


def backgrounds(folder: Path) -> None:
    for cue in (True, False):
        data = planted(folder, cue=cue)
        for mask in ("mask", None):
            report = outsample.audit(data, only="background", mask=mask)
            gap = next(metric for metric in report.metrics if metric.name == "background_gap")
            found = any(finding.code == "background-reliance" for finding in report.findings)
            print(
                f"cue {'planted' if cue else 'absent'}, {'given' if mask else 'encoder'} masks: gap {gap.estimate} "
                f"on {gap.n} rows, {'reported' if found else 'not reported'}; colour gap {report['colour_gap']:.3f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--speed-only", action="store_true")
    arguments = parser.parse_args()
    speed(arguments.folder)
    if not arguments.speed_only:
        backgrounds(arguments.folder)
