"""Time the scoring of one layer (k-means with restarts, NMI, kNN share) against scikit-learn and faiss.

    python benchmarks/scoring.py                            # seeded synthetic embeddings
    python benchmarks/scoring.py LABELS.npy LAYER.npy ...   # real ones

The peers get float32 input, ten restarts, every core, and the fastest of their exact methods for each step. Their
total takes the faster peer for each step, which is harder to beat than either alone. Needs the `bench` extra.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import faiss
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import NearestNeighbors

from outsample.stats.information import nmi
from outsample.stats.kmeans import kmeans
from outsample.stats.neighbours import same_class_share

ROWS = 2500
SHAPES = [(768, 5), (64, 5), (256, 5), (384, 5), (2048, 5), (64, 20), (768, 15), (768, 20), (2048, 20)]

Step = Callable[[np.ndarray, np.ndarray], float]


def our_nmi(x: np.ndarray, labels: np.ndarray) -> float:
    return nmi(kmeans(x, labels.max() + 1), labels)


def sklearn_nmi(x: np.ndarray, labels: np.ndarray, algorithm: str = "lloyd") -> float:
    model = KMeans(labels.max() + 1, n_init=10, algorithm=algorithm, random_state=0)
    return normalized_mutual_info_score(labels, model.fit_predict(x))


def elkan_nmi(x: np.ndarray, labels: np.ndarray) -> float:
    return sklearn_nmi(x, labels, "elkan")


def faiss_nmi(x: np.ndarray, labels: np.ndarray) -> float:
    # By default faiss clusters only a sample of the rows.
    every_row = {"max_points_per_centroid": len(x), "min_points_per_centroid": 1}
    model = faiss.Kmeans(x.shape[1], int(labels.max()) + 1, nredo=10, **every_row)
    model.train(x)
    return normalized_mutual_info_score(labels, model.assign(x)[1])


def our_knn(x: np.ndarray, labels: np.ndarray) -> float:
    return float(np.nanmean(same_class_share(x, labels)))


def sklearn_knn(x: np.ndarray, labels: np.ndarray) -> float:
    search = NearestNeighbors(n_neighbors=np.bincount(labels).max(), algorithm="brute").fit(x)
    return share(search.kneighbors(x, return_distance=False), labels)


def faiss_knn(x: np.ndarray, labels: np.ndarray) -> float:
    return share(faiss.knn(x, x, int(np.bincount(labels).max()))[1], labels)


def share(neighbours: np.ndarray, labels: np.ndarray) -> float:
    """The mean same-class share, where each row's first neighbour is itself."""
    k = np.bincount(labels)[labels] - 1
    same = (labels[neighbours[:, 1:]] == labels[:, None]) & (np.arange(neighbours.shape[1] - 1) < k[:, None])
    return float(np.mean(same.sum(1) / k))


def synthetic() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Overlapping classes under a decaying spectrum, as in a network's layers."""
    for width, classes in SHAPES:
        rng = np.random.default_rng(0)
        labels = np.arange(ROWS) * classes // ROWS
        latent = rng.normal(size=(ROWS, width)) + 0.6 * rng.normal(size=(classes, width))[labels]
        rotation = np.linalg.qr(rng.normal(size=(width, width)))[0]
        yield "synthetic", (latent / np.sqrt(np.arange(1, width + 1)) @ rotation).astype(np.float32), labels


def stored(labels: Path, layers: list[Path]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    codes = np.unique(np.load(labels), return_inverse=True)[1]
    for path in layers:
        yield path.stem, np.ascontiguousarray(np.load(path), np.float32), codes


def fastest(steps: list[Step], x: np.ndarray, labels: np.ndarray, repeats: int) -> tuple[float, float]:
    """The least milliseconds that any of these took, and what it found."""
    runs = []
    for step in steps:
        time.sleep(0.2)  # the last library's idle threads spin for a while, and would slow this one
        for _ in range(repeats):
            start = time.perf_counter()
            value = step(x, labels)
            runs.append((1000 * (time.perf_counter() - start), value))
    return min(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="labels, then embeddings, as .npy")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if len(options.files) == 1:
        parser.error("give the labels and at least one file of embeddings")

    print("Milliseconds for k-means + kNN. NMI and kNN are outsample's / scikit-learn's.")
    print(f"{'':32}{'outsample':>14}{'scikit-learn':>14}{'faiss':>14}{'ratio':>8}{'NMI':>16}{'kNN':>16}")
    for name, x, labels in stored(options.files[0], options.files[1:]) if options.files else synthetic():
        clustering, neighbours = (
            [fastest(steps, x, labels, options.repeats) for steps in contest]
            for contest in (
                [[our_nmi], [sklearn_nmi, elkan_nmi], [faiss_nmi]],
                [[our_knn], [sklearn_knn], [faiss_knn]],
            )
        )
        ratio = (min(clustering[1:])[0] + min(neighbours[1:])[0]) / (clustering[0][0] + neighbours[0][0])
        case = f"{name} {len(x)} × {x.shape[1]}, k={labels.max() + 1}"
        times = "".join(f"{a[0]:.0f} + {b[0]:.0f}".rjust(14) for a, b in zip(clustering, neighbours, strict=True))
        values = "".join(f"{runs[0][1]:.3f} / {runs[1][1]:.3f}".rjust(16) for runs in (clustering, neighbours))
        print(f"{case:32}{times}{ratio:7.1f}×{values}", flush=True)


if __name__ == "__main__":
    main()
