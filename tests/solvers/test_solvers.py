"""Every solver against an independent optimum, and what its stopping reports."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Problem, clicks
from sklearn.exceptions import ConvergenceWarning

from clicklogit import LogisticRegression, LogisticRegressionCV
from clicklogit._glm import parallel
from clicklogit.datasets import one_hot


@pytest.fixture
def small_shares(monkeypatch):
    """Make test-sized rows take several threads and several blocks."""
    monkeypatch.setattr(parallel, "_LEAST_THREAD_WORK", 100)
    monkeypatch.setattr(parallel, "BLOCK_WORK", 3000)


@pytest.mark.parametrize("solver", ["auto", "saga", "newton", "lbfgs"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("C", "l1_ratio"), [(1, 0), (1, 1), (0.3, 0.5), (np.inf, 0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_reaches_the_optimum(solver, n_classes, C, l1_ratio, fit_intercept):
    X, y = clicks(n_classes=n_classes, fields=(2, 4, 6))
    weights = np.random.default_rng(0).exponential(size=len(y))
    problem = Problem(X, y, C, l1_ratio, weights, fit_intercept=fit_intercept)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, solver=solver, fit_intercept=fit_intercept)
    excess = problem.excess(model.fit(X, y, weights))
    assert model.converged_
    assert -1e-9 < excess <= min(1e-4, model.duality_gap_ + 1e-12)
    assert fit_intercept or not model.intercept_.any()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    "options",
    [{"solver": "sgd", "learning_rate": 0.5}, {"solver": "ftrl", "learning_rate": 0.5}],
    ids=["sgd", "ftrl"],
)
def test_streaming_solvers_approach_the_same_optimum(n_classes, l1_ratio, options):
    X, y = clicks(n_classes=n_classes)
    model = LogisticRegression(C=0.3, l1_ratio=l1_ratio, tol=0, max_iter=300, **options).fit(X, y)
    assert Problem(X, y, 0.3, l1_ratio).excess(model) < 3e-3


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_full_batch_descent_reaches_the_optimum(l1_ratio):
    X, y = clicks(fields=(2, 6))
    options = {"solver": "sgd", "batch_size": len(y), "learning_rate": 0.3, "max_iter": 5000}
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio, **options).fit(X, y)
    assert Problem(X, y, 0.1, l1_ratio).excess(model) < 1e-4


@pytest.mark.parametrize("solver", ["saga", "newton", "lbfgs", "sgd", "ftrl"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_gap_is_always_an_upper_bound(solver, n_classes, l1_ratio):
    X, y = clicks(200, n_classes, fields=(3, 8))
    rng = np.random.default_rng(1)
    offset = rng.normal(size=(200, 1 if n_classes == 2 else 3))
    weights, factors = rng.exponential(size=200), rng.uniform(0.2, 3, X.shape[1])
    problem = Problem(X, y, 0.5, l1_ratio, weights, offset, factors)
    optimum = problem.optimum()
    for epochs in (0, 1, 2, 5, 40):
        model = LogisticRegression(
            C=0.5, l1_ratio=l1_ratio, solver=solver, tol=0, max_iter=epochs, penalty_factor=factors
        ).fit(X, y, weights, offset=offset)
        assert model.n_iter_ == [epochs] == [len(model.history_)]
        assert problem.excess(model, optimum) <= model.duality_gap_ + 1e-12


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-9])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_tol_is_the_distance_from_the_optimum(tol, l1_ratio):
    X, y = clicks()
    model = LogisticRegression(l1_ratio=l1_ratio, tol=tol).fit(X, y)
    problem = Problem(X, y, 1, l1_ratio)
    assert problem.excess(model) <= tol
    assert model.history_[-1]["objective"] == pytest.approx(problem.value_of(model), rel=1e-12)
    assert [record["epoch"] for record in model.history_] == list(range(1, model.n_iter_[0] + 1))


def test_running_out_of_epochs_warns_with_the_distance():
    X, y = clicks()
    with pytest.warns(ConvergenceWarning, match=r"after 2 epochs.*may be up to \d.*max_iter"):
        model = LogisticRegression(max_iter=2).fit(X, y)
    assert not model.converged_


@pytest.mark.usefixtures("small_shares")
@pytest.mark.parametrize("n_jobs", [2, 3, 16])
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (2, 1), (3, 0.5)])
def test_threads_reach_the_optimum_and_repeat_exactly(n_jobs, n_classes, l1_ratio):
    X, y = clicks(1000, n_classes)
    order = np.argsort(y, kind="stable")
    X, y = X[order], y[order]
    first, second = (LogisticRegression(l1_ratio=l1_ratio, n_jobs=n_jobs).fit(X, y) for _ in "ab")
    assert Problem(X, y, 1, l1_ratio).excess(first) < 1e-4
    assert_array_equal(first.coef_, second.coef_)
    assert_array_equal(first.predict_proba(X), second.set_params(n_jobs=1).predict_proba(X))


def test_the_seed_decides_the_model():
    X, y = clicks()
    fits = [LogisticRegression(random_state=seed).fit(X, y).coef_ for seed in (None, None, 1, 1)]
    assert_array_equal(fits[0], fits[1])
    assert_array_equal(fits[2], fits[3])
    assert not np.array_equal(fits[0], fits[2])


@pytest.mark.parametrize("valued", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_working_set_misses_no_column(n_classes, valued, monkeypatch):
    """With no margin, the first working set lacks columns that the optimum needs."""
    monkeypatch.setattr("clicklogit._solvers.working_set._DEVIATIONS", -0.5)
    X, y = one_hot(3000, n_classes=n_classes)
    if valued:
        X.data = np.random.default_rng(0).uniform(0.5, 2, X.nnz)
    model = LogisticRegression(C=0.3, l1_ratio=1, tol=1e-8).fit(X, y)
    problem = Problem(X, y)
    gradient = X.T @ problem.residuals(X @ model.coef_.T + model.intercept_) * 0.3
    used = model.coef_.T != 0
    assert used.sum() > 100
    assert abs(gradient).max() < 1.02
    assert_allclose(gradient[used], -np.sign(model.coef_.T[used]), atol=0.02)


def test_fits_in_several_threads_at_once():
    X, y = one_hot(2000)

    def fit(C):
        return LogisticRegression(C=C, n_jobs=2).fit(X, y).coef_

    Cs = [0.01, 0.1, 1] * 2
    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(list(pool.map(fit, Cs)), [fit(C) for C in Cs])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
@pytest.mark.usefixtures("small_shares")
def test_fits_after_a_fork():
    X, y = clicks()
    expected = LogisticRegression(n_jobs=2).fit(X, y).coef_
    if (child := os.fork()) == 0:
        same = False
        try:
            signal.alarm(60)
            same = np.array_equal(LogisticRegression(n_jobs=2).fit(X, y).coef_, expected)
        finally:
            os._exit(0 if same else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.fixture
def interruptible():
    """A test run in the background starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before or signal.SIG_DFL)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
@pytest.mark.parametrize("solver", ["saga", "newton", "lbfgs", "sgd"])
def test_ctrl_c_stops_a_fit_and_its_threads(kind, solver):
    X, y = one_hot(30_000)
    model = kind(solver=solver, tol=0, max_iter=2000, n_jobs=2)
    threads = set(threading.enumerate())
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(X, y)
    timer.join()
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
    assert set(threading.enumerate()) <= threads
    assert not hasattr(model, "n_features_in_")


def test_verbose_shows_a_bar(capsys):
    model = LogisticRegression(verbose=1).fit(*clicks())
    shown = capsys.readouterr()
    assert f"{model.n_iter_[0]} epochs" in shown.err
    assert not shown.out
