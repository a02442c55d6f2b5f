"""`train`'s independent runs as jobs. A worker makes the same `Command` from copies of the data and the network."""

import tempfile
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from outsample import progress
from outsample.cache import Cache
from outsample.data.detached import detached
from outsample.data.samples import Samples
from outsample.engine.views import Engine
from outsample.learn.training import speed
from outsample.levels.trained.course import Run
from outsample.models.base import Model
from outsample.models.resolve import function_in
from outsample.report.drafts import atomic
from outsample.verbs.train_folder import Work

if TYPE_CHECKING:
    from outsample.verbs.training import Command

_OPENED = ("data", "test", "model", "teacher", "backbone", "weights", "ray")  # options that the driver has dealt with


def runs(command: "Command", work: Work) -> Iterator[Run]:
    """Each entry's run, with its state left in `work`."""
    workers, places = command.engine.workers, range(len(command.entries))
    if not workers.remote:
        yield from workers.map(partial(command.train, work), places)
        return
    jobs = [_Job(place, work.state(place).read_bytes() if work.state(place).exists() else None) for place in places]
    with progress.task("Training on Ray", len(jobs)) as advance:
        for place, (run, state, checkpoints) in enumerate(workers.map(_Trainer(command), jobs)):
            kept = {work.out / name: content for name, content in checkpoints.items() if work.out}
            for path, content in (kept | {work.state(place): state}).items():
                with atomic(path) as draft:
                    draft.write_bytes(content)
            advance(1)
            yield run


class _Job(NamedTuple):
    place: int
    state: bytes | None  # from an earlier command that was stopped


class _Teacher(Model):
    """All that a teacher still means once its outputs are known: the rows that it has seen."""

    def __init__(self, used: np.ndarray) -> None:
        self._used = used

    def used_rows(self, samples: Samples) -> np.ndarray:
        return np.isin(samples.ids, self._used)


class _Trainer:
    def __init__(self, command: "Command") -> None:
        device = command.engine.workers.device(command.network.device)
        options = {**command.options, **dict.fromkeys(_OPENED), "device": device}
        if isinstance(options["metric"], str) and ".py:" in options["metric"]:
            file, _, name = options["metric"].rpartition(":")
            options["metric"] = function_in(Path(file), name)
        rows = command.watch.whole.samples if command.watch else command.samples
        teachers = [_Teacher(rows.ids[teacher.used_rows(rows)]) for teacher in command.teachers]
        self._make = partial(type(command), options, *command.given)
        self._opened = teachers, detached(command.samples), command.network.moved(device)
        self._extras = command.shop.extras

    @cached_property
    def _command(self) -> "Command":
        command = self._make(Engine(Cache()), self._opened)
        command.shop.extras = self._extras
        return command

    def __call__(self, job: _Job) -> tuple[Run, bytes, dict[Path, bytes]]:
        """The run, its state, and the checkpoints that `--keep-all` asks for."""
        with tempfile.TemporaryDirectory(prefix="outsample-") as place, speed.memory_kept():
            work = Work(Path(place), {}, {})
            state = work.state(job.place)
            if job.state:
                with atomic(state) as draft:
                    draft.write_bytes(job.state)
            run = self._command.train(work, job.place)
            others = (path for path in Path(place).rglob("*.safetensors") if path != state)
            return run, state.read_bytes(), {path.relative_to(place): path.read_bytes() for path in others}
