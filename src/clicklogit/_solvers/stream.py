"""One pass over rows that arrive in pieces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Floats, Ints
from .._core.loss import MAX_VALUE
from .._core.model import Model
from .._core.rows import Rows, score_count
from .._kernels.columns import mark_used
from .ftrl import Ftrl
from .learner import Learner, Rule, weighted_only
from .settings import Settings
from .sgd import Sgd

LEARNERS: dict[str, type[Learner]] = {"sgd": Sgd, "ftrl": Ftrl}
# 32 GiB, which is 2**30 columns for two classes.
MAX_STATE = 2**32 + 4


@dataclass(frozen=True)
class Evidence:
    """How much a batch fit saw of its columns, to stream on from. `slope` is a row's curvature."""

    columns: Ints
    squares: Floats
    total_weight: float
    slope: float
    n_rows: int


class Stream:
    """SGD or FTRL over rows in their own order. Where the pieces are cut changes no bit."""

    def __init__(
        self, width: int, n_classes: int, settings: Settings, factors: Floats | None = None
    ) -> None:
        if settings.solver not in LEARNERS:
            raise ValueError(f"only sgd and ftrl can stream, not {settings.solver}")
        self.width, self.n_classes, self.settings, self.factors = (
            width,
            n_classes,
            settings,
            factors,
        )
        self._shift = settings.sampling_shift(n_classes)
        kind, n_scores = LEARNERS[settings.solver], score_count(n_classes)
        if (width + 1) * kind.state_size(n_scores) > MAX_STATE:
            size = f"{width:,} columns and {n_classes:,} classes"
            raise ValueError(f"streaming {size} would take over 32 GiB: use fewer columns")
        self._learner = kind(width, n_scores, settings, settings.penalty(factors))
        self._weight = 0.0

    @property
    def progressive_loss(self) -> float:
        """The mean log loss of the rows so far, each predicted before it was learned from."""
        return self._learner.loss / self._weight if self._weight else np.nan

    def adopt(self, model: Model, evidence: Evidence) -> None:
        """Start from a batch fit, with the small steps that its rows have earned."""
        point = np.vstack([model.coef[evidence.columns], model.intercept - self._shift])
        features = np.append(evidence.columns, [self.width])
        squares = evidence.slope * np.append(evidence.squares, [evidence.total_weight])
        self._learner.adopt(features, point, squares[:, None], evidence.n_rows)

    def retune(self, settings: Settings, factors: Floats | None) -> None:
        """Use other settings from the next row on, where the state allows that."""
        for name in ("solver", "batch_size"):
            before, now = getattr(self.settings, name), getattr(settings, name)
            if before != now:
                raise ValueError(f"{name} cannot change from {before} to {now} within a stream")
        self.settings, self.factors = settings, factors
        self._shift = settings.sampling_shift(self.n_classes)
        self._learner.rule = Rule.of(settings, settings.penalty(factors))

    def update(self, rows: Rows) -> Floats:
        """Learn from the rows, and return what was predicted for each just before it was learned.

        That is the second class's probability, or with more classes a row of probabilities. Like
        `progressive_loss`, it describes the rows as they were sampled. A row without weight is
        passed over, and gets the same probability for every class.
        """
        if (rows.matrix.width, rows.n_classes) != (self.width, self.n_classes):
            raise ValueError(
                f"the rows have {rows.matrix.width} features and {rows.n_classes} classes, "
                f"but the model has {self.width} and {self.n_classes}"
            )
        _refuse_overflow(rows)
        predicted = np.full((rows.n_rows, rows.n_scores), 1 / self.n_classes)
        for start, stop in rows.blocks():
            order = weighted_only(rows, np.arange(start, stop, dtype=np.int32))
            self._learner.learn(rows, order, predicted)
            if rows.weights is None:
                self._weight += len(order)
            else:
                # One addition after another, so that the cuts do not change the rounding.
                self._weight = float(np.cumsum(np.append(self._weight, rows.weights[order]))[-1])
        return predicted[:, 0] if rows.n_scores == 1 else predicted

    def model(self) -> Model:
        point = self._learner.point()
        return Model(point[:-1], point[-1] + self._shift)

    def snapshot(self) -> dict[str, Any]:
        """The arrays from which `restore` carries on. Unused features are left out."""
        learner = self._learner
        marks = np.empty(len(learner.state), bool)
        mark_used(learner.state, marks.view(np.uint8))
        features = np.flatnonzero(marks)
        return {
            "features": features.astype(np.int64, copy=False),
            "state": learner.state.take(features, axis=0),
            "totals": np.array([learner.seen, learner.loss, self._weight]),
        }

    @classmethod
    def restore(
        cls,
        width: int,
        n_classes: int,
        settings: Settings,
        snapshot: Mapping[str, Any],
        factors: Floats | None = None,
    ) -> "Stream":
        stream = cls(width, n_classes, settings, factors)
        learner = stream._learner
        if set(snapshot) != {"features", "state", "totals"}:
            raise ValueError("the saved solver state is damaged: it has the wrong parts")
        features, state, totals = snapshot["features"], snapshot["state"], snapshot["totals"]
        if not (
            features.ndim == 1
            and features.dtype.kind == "i"
            and state.shape == (len(features), learner.state.shape[1])
            and totals.shape == (3,)
            and ((features >= 0) & (features <= width)).all()
            and np.isfinite(state).all()
            and np.isfinite(totals).all()
            and 0 <= totals[0] < 2**53
        ):
            raise ValueError(f"the saved solver state is damaged, or is not {settings.solver}'s")
        learner.state[features] = state
        learner.seen, (learner.loss, stream._weight) = int(totals[0]), totals[1:].tolist()
        return stream

    def resized(self, width: int) -> "Stream":
        """The same stream at another width, which must hold every column in use."""
        snapshot = self.snapshot()
        snapshot["features"][snapshot["features"] == self.width] = width
        return self.restore(width, self.n_classes, self.settings, snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (
            self.width,
            self.n_classes,
            self.settings,
            self.snapshot(),
            self.factors,
        )


def _refuse_overflow(rows: Rows) -> None:
    """Refuse a piece whose squared gradients would overflow, before it can spoil the state."""
    values = rows.matrix.values
    if values is not None and len(values) and float(max(values.max(), -values.min())) > MAX_VALUE:
        column = rows.matrix.indices[np.abs(values).argmax()]
        raise ValueError(f"column {column} has values beyond {MAX_VALUE:g}: scale it down")
    if rows.weights is not None and rows.weights.max(initial=0) > MAX_VALUE:
        raise ValueError(f"row {rows.weights.argmax()} has a weight beyond {MAX_VALUE:g}")
