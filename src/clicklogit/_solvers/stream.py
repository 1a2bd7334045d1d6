"""SGD and FTRL at work: one pass over rows that arrive in pieces, or epochs over all of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from .._glm import (
    MAX_VALUE,
    ColumnSums,
    DualityGap,
    Floats,
    Ints,
    Model,
    Objective,
    Rows,
    ThreadShards,
    score_count,
)
from .iterate import Epoch, Iterate, evaluate_point
from .learners import LEARNERS, Learner, UpdateRule
from .order import Order, epoch_seed, order_blocks, permutation
from .rate_search import RATES, RateSearch
from .settings import DEFAULT_RATE, Settings

# 32 GiB, which is 2**30 columns for two classes.
MAX_STATE = 2**32 + 4


@dataclass(frozen=True)
class FitStatistics:
    """How much a batch fit saw of its `columns`, so that a stream can go on with steps to suit.

    Without them, 5,000 more rows took a generated log's loss from 0.50 to 0.92, when one column
    had values near 10,000.
    """

    columns: Ints
    sizes: Floats  # of the values
    squares: Floats
    total_weight: float
    curvature: float  # of an average row
    n_rows: int

    @classmethod
    def of(cls, objective: Objective) -> "FitStatistics":
        loss, shares = objective.loss, objective.class_shares
        return cls(
            columns=loss.original_columns,
            sizes=_usual_sizes(loss.columns),
            squares=loss.columns.squares,
            total_weight=loss.total_weight,
            curvature=float((shares * (1 - shares)).mean()),
            n_rows=loss.n_rows,
        )

    def keep(self, columns: Ints) -> "FitStatistics":
        """Forget the other columns, which a stream will then treat as new."""
        kept = np.isin(self.columns, columns)
        return replace(
            self, columns=self.columns[kept], sizes=self.sizes[kept], squares=self.squares[kept]
        )


class Stream:
    """SGD or FTRL over rows in their own order. Where the pieces are cut changes no bit.

    Begun without a learning rate, it scales its columns, and runs a `RateSearch` on its first rows.
    """

    def __init__(
        self, width: int, n_classes: int, settings: Settings, factors: Floats | None = None
    ) -> None:
        self.width = width
        self.n_classes = n_classes
        self.settings = settings
        self.factors = factors
        self._shift = settings.sampling_shift(n_classes)
        kind = _learner_type(settings.solver)
        n_scores = score_count(n_classes)
        if (width + 1) * kind.state_size(n_scores) > MAX_STATE:
            size = f"{width:,} columns and {n_classes:,} classes"
            raise ValueError(f"streaming {size} would take over 32 GiB: use fewer columns")
        self._weight = 0.0
        self._rate = DEFAULT_RATE  # for settings that give none
        self._scaled = settings.learning_rate is None
        self._learner: Learner | RateSearch
        if self._scaled:
            self._learner = RateSearch(kind, width, n_scores, self._rule())
        else:
            self._learner = kind(width, n_scores, self._rule(), scaled=False)

    def _rule(self) -> UpdateRule:
        return UpdateRule.of(self.settings, self.settings.penalty(self.factors), self._rate)

    def _end_search(self) -> Learner:
        if isinstance(self._learner, RateSearch):
            self._rate = self._learner.rate
            self._learner = self._learner.best_learner()
        return self._learner

    @property
    def progressive_loss(self) -> float:
        """The mean log loss of the rows so far, each predicted before it was learned from."""
        return self._learner.loss / self._weight if self._weight else np.nan

    def continue_fit(self, statistics: FitStatistics) -> None:
        """Take the small steps that suit a batch fit's rows. `assign` its model next."""
        learner = self._end_search()
        learner.fix_scales(statistics.columns, statistics.sizes)
        features = np.append(statistics.columns, [self.width])
        squares = statistics.curvature * np.append(statistics.squares, [statistics.total_weight])
        squares *= learner.gains_of(features) ** 2
        learner.set_squares(features[squares > 0], squares[squares > 0, None], statistics.n_rows)

    def assign(self, model: Model) -> None:
        """Carry on from these coefficients, in place of its own."""
        if (model.width, model.n_classes) != (self.width, self.n_classes):
            raise ValueError(
                f"the coefficients are for {model.width} features and {model.n_classes} classes, "
                f"but the model has {self.width} and {self.n_classes}"
            )
        current = self._learner.point()
        point = np.vstack([model.coef, model.intercept])
        if not np.isfinite(point).all():
            raise ValueError("the coefficients contain NaN or infinity")
        # Taking off the shift need not give back the bits of an intercept that is unchanged.
        unchanged = point[-1] == current[-1] + self._shift
        point[-1] = np.where(unchanged, current[-1], point[-1] - self._shift)
        if not np.array_equal(point, current):
            self._learner.assign(point)

    def retune(self, settings: Settings, factors: Floats | None) -> None:
        """Use other settings from the next row on, where the state allows that."""
        for name in ("solver", "batch_size"):
            before, now = getattr(self.settings, name), getattr(settings, name)
            if before != now:
                raise ValueError(f"{name} cannot change from {before} to {now} within a stream")
        self._shift = settings.sampling_shift(self.n_classes)
        self.settings, self.factors = settings, factors
        if isinstance(self._learner, RateSearch) and settings.learning_rate is None:
            self._learner.retune(self._rule())
        else:
            self._end_search().rule = self._rule()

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
            order = _drop_weightless(rows, np.arange(start, stop, dtype=np.int32))
            if isinstance(self._learner, RateSearch):
                rest = self._learner.learn(rows, order, predicted)
                if self._learner.finished:
                    self._end_search().learn(rows, rest, predicted)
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
        """The arrays from which `restore` carries on. Unused features are left out.

        A scaled stream adds its rate search's scores as "race" or, after that, its "rate".
        """
        learner = self._learner
        features, state = learner.export()
        snapshot = {
            "features": features.astype(np.int64, copy=False),
            "state": state,
            "totals": np.array([learner.seen, learner.loss, self._weight]),
        }
        if isinstance(learner, RateSearch):
            snapshot["race"] = learner.scores
        elif self._scaled:
            snapshot["rate"] = np.array([self._rate])
        return snapshot

    def read_squares(self, snapshot: Mapping[str, Any]) -> Floats:
        """Each saved feature's summed squared gradients: in a rate search, the first learner's."""
        kind = _learner_type(self.settings.solver)
        return kind.read_squares(snapshot["state"], score_count(self.n_classes))

    @classmethod
    def restore(
        cls,
        width: int,
        n_classes: int,
        settings: Settings,
        snapshot: Mapping[str, Any],
        factors: Floats | None = None,
    ) -> "Stream":
        _check_snapshot(snapshot, width, n_classes, settings.solver)
        # Whether the columns are scaled was settled when the stream began.
        scaled = "race" in snapshot or "rate" in snapshot
        first_settings = replace(settings, learning_rate=None if scaled else DEFAULT_RATE)
        stream = cls(width, n_classes, first_settings, factors)
        learner = stream._learner if "race" in snapshot else stream._end_search()
        seen, loss, weight = snapshot["totals"].tolist()
        learner.seen = int(seen)
        stream._weight = float(weight)
        if "rate" in snapshot:
            stream._rate = float(snapshot["rate"][0])
        if isinstance(learner, RateSearch):
            learner.scores = np.asarray(snapshot["race"], np.float64)
        else:
            learner.loss = float(loss)
        learner.load(snapshot["features"], snapshot["state"])
        stream.retune(settings, factors)
        return stream

    def resized(self, width: int) -> "Stream":
        """The same stream at another width, which must hold every column in use."""
        snapshot = self.snapshot()
        snapshot["features"][snapshot["features"] == self.width] = width
        return self.restore(width, self.n_classes, self.settings, snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self.width, self.n_classes, self.settings, self.snapshot(), self.factors)
        return self.restore, arguments


