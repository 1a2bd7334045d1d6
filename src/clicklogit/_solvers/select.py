"""Choosing the penalty by the log loss of held-out rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._glm import Floats, Model, RowPick, Rows, Shards, log_loss, run_all
from .fit import FitResult
from .path import PenaltyPath
from .settings import STREAMING_SOLVERS, Settings

# The default walk takes half a decade at a time. For L2 it starts at this C on one-hot rows.
_STRIDE = math.sqrt(10)
_FIRST_L2_C = 0.01
_MAX_WIDENINGS = 24
# Relative changes of the held-out loss under this are within the fits' own tolerance.
_NOISE = 1e-4


@dataclass(frozen=True)
class Selection:
    """The best penalty, each fold's fit with it, and held-out losses by `(l1_ratio, C)`."""

    C: float
    l1_ratio: float
    losses: dict[tuple[float, float], float]
    fold_losses: dict[tuple[float, float], list[float]]
    fits: list[FitResult]

    def start(self, settings: Settings) -> Model | None:
        """Where a refit should start. A streaming solver was judged from a cold start."""
        return None if settings.solver in STREAMING_SOLVERS else self.fits[-1].model


@dataclass(frozen=True)
class Fold:
    """A path over some rows, and the summed weight and mean log loss of the held-out ones."""

    path: PenaltyPath
    weight: float
    loss_of: Callable[[Model], float]


class _Search:
    def __init__(self, folds: Sequence[Fold], threads: int) -> None:
        self._folds, self._threads = folds, threads
        self._weak_C = folds[0].path.weak_C()
        self._weights = [fold.weight for fold in folds]
        if not sum(self._weights) > 0:
            raise ValueError("no held-out row has a positive weight")
        self.losses: dict[tuple[float, float], float] = {}
        self.fold_losses: dict[tuple[float, float], list[float]] = {}
        self.best_fits: list[FitResult] = []

    def score(self, l1_ratio: float, C: float) -> float:
        def one(fold: Fold) -> tuple[FitResult, float]:
            fit = fold.path.fit(C, l1_ratio)
            return fit, fold.loss_of(fit.model) if fold.weight else 0.0

        cut = _lone_folds(len(self._folds), self._threads)
        rounds = (self._folds[:cut], self._folds[cut:])
        results = [result for part in rounds for result in run_all(one, part, self._threads)]
        fits, losses = [fit for fit, _ in results], [loss for _, loss in results]
        loss = float(np.average(losses, weights=self._weights))
        if loss < min(self.losses.values(), default=np.inf):
            self.best_fits = fits
        self.losses[l1_ratio, C], self.fold_losses[l1_ratio, C] = loss, losses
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
        loss, stride = self.losses[l1_ratio, C], min(max(stride, 0.01), 100)
        for _ in range(_MAX_WIDENINGS if math.inf > C else 0):
            C *= stride
            last_loss, last_gain, loss = loss, gain, self.score(l1_ratio, C)
            gain = last_loss - loss
            # Under a penalty that is far too strong the loss is level too, but only for now.
            early = stride > 1 and self._weak_C > C
            levelled = gain < _NOISE * loss and gain <= last_gain and not early
            separated = loss < _NOISE * max(self.losses.values())
            if gain < -_NOISE * loss or levelled or separated:
                return


def _lone_folds(n_folds: int, threads: int) -> int:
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
    lone = _lone_folds(len(splits), settings.threads)

    def fold(number: int) -> Fold:
        threads = 1 if number < lone else settings.threads // (len(splits) - lone)
        own = replace(settings, threads=threads)
        train, test = (rows.take(pick) for pick in splits[number])
        try:
            path = PenaltyPath(train, own, factors)
        except ValueError as error:
            raise ValueError(f"in training fold {number + 1}, {error}") from None

        def loss_of(model: Model) -> float:
            sampled = settings.as_sampled(model)
            return log_loss(test, sampled.probabilities(test.matrix, test.offsets, threads))

        return Fold(path, test.class_totals.sum(), loss_of)

    folds = run_all(fold, range(len(splits)), settings.threads)
    return search_folds(folds, settings, Cs, l1_ratios)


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
    fold = Fold(path, 1.0, lambda model: validation_loss(settings.as_sampled(model)))
    return search_folds([fold], settings)


def search_folds(
    folds: Sequence[Fold],
    settings: Settings,
    Cs: int | Sequence[float] | None = None,
    l1_ratios: Sequence[float] | None = None,
) -> Selection:
    """Search `Cs` (values, how many, or None for a walk of its own) for each of `l1_ratios`."""
    search, path = _Search(folds, settings.threads), folds[0].path
    for l1_ratio in [settings.l1_ratio] if l1_ratios is None else l1_ratios:
        if Cs is None:
            first = path.first_C(l1_ratio) if l1_ratio else _FIRST_L2_C * path.unit()
            search.walk(l1_ratio, [first, first * _STRIDE])
        else:
            search.walk(
                l1_ratio, path.grid(l1_ratio, Cs) if isinstance(Cs, int) else sorted(set(Cs))
            )
    l1_ratio, C = min(search.losses, key=search.losses.__getitem__)
    return Selection(C, l1_ratio, search.losses, search.fold_losses, search.best_fits)
