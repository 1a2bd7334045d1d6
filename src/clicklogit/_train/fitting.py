"""Fitting chosen terms: without the held-out rows, to measure them, and then to all the rows."""

import warnings
from dataclasses import replace
from typing import Any

from .._features import Recipe
from .._glm import Model
from .._model import HalfLife
from .._solvers import Settings, choose_C, fit
from .dataset import Dataset
from .matrix import DesignMatrix, measure
from .order import RowOrder
from .plan import TrainPlan
from .row_time import Clock, make_fading_clock
from .select import Selection
from .split import Split


class Fitter:
    """Fits a dataset, and lets go of its codes once the `final` selection has its matrix.

    `settings` has the C of the last fit, and `summary` what has been learned about the fits.
    """

    def __init__(
        self, data: Dataset, order: RowOrder, final: Selection, plan: TrainPlan, settings: Settings
    ) -> None:
        self.settings, self.summary = settings, dict[str, Any]()
        if final.is_searched:
            self.summary["searched"] = True
        self._data: Dataset | None = data
        self._final, self._min_count = final, plan.features.min_count
        self._class_weights = data.weigh_classes(plan.config)
        self._clock = _choose_clock(data, order, final.half_life, plan)
        # The search's folds had a weight for every value, so only held-out rows can vouch for the
        # correction of a table that lacks some.
        is_whole = not (settings.l1_ratio or self._min_count > 1 or final.recipe.bits)
        self._corrects = final.has_paid and is_whole
        self._matrix: DesignMatrix | None = None
        self._start: Model | None = None

    def _build_matrix(self, selection: Selection, split: Split | None) -> DesignMatrix:
        assert self._data is not None
        self.settings = replace(self.settings, C=selection.C or self.settings.C)
        masks = split.masks if split else {}
        matrix = DesignMatrix.build(
            self._data, selection.recipe, self._min_count, masks, self._clock
        )
        if selection is self._final:
            self._data, self._matrix = None, matrix
            matrix.release_freed_memory()
        return matrix

    def evaluate(self, selection: Selection, split: Split) -> None:
        """Measure a fit of the other rows on the held-out ones, which also judge the correction."""
        matrix, model = self._build_matrix(selection, split), None
        fit_rows, held_out = matrix.split("held_out")
        if selection.C is None:
            model = self._choose_C(*matrix.split("chooses_C" if split.chooses_C else "held_out"))
        if model is None or split.chooses_C:
            rows = fit_rows.faded_rows(self._class_weights).to_shards()
            model = fit(rows, self.settings, model, factors=matrix.penalties, warn=False).model
        if selection is self._final:
            self._start = model

        # The end of a sorted file is no fair judge of the correction, as it is none of C.
        is_settled = self._corrects and split.chooses_C is not None
        self._corrects = is_settled
        if matrix.index and selection.correction:
            counts = matrix.index.count_columns() - held_out.count_columns()
            corrected = matrix.index.correct(model, selection.correction, counts)
            rows = held_out.rows(self._class_weights)
            before, after = (
                measure(rows, self.settings.as_sampled(candidate), ranked=False).log_loss
                for candidate in (model, corrected)
            )
            if is_settled or after < before:
                model, self._corrects = corrected, True
        self.summary |= {"held_out": self._measure_traffic(held_out, model), "rule": split.rule}

    def _choose_C(self, fit_rows: DesignMatrix, validation: DesignMatrix) -> Model:
        validation_rows = validation.rows(self._class_weights)

        def validation_loss(model: Model) -> float:
            return measure(validation_rows, model, ranked=False).log_loss

        rows = fit_rows.faded_rows(self._class_weights).to_shards()
        best = choose_C(rows, self.settings, validation_loss, factors=fit_rows.penalties)
        self.settings = replace(self.settings, C=float(best.C))
        losses = [[float(C), float(loss)] for (_, C), loss in best.losses.items()]
        self.summary["search"] = sorted(losses)
        return best.fits[0].model

    def fit(self) -> tuple[Recipe, Model]:
        """The final selection's table of weights, from all the rows."""
        matrix = self._matrix or self._build_matrix(self._final, None)
        rows = matrix.faded_rows(self._class_weights).to_shards()
        result = fit(rows, self.settings, self._start, factors=matrix.penalties)
        self.summary |= {"epochs": result.epochs, "shortfall": result.shortfall(self.settings)}
        model, index, correction = result.model, matrix.index, self._final.correction
        if index and correction:
            self.summary |= {"correction": correction.to_json(), "corrected": self._corrects}
            if self._corrects:
                model = index.correct(model, correction, index.count_columns())
        if "held_out" not in self.summary:
            self.summary["training"] = self._measure_traffic(matrix, model)
        self._matrix = None
        del matrix, rows
        return index.tabulate(model) if index else (self._final.recipe, model)

    def _measure_traffic(self, matrix: DesignMatrix, model: Model) -> dict[str, Any]:
        """The metrics of the full traffic, in which a sampled non-click stands for several."""
        rate = self.settings.negative_sample_rate
        return measure(matrix.rows(None if rate == 1 else (1 / rate, 1.0)), model).result()


def _choose_clock(
    data: Dataset, order: RowOrder, half_life: HalfLife | None, plan: TrainPlan
) -> Clock | None:
    """The fading clock, unless a refit's rows may not be in the order that its half-life meant."""
    clock = make_fading_clock(data, order.time, half_life)
    source = plan.source.config if plan.source else None
    is_inherited = source is not None and source.half_life == half_life
    if clock and is_inherited and order.is_sorted and not order.time:
        warnings.warn(
            f"old rows do not fade in this refit, since the rows are in order of {order.cause}, "
            "which may not be time; name their time with `time=`",
            stacklevel=2,
        )
        return None
    return clock
