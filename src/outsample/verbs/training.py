"""Running `train`: from its options to the runs, and to the one whose weights are kept."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xxhash

from outsample.cache import digest
from outsample.data.samples import Samples
from outsample.data.screen import Screened, require_labels, screen, unreadable_rows
from outsample.data.splits import TRAIN, UNKNOWN
from outsample.engine.views import Engine
from outsample.errors import InputError
from outsample.learn import objectives
from outsample.learn.training import selection, settings, speed
from outsample.learn.training.loop import Loop, Verdict
from outsample.learn.training.selection import Rule
from outsample.learn.training.settings import Settings
from outsample.learn.training.store import Store, write_tensors
from outsample.learn.training.workshop import Extras, Workshop
from outsample.levels.tasks import checkpoints
from outsample.levels.tasks.separability import unseen_classes
from outsample.levels.trained import course, ranking
from outsample.levels.trained.course import Run
from outsample.levels.trained.watch import Watch
from outsample.models import resolve
from outsample.models.networks.adapter import TorchNetwork
from outsample.models.networks.loaded import own_randomness
from outsample.models.trained import saving
from outsample.models.trained.adapter import TrainedNetwork
from outsample.models.trained.record import Record, identifying
from outsample.results import Result
from outsample.verbs import reporting, setup, train_folder, train_inputs, train_report, train_workers
from outsample.verbs.train_folder import Work
from outsample.verbs.train_report import TrainReport


@dataclass(frozen=True)
class Entry:
    method: str
    objective: Any
    seed: int


def run(options: Mapping[str, Any]) -> TrainReport:
    setup.check_common(options)
    budget, rule = Settings.of(options), Rule.read(options["select"])
    named, seeds = (
        train_inputs.named_objectives(options["objective"]),
        settings.seeds(options["seeds"], options["seed"]),
    )
    out = train_folder.claim(options)
    engine = Engine.of(options)
    with own_randomness(options["seed"], getattr(options["data"], "generator", None)), speed.memory_kept():
        command = Command(options, budget, rule, named, seeds, engine)
        work = Work(out, reporting.config(options), command.contents())
        report = reporting.finish(command.carry_out(work), options)
    work.end()
    if all(run.diverged for run in command.runs):
        where = f" It is in {out}, with the report." if out else ""
        raise train_report.Diverged(course.why_diverged(command.best).replace("`", "") + where, report)
    assert isinstance(report, TrainReport)
    return report


class Command:
    """Making one refuses all that can be refused before any long work."""

    def __init__(
        self,
        options: Mapping[str, Any],
        budget: Settings,
        rule: Rule,
        named: dict[str, Any],
        seeds: list[int],
        engine: Engine,
        opened: tuple[Any, Samples, TorchNetwork] | None = None,
    ) -> None:
        """A worker is given the teachers, the samples and the network already `opened`."""
        self.given = budget, rule, named, seeds
        self.options, self.engine, self.compares = options, engine, len(named) * len(seeds) > 1
        self.teachers = opened[0] if opened else train_inputs.open_teacher(options, engine.cache)
        samples, self.network = (
            opened[1:] if opened else train_inputs.open_network(options, self.teachers, engine.cache)
        )
        self.samples = samples
        made = self.made = {name: objectives.make(objective) for name, objective in named.items()}
        # With no labels there is nothing to compare, choose or score by.
        labelled = "label" in samples.roles or self.compares or any(it.needs_labels for it in made.values())
        self.watch = self._watch(samples, rule) if labelled else None
        training = self._labelled_rows() if self.watch else self._unlabelled_rows(samples)
        self.shop = Workshop(self.network, training, options, budget, labelled=labelled)
        if options["auxiliary"] is not None:
            self.shop.extras = Extras(auxiliary=train_inputs.second_label(training, options["auxiliary"]))
        named = ({ranking.ERM: ranking.ERM} if self.compares else {}) | named
        self.entries = [Entry(method, objective, seed) for method, objective in named.items() for seed in seeds]
        self.selects = labelled and rule.name != "last"
        embeds = all(not it.trains_head for name, it in made.items() if name != ranking.ERM) and made.keys() != {
            ranking.ERM
        }
        self.by_classes = bool(self.watch and unseen_classes(self.watch.whole)) and (rule.name == "g" or embeds)
        self.runs: list[Run] = []

    def contents(self) -> dict[str, str]:
        """Digests of the data and the models."""
        parts = [self.shop.lessons.samples, *([self.watch.whole.samples] if self.watch else [])]
        state = xxhash.xxh3_128()
        for samples in parts:
            for values in (samples.inputs.hashes, samples.targets.y, samples.split):
                state.update(np.ascontiguousarray(values).tobytes())
        return {"data": state.hexdigest(), "model": digest(self.network.content_digest())}

    def carry_out(self, work: Work) -> TrainReport:
        shop, watch = self.shop, self.watch
        for entry in {entry.method: entry for entry in self.entries}.values():
            self._loop(entry, work, 0)  # an objective that cannot work on these rows says so now, not after the others
        if watch and self.teachers:
            shop.extras = replace(shop.extras, teacher=train_inputs.taught(self.teachers[0], watch, self.engine))
        work.begin()
        start = self._start(self.entries[0].seed)
        self.runs = list(train_workers.runs(self, work))
        place = self._best_place()
        self.best, loop = self.runs[place], self._loop(self.entries[place], work, place)
        loop.run("")  # it is finished, so this only loads what it kept
        start = start if self.best.seed == self.entries[0].seed else self._start(self.best.seed)
        result = Result("train", "tasks" if self.by_classes else "samples", leading=True)
        if watch and self.compares:
            frozen = train_inputs.frozen_baseline(self.network, watch, self.engine, by_classes=self.by_classes)
            ranking.rank(watch.whole, self.runs, frozen, result, by_classes=self.by_classes)
        course.describe(self.best, watch, self.network.name, result)
        if watch:
            course.known_before(self.network, watch, result)
        return train_report.build(self, self._saved(loop), loop, start, result)

    def train(self, work: Work, place: int) -> Run:
        entry = self.entries[place]
        loop = self._loop(entry, work, place)
        title = f"Training with {entry.method}" + f", seed {entry.seed}" * self.compares
        run = Run(entry.method, entry.seed, loop.run(title))
        if self.watch and self.compares:
            network = self.shop.as_network(loop.student)
            run.final = checkpoints.snapshot(self.watch.in_full(network), network, run.history.kept)
            self._keep(work, entry, network, "kept")
        return run

    def _start(self, seed: int) -> dict[str, Any] | None:
        return self.watch.record(self.shop.as_network(self.shop.student(seed)), 0) if self.watch else None

    def _watch(self, samples: Samples, rule: Rule) -> Watch:
        require_labels(samples)
        options, screened = self.options, screen(samples)
        samples, used = screened.samples, self.network.used_rows(screened.samples)
        for teacher in self.teachers:
            teacher.attach(samples)
            used |= teacher.used_rows(samples)
        scores = self.compares or options["swad"] or options["patience"] is not None
        unseen = samples.targets.named(options["unseen"])
        division = selection.divided(samples, rule, unseen, used, options["seed"], scores=scores)
        return Watch(screened, division, rule, self.network.name, options)

    def _labelled_rows(self) -> Samples:
        assert self.watch
        return self.watch.whole.samples.take(train_inputs.training_rows(self.watch))

    def _unlabelled_rows(self, samples: Samples) -> Samples:
        if self.teachers or self.options["swad"] or self.options["patience"] or self.options["unseen"]:
            raise InputError("--teacher, --swad, --patience and --unseen need labels. Name their column with --label.")
        unreadable = unreadable_rows(samples)
        rows = np.flatnonzero(~unreadable & np.isin(samples.split, (TRAIN, UNKNOWN)))
        if len(rows) < 2:
            raise InputError(f"{samples.name} has no training rows. Add some, or drop the split column.")
        self.screened = Screened(samples.take(rows), samples, unreadable, np.zeros(len(samples), bool))
        return self.screened.samples

    def _loop(self, entry: Entry, work: Work, place: int) -> Loop:
        store = Store(work.state(place), resumable=work.out is not None)
        return self.shop.loop(
            entry.objective, entry.seed, partial(self._judge, work, entry), store, selects=self.selects
        )

    def _judge(self, work: Work, entry: Entry, network: TorchNetwork, step: int) -> Verdict:
        if step >= 0:
            self._keep(work, entry, network, f"step-{step}")
        if self.watch is None:
            return Verdict(math.nan)
        return Verdict(self.watch.score(network), self.watch.record(network, step) if step >= 0 else None)

    def _keep(self, work: Work, entry: Entry, network: TorchNetwork, name: str) -> None:
        if self.options["keep_all"]:
            path = work.checkpoint(f"{entry.method}-seed-{entry.seed}" if self.compares else None, name)
            write_tensors(path, network.session.module.state_dict(), {"format": "pt"})

    def _best_place(self) -> int:
        """The objective with the best mean by the selection rule, then its best seed. Test rows have no say."""
        scores = np.nan_to_num([run.history.score for run in self.runs], nan=-1e300)
        methods = np.array([run.method for run in self.runs])
        return max(range(len(scores)), key=lambda at: (scores[methods == methods[at]].mean(), scores[at]))

    def _saved(self, loop: Loop) -> TrainedNetwork:
        lessons, history, watch = self.shop.lessons, self.best.history, self.watch
        trained, choosing = identifying(lessons.samples, lessons.samples.everything), watch and watch.division.choosing
        chosen = identifying(choosing, choosing.everything) if choosing else trained[:0]
        for earlier in (self.network, *self.teachers):
            if isinstance(earlier, TrainedNetwork):
                trained, chosen = np.union1d(trained, earlier.record.trained), np.union1d(chosen, earlier.record.chosen)
        record = Record(
            lessons.task if watch else None,
            lessons.classes,
            lessons.samples.inputs.columns,
            f"from {self.network.name} with {self.best.method}, to step {history.kept:,}",
            None,
            trained,
            np.setdiff1d(chosen, trained),
        )
        spec = next(iter(resolve.named(self.options["model"]).values()), self.network.name)
        options = {**self.options, "layers": self.shop.layers}
        return saving.saved(self.network, self.shop.exported(loop.student), record, spec, lessons.samples, options)
