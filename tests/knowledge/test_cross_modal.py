import json

import made
import numpy as np
import pandas as pd
import pytest
import sequence_cases as cases
import transformers as tf
from command import command
from knowledge_cases import figure
from PIL import Image
from sklearn.linear_model import Ridge

import outsample
from outsample import InputError
from outsample.stats import bridge, classwise
from outsample.stats.intervals import Units
from outsample.stats.prototypes import Guesser
from outsample.stats.readout import unit

NAMES = sorted({f"{a}_{b}" for a in cases.WORDS[:6] for b in cases.WORDS[6:11]})
UNSEEN = NAMES[1::4]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """A tiny text model, and its vector for each of the names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUTSAMPLE_CACHE", str(tmp_path_factory.mktemp("cache")))
        folder = cases.saved(tmp_path_factory.mktemp("reader"), cases.bert(), cases.tokenizer())
        vectors = unit(outsample.embed(pd.DataFrame({"text": [name.replace("_", " ") for name in NAMES]}), folder))
    return folder, (vectors - vectors.mean(axis=0)) / vectors.std(axis=0).mean()


def named(vectors, each=12, noise=1.0, seed=0):
    """Rows whose class centres are a linear image of the names' vectors."""
    y = np.tile(np.arange(len(NAMES)), each)
    centres = vectors @ np.random.default_rng(9).normal(size=(16, 24)) / 4
    x = centres[y] + noise * np.random.default_rng(seed).normal(size=(len(y), 24))
    return pd.DataFrame({"e": list(x), "label": np.array(NAMES)[y]})


def audit(frame, **options):
    return outsample.audit(frame, "embeddings:e", only="cross-modal", **options)


def test_alignment_is_the_cka_of_u_centred_matrices_and_its_jackknife():
    def cka(x, t):
        def centred(a):
            k, n = a @ a.T * (1 - np.eye(len(a))), len(a)
            return (k - k.sum(0) / (n - 2) - k.sum(1)[:, None] / (n - 2) + k.sum() / (n - 1) / (n - 2))[
                ~np.eye(n, dtype=bool)
            ]

        return np.corrcoef(centred(x), centred(t))[0, 1]

    x, noise = np.random.default_rng(0).normal(3, size=(2, 12, 5))
    found = bridge.alignment(bridge.gram(x), bridge.gram(x + noise), Units(12))
    left_out = np.array([cka(np.delete(x, row, 0), np.delete(x + noise, row, 0)) for row in range(12)])
    assert found.value == pytest.approx(cka(x, x + noise))
    assert found.error == pytest.approx(np.sqrt(11 * np.mean((left_out - found.value) ** 2)))


def test_wide_unrelated_spaces_do_not_align():
    rng = np.random.default_rng(0)
    found = [bridge.alignment(*map(bridge.gram, rng.normal(size=(2, 30, 200))), Units(30)) for _ in range(200)]
    assert abs(np.mean([one.value for one in found])) < 0.02
    assert sum(one.above(0, 0.025) for one in found) <= made.at_most(0.025, 200)


def test_guesses_are_those_of_ridge_regression():
    rng = np.random.default_rng(0)
    texts = unit(rng.normal(size=(13, 6)))
    centres = texts @ rng.normal(size=(6, 4)) + rng.normal(5, 0.3, size=(13, 4))
    guesser, scale = Guesser.of(texts[:12], centres[:12], 1.0), texts[:12].var(axis=0).sum()
    fits = (Ridge(share * scale) for share in (10, 3, 1, 0.3, 0.1, 0.01))
    guess = guesser.weights(texts[12:]) @ centres[:12]
    (ridge,) = (fit for fit in fits if np.allclose(fit.fit(texts[:12], centres[:12]).predict(texts[12:]), guess))
    assert guesser.left_out[0] @ centres[:12] == pytest.approx(
        ridge.fit(texts[1:12], centres[1:12]).predict(texts[:1])[0]
    )


