"""Copies and shortcuts in real text and audio: what is found when planted, and what is flagged when nothing is.

    python benchmarks/text_and_audio.py DATA_FOLDER [leaks domains text-copies audio-copies shortcuts scale]

The folder holds banking77/ (Casanueva et al. 2020), sentiment/ (Kotzias et al. 2015) and spoken-digits.parquet (the
Free Spoken Digit Dataset). No network runs.
"""

import io
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy.signal import resample_poly

import outsample
from outsample.cache import Cache
from outsample.data.audio import copies as audio_copies
from outsample.data.audio.sound import Sound
from outsample.data.duplicates import Duplicates
from outsample.data.load import load
from outsample.data.splits import Fold

BAYES = "sklearn:MultinomialNB"


def banking(data, part):
    return pd.read_csv(data / "banking77" / f"{part}.csv").rename(columns={"category": "label"})


def sentiment(data):
    return load(data / "sentiment", {}, Cache()).table.frame.set_axis(["text", "label"], axis="columns")


def digits(data):
    frame = pd.read_parquet(data / "spoken-digits.parquet")
    return frame.assign(audio=[soundfile.read(io.BytesIO(cell["bytes"]))[0] for cell in frame["audio"]])


def leaks(data):
    folder, train, test = data / "banking77", banking(data, "train")["text"], banking(data, "test")["text"]
    report = outsample.audit(folder / "train.csv", BAYES, test=folder / "test.csv", label="category", only="leaks")
    found = report.results[0].files["leaks.csv"]
    known, asked = (texts.map(lambda text: " ".join(re.findall(r"\w+", text.lower()))) for texts in (train, test))
    equal = [f"test:{row}" for row in np.flatnonzero(asked.isin(known))]
    print(f"banking77: {found['id'].isin(equal).sum()} of the {len(equal)} equal questions are found. The others:")
    for name, other, kind, _ in found[~found["id"].isin(equal)].itertuples(index=False):
        print(f"  {kind}: {test[int(name[5:])]!r} / {train[int(other)]!r}")


def domains(data):
    report = outsample.audit(data / "sentiment" / "*.txt", BAYES, domain="file", only="domains")
    print(dict(report.facts[0][1])["Rows"], "rows.", *report.results[0].summary)


