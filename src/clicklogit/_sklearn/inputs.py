"""scikit-learn's conventions for X, y and the options, translated to the core's."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._glm import Matrix, Rows, as_matrix, check_rows, thread_count
from .._solvers import Settings

# What existing scikit-learn code asks for, and the solver here that does that job.
_SOLVER_NAMES = {
    "liblinear": "auto",
    "sag": "saga",
    "newton-cg": "newton",
    "newton-cholesky": "newton",
}
_PENALTY_RATIOS = {"l2": 0.0, "l1": 1.0}
UNSET = "auto"
MAX_PENALTIES = 10_000


def inverse(strength: float) -> float:
    """C for alpha, or alpha for C."""
    return 1 / strength if strength else np.inf


def C_of(alpha: Any) -> float:
    if (
        isinstance(alpha, bool)
        or not isinstance(alpha, numbers.Real)
        or not 0 <= float(alpha) <= 1e100
    ):
        raise ValueError(f"alpha must be a number from 0 to 1e100, not {alpha!r}")
    return inverse(float(alpha))


def penalty_options(penalty: Any, C: Any, alpha: Any, l1_ratio: Any) -> dict[str, Any]:
    """Reconcile `penalty` with the strength, and with `l1_ratio` if that was given."""
    if alpha is not None:
        if C != 1.0:
            raise ValueError(f"give C or alpha, which is 1 / C, not C={C!r} and alpha={alpha!r}")
        C = C_of(alpha)
    if l1_ratio is False:
        l1_ratio = None
    if penalty == UNSET:
        return {"C": C, "l1_ratio": l1_ratio or 0.0}
    if penalty is None or penalty == "none":
        if C not in (1.0, np.inf) or l1_ratio:
            raise ValueError(f"penalty=None contradicts C={C!r} with l1_ratio={l1_ratio!r}")
        return {"C": np.inf, "l1_ratio": 0.0}
    if penalty == "elasticnet":
        if l1_ratio is None:
            raise ValueError('penalty="elasticnet" needs an l1_ratio')
        return {"C": C, "l1_ratio": l1_ratio}
    if not isinstance(penalty, str) or penalty not in _PENALTY_RATIOS:
        raise ValueError(f'penalty must be "l2", "l1", "elasticnet" or None, not {penalty!r}')
    if l1_ratio not in (None, _PENALTY_RATIOS[penalty]):
        raise ValueError(f"penalty={penalty!r} contradicts l1_ratio={l1_ratio!r}")
    return {"C": C, "l1_ratio": _PENALTY_RATIOS[penalty]}


def checked_Cs(Cs: Any, alphas: Any) -> int | list[float] | None:
    """A count of penalties or their values of C, from whichever was given."""
    if Cs is not None and alphas is not None:
        raise ValueError("give Cs or alphas, which are 1 / Cs, not both")
    name, given = ("Cs", Cs) if alphas is None else ("alphas", alphas)
    if given is None:
        return None
    if isinstance(given, numbers.Integral) and 1 <= int(given) <= MAX_PENALTIES:
        return int(given)
    if np.ndim(given) != 1 or not 1 <= len(given) <= MAX_PENALTIES:
        raise ValueError(
            f"{name} must be a count or a list of 1 to {MAX_PENALTIES} values, not {given!r}"
        )
    if alphas is not None:
        return [C_of(alpha) for alpha in alphas]
    return [float(Settings(C=C).C) for C in Cs]


def settings_of(estimator: Any, **penalty: Any) -> Settings:
    """The settings that an estimator's parameters stand for."""
    solver, state = estimator.solver, estimator.random_state
    return Settings(
        fit_intercept=estimator.fit_intercept,
        solver=_SOLVER_NAMES.get(solver, solver) if isinstance(solver, str) else solver,
        tol=estimator.tol,
        max_iter=estimator.max_iter,
        batch_size=estimator.batch_size,
        learning_rate=estimator.learning_rate,
        negative_sample_rate=estimator.negative_sample_rate,
        seed=0 if state is None else int(check_random_state(state).randint(2**31 - 1)),
        threads=thread_count(estimator.n_jobs),
        verbose=bool(estimator.verbose),
        **penalty,
    )


