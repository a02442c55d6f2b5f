import io

import graph_cases
import made
import numpy as np
import pandas as pd
import pytest
import sequence_cases as cases
import soundfile
import torch
import transformers
from captum import attr as captum
from captum.attr._utils.lrp_rules import GammaRule
from PIL import Image
from torch import nn

import outsample
from outsample.levels.explained import attributions
from outsample.models.networks import relevance

QUICK = {"count": 5, "coalitions": 1}
METHODS = ["grad-cam", "lrp", "integrated-gradients", "shapley"]


def files(report):
    return {name: content for result in report.results for name, content in result.files.items()}


def strongest(report):
    """For each row and method, the part that speaks most for what was predicted."""
    found = files(report)["attributions.parquet"].query("role == 'predicted'")
    return found.loc[found.groupby(["id", "method"])["attribution"].idxmax()]


def skipped(report):
    return {check.name: check.reason for check in report.checks if check.status == "skipped"}


def planted(count=60):
    """Wide grey pictures, each with a red or a green square somewhere in the middle, and where its centre is."""
    rng = np.random.default_rng(0)
    x = rng.normal(110, 6, (count, 40, 64, 3))
    corners = rng.integers([4, 16], [30, 42], (count, 2))
    for row, (top, left) in enumerate(corners):
        x[row, top : top + 6, left : left + 6, row % 2] += 130
    frame = pd.DataFrame({"image": [Image.fromarray(one) for one in x.astype(np.uint8)]})
    return frame.assign(label=np.array(["red", "green"])[np.arange(count) % 2]), (corners + 3) / [40, 64]


def cropped(picture):
    return (np.asarray(picture.resize((64, 40)).crop((14, 2, 50, 38)).resize((28, 28)), np.float32) - 110).transpose(
        2, 0, 1
    ) / 64


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(2, 2, 3, padding=1, bias=False), nn.BatchNorm2d(2), nn.ReLU(True), nn.Conv2d(2, 2, 1, bias=False)
        )
        nn.init.constant_(self.body[0].weight, 0.05)
        nn.init.eye_(self.body[3].weight.data[..., 0, 0])

    def forward(self, x):
        y = self.body(x)
        y += x
        return y.relu()


def detector(*end):
    """Its two channels answer to red and to green."""
    first = nn.Conv2d(3, 2, 1)
    first.weight.data[..., 0, 0], first.bias.data[:] = torch.tensor([[1.0, 0, -1], [0, 1, -1]]), -0.5
    return nn.Sequential(first, nn.ReLU(True), Residual(), Residual(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), *end)


def head(outputs):
    linear = nn.Linear(2, outputs, bias=False)
    linear.weight.data = 30 * torch.tensor([[-1.0, 1]] if outputs == 1 else [[1.0, 0], [0, 1], [0, 0]][:outputs])
    return linear


@pytest.mark.parametrize("form", ["own head", "one output", "probabilities", "probe", "fitted", "fitted, probed"])
def test_every_method_finds_a_planted_patch_through_a_crop(form, tmp_path):
    frame, centres = planted(100 if "fitted" in form else 60)
    end = {"own head": [head(2)], "one output": [head(1)], "probabilities": [head(2), nn.Softmax(1)]}.get(form, [])
    model, options = (detector(*end), cropped), {"classes": ["red", "green"]} if end else {}
    if "fitted" in form:
        outsample.fit(frame[:60], model, out=tmp_path / "predictor")
        model, options = (
            tmp_path / "predictor",
            {"backbone": {"Sequential": model}, "head": "probe" if "probed" in form else "auto"},
        )
    report = outsample.explain(frame, model, only=METHODS, **QUICK, **options)
    best = strongest(report)
    down, across = centres[best["id"].astype(int)].T
    assert len(best) == 20
    assert np.abs((best["top"] + best["bottom"]) / 2 - down).max() < 4.5 / 40
    assert np.abs((best["left"] + best["right"]) / 2 - across).max() < 4.5 / 64
    for method in METHODS:
        # A probe may give one of its classes to a picture with no patch, and deleting costs that class nothing.
        gain = report.metric("faithfulness_gain", method=method)
        assert (gain.low if end else gain.value) > 0
    everything = files(report)["attributions.parquet"]
    assert [everything["left"].min(), everything["right"].max()] == [14 / 64, 50 / 64]


