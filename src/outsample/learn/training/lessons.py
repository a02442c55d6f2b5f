"""The training rows as batches: read, changed, prepared, or taken from the frozen part's stored output."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from outsample import threads
from outsample.data.samples import Samples
from outsample.data.stores import Spool
from outsample.learn.objectives.base import Batch, Job
from outsample.learn.objectives.regimen import Regimen
from outsample.learn.remedies.base import Remedy
from outsample.learn.training.freezing import Activations
from outsample.learn.training.selection import evenly
from outsample.learn.training.settings import Settings
from outsample.learn.training.trainee import Student, with_sizes
from outsample.models.base import Item
from outsample.models.networks import batches
from outsample.models.networks.adapter import TorchNetwork

MOST_PREPARED = 1 << 30  # bytes of prepared inputs that are kept, to spare decoding them again
MOST_SPOOLED = 8 << 30
HEAD_ROWS, HEAD_ROWS_A_CLASS = 2000, 10


class Changed(Remedy):
    """The user's own augmentation: a function of a decoded input and a NumPy generator."""

    alters_inputs = True

    def __init__(self, function: Callable[[Any, np.random.Generator], Any]) -> None:
        super().__init__()
        self.function = function

    def alter(self, decoded: Any, random: np.random.Generator) -> Any:
        return self.function(decoded, random)

    def facts(self) -> list[tuple[str, str]]:
        return [("Augmentation", f"your own, {getattr(self.function, '__name__', 'a function')}")]


