"""The training loop. All that a step draws follows from the seed and its number, so a resumed run is the same run."""

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from outsample import progress, threads
from outsample.errors import InputError
from outsample.learn.objectives.base import Batch, Job
from outsample.learn.objectives.regimen import Regimen
from outsample.learn.training.settings import Settings
from outsample.learn.training.store import Sections, Store
from outsample.learn.training.trainee import Student
from outsample.models.networks.loaded import copied

SAVE_SECONDS = 60  # the most work that a kill loses, unless saving is slow
MOST_NORM = 1.0  # of a step's gradient


class Verdict(NamedTuple):
    score: float  # by the selection rule; higher is better, and NaN where there are no rows for it
    record: Any = None  # JSON


# From the steps done to how good the network is now; None if what it gives is no longer finite.
Evaluate = Callable[[int], Verdict | None]


@dataclass
class History:
    done: int = 0
    losses: list[float] = field(default_factory=list)  # of each step
    steps: list[int] = field(default_factory=list)  # those that were evaluated
    scores: list[float] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)
    kept: int = 0  # the step whose weights are kept
    score: float = math.nan  # of those weights
    ending: str = ""  # "finished", "stopped" early or "diverged"
    averaged: bool = False  # the kept weights are those of no single step
    facts: list[tuple[str, str]] = field(default_factory=list)


class Loop:
    def __init__(
        self, regimen: Regimen, job: Job, settings: Settings, evaluate: Evaluate, store: Store, *, selects: bool
    ) -> None:
        """Unless it `selects`, it keeps the latest checkpoint."""
        assert isinstance(job.network, Student)
        self.regimen, self.job, self.student, self.settings = regimen, job, job.network, settings
        self.evaluate, self.store, self.selects = evaluate, store, selects
        seed_all(job.seed)
        regimen.start(job)
        self.optimizer = torch.optim.AdamW(regimen.groups(), settings.lr, fused=True)
        self.weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        self.history, self.kept = History(), copied(self.student.changing())

    def run(self, title: str) -> History:
        """Train to the end, and leave the kept weights in the network and in the store."""
        if saved := self.store.read():
            self._restore(*saved)
        if not self.history.ending:
            with progress.task(title, self.settings.steps) as advance:
                advance(self.history.done)
                try:
                    ending = self._train(advance)
                except torch.OutOfMemoryError:
                    raise InputError(
                        f"A batch of {self.settings.batch_size} rows does not fit in the device's memory. "
                        "Pass a smaller --batch-size, or --freeze the first layers."
                    ) from None
            self._finish(ending)
            self.store.write(asdict(self.history), {"kept": self.kept})
        self.student.load_state_dict(self.kept, strict=False)
        return self.history

    def step(self, batch: Batch) -> float:
        """One update. A loss or a gradient that is not finite gives NaN, and moves nothing."""
        regimen, step, count = self.regimen, batch.step, len(batch.rows)
        seed_all(self.job.seed, step)
        self.student.train()
        regimen.train()
        self.optimizer.zero_grad()
        size, total = self.student.piece(count) if regimen.row_mean else count, 0.0
        for start in range(0, count, size):
            piece = batch if size == count else batch.take(slice(start, start + size))
            loss = regimen.loss(piece) * (len(piece.rows) / count)
            total += loss.item()
            if not math.isfinite(total):
                return math.nan
            if loss.requires_grad:  # a batch may hold no pair to learn from
                loss.backward()
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.rate(step)
        regimen.before_step(step, self.optimizer)
        if not torch.nn.utils.clip_grad_norm_(
            self.weights, MOST_NORM, foreach=self.job.device.type != "mps"
        ).isfinite():
            return math.nan
        self.optimizer.step()
        regimen.after_step(step, self.optimizer)
        return total

    def batches(self, steps: Iterable[int]) -> Iterator[Batch]:
        def load(step: int) -> Batch:
            return self.job.load(self.regimen.rows(step), step)

        # On a CPU the network has every core. Stored activations are computed by the network itself.
        if self.job.device.type == "cpu" or not self.job.from_inputs:
            return map(load, steps)
        return threads.ahead(load, steps, min(threads.cores(), 8))

    def _train(self, advance: progress.Advance) -> str:
        history, due = self.history, time.monotonic() + SAVE_SECONDS
        for batch in self.batches(range(history.done, self.settings.steps)):
            if math.isnan(loss := self.step(batch)):
                return "diverged"
            history.done += 1
            history.losses.append(loss)
            advance(1)
            evaluates = self.settings.evaluates(history.done)
            if evaluates and (ending := self._judge()):
                return ending
            if self.store.resumable and history.done < self.settings.steps and (evaluates or time.monotonic() > due):
                began = time.monotonic()
                self.store.write(asdict(history), self._state())
                due = time.monotonic() + max(SAVE_SECONDS, 30 * (time.monotonic() - began))
        return "finished"

    def _judge(self) -> str | None:
        history = self.history
        seed_all(self.job.seed, history.done, 1)
        if (verdict := self.evaluate(history.done)) is None:
            return "diverged"
        history.steps.append(history.done)
        history.scores.append(verdict.score)
        history.records.append(verdict.record)
        unready = history.kept < max(self.regimen.settled(), 1) or math.isnan(history.score)
        # A tie goes to the later checkpoint, whose learning rate was lower.
        if unready or not self.selects or verdict.score >= history.score:
            history.kept, history.score, self.kept = history.done, verdict.score, copied(self.student.changing())
        stops = self.regimen.evaluated(history.done, verdict.score)
        return "stopped" if stops and history.done < self.settings.steps else None

    def _finish(self, ending: str) -> None:
        history = self.history
        if ending != "diverged" and self.regimen.finish() and (verdict := self.evaluate(-1)):
            history.kept, history.score, history.averaged = history.done, verdict.score, True
            self.kept = copied(self.student.changing())
        history.ending, history.facts = ending, self.regimen.facts()

    def _state(self) -> Sections:
        moments = self.optimizer.state_dict()["state"]
        return {
            "network": self.student.changing(),
            "regimen": self.regimen.state_dict(),
            "optimizer": {f"{place}/{name}": value for place, part in moments.items() for name, value in part.items()},
            "kept": self.kept,
        }

    def _restore(self, notes: dict[str, Any], sections: Sections) -> None:
        self.history, self.kept = History(**notes), sections["kept"]
        self.history.facts = [(name, value) for name, value in self.history.facts]
        if self.history.ending:
            return
        self.student.load_state_dict(sections["network"], strict=False)
        self.regimen.load_state_dict(sections.get("regimen", {}), strict=False)
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in sections.get("optimizer", {}).items():
            place, _, name = key.partition("/")
            weight = self.weights[int(place)]
            # The fused kernel pairs values by their place in memory, so they must be laid out as their weight is.
            moments.setdefault(int(place), {})[name] = torch.empty_like(weight).copy_(value) if value.ndim else value
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})


def seed_all(*keys: int) -> None:
    """Networks draw from all three: wav2vec 2.0 masks its frames by NumPy's global state."""
    seed = int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0])
    # Without a GPU, torch.manual_seed would queue a call for one at every step.
    (torch if torch.accelerator.is_available() else torch.default_generator).manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
