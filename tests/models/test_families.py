"""Every family on a tiny random configuration, against what its own library computes."""

import json

import made
import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers as tf
from PIL import Image

import outsample
from outsample.cache import Cache
from outsample.engine.views import Engine
from outsample.verbs.setup import open_inputs

X = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)
VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 64, "patch_size": 32}
STAGES = {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 2, 1, 1]}

# Each with its class of block, and for each block whether it has a class token.
FAMILIES = {
    "resnet": (tf.ResNetConfig(embedding_size=8, **STAGES), "ResNetBottleNeckLayer", [False] * 5),
    "vit": (tf.ViTConfig(intermediate_size=32, **VIT), "ViTLayer", [True] * 2),
    "dinov2": (tf.Dinov2Config(**VIT), "Dinov2Layer", [True] * 2),
    # 4 patches, 4 registers and the class token make a square number.
    "registers": (tf.Dinov2WithRegistersConfig(**VIT), "Dinov2WithRegistersLayer", [True] * 2),
    "swin": (
        tf.SwinConfig(image_size=64, embed_dim=8, depths=[2, 1], num_heads=[1, 2], window_size=4),
        "SwinLayer",
        [False] * 3,
    ),
    "pvt": (tf.PvtConfig(image_size=64, num_attention_heads=[1] * 4, **STAGES), "PvtLayer", [False] * 4 + [True]),
    "cvt": (
        tf.CvtConfig(embed_dim=[8, 16, 24], num_heads=[1] * 3, depth=[1, 2, 3]),
        "CvtLayer",
        [False] * 3 + [True] * 3,
    ),
    "poolformer": (tf.PoolFormerConfig(**STAGES), "PoolFormerLayer", [False] * 5),
    "convnextv2": (tf.ConvNextV2Config(**STAGES), "ConvNextV2Layer", [False] * 5),
}


def layers_of(model, x=X, precision="float32", **options):
    samples, (network,) = open_inputs({"data": x, "model": model, **options}, Cache())
    network.attach(samples)
    view = Engine(Cache(), precision).view(network, samples)
    return {layer: view.embeddings(layer, samples.everything) for layer in network.card.layers}


def outputs_of(module, kind, batch):
    found = {}
    for name, part in module.named_modules():
        if type(part).__name__ == kind:
            part.register_forward_hook(
                lambda _, __, out, name=name: found.update({name: (out[0] if isinstance(out, tuple) else out).clone()})
            )
    with torch.no_grad():
        return found, module.eval()(batch)


def checkpoint(root, module):
    module.save_pretrained(root)
    processor = tf.ViTImageProcessor(size={"height": 64, "width": 64}, image_mean=[0.2, 0.4, 0.6], image_std=[0.3] * 3)
    processor.save_pretrained(root)
    return processor([Image.fromarray(x) for x in X], return_tensors="pt")["pixel_values"]


def same(found, expected):
    return np.linalg.norm(found - expected.numpy()) <= 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("head", [tf.AutoModelForImageClassification, tf.AutoModel])
@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_blocks_are_found_and_pooled_as_the_paper_does(family, head, tmp_path):
    config, kind, tokens = FAMILIES[family]
    module = head.from_config(config)
    blocks, output = outputs_of(module, kind, checkpoint(tmp_path, module))
    found = layers_of(str(tmp_path))
    assert list(found) == ["stem", *blocks, "pooled"]
    for (name, value), token in zip(blocks.items(), tokens, strict=True):
        assert same(found[name], value[:, 0] if token else value.mean((2, 3) if value.ndim == 4 else 1)), name
    if "logits" in output:
        classifier = [part for part in module.modules() if isinstance(part, torch.nn.Linear)][-1]
        assert same(classifier(torch.from_numpy(found["pooled"])).detach().numpy(), output.logits)
    rounded = layers_of(str(tmp_path), precision="bfloat16")
    assert np.linalg.norm(rounded["pooled"] - found["pooled"]) < 0.1 * np.linalg.norm(found["pooled"])


