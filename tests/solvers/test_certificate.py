"""`converged_` holds, whatever the columns, the weights and the penalty."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracle import Problem, clicks
from scipy.special import expit

from clicklogit import LogisticRegression
from clicklogit._solvers import refinement
from clicklogit.datasets import one_hot


def random_problem(seed):
    """One-hot fields beside nearly collinear columns, whose difference carries the signal."""
    rng = np.random.default_rng(seed)
    n_rows, n_classes = rng.integers(60, 400), rng.choice([2, 2, 3])
    ones, y = clicks(n_rows, n_classes, fields=(3, rng.integers(4, 20)), seed=seed)
    common = rng.normal(rng.choice([0, 30]), 1, (n_rows, 1))
    own = rng.normal(size=(n_rows, rng.integers(4))) + rng.random() * y[:, None]
    real = (common + own * 10 ** rng.uniform(-4, -1)) * 10 ** rng.uniform(-2, 5, own.shape[1])
    X = sp.hstack([ones, real], "csr")
    factors = 10 ** rng.uniform(-1, 1, X.shape[1]) * (rng.random(X.shape[1]) > rng.choice([0, 0.2]))
    options = {
        "C": np.inf if rng.random() < 0.15 else 10 ** rng.uniform(-1, 3),
        "l1_ratio": rng.choice([0, 0.5, 1, 1]),
        "fit_intercept": bool(rng.random() < 0.8),
    }
    return X, y, rng.lognormal(0, rng.choice([0, 2]), n_rows), factors, options


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_are_certified_within_tol(seed):
    X, y, weights, factors, options = random_problem(seed)
    model = LogisticRegression(penalty_factor=factors, **options).fit(X, y, weights)
    excess = Problem(X, y, weights=weights, factors=factors, **options).excess(model)
    assert model.converged_
    assert excess - 1e-9 <= model.duality_gap_ <= 1e-4
    assert model.n_iter_[0] < 80


@pytest.mark.parametrize("solver", ["auto", "saga", "newton", "lbfgs"])
@pytest.mark.parametrize("options", [{"C": np.inf}, {"penalty_factor": [0, 0]}, {"l1_ratio": 1}])
def test_a_duration_is_found_between_two_timestamps(solver, options):
    rng = np.random.default_rng(0)
    start, dwell = 1.7e9 + rng.uniform(0, 3e6, 2000), rng.exponential(30, 2000)
    y = rng.random(2000) < expit(dwell / 20 - 2.5)
    X = np.column_stack([start, start + dwell])
    model = LogisticRegression(solver=solver, **options).fit(X, y)
    # The coefficients are so small that L1 adds less than the tolerance.
    best = Problem(np.column_stack([start, dwell]), y, np.inf).optimum()
    assert model.converged_
    assert abs(Problem(X, y, np.inf).excess(model, best)) < 1e-4


def test_l1_on_the_powers_of_a_year():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2025, 2000).astype(float)
    X, u = year[:, None] ** [1, 2, 3], (year - 2007) / 10
    y = rng.random(2000) < expit(0.5 * u**3 - u**2)
    model = LogisticRegression(l1_ratio=1).fit(X, y)
    assert model.n_iter_[0] < 50
    assert Problem(X, y, 1, 1).excess(model) < 1e-4


@pytest.mark.parametrize(("C", "l1_ratio"), [(20, 1), (np.inf, 0)])
def test_more_columns_than_a_direct_solve_takes(C, l1_ratio, monkeypatch):
    monkeypatch.setattr(refinement, "MOST_VARIABLES", 10)
    X, y = clicks(2000)
    weights = np.random.default_rng(0).lognormal(0, 1, len(y))
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y, weights)
    assert Problem(X, y, C, l1_ratio, weights).excess(model) - 1e-9 <= model.duality_gap_ <= 1e-4


@pytest.mark.parametrize(("l1_ratio", "factor"), [(1, 1), (0, 0)])
def test_collinear_columns_beside_thousands_of_ids(l1_ratio, factor):
    ids, y = one_hot(4000)
    rng = np.random.default_rng(0)
    start, dwell = 1.7e9 + rng.uniform(0, 3e6, 4000), rng.exponential(30 + 20 * y)
    options = {"C": 0.5, "l1_ratio": l1_ratio}
    factors = np.append([factor, factor], np.ones(ids.shape[1]))
    X = sp.hstack([np.column_stack([start, start + dwell]), ids], "csr")
    model = LogisticRegression(penalty_factor=factors, **options).fit(X, y)
    assert model.n_iter_[0] < 80
    # The same model with well-scaled columns, whose weights are too small for L1 to matter.
    easy = sp.hstack([np.column_stack([(start - 1.7e9) / 1e6, dwell / 30]), ids], "csr")
    factors[:2] = 0
    best = LogisticRegression(penalty_factor=factors, tol=1e-7, **options).fit(easy, y)
    ours, theirs = (Problem(each, y, factors=factors, **options) for each in (X, easy))
    assert abs(ours.value_of(model) / theirs.value_of(best) - 1) < 1e-4


@pytest.mark.parametrize("seed", range(10))
def test_the_active_set_method_meets_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(20, 30))
    ridge = np.full(30, 1e-9)
    hessian, gradient = A.T @ A + np.diag(ridge), A.T @ rng.normal(size=20)
    l1, point = rng.random(30) * (np.arange(30) > 2), rng.normal(size=30) * (rng.random(30) < 0.7)
    move = refinement.minimise_quadratic(hessian, gradient, l1, point, ridge)
    slopes, used = gradient + hessian @ move, point + move != 0
    assert 3 < used.sum() <= 20
    assert_allclose(slopes[used], -(l1 * np.sign(point + move))[used], atol=1e-8)
    assert (abs(slopes[~used]) <= l1[~used] + 1e-8).all()
