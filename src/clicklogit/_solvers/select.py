"""Choosing the penalty by the log loss of held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Floats, RowPick
from .._core.metrics import log_loss
from .._core.model import Model
from .._core.rows import Rows
from .._core.threads import run_all
from .path import Path
from .settings import STREAMING_SOLVERS, Settings
from .train import Fit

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
    fits: list[Fit]

    def start(self, settings: Settings) -> Model | None:
        """Where a refit should start. A streaming solver was judged from a cold start."""
        return None if settings.solver in STREAMING_SOLVERS else self.fits[-1].model


class _Search:
    def __init__(
        self,
        rows: Rows,
        folds: Sequence[tuple[RowPick, RowPick]],
        settings: Settings,
        factors: Floats | None,
    ) -> None:
        self._shift = settings.sampling_shift(rows.n_classes)
        # Folds that do not fill the threads share them, and go last.
        whole, left = len(folds) - len(folds) % settings.threads, len(folds) % settings.threads
        self._rounds = [range(whole), range(whole, len(folds))]
        self._threads = settings.threads

        def prepare(number: int) -> tuple[Path, Rows]:
            threads = 1 if number < whole else settings.threads // left
            train, test = (rows.take(pick) for pick in folds[number])
            try:
                return Path(train, replace(settings, threads=threads), factors), test
            except ValueError as error:
                raise ValueError(f"in training fold {number + 1}, {error}") from None

        self.folds = run_all(prepare, range(len(folds)), settings.threads)
        self._unit = self.folds[0][0].unit()
        self._weights = [test.class_totals.sum() for _, test in self.folds]
        if not sum(self._weights) > 0:
            raise ValueError("no held-out row has a positive weight")
        self.losses: dict[tuple[float, float], float] = {}
        self.fold_losses: dict[tuple[float, float], list[float]] = {}
        self.best_fits: list[Fit] = []

    def score(self, l1_ratio: float, C: float) -> float:
        def one(number: int) -> tuple[Fit, float]:
            path, test = self.folds[number]
            fit = path.fit(C, l1_ratio)
            if not self._weights[number]:
                return fit, 0.0
            # The held-out rows were sampled as the training rows were.
            model = replace(fit.model, intercept=fit.model.intercept - self._shift)
            return fit, log_loss(test, model.probabilities(test.matrix, test.offsets))

        results = [result for part in self._rounds for result in run_all(one, part, self._threads)]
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
            early = stride > 1 and self._unit > C
            levelled = gain < _NOISE * loss and gain <= last_gain and not early
            if gain < -_NOISE * loss or levelled or loss < _NOISE:
                return


def select_penalty(
    rows: Rows,
    folds: Sequence[tuple[RowPick, RowPick]],
    settings: Settings,
    Cs: int | Sequence[float] | None = None,
    l1_ratios: Sequence[float] | None = None,
    factors: Floats | None = None,
) -> Selection:
    """Search `Cs` (values, how many, or None for a walk of its own) for each of `l1_ratios`."""
    if not len(folds):
        raise ValueError("cross-validation needs at least one fold")
    search = _Search(rows, folds, settings, factors)
    path = search.folds[0][0]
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
