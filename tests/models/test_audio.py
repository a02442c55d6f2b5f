"""Audio networks in padded batches, against what transformers computes for each recording alone."""

import math

import numpy as np
import pytest
import sequence_cases as cases
import torch
import transformers as tf
from sequence_cases import attached, fields, same, saved
from torch import nn

import outsample

WAVES, DATA = cases.sounds()


def alone(module, extractor, waves=WAVES):
    inputs = (extractor(wave, sampling_rate=16000, return_tensors="pt") for wave in waves)
    return [module(**given, output_hidden_states=True) for given in inputs]


@pytest.mark.parametrize("norm", ["group", "layer"])
def test_wav2vec2_gives_the_same_alone_and_padded(norm, tmp_path):
    module = cases.wav2vec2(tf.AutoModelForCTC, feat_extract_norm=norm, do_stable_layer_norm=norm == "layer")
    extractor = tf.Wav2Vec2FeatureExtractor(return_attention_mask=norm == "layer")
    network, samples = attached(saved(tmp_path, module, extractor), DATA)
    assert network.card.layers == ["stem", "encoder.layers.0", "encoder.layers.1", "pooled"]
    assert network.session.pads(network.plan)
    found, outputs = fields(network, samples), alone(module.base_model, extractor)
    assert same(found["encoder.layers.0"], [output.hidden_states[1][0].mean(0) for output in outputs])
    expected = [output.last_hidden_state[0].mean(0) for output in outputs]
    assert same(found["pooled"], expected)
    assert same(fields(network, samples, "bfloat16")["pooled"], expected, 0.1)

    # No mask has this layer's length, so its rows are run unpadded.
    early = outsample.embed(DATA, (module, extractor), layer="feature_extractor.conv_layers.0")
    waves = (extractor(wave, sampling_rate=16000, return_tensors="pt")["input_values"] for wave in WAVES)
    assert same(early, [module.base_model.feature_extractor.conv_layers[0](wave[None])[0].mean(1) for wave in waves])
    assert np.isfinite(outsample.embed(cases.sounds([0.005])[1], tmp_path)).all()  # shorter than one frame


def test_an_audio_classifier_has_its_own_head(tmp_path):
    module = cases.wav2vec2(tf.AutoModelForAudioClassification, id2label=dict(enumerate("xyz")))
    extractor = tf.Wav2Vec2FeatureExtractor()
    network, samples = attached(saved(tmp_path, module, extractor), DATA)
    assert network.card.head.names == [["x"], ["y"], ["z"]] and network.session.pads(network.plan)
    assert same(fields(network, samples)["outputs"], [output.logits[0] for output in alone(module, extractor)])


def test_whisper_pools_the_frames_that_hold_sound_and_says_what_it_cuts(tmp_path):
    module, extractor = cases.whisper(tf.AutoModelForSpeechSeq2Seq)
    waves, data = cases.sounds([0.31, 0.05, 1.0, 1.7])
    with pytest.warns(UserWarning, match="1 seconds? of an input, and 1 of the 4 rows"):
        found = outsample.embed(data, saved(tmp_path, module, extractor))
    hidden = [output.last_hidden_state[0] for output in alone(module.model.encoder, extractor, waves)]
    assert same(found, [x[: math.ceil(len(wave) / 320)].mean(0) for x, wave in zip(hidden, waves, strict=True)])
    assert not same(found, [x.mean(0) for x in hidden], 0.05)
    with pytest.warns(UserWarning, match="1 of the 4 rows"):
        own = outsample.embed(data, (module, lambda wave, rate: extractor(wave, sampling_rate=rate).input_features[0]))
    assert same(own, found)


def test_sound_is_brought_to_the_networks_rate(tmp_path):
    soundfile, model = pytest.importorskip("soundfile"), (cases.wav2vec2(), tf.Wav2Vec2FeatureExtractor())
    for rate in (8000, 16000, 44100):
        (tmp_path / "tone").mkdir(exist_ok=True)
        wave = 0.5 * np.sin(2 * np.pi * 430 * np.arange(rate) / rate)
        soundfile.write(tmp_path / "tone" / f"{rate:05}.wav", wave, rate)
    found = outsample.embed(tmp_path, model)
    assert same(found, [found[1]] * 3, 0.02)


@pytest.mark.parametrize("prepare", [lambda sound: sound.at(16000)[None], lambda wave, rate: torch.tensor(wave)[None]])
def test_an_own_module_with_its_own_preprocessing(prepare):
    module = nn.Sequential(
        nn.Conv1d(1, 4, 40, 20), nn.ReLU(), nn.Conv1d(4, 6, 5), nn.AdaptiveAvgPool1d(1), nn.Flatten()
    )
    module.requires_grad_(False)
    found, waves = fields(*attached((module, prepare), DATA)), [torch.from_numpy(wave)[None, None] for wave in WAVES]
    assert same(found["pooled"], [module(wave)[0] for wave in waves])
    assert same(found["1"], [module[:2](wave)[0].mean(1) for wave in waves])
    with pytest.raises(outsample.InputError, match="cannot run on inputs of the shapes"):
        outsample.embed(cases.sounds([0.3, 0.005])[1], (module, prepare))
    with pytest.raises(outsample.InputError, match="does not say how sound is prepared"):
        outsample.embed(DATA, module)
