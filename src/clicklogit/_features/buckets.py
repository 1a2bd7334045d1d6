"""The bucket edges and the linear transform of a column of numbers."""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._glm import Floats, Ints
from .schema import Transform

N_BUCKETS = {"coarse": 6, "fine": 24}
_MAX_LEVELS = 100_000
_TAIL = 0.001  # the share of rows at each end that a linear transform clamps
# Counts of 0, 1 and 2 apart, then by floor(ln(n)^2), as is usual for Criteo's logs.
_COUNT_EDGES = np.unique([2, *np.ceil(np.exp(np.sqrt(np.arange(600))))])
_SIGNED_COUNT_EDGES = np.concatenate([1 - _COUNT_EDGES[::-1], _COUNT_EDGES])
_STEPS = [float(f"{digit}e{power}") for power in range(-4, 11) for digit in (1, 2, 3, 5)]
# For numbers of which nothing is known yet.
OPEN_EDGES = (*(-step for step in reversed(_STEPS)), 0.0, *_STEPS)


@dataclass(frozen=True)
class Histogram:
    """A column's distinct finite numbers, as float32 has them and rising, with their counts."""

    name: str
    numbers: Floats
    counts: Floats

    @classmethod
    def from_counts(cls, name: str, numbers: Floats, counts: Ints) -> Self:
        is_finite = np.abs(numbers) < 1e38
        numbers, counts = numbers[is_finite].astype(np.float32), counts[is_finite]
        if len(numbers) > _MAX_LEVELS:
            rows = np.linspace(1, counts.sum(), _MAX_LEVELS)
            numbers = numbers[counts.cumsum().searchsorted(rows)]
            counts = np.ones_like(rows, int)
        levels, codes = np.unique(numbers, return_inverse=True)
        return cls(name, levels.astype(np.float64), np.bincount(codes, counts).astype(np.float64))

    def __len__(self) -> int:
        return len(self.numbers)

    def quantile(self, share: float) -> float:
        ends = self.counts.cumsum()
        return float(self.numbers[ends.searchsorted(share * ends[-1])])

    def separate_values(self) -> Transform:
        """A bucket for each number. Edges lie in the middle half of each gap, far from any."""
        edges = []
        for low, high in itertools.pairwise(self.numbers.tolist()):
            margin = (high - low) / 4
            edge = _find_roundest(low + margin, high - margin)
            edges.append(edge if np.float32(edge) > low else high)
        return Transform(self.name, "value", tuple(edges))

    def cut_at_quantiles(self, kind: str) -> Transform:
        """Buckets with about as many rows each. A very common number gets one of its own."""
        n_buckets, weights = N_BUCKETS[kind], self.counts
        for _ in range(20):
            weights = np.minimum(self.counts, weights.sum() / n_buckets)
        cuts = (weights.cumsum() / weights.sum())[:-1]
        edges = set()
        for k in range(1, n_buckets if len(cuts) else 0):
            nearest = int(np.abs(cuts - k / n_buckets).argmin())
            first = min(nearest, int(cuts.searchsorted((k - 0.2) / n_buckets)))
            last = max(nearest, int(cuts.searchsorted((k + 0.2) / n_buckets)) - 1)
            edges.add(_find_roundest(self.numbers[first], self.numbers[last + 1]))
        return Transform(self.name, kind, drop_empty(np.array(sorted(edges)), self.numbers))

    def cut_counts(self) -> Transform:
        numbers = self.numbers.clip(self.quantile(_TAIL), self.quantile(1 - _TAIL))
        return Transform(self.name, "fine", drop_empty(_SIGNED_COUNT_EDGES, numbers))

    def standardize(self) -> Transform:
        """The number, or its logarithm if that is less skewed, with mean 0 and deviation 1."""
        low, high = self.quantile(_TAIL), self.quantile(1 - _TAIL)
        if low == high:
            low, high = self.numbers[[0, -1]].tolist()
        if low == high:
            return Transform(self.name, "linear", low=-1e6, high=1e6)
        extent = high - low
        low = _find_roundest(low - 0.02 * min(abs(low), extent), low)
        high = 0.0 - _find_roundest(-high - 0.02 * min(abs(high), extent), -high)
        numbers = self.numbers.clip(low, high)

        shift = 0.0
        if low <= 0:
            is_above = numbers > low
            gap = Histogram(self.name, numbers[is_above] - low, self.counts[is_above]).quantile(
                0.05
            )
            shift = _find_roundest(gap / 2, gap) - low
        choices = [(*self._find_moments(numbers), False)]
        if low + shift > 0:
            choices.append((*self._find_moments(np.log(numbers + shift)), True))
        _, mean, deviation, logarithm = min(choices)
        return Transform(
            self.name,
            "linear",
            low=low,
            high=high,
            logarithm=logarithm,
            shift=shift if logarithm else 0.0,
            centre=_find_roundest(mean - deviation / 100, mean),
            scale=_find_roundest(0.9 * deviation, deviation),
        )

    def _find_moments(self, numbers: Floats) -> tuple[float, float, float]:
        """The size of the skewness, the mean and the standard deviation."""
        shares = self.counts / self.counts.sum()
        mean = float((shares * numbers).sum())
        deviation = math.sqrt((shares * (numbers - mean) ** 2).sum()) or 1.0
        skewness = float((shares * ((numbers - mean) / deviation) ** 3).sum())
        return abs(skewness), mean, deviation


def drop_empty(edges: Floats, numbers: Floats) -> tuple[float, ...]:
    """Only the edges that leave no bucket empty, since that would have no weight."""
    buckets = np.unique(edges.astype(np.float32).searchsorted(numbers, "right"))
    return tuple(edges[buckets[1:] - 1].tolist())


def _find_roundest(low: float, high: float) -> float:
    """The number with the fewest digits above `low` and up to `high`, which hides raw values."""
    if low < 0 <= high or not high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, top - 9, -1):
        number = float(f"{math.floor(high / 10.0**power)}e{power}")
        if np.float32(number) > np.float32(low) and number <= high:
            return number
    return float(high)