def test_an_untrained_pooler_is_not_the_embedding(tmp_path):
    module = tf.ViTModel(FAMILIES["vit"][0], add_pooling_layer=False).eval()
    batch = checkpoint(tmp_path, module)
    assert same(layers_of(str(tmp_path))["pooled"], module(batch).last_hidden_state[:, 0].detach())


def test_vit_mae_sees_every_patch(tmp_path):
    module = tf.ViTMAEModel(tf.ViTMAEConfig(intermediate_size=32, **VIT)).eval()
    batch = checkpoint(tmp_path, module)
    module.config.mask_ratio = 0.0
    assert same(layers_of(str(tmp_path))["pooled"], module(batch).last_hidden_state[:, 0].detach())


TIMM = {
    "resnet10t": ({}, "BasicBlock", (2, 3)),
    "swin_tiny_patch4_window7_224": (
        # Its first blocks are 16 x 16 with 16 channels, so the shape cannot say which axis is which.
        {"img_size": 64, "embed_dim": 16, "depths": (1, 1), "num_heads": (1, 1), "window_size": 4},
        "SwinTransformerBlock",
        (1, 2),
    ),
    "test_convnext": ({}, "ConvNeXtBlock", (2, 3)),
    "test_vit": ({"img_size": 64, "depth": 2, "reg_tokens": 4}, "Block", None),
}


@pytest.mark.parametrize("name", TIMM)
def test_timm_modules(name):
    options, kind, axes = TIMM[name]
    module = timm.create_model(name, num_classes=0, **options)
    batch = torch.from_numpy(X).permute(0, 3, 1, 2) / 128 - 1
    found = layers_of(module, batch)
    blocks, output = outputs_of(module, kind, batch)
    assert list(found) == ["stem", *blocks, "pooled"]
    assert all(same(found[name], value.mean(axes) if axes else value[:, 0]) for name, value in blocks.items())
    assert same(found["pooled"], output)


def test_a_timm_folder_brings_its_own_preprocessing(tmp_path):
    module = timm.create_model("test_resnet", num_classes=0).eval()
    module.pretrained_cfg |= {"input_size": (3, 48, 48), "mean": (0.1, 0.2, 0.3), "crop_pct": 0.8}
    timm.models._hub.save_for_hf(module, tmp_path, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    expected = module(torch.stack([transform(Image.fromarray(x)) for x in X])).detach()
    assert same(outsample.embed(X, str(tmp_path)), expected)


@pytest.mark.parametrize(
    ("module", "kind"),
    [
        (lambda: torchvision.models.resnet18(), "BasicBlock"),
        (lambda: torchvision.models.mobilenet_v3_small(), "InvertedResidual"),
        (lambda: torchvision.models.DenseNet(4, (2, 2), 8), "_DenseBlock"),
        (lambda: torchvision.models.VisionTransformer(64, 16, 2, 2, 16, 32), "EncoderBlock"),
    ],
)
def test_torchvision_modules(module, kind):
    module, batch = module(), torch.from_numpy(X).permute(0, 3, 1, 2) / 128 - 1
    found = layers_of(module, batch)
    blocks, _ = outputs_of(module, kind, batch)
    assert list(found) == ["stem", *blocks, "pooled"]
    assert all(
        same(found[name], value.mean((2, 3)) if value.ndim == 4 else value[:, 0]) for name, value in blocks.items()
    )


class Awkward(torch.nn.Module):
    """One convolution used twice, an in-place ReLU, a batch norm whose input is used again, and a view()."""

    def __init__(self):
        super().__init__()
        self.first, self.shared = torch.nn.Conv2d(3, 4, 1), torch.nn.Conv2d(4, 4, 1)
        self.norm, self.head = torch.nn.BatchNorm2d(4), torch.nn.Linear(4 * made.SIDE**2, 2)
        self.norm.running_mean += 1

    def forward(self, x):
        x = self.first(x)
        x = self.shared(self.shared(self.norm(x) + x).relu_()).relu_()
        return self.head(x.view(len(x), -1))


def test_an_awkward_module_is_read_rightly_and_left_as_it_was():
    module = Awkward().double().train()
    before = {name: value.clone() for name, value in module.state_dict().items()}
    found = layers_of((module, made.prepare), layers="shared,shared#2")
    assert module.training
    assert all(
        torch.equal(value, before[name]) and value.dtype == before[name].dtype
        for name, value in module.state_dict().items()
    )
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())

    x = module.float().eval().first(torch.from_numpy(np.stack([made.prepare(Image.fromarray(x)) for x in X])))
    once = module.shared(module.norm(x) + x).detach()
    assert same(found["shared"], once.mean((2, 3)))
    assert same(found["shared#2"], module.shared(once.relu()).mean((2, 3)).detach())


