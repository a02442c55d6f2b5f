"""The view of a fitted predictor: its backbones' views, joined and read out."""

from collections.abc import Sequence

import numpy as np

from outsample.cache import Arrays
from outsample.data.samples import Samples
from outsample.engine.views import Engine, View
from outsample.errors import InputError
from outsample.models.base import OUTPUTS, Model, Network
from outsample.models.fitted.adapter import Frozen
from outsample.stats.readout import Affine

_VALUES = 2**25  # of features held at once


class Bank:
    """The frozen features of some samples, by a backbone's position and a layer's name."""

    def __init__(
        self, engine: Engine, parts: Sequence[Model], samples: Samples, precisions: Sequence[str | None] = ()
    ) -> None:
        """`precisions` settles what `auto` means. Without it, these samples decide."""
        self.views = [engine.view(part, samples) for part in parts]
        for view, precision in zip(self.views, precisions, strict=False):
            if isinstance(view.model, Network) and precision and engine.precision == "auto":
                view.precision = precision

    @property
    def precisions(self) -> list[str | None]:
        return [view.precision for view in self.views]

    def read(self, field: tuple[int, str], rows: np.ndarray) -> np.ndarray:
        return self.views[field[0]].embeddings(field[1], rows)

    def projected(self, fields: Sequence[tuple[int, str]], projection: Affine, rows: np.ndarray) -> np.ndarray:
        for position in dict(fields) if len(rows) else ():
            self.views[position].compute(rows)
        z = np.empty((len(rows), len(projection.offset)), np.float32)
        step = max(_VALUES // len(projection.centre), 1)
        for start in range(0, len(rows), step):
            x = np.hstack([self.read(field, rows[start : start + step]) for field in fields])
            if x.shape[1] != len(projection.centre):
                raise InputError(
                    f"The predictor was fitted on {len(projection.centre):,} features, and these rows have "
                    f"{x.shape[1]:,}. Give it rows like those that it was fitted on."
                )
            z[start : start + step] = projection(x)
        return z


class ComposedView(View):
    model: Frozen

    def __init__(self, model: Frozen, samples: Samples, engine: Engine) -> None:
        super().__init__(model, samples)
        # The precision is the one that it was fitted in: whitening would magnify the difference from another.
        self._bank = Bank(engine, model.parts, samples, [backbone.precision for backbone in model.saved.backbones])
        self.precision = next(filter(None, self._bank.precisions), None)

    def compute(self, rows: np.ndarray) -> None:
        for view in self._bank.views:
            view.compute(rows)

    def projected(self, rows: np.ndarray) -> np.ndarray:
        return self._bank.projected(self.model.saved.features, self.model.saved.readout.projection, rows)

    def embeddings(self, layer: str, rows: np.ndarray) -> np.ndarray:
        return self.model.saved.readout.embedding(self.projected(rows))

    def outputs(self, rows: np.ndarray, *, exact: bool = False) -> Arrays:
        readout = self.model.saved.readout
        return {OUTPUTS: readout.sharpness * readout.scores(self.projected(rows))}
