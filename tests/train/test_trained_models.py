"""A trained run folder: in plain timm and transformers, as `--model`, and for every kind of input."""

import io
import json

import graph_cases
import made
import numpy as np
import pandas as pd
import pytest
import sequence_cases as sequences
import timm
import torch
import transformers as tf
from command import command, headline
from PIL import Image
from torch import nn
from train_cases import QUICK, blobs, images, perceptron, values

import outsample
from outsample import InputError

SHORT = {**QUICK, "steps": 4, "eval_every": 4, "lr": 1e-3, "layers": "last"}


def pictures_in(frame):
    return [Image.open(io.BytesIO(cell["bytes"])) for cell in frame.image]


def agrees(folder, frame, logits, names):
    """Whether another library's outputs are those that the report scored."""
    rows = pd.read_parquet(folder / "rows.parquet")
    scored, shares = rows.prediction.notna().to_numpy(), logits.detach().softmax(1).numpy()
    found = rows[[f"score[{name}]" for name in names]].to_numpy(float)
    return len(rows) == len(frame) and scored.any() and np.allclose(found[scored], shares[scored], atol=1e-4)


def test_a_timm_model_loads_in_timm(tmp_path):
    frame = images()
    module = timm.create_model("test_resnet", num_classes=0, pretrained_cfg_overlay={"input_size": (3, 32, 32)})
    outsample.train(frame, module, out=tmp_path, **SHORT)
    plain = timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(plain))
    logits = plain(torch.stack([transform(picture) for picture in pictures_in(frame)]))
    assert agrees(tmp_path, frame, logits, plain.pretrained_cfg["label_names"])
    assert json.loads((tmp_path / "trained.json").read_text())["origin"] is None


@pytest.mark.parametrize(
    ("auto", "config", "freeze"),
    [
        (tf.AutoModel, tf.ViTConfig(**sequences.SMALL, image_size=16, patch_size=8), "stem"),
        (
            tf.AutoModelForImageClassification,
            tf.SwinConfig(image_size=16, embed_dim=8, depths=[2, 1], num_heads=[1, 2], window_size=2),
            None,
        ),
        (
            tf.AutoModelForImageClassification,
            tf.PvtConfig(
                image_size=16, num_encoder_blocks=1, depths=[1], hidden_sizes=[8], sequence_reduction_ratios=[1]
            ),
            None,
        ),
    ],
)
def test_a_transformers_model_loads_in_transformers(tmp_path, auto, config, freeze):
    frame, out = images(), tmp_path / "run"
    processor = tf.ViTImageProcessor(size={"height": 16, "width": 16})
    start = sequences.saved(tmp_path / "start", sequences.built(auto, config), processor)
    report = outsample.train(frame, start, out=out, freeze=freeze, **SHORT)
    plain = tf.AutoModelForImageClassification.from_pretrained(out).eval()
    logits = plain(**tf.AutoImageProcessor.from_pretrained(out)(pictures_in(frame), return_tensors="pt")).logits
    assert agrees(out, frame, logits, plain.config.id2label.values())
    assert outsample.audit(frame, out, only="score").metric("accuracy").n == report.metric("accuracy").n


def test_a_text_encoder_becomes_a_classifier(tmp_path):
    halves = [sequences.texts(range(3, 23), seed, sequences.WORDS[seed::2]).assign(label=seed) for seed in (0, 1)]
    frame, out = pd.concat(halves, ignore_index=True), tmp_path / "run"
    start = sequences.saved(tmp_path / "start", sequences.bert(), sequences.tokenizer())
    options = {**SHORT, "steps": 30, "eval_every": 30, "lr": 0.01, "freeze": "encoder.layer.0"}
    assert outsample.train(frame, start, out=out, **options)["accuracy"] > 0.8
    plain = tf.AutoModelForSequenceClassification.from_pretrained(out).eval()
    tokens = tf.AutoTokenizer.from_pretrained(out)(list(frame.text), padding=True, return_tensors="pt")
    assert agrees(out, frame, plain(**tokens).logits, plain.config.id2label.values())


def test_sounds_are_learnt_by_a_network_that_padding_would_mislead(tmp_path):
    lengths = [0.05, 0.1] * 8
    parts = [sequences.sounds(lengths, seed=pitch, pitch=pitch)[1].assign(label=f"{pitch} Hz") for pitch in (200, 3000)]
    start = sequences.saved(tmp_path / "start", sequences.wav2vec2(), tf.Wav2Vec2FeatureExtractor())
    options = {**SHORT, "steps": 20, "eval_every": 20, "lr": 0.01, "out": tmp_path / "run"}
    assert outsample.train(pd.concat(parts, ignore_index=True), start, **options)["accuracy"] > 0.8
    assert tf.AutoModelForAudioClassification.from_pretrained(tmp_path / "run").config.id2label[0] == "200 Hz"


