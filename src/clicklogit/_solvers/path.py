"""Fits of the same rows at one penalty after another, and the choice among them by validation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._glm import Floats, Model, Penalty, RowPick, Rows, Shards, log_loss, run_all
from .fit import FitResult, build_loss, build_objective, merge_repeats, to_result
from .loop import History, minimise
from .settings import Settings

# An L1 path covers this range of C. An L2 path has no natural start, and is placed by the size
# of the rows' values and weights.
_L1_RANGE = 1e3
_L2_RANGE = (1e-3, 3.0)
# The default walk takes half a decade at a time. For L2 it starts at this C on one-hot rows.
_STRIDE = math.sqrt(10)
_FIRST_L2_C = 0.01
_MAX_WIDENINGS = 24
# Relative changes of the validation loss under this are within the fits' own tolerance.
_NOISE = 1e-4


class PenaltyPath:
    """Fits of some rows, each of which starts from the ones before."""

    def __init__(
        self, data: Rows | Shards, settings: Settings, factors: Floats | None = None
    ) -> None:
        self._settings = settings
        self._factors = factors
        self._n_rows = data.n_rows
        merged = merge_repeats(data, settings)
        self._loss = build_loss(merged, settings)
        # Merged rows are heavier, which must not move the values of C that are tried.
        unmerged_loss = self._loss if merged is data else build_loss(data, settings)
        self._columns = unmerged_loss.columns
        # The last two solutions, by `l1_ratio` and the logarithm of C.
        self._points: dict[tuple[float, float], Floats] = {}

    def unit(self) -> float:
        """The C that is as strong here as C=1 is on one-hot rows of weight 1."""
        columns = self._columns
        used = columns.squares > 0
        if not used.any():
            return 1.0
        return 1 / float(np.median(columns.squares[used] / columns.entries[used]))

    def weak_C(self) -> float:
        """The C that one row can outweigh. A row tells less, the rarer its class is."""
        shares = self._loss.class_totals / self._loss.total_weight
        return self.unit() / (2 * float((shares * (1 - shares)).sum()) + 1e-12)

    def first_C(self, l1_ratio: float) -> float:
        """The largest C at which every penalised coefficient is zero."""
        # Only unpenalised columns survive this, and they decide the gradient of the others.
        settings = replace(
            self._settings, C=1e-100, l1_ratio=1.0, solver="auto", tol=1e-8, max_iter=None
        )
        objective = build_objective(self._loss, settings, self._factors)
        solution = minimise(objective, settings, History(), objective.base_point())
        top = objective.penalty.strongest_useful(solution.certificate.dual.gradient)
        return l1_ratio / top * (1 - 1e-9) if top > 0 else self.unit()

    def grid(self, l1_ratio: float, size: int) -> list[float]:
        """Rising values of C, evenly spaced in their logarithm."""
        if l1_ratio > 0:
            first = self.first_C(l1_ratio)
            return np.geomspace(first, first * _L1_RANGE, size).tolist()
        return (self.unit() * np.geomspace(*_L2_RANGE, size)).tolist()

    def fit(self, C: float, l1_ratio: float) -> FitResult:
        settings = replace(self._settings, C=C, l1_ratio=l1_ratio)
        history = History()
        objective = build_objective(self._loss, settings, self._factors)
        start = self._warm_start(math.log(C), l1_ratio, objective.penalty)
        if start is None:
            start = objective.base_point()
        solution = minimise(objective, settings, history, start)
        # For a streaming solver a warm start would be a second pass, and flatter later fits.
        if not settings.streams and math.isfinite(C):
            self._points[l1_ratio, math.log(C)] = solution.point
            self._points = dict(list(self._points.items())[-2:])
        result = to_result(solution, objective, settings, history)
        statistics = replace(result.statistics, n_rows=self._n_rows)
        return replace(result, statistics=statistics, dual=None)

    def _warm_start(self, log_C: float, l1_ratio: float, penalty: Penalty) -> Floats | None:
        """Continue the line through the last two fits, if it leads here."""
        known = [(at, point) for (ratio, at), point in self._points.items() if ratio == l1_ratio]
        if len(known) < 2:
            return known[0][1] if known else None
        (before, earlier), (last, point) = known
        ahead = (log_C - last) / (last - before)
        if not 0 < ahead <= 1.5:
            return point
        return penalty.extrapolate(point, point - earlier, ahead)


@dataclass(frozen=True)
class Selection:
    """The best penalty, each fold's fit with it, and validation losses by `(l1_ratio, C)`."""

    C: float
    l1_ratio: float
    losses: dict[tuple[float, float], float]
    fold_losses: dict[tuple[float, float], list[float]]
    fits: list[FitResult]

    def start(self, settings: Settings) -> Model | None:
        """Where a refit should start. A streaming solver was judged from a cold start."""
        return None if settings.streams else self.fits[-1].model


@dataclass(frozen=True)
class _Fold:
    """A path over some rows, and the summed weight and mean log loss of the validation rows."""

    path: PenaltyPath
    weight: float
    validation_loss: Callable[[Model], float]