class Bypassed(torch.nn.Module):
    """What enters its ReLU is used again."""

    def __init__(self):
        super().__init__()
        self.first = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 1), torch.nn.BatchNorm2d(4))
        self.relu, self.end = torch.nn.ReLU(), torch.nn.Conv2d(4, 4, 1)

    def forward(self, x):
        x = self.first(x)
        return self.end(self.relu(x) + x)


def test_a_relu_whose_input_is_used_again_does_not_overwrite_it():
    module = Bypassed().eval()
    expected = module(torch.from_numpy(np.stack([made.prepare(Image.fromarray(x)) for x in X]))).mean((2, 3))
    assert same(layers_of((module, made.prepare), layers="end")["end"], expected.detach())


def test_what_is_random_is_refused():
    class Noisy(torch.nn.Conv2d):
        def forward(self, x):
            return torch.nn.functional.dropout(super().forward(x), training=True)

    with pytest.raises(outsample.InputError, match="different results"):
        layers_of(Noisy(3, 4, 64, 64))
    random_crop = torchvision.transforms.Compose([torchvision.transforms.RandomCrop(32), made.prepare])
    with pytest.raises(outsample.InputError, match="is random"):
        layers_of((made.network()[0], random_crop))


def test_pickles_and_remote_code_need_trust(tmp_path):
    module = tf.AutoModel.from_config(FAMILIES["resnet"][0])
    checkpoint(tmp_path, module)
    expected = outsample.embed(X, tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(module.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(outsample.InputError, match="--trust-pickle"):
        outsample.embed(X, tmp_path)
    assert np.allclose(outsample.embed(X, tmp_path, trust_pickle=True), expected)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.Model"}}))
    with pytest.raises(outsample.InputError, match="--trust-remote-code"):
        outsample.embed(X, tmp_path, trust_pickle=True)


def test_own_weights_for_a_transformers_architecture(tmp_path):
    checkpoint(tmp_path, tf.AutoModel.from_config(FAMILIES["vit"][0]))
    tuned = tf.ViTForImageClassification(tf.ViTConfig(intermediate_size=32, num_labels=5, **VIT))
    torch.save({f"module.{name}": value for name, value in tuned.state_dict().items()}, tmp_path / "own.pt")
    checkpoint(tmp_path / "tuned", tuned)
    found = outsample.embed(X, tmp_path, weights=tmp_path / "own.pt")
    assert np.allclose(found, outsample.embed(X, tmp_path / "tuned"), atol=1e-5)


def test_a_bright_tensor_among_normalised_ones_is_not_prepared_again(tmp_path):
    module = tf.AutoModel.from_config(FAMILIES["resnet"][0]).eval()
    batch = checkpoint(tmp_path, module)
    batch[0] = batch[0].clamp(0.1, 0.9)
    assert same(outsample.embed(batch, tmp_path), module(batch).pooler_output.flatten(1).detach())