def _learner_type(solver: str) -> type[Learner]:
    if solver not in LEARNERS:
        raise ValueError(f"only sgd and ftrl can stream, not {solver}")
    return LEARNERS[solver]


def _check_snapshot(snapshot: Mapping[str, Any], width: int, n_classes: int, solver: str) -> None:
    """A snapshot comes from a file, and kernels will trust it."""
    extra = set(snapshot) ^ {"features", "state", "totals"}
    if extra not in (set(), {"race"}, {"rate"}):
        raise ValueError("the saved solver state is damaged: it has the wrong parts")
    features, totals = snapshot["features"], snapshot["totals"]
    search = snapshot.get("race")
    rate = snapshot.get("rate", np.array([DEFAULT_RATE]))
    size = _learner_type(solver).state_size(score_count(n_classes))
    if extra:
        size += 1  # the gain of a scaled column
    if search is not None:
        size *= len(RATES)
    if not (
        features.ndim == 1
        and features.dtype.kind == "i"
        and snapshot["state"].shape == (len(features), size)
        and (totals.shape, rate.shape) == ((3,), (1,))
        and (search is None or search.shape == (1 + 2 * len(RATES),))
        and ((features >= 0) & (features <= width)).all()
        and all(np.isfinite(part).all() for part in snapshot.values())
        and 0 <= totals[0] < 2**53
        and (search is None or 0 <= search[0] < 2**53)
        and rate[0] > 0
    ):
        raise ValueError(f"the saved solver state is damaged, or is not {solver}'s")


