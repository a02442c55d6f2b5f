"""One row's attributions by each method, and what deleting its parts in each method's order does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from outsample import threads
from outsample.cache import digest
from outsample.data.parts.base import Attribution, Parts
from outsample.levels.explained.subject import Row, Subject
from outsample.models.aims import BY_GRADIENT
from outsample.models.attacks import NoGradient
from outsample.stats.scores import Predictions
from outsample.stats.shapley import shapley

if TYPE_CHECKING:
    from outsample.models.networks.attributions import Gradients

SHAPLEY, RANDOM = "shapley", "random"
METHODS = (*BY_GRADIENT, SHAPLEY)
SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)  # of the parts, deleted
RANDOM_ORDERS = 5
_CELLS = 4_000_000  # of parts, in the versions that are held at once


@dataclass(frozen=True)
class Attributed:
    row: Row
    parts: Parts
    found: dict[str, list[Attribution]]  # by method, then for each of the row's targets
    falls: dict[str, np.ndarray]  # by method, in the support for what was predicted, at each share deleted


class Attributor:
    def __init__(self, subject: Subject, methods: Sequence[str]) -> None:
        self.subject, self.methods = subject, list(methods)
        self.refused: dict[str, str] = {}  # the methods that the network turned out not to allow, and why
        self._gradients: dict[object, Gradients] = {}
        self.coalitions: int = subject.study.options["coalitions"] or subject.kind.coalitions

    def by_gradient(self, row: Row, parts: Parts) -> dict[str, list[Attribution]]:
        found = {}
        for method in self.methods:
            if method != SHAPLEY and method not in self.refused:
                try:
                    found[method] = self._by_gradient(method, row, parts)
                except NoGradient as why:
                    self.refused[method] = f"{self.subject.model.name} does not allow it: {why}."
        return found

    def completed(self, row: Row, parts: Parts, found: dict[str, list[Attribution]]) -> Attributed:
        model, codes = self.subject.explained(row.fold), [target.code for target in row.targets]
        # Seeded by the row, so that it is explained alike whichever others are.
        seed = self.subject.study.seed, int(digest(row.id)[:8], 16)
        if SHAPLEY in self.methods:
            game = self._game(row, parts, lambda said: model.worth(said, codes))
            values = shapley(game, len(parts), self.coalitions, np.random.default_rng([*seed, 0]))
            found = found | {SHAPLEY: [Attribution(column) for column in values.T]}
        return Attributed(row, parts, found, self._falls(row, parts, found, np.random.default_rng([*seed, 1])))

    def _by_gradient(self, method: str, row: Row, parts: Parts) -> list[Attribution]:
        from outsample.models.networks.attributions import Gradients

        inputs, each = self.subject.samples.inputs, []
        for network, aim in self.subject.explained(row.fold).aims(row.position, [t.code for t in row.targets]):
            if network not in self._gradients:
                self._gradients[network] = Gradients(
                    network, inputs.decode(next(inputs.read(np.array([row.position]))))
                )
            prepare = self.subject.preparers[network]
            values = self._gradients[network].attribute(method, *parts.ends(prepare), aim)
            each.append([parts.gathered(one, prepare) for one in values])
        return [Attribution.total(several) for several in zip(*each, strict=True)]

    def _game(
        self, row: Row, parts: Parts, measure: Callable[[Predictions], np.ndarray]
    ) -> Callable[[np.ndarray], np.ndarray]:
        model = self.subject.explained(row.fold)

        def game(kept: np.ndarray) -> np.ndarray:
            distinct, place = np.unique(kept, axis=0, return_inverse=True)
            chunks = threads.chunks(distinct, max(_CELLS // (parts.copies * max(len(parts), 100)), 1))
            found = np.vstack([measure(model.predict(parts.versions(np.array(chunk)))) for chunk in chunks])
            return found.reshape(len(distinct), parts.copies, -1).mean(axis=1)[place]

        return game

    def _falls(
        self, row: Row, parts: Parts, found: dict[str, list[Attribution]], rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        model = self.subject.explained(row.fold)
        game = self._game(row, parts, lambda said: model.support(said, [row.targets[0].code]))
        sign = 1.0 if row.held else -1.0
        if model.task == "regression":  # what is to be explained is how far the value lies from the usual one
            whole, blank = game(np.array([[True], [False]]).repeat(len(parts), axis=1))[:, 0]
            sign = 1.0 if whole >= blank else -1.0
        chance = rng.random((RANDOM_ORDERS, len(parts)))
        orders = [np.lexsort((chance[0], -sign * by_target[0].values)) for by_target in found.values()]
        ranks = np.argsort([*orders, *chance.argsort(axis=1)], axis=1)
        kept = ranks[:, None] >= np.ceil(np.array(SHARES) * len(parts) - 1e-9)[:, None]
        support = game(np.vstack([np.ones(len(parts), bool), kept.reshape(-1, len(parts))]))[:, 0]
        falls = sign * (support[0] - support[1:].reshape(len(ranks), len(SHARES)))
        return dict(zip(found, falls, strict=False)) | {RANDOM: falls[len(found) :].mean(axis=0)}
