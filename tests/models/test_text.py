"""Text networks in padded batches, against what their own library computes for each text alone."""

import json

import numpy as np
import pandas as pd
import pytest
import sequence_cases as cases
import torch
import transformers as tf
from sequence_cases import IDS, SMALL, attached, fields, same, saved
from torch import nn

import outsample
from outsample.models.networks.batches import call
from outsample.models.networks.taps import reading

DATA = cases.texts()
GPT2 = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 40, **IDS, "pad_token_id": None}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0, **IDS}
# Each with the head that it is published with, and the name of its list of blocks.
FAMILIES = {
    "bert": (tf.BertConfig(**SMALL, **IDS), tf.AutoModelForMaskedLM, "encoder.layer"),
    "gpt2": (tf.GPT2Config(**GPT2), tf.AutoModelForCausalLM, "h"),
    "llama": (tf.LlamaConfig(**SMALL, **IDS), tf.AutoModelForCausalLM, "layers"),
    "t5": (tf.T5Config(**T5), tf.AutoModelForSeq2SeqLM, "block"),
}


def alone(module, tokenizer, **options):
    ids = [tokenizer(text, return_tensors="pt", truncation=True)["input_ids"] for text in DATA["text"]]
    return [module(input_ids=row, **options) for row in ids]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_layer_is_the_mean_over_a_texts_own_tokens(family, tmp_path):
    config, head, blocks = FAMILIES[family]
    module, tokenizer = cases.built(head, config), cases.tokenizer(family != "gpt2", padding_side="left")
    network, samples = attached(saved(tmp_path, module, tokenizer), DATA)
    assert network.card.layers == ["stem", f"{blocks}.0", f"{blocks}.1", "pooled"]
    assert network.card.head is None and network.side is None
    assert network.session.pads(network.plan)

    found = fields(network, samples)
    outputs = alone(module.encoder if family == "t5" else module.base_model, tokenizer, output_hidden_states=True)
    for layer, place in (("stem", 0), (f"{blocks}.0", 1)):
        assert same(found[layer], [output.hidden_states[place][0].mean(0) for output in outputs]), layer
    expected = [output.last_hidden_state[0].mean(0) for output in outputs]
    assert same(found["pooled"], expected)
    assert same(fields(network, samples, "bfloat16")["pooled"], expected, 0.05)
    assert same(outsample.embed(DATA, (module, tokenizer)), expected)
    spread = fields(network.reading(["pooled:deviation"]), samples)["pooled:deviation"]
    assert same(spread, [output.last_hidden_state[0].std(0, correction=0) for output in outputs])


@pytest.mark.parametrize("family", ["bert", "gpt2", "t5"])
def test_a_classifier_has_its_own_head(family, tmp_path):
    config = type(FAMILIES[family][0]).from_dict(FAMILIES[family][0].to_dict() | {"id2label": dict(enumerate("xyz"))})
    module, tokenizer = cases.built(tf.AutoModelForSequenceClassification, config), cases.tokenizer(family != "gpt2")
    network, samples = attached(saved(tmp_path, module, tokenizer), DATA)
    found, logits = fields(network, samples), [output.logits[0] for output in alone(module, tokenizer)]
    assert network.card.head.names == [["x"], ["y"], ["z"]] and network.session.pads(network.plan)
    assert same(found["outputs"], logits)
    last = [part for part in module.modules() if isinstance(part, nn.Linear)][-1]
    assert same(last(torch.from_numpy(found["pooled"])).numpy(), logits)

    torch.save(module.state_dict(), tmp_path / "own.pt")
    bare = saved(tmp_path / "bare", cases.built(tf.AutoModel, FAMILIES[family][0]), tokenizer)
    assert same(fields(*attached(bare, DATA, weights=tmp_path / "own.pt"))["outputs"], logits)


def sentence_transformer(folder, *modes, **options):
    library = pytest.importorskip("sentence_transformers")
    parts = pytest.importorskip("sentence_transformers.sentence_transformer.modules")
    body = parts.Transformer(saved(folder / "body", cases.bert(), cases.tokenizer()), max_seq_length=12)
    pooling = parts.Pooling(16, modes, include_prompt=not options)
    steps = [body, pooling, parts.Dense(16 * len(modes), 10), parts.LayerNorm(10), parts.Normalize()]
    model = library.SentenceTransformer(modules=steps, device="cpu", **options)
    model.save(str(folder / "model"), create_model_card=False)
    return model, folder / "model"


@pytest.mark.parametrize("options", [{}, {"prompts": {"query": "so this is "}, "default_prompt_name": "query"}])
def test_a_sentence_transformer_ends_as_its_library_does(options, tmp_path):
    modes = "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"
    model, folder = sentence_transformer(tmp_path, *modes, **options)
    expected = model.encode(list(DATA["text"]))
    with pytest.warns(UserWarning, match="12 tokens"):
        assert same(outsample.embed(DATA, folder), expected)
        assert same(outsample.embed(DATA, model), expected)


def test_the_older_layout_of_sentence_transformers_and_a_change_to_it(tmp_path):
    module, tokenizer = cases.bert(), cases.tokenizer()
    saved(tmp_path, module, tokenizer)
    (tmp_path / "1_Pooling").mkdir()

    def write(name, value):
        (tmp_path / name).write_text(json.dumps(value))

    steps = [("Transformer", ""), ("Pooling", "1_Pooling")]
    write("modules.json", [{"type": f"sentence_transformers.models.{name}", "path": path} for name, path in steps])
    write("sentence_bert_config.json", {"max_seq_length": 40, "do_lower_case": True})
    hidden = [output.last_hidden_state[0] for output in alone(module, tokenizer)]
    for flag, expected in (("cls_token", [x[0] for x in hidden]), ("max_tokens", [x.amax(0) for x in hidden])):
        write("1_Pooling/config.json", {f"pooling_mode_{flag}": True, "pooling_mode_mean_tokens": False})
        assert same(outsample.embed(DATA.assign(text=DATA["text"].str.upper()), tmp_path), expected)
    write("modules.json", [{"type": "someone.Router", "path": ""}])
    with pytest.raises(outsample.InputError, match="has the modules Router"):
        outsample.embed(DATA, tmp_path)