def recall(kind, originals, edits):
    """Each edit changes a seeded sample of the originals, and must be matched with its own."""
    rng, count = np.random.default_rng(0), len(originals)
    inputs = load({kind: originals}, {}, Cache()).inputs
    near = Duplicates(inputs).near
    print(f"{count:,} rows as they are: {len(np.union1d(near.row, near.other))} in {len(near.row)} near pairs")
    if kind == "text":
        for row, other in list(zip(near.row, near.other, strict=True))[:: len(near.row) // 25 + 1]:
            print(f"  {originals[row]!r} / {originals[other]!r}")
    sources = np.concatenate([rng.choice(count, 150, replace=False) for _ in edits])
    names = np.repeat(list(edits), 150)
    planted = [edits[name](originals[row], rng) for name, row in zip(names, sources, strict=True)]
    inputs = load({kind: [*originals, *planted]}, {}, Cache()).inputs
    found = Duplicates(inputs, [Fold(np.arange(count), count + np.arange(len(planted)))])
    leaked, families = found.leaked(), found.families()
    right = np.isin(count + np.arange(len(planted)), leaked.row) & (families[count:] == families[sources])
    print(pd.Series(right).groupby(names, sort=False).mean().round(3).to_string())


def typos(count):
    def edit(text, rng):
        for _ in range(count):
            at = rng.choice([match.start() for match in re.finditer(r"(?<=[a-z])[a-z](?=[a-z])", text)] or [0])
            new = chr(rng.integers(97, 123))
            slips = (text[at + 1 : at + 2] + text[at], text[at + 1 : at + 2], new + text[at + 1 : at + 2])
            text = text[:at] + slips[rng.integers(3)] + text[at + 2 :]
        return text

    return edit


def text_copies(data):
    edits = {
        "case and punctuation": lambda text, rng: re.sub(r"[.,!?](?!\d)", " ", text.upper()) + "!",
        "one typo": typos(1),
        "two typos": typos(2),
    }
    sentences = list(sentiment(data)["text"])
    recall("text", list(banking(data, "train")["text"]), edits)
    recall("text", sentences, edits)
    edits |= {
        "a tenth cut off": lambda text, rng: text[len(text) // 10 :],
        "a line added": lambda text, rng: f"{text} Posted on day {rng.integers(365)} by a reader of ours.",
        "3% of words dropped": lambda text, rng: " ".join(word for word in text.split() if rng.random() > 0.03),
    }
    recall("text", [" ".join(sentences[start : start + 8]) for start in range(0, len(sentences), 8)], edits)


def saved(wave, rate=8000, format="WAV", **options):
    file = io.BytesIO()
    soundfile.write(file, resample_poly(wave, rate, 8000).clip(-1, 1), rate, format=format, **options)
    return file.getvalue()


def audio_copies_found(data):
    def wave(file):
        return soundfile.read(io.BytesIO(file))[0]

    def trimmed(file, rng, share):
        x = wave(file)
        start = rng.integers(int(share * len(x)))
        return x[start : start + int((1 - share) * len(x))]

    def noisy(file, rng):
        return wave(file) + rng.normal(0, wave(file).std() * 10 ** (-30 / 20), len(wave(file)))

    edits = {
        "FLAC": lambda file, rng: saved(wave(file), format="FLAC"),
        "MP3": lambda file, rng: saved(wave(file), format="MP3"),
        "MP3 at 16 kHz, small": lambda file, rng: saved(wave(file), 16000, "MP3", compression_level=0.9),
        "44.1 kHz": lambda file, rng: saved(wave(file), 44100),
        "gain": lambda file, rng: saved(wave(file) * rng.choice([0.2, 0.5, 2])),
        "10% trimmed": lambda file, rng: saved(trimmed(file, rng, 0.1)),
        "30% trimmed": lambda file, rng: saved(trimmed(file, rng, 0.3)),
        "padded": lambda file, rng: saved(np.pad(wave(file), rng.integers(4000, size=2))),
        "noise at 30 dB": lambda file, rng: saved(noisy(file, rng)),
        "trimmed, gain, 22 kHz, MP3": lambda file, rng: saved(0.5 * trimmed(file, rng, 0.15), 22050, "MP3"),
    }
    frame = digits(data)
    recall("audio", [*map(saved, frame["audio"])], edits)
    takes = [list(part) for _, part in frame.groupby(["speaker", "label"])["audio"]]
    scores = [audio_copies.agreement(a, b) for part in takes for place, a in enumerate(part) for b in part[:place]]
    print(f"{len(scores):,} pairs of takes of one word by one speaker agree by at most {max(scores):.2f}")


def shortcuts(data):
    def show(name, frame, model=BAYES, **options):
        result = outsample.audit(frame, model, only="shortcuts", **options).results[0]
        aucs = ", ".join(f"{row[0]} {row[3]:.2f}" for row in result.exhibits[-1].rows if row[3] is not None)
        warned = [(f.where["source"], *f.examples) for f in result.findings if f.severity != "info"]
        print(f"{name}: {warned or 'no warning'}\n  {aucs}")

    rng = np.random.default_rng(0)

    def anywhere(text):
        words = text.split()
        words.insert(rng.integers(len(words) + 1), "zorblat")
        return " ".join(words)

    plants = {
        "a tag in front": "[web] {}".format,
        "a bare word in front": lambda text: f"zorblat {text.lower()}",
        "a bare word behind": "{} zorblat".format,
        "a bare word anywhere": anywhere,
        "a signature": "{} Sent from my phone".format,
    }
    for name, frame in (("banking77", banking(data, "test")), ("sentiment", sentiment(data))):
        show(name, frame)
        chosen = (frame["label"] == frame["label"].iloc[-1]) & (rng.random(len(frame)) < 0.9)
        for plant, edit in plants.items():
            show(f"{name}, {plant}", frame.assign(text=frame["text"].mask(chosen, frame["text"].map(edit))))
    show("banking77, training set", banking(data, "train"))
    frame = digits(data)
    plants = {
        "as it is": saved,
        "16 kHz": lambda wave: saved(wave, 16000),
        "FLAC": lambda wave: saved(wave, format="FLAC"),
        "normalised": lambda wave: saved(0.9 * wave / np.abs(wave).max()),
        "padded": lambda wave: saved(np.pad(wave, (0, 4000))),
    }
    for plant, edit in plants.items():
        files = [(edit if str(label) == "3" else saved)(wave) for wave, label in frame[["audio", "label"]].to_numpy()]
        show(f"digits, {plant}", frame.assign(audio=files), "sklearn:GaussianNB")


def scale(data):
    rng, questions = np.random.default_rng(0), banking(data, "train")["text"].to_numpy(object)
    texts = list(rng.choice(questions, 200_000) + " " + rng.choice(questions, 200_000))
    inputs, start = (
        load(texts + [typos(1)(text, rng) for text in texts[:1000]], {}, Cache()).inputs,
        time.process_time(),
    )
    found = Duplicates(inputs)
    families, seconds = found.families(), time.process_time() - start
    print(f"201,000 texts: {seconds:.0f} CPU-s, recall {np.mean(families[:1000] == families[-1000:]):.3f},", end=" ")
    print(f"{np.sum(np.maximum(found.near.row, found.near.other) < len(texts))} other pairs")
    sketches, rows, start = rng.integers(-60, 60, (50_000, 512), np.int8), np.arange(50_000), time.process_time()
    audio_copies.near_copies(sketches, rows, rows, lambda rows: (Sound(rng.random(999), 8000) for _ in rows))
    print(f"50,000 sketches of recordings: {time.process_time() - start:.0f} CPU-s")


PARTS = {
    "leaks": leaks,
    "domains": domains,
    "text-copies": text_copies,
    "audio-copies": audio_copies_found,
    "shortcuts": shortcuts,
    "scale": scale,
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
