"""What the classifiers share: their parameters, reading their rows, and predicting."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._glm import Floats, Matrix, Model, Rows, as_matrix, thread_count
from .._solvers import FitResult, check_factors
from .inputs import matrix_of, rows_of


@contextmanager
def unchanged_on_error(estimator: BaseEstimator) -> Iterator[None]:
    """Leave a fitted model usable if a later fit is refused or interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def _dense(coef: Any) -> Floats:
    return np.asarray(coef.toarray("F") if scipy.sparse.issparse(coef) else coef)


# A dataclass writes the `__init__` that scikit-learn asks for, with the inherited parameters too.
@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(ClassifierMixin, BaseEstimator):
    """See `LogisticRegression` for the parameters."""

    fit_intercept: bool = True
    class_weight: Any = None
    solver: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    batch_size: int = 1
    learning_rate: float | None = None
    negative_sample_rate: float = 1.0
    penalty_factor: Any = None
    n_jobs: int | None = None
    verbose: int = 0
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _read_rows(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        impressions: Any,
        offset: Any,
        known_classes: NDArray[Any] | None = None,
        *,
        reset: bool = True,
    ) -> tuple[Rows, NDArray[Any], Floats | None]:
        """Return the checked rows, their classes, and the penalty's factors."""
        matrix = matrix_of(self, X, thread_count(self.n_jobs), reset=reset)
        rows, classes = rows_of(
            matrix, y, self.class_weight, sample_weight, impressions, offset, known_classes
        )
        return rows, classes, check_factors(self.penalty_factor, matrix.width)

    def _set_result(self, result: FitResult, classes: NDArray[Any]) -> None:
        self.classes_ = classes
        self.coef_: Floats = result.model.coef.T
        self.intercept_: Floats = result.model.intercept
        self.n_iter_ = np.array([result.epochs], np.int32)
        self.converged_ = result.converged
        self.duality_gap_ = result.gap
        self.history_ = result.history

    def _model(self) -> Model:
        """The model that `coef_` and `intercept_` hold now, since callers may set them."""
        check_is_fitted(self)
        coef = _dense(self.coef_).T
        return Model(coef, np.broadcast_to(np.asarray(self.intercept_, np.float64), coef.shape[1:]))

    def _scoring(self, X: Any, offset: Any) -> tuple[Matrix, Any, int]:
        threads = thread_count(self.n_jobs)
        if isinstance(X, list | tuple | np.ndarray) and not len(X) and np.ndim(X) == 1:
            return as_matrix(np.empty((0, np.shape(self.coef_)[1]))), offset, threads
        return matrix_of(self, X, threads, reset=False), offset, threads

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which makes the pickle of a wide model small."""
        check_is_fitted(self)
        self.coef_ = scipy.sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again, with which predictions are faster."""
        check_is_fitted(self)
        self.coef_ = _dense(self.coef_)
        return self

    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """Return the linear scores: one a row for two classes, otherwise one a class.

        Parameters
        ----------
        X : sparse matrix, array or DataFrame of shape (n_rows, n_features)
        offset : array of shape (n_rows,) or (n_rows, n_classes), optional
            A fixed term added to the scores.
        """
        scores = self._model().scores(*self._scoring(X, offset))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Return the probabilities, a column for each of `classes_`. See `decision_function`."""
        return self._model().probabilities(*self._scoring(X, offset))

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Return the logarithms of `predict_proba`, finite even where that rounds to 0."""
        return self._model().log_probabilities(*self._scoring(X, offset))

    def predict(self, X: Any, *, offset: Any = None) -> NDArray[Any]:
        """Return the likeliest class of each row. See `decision_function`."""
        scores = self.decision_function(X, offset=offset)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]
