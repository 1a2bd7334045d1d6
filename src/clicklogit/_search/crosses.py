"""Finding the crosses that would lower the cross-validated loss."""

import heapq
import math
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._glm import one_hot, run_all, stop_if_cancelled
from .._kernels import crosses as kernel
from .folds import Folds, Residuals
from .sample import Members, Sample
from .terms import N_FOLDS, Design, Groups, Singles, Term, pairs_by_fold

_MAX_MEMBERS = 4
_PENALTIES = np.geomspace(0.5, 1000, N_FOLDS, dtype=np.float32)
# In one round: the crosses judged and added, and the parents scanned for the first time and again.
_JUDGED, _ADDED, _NEW_PARENTS, _OLD_PARENTS = 32, 8, 32, 6
# The share of false finds allowed, before any cross has been found and after.
_FALSE_SHARES = 0.01, 0.05
# A cross with under this share of the best one's gain waits until the model has settled.
_MIN_SHARE = 0.02
# A screen takes rows with about so many nats of loss, in runs, and keeps so many candidates.
_SCREEN_NATS, _SCREEN_RUN, _SURVIVORS = 10_000, 256, 64
_MEAN_LIST, _LONGEST_LIST = 10, 100


class Partners:
    """Transforms side by side, so that one pass scores a term's cross with each of them."""

    def __init__(self, designs: list[Design]) -> None:
        self._matrix = one_hot([design.codes for design in designs])
        sizes = [design.codes.size for design in designs]
        self._ends = np.cumsum([0, *sizes])
        self._transforms = np.arange(len(designs), dtype=np.int32).repeat(sizes)

    def gains(
        self, parent: Groups, count: int, residuals: Residuals, nat: float
    ) -> tuple[Singles, Singles]:
        """The gain in nats of a cross with each of the first `count`, and its best penalty."""
        stop_if_cancelled()
        width = self._ends[count]
        scores = np.zeros((2 * count, N_FOLDS), np.float32)
        work = pairs_by_fold(width + 1), np.zeros((3, width + 1), np.int32)
        penalties, transforms = _PENALTIES * np.float32(nat), self._transforms[:width]
        kernel.score(parent, self._matrix, transforms, *residuals, penalties[None], scores, *work)
        gains = (scores[0::2] - scores[1::2] / 2) / nat
        return gains.max(axis=1), penalties[gains.argmax(axis=1)]


class Candidate(NamedTuple):
    """The best sorts first."""

    loss: float
    members: Members
    parent: Members
    transform: Members


