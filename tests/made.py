"""Data and models that tests make for themselves."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from scipy import stats

NAMES = ("ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen")
SIDE = 32


def pictures(classes=4, each=20, seed=0, strength=1.0):
    """Noisy pictures with a patch whose colour gives the class, and their labels."""
    rng = np.random.default_rng(seed)
    colours = np.random.default_rng(99).uniform(-1, 1, (len(NAMES), 3)) * 110 * strength
    codes = np.repeat(np.arange(classes), each)
    x = 128 + rng.normal(0, 25, (len(codes), SIDE, SIDE, 3))
    x[:, 6:26, 6:26] += colours[codes][:, None, None]
    return x.clip(0, 255).astype(np.uint8), np.array(NAMES)[codes]


def encoded(picture, format="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(buffer, format, **options)
    return buffer.getvalue()


def folder(root, x, y, split=None):
    """The pictures as `[split/]class/N.png`."""
    for row, (picture, label) in enumerate(zip(x, y, strict=True)):
        path = root / ("" if split is None else split[row]) / str(label) / f"{row:04}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(picture))
    return root


def alternating(n):
    return np.where(np.arange(n) % 2, "test", "train")


def network(outputs=None, seed=0):
    """A small random CNN and its preprocessing. With `outputs`, it has a head."""
    import torch
    from torch import nn

    def block(a, b):
        return nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU(inplace=True), nn.Conv2d(b, b, 1))

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        parts = [nn.Conv2d(3, 8, 3, padding=1), block(8, 12), block(12, 16), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        return nn.Sequential(*parts, *([nn.Linear(16, outputs)] if outputs else [])), prepare


def prepare(picture):
    return np.asarray(picture.resize((SIDE, SIDE)), np.float32).transpose(2, 0, 1) / 127.5 - 1


def table(n=400, seed=0, noise=1.0):
    """Two classes that follow three numeric columns and one of text."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    frame["colour"] = rng.choice(["red", "green", "blue"], n)
    signal = 2 * frame["a"] - frame["b"] + 1.5 * ((frame["colour"] == "red") - 1 / 3)
    frame["label"] = np.where(signal + rng.normal(0, noise, n) > 0, "yes", "no")
    return frame


def questions(classes=4, each=30, seed=0):
    """Questions from a small grammar, in which one noun gives the class, and their labels."""
    rng, labels, found = np.random.default_rng(seed), np.repeat(NAMES[:classes], each), {}
    openings = ["How do I feed", "Why is there", "Where can we find", "Can you show me", "Is it wise to keep"]
    kinds = ["a young", "the old", "my own", "a very small", "that hungry", "another wild"]
    endings = ["at home", "in the garden", "this winter", "after dark", "on a farm", "near the river", "today"]
    for label in labels:
        question = None
        while question is None or question in found:
            question = f"{rng.choice(openings)} {rng.choice(kinds)} {label} {rng.choice(endings)}?"
        found[question] = label
    return list(found), labels


def take(pitch, rng, seconds=0.4, rate=8000):
    """One utterance of a vowel: harmonics on a pitch that wavers, with some breath."""
    time = np.arange(int(seconds * rng.uniform(0.9, 1.1) * rate)) / rate
    wavering = 1 + np.interp(time, np.linspace(0, time[-1], 20), rng.normal(0, 0.02, 20))
    phase = 2 * np.pi * np.cumsum(pitch * wavering) / rate
    voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, int(3500 / pitch)))
    return (0.2 * np.hanning(len(time)) * (voice + rng.normal(0, 0.05, len(time)))).astype(np.float32)


def recordings(classes=4, each=15, seed=0):
    """Waves at 8 kHz whose pitch gives the class, and their labels."""
    rng, codes = np.random.default_rng(seed), np.repeat(np.arange(classes), each)
    return [take(120 + 45 * code, rng) * rng.uniform(0.5, 1.5) for code in codes], np.array(NAMES)[codes]


def sound_file(wave, rate=8000, format="WAV", **options):
    import soundfile

    soundfile.write(buffer := io.BytesIO(), wave, rate, format=format, **options)
    return buffer.getvalue()


class Found(NamedTuple):
    codes: set
    warnings: set


def found(report):
    """The codes of all a report's findings, and of those that would trip `--fail-on warning`."""
    return Found({f.code for f in report.findings}, {f.code for f in report.findings if f.severity != "info"})


def at_least(rate, trials):
    """The fewest successes that a true rate of `rate` gives 999 times in 1,000."""
    return stats.binom.ppf(0.001, trials, rate)


def at_most(rate, trials):
    return stats.binom.ppf(0.999, trials, rate)
