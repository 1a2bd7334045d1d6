"""The bucket edges and the linear reading of a column of numbers."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._glm import Floats, Ints
from .terms import Transform

BUCKETS = {"coarse": 6, "fine": 24}
_MOST_LEVELS = 100_000
_TAIL = 0.001  # the share of rows at each end that a linear reading clamps
# Counts of 0, 1 and 2 apart, then by floor(ln(n)^2), as is usual for Criteo's logs.
_COUNTS = np.unique([2, *np.ceil(np.exp(np.sqrt(np.arange(600))))])
_COUNT_GRID = np.concatenate([1 - _COUNTS[::-1], _COUNTS])
_STEPS = [float(f"{digit}e{power}") for power in range(-4, 11) for digit in (1, 2, 3, 5)]
# For numbers of which nothing is known yet.
OPEN_EDGES = (*(-step for step in reversed(_STEPS)), 0.0, *_STEPS)


@dataclass(frozen=True)
class Levels:
    """A column's distinct finite numbers, as float32 has them and rising, with their counts."""

    name: str
    numbers: Floats
    counts: Floats

    @classmethod
    def of(cls, name: str, numbers: Floats, counts: Ints) -> Self:
        finite = np.abs(numbers) < 1e38
        numbers, counts = numbers[finite].astype(np.float32), counts[finite]
        if len(numbers) > _MOST_LEVELS:
            rows = np.linspace(1, counts.sum(), _MOST_LEVELS)
            numbers, counts = numbers[counts.cumsum().searchsorted(rows)], np.ones_like(rows, int)
        levels, places = np.unique(numbers, return_inverse=True)
        return cls(name, levels.astype(np.float64), np.bincount(places, counts).astype(np.float64))

    def __len__(self) -> int:
        return len(self.numbers)

    def quantile(self, share: float) -> float:
        ends = self.counts.cumsum()
        return float(self.numbers[ends.searchsorted(share * ends[-1])])

    def buckets(self, kind: str) -> Transform:
        """Buckets with about as many rows each. A very common number gets one of its own."""
        n, weights = BUCKETS[kind], self.counts
        for _ in range(20):
            weights = np.minimum(self.counts, weights.sum() / n)
        cuts, edges = (weights.cumsum() / weights.sum())[:-1], set()
        for k in range(1, n if len(cuts) else 0):
            nearest = int(np.abs(cuts - k / n).argmin())
            first = min(nearest, int(cuts.searchsorted((k - 0.2) / n)))
            last = max(nearest, int(cuts.searchsorted((k + 0.2) / n)) - 1)
            edges.add(_roundest(self.numbers[first], self.numbers[last + 1]))
        return self._filled(kind, np.array(sorted(edges)), self.numbers)

    def count_buckets(self) -> Transform:
        numbers = self.numbers.clip(self.quantile(_TAIL), self.quantile(1 - _TAIL))
        return self._filled("fine", _COUNT_GRID, numbers)

    def _filled(self, kind: str, edges: Floats, numbers: Floats) -> Transform:
        """Only the edges that leave no bucket empty, since that would have no weight."""
        buckets = np.unique(edges.astype(np.float32).searchsorted(numbers, "right"))
        return Transform(self.name, kind, tuple(edges[buckets[1:] - 1].tolist()))

    def linear(self) -> Transform:
        """The number, or its logarithm if that is less skewed, with mean 0 and deviation 1."""
        low, high = self.quantile(_TAIL), self.quantile(1 - _TAIL)
        if low == high:
            low, high = self.numbers[[0, -1]].tolist()
        if low == high:
            return Transform(self.name, "linear", low=-1e6, high=1e6)
        spread = high - low
        low = _roundest(low - 0.02 * min(abs(low), spread), low)
        high = 0.0 - _roundest(-high - 0.02 * min(abs(high), spread), -high)
        numbers = self.numbers.clip(low, high)
        above = Levels(self.name, numbers[numbers > low] - low, self.counts[numbers > low])
        gap = above.quantile(0.05)
        shift = 0.0 if low > 0 else _roundest(gap / 2, gap) - low
        choices = [(*self._moments(numbers), False)]
        if low + shift > 0:
            choices.append((*self._moments(np.log(numbers + shift)), True))
        _, centre, scale, logarithm = min(choices)
        centre, scale = _roundest(centre - scale / 100, centre), _roundest(0.9 * scale, scale)
        return Transform(
            self.name, "linear", (), low, high, logarithm, shift * logarithm, centre, scale
        )

    def _moments(self, numbers: Floats) -> tuple[float, float, float]:
        """The size of the skewness, the mean and the standard deviation."""
        shares = self.counts / self.counts.sum()
        mean = float((shares * numbers).sum())
        deviation = math.sqrt((shares * (numbers - mean) ** 2).sum()) or 1.0
        return abs(float((shares * ((numbers - mean) / deviation) ** 3).sum())), mean, deviation


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits above `low` and up to `high`, which hides raw values."""
    if low < 0 <= high or not high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, top - 9, -1):
        number = float(f"{math.floor(high / 10.0**power)}e{power}")
        if np.float32(number) > np.float32(low) and number <= high:
            return number
    return float(high)