def numbers_of(X: Any, estimator: BaseEstimator | None = None, least_rows: int = 0) -> Any:
    """X as a sparse matrix or a dense array of floats."""
    if not scipy.sparse.issparse(X):
        return check_array(
            X,
            accept_sparse=True,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_samples=least_rows,
            estimator=estimator,
        )
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}. Reshape your data")
    return X


def matrix_of(estimator: BaseEstimator, X: Any, threads: int, *, reset: bool) -> Matrix:
    """Check X, and record its width and column names or compare them with the recorded ones."""
    array = numbers_of(X, estimator, least_rows=int(reset))
    named = X if hasattr(X, "columns") else array
    validate_data(estimator, named, reset=reset, skip_check_array=True)
    return as_matrix(array, threads)


def label_vector(y: Any, n_rows: int) -> NDArray[Any]:
    """y as a vector, with the messages that scikit-learn's checks expect."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    y = np.asarray(y)
    if y.ndim != 1 or y.dtype.kind == "c":
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"inconsistent numbers of samples: X has {n_rows} rows and y has {len(y)}")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"y contains NaN or infinity at row {np.isfinite(y).argmin()}")
    return y


def distinct_labels(y: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels, sorted, if scikit-learn would take them for classes."""
    if y.dtype.kind in "biuf" and len(y):
        # Sorting a million clicks would take a tenth of the fit.
        ends = np.array([y.min(), y.max()])
        n_at_ends = np.count_nonzero(y == ends[0]) + np.count_nonzero(y == ends[1])
        if n_at_ends == len(y) and all(float(end).is_integer() for end in ends):
            return ends
    try:
        check_classification_targets(y)
        return np.unique(y)
    except TypeError:
        raise ValueError("y has missing labels, or labels of different types") from None


def classes_in(y: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels, sorted, of which there must be two or more."""
    classes = distinct_labels(y)
    if len(classes) < 2:
        found = f"only one class: {classes.tolist()[0]!r}" if len(classes) else "no rows"
        raise ValueError(f"a fit needs two classes or more, but y has {found}")
    return classes


def class_numbers(y: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    """Each label's position in `classes`. As in scikit-learn, labels must match exactly."""
    if len(classes) == 2:
        positions = y == classes[1]
        is_known = positions | (y == classes[0])
    else:
        order = np.argsort(classes)
        positions = order[np.minimum(np.searchsorted(classes[order], y), len(classes) - 1)]
        is_known = classes[positions] == y
    if not is_known.all():
        row = is_known.argmin()
        label = y[row : row + 1].tolist()[0]
        raise ValueError(f"row {row} has the label {label!r}, not one of {classes.tolist()}")
    return positions


def class_weights_of(class_weight: Any, classes: NDArray[Any]) -> Any:
    """One weight for each class, None or "balanced"."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be a dict, "balanced" or None, not {class_weight!r}')
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class that has a weight; a misspelt label leaves a class without one.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}")
    return [class_weight.get(label, 1.0) for label in labels]


def rows_of(
    matrix: Matrix,
    y: Any,
    class_weight: Any,
    sample_weight: Any,
    impressions: Any,
    offset: Any,
    classes: NDArray[Any] | None = None,
) -> tuple[Rows, NDArray[Any]]:
    """Return checked rows and their classes."""
    y = label_vector(y, matrix.n_rows)
    if classes is None:
        classes = classes_in(y) if impressions is None else np.array([0, 1])
    rows = check_rows(
        matrix,
        class_numbers(y, classes) if impressions is None else y,
        len(classes),
        weights=sample_weight,
        class_weights=class_weights_of(class_weight, classes),
        impressions=impressions,
        offsets=offset,
    )
    return rows, classes
