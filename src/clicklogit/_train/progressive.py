"""Progressive validation: metrics of what a stream predicted for each row before it learned it."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._glm import Floats, Metrics, OddsBins, Ranking, Targets, list_ranked_classes, weigh_sides

_MAX_ODDS_BITS = 11
_SHARED_ODDS_BITS = 15  # many classes share the memory of a few, by keeping fewer bits


class Progressive:
    """Rows come without class weights. They count as the traffic before any negative sampling."""

    def __init__(self, n_classes: int, negative_sample_rate: float) -> None:
        self._rate = negative_sample_rate
        self._total = Metrics(0, 0.0, np.zeros(n_classes), np.zeros(n_classes), rankings={})
        bits = min(_MAX_ODDS_BITS, _SHARED_ODDS_BITS - n_classes.bit_length())
        self._bins = {label: OddsBins(bits) for label in list_ranked_classes(n_classes)}

    def add(self, rows: Targets, predicted: Floats) -> None:
        if self._rate != 1:
            rows = rows.class_weighted((1 / self._rate, 1))
            predicted = self._rate * predicted / (self._rate * predicted + (1 - predicted))
        if rows.n_classes == 2:
            predicted = np.array([1 - predicted, predicted]).T
        self._total += Metrics.of(rows, predicted, ranked=False)
        for label, bins in self._bins.items():
            bins.add(predicted[:, label], *weigh_sides(rows, label))

    def result(self) -> dict[str, Any] | None:
        """The metrics as `evaluate` names them, or None if no row had any weight."""
        if not self._total.total_weight:
            return None
        rankings = {label: Ranking((bins.to_histogram(),)) for label, bins in self._bins.items()}
        return replace(self._total, rankings=rankings).result()
