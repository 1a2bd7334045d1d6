"""Finding the crosses that would lower the cross-validated loss."""

import heapq
import math
from collections.abc import Mapping

import numpy as np

from .._core.codes import one_hot
from .._core.threads import run_all
from .._kernels import crosses as kernel
from .folds import Folds
from .sample import MAX_MEMBERS, Members, Sample, Singles
from .terms import N_FOLDS, Design, Term

_PENALTIES = np.geomspace(0.5, 1000, N_FOLDS, dtype=np.float32)
_TAKEN, _PARENTS = 8, 6
_THR = 2


class Partners:
    """Readings side by side, so that one pass scores a term's cross with each of them."""

    def __init__(self, designs: list[Design]) -> None:
        self._matrix = one_hot([design.codes for design in designs])
        sizes = [design.codes.size for design in designs]
        self._ends = np.cumsum([0, *sizes])
        self._readings = np.arange(len(designs), dtype=np.int32).repeat(sizes)

    def gains(
        self, parent: Design, count: int, by_row: Singles, unit: float
    ) -> tuple[Singles, Singles]:
        """The gain in nats of a cross with each of the first `count`, and its best penalty."""
        width = self._ends[count]
        scores = np.zeros((2 * count, N_FOLDS), np.float32)
        slots, cells = np.zeros(width, np.int32), np.empty((width, kernel.SUMS_SIZE), np.float32)
        penalties, readings = _PENALTIES * np.float32(unit), self._readings[:width]
        kernel.score(
            *parent.groups, self._matrix, readings, by_row, penalties[None], scores, slots, cells
        )
        gains = (scores[0::2] - scores[1::2] / 2) / unit
        return gains.max(axis=1), penalties[gains.argmax(axis=1)]


class Crosses:
    """Grows `folds` by crosses of a reading or an earlier cross with one more reading."""

    def __init__(
        self,
        sample: Sample,
        designs: list[Design],
        folds: Folds,
        savings: Mapping[Members, float],
        threads: int,
    ) -> None:
        self._sample, self._folds, self._threads = sample, folds, threads
        self._designs: dict[Members, Design] = {
            (j,): design for j, design in enumerate(designs) if design.values is None
        }
        self._order = sorted(self._designs, key=lambda members: savings.get(members, 0))
        self._promise = dict.fromkeys(self._order[1:], math.inf)
        if self._promise:
            self._partners = Partners([self._designs[members] for members in self._order])
        self._by_row = np.zeros((folds.n_rows, kernel.SUMS_SIZE), np.float32)
        self._taken = set(folds.terms)
        self._n_tried = 0

    def _may_cross(self, parent: Members, reading: int) -> bool:
        columns, clock = self._sample.columns, self._sample.clock
        return all(
            j != reading and (columns[j] != columns[reading] or {j, reading} <= clock)
            for j in parent
        )

    def add(self) -> int:
        """Add the best few crosses, each judged after the ones before it. Return how many."""
        folds, unit = self._folds, self._folds.dispersion()
        folds.residuals(self._by_row)
        ranked = sorted(self._promise, key=self._promise.__getitem__, reverse=True)
        parents = ranked[: sum(p == math.inf for p in self._promise.values()) + _PARENTS]

        def scan(parent: Members) -> Singles:
            count = self._order.index(parent) if len(parent) == 1 else len(self._order)
            return self._partners.gains(self._designs[parent], count, self._by_row, unit)[0]

        found = {}
        for parent, gains in zip(parents, run_all(scan, parents, self._threads), strict=True):
            self._promise[parent] = 0
            for reading, gain in zip(self._order, gains.tolist(), strict=False):
                members = tuple(sorted(parent + reading))
                if members not in self._taken and self._may_cross(parent, reading[0]):
                    found[members] = (-gain, members, parent, reading)
                    self._promise[parent] = max(self._promise[parent], gain)
        self._n_tried = max(self._n_tried, len(found))
        queue = sorted(found.values())[: 4 * _TAKEN]
        if not queue:
            return 0
        least = max(_THR * math.log(2 * self._n_tried), -0.02 * queue[0][0])
        added = 0
        while queue and added < _TAKEN and -queue[0][0] > least:
            _, members, parent, reading = heapq.heappop(queue)
            first, second = self._designs[parent], self._designs[reading]
            (gain,), (penalty,) = Partners([second]).gains(first, 1, self._by_row, unit)
            if (queue and gain < -queue[0][0] * 0.8) or gain <= least:
                heapq.heappush(queue, (-gain, members, parent, reading))
                continue
            design = self._designs[members] = Design(first.codes.crossed(second.codes))
            term = folds.terms[members] = Term(design, float(penalty))
            folds.fit([term])
            folds.fit_adjoint([term])
            folds.residuals(self._by_row)
            self._taken.add(members)
            if len(members) < MAX_MEMBERS:
                self._promise[members] = math.inf
            added += 1
        return added
