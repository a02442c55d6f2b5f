"""Audio as input: reading it, spoiling it, and finding its copies and shortcuts."""

import sys

import made
import numpy as np
import pandas as pd
import pytest
import sequence_cases
from scipy import signal

import outsample
from outsample.cache import Cache
from outsample.data.audio import copies, corruptions
from outsample.data.audio.sound import Sound
from outsample.data.duplicates import Duplicates
from outsample.data.load import load
from outsample.data.splits import Fold

WAVES, LABELS = made.recordings()
FILES = [made.sound_file(wave) for wave in WAVES]
MODEL = "sklearn:GaussianNB"


def opened(data, **options):
    return load(data, {"task": None, **options}, Cache())


def heard(data):
    inputs = opened(data).inputs
    return [*map(inputs.decode, inputs.read(np.arange(len(inputs))))]


def tone(hertz, rate, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)


def test_every_form_gives_the_same_sounds(tmp_path):
    paths = [f"files/{label}/{row:02}.{'WAV' if row % 2 else 'flac'}" for row, label in enumerate(LABELS)]
    for path, wave in zip(paths, WAVES, strict=True):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(made.sound_file(wave, format=path.split(".")[1]))
        (tmp_path / path).with_suffix(".txt").write_text("what is said")
    pd.DataFrame({"path": paths, "text": "what is said", "label": LABELS}).to_csv(tmp_path / "list.csv", index=False)
    pd.DataFrame({"clip": [{"bytes": file, "path": None} for file in FILES]}).to_parquet(tmp_path / "all.parquet")
    forms = [
        *(tmp_path / name for name in ("files", "list.csv", "all.parquet")),
        [tmp_path / path for path in paths],
        ([(wave, 8000) for wave in WAVES], LABELS),
        [Sound(np.stack([wave * 0.5, wave * 1.5]), 8000) for wave in WAVES],
        [((wave * 2**15).astype(np.int16), 8000, label) for wave, label in zip(WAVES, LABELS, strict=True)],
        {"audio": WAVES, "sampling_rate": 8000},
        pd.DataFrame({"audio": [{"array": wave, "sampling_rate": 8000} for wave in WAVES]}),
    ]
    for form in forms:
        for sound, wave in zip(heard(form), WAVES, strict=True):
            assert (sound.rate, sound.wave.dtype) == (8000, np.float32)
            assert np.allclose(sound.wave, wave, atol=1e-4)


@pytest.mark.parametrize(("format", "rate", "channels"), [("WAV", 11025, 6), ("FLAC", 48000, 1), ("MP3", 44100, 2)])
def test_a_tone_is_the_same_at_any_rate(format, rate, channels):
    (sound,) = heard([made.sound_file(np.tile(tone(440, rate)[:, None], channels), rate, format)])
    assert np.allclose(sound.at(16000)[500:7000], tone(440, 16000)[500:7000], atol=0.02 if format == "MP3" else 1e-3)


def test_resampling_folds_nothing_back():
    assert np.abs(Sound(tone(9000, 44100).astype(np.float32), 44100).at(16000)[500:-500]).max() < 1e-4


def test_waves_need_a_rate_and_files_the_extra(monkeypatch):
    with pytest.raises(outsample.InputError, match="no sample rate"):
        opened({"audio": WAVES})
    with pytest.raises(outsample.InputError, match=r"\(wave, rate\)"):
        opened((WAVES, LABELS))
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(outsample.InputError, match="`audio` extra"):
        opened(FILES).inputs.unreadable()


def test_damaged_rows_are_unreadable_and_silent_ones_are_kept():
    cut = [FILES[0][:3000], made.sound_file(WAVES[0], format="FLAC")[:900]]
    bad = [b"", b"no sound", None, *cut, made.sound_file(np.zeros(0)), made.sound_file([np.nan], subtype="FLOAT")]
    inputs = opened({"audio": [FILES[0], made.sound_file([0.5]), *[made.sound_file(np.zeros(900))] * 2, *bad]}).inputs
    assert list(inputs.unreadable()) == [False] * 4 + [True] * len(bad)
    assert list(np.flatnonzero(inputs.silent())) == [2, 3]
    assert len(Duplicates(inputs.take(np.arange(4))).pairs().row) == 0

    files = [made.sound_file(np.zeros(900)), b"", *FILES[2:]]
    report = outsample.audit({"audio": files, "label": LABELS}, MODEL, only="score")
    found = {finding.code: finding.examples for finding in report.findings}
    assert (found["silent"], found["unreadable"]) == (("0",), ("1",))


def test_waves_survive_a_split(tmp_path):
    outsample.split(([(wave, 8000) for wave in WAVES], LABELS), out=tmp_path / "split.parquet")
    for sound, wave in zip(heard(tmp_path / "split.parquet"), WAVES, strict=True):
        assert sound.rate == 8000
        assert np.array_equal(sound.wave, wave)