def test_an_output_that_is_no_class_of_the_data_is_explained():
    frame, _ = planted(12)
    frame["label"] = "blue"  # one class will do for a model's own head
    model, classes = (detector(head(3)), cropped), ["red", "green", "blue"]
    report = outsample.explain(frame[1::2], model, classes=classes, head="own", **QUICK)
    found = files(report)["attributions.parquet"]
    assert found.groupby("role")["class"].agg(set).to_dict() == {"predicted": {"green"}, "true": {"blue"}}
    assert report.metric("faithfulness", method="shapley").value > 0.3
    assert report.to_html().count("<img") == 5 * 9


def test_the_true_one_of_two_classes_has_the_opposite_values_and_maps_are_private():
    frame, model = planted(12)[0].assign(label=["green", "red"] * 6), (detector(head(2)), cropped)
    report = outsample.explain(frame, model, classes=["red", "green"], count=2, coalitions=1, no_examples=True)
    found = files(report)["attributions.parquet"].query("method in ('lrp', 'integrated-gradients')")
    said, true = (found["attribution"][found["role"] == role].to_numpy() for role in ("predicted", "true"))
    assert said.sum() > 0 and true == pytest.approx(-said) and "heatmaps.npz" not in files(report)
    assert attributions.FAVOURED in report.results[0].summary


def test_rows_without_labels_are_explained_by_the_models_own_head():
    frame = planted(12)[0]
    report = outsample.explain(frame[["image"]], (detector(head(2)), cropped), classes=["red", "green"], **QUICK)
    best = strongest(report)
    assert list(best["class"]) == list(frame["label"][best["id"].astype(int)])
    assert "label" not in files(report)["rows.parquet"] and "Wrong" not in report.to_html()
    with pytest.raises(outsample.InputError, match="no labels"):
        outsample.explain(frame[["image"]], (detector(), cropped))


def test_integrated_gradients_and_grad_cam_are_captums_on_the_users_own_arrays():
    module = made.network(2)[0].eval()
    x = np.random.default_rng(0).normal(size=(8, 3, 28, 28)).astype(np.float32)
    report = outsample.explain(
        (x, np.arange(8) % 2), module, classes=[0, 1], rows=3, only="grad-cam,integrated-gradients"
    )
    found, one = files(report), torch.tensor(x[3:4])
    said = int(module(one).argmax())

    def lead(batch):
        return module(batch)[:, said] - module(batch)[:, 1 - said]

    fill = torch.tensor(np.median(x[..., ::4, ::4], axis=(0, 2, 3)))[:, None, None].expand_as(one)
    expected = captum.IntegratedGradients(lead).attribute(one, fill, n_steps=32).sum(1).reshape(7, 4, 7, 4).sum((1, 3))
    given = found["attributions.parquet"].query("role == 'predicted' and method == 'integrated-gradients'")
    assert given["attribution"].to_numpy() == pytest.approx(expected.detach().numpy().ravel(), abs=1e-6)
    cam = captum.LayerGradCam(lambda b: module(b) @ torch.tensor([1.0, -1]) * (1 - 2 * said), module[2])
    cam = nn.functional.interpolate(cam.attribute(one, relu_attributions=True), (28, 28), mode="bilinear")
    fine = np.load(io.BytesIO(found["heatmaps.npz"]))["0/predicted/grad-cam"]
    assert np.corrcoef(fine[::2, ::2].ravel(), cam.detach().numpy().ravel())[0, 1] > 0.9999