def ids_of(text):
    return [cases.WORDS.index(word) + 1 if word in cases.WORDS else 0 for word in text.split()]


class Recurrent(nn.Module):
    """It takes no mask, so padding would change its results."""

    def __init__(self):
        super().__init__()
        self.words, self.mix, self.memory = nn.Embedding(16, 6), nn.Conv1d(6, 5, 3, padding=1), nn.GRU(5, 7)

    def forward(self, ids):
        return self.memory(self.mix(self.words(ids).mT).permute(2, 0, 1))[1][0]


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(19, 8), nn.Linear(8, 2)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 12, batch_first=True), 2)

    def forward(self, input_ids, attention_mask):
        x = self.encoder(self.words(input_ids), src_key_padding_mask=attention_mask == 0)
        return self.head((x * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True))


def test_a_module_that_padding_would_change_is_never_padded():
    module = Recurrent().requires_grad_(False)
    network, samples = attached((module, ids_of), DATA, layers="mix,pooled")
    found, rows = fields(network, samples), [torch.tensor([ids_of(text)]) for text in DATA["text"]]
    assert not network.session.pads(network.plan)
    assert same(found["pooled"], [module(row)[0] for row in rows])
    assert same(found["mix"], [module.mix(module.words(row).mT)[0].mean(1) for row in rows])


def test_an_own_module_with_a_mask_is_padded_and_has_the_gradients_of_each_row_alone():
    module, tokenizer = Masked().eval(), cases.tokenizer()
    network, _ = attached((module, lambda text: tokenizer(text, return_tensors="pt")), DATA)
    session, plan = network.session, network.plan
    assert session.pads(plan)
    session.module.requires_grad_()
    with reading(session.module, plan.taps, lambda batch: call(session.module, batch), gradients=True) as read:
        session.apply(read, plan, [session.prepare(text) for text in DATA["text"]])["outputs"].square().sum().backward()
    for text in DATA["text"]:
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        module(ids, torch.ones_like(ids)).square().sum().backward()
    assert torch.allclose(session.module.words.weight.grad, module.words.weight.grad, atol=1e-5)


def test_a_changed_vocabulary_misses_the_cache():
    module, data = Recurrent(), pd.DataFrame({"text": ["uno dos", "dos"]})
    first, second = (
        outsample.embed(data, (module, lambda text, known=known: [known.get(word, 0) for word in text.split()]))
        for known in ({"uno": 1, "dos": 2}, {"uno": 2, "dos": 3})
    )
    assert not np.allclose(first, second)


def test_roberta_is_cut_at_the_positions_that_it_has(tmp_path):
    module = cases.built(tf.AutoModel, tf.RobertaConfig(**SMALL, **IDS, max_position_embeddings=21))
    with pytest.warns(UserWarning, match="20 tokens .* 1 of the 6 rows"):
        outsample.embed(DATA, saved(tmp_path, module, cases.tokenizer(model_max_length=10**30)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda folder: saved(folder, cases.bert()), "has no tokenizer"),
        (lambda folder: Recurrent(), "does not say how text is prepared"),
        (lambda folder: (Recurrent(), str.split), "preprocessing failed.*not numbers"),
        (lambda folder: saved(folder, *cases.whisper()), "takes audio, and the inputs in .* are text"),
        (lambda folder: cases.wav2vec2(), "is a network for audio inputs, and these are text"),
        (lambda folder: "torchvision:resnet18", "takes images, and the inputs in .* are text"),
    ],
)
def test_what_cannot_read_text_says_so(model, message, tmp_path):
    with pytest.raises(outsample.InputError, match=message):
        outsample.embed(DATA, model(tmp_path))


def test_each_tower_of_a_clip_model_ends_in_the_shared_space(tmp_path):
    vision = {**SMALL, "image_size": 32, "patch_size": 16}
    config = tf.CLIPConfig(text_config=SMALL | IDS | {"eos_token_id": 2}, vision_config=vision, projection_dim=6)
    module, tokenizer = cases.built(tf.AutoModel, config), cases.tokenizer()
    processor = tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    pictures = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    folder = saved(tmp_path, module, tokenizer, processor)
    for model in (folder, tf.AutoModel.from_pretrained(folder)):
        network, samples = attached(model, pictures)
        assert network.card.towers == ["image", "text"] and network.card.layers[-2:] == ["pooled", "projected"]
        expected = module.get_image_features(**processor(list(pictures), return_tensors="pt")).pooler_output
        assert same(fields(network, samples)["projected"], expected)
        words = attached(folder, DATA)[1]
        expected = [output.pooler_output[0] for output in alone(module.get_text_features, tokenizer)]
        assert same(fields(network.tower(words), words)["projected"], expected)


def test_siglip_sees_its_padding_as_it_did_in_training(tmp_path):
    text = SMALL | IDS | {"max_position_embeddings": 40}
    config = tf.SiglipConfig(text_config=text, vision_config={**SMALL, "image_size": 32, "patch_size": 16})
    module, tokenizer = cases.built(tf.AutoModel, config), cases.tokenizer()
    ids = tokenizer(list(DATA["text"]), padding="max_length", return_tensors="pt")["input_ids"]
    assert same(outsample.embed(DATA, saved(tmp_path, module, tokenizer)), module.get_text_features(ids).pooler_output)
