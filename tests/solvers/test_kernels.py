"""Each update kernel against the NumPy reference, on the same row order."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from clicklogit import LogisticRegression, reference
from clicklogit._glm import Penalty, as_matrix, check_rows
from clicklogit._kernels import saga
from clicklogit._kernels.saga_features import join, lay_out
from clicklogit._solvers.order import epoch_seed, permutation

N_ROWS, WIDTH = 1300, 30
PENALTIES = [(0.0, 0.0), (0.0, 3.0), (2.0, 0.0), (1.5, 40.0)]


def awkward(n_classes, kind, l1, l2):
    """Rows with long gaps, empty rows, unused columns, and a weight that must cross zero."""
    rng = np.random.default_rng(n_classes)
    dense = (rng.random((N_ROWS, WIDTH)) < 0.6 ** np.arange(1, WIDTH + 1)).astype(float)
    dense[:, 20:] = 0
    dense[[2, 3, N_ROWS - 2], 21] = 1
    dense[::17] = 0
    y = rng.integers(n_classes, size=N_ROWS)
    rows = np.flatnonzero(dense[:, 0])
    y[rows] = rows > N_ROWS // 4
    extras, factors = {}, None
    if kind != "ones":
        dense *= rng.normal(1, 1, dense.shape)
        extras["weights"] = rng.exponential(size=N_ROWS) + 0.01
        extras["offsets"] = rng.normal(size=(N_ROWS, 1 if n_classes == 2 else n_classes))
        factors = rng.random(WIDTH) * (np.arange(WIDTH) != 1)
    X = sp.csr_matrix(dense.astype(np.float32 if kind == "float32" else np.float64))
    scale = 1 if factors is None else factors
    return reference.Problem(X, y, l1 * scale, l2 * scale, **extras), extras, factors


def estimator(l1, l2, factors, **parameters):
    C, ratio = (1 / (l1 + l2), l1 / (l1 + l2)) if l1 + l2 else (np.inf, 0)
    return LogisticRegression(C=C, l1_ratio=ratio, penalty_factor=factors, **parameters)


def point_of(model):
    return np.vstack([model.coef_.T, model.intercept_])


@pytest.fixture(
    params=[(k, kind) for k in (2, 4) for kind in ("ones", "float32", "float64")]
    + [(15, "ones"), (15, "float32")],
    ids=str,
)
def shape(request):
    return request.param


@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
def test_saga_matches_the_reference(shape, l1, l2):
    problem, extras, factors = awkward(*shape, l1, l2)
    rows = check_rows(as_matrix(problem.X), problem.y, shape[0], **extras)
    counts = np.append(problem.X.getnnz(axis=0), N_ROWS) + 1.0
    preconditioner = (counts**-0.35).astype(np.float32)
    sizing = SimpleNamespace(
        preconditioner=preconditioner,
        workers=np.ones(WIDTH + 1, np.uint16),
        squares=counts[:-1].copy(),
        total_weight=counts[-1],
        scale=0.3,
        curvature=0.2,
        damping=1.0,
        penalty=Penalty(l1, l2, factors),
    )
    steps = 1 / (1 / (0.3 * preconditioner.astype(float)) + problem.l2[:, 0])
    point, expected, move = problem.zeros(), problem.zeros(), problem.zeros()
    table = reference.link(problem.scores(point))
    expected_table, gradient = table.copy(), problem.gradient(table)
    states = np.empty((1, WIDTH + 1, rows.n_scores + (rows.n_scores + 2 + (l1 > 0)) // 2))
    smoothness, work = np.zeros(N_ROWS, np.float32), np.empty(2 * rows.n_scores)
    for epoch in range(2):
        # Some rows come twice running. With two classes, a call of a few rows is one group.
        order = np.repeat(permutation(N_ROWS, epoch), 1 + (np.arange(N_ROWS) % 50 == 0))
        cuts = [*range(0, len(order), 7 if shape[0] == 2 else 1), len(order)]
        lay_out(sizing, states, point, gradient, 0, WIDTH + 1)
        for span in pairwise(cuts):
            saga.run_rows(rows, order, (0, 1), states[0], table, smoothness, l1 > 0, work, *span)
        join(sizing, states, point, gradient, point.copy(), move, 0, WIDTH + 1)
        groups, upfront = np.split(order, cuts[1:-1]), 1 / (1 + 0.2 * steps * counts)
        reference.saga_epoch(problem, groups, expected, expected_table, steps, upfront)
    # The kernel holds steps and mean steps in single precision, but its gradient must stay exact.
    assert_allclose(point, expected, atol=1e-5)
    assert_allclose(table, expected_table, atol=1e-5)
    assert_allclose(gradient, problem.gradient(table), atol=1e-10)
    assert_array_equal(point == 0, expected == 0)
    assert abs(expected[:-1]).max() > 0.1


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
def test_lazy_sgd_matches_eager_sgd(shape, l1, l2, batch_size):
    problem, extras, factors = awkward(*shape, l1, l2)
    model = estimator(l1, l2, factors, batch_size=batch_size, learning_rate=0.5)
    classes = np.arange(shape[0])
    model.partial_fit(
        problem.X, problem.y, classes, extras.get("weights"), offset=extras.get("offsets")
    )
    batches = np.split(np.arange(N_ROWS), np.arange(batch_size, N_ROWS, batch_size))
    horizons = np.full(len(batches), 1024 if batch_size == 1 else 256)
    horizons[horizons[0] :] *= 2
    expected = reference.sgd(problem, batches, 1 / horizons, rate=0.5)
    assert_allclose(point_of(model), expected, atol=1e-11)
    assert_array_equal(point_of(model) == 0, expected == 0)


def test_the_test_rows_take_a_weight_through_zero():
    problem, _, _ = awkward(2, "ones", 2.0, 0.0)
    early, late = (reference.sgd(problem, range(n), [1e-3] * n)[0, 0] for n in (300, N_ROWS))
    assert early < -0.1 < 0.1 < late


@pytest.mark.parametrize("batch_size", [1, 9, N_ROWS])
def test_sgd_epochs_match_eager_sgd(batch_size):
    problem, _, _ = awkward(2, "ones", 1.5, 40.0)
    problem.fit_intercept = False
    options = {"solver": "sgd", "batch_size": batch_size, "fit_intercept": False}
    model = estimator(1.5, 40.0, None, tol=0, max_iter=2, **options).fit(problem.X, problem.y)
    cuts = np.arange(batch_size, N_ROWS, batch_size)
    batches = [
        b for epoch in range(2) for b in np.split(permutation(N_ROWS, epoch_seed(0, epoch)), cuts)
    ]
    expected = reference.sgd(problem, batches, [2 / len(batches)] * len(batches))
    assert_allclose(point_of(model), expected, atol=1e-11)


@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
def test_ftrl_matches_the_reference(shape, l1, l2):
    problem, extras, factors = awkward(*shape, l1, l2)
    model = estimator(l1, l2, factors, solver="ftrl", learning_rate=0.3)
    classes = np.arange(shape[0])
    model.partial_fit(
        problem.X, problem.y, classes, extras.get("weights"), offset=extras.get("offsets")
    )
    expected, loss = reference.ftrl(problem, range(N_ROWS), alpha=0.3)
    assert_allclose(point_of(model), expected, atol=1e-11)
    assert model.progressive_loss_ == pytest.approx(loss, rel=1e-11)


def test_ftrl_fit_is_one_shuffled_pass():
    problem, _, _ = awkward(2, "ones", 0.5, 0.5)
    problem.fit_intercept = False
    model = estimator(0.5, 0.5, None, solver="ftrl", fit_intercept=False, learning_rate=0.1)
    model.fit(problem.X, problem.y)
    expected, loss = reference.ftrl(problem, permutation(N_ROWS, epoch_seed(0, 0)))
    assert_allclose(point_of(model), expected, atol=1e-11)
    assert model.progressive_loss_ == pytest.approx(loss, rel=1e-11)
    assert model.n_iter_ == [1]


def test_the_reference_reaches_the_optimum():
    problem, _, _ = awkward(4, "ones", 1.0, 1.0)
    model = estimator(1.0, 1.0, None, tol=1e-9).fit(problem.X, problem.y)
    found = problem.objective(reference.saga(problem, epochs=12))
    assert found == pytest.approx(problem.objective(point_of(model)), rel=1e-5)


def test_shuffles_are_even():
    places = np.array([permutation(5, epoch_seed(0, epoch)) for epoch in range(3000)])
    assert_array_equal(np.sort(places), np.tile(np.arange(5), (3000, 1)))
    assert_allclose([(places == row).mean(axis=0) for row in range(5)], 0.2, atol=0.03)
