"""Plain fine-tuning on one stage after another, never going back: the baseline that `ewc` and `si` improve on."""

import numpy as np
import torch
from torch import Tensor, nn

from outsample.errors import InputError
from outsample.learn.objectives import draws
from outsample.learn.objectives.base import Batch, Job, Objective, Shadow

SAMPLE = 200  # rows of a stage, on which forgetting is measured


class Staged(Objective):
    """The domains, or else the classes, are dealt in their order into stages, which share the steps equally."""

    name = "staged"
    row_mean = True
    learnt: Tensor  # how well each stage was known when it ended

    def __init__(self, over: str = "auto", stages: int | None = None) -> None:
        super().__init__()
        self.over = self.among("over", over, "auto", "classes", "domains")
        self.asked = None if stages is None else self.within("stages", stages, 2)

    def start(self, job: Job) -> None:
        self.needs_domains = job.has_domains if self.over == "auto" else self.over == "domains"
        self.needs_classes = not self.needs_domains
        super().start(job)
        codes = job.domains if job.domains is not None and self.needs_domains else job.y
        known, self.unit = np.unique(codes), "domains" if self.needs_domains else "classes"
        most = len(known) if self.needs_domains else len(known) // 2  # one class alone teaches nothing
        count = self.asked or max(min(most, 5), 2)
        if count > most:
            raise InputError(
                f"The objective {self.name} cannot make {count} stages from {len(known)} {self.unit}: a stage takes a "
                "domain, or two classes. Ask for fewer stages, name a column with --domain, or use erm."
            )
        if count > job.steps:
            raise InputError(f"The objective {self.name} has {count} stages. Pass --steps {count} or more.")
        self.members = np.array_split(known, count)
        self.pools = [np.flatnonzero(np.isin(codes, members)) for members in self.members]
        self.register_buffer("learnt", torch.zeros(count))

    def stage(self, step: int) -> int:
        return step * len(self.pools) // self.job.steps

    def settled(self) -> int:
        return self.job.steps

    def rows(self, step: int) -> np.ndarray:
        pool = self.pools[self.stage(step)]
        return pool[draws.shuffled(len(pool), self.job.batch_size, self.job.seed, step, self.stage(step))]

    def logits(self, batch: Batch) -> Tensor:
        """Classes of other stages take no part, or each stage would teach that the earlier ones never occur."""
        if self.needs_domains:
            return batch.logits
        absent = ~np.isin(np.arange(self.job.outputs), self.members[self.stage(batch.step)])
        return batch.logits.masked_fill(torch.as_tensor(absent, device=batch.y.device), -1e4)

    def loss(self, batch: Batch) -> Tensor:
        # Running statistics would follow the newest stage, and no penalty on the weights could stop them.
        if self.stage(batch.step):
            for module in batch.network.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.eval()
        return batch.losses(self.logits(batch)).mean()

    def after_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        if self.stage(step) < self.stage(step + 1) < len(self.pools):
            self.learnt[self.stage(step)] = self._known(self.stage(step))
            self.end_stage(step)

    def end_stage(self, step: int) -> None:
        """A stage has ended with this step, and another follows."""

    @torch.no_grad()
    def _known(self, stage: int) -> float:
        """The accuracy, or else the loss, on the same few of a stage's training rows whenever it is asked."""
        job, step = self.job, -(-stage * self.job.steps // len(self.pools))
        rows = job.random(stage, 4).permutation(self.pools[stage])[:SAMPLE]
        job.network.eval()
        batches = (job.load(part, step) for part in np.array_split(rows, -(-len(rows) // job.batch_size)))
        each = [self.logits(it).argmax(1) == it.y if job.task == "classification" else it.losses() for it in batches]
        return float(torch.cat(each).float().mean())

    def facts(self) -> list[tuple[str, str]]:
        sizes = ", ".join(str(len(members)) for members in self.members)
        then, now = self.learnt[:-1].mean(), np.mean([self._known(stage) for stage in range(len(self.pools) - 1)])
        measure = "accuracy" if self.job.task == "classification" else "loss"
        return [
            ("Stages", f"{len(self.members)}, of {sizes} {self.unit} in turn"),
            ("Forgetting", f"{measure} on earlier stages' training rows: {then:.3f} as each ended, {now:.3f} at last"),
        ]


class Anchored(Staged):
    """Adds weight / 2 × Σ importance × (now − anchor)², where the anchor is the end of the last stage."""

    def __init__(self, weight: float, over: str, stages: int | None) -> None:
        super().__init__(over, stages)
        self.weight = weight

    def start(self, job: Job) -> None:
        super().start(job)
        self.trained = list(job.weights().values())
        self.anchor, self.importance = Shadow(self.trained, copy=True), Shadow(self.trained)

    def importances(self, step: int) -> list[Tensor]:
        """How much each weight mattered to the stage that ends with this step."""
        raise NotImplementedError

    @torch.no_grad()
    def before_step(self, step: int, optimizer: torch.optim.Optimizer) -> None:
        # The penalty's gradient is known, so autograd is spared a graph as large as the network.
        if self.stage(step):
            for now, anchor, importance in zip(self.trained, self.anchor, self.importance, strict=True):
                if now.grad is not None:
                    now.grad.addcmul_(importance, now - anchor, value=self.weight)

    def end_stage(self, step: int) -> None:
        for total, part in zip(self.importance, self.importances(step), strict=True):
            total += part
        self.anchor.set(self.trained)
