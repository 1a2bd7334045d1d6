"""Finding the crosses that would lower the cross-validated loss."""

import heapq
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._glm import one_hot, run_all, stop_if_cancelled
from .._kernels import crosses as kernel
from .folds import Folds, Residuals
from .sample import Members, Sample
from .terms import N_FOLDS, Design, Singles, Term, pairs_by_fold

_MAX_MEMBERS = 4
_PENALTIES = np.geomspace(0.5, 1000, N_FOLDS, dtype=np.float32)
# In one round: the crosses judged and added, and the parents scanned for the first time and again.
_JUDGED, _ADDED, _NEW_PARENTS, _OLD_PARENTS = 32, 8, 32, 6
# The share of false finds allowed, before any cross has been found and after.
_FALSE_SHARES = 0.01, 0.05
# A cross with under this share of the best one's gain waits until the model has settled.
_MIN_SHARE = 0.02
_MEAN_LIST, _LONGEST_LIST = 10, 100


class Partners:
    """Transforms side by side, so that one pass scores a term's cross with each of them."""

    def __init__(self, designs: list[Design]) -> None:
        self._matrix = one_hot([design.codes for design in designs])
        sizes = [design.codes.size for design in designs]
        self._ends = np.cumsum([0, *sizes])
        self._transforms = np.arange(len(designs), dtype=np.int32).repeat(sizes)

    def gains(
        self, parent: Design, count: int, residuals: Residuals, nat: float
    ) -> tuple[Singles, Singles]:
        """The gain in nats of a cross with each of the first `count`, and its best penalty."""
        stop_if_cancelled()
        width = self._ends[count]
        scores = np.zeros((2 * count, N_FOLDS), np.float32)
        work = pairs_by_fold(width + 1), np.zeros((3, width + 1), np.int32)
        penalties, transforms = _PENALTIES * np.float32(nat), self._transforms[:width]
        kernel.score(
            parent.groups, self._matrix, transforms, *residuals, penalties[None], scores, *work
        )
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
        found = self._scan(nat)
        least = self._find_min_gain(found)
        queue, added = found[:_JUDGED], 0
        while queue and added < _ADDED and -queue[0].loss >= least:
            best = heapq.heappop(queue)
            parent, transform = self._designs[best.parent], self._designs[best.transform]
            (gain,), (penalty,) = Partners([transform]).gains(parent, 1, self._residuals, nat)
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

    def _scan(self, nat: float) -> list[Candidate]:
        """The crosses of the newest parents, and of those that last had the best ones, in order."""
        parents = heapq.nlargest(_OLD_PARENTS, self._best_gains, self._best_gains.__getitem__)
        parents += self._unscanned[-_NEW_PARENTS:]
        del self._unscanned[-_NEW_PARENTS:]

        def scan(parent: Members) -> Singles:
            count = self._order.index(parent) if len(parent) == 1 else len(self._order)
            return self._partners.gains(self._designs[parent], count, self._residuals, nat)[0]

        found = {}
        for parent, gains in zip(parents, run_all(scan, parents, self._threads), strict=True):
            self._best_gains[parent] = 0
            for transform, gain in zip(self._order, gains.tolist(), strict=False):
                members = tuple(sorted(parent + transform))
                if members not in self._taken and self._may_cross(parent, transform[0]):
                    found[members] = Candidate(-gain, members, parent, transform)
                    self._best_gains[parent] = max(self._best_gains[parent], gain)
        return sorted(found.values())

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
