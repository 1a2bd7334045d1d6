"""The folds' weights, loss and gradient, against Newton's method on dense matrices."""

import numpy as np
import pytest
from scipy.special import expit

from clicklogit._glm.codes import Codes
from clicklogit._search.folds import Folds
from clicklogit._search.sample import Cases, Splits
from clicklogit._search.terms import N_FOLDS, Design, Term


def dense_loss(X, y, weights, offsets, penalties):
    total = 0
    for fold in range(N_FOLDS):
        held, w = np.arange(len(y)) * N_FOLDS // len(y) == fold, np.zeros(X.shape[1])
        for _ in range(12):
            p, own = expit(X @ w + offsets), weights * ~held
            hessian = X.T * (own * p * (1 - p)) @ X + np.diag(penalties)
            w += np.linalg.solve(hessian, X.T @ (own * (y - p)) - penalties * w)
        scores = X @ w + offsets
        total += (weights * (np.logaddexp(0, scores) - y * scores))[held].sum()
    return total


def test_loss_and_its_gradient_by_each_log_penalty():
    rng, n = np.random.default_rng(0), 600
    codes, number = rng.integers(15, size=n, dtype=np.int32), rng.normal(size=n).astype(np.float32)
    has = rng.random((n, 6)) < 0.3
    tags = Codes(has.nonzero()[1].astype(np.int32), 6, np.append(0, has.sum(axis=1).cumsum()))
    X = np.column_stack([np.ones(n), np.eye(15)[codes], has, number])
    weights, offsets = rng.uniform(0.5, 1.5, n), rng.normal(0, 0.3, n)
    y = 1.0 * (rng.random(n) < expit(X @ rng.normal(0, 0.6, 23) + offsets))
    zeros, penalties = Codes(np.zeros(n, np.int32), 1), np.array([9.0, 20.0, 30.0])
    designs = [Design(Codes(codes, 15)), Design(tags), Design(zeros, number)]
    folds = Folds(
        Cases(designs, zeros, y, weights, offsets, 1, 1), Splits.at_random(np.arange(n) / n), True
    )
    folds.terms = {(j,): Term(design, penalties[j]) for j, design in enumerate(designs)}
    for _ in range(60):
        folds.sweep()

    def loss(change):
        each = np.repeat([0, *penalties * np.exp(change)], [1, 15, 6, 1])
        return dense_loss(X, y, weights, offsets, each)

    assert folds.loss() == pytest.approx(loss(np.zeros(3)), rel=1e-5)
    gradient = [(loss(change) - loss(-change)) / 2e-3 for change in np.eye(3) * 1e-3]
    assert [t.slope[0].sum() for t in folds.terms.values()] == pytest.approx(gradient, abs=2e-3)
