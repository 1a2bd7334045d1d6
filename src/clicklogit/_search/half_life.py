"""How fast old rows should fade, judged by forecasts from several points in the past."""

import math
from collections.abc import Mapping

import numpy as np

from .._glm import Floats
from .._solvers import Settings
from .folds import Folds, log_losses
from .sample import Members, Sample, Splits, expand_sample, scale_fading
from .terms import N_FOLDS

# Rows that are within this share of the log from each other fade alike.
_N_PERIODS = 400
# As shares of the rows: where each fold's past ends, and how far it then forecasts.
_ORIGINS, _HORIZON = np.linspace(0.7, 0.95, N_FOLDS), 0.25
# As shares of the log's span.
_HALF_LIVES = 0.4 / 2 ** np.arange(7)
_FIRST_SWEEPS, _NEXT_SWEEPS = 6, 3
# A forecast that fading makes worse counts this many times, since a base rate that swings to and
# fro, as that of flight delays does, rewards a short memory at some origins by luck.
_HARM = 2
# Fading must save this share of the forecasts' loss, and these nats. Smaller gains did not last,
# on cuts of bank, hotel and flights, which also set the origins and the terms' common penalty.
_MIN_SHARE, _MIN_NATS = 5e-3, 3
_PENALTY = 40


def choose_half_life(
    sample: Sample, times: Floats, start: Mapping[Members, float], settings: Settings
) -> float:
    """Halve the half-life for as long as the forecasts gain. It is infinite if they never do.

    `times` rise. The models have the terms in `start`, untuned: a term whose effect drifts would
    be tuned away before it could show that it needs a short memory.
    """
    cases = expand_sample(sample, settings.fit_intercept, settings.seed)
    span = float(np.ptp(np.quantile(times, [0.01, 0.99])))
    periods = times.searchsorted(times) * _N_PERIODS // len(times)
    period_times = np.zeros(_N_PERIODS)
    period_times[periods] = times
    ahead = (np.arange(_N_PERIODS)[:, None] + 0.5) / _N_PERIODS - _ORIGINS
    totals = np.bincount(periods.repeat(cases.copies), cases.weights, _N_PERIODS).astype(float)
    is_past, is_forecast = (ahead < 0) & (totals[:, None] > 0), (ahead > 0) & (ahead < _HORIZON)
    if not span or not is_past.any(axis=0).all():
        return math.inf
    ages = np.where(is_past, period_times[:, None], -np.inf)
    ages = ages.max(axis=0) - ages

    # No penalty is tuned here, so the folds need no held-out rows of their own.
    fitted = is_past.astype(float)
    splits = Splits(periods, fitted, np.zeros_like(fitted), is_span=np.zeros(N_FOLDS, bool))
    folds = Folds(cases, splits, settings.fit_intercept)
    folds.add_first_terms(start, _PENALTY)
    nat = folds.dispersion()
    unfaded = _forecast(folds, is_forecast, _FIRST_SWEEPS)
    best, best_gain = math.inf, 0.0
    for half_life in _HALF_LIVES * span:
        folds.reweigh(scale_fading(0.5 ** (ages / half_life), totals))
        gains = unfaded - _forecast(folds, is_forecast, _NEXT_SWEEPS)
        gain = float(np.minimum(gains, _HARM * gains).sum())
        if gain <= best_gain:
            break
        best, best_gain = float(half_life), gain
    # A row is in several forecasts.
    chance = _MIN_NATS * nat * is_forecast.sum(axis=1).max()
    return best if best_gain > max(_MIN_SHARE * unfaded.sum(), chance) else math.inf


def _forecast(folds: Folds, is_forecast: np.ndarray, n_sweeps: int) -> Floats:
    """Fit the folds further, and return the loss of each on the periods that it forecasts."""
    for _ in range(n_sweeps):
        folds.sweep()
    losses = np.zeros(N_FOLDS)
    for fold in range(N_FOLDS):
        rows = is_forecast[folds.parts, fold]
        by_row = log_losses(folds.odds[rows, fold], folds.targets[rows], folds.cases.copies)
        losses[fold] = (by_row * folds.weights[rows]).sum(dtype=np.float64)
    return losses
