"""Sets, graphs and networks for them, that tests make for themselves."""

import numpy as np
import pandas as pd
import torch
from torch import nn

from outsample import Graph
from outsample.cache import Cache
from outsample.data.load import load

MOST = 12


def both_ways(pairs):
    pairs = np.array(pairs, np.int64).reshape(-1, 2)
    return np.vstack([pairs, pairs[:, ::-1]]).T


def graphs(n=80, seed=0):
    """Paths and stars whose nodes are alike, so that only the edges tell them apart; and their labels."""
    rng, made = np.random.default_rng(seed), []
    for row in range(n):
        size = int(rng.integers(6, MOST + 1))
        edges = both_ways([(0 if row % 2 else node - 1, node) for node in range(1, size)])
        values = np.tile(rng.random((size - 1, 2), np.float32), (2, 1))
        made.append(Graph(rng.normal(size=(size, 3)).astype(np.float32), edges, values))
    return made, np.array(["path", "star"] * (n // 2))


def sets(n=80, seed=0):
    """Clouds that are wide or tall."""
    rng = np.random.default_rng(seed)
    scales = [(2, 0.5), (0.5, 2)] * (n // 2)
    made = [(rng.normal(size=(rng.integers(6, MOST + 1), 2)) * scale).astype(np.float32) for scale in scales]
    return made, np.array(["wide", "tall"] * (n // 2))


def hub_frame(made, y):
    """In the layout of the graph data sets on the Hugging Face hub."""
    return pd.DataFrame(
        {
            "edge_index": [graph.edges.tolist() for graph in made],
            "node_feat": [graph.nodes.tolist() for graph in made],
            "edge_attr": [graph.edge_features.tolist() for graph in made],
            "y": [[int(label == "star")] for label in y],
            "num_nodes": [len(graph.nodes) for graph in made],
        }
    )


def loaded(data, **options):
    return load(data, {"task": None, **options}, Cache())


def decoded(samples):
    return [samples.inputs.decode(stored) for stored in samples.inputs.read(samples.everything)]


def seeded(build):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return build()


def flattening(width):
    return seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(MOST * width, 16), nn.ReLU(), nn.Linear(16, 2)))