def test_relevance_is_captums_gamma_rule_where_that_applies():
    torch.manual_seed(0)
    convolutions = [nn.Conv2d(3, 4, 3, bias=False), nn.Conv2d(4, 4, 3, bias=False)]
    module = nn.Sequential(convolutions[0], nn.ReLU(), convolutions[1], nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    x = torch.rand(1, 3, 8, 8, requires_grad=True)
    with relevance.Rules():
        outputs = module(x).flatten()
    best = int(outputs.argmax())
    ours = x * torch.autograd.grad(outputs[best], x)[0]
    for part in convolutions:
        part.rule = GammaRule(relevance.GAMMA)
    theirs = captum.LRP(module).attribute(x, target=(best, 0, 0))
    assert ours.detach().numpy() == pytest.approx(theirs.detach().numpy(), abs=1e-6)


def test_relevance_is_conserved_through_skip_connections():
    torch.manual_seed(0)
    first, second = (nn.Conv2d(3, 3, 3, padding=1, bias=False) for _ in range(2))
    x = torch.randn(1, 3, 8, 8, requires_grad=True)
    with relevance.Rules():
        total = nn.functional.gelu(second(first(x).relu()) + x).mean()
    assert total.item() == pytest.approx(nn.functional.gelu(second(first(x).relu()) + x).mean().item(), abs=1e-6)
    assert (x * torch.autograd.grad(total, x)[0]).sum().item() == pytest.approx(total.item(), abs=1e-5)


def test_a_vision_transformer_has_grad_cam_and_no_relevance():
    from timm.models.vision_transformer import VisionTransformer

    torch.manual_seed(0)
    model = VisionTransformer(28, 7, num_classes=0, embed_dim=8, depth=2, num_heads=2), cropped
    frame, _ = planted(30)
    report = outsample.explain(frame, model, count=1, coalitions=1)
    assert "no rule of relevance" in skipped(report)["lrp"]
    assert set(strongest(report).query("attribution > 0")["method"]) == {"grad-cam", "integrated-gradients", "shapley"}
    with pytest.raises(outsample.InputError, match="'lrp' cannot run"):
        outsample.explain(frame, model, only="lrp")


def test_a_network_on_a_table():
    linear, table = nn.Linear(3, 2), made.table(30).drop(columns="colour")
    linear.weight.data = torch.tensor([[0.0, 0, 0], [2, -1, 0]])
    report = outsample.explain(table, nn.Sequential(linear), classes=["no", "yes"], rows=4)
    x = table[["a", "b", "c"]]
    found = files(report)["attributions.parquet"].query("role == 'predicted'")
    terms = ((x.loc[4] - x.mean()) * [2, -1, 0]).to_numpy() * (1 if found["class"].iloc[0] == "yes" else -1)
    for method in ("integrated-gradients", "shapley"):
        assert found[found["method"] == method]["attribution"].to_numpy() == pytest.approx(terms, abs=1e-4)


class Bag(nn.Module):
    def __init__(self, size, cues):
        super().__init__()
        self.embedding, self.out = nn.Embedding(size, 2), nn.Linear(2, 2, bias=False)
        self.embedding.weight.data *= 0.05
        self.embedding.weight.data[cues], self.out.weight.data = 5 * torch.eye(2), torch.eye(2)

    def forward(self, input_ids, attention_mask):
        return self.out((self.embedding(input_ids) * attention_mask[..., None]).sum(1))


def sentences(count=60):
    rng = np.random.default_rng(0)
    rows = [[*rng.choice(["this", "is,", "a", "so-so", "that"], rng.integers(3, 12))] for _ in range(count)]
    for row, words in enumerate(rows):
        words.insert(rng.integers(len(words) + 1), ("home", "door")[row % 2])
    return pd.DataFrame({"text": [*map(" ".join, rows)], "label": ["in", "out"] * (count // 2)})


@pytest.mark.parametrize("form", ["marks", "no marks", "padded"])
def test_a_planted_word_is_found(form):
    torch.manual_seed(0)
    tokenizer = cases.tokenizer(marks=form != "no marks")
    module = Bag(len(tokenizer), tokenizer.convert_tokens_to_ids(["home", "door"]))
    padded = lambda text: tokenizer(text, padding="max_length", truncation=True)  # noqa: E731
    report = outsample.explain(sentences(), (module, padded if form == "padded" else tokenizer), classes=["in", "out"])
    best = strongest(report)
    assert len(best) == 24 and set(zip(best["class"], best["content"], strict=True)) <= {
        ("in", "home"),
        ("out", "door"),
    }
    assert report["fidelity"] == 1 and '<mark class="for" style="--weight:70%">door</mark>' in report.to_html()


def test_a_probe_on_a_transformer_reads_a_long_text_only_as_far_as_it_can():
    frame = sentences(30)
    frame.loc[0, "text"] = "home " + "that is " * 200
    report = outsample.explain(frame, (cases.bert(), cases.tokenizer()), rows=0, no_examples=True)
    found = files(report)["attributions.parquet"].query("role == 'predicted'")
    assert found.groupby("method").size().to_dict() == {"integrated-gradients": 38, "shapley": 38}
    assert "home" not in report.to_html() and "rules.csv" not in files(report)


def test_a_text_pipeline_of_scikit_learns():
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    frame = sentences()
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(frame["text"], frame["label"])
    assert set(strongest(outsample.explain(frame, model))["content"]) <= {"home", "door"}


def test_a_planted_tone_is_found():
    rng, cells = np.random.default_rng(0), []
    for row in range(30):
        wave = rng.normal(0, 0.01, 4000)
        wave[400 * (row % 10) :][:400] += 0.5 * np.sin(np.arange(400) * (0.5, 2.0)[row % 2])
        soundfile.write(buffer := io.BytesIO(), wave, 8000, format="WAV")
        cells.append({"bytes": buffer.getvalue(), "path": f"{row}.wav"})
    tones = nn.Conv1d(1, 2, 40, 20, bias=False)
    tones.weight.data[:, 0] = torch.sin(torch.tensor([[0.5], [2.0]]) * torch.arange(40))
    model = nn.Sequential(tones, nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten()), lambda wave, rate: wave[None]
    frame = pd.DataFrame({"audio": cells, "label": ["low", "high"] * 15, "id": range(30)})
    report = outsample.explain(frame, model, count=3)
    best = strongest(report)
    assert len(best) == 9 and best["start"].to_numpy() == pytest.approx(best["id"].astype(int).to_numpy() % 10 / 20)
    assert report.to_html().count("<img") == 9


def test_without_captum_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(attributions, "find_spec", lambda name: None)
    with pytest.raises(outsample.InputError, match="`explain` extra"):
        outsample.explain(planted(20)[0], (detector(), cropped))


@pytest.mark.parametrize("build", [cases.whisper, lambda: (cases.wav2vec2(), transformers.Wav2Vec2FeatureExtractor())])
def test_speech_networks_are_explained_by_time(build):
    frame = pd.concat([cases.sounds([0.3] * 5, pitch=pitch)[1].assign(label=str(pitch)) for pitch in (300, 900)])
    found = files(outsample.explain(frame, build(), count=1, coalitions=1))["attributions.parquet"]
    assert set(found.query("attribution > 0")["method"]) == {"integrated-gradients", "shapley"}
    assert found["end"].max() == pytest.approx(0.3)


def test_a_trained_run_folder_is_explained_by_its_own_head(tmp_path):
    frame, model = planted(80)[0], (detector(), cropped)
    outsample.train(frame[:60], model, steps=2, batch_size=8, out=tmp_path / "run")
    report = outsample.explain(frame, tmp_path / "run", backbone=model, count=1, coalitions=1)
    assert "its own head" in report.whose[0] and set(strongest(report)["method"]) == set(METHODS)


def test_sets_are_refused_by_name():
    rows, y = graph_cases.sets(20)
    with pytest.raises(outsample.InputError, match="is a set"):
        outsample.explain(pd.DataFrame({"set": rows, "label": y}))
