"""Few-shot accuracy on the CIFAR-FS test classes, the time of 2,000 episodes against easyfsl, and incremental heads.

    python benchmarks/few_shot.py DATA_FOLDER

The folder holds `cifar-fs.parquet` (Krizhevsky, 2009; split by Bertinetto et al., 2019). The timing needs easyfsl.
Both sides start from the same features in memory, and both draw their episodes; ours includes its interval.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import outsample
from outsample.stats import episodes
from outsample.stats.few_shot import METHODS, Pool, unit
from outsample.stats.intervals import Units
from outsample.stats.moments import Moments

MODEL = "facebook/dinov2-small"
EPISODES, WAYS, QUERIES = 2000, 5, 15


def ours(x: np.ndarray, y: np.ndarray, shots: int) -> float:
    rng = np.random.default_rng(0)
    classes = episodes.random_classes(y.max() + 1, WAYS, EPISODES, rng)
    drawn = episodes.draw(y, rng.random(len(y)) < 0.5, classes, shots, QUERIES, rng)
    return episodes.accuracy(drawn, METHODS["prototypes"].predict(Pool(x), drawn), Units(len(y))).value


def peer(x: np.ndarray, y: np.ndarray, shots: int) -> Callable[[], float]:
    import torch
    from easyfsl import datasets, methods, samplers, utils

    data = datasets.FeaturesDataset(y.tolist(), torch.from_numpy(unit(x)), list(map(str, range(y.max() + 1))))
    # Its sampler passes an argument that recent versions of torch no longer take.
    with mock.patch.object(torch.utils.data.Sampler, "__init__", lambda self, data_source: None):
        sampler = samplers.TaskSampler(data, WAYS, shots, QUERIES, EPISODES)
    loader = torch.utils.data.DataLoader(data, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
    return lambda: utils.evaluate(methods.PrototypicalNetworks(), loader, "cpu", use_tqdm=False)


def timed(work: Callable[..., float], *arguments: object) -> tuple[float, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def main(folder: Path) -> None:
    data = folder / "cifar-fs.parquet"
    for metric in outsample.audit(data, MODEL, only="few-shot,incremental").metrics:
        if not metric.headline and "stage" not in metric.where:
            where = " ".join(f"{key}={value}" for key, value in metric.where.items() if key != "model")
            print(f"{metric.name:<22}{where:<54}{metric.estimate}")

    x, y = outsample.embed(data, MODEL), pd.factorize(pd.read_parquet(data, columns=["label"])["label"])[0]
    parts = [Moments.of(x[y == code], y[y == code]) for code in np.unique(y)]
    apart, together = sum(parts[1:], parts[0]).ridge(1.0), Moments.of(x, y).ridge(1.0)
    print(f"Ridge class by class and at once: weights differ by {np.abs(apart.weights - together.weights).max():.1e}")
    for shots in (1, 5):
        (mine, fast), (theirs, slow) = timed(ours, x, y, shots), timed(peer(x, y, shots))
        print(
            f"Prototypes, {shots}-shot, {EPISODES:,} episodes: {mine:.3f} in {fast:.2f} s; "
            f"easyfsl {theirs:.3f} in {slow:.2f} s: {slow / fast:.1f} times as fast"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
