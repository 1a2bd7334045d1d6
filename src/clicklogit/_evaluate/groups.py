"""Measures that depend on which rows belong together: ranking within groups, and uncertainty."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._glm import Floats, Ints, Targets, losses, observed, sums


def group_auc(groups: Ints, rows: Targets, probabilities: Floats) -> tuple[float, int]:
    """The mean AUC of the groups that have two classes or more, and their number.

    Groups are numbered from 0, and count alike. Rows of group -1 are in none.
    `probabilities` may leave out the first of two classes.
    """
    size = int(groups.max(initial=-1)) + 1
    total, counted = np.zeros(size), np.zeros(size)
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    for label in [-1] if rows.n_classes == 2 else range(rows.n_classes):
        hits = observed(rows, abs(label))
        levels, ranks = np.unique(probabilities[:, label], return_inverse=True)
        # Ties are joined, and then lie by group and by rising probability.
        ties, places = np.unique(groups * np.int64(len(levels)) + ranks, return_inverse=True)
        first = ties.searchsorted(0)
        hits, misses = (sums(places, each)[first:] for each in (hits, weights - hits))
        owners = ties[first:] // len(levels)
        all_hits, all_misses = (sums(owners, each, size) for each in (hits, misses))
        both = (all_hits > 0) & (all_misses > 0)
        # As shares of their group, so that a heavy group leaves no rounding error in the next.
        hits /= np.where(both, all_hits, np.inf)[owners]
        misses /= np.where(both, all_misses, np.inf)[owners]
        below = misses.cumsum() - misses / 2
        below -= (below - misses / 2)[owners.searchsorted(owners)]
        total += sums(owners, hits * below, size)
        counted += both
    areas = total[counted > 0] / counted[counted > 0]
    return float(areas.clip(0, 1).mean()) if len(areas) else math.nan, len(areas)


@dataclass(frozen=True)
class Difference:
    """One model's loss less another's, as sums over independent units, which add across batches.

    A unit has a summed difference `d` and a weight `w`.
    """

    units: float = 0.0
    d: float = 0.0
    w: float = 0.0
    dd: float = 0.0
    dw: float = 0.0
    ww: float = 0.0

    @classmethod
    def of(cls, d: Floats, w: Floats, times: Floats) -> Self:
        """Units that each come some number of `times`."""
        return cls(*(float((times * each).sum()) for each in (w > 0, d, w, d * d, d * w, w * w)))

    def __add__(self, other: "Difference") -> "Difference":
        return Difference(*(value + getattr(other, name) for name, value in vars(self).items()))

    @property
    def mean(self) -> float:
        return self.d / self.w

    @property
    def interval(self) -> list[float] | None:
        """The 95% interval, by Student's t and the cluster-robust variance of a ratio."""
        from scipy.special import stdtrit

        if self.units < 2:
            return None
        mean = self.mean
        squares = max(self.dd - 2 * mean * self.dw + mean**2 * self.ww, 0.0)
        error = math.sqrt(squares * self.units / (self.units - 1)) / self.w
        reach = float(stdtrit(self.units - 1, 0.975)) * error
        return [mean - reach, mean + reach]


def differences(
    rows: Targets, own: Floats, other: Floats, weights: Floats | None
) -> tuple[Floats, Difference]:
    """Each row's summed difference in loss, and all of them with an impression as the unit.

    `weights` are those of one impression of each row.
    """
    weights = np.ones(rows.n_rows) if weights is None else weights
    by_row, total = np.zeros(rows.n_rows), Difference()
    for label in range(rows.n_classes):
        each, seen = losses(own[:, label]) - losses(other[:, label]), observed(rows, label)
        by_row += seen * each
        total += Difference.of(weights * each, weights, seen / np.where(weights, weights, 1))
    return by_row, total
