"""Samples with the same labels and roles as some rows, and other inputs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from outsample.data.kind import Inputs
from outsample.data.samples import Samples


def with_inputs(samples: Samples, rows: np.ndarray, inputs: Inputs) -> Samples:
    part = replace(samples.take(rows), inputs=inputs)
    if inputs.columns:
        changed = inputs.features(part.everything)
    elif inputs.kind == "text":
        changed = pd.DataFrame({samples.roles["input"][0]: list(inputs.read(part.everything))})
    else:
        return part
    # A fitted pipeline reads its columns from the source table, so that has to change too.
    frame = samples.table.frame.take(part.origin).reset_index(drop=True)
    frame = pd.DataFrame({name: (changed if name in changed else frame)[name] for name in frame})
    table = replace(samples.table, frame=frame, files={}, folders=samples.table.folders[part.origin])
    return replace(part, table=table, origin=part.everything)