def test_audio_goes_through_embed_fit_and_predict(tmp_path):
    model, pairs = sequence_cases.saved(tmp_path / "model", *sequence_cases.whisper()), [(w, 8000) for w in WAVES]
    assert outsample.embed(pairs[:3], model).shape == (3, 16)
    outsample.fit((pairs, LABELS), model, out=tmp_path / "fit")
    assert (outsample.predict(pairs, tmp_path / "fit")["prediction"] == LABELS).mean() > 0.6


EDITS = {
    "mp3": lambda wave: made.sound_file(wave, format="MP3"),
    "resampled": lambda wave: made.sound_file(signal.resample_poly(wave, 441, 80)[3:], 44100),
    "quieter": lambda wave: made.sound_file(wave / 4),
    "inverted": lambda wave: made.sound_file(-wave),
    "trimmed": lambda wave: made.sound_file(wave[501:-300]),
    "padded": lambda wave: made.sound_file(np.pad(wave, (1234, 4000))),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_recordings_are_copies_and_other_takes_are_not(edit, monkeypatch):
    monkeypatch.setattr(copies, "_TILE", 16)
    inputs = opened([*FILES[::2], *map(EDITS[edit], WAVES)]).inputs
    leaked = Duplicates(inputs, [Fold(np.arange(30), np.arange(30, 90))]).leaked()
    assert (list(leaked.row), list(leaked.other)) == (list(range(30, 90, 2)), list(range(30)))
    assert sorted(map(sorted, zip(*Duplicates(inputs).near[:2], strict=True))) == [[n, 30 + 2 * n] for n in range(30)]


def test_the_same_samples_in_another_file_are_an_exact_copy():
    samples = (WAVES[0] * 2**15).astype(np.int16)
    keys = opened([made.sound_file(samples), made.sound_file(samples, format="FLAC"), FILES[1]]).inputs.copy_keys()
    assert keys[0] == keys[1] != keys[2]


def test_a_shared_hum_makes_no_copies():
    rng = np.random.default_rng(0)
    hums = [(tone(440, 8000) + rng.normal(0, 0.01, 4000), 8000) for _ in range(20)]
    assert len(Duplicates(opened(hums).inputs).pairs().row) == 0


def warned(edit):
    files = [edit(wave) if label == "cat" else file for wave, file, label in zip(WAVES, FILES, LABELS, strict=True)]
    report = outsample.audit((files, LABELS), MODEL, only="shortcuts")
    return {finding.where["source"] for finding in report.findings if finding.severity != "info"}


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("sample_rate", EDITS["resampled"]),
        ("format", EDITS["mp3"]),
        ("loudness", EDITS["quieter"]),
        ("length", EDITS["trimmed"]),
        ("padding", EDITS["padded"]),
        ("channels", lambda wave: made.sound_file(np.column_stack([wave, wave]))),
        ("noise_floor", lambda wave: made.sound_file(wave + 0.01)),
        ("bandwidth", lambda wave: made.sound_file(corruptions.corrupt(Sound(wave, 8000), "bandwidth", 2, 0).wave)),
    ],
)
def test_how_one_class_was_recorded_is_a_shortcut(source, edit):
    assert source in warned(edit)


def test_the_pitch_that_is_the_task_is_no_shortcut():
    assert warned(made.sound_file) == set()


@pytest.mark.parametrize("severity", [1, 3, 5])
def test_corruptions_are_of_the_stated_size(severity):
    def spoilt(name, wave):
        inputs, row = opened([(wave, 16000)]).inputs, np.zeros(1, int)
        changed = inputs.corrupted(row, name, np.array([severity]), 0, None)
        return changed.decode(next(changed.read(row))).wave, corruptions.CORRUPTIONS[name].amounts[severity - 1]

    pure = tone(440, 16000, 1)
    wave, decibels = spoilt("noise", pure)
    assert 20 * np.log10(pure.std() / (wave - pure).std()) == pytest.approx(decibels, abs=0.2)
    wave, percent = spoilt("speed", pure)
    assert max(len(wave) / 16000, 16000 / len(wave)) == pytest.approx(1 + percent / 100, abs=1e-3)
    wave, hertz = spoilt("bandwidth", pure + tone(4000, 16000, 1))
    assert np.allclose(wave[400:-400], pure[400:-400], atol=1e-3)
    wave, seconds = spoilt("reverberation", signal.unit_impulse(40000))
    early, late = (wave[int(at * seconds * 16000) :][: int(seconds * 3200)].std() for at in (0.1, 0.6))
    assert 20 * np.log10(early / late) == pytest.approx(30, abs=2)
    assert 440 < hertz < 4000


def test_the_report_plays_its_recordings_unless_they_are_withheld(tmp_path):
    report = outsample.audit((FILES, LABELS), MODEL, only="corruptions", out=tmp_path / "with")
    report.without_examples().save(tmp_path / "without")
    pages = [(tmp_path / name / "report.html").read_text() for name in ("with", "without")]
    assert [page.count("data:audio/mpeg") for page in pages] == [5 * len(corruptions.CORRUPTIONS), 0]
