"""Near copies among recordings: the same wave, after another codec, rate or gain, or cut at other places.

Two takes of a word have the same spectrum in outline. Its fine grain, and the phases, belong to one take alone: the
first finds the candidates, and the second decides.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft, ndimage

from outsample import progress
from outsample.data.audio import spectra
from outsample.data.audio.sound import Sound
from outsample.data.kind import Pairs
from outsample.data.stores import Spool

RATE = 8000  # the band that every codec and sample rate keeps
FOLD, FIRST_BIN, WIDTH = 1280, 16, 512  # the spectrum at every 6.25 Hz from 100 to 3,300
OUTLINE = 9  # bins over which it is smoothed, fewer than lie between two harmonics of a voice
CANDIDATE, MOST_EACH = 0.22, 5  # unrelated sketches correlate within about 0.045
FRAME, BAND = 256, slice(3, 106)
LEAST_OVERLAP, SHORTEST = 0.5, 0.1  # of the shorter recording; in seconds
AGREEMENT = 0.65
RIVAL_LAG, LEAD = 12, 0.5  # in samples; the share of what the next best fit lacks that the best must make up
_TILE = 2048


def sketch(sound: Sound) -> np.ndarray:
    """The fine grain of the whole recording's spectrum. A part of the recording keeps its share of that."""
    wave = sound.at(RATE)
    # Folding the wave onto itself samples its spectrum at the same frequencies, whatever its length.
    sizes = np.abs(fft.rfft(np.pad(wave, (0, -len(wave) % FOLD)).reshape(-1, FOLD).sum(axis=0, dtype=np.float64)))
    grain = sizes / np.maximum(ndimage.uniform_filter1d(sizes, OUTLINE), 1e-12) - 1
    return np.rint(64 * grain[FIRST_BIN : FIRST_BIN + WIDTH]).clip(-127, 127).astype(np.int8)


def near_copies(
    sketches: np.ndarray, queries: np.ndarray, pool: np.ndarray, sounds: Callable[[np.ndarray], Iterator[Sound]]
) -> Pairs:
    """`sounds` decodes some rows. A pair of rows that are both queries, and both in the pool, is given once."""
    row, other = _candidates(sketches, queries, pool)
    first = np.unique(np.minimum(row, other) * len(sketches) + np.maximum(row, other), return_index=True)[1]
    row, other = row[first], other[first]
    if not len(row):
        return Pairs.none()
    needed, waves, scores = np.union1d(row, other), Spool(), np.zeros(len(row))
    with progress.task("Comparing recordings", len(needed) + len(row)) as advance:
        for sound in sounds(needed):
            waves.append(_sounding(sound.at(RATE)))
            advance(1)
        for place, ends in enumerate(zip(np.searchsorted(needed, row), np.searchsorted(needed, other), strict=True)):
            scores[place] = agreement(waves[ends[0]], waves[ends[1]])
            advance(1)
    found = scores >= AGREEMENT
    return Pairs(row[found], other[found], scores[found].clip(max=0.99))  # 1 is for what is certain


def _candidates(sketches: np.ndarray, queries: np.ndarray, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the few rows whose sketches are most like its own, a tile of pairs at a time."""
    unit = sketches.astype(np.float32)
    unit -= unit.mean(axis=1, keepdims=True)
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1)
    found, same = [Pairs.none()], np.array_equal(queries, pool)
    for start in range(0, len(queries), _TILE):
        rows, best = queries[start : start + _TILE], Pairs.none()
        block = unit[rows]
        for begin in range(0, start + 1 if same else len(pool), _TILE):
            others = pool[begin : begin + _TILE]
            alike = block @ unit[others].T
            i, j = np.divmod(np.flatnonzero(alike > CANDIDATE), len(others))
            kept = rows[i] != others[j]
            best = Pairs.joined([best, Pairs(rows[i], others[j], alike[i, j]).take(kept)])
            best = best.take(best.leading(MOST_EACH))
        found.append(best)
    return Pairs.joined(found)[:2]


def _sounding(wave: np.ndarray) -> np.ndarray:
    """Without an offset, and without the silence at its ends."""
    wave = wave - np.median(wave)
    heard = np.abs(wave) >= 0.003 * np.abs(wave).max()
    return wave[heard.argmax() : len(wave) - heard[::-1].argmax()]


def agreement(a: np.ndarray, b: np.ndarray) -> float:
    """From 0 to 1: how well the phases of two waves at RATE agree, where they fit each other best."""
    least = int(max(LEAST_OVERLAP * min(len(a), len(b)), SHORTEST * RATE))
    if min(len(a), len(b)) < least:
        return 0.0
    size = fft.next_fast_len(len(a) + len(b), real=True)
    fit = np.abs(fft.irfft(_flattened(fft.rfft(a, size) * fft.rfft(b, size).conj()), size))
    lags = np.arange(least - len(b), len(a) - least + 1)
    best = lags[fit[lags].argmax()]
    found, others = _agreement_at(a, b, best), lags[np.abs(lags - best) > RIVAL_LAG]
    if found < AGREEMENT or not len(others):
        return found
    # Two steady tones agree as well one period further on. A copy fits in one place alone.
    rival = _agreement_at(a, b, others[fit[others].argmax()])
    return found if found - rival >= LEAD * max(1 - rival, 0.1) else 0.0


def _agreement_at(a: np.ndarray, b: np.ndarray, lag: int) -> float:
    a, b = a[max(lag, 0) :], b[max(-lag, 0) :]
    x, y = (_flattened(spectra.short_time(wave[: min(len(a), len(b))], FRAME, 4000)[:, BAND]) for wave in (a, b))
    # After resampling, the two may lie a fraction of a sample apart.
    delays = np.exp(2j * np.pi * np.linspace(-1, 1, 17)[:, None] * np.arange(FRAME)[BAND] / FRAME)
    return float(np.abs(delays @ (x * y.conj()).sum(axis=0)).max() / max(np.linalg.norm(x) * np.linalg.norm(y), 1e-20))


def _flattened(spectrum: np.ndarray) -> np.ndarray:
    """The phases, with little weight for loudness: a hum or a vowel's pitch would otherwise make any two agree."""
    return spectrum / np.maximum(np.abs(spectrum), 1e-20) ** 0.8
