"""The threads of a fit: how many there are, and when they may run."""

import multiprocessing
import os
import subprocess
import sys
import threading

import pytest
from numpy.testing import assert_array_equal
from oracle import clicks
from sklearn.base import clone
from threadpoolctl import ThreadpoolController, threadpool_limits

from clicklogit import LogisticRegression, LogisticRegressionCV, regularization_path
from clicklogit._glm import Rows, ThreadShards, parallel
from clicklogit.datasets import one_hot


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_every_core_means_a_containers_quota(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(parallel, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (parallel.thread_count(-1), parallel.thread_count(8)) == (cores, 8)


def test_kept_threads_outlive_neither_their_block_nor_an_error(monkeypatch):
    monkeypatch.setattr(parallel, "_IDLE_SECONDS", 60)

    def other_thread():
        return parallel.run_all(lambda _: threading.current_thread(), range(2), 2)[1]

    with parallel.keeping_threads():
        first = other_thread()
        assert other_thread() is first
        assert parallel.run_all(lambda k: parallel.run_all(abs, [-k, 2], 2), [3, 4], 2)[1] == [4, 2]
    assert not first.is_alive()
    with parallel.keeping_threads():
        failed = other_thread()
        with pytest.raises(ZeroDivisionError):
            parallel.run_all(lambda k: 1 / k, [1, 0], 2)
        assert not failed.is_alive()
        assert other_thread().is_alive()


def blas_threads():
    return {each["num_threads"] for each in ThreadpoolController().select(user_api="blas").info()}


@pytest.mark.skipif(not blas_threads(), reason="this BLAS has no threads to count")
@pytest.mark.parametrize(
    "fit", [LogisticRegression().fit, LogisticRegressionCV(cv=2, Cs=2).fit, regularization_path]
)
def test_blas_has_one_thread_during_a_fit_and_its_own_after(monkeypatch, fit):
    run, seen = ThreadShards.run, []

    def counted(*args):
        seen.append(library.num_threads)
        return run(*args)

    library = ThreadpoolController().select(user_api="blas").lib_controllers[0]
    monkeypatch.setattr(ThreadShards, "run", counted)
    with threadpool_limits(2, "blas"):
        fit(*clicks())
        assert (seen[-1], blas_threads()) == (1, {2})


@pytest.mark.skipif((3, 12) <= sys.version_info < (3, 12, 3), reason="starts no thread by then")
def test_pools_work_after_the_main_thread_and_never_hold_up_the_exit():
    code = """if True:
        import threading
        from clicklogit._glm import run_all
        from clicklogit._io.pipeline import map_in_order

        def late():
            threading.main_thread().join()
            print(run_all(abs, [-1, -2, -3], 2), list(map_in_order(abs, [-4, -5], 2)))

        unfinished = map_in_order(abs, range(99), 2)
        next(unfinished)
        threading.Thread(target=late).start()
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("[1, 2, 3] [4, 5]\n", "")


@pytest.mark.parametrize("n_allowed", [0, 1])
def test_a_fit_makes_do_with_the_threads_that_the_system_allows(monkeypatch, n_allowed):
    X, y = one_hot(45_000)
    batch, online = LogisticRegression(C=0.1, n_jobs=4), LogisticRegression(learning_rate=0.1)
    expected = clone(batch).fit(X, y).coef_, clone(online).partial_fit(X[:99], y[:99]).coef_
    start, started = threading.Thread.start, []

    def start_if_allowed(thread):
        if sum(other.is_alive() for other in started) >= n_allowed:
            raise RuntimeError("can't start new thread")
        start(thread)
        started.append(thread)

    monkeypatch.setattr(threading.Thread, "start", start_if_allowed)
    assert_array_equal(batch.fit(X, y).coef_, expected[0])
    assert_array_equal(online.partial_fit(X[:99], y[:99]).coef_, expected[1])


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_during_another_threads_fit_can_fit(monkeypatch):
    X, y = clicks()
    inside, forked = threading.Event(), threading.Event()
    class_totals = Rows.class_totals.func

    def wait_for_the_fork(rows):
        if threading.current_thread() is fitting:
            inside.set()
            forked.wait()
        return class_totals(rows)

    def fit_in_child(n_threads):
        converged = LogisticRegression().fit(X, y).converged_
        sys.exit(0 if converged and blas_threads() == n_threads else 1)

    # The fit then waits with BLAS limited, and within a cached property.
    monkeypatch.setattr(Rows.class_totals, "func", wait_for_the_fork)
    fitting = threading.Thread(target=LogisticRegression().fit, args=(X, y))
    with threadpool_limits(2, "blas"):
        child = multiprocessing.get_context("fork").Process(
            target=fit_in_child, args=[blas_threads()], daemon=True
        )
        fitting.start()
        inside.wait()
        child.start()
        forked.set()
        fitting.join()
    child.join(30)
    assert child.exitcode == 0