def test_names_carry_to_unseen_classes_unless_they_are_shuffled(reader):
    folder, vectors = reader
    report = audit(named(vectors), unseen=UNSEEN, paired_model=folder)
    assert figure(report, "zero_shot_accuracy").low > figure(report, "zero_shot_accuracy_chance").value == 1 / 8
    assert figure(report, "zero_shot_accuracy_p_value").value < 0.01 and figure(report, "alignment").low > 0.5
    assert figure(report, "text_gain").low > 0 and not made.found(report).codes
    dealt = dict(zip(NAMES, np.random.default_rng(0).permutation([n.replace("_", " ") for n in NAMES]), strict=True))
    report = audit(named(vectors), unseen=UNSEEN, paired_model=folder, descriptions=dealt)
    assert figure(report, "zero_shot_accuracy").low < 1 / 8 and made.found(report).codes == {"no-zero-shot"}


def test_unseen_rows_and_names_have_no_say_in_the_map(reader):
    frame = named(reader[1], noise=2)
    changed = frame.assign(e=[-5 * e if label == UNSEEN[0] else e for e, label in frame.to_numpy()])
    first, second = (audit(data, unseen=UNSEEN, paired_model=reader[0]) for data in (frame, changed))
    for name in UNSEEN[1:]:
        assert figure(first, "zero_shot_accuracy", **{"class": name}) == figure(
            second, "zero_shot_accuracy", **{"class": name}
        )


def test_tight_classes_with_arbitrary_attributes_are_seldom_significant(monkeypatch):
    monkeypatch.setattr(classwise.p_value, "__defaults__", (120,))
    rng, y, found = np.random.default_rng(0), np.tile(np.arange(12), 4), []
    for seed in range(40):
        x, t = rng.normal(size=(2, 12, 6))[:, y]
        frame = pd.DataFrame({"e": list(x + 0.01 * rng.normal(size=x.shape)), "attributes": list(t), "label": y})
        report = audit(frame, paired="attributes", seed=seed)
        found.append([figure(report, f"zero_shot_accuracy{part}").value for part in ("", "_p_value")])
    accuracy, p = np.transpose(found)
    assert abs(accuracy.mean() - 1 / 5) < 0.08 and np.sum(p <= 0.1) <= made.at_most(0.1, 40)


def pairs(link, n=450):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 20))
    t = link * x @ rng.normal(size=(20, 30)) + rng.normal(size=(n, 30))
    return pd.DataFrame({"e": list(x), "t": list(t), "label": x[:, 0]})


@pytest.mark.parametrize("direction", ["to_paired", "to_input"])
def test_retrieval_finds_pairs_and_no_more_than_chance_without_any(direction):
    where = {"direction": direction, "k": 5}
    assert figure(audit(pairs(1), paired_model="embeddings:t"), "retrieval_recall", **where).low > 0.9
    # With every row twice, a map that had met a row's twin would find its pair.
    report = audit(pd.concat([pairs(0, 90)] * 2), paired="t")
    recall, chance = (figure(report, f"retrieval_recall{part}", **where) for part in ("", "_chance"))
    assert recall.low < chance.value < recall.high


def test_captions_are_embedded_and_empty_ones_left_out(reader):
    frame = named(reader[1]).assign(caption=lambda t: t["label"].str.replace("_", " ").where(t.index % 7 > 0))
    report = audit(frame, paired="caption", paired_model=reader[0], unseen=UNSEEN)
    assert figure(report, "zero_shot_accuracy").value > 0.5 and "unpaired" in made.found(report).codes


def test_a_split_with_hardly_a_new_pair_spares_some_from_the_map():
    frame = pairs(1, 62)
    frame = pd.concat(
        [frame[:60].assign(split="train"), frame.assign(split="test", e=list(np.stack(frame["e"]) + 0.1))]
    )
    assert figure(audit(frame, paired="t"), "retrieval_recall", direction="to_paired", k=1).n >= 20


def test_pictures_and_recordings_are_paired_too(tmp_path):
    vit = cases.built(tf.AutoModel, tf.ViTConfig(**cases.SMALL, image_size=32, patch_size=16))
    seeing = cases.saved(tmp_path, vit, tf.ViTImageProcessor(size={"height": 32, "width": 32}))
    levels = np.random.default_rng(0).random((90, 3))
    frame = pd.DataFrame({"e": list(levels), "label": levels[:, 0]})
    frame["photo"] = [Image.new("RGB", (32, 32), tuple(row)) for row in (255 * levels).astype(int).tolist()]
    frame["clip"] = [cases.sounds([0.1], pitch=200 + 300 * level)[1]["audio"][0] for level in levels[:, 0]]
    for column, model in (("photo", seeing), ("clip", (cases.wav2vec2(), tf.Wav2Vec2FeatureExtractor()))):
        assert figure(audit(frame, paired=column, paired_model=model), "alignment").low > 0
    with pytest.raises(InputError, match=r"Pass a --paired-model for audio.*with --paired"):
        audit(frame, paired="clip", paired_model=seeing)
    with pytest.raises(InputError, match="lists of texts"):
        audit(frame[["e", "label"]].assign(captions=[["one", "two"]] * 90), paired="captions")


