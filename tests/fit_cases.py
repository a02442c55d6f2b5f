"""Embeddings for the tests of `fit` and `predict`."""

import numpy as np
import pandas as pd

WIDTH = 12


def blobs(classes=6, each=60, seed=0, nuisance=6.0, gap=2.0):
    """Classes that differ in eight columns, beside four loud ones that say nothing."""
    rng = np.random.default_rng(seed)
    y = np.tile(np.arange(classes), each)
    centres = gap * np.random.default_rng(7).normal(size=(20, 8))
    x = np.hstack([centres[y] + rng.normal(size=(len(y), 8)), nuisance * rng.normal(size=(len(y), 4))])
    return pd.DataFrame(x).add_prefix("f").assign(label=[f"c{code}" for code in y])