class _Search:
    def __init__(self, folds: Sequence[_Fold], threads: int) -> None:
        self._folds = folds
        self._threads = threads
        self._weak_C = folds[0].path.weak_C()
        self._weights = [fold.weight for fold in folds]
        if not sum(self._weights) > 0:
            raise ValueError("no held-out row has a positive weight")
        self.losses: dict[tuple[float, float], float] = {}
        self.fold_losses: dict[tuple[float, float], list[float]] = {}
        self.best_fits: list[FitResult] = []

    def score(self, l1_ratio: float, C: float) -> float:
        def fit_fold(fold: _Fold) -> tuple[FitResult, float]:
            fit = fold.path.fit(C, l1_ratio)
            return fit, fold.validation_loss(fit.model) if fold.weight else 0.0

        n_serial = _count_serial_folds(len(self._folds), self._threads)
        results = run_all(fit_fold, self._folds[:n_serial], self._threads)
        results += run_all(fit_fold, self._folds[n_serial:], self._threads)
        fits = [fit for fit, _ in results]
        losses = [loss for _, loss in results]
        loss = float(np.average(losses, weights=self._weights))
        if loss < min(self.losses.values(), default=np.inf):
            self.best_fits = fits
        self.losses[l1_ratio, C] = loss
        self.fold_losses[l1_ratio, C] = losses
        return loss

    def walk(self, l1_ratio: float, Cs: list[float]) -> None:
        """Go up through `Cs` until past the best, and on past either end if the best is there."""
        losses: list[float] = []
        for C in Cs:
            losses.append(self.score(l1_ratio, C))
            if losses[-1] > min(losses) * (1 + _NOISE):
                break
        if len(Cs) < 2:
            return
        if losses[-1] <= min(losses) * (1 + _NOISE):
            self._widen(l1_ratio, Cs[-1], max(Cs[-1] / Cs[-2], 2), losses[-2] - losses[-1])
        if losses[0] <= min(loss for (ratio, _), loss in self.losses.items() if ratio == l1_ratio):
            self._widen(l1_ratio, Cs[0], min(Cs[0] / Cs[1], 0.5), losses[1] - losses[0])

    def _widen(self, l1_ratio: float, C: float, stride: float, gain: float) -> None:
        """Go on from `C`, where the loss fell by `gain`, until it rises or levels off."""
        if math.isinf(C):
            return
        loss = self.losses[l1_ratio, C]
        stride = min(max(stride, 0.01), 100)
        for _ in range(_MAX_WIDENINGS):
            C *= stride
            last_loss, last_gain = loss, gain
            loss = self.score(l1_ratio, C)
            gain = last_loss - loss
            # Under a penalty that is far too strong the loss is level too, but only for now.
            early = stride > 1 and self._weak_C > C
            levelled = gain < _NOISE * loss and gain <= last_gain and not early
            separated = loss < _NOISE * max(self.losses.values())
            if gain < -_NOISE * loss or levelled or separated:
                return


def _count_serial_folds(n_folds: int, threads: int) -> int:
    """How many folds get one thread each. The rest would leave threads idle, so they share all."""
    return n_folds - n_folds % threads


def select_penalty(
    rows: Rows,
    splits: Sequence[tuple[RowPick, RowPick]],
    settings: Settings,
    Cs: int | Sequence[float] | None = None,
    l1_ratios: Sequence[float] | None = None,
    factors: Floats | None = None,
) -> Selection:
    """Search over `splits` of local rows into those to fit and those to hold out."""
    if not len(splits):
        raise ValueError("cross-validation needs at least one fold")
    n_serial = _count_serial_folds(len(splits), settings.threads)

    def build_fold(number: int) -> _Fold:
        threads = 1 if number < n_serial else settings.threads // (len(splits) - n_serial)
        train, test = (rows.take(pick) for pick in splits[number])
        try:
            path = PenaltyPath(train, replace(settings, threads=threads), factors)
        except ValueError as error:
            raise ValueError(f"in training fold {number + 1}, {error}") from None

        def validation_loss(model: Model) -> float:
            sampled = settings.as_sampled(model)
            return log_loss(test, sampled.probabilities(test.matrix, test.offsets, threads))

        return _Fold(path, test.class_totals.sum(), validation_loss)

    folds = run_all(build_fold, range(len(splits)), settings.threads)
    return _search_folds(folds, settings, Cs, l1_ratios)


def choose_C(
    data: Rows | Shards,
    settings: Settings,
    validation_loss: Callable[[Model], float],
    *,
    factors: Floats | None = None,
) -> Selection:
    """Fit `data` at one C after another, and choose the one with the least `validation_loss`.

    That gets each model as it applies to rows whose negatives were sampled as `data`'s were.
    """
    path = PenaltyPath(data, settings, factors)
    fold = _Fold(path, 1.0, lambda model: validation_loss(settings.as_sampled(model)))
    return _search_folds([fold], settings)


def _search_folds(
    folds: Sequence[_Fold],
    settings: Settings,
    Cs: int | Sequence[float] | None = None,
    l1_ratios: Sequence[float] | None = None,
) -> Selection:
    """Search `Cs` (values, how many, or None for a walk of its own) for each of `l1_ratios`."""
    search = _Search(folds, settings.threads)
    path = folds[0].path
    for l1_ratio in [settings.l1_ratio] if l1_ratios is None else l1_ratios:
        if Cs is None:
            first = path.first_C(l1_ratio) if l1_ratio else _FIRST_L2_C * path.unit()
            grid = [first, first * _STRIDE]
        elif isinstance(Cs, int):
            grid = path.grid(l1_ratio, Cs)
        else:
            grid = sorted(set(Cs))
        search.walk(l1_ratio, grid)
    l1_ratio, C = min(search.losses, key=search.losses.__getitem__)
    return Selection(C, l1_ratio, search.losses, search.fold_losses, search.best_fits)
