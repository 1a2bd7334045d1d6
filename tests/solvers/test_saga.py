"""SAGA's workers, and how many epochs it may take: a slower SAGA would reach the same optimum."""

import mmap
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracle import Problem, clicks

from clicklogit import LogisticRegression
from clicklogit._glm import Codes, Matrix, ThreadShards, as_matrix, check_rows, one_hot, parallel
from clicklogit._solvers import Settings, order, saga
from clicklogit._solvers.fit import build_loss, fit
from clicklogit.datasets import one_hot as generated


class StaticShards:
    """Workers that keep their own rows, as a cluster's do."""

    def __init__(self, rows, n_workers):
        cuts = np.linspace(0, rows.n_rows, n_workers + 1).astype(int).tolist()
        self._shards = ThreadShards(rows, cuts)

    def __getattr__(self, name):
        return getattr(self._shards, name)


def rows_of(X, y, **others):
    return check_rows(as_matrix(X), y, int(y.max()) + 1, **others)


def nested(n_rows=20_000):
    """Values, their buckets and their crosses, each with its own penalty, beside dense columns."""
    rng = np.random.default_rng(0)
    numbers = rng.random((3, n_rows)) ** 2

    def cut(x, size):
        return Codes(np.unique((x * size).astype(int), return_inverse=True)[1].astype("i4"), size)

    coarse = [cut(x, 6) for x in numbers]
    terms = [*coarse, *(cut(x, size) for x in numbers for size in (24, 200))]
    terms += [terms[3].crossed(terms[5]), coarse[0].crossed(coarse[1]).crossed(terms[7])]
    matrix = one_hot(terms, (numbers.T * 3 - 1).astype(np.float32))
    scores = numbers[0] * 2 - 2 + sum(rng.normal(0, 0.3, t.size)[t.codes] for t in terms[::2])
    factors = np.repeat(rng.permutation(np.geomspace(0.03, 1000, 11)), [t.size for t in terms])
    y = (scores + rng.logistic(size=n_rows) > 0).astype(int)
    return check_rows(matrix, y, 2), np.append([0.03] * 3, factors)


def assert_within(result, budget):
    assert result.converged
    assert_only_saga(result.history, budget)


def assert_fits_within(budget, X, y, sample_weight=None, **parameters):
    model = LogisticRegression(**parameters).fit(X, y, sample_weight)
    assert model.converged_
    assert_only_saga(model.history_, budget)


def assert_only_saga(history, budget):
    assert {record["solver"] for record in history} == {"saga"}
    assert len(history) <= budget


@pytest.mark.parametrize(
    ("C", "l1_ratio", "n_classes", "budget"),
    [
        (0.1, 0, 2, 6),
        (1, 0, 2, 10),
        (10, 0, 2, 22),
        (0.1, 1, 2, 9),
        (1, 0.5, 2, 16),
        (0.1, 0, 4, 7),
    ],
)
def test_epochs_on_generated_clicks(C, l1_ratio, n_classes, budget):
    assert_fits_within(budget, *generated(10_000, n_classes=n_classes), C=C, l1_ratio=l1_ratio)


def test_epochs_to_a_certificate_under_l1_with_thousands_of_coefficients():
    assert_fits_within(70, *generated(50_000, seed=3), l1_ratio=1)


def test_epochs_on_rare_clicks():
    assert_fits_within(5, *clicks(30_000, fields=(7, 24, 50, 90), bias=-6))


def test_epochs_on_rare_clicks_without_an_intercept():
    assert_fits_within(5, *clicks(30_000, fields=(7, 24, 50, 90), bias=-6), fit_intercept=False)


def test_epochs_on_uneven_weights():
    weights = np.random.default_rng(0).lognormal(0, 2, 10_000)
    assert_fits_within(10, *generated(10_000), weights, C=0.1)


def test_epochs_on_rows_sorted_by_label():
    X, y = generated(30_000)
    assert_fits_within(6, X[y.argsort()], np.sort(y), C=0.1)