class Crosses:
    """Grows `folds` by crosses of a transform or an earlier cross with one more transform."""

    def __init__(
        self,
        sample: Sample,
        folds: Folds,
        savings: Mapping[Members, float],
        threads: int,
    ) -> None:
        self._sample, self._folds, self._threads = sample, folds, threads
        self._designs: dict[Members, Design] = {
            (j,): design for j, design in enumerate(folds.cases.designs) if _may_be_crossed(design)
        }
        # A transform is scanned with those before it, so the useful ones meet all the others.
        self._order = sorted(self._designs, key=lambda members: savings.get(members, 0))
        self._unscanned = self._order[1:]
        self._best_gains: dict[Members, float] = {}
        if self._unscanned:
            self._partners = Partners([self._designs[members] for members in self._order])
            for members, term in folds.terms.items():
                if 1 < len(members) < _MAX_MEMBERS and _may_be_crossed(term.design):
                    self._designs[members] = term.design
                    self._unscanned.append(members)
            self._unscanned.sort(key=lambda members: savings.get(members, 0))
        self._residuals = pairs_by_fold(folds.n_rows), np.zeros(folds.n_rows, np.float32)
        self._taken = set(folds.terms)
        self._found_any = False

    def add(self) -> int:
        """Add the best few crosses, each judged after the ones before it. Return how many."""
        folds, nat = self._folds, self._folds.dispersion()
        folds.residuals(self._residuals)
        parents = self._take_parents()
        if not self._found_any and self._screen_finds_nothing(parents, nat):
            return 0
        found = self._scan(parents, nat)
        least = self._find_min_gain(found)
        queue, added = found[:_JUDGED], 0
        while queue and added < _ADDED and -queue[0].loss >= least:
            best = heapq.heappop(queue)
            parent, transform = self._designs[best.parent], self._designs[best.transform]
            partner = Partners([transform])
            (gain,), (penalty,) = partner.gains(parent.groups, 1, self._residuals, nat)
            if gain < least or (queue and gain < -0.8 * queue[0].loss):
                heapq.heappush(queue, best._replace(loss=-gain))
                continue
            design = Design(parent.codes.crossed(transform.codes))
            term = folds.terms[best.members] = Term(design, float(penalty))
            folds.fit(term)
            folds.fit(term)
            folds.residuals(self._residuals)
            self._taken.add(best.members)
            if len(best.members) < _MAX_MEMBERS and _may_be_crossed(design):
                self._designs[best.members] = design
                self._unscanned.append(best.members)
            added, self._found_any = added + 1, True
        return added

    def _take_parents(self) -> list[Members]:
        """The newest ones, and those that last had the best crosses."""
        parents = heapq.nlargest(_OLD_PARENTS, self._best_gains, self._best_gains.__getitem__)
        parents += self._unscanned[-_NEW_PARENTS:]
        del self._unscanned[-_NEW_PARENTS:]
        return parents

    def _screen_finds_nothing(self, parents: list[Members], nat: float) -> bool:
        """Whether the candidates that do best on a few of the rows all fail on the whole sample.

        A screen only spares the scan of a large log without crosses. Where it chose among real
        ones, drift made it miss the best: flights in order lost 1%.
        """
        stride = int(self._folds.loss() / nat / _SCREEN_NATS)
        # With fewer rows or candidates, it would save little of the scan's time.
        if stride < 4 or len(parents) * len(self._order) < 8 * _SURVIVORS:
            return False
        found = self._scan(parents, nat, stride)
        survivors = sorted(self._rescore(found[:_SURVIVORS], nat))
        others = [candidate._replace(loss=0) for candidate in found[_SURVIVORS:]]
        return self._find_min_gain(survivors + others) == math.inf

    def _scan(self, parents: list[Members], nat: float, stride: int = 1) -> list[Candidate]:
        """The parents' crosses, best first, as one in `stride` of the rows scores them."""

        def scan(parent: Members) -> Singles:
            count = self._order.index(parent) if len(parent) == 1 else len(self._order)
            groups = _thin_groups(self._designs[parent].groups, stride)
            return self._partners.gains(groups, count, self._residuals, nat)[0]

        found = {}
        for parent, gains in zip(parents, run_all(scan, parents, self._threads), strict=True):
            self._best_gains[parent] = 0
            for transform, gain in zip(self._order, gains.tolist(), strict=False):
                members = tuple(sorted(parent + transform))
                if members not in self._taken and self._may_cross(parent, transform[0]):
                    found[members] = Candidate(-gain, members, parent, transform)
                    self._best_gains[parent] = max(self._best_gains[parent], gain)
        return sorted(found.values())

    def _rescore(self, candidates: list[Candidate], nat: float) -> list[Candidate]:
        """The same candidates, with their gains on all the rows. A parent takes one pass."""
        by_parent: dict[Members, list[Candidate]] = {}
        for candidate in candidates:
            by_parent.setdefault(candidate.parent, []).append(candidate)

        def score(parent: Members) -> list[Candidate]:
            siblings = by_parent[parent]
            partners = Partners([self._designs[candidate.transform] for candidate in siblings])
            groups = self._designs[parent].groups
            gains, _ = partners.gains(groups, len(siblings), self._residuals, nat)
            scored = zip(siblings, gains.tolist(), strict=True)
            return [candidate._replace(loss=-gain) for candidate, gain in scored]

        return list(chain.from_iterable(run_all(score, by_parent, self._threads)))

    def _may_cross(self, parent: Members, transform: int) -> bool:
        columns, clock = self._sample.columns, self._sample.clock
        return all(
            j != transform and (columns[j] != columns[transform] or {j, transform} <= clock)
            for j in parent
        )

    def _find_min_gain(self, found: list[Candidate]) -> float:
        """The bar of Benjamini and Hochberg (1995), which is lower where many crosses are real.

        By chance alone a gain is about `z^2 - 1` for a standard normal `z`, times the share of the
        held-out squared error that is left in the fitted rows.
        """
        fitted = self._residuals[0][:, :N_FOLDS]
        error = float(np.einsum("ik,ik->i", fitted, fitted).sum()) / (N_FOLDS - 1)
        left = min((error + 1e-9) / (self._folds.squared_error() + 1e-9), 1)
        gains = np.array([max(-candidate.loss, 0) for candidate in found])
        by_chance = len(gains) * np.array(
            [math.erfc(z) / 2 for z in np.sqrt((gains / left + 1) / 2)]
        )
        real = gains[by_chance <= _FALSE_SHARES[self._found_any] * np.arange(1, len(gains) + 1)]
        return max(0.999 * real[-1], _MIN_SHARE * real[0]) if len(real) else math.inf


def _may_be_crossed(design: Design) -> bool:
    """Long lists are not, since a cross multiplies their lengths."""
    if design.codes.indptr is None:
        return design.values is None
    lengths = np.diff(design.codes.indptr)
    return bool(0 < lengths.mean() <= _MEAN_LIST and lengths.max() <= _LONGEST_LIST)


def _thin_groups(groups: Groups, stride: int) -> Groups:
    """One in `stride` runs of the grouped rows, so that a rare value keeps all its rows or none."""
    if stride == 1:
        return groups
    starts, rows = groups
    period = stride * _SCREEN_RUN
    thinned = starts // period * _SCREEN_RUN + np.minimum(starts % period, _SCREEN_RUN)
    kept = np.arange(thinned[-1])
    return thinned, rows[kept // _SCREEN_RUN * period + kept % _SCREEN_RUN]