class Lessons:
    """`samples` are the training rows alone. Runs of one command share this, and so what it has stored."""

    def __init__(self, samples: Samples, network: TorchNetwork, *, labelled: bool = True) -> None:
        self.samples, self.network, self.device = samples, network, network.device
        targets = samples.targets
        self.task = targets.task if labelled else "classification"
        self.codes, self.centre, self.scale = np.empty(0, int), 0.0, 1.0
        if not labelled:
            self.y = np.full(len(samples), -1)
        elif self.task == "classification":
            self.codes, self.y = np.unique(targets.y, return_inverse=True)
        elif self.task == "multilabel":
            self.codes, self.y = np.arange(len(targets.classes)), targets.y.astype(np.float32)
        else:
            self.centre, self.scale = float(targets.y.mean()), float(targets.y.std()) or 1.0
            self.y = ((targets.y - self.centre) / self.scale).astype(np.float32)[:, None]
        self.classes = [targets.classes[code] for code in self.codes]
        self.domains = None if samples.domain is None else np.unique(samples.domain, return_inverse=True)[1]
        self._prepare, self._prepared, self._room = network.preparer(), dict[int, Item](), MOST_PREPARED
        self._stored: Activations | None = None
        self._pads = not network.session.feed.ragged or network.session.pads(network.plan)
        self._files = self._spooled()
        self.example = self.inputs(np.linspace(0, len(samples) - 1, 3).astype(int))

    def inputs(self, rows: np.ndarray, alter: Callable[[Any, int], Any] | None = None, keep: bool = True) -> Any:
        if alter:
            items = [self._prepare(alter(decoded, at)) for at, decoded in enumerate(self._decoded(rows))]
        else:
            missing = np.array(sorted(set(rows.tolist()) - self._prepared.keys()), int)
            fresh = dict(zip(missing.tolist(), map(self._prepare, self._decoded(missing)), strict=True))
            items = [fresh[row] if row in fresh else self._prepared[row] for row in rows.tolist()]
            if keep and self._room > 0:
                self._room -= sum(array.nbytes for item in fresh.values() for array in batches.parts(item).values())
                self._prepared.update(fresh)
        batch = self.network.session.collate(items)
        return batch if self._pads else with_sizes(batch, items)

    def job(self, student: Student, regimen: Regimen, settings: Settings, seed: int) -> Job:
        stored = not regimen.reads_inputs and self._store(student)

        def load(rows: np.ndarray, step: int) -> Batch:
            alter = (lambda decoded, at: regimen.alter(decoded, step, at)) if regimen.alters_inputs else None
            domains = None if self.domains is None else self._tensor(self.domains[rows])
            inputs = self.given(student, rows, alter)
            return Batch(student, inputs, self._tensor(self.y[rows]), rows, step, domains, self.task)

        assert isinstance(student.head, nn.Linear)
        return Job(
            student,
            load,
            self.y,
            student.width,
            student.head.out_features,
            settings.steps,
            settings.batch_size,
            seed,
            task=self.task,
            domains=self.domains,
            kind=self.samples.inputs.kind,
            span=self._span(),
            from_inputs=not stored,
            classes=self.classes,
        )

    def fit_head(self, student: Student, seed: int) -> None:
        """A linear probe on the features as they are now, for an objective that trains no head."""
        rows = evenly(self.samples.targets.strata(), HEAD_ROWS, seed, least=HEAD_ROWS_A_CLASS)
        with torch.no_grad():
            chunks = map(np.array, threads.chunks(rows, 16 if self.device == "cpu" else 128))
            x = torch.cat([student.train(False)(self.given(student, chunk)) for chunk in chunks])
        centre, spread = x.mean(0), x.std(0).clamp(min=1e-6)
        x, batch = (x - centre) / spread, Batch(student, None, self._tensor(self.y[rows]), rows, task=self.task)
        weight, bias = (torch.zeros_like(part, requires_grad=True) for part in student.head.parameters())
        optimizer = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")
        penalty = max(student.width / 50, 0.1) / (2 * len(rows))  # that of `audit`'s probe

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = batch.losses(x @ weight.T + bias).mean() + penalty * weight.square().sum()
            value.backward()
            return value.detach()

        if x.isfinite().all():
            optimizer.step(loss)
            student.take_outputs(weight / spread, bias - (weight / spread) @ centre)

    def _spooled(self) -> Spool:
        """The first rows' files, in a form that can be read in any order: Parquet is scanned anew for each batch."""
        spool, room = Spool(), min(MOST_SPOOLED, shutil.disk_usage(tempfile.gettempdir()).free // 4)
        for stored in self.samples.inputs.read(self.samples.everything):
            if not isinstance(stored, bytes) or (room := room - len(stored)) < 0:
                break
            spool.append(np.frombuffer(stored, np.uint8))
        return spool

    def _decoded(self, rows: np.ndarray) -> Iterator[Any]:
        inputs, spooled = self.samples.inputs, len(self._files)
        rest = iter(inputs.read(rows[rows >= spooled]))
        return (inputs.decode(self._files[row].tobytes() if row < spooled else next(rest)) for row in rows.tolist())

    def given(self, student: Student, rows: np.ndarray, alter: Callable[[Any, int], Any] | None = None) -> Any:
        """What the student takes for these rows."""
        if student.stand_in is None:
            return self.inputs(rows, alter)
        assert self._stored
        return self._stored.of(rows, lambda new: student.frozen_output(self.inputs(new, keep=False))).to(self.device)

    def _store(self, student: Student) -> bool:
        if student.cut is None or not isinstance(self.example, Tensor) or self.network.session.feed.ragged:
            return False
        output = student.frozen_output(self.example)
        if not (self._stored or Activations.fit(output, len(self.samples))) or not student.skip_frozen(self.example):
            return False
        self._stored = self._stored or Activations(output, len(self.samples))
        return True

    def _span(self) -> float:
        """How far a prepared value moves from black to white."""
        if self.samples.inputs.kind != "image" or not isinstance(self.example, Tensor):
            return 1.0
        decoded = next(self._decoded(np.zeros(1, int)))
        if not isinstance(decoded, Image.Image):
            return float(self.example.max() - self.example.min())
        black, white = (np.asarray(self._prepare(Image.new("RGB", decoded.size, (v, v, v)))) for v in (0, 255))
        return float(np.abs(white - black).mean())

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.int64 if values.dtype.kind == "i" else None, device=self.device)
