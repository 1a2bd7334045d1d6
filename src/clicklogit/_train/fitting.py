"""Fitting and measuring the two sides of a split, on one machine or on a cluster."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, Self

from .._glm import Floats, Loss, Metrics, Model, Rows, run_all
from .._solvers import (
    FitResult,
    Fold,
    History,
    PenaltyPath,
    Settings,
    fit_objective,
    objective_of,
    search_folds,
)
from .holdout import Mask, Split, side_of
from .parts import Parts
from .store import Store

# Measured at a time. Memory is bounded, and a ranking of so many rows needs no sorting.
_BLOCK_ROWS = 1 << 19


@dataclass(frozen=True)
class Fitting:
    """Parts that are `Rows`, without class weights, each with the mask of its held-out rows.

    A `side` is True for those, False for the others, and None for all.
    """

    parts: Parts
    width: int
    n_classes: int
    penalties: Floats | None
    class_weights: Any

    @classmethod
    def of(cls, stores: Parts, split: Split | None, *others: Any) -> Self:
        def rows(store: Store) -> tuple[Rows, Mask | None]:
            assert store.matrix is not None
            return store.targets.beside(store.matrix), split.held(store) if split else None

        return cls(stores.map(rows), *others)

    def _rows(self, side: bool | None, class_weights: Any) -> Parts:
        return self.parts.map(partial(_side, side, class_weights))

    def _loss(self, side: bool | None, settings: Settings) -> Loss:
        return self._rows(side, self.class_weights).loss(settings, self.width, self.n_classes)

    def fit(self, side: bool | None, settings: Settings, start: Model | None = None) -> FitResult:
        objective = objective_of(self._loss(side, settings), settings, self.penalties)
        return fit_objective(objective, settings, start, None, History())

    def without_held_rows(
        self, settings: Settings, choose_C: bool
    ) -> tuple[Model, Settings, list[list[float]]]:
        """The model of the other rows and, if C is chosen, the held-out loss at each C tried."""
        if not choose_C:
            return self.fit(False, settings).model, settings, []
        held = self._rows(True, self.class_weights)

        def loss_of(model: Model) -> float:
            return _measured(held, settings.as_sampled(model), ranked=False).log_loss

        path = PenaltyPath(self._loss(False, settings), settings, self.penalties)
        chosen = search_folds([Fold(path, 1.0, loss_of)], settings)
        losses = sorted([float(C), float(loss)] for (_, C), loss in chosen.losses.items())
        return chosen.fits[0].model, replace(settings, C=float(chosen.C)), losses

    def measures(self, model: Model, side: bool | None, settings: Settings) -> dict[str, Any]:
        """The figures of the full traffic, in which a sampled non-click stands for several."""
        rate = settings.negative_sample_rate
        return _measured(self._rows(side, None if rate == 1 else (1 / rate, 1.0)), model).result()


def _side(side: bool | None, class_weights: Any, part: tuple[Rows, Mask]) -> Rows:
    rows, held = part
    return (rows if side is None else rows.take(side_of(held, side))).class_weighted(class_weights)


def _measured(parts: Parts, model: Model, ranked: bool = True) -> Metrics:
    def measure(rows: Rows) -> Metrics:
        def of_block(start: int) -> Metrics:
            own = rows.take(slice(start, start + _BLOCK_ROWS))
            predicted = model.probabilities(own.matrix, own.offsets, threads // len(starts) or 1)
            return Metrics.of(own, predicted, ranked)

        starts = range(0, rows.n_rows or 1, _BLOCK_ROWS)
        return reduce(add, run_all(of_block, starts, threads))

    threads = parts.threads
    return reduce(add, parts.each(measure))
