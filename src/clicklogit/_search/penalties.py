"""Moving each term's penalty down the gradient of the cross-validated loss."""

import numpy as np

from .folds import Folds
from .terms import N_FOLDS

# The prior's standard deviation for a term's log penalty, around the common one.
_SPREAD = 1.5


def tune(folds: Folds, together: bool = False) -> None:
    """One sweep of the weights and adjoints, and one step in each log penalty or their common one.

    The gradient by a log penalty is `penalty * weights . adjoint` (Pedregosa, 2016).
    """
    folds.fit()
    folds.fit_adjoint()
    terms, unit = list(folds.terms.values()), folds.dispersion()
    by_fold, noise = np.zeros((len(terms), N_FOLDS)), np.zeros(len(terms))
    for j, term in enumerate(terms):
        parts = term.weights * term.adjoint * np.float32(term.penalty / unit)
        by_fold[j] = np.einsum("jk->k", parts)
        noise[j] = np.square(np.einsum("jk->j", parts), dtype=np.float64).sum()
    if together:
        by_fold[:], noise[:] = by_fold.sum(axis=0), noise.sum()
    gradient = by_fold.sum(axis=1)
    noise = np.maximum(noise, by_fold.var(axis=1, ddof=1) * N_FOLDS)
    if terms and not together:
        away = np.log([term.penalty / term.home for term in terms])
        gradient += (away - np.median(away)) / _SPREAD**2
    moves = -np.tanh(gradient / np.sqrt(noise + 1 / _SPREAD**2) / 2)
    for term, move in zip(terms, moves, strict=True):
        term.rate = term.rate / 2 if move * term.last < 0 else min(term.rate * 1.2, 2)
        term.last = move
        term.penalty *= float(np.exp(move * term.rate))
        if together:
            term.home = term.penalty
