"""Newton steps in the log penalties, down the cross-validated loss and a prior."""

import numpy as np

from .._glm import Floats
from .folds import Folds
from .terms import N_FOLDS, Term

# The standard deviation of a term's log penalty around the common one.
_SPREAD = 1.2
# That of the log penalty which a term's own weights suggest, however many they are.
_EVIDENCE_SPREAD = 0.5
# The nats that a common penalty must save for each factor of e by which it is weaker.
_PRICE = 2
# Weights take a few sweeps to grow into a weaker penalty, and until then ask for a weaker one yet.
_LONGEST_STEPS = -0.5, 1.0


def tune_together(folds: Folds) -> float:
    """One sweep of the weights, and one step in a factor that all the penalties share.

    Return the nats that a whole Newton step would save.
    """
    terms, slopes = _sweep_for_slopes(folds)
    gradient, curvature = _derivatives(folds, slopes.sum(axis=0, keepdims=True))
    step = (_PRICE - gradient[0]) / (curvature[0] + 1 / _SPREAD**2)
    for term in terms:
        _move(term, step)
        term.common_penalty = term.penalty
    return float(step * (_PRICE - gradient[0]) / 2)


def tune(folds: Folds) -> float:
    """One sweep of the weights, and one step in each term's penalty. Return as above."""
    terms, slopes = _sweep_for_slopes(folds)
    gradient, curvature = _derivatives(folds, slopes)
    away = np.log([term.penalty / term.common_penalty for term in terms])
    # The loss hardly feels the penalty of weights that many rows settle, but their size tells it
    # (MacKay, 1992). Terms that overlap mislead that estimate, so it is only a prior.
    size, freedom = slopes[:, 2:].mean(axis=2).T + 1e-9
    misfit = np.log(size / freedom).clip(-3, 3)
    trust = 1 / (2 / freedom + _EVIDENCE_SPREAD**2)
    gradient += away / _SPREAD**2 + misfit * trust
    curvature += 1 / _SPREAD**2 + trust
    for term, step in zip(terms, -gradient / curvature, strict=True):
        _move(term, step)
    return float((gradient**2 / curvature).sum() / 2)


def _sweep_for_slopes(folds: Folds) -> tuple[list[Term], Floats]:
    """After a sweep, each term's `Slope` as the kernel defines it, with losses in nats."""
    folds.sweep()
    terms = list(folds.terms.values())
    slopes = np.array([term.slope for term in terms], np.float64).reshape(-1, 4, N_FOLDS)
    slopes[:, :3] /= folds.dispersion()
    return terms, slopes


def _derivatives(folds: Folds, slopes: Floats) -> tuple[Floats, Floats]:
    """Where the folds disagree by more than chance, as under drift, the gradient counts less."""
    is_span = folds.splits.is_span
    kinds = [slopes[:, 0, kind] for kind in (is_span, ~is_span) if kind.any()]
    disagreement = sum(kind.var(axis=1, ddof=1) * kind.shape[1] for kind in kinds)
    return slopes[:, 0].sum(axis=1), np.maximum(slopes[:, 1].mean(axis=1), disagreement)


def _move(term: Term, step: float) -> None:
    """Go faster while the steps agree, and slower when they turn."""
    term.rate = term.rate / 2 if step * term.last_step < 0 else min(term.rate * 1.2, 2)
    term.last_step = step
    term.penalty *= float(np.exp(np.clip(np.arcsinh(step) * term.rate, *_LONGEST_STEPS)))
