"""What the runs of one command share: the starting network with its new head, and the training rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from outsample.data.columns import names_in
from outsample.data.samples import Samples
from outsample.engine import precision
from outsample.errors import InputError, unknown
from outsample.learn import heads, objectives, remedies
from outsample.learn.objectives.regimen import Regimen
from outsample.learn.training.lessons import Changed, Lessons
from outsample.learn.training.loop import Loop, Verdict, seed_all
from outsample.learn.training.settings import Settings
from outsample.learn.training.store import Store
from outsample.learn.training.trainee import Student
from outsample.models.networks.adapter import TorchNetwork
from outsample.models.networks.plan import OUTPUT, POOLED, STEM, Tap
from outsample.models.trained import heads as new_heads
from outsample.models.trained.adapter import around

LARGEST = 1e15  # of a feature or a logit; the squares of larger ones overflow

# From a network and the step that it is at, or -1 where only its score is wanted, to how good it is.
Judge = Callable[[TorchNetwork, int], Verdict]


@dataclass(frozen=True)
class Extras:
    """What remedies need of each training row."""

    teacher: np.ndarray | None = None  # its logits for every class of the data, or its values
    auxiliary: np.ndarray | None = None


class Workshop:
    def __init__(
        self,
        network: TorchNetwork,
        training: Samples,
        options: Mapping[str, Any],
        settings: Settings,
        *,
        labelled: bool = True,
    ) -> None:
        self.network, self.options, self.settings, self.labelled = network, options, settings, labelled
        self.lessons, self.extras = Lessons(training, network, labelled=labelled), Extras()
        if next(network.session.module.parameters(), None) is None:
            raise InputError(f"{network.name} has no weights to train. For a head on fixed features, use fit.")
        seed_all(options["seed"])
        if labelled:
            self.module, self._prefix = new_heads.with_head(network, self.lessons.task, self.lessons.classes)
        else:
            self.module, self._prefix = new_heads.headless(network.session.module), ""
        self.layers = [self._renamed(name) for name in names_in(options["layers"])]
        self._usual = self._attached(self.module, [])
        self._cut = self._cut_at(options["freeze"])
        self._start = self._starting_head()
        worthwhile = network.prefers_bfloat16 and precision.repays(network.card, settings.steps * settings.batch_size)
        self.mixed = options["precision"] == "bfloat16" or (options["precision"] == "auto" and worthwhile)

    def student(self, seed: int) -> Student:
        """A new head is drawn by the run's seed, or the spread over seeds would leave out the luck of that draw."""
        seed_all(seed)
        tap, example = new_heads.embedding_of(self._usual), self.lessons.example
        student = Student(self.module, tap, tap.module if self.labelled else None, example, mixed=self.mixed)
        if self._start:
            student.take_outputs(*self._start)
        if self._cut:
            student.freeze(self._cut, example)
        if not self.network.plan.length:
            student.in_pieces(self.network.card.size["multiply_adds"])
        return student

    def regimen(self, objective: Any) -> Regimen:
        options, lessons, teacher = self.options, self.lessons, self.extras.teacher
        if teacher is not None:
            regression = lessons.task == "regression"
            teacher = (teacher - lessons.centre) / lessons.scale if regression else teacher[:, lessons.codes]
        own = callable(options["augment"])
        made = remedies.make(
            **{name: options[name] for name in ("weight_decay", "dropout", "adversarial", "patience", "swad", "prune")},
            augment=[] if own else names_in(options["augment"]),
            auxiliary=self.extras.auxiliary,
            teacher=teacher,
        )
        return Regimen(objectives.make(objective), [Changed(options["augment"])] * own + made)

    def loop(self, objective: Any, seed: int, judge: Judge, store: Store, *, selects: bool) -> Loop:
        student, regimen = self.student(seed), self.regimen(objective)
        probes = self.labelled and not regimen.objective.trains_head
        if not regimen.objective.trains_head and not any(weight.requires_grad for weight in student.body.parameters()):
            raise InputError(
                f"--freeze {self.options['freeze']} leaves {regimen.objective.name} nothing to train. "
                "Name an earlier layer."
            )
        job = self.lessons.job(student, regimen, self.settings, seed)
        evaluate = partial(self._evaluate, student, judge, seed if probes else None)
        return Loop(regimen, job, self.settings, evaluate, store, selects=selects)

    def exported(self, student: Student) -> nn.Module:
        return student.exported(self.lessons.centre, self.lessons.scale)

    def as_network(self, student: Student) -> TorchNetwork:
        return self._attached(self.exported(student), self.layers)

    def _evaluate(self, student: Student, judge: Judge, probe_seed: int | None, step: int) -> Verdict | None:
        if probe_seed is not None:
            self.lessons.fit_head(student, probe_seed)
        with torch.no_grad():
            features = student.train(False)(self.lessons.given(student, np.arange(min(len(self.lessons.y), 4))))
            if not all(values.abs().max() < LARGEST for values in (features, student.head(features))):
                return None
        try:
            return judge(self.as_network(student), step)
        except InputError as error:
            if "NaN" not in str(error):  # on rows that gave none at the start
                raise
            return None

    def _attached(self, module: nn.Module, layers: Sequence[str]) -> TorchNetwork:
        network = around(self.network, module, self.lessons.classes, layers)
        network.attach(self.lessons.samples)
        return network

    def _renamed(self, name: str) -> str:
        """Layers go by their names in the network as it came."""
        return name if name in (STEM, POOLED, OUTPUT, "last") or name.startswith(self._prefix) else self._prefix + name

    def _cut_at(self, name: str | None) -> Tap | None:
        if name is None:
            return None
        name = POOLED if name in ("all", "last") else name
        known = self._usual.plan.taps[: len(self._usual.card.layers)]
        if found := [tap for tap in known if fnmatchcase(tap.name, self._renamed(name))]:
            return found[-1]
        try:
            return self._attached(self.module, [self._renamed(name)]).plan.taps[0]
        except InputError:
            raise unknown("layer to freeze up to called", name, self.network.card.layers) from None

    def _starting_head(self) -> tuple[torch.Tensor, torch.Tensor] | None:
        """The network's own, where it has an output for every class; else a new one is drawn."""
        head, lessons = self.network.card.head, self.lessons
        if not head or not self.labelled or lessons.task == "regression" or self._prefix:
            return None
        found = heads.match(self.network, lessons.samples, None, None) if head.names else None
        codes = found.codes if found else lessons.codes  # outputs with no names are taken to be in order
        layer = self.network.session.module.get_submodule(new_heads.embedding_of(self.network).module)
        if len(codes) != head.width or not np.isin(lessons.codes, codes).all():
            return None
        rows = [int(np.argmax(codes == code)) for code in lessons.codes]
        weight, bias = getattr(layer, "weight", None), getattr(layer, "bias", None)
        return None if weight is None or bias is None else (weight[rows], bias[rows])