def refuse_overflow(rows: Rows) -> None:
    """Refuse a piece whose squared gradients would overflow, before it can spoil the state."""
    values = rows.matrix.values
    if values is not None and len(values) and float(max(values.max(), -values.min())) > MAX_VALUE:
        column = rows.matrix.indices[np.abs(values).argmax()]
        raise ValueError(f"column {column} has values beyond {MAX_VALUE:g}: scale it down")
    if rows.weights is not None and rows.weights.max(initial=0) > MAX_VALUE:
        raise ValueError(f"row {rows.weights.argmax()} has a weight beyond {MAX_VALUE:g}")


def _drop_weightless(rows: Rows, order: Order) -> Order:
    """Rows without weight should not even count as time passing."""
    return order if rows.weights is None else order[rows.weights[order] > 0]


def _usual_sizes(columns: ColumnSums) -> Floats:
    """The size of each column's values, in which zeros have no say. It is 1 if there are none."""
    ones = np.ones(len(columns.abs_total))
    return np.divide(columns.squares, columns.abs_total, ones, where=columns.squares > 0)


def epochs(objective: Objective, start: Iterate, settings: Settings) -> Iterator[Epoch]:
    """Shuffled passes of `settings.solver`, over rows that are all on this machine."""
    loss, penalty = objective.loss, objective.penalty
    assert isinstance(loss.shards, ThreadShards)
    rows = loss.shards.rows
    kind = _learner_type(settings.solver)
    rule = UpdateRule.of(settings, penalty)
    scaled = settings.learning_rate is None
    # The rate that predicts best in one pass is not the one that nears the optimum in many.
    if scaled and settings.epochs == 1:
        rule = replace(rule, learning_rate=_search_rate(kind, rule, rows, settings.seed))
    learner = kind(loss.width, loss.n_scores, rule, scaled=scaled)
    learner.fix_scales(np.arange(loss.width), _usual_sizes(loss.columns))
    learner.assign(start.point, scales_known=True)
    gap = DualityGap(objective)
    current, estimate = start, np.inf
    for number in count(1):
        order = _epoch_order(rows, settings.seed, number - 1)
        learner.loss = 0.0
        learner.begin_epoch(number - 1, len(order))
        for first, last in order_blocks(rows, order):
            learner.learn(rows, order[first:last])
        del order
        point = learner.point()
        # Measuring costs half an epoch, and these solvers take twice the epochs to get much nearer.
        due = number.bit_count() == 1 or estimate <= 4 * settings.tol
        if number >= settings.epochs or (due and settings.tol > 0):
            current, value = evaluate_point(objective, point)
            estimate = gap.estimate(point, value, current.gradient)
        else:
            value = learner.loss + penalty.value(point)
        yield Epoch(value, estimate, current, running_loss=learner.loss)


def _epoch_order(rows: Rows, seed: int, epoch: int) -> Order:
    return _drop_weightless(rows, permutation(rows.n_rows, epoch_seed(seed, epoch)))


def _search_rate(kind: type[Learner], rule: UpdateRule, rows: Rows, seed: int) -> float:
    """The learning rate that does best on the first rows of the first epoch."""
    search = RateSearch(kind, rows.matrix.width, rows.n_scores, rule)
    order = _epoch_order(rows, seed, 0)
    for start, stop in order_blocks(rows, order):
        if search.finished:
            break
        search.learn(rows, order[start:stop])
    return search.rate
