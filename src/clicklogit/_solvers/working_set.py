"""The working set: the columns that L1 might leave a coefficient for."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._glm import DualityGap, Floats, Ints, Objective, aligned, cached_property
from .iterate import Iterate

Marks = NDArray[np.bool_]

# A column is kept if its gradient would pass L1 after growing by this factor, and by this many
# standard deviations of what the residuals' change would add.
_GROWTH = 1.2
_DEVIATIONS = 4.0


def _candidates(
    objective: Objective, at: Iterate, residual_change: float, growth: float = _GROWTH
) -> Marks:
    """Mark the columns in use, and those that could join after such a change of the residuals."""
    loss = objective.loss
    l1 = objective.penalty.strengths(loss.width)[0][:-1, 0]
    reachable = aligned(loss.width, zero=True)
    if residual_change:
        np.sqrt(loss.columns.squares, out=reachable)
        reachable *= (
            _DEVIATIONS * residual_change * math.sqrt(loss.total_weight / loss.n_rows) / growth
        )
    reachable += _greatest(at.gradient[:-1])
    reachable *= growth
    # No residual exceeds 1, so a column's absolute sum bounds its gradient.
    return ((reachable > l1) & (loss.columns.abs_total > l1)) | (_greatest(at.point[:-1]) > 0)


def _greatest(rows: Floats) -> Floats:
    sizes = np.abs(rows, out=aligned(rows.shape))
    return sizes[:, 0] if rows.shape[1] == 1 else sizes.max(axis=1)


def _repays_a_copy(objective: Objective, marked: Marks) -> bool:
    loss = objective.loss
    if loss.width * loss.n_scores < 2000 or 3 * np.count_nonzero(marked) > loss.width:
        return False
    entries = loss.columns.entries
    return not loss.has_values or loss.n_scores > 1 or 3 * entries[marked].sum() <= entries.sum()


@dataclass(frozen=True)
class WorkingSet:
    """Some `columns` of the `whole` objective, or all of them if that is None."""

    whole: Objective
    columns: Ints | None = None
    may_shrink: bool = False

    @cached_property
    def objective(self) -> Objective:
        """The columns are copied on first use, when the last working set's copy is gone."""
        return self.whole if self.columns is None else self.whole.keep(self.columns)

    @cached_property
    def gap(self) -> DualityGap:
        return DualityGap(self.objective)

    def expand(self, narrow: Floats) -> Floats:
        """Spread rows for the working columns and the intercept over all columns."""
        if self.columns is None:
            return narrow
        wide = self.whole.loss.zeros()
        wide[self.columns], wide[-1] = narrow[:-1], narrow[-1]
        return wide

    def restrict(self, whole_at: Iterate) -> Iterate:
        """An iterate over all the columns, cut down to these."""
        return whole_at if self.columns is None else _take_columns(whole_at, self.columns)

    def shrink(self, at: Iterate, residual_change: float) -> tuple["WorkingSet", Iterate] | None:
        """A much smaller set, if there is one, and the iterate carried over to it."""
        if not self.may_shrink:
            return None
        marked = _candidates(self.objective, at, residual_change)
        if not _repays_a_copy(self.objective, marked):
            return None
        places = np.flatnonzero(marked)
        columns = places if self.columns is None else self.columns[places]
        return WorkingSet(self.whole, columns, may_shrink=True), _take_columns(at, places)

    def grow(self, whole_at: Iterate) -> tuple["WorkingSet", Iterate] | None:
        """A larger set, if `whole_at`, which has all the columns, shows that one is missing.

        It is never shrunk again, which could drop the same columns and go round in circles.
        """
        if self.columns is None:
            return None
        if not np.delete(_candidates(self.whole, whole_at, 0.0, growth=1.0), self.columns).any():
            return None
        marked = _candidates(self.whole, whole_at, 0.0)
        marked[self.columns] = True
        columns = np.flatnonzero(marked) if _repays_a_copy(self.whole, marked) else None
        larger = WorkingSet(self.whole, columns)
        return larger, larger.restrict(whole_at)


def _take_columns(at: Iterate, columns: Ints) -> Iterate:
    rows = np.append(columns, -1)
    return Iterate(at.point[rows], at.probabilities, at.gradient[rows])
