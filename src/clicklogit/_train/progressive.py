"""One run's measures, from what a stream predicted for each row just before it learned it."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._glm import Floats, Metrics, Ranking, Targets, observed

# Rows are ranked by the leading digits of their odds, in fixed memory and without sorting.
_DIGITS, _OCTAVES = 11, 32
_LEAST = 2.0**-_OCTAVES


class Progressive:
    """Rows come without class weights. They count as the traffic before any negative sampling."""

    def __init__(self, n_classes: int, negative_sample_rate: float) -> None:
        self._rate = negative_sample_rate
        self._total = Metrics(0, 0.0, np.zeros(n_classes), np.zeros(n_classes))
        # Many classes share the memory of a few, by keeping fewer digits.
        self._digits = min(_DIGITS, _DIGITS + 4 - n_classes.bit_length())
        shape = 2, (2 * _OCTAVES + 2) << self._digits
        self._levels = {label: np.zeros(shape) for label in range(n_classes == 2, n_classes)}

    def add(self, rows: Targets, predicted: Floats) -> None:
        if self._rate != 1:
            rows = rows.class_weighted((1 / self._rate, 1))
            predicted = self._rate * predicted / (self._rate * predicted + (1 - predicted))
        if rows.n_classes == 2:
            predicted = np.array([1 - predicted, predicted]).T
        self._total += Metrics.of(rows, predicted, ranked=False)
        for label, (hits, misses) in self._levels.items():
            odds = (predicted[:, label] + _LEAST) / (1 + _LEAST - predicted[:, label])
            ranks = (odds.view(np.int64) >> 52 - self._digits) - (1022 - _OCTAVES << self._digits)
            own = observed(rows, label)
            np.add.at(hits, ranks, own)
            np.add.at(misses, ranks, (1 if rows.weights is None else rows.weights) - own)

    def result(self) -> dict[str, Any] | None:
        """As `evaluate` names them, or None if no row had any weight."""
        if not self._total.observed.any():
            return None
        rankings = []
        for hits, misses in self._levels.values():
            used = np.flatnonzero(hits + misses)
            rankings.append((Ranking(used / len(hits), hits[used], misses[used]),))
        return replace(self._total, rankings=tuple(rankings)).result()
