"""How well probabilities, a column for each class, describe weighted rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .arrays import Floats
from .rows import Targets

# scikit-learn clips here too, so that one certain mistake does not make the loss infinite.
_LEAST_PROBABILITY = np.finfo(np.float64).eps
_EXACT_ROWS = 1 << 18


def observed(rows: Targets, label: int) -> Floats:
    """The weight that each row gives to one class."""
    if rows.n_classes == 2:
        share = rows.targets if label == 1 else 1 - rows.targets
    else:
        share = (rows.targets == label).astype(np.float64)
    return share if rows.weights is None else share * rows.weights


def losses(probabilities: Floats) -> Floats:
    """The log loss of an outcome that had each of these probabilities."""
    return -np.log(np.maximum(probabilities, _LEAST_PROBABILITY))


def entropy(class_totals: Floats) -> float:
    rates = class_totals[class_totals > 0] / class_totals.sum()
    return abs(float((rates * np.log(rates)).sum()))


def log_loss(rows: Targets, probabilities: Floats) -> float:
    """The mean log loss of an impression."""
    return Metrics.of(rows, probabilities, ranked=False).log_loss


def sums(places: Any, weights: Floats | None, size: int = 0) -> Floats:
    """The weight at each place."""
    return np.bincount(places, weights, size).astype(np.float64, copy=False)


class Ranking(NamedTuple):
    """One class against the rest: rising probabilities, and the weight of each side at each."""

    levels: Floats
    hits: Floats
    misses: Floats

    @classmethod
    def of(cls, probabilities: Floats, hits: Floats, misses: Floats) -> "Ranking":
        """Many rows share levels: their odds keep 12 binary digits, which needs no sorting."""
        if len(probabilities) <= _EXACT_ROWS:
            levels, ranks = np.unique(probabilities, return_inverse=True)
            return cls(levels, sums(ranks, hits), sums(ranks, misses))
        odds = (probabilities + _LEAST_PROBABILITY) / (1 - probabilities + _LEAST_PROBABILITY)
        ranks = odds.view(np.int64) >> 40
        least = ranks.min()
        ranks -= least
        hits, misses = sums(ranks, hits), sums(ranks, misses)
        used = np.flatnonzero(hits + misses)
        odds = ((used + least << 40) + (1 << 39)).view(np.float64)
        return cls(odds / (1 + odds), hits[used], misses[used])

    @property
    def area(self) -> float:
        below = np.cumsum(self.misses) - self.misses / 2
        return float((self.hits * below).sum() / self.hits.sum() / self.misses.sum())


@dataclass(frozen=True)
class Metrics:
    """Sums over rows, which add across batches and workers. A measure may be NaN.

    `rankings` has, for the click or else for each class, some rankings that together hold the rows.
    """

    n_rows: int
    loss: float
    observed: Floats
    predicted: Floats
    rankings: tuple[tuple[Ranking, ...], ...] = ()

    @classmethod
    def of(cls, rows: Targets, probabilities: Floats, ranked: bool = True) -> "Metrics":
        """Without `ranked` there is no AUC."""
        loss, predicted, rankings = 0.0, np.zeros(rows.n_classes), []
        for label, column in enumerate(probabilities.T):
            hits = observed(rows, label)
            loss += float((hits * losses(column)).sum())
            predicted[label] = (column if rows.weights is None else column * rows.weights).sum()
            if ranked and (label or rows.n_classes > 2):
                misses = (1 if rows.weights is None else rows.weights) - hits
                rankings.append((Ranking.of(column, hits, misses),))
        return cls(rows.n_rows, loss, rows.class_totals, predicted, tuple(rankings))

    def __add__(self, other: "Metrics") -> "Metrics":
        both = (own + others for own, others in zip(self.rankings, other.rankings, strict=True))
        return Metrics(
            self.n_rows + other.n_rows,
            self.loss + other.loss,
            self.observed + other.observed,
            self.predicted + other.predicted,
            # Joined only once the later ones are as long as the first, which keeps the work linear.
            tuple(
                (_joined(each),)
                if sum(len(r.levels) for r in each) > 2 * len(each[0].levels)
                else each
                for each in both
            ),
        )

    def ranking(self, label: int) -> Ranking:
        return _joined(self.rankings[label if len(self.observed) > 2 else 0])

    @property
    def log_loss(self) -> float:
        if not self.observed.sum() > 0:
            raise ValueError("there are no rows with a positive weight to score")
        return self.loss / float(self.observed.sum())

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
        judged = self.observed > 0
        judged[0] &= len(judged) > 2
        ratios = self.predicted[judged] / self.observed[judged]
        return float(ratios[np.abs(ratios - 1).argmax()]) if judged.any() else math.nan

    @property
    def auc(self) -> float:
        """With more than two classes, the mean of each observed class's area against the rest."""
        present = np.flatnonzero(self.observed).tolist()
        if len(present) < 2:
            return math.nan
        labels = present if len(self.observed) > 2 else [1]
        return float(np.mean([self.ranking(label).area for label in labels]))

    def result(self) -> dict[str, Any]:
        """The measures in JSON's types, which have None but no NaN."""
        names = ("log_loss", "base_log_loss", "auc", "normalized_entropy", "calibration")
        values = {name: getattr(self, name) for name in names}
        return {"rows": self.n_rows} | {
            k: v if math.isfinite(v) else None for k, v in values.items()
        }


def _joined(rankings: tuple[Ranking, ...]) -> Ranking:
    return Ranking.of(*map(np.concatenate, zip(*rankings, strict=True)))
