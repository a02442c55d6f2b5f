import made
import numpy as np
import pandas as pd
import pytest
from scene_cases import colour_reader, scenes

import outsample
from outsample.engine import masks as mask_sources
from outsample.errors import InputError

MIDDLE = slice(14, 18)


def audit(data, model, **options):
    return outsample.audit(data, model, **{"only": "background", "mask": "mask"} | options)


def frame(**options):
    x, y, masks = scenes(**options)
    return pd.DataFrame({"image": list(x), "label": y, "mask": list(masks)})


def scores(report):
    return {m.where["background"]: m.value for m in report.metrics if "background" in m.where}


def gap(report):
    return next(m for m in report.metrics if m.name == "background_gap")


def test_a_model_that_reads_the_background_is_found():
    report = audit(frame(cue=True), colour_reader(), classes=["a", "b", "c"])
    assert "background-reliance" in made.found(report).warnings
    found = scores(report)
    assert found["original"] == found["same-class"] == found["blank"] == found["alone"] == 1
    assert gap(report).value == pytest.approx(1 - found["other-class"]) and gap(report).low > 0.5


def test_a_cue_that_the_model_ignores_is_not_reported():
    report = audit(frame(cue=True), colour_reader(MIDDLE), classes=["a", "b", "c"])
    assert gap(report).value == 0 and "background-reliance" not in made.found(report).codes


def test_a_model_that_any_background_disturbs_does_not_rely_on_it():
    report = audit(frame(cue=False), colour_reader(), classes=["a", "b", "c"])
    assert scores(report)["other-class"] < scores(report)["blank"] - 0.3
    assert gap(report).low < 0 < gap(report).high and not made.found(report).codes


@pytest.mark.parametrize("cue", [True, False])
def test_a_probe_is_judged_out_of_fold(cue):
    report = audit(frame(cue=cue, clear=0.3), made.network())
    assert ("background-reliance" in made.found(report).codes) == cue


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_other_tasks(task):
    data = frame(cue=True, clear=0.2)
    numbers = data["label"].map({"a": 0.0, "b": 1.0, "c": 2.0}) + np.random.default_rng(0).normal(0, 0.05, len(data))
    data["label"] = numbers if task == "regression" else data["label"].map({"a": ["p"], "b": ["p", "q"], "c": ["q"]})
    assert "background-reliance" in made.found(audit(data, made.network(), task=task)).warnings


@pytest.mark.parametrize("box", [None, MIDDLE])
def test_a_cue_whose_link_the_test_rows_have_broken_is_still_found(box):
    data = pd.concat([frame(cue=True).assign(split="train"), frame(cue=False, seed=1).assign(split="test")])
    report = audit(data.reset_index(drop=True), colour_reader(box), classes=["a", "b", "c"])
    assert ("background-reliance" in made.found(report).warnings) == (box is None)


@pytest.mark.parametrize("cue", [True, False])
def test_a_colour_on_the_object_is_found(cue):
    _, y, masks = scenes(cue=False)
    rng = np.random.default_rng(0)
    codes = np.unique(y, return_inverse=True)[1]
    paints = 200 * np.eye(3)[codes if cue else rng.permutation(codes)]
    x = (masks[..., None] * paints[:, None, None] + rng.integers(0, 8, (*masks.shape, 3))).astype(np.uint8)
    report = audit((x, y), colour_reader(), mask=masks, classes=["a", "b", "c"])
    assert list(made.found(report).warnings) == ["colour-reliance"] * cue
    assert report["colour_gap"] == pytest.approx(float(cue), abs=0.2)


def test_masks_as_paths_embedded_files_or_an_array_agree(tmp_path):
    x, y, masks = scenes(12, cue=True)
    files = [made.encoded(mask.astype(np.uint8)) for mask in masks]
    for row, content in enumerate(files):
        (tmp_path / f"{row}.png").write_bytes(content)
    table = pd.DataFrame({"picture": [*map(made.encoded, x)], "label": y, "mask": files})
    table.to_parquet(tmp_path / "embedded.parquet")
    table.assign(mask=[f"{row}.png" for row in range(len(x))]).to_parquet(tmp_path / "paths.parquet")
    options = {"classes": ["a", "b", "c"]}
    expected = scores(audit((x, y), colour_reader(), mask=masks, **options))
    for name in ("embedded", "paths"):
        assert scores(audit(tmp_path / f"{name}.parquet", colour_reader(), **options)) == expected


def test_rows_without_a_usable_mask_are_left_out():
    data = frame(cue=True)
    data["mask"] = [[mask, None, ~np.zeros_like(mask)][row % 3] for row, mask in enumerate(data["mask"])]
    assert gap(audit(data, colour_reader(), classes=["a", "b", "c"])).n == 40
    with pytest.raises(InputError, match="usable mask"):
        audit(data.assign(mask="absent.png"), colour_reader(), classes=["a", "b", "c"])


def test_classes_of_one_row_give_no_gap():
    report = audit(frame(cue=True, each=1), colour_reader(), classes=["a", "b", "c"])
    assert "other-class" in scores(report) and all(m.name != "background_gap" for m in report.metrics)


def test_a_default_audit_downloads_no_encoder(monkeypatch):
    monkeypatch.setattr(mask_sources, "resolve", None)
    report = outsample.audit(made.pictures(2, 6), made.network())
    result = next(result for result in report.results if result.check == "background")
    assert result.status == "skipped" and "--mask" in result.reason


def test_the_encoder_path_with_a_small_random_transformer(tmp_path, monkeypatch):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32, "patch_size": 4}
    transformers.set_seed(0)
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    monkeypatch.setattr(mask_sources, "ENCODER", str(tmp_path))
    report = audit(scenes(20, cue=True)[:2], colour_reader(), mask=None, classes=["a", "b", "c"])
    assert gap(report).n > 10 and scores(report)["original"] == 1


def test_tables_have_no_background():
    with pytest.raises(InputError, match="Only images"):
        outsample.audit(made.table(60), only="background")