def test_a_clip_model_is_scored_directly_and_unasked(tmp_path):
    vision = {**cases.SMALL, "image_size": 32, "patch_size": 16}
    module = cases.built(
        tf.AutoModel, tf.CLIPConfig(text_config=cases.SMALL | cases.IDS, vision_config=vision, projection_dim=6)
    )
    processor, tokenizer = (
        tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}),
        cases.tokenizer(),
    )
    x, y = made.pictures(classes=6, each=6)[0], np.repeat(np.arange(6), 6)
    frame = pd.DataFrame({"image": list(x), "label": np.array(NAMES[::5])[y], "split": made.alternating(36)})
    report = outsample.audit(frame, cases.saved(tmp_path, module, tokenizer, processor), only="score,cross-modal")
    words = tokenizer([name.replace("_", " ") for name in NAMES[::5]], return_tensors="pt")
    said = module(words["input_ids"], **processor(list(x), return_tensors="pt")).logits_per_image.argmax(dim=1).numpy()
    for code, name in enumerate(NAMES[::5]):
        assert figure(report, "zero_shot_accuracy", **{"class": name}).value == pytest.approx(
            np.mean(said[y == code] == code)
        )
    assert "map_layer" not in {metric.name for metric in report.metrics}


def test_a_default_audit_opens_no_text_model(reader):
    checks = {
        check.name: check
        for check in outsample.audit(named(reader[1], each=3), "embeddings:e", unseen=NAMES[:2]).checks
    }
    assert checks["cross-modal"].status == "skipped" and "--paired-model" in checks["cross-modal"].reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paired": "label"}, "which is the label"),
        ({"paired": "tt"}, "no column 'tt'"),
        ({"paired_model": "sklearn:Ridge"}, "need a text network"),
        ({"descriptions": {"moss": "green"}}, "names none of the classes"),
        ({"descriptions": [("0", "a", "b")]}, "Item 1 of --descriptions"),
        ({"paired": "t", "descriptions": {"0": "none"}}, "--paired is not"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        audit(pairs(1, 60).assign(label=np.arange(60) % 10), **options)


@pytest.mark.filterwarnings("ignore:With one example")
def test_text_improves_one_shot_predictions_from_a_saved_predictor(reader, tmp_path):
    folder, vectors = reader
    frame = named(vectors, each=40, noise=1.5)
    new = frame[frame["label"].isin(UNSEEN)]
    for name, part in (("all", frame), ("examples", new[:8]), ("new", new[8:])):
        part.to_parquet(tmp_path / f"{name}.parquet")
    line = f"fit all.parquet --model embeddings:e --unseen {','.join(UNSEEN)} --paired-model {folder} --out run"
    assert command(tmp_path, line).exit_code == 0
    metrics = json.loads((tmp_path / "run/report.json").read_text())["metrics"]
    assert next(row for row in metrics if row["name"] == "text_gain")["low"] > 0

    def accuracy(model, **options):
        return np.mean(outsample.predict(new[8:], model, **options)["prediction"] == new["label"][8:].to_numpy())

    run = tmp_path / "run"
    assert accuracy(run, examples=new[:8]) > accuracy(run, examples=new[:8], paired_model="none") + 0.1
    added = [outsample.fit(new[:8].assign(split="train"), run, paired_model=text).predictor for text in (None, "none")]
    assert accuracy(added[0]) > accuracy(added[1])
    assert added[0].model.saved.text.rows == dict.fromkeys(UNSEEN, 1) and added[1].model.saved.text is None
    with pytest.raises(InputError, match="Make one with `fit`"):
        outsample.predict(new, "embeddings:e", examples=new[:8], paired_model=folder)
