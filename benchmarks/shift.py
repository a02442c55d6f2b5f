"""How well `shift` estimates a score without labels, and whether `drift` finds a change.

    python benchmarks/shift.py DATA_FOLDER [pacs] [cifar] [tables] [drift]

DATA_FOLDER holds pacs.parquet, cifar-flowers.parquet, electricity.csv and parkinsons.csv.
"""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageFilter
from sklearn import datasets

import outsample

RESNET_18, RESNET_50, DINO = "timm/resnet18.a1_in1k", "microsoft/resnet-50", "facebook/dinov2-small"


def jpeg(image, rng):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=25)
    return Image.open(buffer).convert("RGB")


def noise(image, rng):
    return Image.fromarray((np.asarray(image) + rng.normal(0, 15, (32, 32, 3))).clip(0, 255).astype(np.uint8))


CORRUPTIONS = {
    "none": lambda image, rng: image,
    "noise": noise,
    "blur": lambda image, rng: image.filter(ImageFilter.GaussianBlur(1.2)),
    "jpeg": jpeg,
    "contrast": lambda image, rng: ImageEnhance.Contrast(image).enhance(0.3),
    "rotation": lambda image, rng: image.rotate(90),
}


def pacs(folder):
    frame = pd.read_parquet(folder / "pacs.parquet", columns=["image", "label", "domain"])
    for domain, new in frame.groupby("domain"):
        yield domain, frame[frame.domain != domain], new, {"model": [RESNET_18, RESNET_50, DINO], "head": "probe"}


def cifar(folder):
    frame = pd.read_parquet(folder / "cifar-flowers.parquet")
    frame = frame[frame.label.isin(sorted(frame.label[frame.split == "train"].unique())[::2])]
    frame = frame.assign(image=[Image.open(io.BytesIO(cell["bytes"])).convert("RGB") for cell in frame.image])
    place, trained = frame.groupby(["split", "label"]).cumcount(), frame.split == "train"
    source = frame.loc[place < np.where(trained, 60, 30), ["image", "label", "split"]]
    new = frame.loc[~trained & (place >= 70), ["image", "label"]]
    for name, corrupt in CORRUPTIONS.items():
        rng = np.random.default_rng(0)
        images = [corrupt(image, rng) for image in new.image]
        yield name, source, new.assign(image=images), {"model": [RESNET_18, DINO], "head": "probe"}


def tables(folder):
    rng = np.random.default_rng(0)
    options = {"model": ["gradient-boosting", "sklearn:LogisticRegression"], "metric": "accuracy"}
    power = pd.read_csv(folder / "electricity.csv")
    mixed = power.sample(8000, random_state=0)
    source, new = mixed[:5000], mixed[5000:]
    yield "electricity, no shift", source, new, options
    yield "electricity, mostly up", source, new[(new["class"] == 1) | (rng.random(3000) < 0.2)], options
    yield "electricity, high demand", source, new[new.nswdemand > 0.55], options
    yield "electricity, a year on", power[:8000], power[17_000:20_000], options
    voices = pd.read_csv(folder / "parkinsons.csv")
    voices["label"] = voices.total_UPDRS > voices.total_UPDRS.median()
    voices = voices.drop(columns=["total_UPDRS", "motor_UPDRS", "age"]).rename(columns={"subject#": "group"})
    yield "parkinsons, women", voices[voices.sex == 0], voices[voices.sex == 1], options
    digits = datasets.load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
    source, new, pixels = digits[:1200], digits[1200:], list(digits.columns[:64])
    noisy = (new[pixels] + rng.normal(0, 4, (len(new), 64))).clip(0, 16)
    yield "digits, noise", source, noisy.assign(target=new.target), options
    yield "digits, faded", source, (new[pixels] * 0.5).assign(target=new.target), options
    cancer = datasets.load_breast_cancer(as_frame=True).frame
    rough = cancer["mean texture"] > cancer["mean texture"].quantile(0.6)
    yield "cancer, rough texture", cancer[~rough], cancer[rough], options


def figures(report):
    return {(metric.name, *sorted(metric.where.items())): metric for metric in report.metrics}


def estimates(title, cases):
    rows = []
    for case, source, new, options in cases:
        found = figures(outsample.audit(source, target=new, only="shift", **options))
        for model in options["model"]:
            who = ("model", model)
            estimate, truth = found["accuracy_estimate", who], found["accuracy", who, ("split", "target")].value
            rivals = {
                m: found["accuracy_estimate", ("method", m), who].value for m in ("validation", "atc", "agreement")
            }
            row = {"truth": truth, "estimate": estimate.value, "low": estimate.low, "high": estimate.high, **rivals}
            rows.append({"case": case, "model": model.split("/")[-1], **row})
    table = pd.DataFrame(rows)
    errors = table[["estimate", "atc", "agreement", "validation"]].sub(table.truth, axis=0).abs().mean()
    print(f"\n{title}\n{table.round(3).to_string(index=False)}")
    print("Mean error, in points:", ", ".join(f"{method} {100 * error:.1f}" for method, error in errors.items()))
    print(
        f"Covered: {table.truth.between(table.low, table.high).sum()} of {len(table)}, "
        f"at a mean half-width of {50 * (table.high - table.low).mean():.1f} points"
    )


def drift(folder):
    def show(title, report):
        print(f"{title}:", [f.message for f in report.findings if f.code == "drift"] or "no drift")

    frame = pd.read_parquet(folder / "pacs.parquet", columns=["image", "label", "domain"]).sample(
        frac=1, random_state=0
    )
    photos, sketches = frame[frame.domain == "photo"], frame[frame.domain == "sketch"]
    stream = pd.concat([photos[240:], sketches[:250]]).drop(columns="label")
    report = outsample.audit(photos[:240], RESNET_18, target=stream, window=50, only="drift", head="probe")
    show("\nPhotos, then sketches from row 250", report)
    power = pd.read_csv(folder / "electricity.csv")
    show(
        "Electricity after its first 10,000 rows", outsample.audit(power[:10_000], target=power[10_000:], only="drift")
    )
    show("Electricity's own held-out rows", outsample.audit(power.assign(time=power.index), only="drift"))
    alarms, trials = 0, 20
    for seed in range(trials):
        mixed = power.sample(4000, random_state=seed)
        options = {"window": 50, "only": "shift,drift", "seed": seed}
        report = outsample.audit(mixed[:1500], "sklearn:LogisticRegression", target=mixed[1500:], **options)
        alarms += any(f.severity != "info" for f in report.findings)
    print(f"Electricity shuffled, 50 windows: {alarms} of {trials} audits warn of shift or drift")


if __name__ == "__main__":
    folder, parts = Path(sys.argv[1]), sys.argv[2:] or ["pacs", "cifar", "tables", "drift"]
    for cases in (pacs, cifar, tables):
        if cases.__name__ in parts:
            estimates(cases.__name__, cases(folder))
    if "drift" in parts:
        drift(folder)
