"""What `fit` reaches on real images, and what its search costs.

    python benchmarks/fit.py DATA_FOLDER [unseen splits cost domains groups reload]

The folder holds calligraphy.parquet, cifar-flowers.parquet and pacs.parquet. The first run fills the cache.
`splits` takes about as long as all the rest.
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import outsample
from outsample.cache import Cache
from outsample.engine.composed import Bank
from outsample.engine.views import Engine
from outsample.learn import making, recipes, search
from outsample.learn.problem import Problem
from outsample.stats.information import nmi
from outsample.stats.kmeans import kmeans
from outsample.stats.moments import Moments
from outsample.verbs import setup

RESNET, DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"
SETS = {"calligraphy": [RESNET], "cifar-flowers": [RESNET, DINO]}
SPLIT_ROWS = 200  # of each class


def show(title: str, report: outsample.Report, *names: str) -> None:
    print(f"{title}: " + "; ".join(f"{name} {report.metric(name).estimate}" for name in names))
    print(f"  {report.model.saved.recipe['description']}", flush=True)


def whole(path: Path, models: list[str], goal: str) -> Problem:
    """Every row of a set. Parts of it are then taken as training rows."""
    engine = Engine(Cache.default())
    samples, found = setup.open_inputs({"data": path, "model": models, "task": None}, engine.cache)
    for model in found:
        model.attach(samples)
    return making.pose(engine, found, samples, samples.everything, None, goal, {"seed": 0})


def unseen(folder: Path) -> None:
    for name, models in SETS.items():
        show(name, outsample.fit(folder / f"{name}.parquet", models, goal="classes"), "nmi", "g_before", "accuracy")


def splits(folder: Path) -> None:
    """Five other draws of five unseen classes from each set."""
    found = []
    for name, models in SETS.items():
        everything = whole(folder / f"{name}.parquet", models, "classes")
        everything = everything.take(everything.some(SPLIT_ROWS * everything.labels.classes, everything.labels.y))
        for seed in range(1, 6):
            codes = np.random.default_rng(seed).choice(everything.labels.classes, 5, replace=False)
            hidden = np.isin(everything.labels.y, codes)
            problem, new = (replace(everything.take(np.flatnonzero(mask)), seed=seed) for mask in (~hidden, hidden))
            found.append(one_split(problem, new))
            print(
                f"{name} {seed}: fit {found[-1][0]:.3f}, raw {found[-1][1]:.3f}, hindsight {found[-1][2]:.3f}",
                flush=True,
            )
    print(
        "Mean NMI: fit {:.3f}, best raw layer {:.3f}, best recipe in hindsight {:.3f}".format(*np.mean(found, axis=0))
    )


def one_split(problem: Problem, new: Problem) -> tuple[float, float, float]:
    def score(x: np.ndarray) -> float:
        return nmi(kmeans(x, 5), new.labels.y)

    choice = search.search(problem)
    readout = problem.fit(choice.recipe)[0]
    fitted = score(readout.embedding(new.project(choice.recipe, readout, np.arange(len(new)))))
    layers = [(place, layer) for place, (_, poolings) in enumerate(problem.backbones) for layer in poolings]
    raw = max(score(new.bank.read(field, new.rows)) for field in layers)
    # Every source with every shrinkage, normalised or not, and the chosen one with every dimension too.
    best = fitted
    shapes = {(trial.recipe.source, trial.recipe.dimension) for trial in choice.first + choice.second}
    for source, dimension in shapes:
        readout, moments = problem.fit(recipes.Recipe(source, dimension=dimension))
        best = max(
            best, *map(score, embeddings(moments, new.bank.projected(source.fields, readout.projection, new.rows)))
        )
    return fitted, raw, best


def embeddings(moments: Moments, z: np.ndarray) -> list[np.ndarray]:
    solver, ways = recipes.Solver(moments), product((None, *search.SHRINKAGES), ("nearest-mean", "cosine"))
    return [solver.readout(recipes.UNPROJECTED, *way).embedding(z) for way in ways]


def cost(folder: Path) -> None:
    """The pass is timed on 512 rows with no cache, and scaled."""
    everything = whole(folder / "calligraphy.parquet", [RESNET], "classes")
    view = everything.bank.views[0]
    plain = view.model.reading(list(everything.backbones[0][1]), head=True)
    fresh = Bank(Engine(Cache()), [plain], view.samples, [view.precision]).views[0]
    fresh.compute(np.arange(32))
    start = time.perf_counter()
    fresh.compute(np.arange(32, 544))
    each = (time.perf_counter() - start) / 512
    for rows, goal in product((500, 2000, 9100), ("classes", "samples")):
        problem = replace(everything.take(everything.some(rows)), goal=goal)
        start = time.perf_counter()
        search.search(problem)
        print(f"{rows:,} rows, {goal}: search {time.perf_counter() - start:.1f} s, ResNet-18 pass {each * rows:.1f} s")


def domains(folder: Path) -> None:
    show("PACS", outsample.fit(folder / "pacs.parquet", DINO), "accuracy_held_out", "accuracy_held_out_before")


def groups(folder: Path) -> None:
    """Poppies and sunflowers against orchids and roses, in a frame whose colour tells them apart in 95% of training."""
    frame, rng = pd.read_parquet(folder / "cifar-flowers.parquet"), np.random.default_rng(0)
    frame = frame[frame["label"].isin(["poppy", "sunflower", "orchid", "rose"])]
    y, training = frame["label"].isin(["poppy", "sunflower"]).to_numpy(), rng.random(len(frame)) < 0.7
    red = y ^ (rng.random(len(y)) < np.where(training, 0.05, 0.5))
    x = np.zeros((len(y), 48, 48, 3), np.uint8) + np.where(red[:, None], [200, 0, 0], [0, 0, 200])[
        :, None, None
    ].astype(np.uint8)
    x[:, 8:40, 8:40] = [np.asarray(Image.open(io.BytesIO(cell["bytes"])).convert("RGB")) for cell in frame["image"]]
    report = outsample.fit((x, y), RESNET, goal="groups", group=red, split=np.where(training, "train", "test"))
    show("Planted cue", report, "accuracy_worst_group", "accuracy_worst_group_before", "accuracy_worst_group_gain")


def reload(folder: Path) -> None:
    path = folder / "calligraphy.parquet"
    frame = pd.read_parquet(path)
    with tempfile.TemporaryDirectory() as place:
        predictor = outsample.fit(path, RESNET, out=place).predictor
        known, test = frame["label"].isin(predictor.classes_), frame["split"] == "test"
        for rate in ("0.01", "0.02"):
            out = Path(place, f"{rate}.parquet")
            command = ["predict", path, "--model", place, "--max-error", rate, "--out", out]
            subprocess.run([sys.executable, "-m", "outsample", *command], check=True, capture_output=True)
            found = pd.read_parquet(out)
            kept = known & test & ~found["abstain"]
            print(
                f"--max-error {rate}: answers {kept.sum() / (known & test).sum():.3f} of the test rows, with error "
                f"{np.mean((found['prediction'] != frame['label'])[kept]):.4f}, and abstains on "
                f"{found['abstain'][~known].mean():.3f} of the unseen calligraphers"
            )
        print(f"The same predictions in a new process: {np.array_equal(found['prediction'], predictor.predict(path))}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (unseen, splits, cost, domains, groups, reload)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.folder)
