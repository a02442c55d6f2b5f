import made
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from sklearn.datasets import load_digits

import outsample

TRIALS = 200
SAVERS = {
    "size": lambda image: made.encoded(image.resize((24, 24)), "JPEG"),
    "format": lambda image: made.encoded(image, "PNG"),
    "compression": lambda image: made.encoded(image, "JPEG", quality=60),
    "colour_mode": lambda image: made.encoded(image.convert("L").convert("RGB"), "JPEG"),
    "border": lambda image: made.encoded(ImageOps.expand(image, 3).resize(image.size), "JPEG"),
}


def audit(data, model="sklearn:DummyClassifier", **options):
    report = outsample.audit(data, model, only="shortcuts", **options)
    assert report.checks[0].status == "ran"
    return report


def found(report):
    return {finding.where["source"]: finding.severity for finding in report.findings if finding.code == "shortcut"}


def saved(source):
    """Five classes, of which the cats were saved in another way."""
    x, y = made.pictures(5, 20, strength=0)  # or JPEG would bleed the colour of the class into the corners
    savers = [SAVERS[source] if source and name == "cat" else lambda image: made.encoded(image, "JPEG") for name in y]
    return pd.DataFrame({"image": [save(Image.fromarray(p)) for save, p in zip(savers, x, strict=True)], "label": y})


@pytest.mark.parametrize("source", SAVERS)
def test_one_class_saved_differently(source):
    report = audit(saved(source))
    assert found(report)[source] == "warning"
    assert all("'cat'" in finding.message for finding in report.findings if finding.severity == "warning")
    # One class is always right, and the other four are a guess between them.
    assert report.metric("shortcut_accuracy", source=source).value == pytest.approx(0.4, abs=0.12)


def test_classes_saved_alike_are_at_chance():
    report = audit(saved(None))
    assert not found(report)
    assert report.metric("shortcut_accuracy", source="size").value == report["shortcut_accuracy_baseline"] == 0.2


def test_unseen_classes_do_not_count():
    assert "size" not in found(audit(saved("size"), unseen="cat"))


@pytest.mark.parametrize(("agreement", "expected"), [(0.5, None), (0.67, "info"), (0.95, "warning")])
def test_a_domain_that_goes_with_a_rare_class(agreement, expected):
    rng = np.random.default_rng(0)
    frame = made.table(5000).assign(label=rng.random(5000) < 0.06)
    report = audit(frame.assign(domain=frame["label"] == (rng.random(5000) < agreement)))
    assert found(report).get("domain") == expected
    assert report.metric("shortcut_accuracy", source="domain").value == pytest.approx(agreement, abs=0.05)


def test_missing_values_for_numbers_and_for_several_labels():
    frame = made.table().assign(gap=lambda rows: rows["b"].where(rows["a"] > rows["a"].quantile(1 / 3)))
    assert found(audit(frame, "sklearn:DummyRegressor", label="a")) == {"missing": "warning"}
    flags = frame.assign(p=frame["gap"].isna(), q=frame["c"] > 0)
    assert found(audit(flags, label="p,q")) == {"missing": "warning"}
    assert not found(audit(frame, "sklearn:DummyRegressor", label="c"))


def test_a_table_with_nothing_incidental_says_what_to_pass():
    with pytest.raises(outsample.InputError, match="--domain"):
        audit(made.table())


def test_one_group_and_a_class_of_one_row():
    frame = made.table(30).assign(domain=lambda rows: rows["label"], group=1)
    frame.loc[0, "label"] = "alone"
    assert audit(frame).metric("shortcut_accuracy", source="domain").value == 1


def test_a_few_groups_that_each_hold_every_class_hide_nothing():
    assert found(audit(saved("size").assign(group=np.arange(100) % 4)))["size"] == "warning"


def test_unrelated_domains_keep_to_the_false_alarm_budget():
    alarms = 0
    for seed in range(TRIALS):
        rng = np.random.default_rng(seed)
        count = rng.choice([40, 150])
        label, domain = rng.choice(4, count, p=[0.45, 0.4, 0.1, 0.05]), rng.integers(0, rng.integers(2, 12), count)
        alarms += bool(
            made.found(audit(pd.DataFrame({"x": rng.random(count), "label": label, "domain": domain}))).warnings
        )
    assert alarms <= made.at_most(0.002, TRIALS)


@pytest.mark.parametrize("plant", ["corner", "tint", None])
def test_a_mark_or_tint_is_found_though_the_test_rows_lack_its_link(plant):
    rng = np.random.default_rng(0)
    y, split = np.arange(300) % 3, np.repeat(["train", "test"], [180, 120])
    x = rng.uniform(60, 190, (300, 4, 4, 1)).repeat(8, 1).repeat(8, 2) + rng.normal(0, 10, (300, 32, 32, 3))
    cue = np.eye(3)[np.where(split == "train", y, rng.permutation(y))][:, None, None]
    if plant == "corner":
        x[:, 2:4, 2:4] = 255 * cue
    x += 8 * cue * (plant == "tint")
    frame = pd.DataFrame({"image": list(x.clip(0, 255).astype(np.uint8)), "label": y, "split": split})
    report = outsample.audit(frame, made.network(), only="shortcuts")
    assert ("shortcut" in made.found(report).warnings) == bool(plant)


@pytest.mark.parametrize("band", [False, True])
def test_a_glyph_that_reaches_the_edge_is_no_border_but_a_band_along_it_is(band):
    digits = load_digits()
    kept = np.isin(digits.target, [4, 5])
    x, y = (digits.images[kept] / 16).repeat(4, 1).repeat(4, 2), digits.target[kept]
    x[y == 4, :3] = 0.5 if band else x[y == 4, :3]
    assert ("shortcut" in made.found(audit((x, y))).warnings) == band
