"""Scoring each domain as one that the model has not seen, beside the score to compare it with."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from outsample import progress
from outsample.data import facets, splits
from outsample.data.splits import TRAIN
from outsample.exhibits import Estimate
from outsample.learn.scoring import Scoring
from outsample.stats import contrasts
from outsample.stats.intervals import Spread
from outsample.stats.scores import Predictions
from outsample.study import Study

FEWEST_ROWS = 10
MOST_ROWS = 20_000  # that are fitted on, or scored, at a time
MOST_FOLDS = 8  # more domains than this are left out several at a time


class Domains:
    """Some rows by domain. Arrays, and the indices that methods take, are positions in `rows`."""

    def __init__(self, study: Study, rows: np.ndarray) -> None:
        facet = facets.domains(study.samples, rows)
        self.study, self.rows, self.codes, self.names = study, rows, facet.codes, facet.levels
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))
        self.scored = [code for code in np.argsort(-counts, kind="stable").tolist() if counts[code] >= FEWEST_ROWS]
        self.y, self.units = study.samples.targets.y[rows], study.samples.units.take(rows)
        # Groups that are no finer than the domains say nothing of the rows within one.
        if self.units.group is not None and len(np.unique(self.units.group)) <= len(self.names):
            pairs = np.unique(self.units.group * (len(self.names) + 1) + self.codes)
            self.units = replace(self.units, group=None) if len(pairs) == len(np.unique(self.codes)) else self.units

    def of(self, code: int, mask: np.ndarray | bool = True) -> np.ndarray:
        return self.study.sample(np.flatnonzero((self.codes == code) & mask), MOST_ROWS)

    def score(self, kept: np.ndarray, predictions: Predictions) -> Estimate:
        return self.study.scorer.estimate(self.y[kept], predictions, self.units.take(kept))

    def excess(self, code: int, kept: np.ndarray, said: np.ndarray) -> Spread:
        """Of one domain's errors over those of like rows: it may score lower only for holding the harder classes."""
        task, y = self.study.scorer.task, self.y[kept]
        errors, kinds = contrasts.row_errors(task, y, said), contrasts.kinds(task, y, said)
        return contrasts.excess(errors, self.codes[kept] == code, kinds, self.units.take(kept))


class Halves:
    """Of each domain, rows to fit on and rows to score, which share no group or copy. The latter are the later."""

    def __init__(self, domains: Domains) -> None:
        samples, units = domains.study.samples, domains.units
        copies = samples.inputs.copy_keys()[domains.rows]
        self.clusters = copies if units.group is None else splits.linked([copies, units.group])
        strata = pd.factorize(samples.targets.strata()[domains.rows] * (len(domains.names) + 1) + domains.codes)[0]
        self.dealt = splits.deal(strata, self.clusters, [1, 1], domains.study.seed) == 0
        self.first, self.second = self.dealt.copy(), ~self.dealt
        if units.time is None:
            return
        alone = np.bincount(cluster := pd.factorize(self.clusters)[0])[cluster] == 1
        for code in domains.scored:
            mine = domains.codes == code
            if (late := splits.stretches(units.time[mine], [1, 1]) == 1).any():
                self.first[mine] = ~late & (self.dealt | alone)[mine]
                self.second[mine] = late & (~self.dealt | alone)[mine]


@dataclass(frozen=True)
class HeldOut:
    name: str
    count: int
    score: Estimate
    inside: Estimate  # the score to compare with
    gap: Spread  # how much better that one is, on the metric's scale
    excess: Spread  # of error, over like rows of the other domains
    alarming: bool = True  # whether the gap can be put down to the domain being new


def left_out(scoring: Scoring, domains: Domains, halves: Halves) -> list[HeldOut]:
    """Each domain under a fit that never saw it, and its second half under a fit of equal size that saw its first."""
    study, view, learner, rows = domains.study, scoring.view, scoring.learner, domains.rows
    assert learner
    folds, found = [domains.scored[start::MOST_FOLDS] for start in range(min(MOST_FOLDS, len(domains.scored)))], []
    said, sizes = np.zeros_like(domains.y), np.zeros(len(rows), int)
    view.compute(rows)
    with progress.task(f"Leaving domains out of {view.model.name}", len(folds)) as advance:
        for codes in folds:
            held = np.isin(domains.codes, codes)
            others = ~held & (domains.codes >= 0)
            train = others & ~np.isin(halves.clusters, halves.clusters[held])
            if train.sum() < others.sum() / 3:  # the same groups recur in every domain, so they are divided
                train, held = others & halves.dealt, held & ~halves.dealt
            size = min(int(train.sum()), MOST_ROWS)
            if not size:
                continue
            stranger = learner.fit(view, rows[study.sample(np.flatnonzero(train), size)])
            wider = train | (np.isin(domains.codes, codes) & halves.first)
            native = learner.fit(view, rows[study.sample(np.flatnonzero(wider), size)])
            for code in codes:
                if len(kept := domains.of(code, held)) < FEWEST_ROWS:
                    continue
                predictions, paired = stranger.predict(view, rows[kept]), np.flatnonzero(halves.second[kept])
                inside, gap = Estimate(math.nan), Spread(math.nan)
                if len(paired) and (halves.first & (domains.codes == code)).any():
                    late, units = kept[paired], domains.units.take(kept[paired])
                    known = native.predict(view, rows[late])
                    inside = domains.score(late, known)
                    gap = study.scorer.advantage(domains.y[late], known, predictions.take(paired), units)
                    # Two fits also differ by the luck of their training rows (Nadeau and Bengio, 2003).
                    gap = replace(gap, error=gap.error * math.sqrt(1 + len(late) / size))
                said[kept], sizes[kept] = predictions.predicted, size
                found.append((code, len(kept), domains.score(kept, predictions), inside, gap))
            advance(1)
    # A domain so large that little is left to fit on would trail the others for that reason alone.
    pooled = np.flatnonzero(sizes > sizes.max() / 2)
    return [
        HeldOut(domains.names[code], count, score, inside, gap, domains.excess(code, pooled, said[pooled]))
        for code, count, score, inside, gap in found
    ]


def as_it_is(scoring: Scoring, domains: Domains) -> list[HeldOut]:
    """Each domain against the other domains that the model was trained on, or against all others if that is unknown."""
    study, scorer, y, predictions = domains.study, domains.study.scorer, domains.y, scoring.predictions
    assert study.samples.domain is not None
    trained = np.isin(study.samples.domain[domains.rows], study.samples.domain[study.samples.rows(TRAIN)])
    found = []
    for code in domains.scored:
        kept, others = domains.of(code), domains.codes != code
        rest = study.sample(np.flatnonzero(others & trained if (others & trained).any() else others), MOST_ROWS)
        mine, theirs = (
            scorer.spread(y[part], predictions.take(part), domains.units.take(part)) for part in (kept, rest)
        )
        both = np.concatenate([kept, rest])
        like = domains.excess(code, both, predictions.predicted[both])
        score, inside = (domains.score(part, predictions.take(part)) for part in (kept, rest))
        gap = theirs - mine if scorer.sign > 0 else mine - theirs
        alarming = like.above(0, study.alpha) and not trained[kept].any()
        found.append(HeldOut(domains.names[code], len(kept), score, inside, gap, like, alarming))
    return found
