"""Progressive validation: metrics of what a stream predicted for each row before it learned it."""

from typing import Any

import numpy as np

from .._glm import Floats, Metrics, Targets

_MAX_ODDS_BITS = 11
_SHARED_ODDS_BITS = 15  # many classes share the memory of a few, by keeping fewer bits


class Progressive:
    """Rows come without class weights. They count as the traffic before any negative sampling."""

    def __init__(self, n_classes: int, negative_sample_rate: float) -> None:
        self._rate = negative_sample_rate
        self._odds_bits = min(_MAX_ODDS_BITS, _SHARED_ODDS_BITS - n_classes.bit_length())
        self._total: Metrics | None = None

    def add(self, rows: Targets, predicted: Floats) -> None:
        if not rows.n_rows:
            return
        if self._rate != 1:
            rows = rows.class_weighted((1 / self._rate, 1))
            predicted = self._rate * predicted / (self._rate * predicted + (1 - predicted))
        if rows.n_classes == 2:
            predicted = np.array([1 - predicted, predicted]).T
        metrics = Metrics.of(rows, predicted, odds_bits=self._odds_bits)
        self._total = metrics if self._total is None else self._total + metrics

    def result(self) -> dict[str, Any] | None:
        """The metrics as `evaluate` names them, or None if no row had any weight."""
        if self._total is None or not self._total.total_weight:
            return None
        return self._total.result()
