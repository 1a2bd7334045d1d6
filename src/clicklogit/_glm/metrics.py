"""How well probabilities, a column for each class, describe weighted rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .arrays import Floats, Ints
from .rows import Targets

# scikit-learn clips here too, so that one certain mistake does not make the loss infinite.
_MIN_PROBABILITY = np.finfo(np.float64).eps
_MAX_SORTED_ROWS = 1 << 18
_ODDS_BITS = 12
_MANTISSA_BITS = 52


def weigh_class(rows: Targets, label: int) -> Floats:
    """The weight that each row gives to one class."""
    if rows.n_classes == 2:
        share = rows.targets if label == 1 else 1 - rows.targets
    else:
        share = (rows.targets == label).astype(np.float64)
    return share if rows.weights is None else share * rows.weights


def weigh_sides(rows: Targets, label: int) -> tuple[Floats, Floats]:
    """The weight that each row gives to one class, and to the rest."""
    positives = weigh_class(rows, label)
    return positives, (1 if rows.weights is None else rows.weights) - positives


def list_ranked_classes(n_classes: int) -> range:
    """Those that have an AUC: of two classes, only the click."""
    return range(1 if n_classes == 2 else 0, n_classes)


def negative_log(probabilities: Floats) -> Floats:
    """The log loss of an outcome that had each of these probabilities."""
    return -np.log(np.maximum(probabilities, _MIN_PROBABILITY))


def entropy(class_totals: Floats) -> float:
    rates = class_totals[class_totals > 0] / class_totals.sum()
    return abs(float((rates * np.log(rates)).sum()))


def log_loss(rows: Targets, probabilities: Floats) -> float:
    """The mean log loss of an impression."""
    return Metrics.of(rows, probabilities, ranked=False).log_loss


def sum_by_bin(bins: Ints, weights: Floats | None, n_bins: int = 0) -> Floats:
    """As `np.bincount`, but always in floats."""
    return np.bincount(bins, weights, n_bins).astype(np.float64, copy=False)


class Histogram(NamedTuple):
    """One class against the rest: rising probabilities, and the weight of both sides at each."""

    probabilities: Floats
    positives: Floats
    negatives: Floats

    @classmethod
    def of(cls, probabilities: Floats, positives: Floats, negatives: Floats) -> "Histogram":
        """Each distinct probability has a bin, unless there are too many rows to sort."""
        if len(probabilities) > _MAX_SORTED_ROWS:
            binned = OddsBins(_ODDS_BITS)
            binned.add(probabilities, positives, negatives)
            return binned.to_histogram()
        distinct, bins = np.unique(probabilities, return_inverse=True)
        return cls(distinct, sum_by_bin(bins, positives), sum_by_bin(bins, negatives))

    @property
    def auc(self) -> float:
        """The chance that a positive is in a higher bin than a negative. A tie counts half."""
        below = np.cumsum(self.negatives) - self.negatives / 2
        return float((self.positives * below).sum() / self.positives.sum() / self.negatives.sum())


class OddsBins:
    """Builds a `Histogram` in fixed memory, without sorting.

    Rows share a bin if their odds have the same exponent and the same first `bits` of mantissa.
    Positive floats are in the order of their bits, so those bits are the bin's number.
    """

    def __init__(self, bits: int) -> None:
        self._shift = _MANTISSA_BITS - bits
        extreme_odds = np.array([_MIN_PROBABILITY, 1 / _MIN_PROBABILITY])
        self._first_bin, last_bin = (extreme_odds.view(np.int64) >> self._shift).tolist()
        self._positives, self._negatives = np.zeros((2, last_bin - self._first_bin + 1))

    def add(self, probabilities: Floats, positives: Floats, negatives: Floats) -> None:
        odds = probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        odds /= 1 - odds
        bins = odds.view(np.int64)
        bins >>= self._shift
        bins -= self._first_bin
        np.add.at(self._positives, bins, positives)
        np.add.at(self._negatives, bins, negatives)

    def to_histogram(self) -> Histogram:
        used = np.flatnonzero(np.logical_or(self._positives, self._negatives))
        centres = ((used + self._first_bin) << self._shift) + (1 << (self._shift - 1))
        odds = centres.view(np.float64)
        return Histogram(odds / (1 + odds), self._positives[used], self._negatives[used])


@dataclass(frozen=True)
class Ranking:
    """Histograms that together hold some rows. Their size is bounded, however many are added."""

    parts: tuple[Histogram, ...]

    def __add__(self, other: "Ranking") -> "Ranking":
        both = Ranking(self.parts + other.parts)
        first, *later = (len(part.probabilities) for part in both.parts)
        # Merging only once the later parts outweigh the first keeps the work linear.
        return Ranking((both.merge(),)) if sum(later) > first else both

    def merge(self) -> Histogram:
        if len(self.parts) == 1:
            return self.parts[0]
        return Histogram.of(*map(np.concatenate, zip(*self.parts, strict=True)))


@dataclass(frozen=True)
class Metrics:
    """Sums over rows, which add across batches and workers. A metric may be NaN.

    `observed` and `predicted` are each class's weight. `rankings` are by ranked class.
    """

    n_rows: int
    loss: float
    observed: Floats
    predicted: Floats
    rankings: dict[int, Ranking]

    @classmethod
    def of(cls, rows: Targets, probabilities: Floats, ranked: bool = True) -> Self:
        """Without `ranked` there is no AUC."""
        loss = 0.0
        predicted = np.zeros(rows.n_classes)
        for label, column in enumerate(probabilities.T):
            loss += float((weigh_class(rows, label) * negative_log(column)).sum())
            predicted[label] = (column if rows.weights is None else column * rows.weights).sum()
        rankings = {}
        if ranked:
            for label in list_ranked_classes(rows.n_classes):
                histogram = Histogram.of(probabilities[:, label], *weigh_sides(rows, label))
                rankings[label] = Ranking((histogram,))
        return cls(rows.n_rows, loss, rows.class_totals, predicted, rankings)

    def __add__(self, other: "Metrics") -> "Metrics":
        return Metrics(
            self.n_rows + other.n_rows,
            self.loss + other.loss,
            self.observed + other.observed,
            self.predicted + other.predicted,
            {label: ranking + other.rankings[label] for label, ranking in self.rankings.items()},
        )

    @property
    def total_weight(self) -> float:
        return float(self.observed.sum())

    @property
    def log_loss(self) -> float:
        if not self.total_weight > 0:
            raise ValueError("there are no rows with a positive weight to score")
        return self.loss / self.total_weight

    @property
    def base_log_loss(self) -> float:
        """The log loss of always predicting these rows' own class rates."""
        return entropy(self.observed)

    @property
    def normalized_entropy(self) -> float:
        """The log loss over the base rate's (He et al., 2014)."""
        loss, base = self.log_loss, self.base_log_loss
        return loss / base if base > 0 else math.nan

    @property
    def calibration(self) -> float:
        """Predicted over observed clicks; with more classes, the ratio that is furthest from 1."""
        counted = self.observed > 0
        if len(counted) == 2:
            counted[0] = False
        ratios = self.predicted[counted] / self.observed[counted]
        return float(ratios[np.abs(ratios - 1).argmax()]) if counted.any() else math.nan

    @property
    def auc(self) -> float:
        """With more than two classes, the mean of each observed class's AUC against the rest."""
        if np.count_nonzero(self.observed) < 2:
            return math.nan
        rankings = [ranking for label, ranking in self.rankings.items() if self.observed[label]]
        return float(np.mean([ranking.merge().auc for ranking in rankings]))

    def result(self) -> dict[str, Any]:
        """The metrics in JSON's types, which have None but no NaN."""
        result: dict[str, Any] = {"rows": self.n_rows}
        for name in ("log_loss", "base_log_loss", "auc", "normalized_entropy", "calibration"):
            value = getattr(self, name)
            result[name] = value if math.isfinite(value) else None
        return result
