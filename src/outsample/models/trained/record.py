"""What a trained run folder says of its network, beside the weights. Every later release must go on reading this."""

import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from outsample.data.samples import Samples
from outsample.models.fitted.saved import Backbone, opened

FORMAT = 1
JSON_NAME, ROWS_NAME, WEIGHTS_NAME, CONFIG_NAME = "trained.json", "trained-rows.npy", "model.safetensors", "config.json"
_MOSTLY_DISTINCT = 0.99


@dataclass(frozen=True)
class Record:
    task: str | None  # None for a network that was trained without labels, and so has no head
    classes: list[str]  # in the order of the head's outputs
    inputs: list[str]  # of a table, in the order that the network receives them
    description: str
    # The code or preprocessing that it cannot run without; None where the folder is a whole checkpoint.
    origin: Backbone | None
    trained: np.ndarray  # content hashes of the rows that it was trained on
    chosen: np.ndarray  # and of those that only picked its checkpoint

    @property
    def used(self) -> np.ndarray:
        return np.concatenate([self.trained, self.chosen])

    def files(self) -> dict[str, bytes]:
        document = {name: value for name, value in asdict(self).items() if not isinstance(value, np.ndarray)}
        document = {"format": FORMAT, **document, "trained_rows": len(self.trained)}
        rows = io.BytesIO()
        np.save(rows, self.used, allow_pickle=False)
        return {JSON_NAME: json.dumps(document, indent=1).encode() + b"\n", ROWS_NAME: rows.getvalue()}


def read(folder: Path) -> Record:
    with opened(folder / JSON_NAME, FORMAT, "model", "train") as document:
        origin = document["origin"]
        rows = np.load(folder / ROWS_NAME, allow_pickle=False)
        return Record(
            **{name: document[name] for name in ("task", "classes", "inputs", "description")},
            origin=origin and Backbone.from_json(origin),
            trained=rows[: document["trained_rows"]],
            chosen=rows[document["trained_rows"] :],
        )


def identifying(samples: Samples, rows: np.ndarray) -> np.ndarray:
    """These rows' distinct hashes; none for a table of coarse columns, whose rows are equal by chance and no copies."""
    keys, first = np.unique(samples.inputs.hashes[rows], return_index=True)
    if samples.inputs.columns and len(keys) < _MOSTLY_DISTINCT * len(rows):
        values = samples.inputs.features(rows[first])
        if (values.nunique() <= len(values) / 2).all():
            return keys[:0]
    return keys
