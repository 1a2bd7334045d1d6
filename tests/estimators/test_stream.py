"""One pass: its predictions, its default rate, and its state."""

import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracle import clicks
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

from clicklogit import LogisticRegression, read_libsvm
from clicklogit._glm import Matrix, as_matrix, check_rows
from clicklogit._solvers import Settings, Stream, rate_search


@pytest.fixture(params=["sgd", "ftrl"])
def solver(request):
    return request.param


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_row_is_predicted_by_the_model_of_those_before_it(solver, n_classes):
    X, y = clicks(n_classes=n_classes)
    whole, single = (Stream(X.shape[1], n_classes, Settings(solver=solver)) for _ in range(2))
    predicted = whole.update(check_rows(as_matrix(X), y, n_classes))
    for i in range(60):
        model = single.model()
        scores = (X[[i]] @ model.coef + model.intercept)[0]
        assert_allclose(predicted[i], expit(scores[0]) if n_classes == 2 else softmax(scores))
        single.update(check_rows(as_matrix(X[[i]]), y[[i]], n_classes))
    table = np.column_stack([1 - predicted, predicted]) if n_classes == 2 else predicted
    assert whole.progressive_loss == pytest.approx(-np.log(table[np.arange(len(y)), y]).mean())


def log(n_rows=3000, spread=2.0, seed=0):
    """Two real-valued columns, one of them mostly zero, and then four one-hot ids."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(0, 150, (n_rows, 4)) + 150 * np.arange(4)
    ones = sp.csr_matrix((np.ones(ids.size), ids.ravel(), np.arange(n_rows + 1) * 4))
    real = rng.normal(size=(n_rows, 2)) * (rng.random((n_rows, 2)) < [1, 0.3])
    X = sp.hstack([sp.csr_matrix(real.astype(np.float32)), ones], "csr")
    truth = np.append([1.0, -1.0], spread * rng.normal(size=ones.shape[1]))
    return X, (rng.random(n_rows) < expit(X @ truth)).astype(int)


def streamed(X, y, **parameters):
    return LogisticRegression(**parameters).partial_fit(X, y, np.unique(y))


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setattr(rate_search, "ENTRIES", 9000)


@pytest.mark.usefixtures("short_search")
@pytest.mark.parametrize("spread", [0, 2])
def test_the_default_rate_is_near_the_best_at_any_scale(solver, spread):
    X, y = log(9000, spread)
    options = {"solver": solver, "C": np.inf}

    def held_out(model, X):
        return log_loss(y[6000:], model.predict_proba(X[6000:]))

    fixed = {
        rate: held_out(streamed(X[:6000], y[:6000], learning_rate=rate, **options), X)
        for rate in (0.03, 0.1, 0.3, 1, 3)
    }
    assert max(fixed[0.1], fixed[1]) > 1.1 * min(fixed.values())
    for scales in ([1, 1], [1e6, 1e-6]):
        scaled = X @ sp.diags(np.append(scales, np.ones(600)))
        for learn in (LogisticRegression.partial_fit, LogisticRegression.fit):
            model = LogisticRegression(max_iter=1, tol=0, **options)
            learn(model, scaled[:6000], y[:6000])
            assert held_out(model, scaled) < 1.02 * min(fixed.values())


@pytest.mark.usefixtures("short_search")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_rate_search_ends_in_the_model_of_one_fixed_rate(solver, n_classes):
    X, y = log()
    X, y = X[:, 2:], (y + np.arange(len(y)) % 5 // 4) % n_classes
    options = {"solver": solver, "l1_ratio": 0.3, "penalty_factor": np.linspace(0, 3, 600)}
    for n_rows in (500, 3000):
        ours = streamed(X[:n_rows], y[:n_rows], **options).coef_
        fixed = [
            streamed(X[:n_rows], y[:n_rows], learning_rate=r, **options) for r in rate_search.RATES
        ]
        assert sum(np.array_equal(ours, each.coef_) for each in fixed) == 1


def test_scaling_keeps_the_penalty_in_the_callers_units(solver):
    X, y = log(600)
    X = X[:, :2] @ sp.diags([0.01, 30])
    exact = LogisticRegression(l1_ratio=0.2, tol=1e-10).fit(X, y)
    many = np.tile(np.arange(600), 20)
    for model in (
        LogisticRegression(solver=solver, l1_ratio=0.2, tol=0, max_iter=60).fit(X, y),
        streamed(X[many], y[many], solver=solver, l1_ratio=0.2, C=1 / 20),
    ):
        assert_allclose(model.coef_, exact.coef_, rtol=0.35)


@pytest.mark.usefixtures("short_search")
@pytest.mark.parametrize("form", ["values", "dense", "mostly ones"])
def test_a_stream_resumes_to_the_bit_during_and_after_its_rate_search(solver, form):
    X, y = log()
    X = (X @ sp.diags(np.append([1024, 1 / 1024], np.ones(600)))).tocsr()
    if form == "mostly ones":
        X.data[:] = 1
        X.data[2000:2100] = 50
    rng = np.random.default_rng(0)
    weights, factors = rng.integers(0, 4, len(y)), rng.random(602)
    settings = Settings(solver=solver, l1_ratio=0.2, batch_size=3)

    def rows(span, form=form):
        matrix = as_matrix(X[span])
        if form == "dense":
            ones, dense = as_matrix(X[span][:, 2:]), X[span][:, :2].toarray().astype(np.float32)
            matrix = Matrix(ones.indptr, ones.indices + 2, None, 602, dense)
        return check_rows(matrix, y[span], 2, weights=weights[span])

    whole, resumed = (Stream(602, 2, settings, factors) for _ in range(2))
    expected, parts = whole.update(rows(slice(None))), set()
    for span in map(slice, cuts := [0, 1, 2, 16, 70, 400, 1200, 2500], [*cuts[1:], None]):
        assert_array_equal(resumed.update(rows(span)), expected[span])
        parts |= set(resumed.snapshot())
        resumed = Stream.restore(602, 2, settings, resumed.snapshot(), factors)
    assert {"race", "rate"} <= parts
    np.testing.assert_equal(resumed.snapshot(), whole.snapshot())
    plain = Stream(602, 2, settings, factors)
    assert_allclose(plain.update(rows(slice(None), "values")), expected, atol=1e-3)


@pytest.mark.parametrize("part", ["features", "state", "totals", "race"])
def test_a_damaged_rate_search_is_refused(solver, part):
    X, y = log(100)
    stream = streamed(X, y, solver=solver)._stream
    snapshot = stream.snapshot()
    with pytest.raises(ValueError, match="damaged"):
        Stream.restore(stream.width, 2, stream.settings, snapshot | {part: snapshot[part][1:]})


@pytest.mark.parametrize("rate", [None, 0.1])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_partial_fit_goes_on_from_coefficients_that_were_changed(solver, first, rate):
    X, y = log(400)
    X = X @ sp.diags(1.0 * (np.arange(X.shape[1]) != 1))
    model = LogisticRegression(solver=solver, learning_rate=rate, max_iter=1, tol=0)
    getattr(model, first)(X, y)
    model.coef_[0, :2] = 0.5, 0.001
    model.intercept_ = np.array([2.0])
    row = sp.csr_matrix(([1000.0], ([0], [1])), (1, X.shape[1]))
    model.partial_fit(row, [1], sample_weight=[1e-12])
    assert_allclose([*model.coef_[0, :2], *model.intercept_], [0.5, 0.001, 2], rtol=0.01)


def test_reading_the_coefficients_changes_no_bit(solver):
    X, y = log(400)
    read, unread = (streamed(X, y, solver=solver, negative_sample_rate=0.3) for _ in range(2))
    read.predict(X)
    assert_array_equal(read.partial_fit(X, y).coef_, unread.partial_fit(X, y).coef_)


def test_a_stream_after_a_fit_takes_steps_that_suit_large_values(solver):
    X, y = log()
    X = X @ sp.diags(np.append([1e4, 1], np.ones(600)))
    model = LogisticRegression().fit(X[:2000], y[:2000])
    before = log_loss(y[2000:], model.predict_proba(X[2000:]))
    assert (
        model.set_params(solver=solver).partial_fit(X[2000:], y[2000:]).progressive_loss_ < before
    )


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_an_interrupted_call_leaves_the_model_of_its_first_rows(solver, monkeypatch):
    X, y = log(400)
    model = streamed(X[:100], y[:100], solver=solver)
    stale, end_window = model.coef_, rate_search.RateSearch._end_window

    def interrupted(self):
        if self.seen == 128:
            time.sleep(0.05)  # the caller is waiting by then
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        end_window(self)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rate_search.RateSearch, "_end_window", interrupted)
        model.partial_fit(X[100:], y[100:])
    whole = streamed(X, y, solver=solver)
    assert_array_equal(model.coef_, whole.coef_)
    assert model.progressive_loss_ == whole.progressive_loss_
    assert not np.array_equal(model.coef_, stale)


@pytest.mark.skipif("CLICKLOGIT_DATA" not in os.environ, reason="needs the real data")
@pytest.mark.parametrize("name", ["a9a_train", "w8a"])
def test_the_default_rate_is_near_the_best_on_real_rows(solver, name):
    X, y = read_libsvm(Path(os.environ["CLICKLOGIT_DATA"], "libsvm", f"{name}.svm.gz"))
    order = np.random.default_rng(0).permutation(len(y))
    default, *fixed = (
        streamed(X[order], y[order], solver=solver, learning_rate=rate).progressive_loss_
        for rate in (None, 0.03, 0.1, 0.3, 1, 2)
    )
    assert default < 1.02 * min(fixed)