def test_epochs_on_rows_sorted_by_user():
    rng, users = np.random.default_rng(0), np.arange(200_000, dtype=np.int32) // 300
    terms = [Codes(users, 667), Codes(users // 30, 23), Codes(rng.permutation(users), 667)]
    scores = sum(rng.normal(0, 0.5, term.size)[term.codes] for term in terms)
    y = (scores + rng.logistic(size=len(users)) > 2).astype(int)
    assert_within(fit(check_rows(one_hot(terms), y, 2), Settings()), 6)


@pytest.mark.skipif(sys.platform != "linux", reason="only there is the system asked")
def test_rows_that_are_not_in_memory_go_in_long_spans():
    n_rows = 1 << 21
    # Pages that were never touched count as absent.
    indices = np.frombuffer(mmap.mmap(-1, 4 * n_rows), np.int32)
    rows = check_rows(Matrix(np.arange(n_rows + 1), indices, None, 1), np.zeros(n_rows), 2)
    absent = order.shuffle_sizes(rows)
    indices[:] = 0
    assert absent.span > 100 * order.shuffle_sizes(rows).span


def test_epochs_when_the_rows_that_matter_are_nearly_alike():
    """A group of such rows would overshoot together, unless it is made smaller."""
    X, y = clicks(30_000, fields=(7, 24, 50, 90), bias=-6)
    rng, busy = np.random.default_rng(0), np.arange(30_000) % 20 == 0
    shared = sp.csr_matrix(busy[:, None] & (rng.random((30_000, 60)) < 0.95))
    y = np.where(busy, rng.integers(2, size=30_000), y)
    assert_fits_within(8, sp.hstack([X, shared], "csr"), y)


@pytest.mark.parametrize(("n_rows", "n_workers"), [(1, 1), (33, 4), (5000, 3), (70_001, 2)])
def test_the_workers_update_each_row_as_often_as_its_smoothness_asks(n_rows, n_workers):
    smoothness = np.random.default_rng(0).lognormal(0, 2, n_rows).astype(np.float32)
    unit = float(smoothness.mean())
    wanted, updates = (
        np.maximum(np.floor(smoothness.astype(float) / unit + 0.5), 1),
        np.zeros(n_rows),
    )
    for worker in range(n_workers):
        buffers = list(
            order.schedule_updates(
                smoothness, unit, n_rows, order.ShuffleSizes(5, 40), 7, worker, n_workers
            )
        )
        own = sum((np.bincount(rows, minlength=n_rows) for rows, _ in buffers), 0 * updates)
        assert not (own * updates).any()
        updates += own
        times = [time for _, times in buffers for time in times]
        assert not times or (times[0], times[1:-1:2], times[-1]) == (0, times[2::2], 1)
    assert_allclose(updates, wanted)


def test_epochs_on_nested_terms():
    rows, factors = nested()
    result = fit(rows, Settings(), factors=factors)
    assert_within(result, 10)
    problem = Problem(rows.matrix.to_scipy(), rows.targets, factors=factors)
    # Weak duality makes the bound valid whatever it is computed from; a tight fit makes it tight.
    tight = fit(rows, Settings(tol=1e-9), result.model, factors=factors).model
    bound = problem.lower_bound(SimpleNamespace(coef_=tight.coef.T, intercept_=tight.intercept))
    assert 0 < problem.value(result.model.coef, result.model.intercept) / bound - 1 < 1e-4


@pytest.mark.parametrize(("n_workers", "budget"), [(2, 11), (16, 26)])
def test_epochs_on_workers_that_keep_their_rows(n_workers, budget):
    X, y = generated(20_000)
    assert_within(fit(StaticShards(rows_of(X, y), n_workers), Settings(C=0.3)), budget)


@pytest.mark.parametrize("threads", [1, 3])
def test_indices_are_not_copied_when_the_columns_are_used(threads, monkeypatch):
    monkeypatch.setattr(parallel, "_LEAST_THREAD_WORK", 100)
    rows = nested(5000)[0]
    parts = build_loss(rows, Settings(threads=threads)).shards.parts
    assert len(parts) == threads
    for part in parts:
        assert np.shares_memory(part.matrix.indices, rows.matrix.indices)
        assert np.shares_memory(part.matrix.dense, rows.matrix.dense)


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (3, 0.5)])
def test_threads_share_the_passes_over_features(n_classes, l1_ratio, monkeypatch):
    monkeypatch.setattr(parallel, "_LEAST_THREAD_WORK", 100)
    rows, settings = rows_of(*clicks(1000, n_classes)), Settings(l1_ratio=l1_ratio, threads=3)
    alone = fit(rows, settings).model
    spans, join = set(), saga.join
    monkeypatch.setattr(saga, "_LEAST_SHARED", 0)
    monkeypatch.setattr(saga, "join", lambda *a: spans.add(a[-2:]) or join(*a))
    assert_allclose(fit(rows, settings).model.coef, alone.coef, atol=1e-9)
    assert len(spans - {(rows.matrix.width, rows.matrix.width + 1)}) == 3


@pytest.mark.parametrize("weight", [1e-249, 1.0])
def test_rows_with_nothing_to_learn_run_all_their_epochs(weight):
    model = LogisticRegression(solver="saga", fit_intercept=False, tol=0, max_iter=400)
    model.fit(sp.csr_matrix((100, 3)), np.arange(100) % 2, [weight] * 2 + [0] * 98)
    assert (model.n_iter_[0], model.coef_.any()) == (400, False)


def test_weights_that_are_lost_in_rounding_are_refused():
    with pytest.raises(ValueError, match="weights add up to less than 1e-250"):
        LogisticRegression().fit(np.eye(2), np.arange(2), [5e-324] * 2)