@pytest.mark.parametrize("case", [graph_cases.graphs, graph_cases.sets])
def test_sets_and_graphs_are_learnt_by_the_built_in_networks(tmp_path, case):
    report = outsample.train(case(), out=tmp_path, **{**SHORT, "steps": 25, "eval_every": 25})
    audit = outsample.audit(case(40, seed=1), tmp_path, only="score")
    assert min(report["accuracy"], audit["accuracy"]) > 0.8 and "untrained-network" not in made.found(audit).codes


@pytest.mark.parametrize("ending", [(5,), (2, nn.Softmax(1)), (1, nn.Sigmoid()), (1, nn.Flatten(0))])
def test_any_ending_of_a_users_module_gives_honest_probabilities(tmp_path, ending):
    frame, model = blobs(2), perceptron(*ending)
    report = outsample.train(frame, model, out=tmp_path, **{**QUICK, "eval_every": 12})
    outputs = report.module(values(frame))
    assert report["accuracy"] == 1 and agrees(
        tmp_path, frame, outputs.log() if ending[0] == 2 else outputs, report.classes
    )
    with pytest.raises(InputError, match="Python object"):
        outsample.audit(frame, tmp_path)


def test_the_command_trains_a_model_that_every_verb_takes(tmp_path):
    code = "from torch import nn\ndef net(): return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 7))\n"
    (tmp_path / "net.py").write_text(code)
    blobs().to_csv(tmp_path / "rows.csv", index=False)
    blobs(seed=1).to_csv(tmp_path / "new.csv", index=False)
    for line in (
        "train rows.csv --model net.py:net --steps 20 --lr 0.05 --eval-every 10 --keep-all --out run",
        "audit rows.csv --model run --only score --out same",
        "audit new.csv --model run --weights run/checkpoints/* --only score --out series",
        "predict new.csv --model run --out said.csv",
        "fit rows.csv --model run --out fitted",
        "predict new.csv --model fitted --out fitted.csv",
        "train new.csv --model run --steps 2 --out again",
    ):
        assert (done := command(tmp_path, line)).exit_code == 0, done.output
    trained, same = (json.loads((tmp_path / name / "report.json").read_text()) for name in ("run", "same"))
    for part in ("value", "n"):
        assert headline(trained, "accuracy")[part] == headline(same, "accuracy")[part], "its own rows are left out"
    for name in ("said.csv", "fitted.csv"):
        assert np.mean(pd.read_csv(tmp_path / name).prediction == blobs(seed=1).label) > 0.9
    again = outsample.audit(pd.concat([blobs(), blobs(seed=1)]), tmp_path / "again", only="score")
    assert again.metric("accuracy").n == 48 and again["accuracy"] > 0.9, "it goes on from the old head and old rows"

    with pytest.raises(InputError, match="takes 'a', 'b', 'c', 'd'"):
        outsample.audit(blobs()[[*"dcba", "label"]], tmp_path / "run")
    (tmp_path / "net.py").write_text(code + "# changed\n")
    assert "--trust-remote-code" in command(tmp_path, "predict new.csv --model run").output
    (tmp_path / "run" / "trained.json").write_text('{"format": 99}')
    assert "Upgrade outsample" in command(tmp_path, "predict new.csv --model run").output


def test_training_without_labels_gives_embeddings_and_no_score(tmp_path):
    frame, model = blobs(), perceptron()
    report = outsample.train(frame.drop(columns="label"), model, objective="simclr", out=tmp_path, **QUICK)
    assert "accuracy" not in report and report["steps"] == 12
    assert "linear probe" in outsample.audit(frame, tmp_path, backbone=model, only="score").whose[0]


def test_nothing_fitted_on_its_features_is_scored_on_its_training_rows():
    frame = blobs(each=100)
    trained = outsample.train(frame, perceptron(), select="last", **{**QUICK, "eval_every": 12})
    assert outsample.fit(frame, trained).metric("accuracy").n == 60, "the same seed gives the same split"
    assert outsample.fit(frame, trained, seed=1).metric("accuracy").n < 30
    assert outsample.audit(frame, trained, head="probe", only="score", seed=1).metric("accuracy").n < 30
