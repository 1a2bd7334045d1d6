"""How well probabilities, a column for each class, describe weighted rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .arrays import Floats, Ints
from .rows import Targets

# scikit-learn clips here too, so that one certain mistake does not make the loss infinite.
_MIN_PROBABILITY = np.finfo(np.float64).eps
_MAX_EXACT_BINS = 1 << 18
_ODDS_BITS = 12
_MANTISSA_BITS = 52


def weigh_class(rows: Targets, label: int) -> Floats:
    """The weight that each row gives to one class."""
    if rows.n_classes == 2:
        share = rows.targets if label == 1 else 1 - rows.targets
    else:
        share = (rows.targets == label).astype(np.float64)
    return share if rows.weights is None else share * rows.weights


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
    def of(
        cls, probabilities: Floats, positives: Floats, negatives: Floats, odds_bits: int | None
    ) -> Self:
        """Rows share a bin if their odds agree in the first `odds_bits` bits, which needs no sort.

        Without `odds_bits`, each probability has a bin of its own, unless there are too many.
        """
        if odds_bits is None:
            if len(probabilities) <= _MAX_EXACT_BINS:
                distinct, bins = np.unique(probabilities, return_inverse=True)
                return cls(distinct, sum_by_bin(bins, positives), sum_by_bin(bins, negatives))
            odds_bits = _ODDS_BITS
        odds = probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        odds /= 1 - odds
        # Positive floats are in the order of their bits.
        shift = _MANTISSA_BITS - odds_bits
        bins = odds.view(np.int64)
        bins >>= shift
        first_bin = bins.min()
        bins -= first_bin
        positives, negatives = sum_by_bin(bins, positives), sum_by_bin(bins, negatives)
        used = np.flatnonzero(positives + negatives > 0)
        centres = (((used + first_bin) << shift) + (1 << (shift - 1))).view(np.float64)
        return cls(centres / (1 + centres), positives[used], negatives[used])

    @property
    def auc(self) -> float:
        """The chance that a positive is in a higher bin than a negative. A tie counts half."""
        below = np.cumsum(self.negatives) - self.negatives / 2
        return float((self.positives * below).sum() / self.positives.sum() / self.negatives.sum())


@dataclass(frozen=True)
class Ranking:
    """Histograms that together hold some rows. Their size is bounded, however many are added."""

    parts: tuple[Histogram, ...]
    odds_bits: int | None

    def __add__(self, other: "Ranking") -> "Ranking":
        both = Ranking(self.parts + other.parts, self.odds_bits)
        first, *later = (len(part.probabilities) for part in both.parts)
        # Merging only once the later parts outweigh the first keeps the work linear.
        return Ranking((both.merge(),), self.odds_bits) if sum(later) >= first else both

    def merge(self) -> Histogram:
        probabilities, positives, negatives = map(np.concatenate, zip(*self.parts, strict=True))
        if len(self.parts) == 1 or not len(probabilities):
            return self.parts[0]
        return Histogram.of(probabilities, positives, negatives, self.odds_bits)


@dataclass(frozen=True)
class Metrics:
    """Sums over rows, which add across batches and workers. A metric may be NaN.

    `observed` and `predicted` are each class's weight. `rankings` are by class: the click's alone
    if there are two.
    """

    n_rows: int
    loss: float
    observed: Floats
    predicted: Floats
    rankings: dict[int, Ranking]

    @classmethod
    def of(
        cls, rows: Targets, probabilities: Floats, ranked: bool = True, odds_bits: int | None = None
    ) -> Self:
        """Without `ranked` there is no AUC. `odds_bits` is as for `Histogram.of`."""
        loss = 0.0
        predicted = np.zeros(rows.n_classes)
        rankings = {}
        for label, column in enumerate(probabilities.T):
            positives = weigh_class(rows, label)
            loss += float((positives * negative_log(column)).sum())
            predicted[label] = (column if rows.weights is None else column * rows.weights).sum()
            if ranked and (label == 1 or rows.n_classes > 2):
                negatives = (1 if rows.weights is None else rows.weights) - positives
                histogram = Histogram.of(column, positives, negatives, odds_bits)
                rankings[label] = Ranking((histogram,), odds_bits)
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


# Until `_glm/__init__.py` exports the new names.
losses, observed, sums = negative_log, weigh_class, sum_by_bin
