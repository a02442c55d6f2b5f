"""Tiny random checkpoints for text and sound, and inputs of many lengths for them."""

import io

import numpy as np
import pandas as pd
import soundfile
import tokenizers
import torch
import transformers as tf

from outsample.cache import Cache
from outsample.engine.views import Engine
from outsample.verbs.setup import open_inputs

WORDS = ["this", "is", "a", "good", "one", "to", "have", "and", "so", "that", "when", "home", "door", "was", "open"]
SPECIAL = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
IDS = {"vocab_size": len(SPECIAL) + len(WORDS), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def texts(lengths=(9, 1, 30, 4, 14, 4), seed=0, words=WORDS):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"text": [" ".join(rng.choice(words, length)) for length in lengths]})


def tokenizer(marks=True, **options):
    """Without `marks` it is as GPT-2's: it adds no token, and has none for padding."""
    vocabulary = {word: index for index, word in enumerate([*SPECIAL.values(), *WORDS])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    if marks:
        backend.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A </s>", None, [("<s>", 1), ("</s>", 2)]
        )
    special = SPECIAL if marks else {"eos_token": "</s>", "unk_token": "<unk>"}
    return tf.PreTrainedTokenizerFast(tokenizer_object=backend, **special, **{"model_max_length": 40, **options})


def sounds(seconds=(0.3, 0.05, 0.9, 0.5), rate=16000, seed=0, pitch=300):
    """The waves, and a table that holds them as files."""
    rng, waves, cells = np.random.default_rng(seed), [], []
    for length in seconds:
        time = np.arange(int(length * rate)) / rate
        waves.append((0.3 * np.sin(2 * np.pi * pitch * time) + rng.normal(0.05, 0.1, len(time))).astype(np.float32))
        soundfile.write(buffer := io.BytesIO(), waves[-1], rate, "FLOAT", format="WAV")
        cells.append({"bytes": buffer.getvalue(), "path": f"{pitch}-{len(cells)}.wav"})
    return waves, pd.DataFrame({"audio": cells})


def built(auto, config):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return auto.from_config(config).eval().requires_grad_(False)


def bert(auto=tf.AutoModel, **options):
    return built(auto, tf.BertConfig(**SMALL, **IDS, initializer_range=0.3, **options))


def wav2vec2(auto=tf.AutoModel, **options):
    strided = {"conv_dim": [8, 8, 12], "conv_kernel": [10, 8, 5], "conv_stride": [5, 8, 4]}
    positions = {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    return built(auto, tf.Wav2Vec2Config(**SMALL, **strided, **positions, classifier_proj_size=6, **options))


def whisper(auto=tf.AutoModel):
    """It hears one second, where a real one hears thirty."""
    sizes = {f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")}
    sizes |= {"d_model": 16, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24, "max_source_positions": 50}
    config = tf.WhisperConfig(**sizes, **IDS, decoder_start_token_id=1, init_std=0.2)
    return built(auto, config), tf.WhisperFeatureExtractor(chunk_length=1)


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def attached(model, data, **options):
    samples, (network,) = open_inputs({"data": data, "model": model, **options}, Cache())
    network.attach(samples)
    return network, samples


def fields(network, samples, precision="float32"):
    view = Engine(Cache(), precision).view(network, samples)
    found = {layer: view.embeddings(layer, samples.everything) for layer in network.card.layers}
    return found | (view.outputs(samples.everything) if network.card.head else {})


def same(found, expected, tolerance=1e-4):
    """Row by row, so that no short row hides among the others."""
    expected = np.stack([np.asarray(row) for row in expected])
    errors = np.linalg.norm(found - expected, axis=1)
    return found.shape == expected.shape and (errors <= tolerance * np.linalg.norm(expected, axis=1) + 1e-6).all()
