"""The working set: the columns that L1 might leave a coefficient for."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Floats, Ints, aligned
from .._core.objective import Objective
from .protocol import Iterate

Marks = NDArray[np.bool_]

# A column is kept if its gradient would pass L1 after growing by this factor, and by this many
# standard deviations of what the residuals' drift would add.
_GROWTH, _DEVIATIONS = 1.2, 4.0


def candidates(objective: Objective, at: Iterate, drift: float, growth: float = _GROWTH) -> Marks:
    """Mark the columns in use, and those that could join if residuals move by about `drift`."""
    penalty, loss = objective.penalty, objective.loss
    l1 = penalty.l1 if penalty.factors is None else penalty.l1 * penalty.factors
    pull = aligned(loss.width, zero=True)
    if drift:
        np.sqrt(loss.columns.squares, out=pull)
        pull *= _DEVIATIONS * drift * math.sqrt(loss.total_weight / loss.n_rows) / growth
    pull += _greatest(at.gradient[:-1])
    pull *= growth
    # No residual exceeds 1, so a column's mass bounds its gradient.
    return ((pull > l1) & (loss.columns.mass > l1)) | (_greatest(at.point[:-1]) > 0)


def _greatest(rows: Floats) -> Floats:
    sizes = np.abs(rows, out=aligned(rows.shape))
    return sizes[:, 0] if rows.shape[1] == 1 else sizes.max(axis=1)


def _repays_a_copy(objective: Objective, marked: Marks) -> bool:
    loss = objective.loss
    if loss.width * loss.n_scores < 2000 or 3 * np.count_nonzero(marked) > loss.width:
        return False
    entries = loss.columns.entries
    return not loss.has_values or loss.n_scores > 1 or 3 * entries[marked].sum() <= entries.sum()


class Choice(NamedTuple):
    """The next working set's columns, and the iterate carried over to them."""

    columns: Ints | None
    iterate: Iterate


@dataclass(frozen=True)
class WorkingSet:
    """Some `columns` of the `whole` objective, or all of them if that is None."""

    whole: Objective
    columns: Ints | None = None

    @cached_property
    def objective(self) -> Objective:
        """The columns are copied on first use, when the last working set's copy is gone."""
        return self.whole if self.columns is None else self.whole.keep(self.columns)

    def widened(self, narrow: Floats) -> Floats:
        """Spread rows for the working columns and the intercept over all columns."""
        if self.columns is None:
            return narrow
        wide = self.whole.loss.zeros()
        wide[self.columns], wide[-1] = narrow[:-1], narrow[-1]
        return wide

    def narrowed(self, at: Iterate, drift: float) -> Choice | None:
        """A much smaller set of columns, if there is one."""
        marked = candidates(self.objective, at, drift)
        if not _repays_a_copy(self.objective, marked):
            return None
        kept = np.flatnonzero(marked)
        return Choice(kept if self.columns is None else self.columns[kept], _only(at, kept))

    def extended(self, whole_at: Iterate) -> Choice | None:
        """A larger set, if `whole_at`, which has all the columns, shows that one is missing."""
        if self.columns is None:
            return None
        if not np.delete(candidates(self.whole, whole_at, 0.0, 1.0), self.columns).any():
            return None
        marked = candidates(self.whole, whole_at, 0.0)
        marked[self.columns] = True
        if not _repays_a_copy(self.whole, marked):
            return Choice(None, whole_at)
        kept = np.flatnonzero(marked)
        return Choice(kept, _only(whole_at, kept))


def _only(at: Iterate, kept: Ints) -> Iterate:
    rows = np.append(kept, -1)
    return Iterate(at.point[rows], at.probabilities, at.gradient[rows])
