"""One pass over rows that arrive in pieces."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._glm import MAX_VALUE, Floats, Ints, Loss, Model, Rows, score_count
from .ftrl import Ftrl
from .learner import Learner, Rule, usual_sizes, weighted_only
from .race import RATES, Race
from .settings import DEFAULT_RATE, Settings
from .sgd import Sgd

LEARNERS: dict[str, type[Learner]] = {"sgd": Sgd, "ftrl": Ftrl}
# 32 GiB, which is 2**30 columns for two classes.
MAX_STATE = 2**32 + 4


@dataclass(frozen=True)
class Evidence:
    """How much a batch fit saw of its columns, to stream on from. `slope` is a row's curvature."""

    columns: Ints
    sizes: Floats
    squares: Floats
    total_weight: float
    slope: float
    n_rows: int

    @classmethod
    def of(cls, loss: Loss, slope: float) -> "Evidence":
        sizes, squares = usual_sizes(loss.columns), loss.columns.squares
        return cls(loss.original_columns, sizes, squares, loss.total_weight, slope, loss.n_rows)


class Stream:
    """SGD or FTRL over rows in their own order. Where the pieces are cut changes no bit.

    Begun without a learning rate, it scales its columns, and its first rows are a `Race`.
    """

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
        self._weight = 0.0
        # The rate for settings that give none, and whether the columns are scaled.
        self._rate, self._scaled = DEFAULT_RATE, settings.learning_rate is None
        self._learner: Learner | Race = (
            Race(kind, width, n_scores, self._rule())
            if self._scaled
            else kind(width, n_scores, self._rule(), scaled=False)
        )

    def _rule(self) -> Rule:
        return Rule.of(self.settings, self.settings.penalty(self.factors), self._rate)

    def _end_race(self) -> Learner:
        if isinstance(self._learner, Race):
            self._rate, self._learner = self._learner.rate, self._learner.winner()
        return self._learner

    @property
    def progressive_loss(self) -> float:
        """The mean log loss of the rows so far, each predicted before it was learned from."""
        return self._learner.loss / self._weight if self._weight else np.nan

    def adopt(self, evidence: Evidence) -> None:
        """Take the small steps that a batch fit's rows have earned. `assign` its model next."""
        learner, features = self._end_race(), np.append(evidence.columns, [self.width])
        learner.fix_scales(evidence.columns, evidence.sizes)
        squares = evidence.slope * np.append(evidence.squares, [evidence.total_weight])
        squares *= learner.gains_of(features) ** 2
        learner.adopt(features[squares > 0], squares[squares > 0, None], evidence.n_rows)

    def assign(self, model: Model) -> None:
        """Carry on from these coefficients, in place of its own."""
        if (model.width, model.n_classes) != (self.width, self.n_classes):
            raise ValueError(
                f"the coefficients are for {model.width} features and {model.n_classes} classes, "
                f"but the model has {self.width} and {self.n_classes}"
            )
        own, point = self._learner.point(), np.vstack([model.coef, model.intercept])
        if not np.isfinite(point).all():
            raise ValueError("the coefficients contain NaN or infinity")
        # Taking off the shift need not give back the bits of an intercept that is unchanged.
        point[-1] = np.where(point[-1] == own[-1] + self._shift, own[-1], point[-1] - self._shift)
        if not np.array_equal(point, own):
            self._learner.assign(point)

    def retune(self, settings: Settings, factors: Floats | None) -> None:
        """Use other settings from the next row on, where the state allows that."""
        for name in ("solver", "batch_size"):
            before, now = getattr(self.settings, name), getattr(settings, name)
            if before != now:
                raise ValueError(f"{name} cannot change from {before} to {now} within a stream")
        self._shift = settings.sampling_shift(self.n_classes)
        self.settings, self.factors = settings, factors
        if isinstance(self._learner, Race) and settings.learning_rate is None:
            self._learner.retune(self._rule())
        else:
            self._end_race().rule = self._rule()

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
        refuse_overflow(rows)
        predicted = np.full((rows.n_rows, rows.n_scores), 1 / self.n_classes)
        for start, stop in rows.blocks():
            order = weighted_only(rows, np.arange(start, stop, dtype=np.int32))
            if isinstance(self._learner, Race):
                rest = self._learner.learn(rows, order, predicted)
                if self._learner.over:
                    self._end_race().learn(rows, rest, predicted)
            else:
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
        features, state = learner.export()
        snapshot = {
            "features": features.astype(np.int64, copy=False),
            "state": state,
            "totals": np.array([learner.seen, learner.loss, self._weight]),
        }
        if isinstance(learner, Race):
            snapshot["race"] = learner.standings
        elif self._scaled:
            snapshot["rate"] = np.array([self._rate])
        return snapshot

    @classmethod
    def restore(
        cls,
        width: int,
        n_classes: int,
        settings: Settings,
        snapshot: Mapping[str, Any],
        factors: Floats | None = None,
    ) -> "Stream":
        extra = set(snapshot) ^ {"features", "state", "totals"}
        if extra not in (set(), {"race"}, {"rate"}):
            raise ValueError("the saved solver state is damaged: it has the wrong parts")
        features, state, totals = snapshot["features"], snapshot["state"], snapshot["totals"]
        race, rate = snapshot.get("race"), snapshot.get("rate", np.array([DEFAULT_RATE]))
        begun = replace(settings, learning_rate=None if extra else DEFAULT_RATE)
        stream = cls(width, n_classes, begun, factors)
        size = LEARNERS[settings.solver].state_size(score_count(n_classes)) + len(extra)
        if not (
            features.ndim == 1
            and features.dtype.kind == "i"
            and state.shape == (len(features), size * (1 if race is None else len(RATES)))
            and (totals.shape, rate.shape) == ((3,), (1,))
            and (race is None or race.shape == (1 + 2 * len(RATES),))
            and ((features >= 0) & (features <= width)).all()
            and all(np.isfinite(part).all() for part in snapshot.values())
            and 0 <= totals[0] < 2**53
            and (race is None or 0 <= race[0] < 2**53)
            and rate[0] > 0
        ):
            raise ValueError(f"the saved solver state is damaged, or is not {settings.solver}'s")
        learner = stream._end_race() if race is None else stream._learner
        learner.seen, stream._weight, stream._rate = (
            int(totals[0]),
            float(totals[2]),
            float(rate[0]),
        )
        if isinstance(learner, Race):
            learner.standings = np.asarray(race, np.float64)
        else:
            learner.loss = float(totals[1])
        learner.load(features, state)
        stream.retune(settings, factors)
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


def refuse_overflow(rows: Rows) -> None:
    """Refuse a piece whose squared gradients would overflow, before it can spoil the state."""
    values = rows.matrix.values
    if values is not None and len(values) and float(max(values.max(), -values.min())) > MAX_VALUE:
        column = rows.matrix.indices[np.abs(values).argmax()]
        raise ValueError(f"column {column} has values beyond {MAX_VALUE:g}: scale it down")
    if rows.weights is not None and rows.weights.max(initial=0) > MAX_VALUE:
        raise ValueError(f"row {rows.weights.argmax()} has a weight beyond {MAX_VALUE:g}")
