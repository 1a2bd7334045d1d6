"""A matrix with a dense part behaves as the same numbers do in plain CSR."""

import pickle
from dataclasses import fields, replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Problem, clicks

from clicklogit._glm import Loss, Matrix, ThreadShards, as_matrix, check_rows
from clicklogit._solvers import Settings, fit


def split_rows(n_classes=2, unused=0, **others):
    """Rows with three dense columns beside ones, and the same as a SciPy matrix."""
    ones, y = clicks(n_classes=n_classes)
    rng = np.random.default_rng(1)
    dense = (rng.normal(size=(len(y), 3)) + 0.3 * y[:, None]).astype(np.float32)
    dense[::5, 1] = 0
    X = sp.hstack([dense, sp.csr_matrix((len(y), unused)), ones], "csr", float)
    matrix = Matrix(
        ones.indptr.astype(np.int64), ones.indices + 3 + unused, None, X.shape[1], dense
    )
    return check_rows(matrix, y, n_classes, **others), X


@pytest.mark.parametrize("pick", [slice(None), slice(7, 90), slice(1, 50, 3), np.array([5, 2, 5])])
def test_taking_rows(pick):
    rows, X = split_rows()
    taken = pickle.loads(pickle.dumps(rows.matrix.take(pick)))
    assert_array_equal(taken.to_scipy().toarray(), X[pick].toarray())


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 2, 600)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_pass_agrees(n_classes, weights):
    rows, X = split_rows(n_classes, unused=100, weights=weights)
    results = []
    for each in (rows, replace(rows, matrix=as_matrix(X))):
        loss = Loss.from_shards(ThreadShards(each, [0, 250, 600]))
        loss = loss.keep(np.delete(np.arange(loss.width), [1, 9]))
        point = np.random.default_rng(0).normal(size=loss.zeros().shape)
        at = loss.evaluate(point)
        results.append(
            [
                at.value,
                at.gradient,
                loss.hessian_product(at.probabilities, point),
                loss.hessian_diagonal(at.probabilities, point[:-1, 0].copy()),
                loss.dual(at.probabilities, point / 100).gradient,
                *(getattr(loss.columns, field.name) for field in fields(loss.columns)),
            ]
        )
    for ours, plain in zip(*results, strict=True):
        assert_allclose(ours, plain, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("solver", ["saga", "newton", "lbfgs"])
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (2, 1), (3, 0.5)])
def test_batch_solvers_reach_the_optimum(solver, n_classes, l1_ratio):
    rows, X = split_rows(n_classes)
    factors = np.geomspace(0.1, 10, X.shape[1])
    model = fit(rows, Settings(l1_ratio=l1_ratio, solver=solver, tol=1e-7), factors=factors).model
    problem = Problem(X, rows.targets, l1_ratio=l1_ratio, factors=factors)
    assert problem.value(model.coef, model.intercept) == pytest.approx(problem.optimum(), rel=1e-6)
    assert_allclose(model.scores(rows.matrix), X @ model.coef + model.intercept, atol=1e-12)


@pytest.mark.parametrize("solver", ["sgd", "ftrl"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_streaming_solvers_take_the_same_steps(solver, n_classes):
    rows, X = split_rows(n_classes)
    settings = Settings(l1_ratio=0.5, solver=solver, tol=0, max_iter=2)
    plain = fit(replace(rows, matrix=as_matrix(X)), settings).model
    assert_allclose(fit(rows, settings).model.coef, plain.coef, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indptr": np.array([0, 1, 2], np.int32)}, "indptr must be .* int64"),
        ({"indptr": np.array([0, 1, 3], np.int64)}, "from 0 to 2"),
        ({"indices": np.array([1, 2], np.int64)}, "indices must be .* int32"),
        ({"indices": np.arange(4, dtype=np.int32)[::2]}, "contiguous"),
        ({"values": np.ones(2, np.float16)}, "float32 or float64"),
        ({"values": np.ones(1)}, "2 indices but 1 values"),
        ({"dense": np.ones((2, 1))}, "dense must be .* float32"),
        ({"dense": np.ones((3, 1), np.float32)}, "3 rows, not 2"),
        ({"dense": np.ones((2, 2), np.float32).T}, "contiguous"),
        ({"dense": np.ones((2, 4), np.float32)}, "at least 4"),
    ],
)
def test_a_matrix_refuses_arrays_that_a_kernel_would_misread(change, message):
    matrix = Matrix(np.arange(3, dtype=np.int64), np.array([1, 2], np.int32), None, 3)
    with pytest.raises((TypeError, ValueError), match=message):
        replace(matrix, **change)
