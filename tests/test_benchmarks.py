"""The benchmarks' judge and search, on which every published ratio rests."""

import math
import os
import time

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks.problem import Problem
from benchmarks.race import Entry, Goal, Trial, search
from benchmarks.worker import Failed, Worker
from clicklogit.datasets import one_hot


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_objective_and_its_lower_bound(n_classes, l1_ratio, fit_intercept):
    X, y = one_hot(150, n_classes=n_classes)
    X = X[:, :25]
    problem = Problem(X, y, 0.7, l1_ratio, fit_intercept)
    # scikit-learn before 1.8 reads l1_ratio only beside this penalty, which later ones deprecate.
    penalty = {"penalty": "elasticnet"} if LogisticRegression().l1_ratio is None else {}
    model = LogisticRegression(
        **problem.parameters, **penalty, solver="saga", tol=1e-9, max_iter=10**5, random_state=0
    ).fit(X.toarray(), y)
    W, b = model.coef_, model.intercept_
    optimum = log_loss(y, model.predict_proba(X), normalize=False)
    optimum += (l1_ratio * np.abs(W).sum() + (1 - l1_ratio) / 2 * np.square(W).sum()) / 0.7

    assert problem.objective(W, b) == pytest.approx(optimum, rel=1e-12)
    assert problem.lower_bound(W, b) == pytest.approx(optimum, rel=1e-6)
    assert problem.lower_bound(W / 2, b + 1) < optimum


def searched(distance_after, limit, iterations=True):
    """Search a solver that takes 0.1 s to start and 0.1 s for each unit of effort."""
    entry = Entry("")

    def attempt(effort):
        entry.trials.append(Trial(effort, "", 0.1 + 0.1 * effort, 1 + distance_after(effort)))
        return entry.trials[-1]

    entry.verdict = search(attempt, iterations, Goal(1, limit))
    return entry


@pytest.mark.parametrize("iterations", [True, False])
@pytest.mark.parametrize(
    "distance_after",
    [
        lambda n: 1e-5,
        lambda n: 0.3**n,
        lambda n: 0.8**n,
        lambda n: n**-2.5,
        lambda n: 0.9 ** (n * n),
    ],
)
def test_search_finds_the_cheapest_fit(distance_after, iterations):
    cheapest = next(n for n in range(1, 1000) if distance_after(n) <= 1e-4)
    assert cheapest <= searched(distance_after, 60, iterations).best(1).effort <= 1.1 * cheapest


@pytest.mark.parametrize("distance_after", [lambda n: 0.99**n, lambda n: 1 / n])
def test_search_gives_a_slow_solver_up_cheaply(distance_after):
    entry = searched(distance_after, limit=3)
    assert entry.best(1) is None
    assert entry.verdict.startswith("given up")
    assert sum(trial.seconds for trial in entry.trials) < 4 * 3


@pytest.mark.parametrize("distance", [2e-4, math.inf])
def test_search_drops_a_solver_that_stalls(distance):
    entry = searched(lambda n: distance, limit=1000)
    assert entry.verdict == "does not get there"
    assert entry.trials[-1].effort < 200


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the benchmarks need fork")
def test_worker_outlives_a_hang_and_reports_a_crash():
    with Worker(lambda: lambda function, argument: function(argument)) as worker:
        with pytest.raises(TimeoutError):
            worker.call(time.sleep, 60, limit=0.05)
        assert worker.call(abs, -3) == 3
        with pytest.raises(Failed, match="exit code 7"):
            worker.call(os._exit, 7)
