"""Classes that have parents, names and a second input, as stored embeddings."""

import numpy as np
import pandas as pd


def families(parents=5, children=4, each=12, seed=0, kinship=2.0, noise=1.0):
    """Class `cP_C` lies about the centre of parent `pP`, as far as `kinship` says."""
    rng = np.random.default_rng(seed)
    centres = kinship * rng.normal(size=(parents, 1, 16)) + rng.normal(size=(parents, children, 16))
    parent, child = np.divmod(np.tile(np.arange(parents * children), each), children)
    x = centres[parent, child] + noise * rng.normal(size=(len(parent), 16))
    names = [f"c{p}_{c}" for p, c in zip(parent, child, strict=True)]
    return pd.DataFrame({"e": list(x), "label": names, "family": [f"p{p}" for p in parent]})


def figure(report, name, **where):
    """The one metric of this name whose `where` is this, but for the model."""
    (found,) = (m for m in report.metrics if m.name == name and {**m.where, "model": 0} == {**where, "model": 0})
    return found
