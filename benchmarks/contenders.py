"""Every solver in the race, each behind one call: fit with this much effort.

Whatever a peer's API lets a user prepare once (its own matrix type, float32, a column-major copy)
is prepared outside the clock. clicklogit gets the plain float64 CSR matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn import linear_model

from clicklogit import LogisticRegression

from . import THREADS
from .problem import Coefficients, Problem

# An effort of None leaves the stopping to the solver's own defaults.
Fit = Callable[[int | None], Coefficients]

# A solver with no limit on iterations is asked for a tolerance: this many efforts to a decade.
DECADE = 8


@dataclass(frozen=True)
class Contender:
    name: str
    prepare: Callable[[Problem], Fit]
    first_tolerance: float | None = None  # None when effort is the number of iterations

    def setting(self, effort: int) -> str:
        if self.first_tolerance is None:
            return f"max_iter={effort}"
        return f"tol={_tolerance(self.first_tolerance, effort):.2g}"


def _tolerance(first: float, effort: int) -> float:
    return first * 10 ** ((1 - effort) / DECADE)


def _stopping(effort: int | None, **others: float | None) -> dict[str, float | None]:
    """The arguments that make a solver run exactly `effort` iterations."""
    return {} if effort is None else {"max_iter": effort, **others}


def _clicklogit(problem: Problem) -> Fit:
    def fit(effort: int | None) -> Coefficients:
        return fit_clicklogit(problem, **_stopping(effort, tol=0))

    return fit


def fit_clicklogit(problem: Problem, **settings: object) -> Coefficients:
    model = LogisticRegression(**{"n_jobs": THREADS, **problem.parameters, **settings})
    model.fit(problem.X, problem.y)
    return model.coef_, model.intercept_


def _scikit_learn(solver: str, problem: Problem, dual: bool = False) -> Fit:
    X = problem.X.astype(np.float32) if solver == "saga" else problem.X

    def fit(effort: int | None) -> Coefficients:
        model = linear_model.LogisticRegression(
            **problem.parameters, solver=solver, dual=dual, **_stopping(effort, tol=1e-12)
        )
        model.set_params(random_state=0).fit(X, problem.y)
        return model.coef_, model.intercept_

    return fit


def _cyanure(solver: str, dtype: type, problem: Problem) -> Fit:
    from cyanure.estimators import Classifier

    X = problem.X.astype(dtype)
    # Cyanure averages the loss over the rows.
    strength = 1 / (problem.C * X.shape[0])
    ratio = problem.l1_ratio
    # In an elastic net its MISO solvers count lambda_2 twice, and solve this problem given half.
    ridge = (1 - ratio) / (2 if solver.endswith("miso") else 1)
    lambdas = (ratio * strength, ridge * strength) if ratio else (strength, 0)

    def fit(effort: int | None) -> Coefficients:
        model = Classifier(
            loss="logistic",
            penalty=problem.penalty,
            lambda_1=lambdas[0],
            lambda_2=lambdas[1],
            fit_intercept=problem.fit_intercept,
            solver=solver,
            # It keeps the best of the iterates that it checks.
            **_stopping(effort, tol=1e-12, duality_gap_interval=effort),
            n_threads=THREADS,
            verbose=False,
            safe=False,
        )
        model.fit(X, problem.y)
        return np.atleast_2d(model.coef_.T), np.ravel(getattr(model, "intercept_", 0))

    return fit


def _snap_ml(dual: bool, problem: Problem) -> Fit:
    import snapml

    X = problem.X.astype(np.float32).asformat("csr" if dual else "csc")

    def fit(effort: int | None) -> Coefficients:
        model = snapml.LogisticRegression(
            regularizer=1 / problem.C,
            penalty=problem.penalty,
            fit_intercept=problem.fit_intercept,
            dual=dual,
            **_stopping(effort, tol=0.0),
            n_jobs=THREADS,
        )
        model.fit(X, problem.y)
        return model.coef_, model.intercept_

    return fit


def _liblinear(solver: int, first_tolerance: float) -> Contender:
    threads = "" if solver == 7 else f" -m {THREADS}"  # the dual solver has no parallel form

    def prepare(problem: Problem) -> Fit:
        from liblinear import liblinearutil

        data = liblinearutil.problem(problem.y, problem.X)
        width = problem.X.shape[1]
        options = f"-q -s {solver}{threads} -c {problem.C}"
        if problem.fit_intercept:
            options += " -B 1" if solver == 7 else " -B 1 -R"  # -R: no penalty, primal only

        def fit(effort: int | None) -> Coefficients:
            stopping = "" if effort is None else f" -e {_tolerance(first_tolerance, effort)}"
            model = liblinearutil.train(data, options + stopping)
            sign = 1 if model.get_labels()[0] == 1 else -1  # it scores its first label
            weights = sign * np.ctypeslib.as_array(model.w, (width + problem.fit_intercept,))
            return weights[None, :width], weights[width:]

        return fit

    return Contender(f"LIBLINEAR -s {solver}{threads}", prepare, first_tolerance)


OURS = Contender("clicklogit", _clicklogit)


def peers(problem: Problem, thorough: bool) -> list[Contender]:
    """The peers that can state this problem. Likely winners come first, to set the time limit.

    `thorough` adds the variants that trail their own library's best on the generated rows.
    """
    binary, l2, l1 = problem.n_classes == 2, problem.l1_ratio == 0, problem.l1_ratio == 1

    def scikit_learn(solver: str, dual: bool = False) -> Contender:
        name = f"scikit-learn {solver}" + " dual" * dual
        return Contender(name, partial(_scikit_learn, solver, dual=dual))

    def cyanure(solver: str, dtype: type = np.float32) -> Contender:
        return Contender(f"Cyanure {solver} {dtype.__name__}", partial(_cyanure, solver, dtype))

    entries = [
        (True, cyanure("catalyst-miso")),
        (True, cyanure("qning-miso")),
        (binary and l2, scikit_learn("liblinear", dual=True)),
        (binary and l2, Contender("Snap ML dual", partial(_snap_ml, True))),
        (binary and l2, _liblinear(7, 20.0)),
        (binary and l2, _liblinear(0, 0.05)),
        (binary and l1, _liblinear(6, 0.05)),
        (l2, scikit_learn("newton-cg")),
        (l2, scikit_learn("lbfgs")),
        (binary and (l1 or l2), scikit_learn("liblinear")),
        (binary and (l1 or l2), Contender("Snap ML primal", partial(_snap_ml, False))),
        (True, scikit_learn("saga")),
        (not l2 or thorough, cyanure("miso")),
        (thorough, cyanure("catalyst-miso", np.float64)),
        (thorough, cyanure("qning-miso", np.float64)),
        (thorough, cyanure("acc-svrg")),
        (thorough, cyanure("qning-svrg")),
        (thorough, cyanure("qning-ista", np.float64)),
        (thorough and l2 and problem.X.shape[1] < 2000, scikit_learn("newton-cholesky")),
    ]
    return [contender for applies, contender in entries if applies]
