"""`LogisticRegression` for rows that live on a Dask cluster. It needs the extra `dask`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, Self

import dask
import numpy as np
import scipy.sparse
from distributed import Client, get_client
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from ._cluster.blocks import blocks_beside, by_rows, is_lazy, stacked
from ._cluster.shards import DaskShards, gather
from ._cluster.train import check_solver, cluster_loss, resolved_weights
from ._core.matrix import as_matrix
from ._core.rows import MAX_CLASSES, Rows
from ._estimators import logistic
from ._estimators.base import unchanged_on_error
from ._estimators.inputs import class_weights_of, classes_in, distinct_labels, label_vector, rows_of
from ._solvers.loop import History
from ._solvers.settings import checked_factors
from ._solvers.train import fit_objective, objective_of

__all__ = ["LogisticRegression"]


class LogisticRegression(logistic.LogisticRegression):
    """`clicklogit.LogisticRegression`, fitted on the current `distributed.Client`.

    It has the same parameters, objective, `tol` and certificate. `X` is a Dask array of SciPy CSR
    or dense blocks, and the rows stay on the workers. Predictions for a Dask array are lazy.
    `n_jobs` limits the threads used on each worker, and by default all are. The solvers "sgd" and
    "ftrl" take one row after another, and are refused.

    Attributes
    ----------
    traffic_ : Traffic
        `rounds` over the rows, and the bytes of them all: `bytes_out` to each worker, and
        `bytes_back` from each of its threads.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from clicklogit.dask import LogisticRegression
    >>> from clicklogit.datasets import one_hot
    >>> X, y = one_hot(2_000)
    >>> X = da.from_array(X, chunks=(500, -1), asarray=False)
    >>> with Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    ...     model = LogisticRegression(C=0.1).fit(X, da.from_array(y))
    ...     model.predict_proba(X).compute().shape
    (2000, 2)
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        impressions: Any = None,
        offset: Any = None,
    ) -> Self:
        """Fit a Dask array. The other arguments may be Dask arrays or series, or plain arrays."""
        if not is_lazy(X):
            raise ValueError("X is not a Dask array: clicklogit.LogisticRegression fits local data")
        history, settings = History(), self._settings()
        check_solver(settings)
        start = self._model() if self.warm_start and hasattr(self, "classes_") else None
        client = get_client()
        with unchanged_on_error(self):
            X = self._checked(X, reset=True)
            factors = checked_factors(self.penalty_factor, X.shape[1])
            parts, classes = _rows_on(client, X, y, sample_weight, impressions, offset)
            threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
            shards = DaskShards.where_held(client, parts, threads)
            by_class = class_weights_of(self.class_weight, classes)
            if (by_class := resolved_weights(shards, len(classes), by_class)) is not None:
                shards = shards.map(lambda rows, threads: rows.class_weighted(by_class))
            del parts
            loss = cluster_loss(shards, X.shape[1], len(classes))
            result = fit_objective(
                objective_of(loss, settings, factors), settings, start, None, history
            )
        self.traffic_ = shards.traffic
        self._adopt(replace(result, dual=None), classes, settings)
        return self

    def partial_fit(self, X: Any, *args: Any, **kwargs: Any) -> Self:
        """Learn from rows that are on this machine, as the local estimator does."""
        if is_lazy(X):
            raise ValueError("partial_fit takes one row after another: give it one block at a time")
        return super().partial_fit(X, *args, **kwargs)

    def _checked(self, X: Any, *, reset: bool) -> Any:
        array = by_rows(X)
        if array.ndim != 2 or np.isnan(array.shape[1]):
            raise ValueError(f"X must have rows and a known number of columns, not {array.shape}")
        empty = (
            X.partitions[0].head(0)
            if hasattr(X, "columns")
            else scipy.sparse.csr_matrix((0, array.shape[1]))
        )
        validate_data(self, empty, reset=reset, skip_check_array=True)
        return array

    def _lazily(self, method: Callable[..., Any], X: Any, offset: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, offset=offset)
        coef = scipy.sparse.csr_matrix(self._model().coef.T)
        X = self._checked(X, reset=False)
        parts = (coef, self.intercept_, self.classes_)
        model = dask.delayed(_local_model, traverse=False)(*parts)
        pairs = zip(X.to_delayed().ravel(), blocks_beside(X, "offset", offset), strict=True)
        blocks = [dask.delayed(method)(model, block, offset=part) for block, part in pairs]
        meta = method(_local_model(*parts), scipy.sparse.csr_matrix((0, X.shape[1])))
        return stacked(blocks, X.chunks[0], meta)

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """Return the linear scores, lazily for a Dask array."""
        return self._lazily(logistic.LogisticRegression.decision_function, X, offset)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Return the probabilities, lazily for a Dask array."""
        return self._lazily(logistic.LogisticRegression.predict_proba, X, offset)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Return the log probabilities, lazily for a Dask array."""
        return self._lazily(logistic.LogisticRegression.predict_log_proba, X, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """Return the likeliest classes, lazily for a Dask array."""
        return self._lazily(logistic.LogisticRegression.predict, X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, which the workers add up."""
        if not is_lazy(X):
            return float(super().score(X, y, sample_weight))
        predicted = self.predict(X)
        beside = (
            blocks_beside(predicted, *pair) for pair in (("y", y), ("sample_weight", sample_weight))
        )
        counts = map(dask.delayed(_hits), predicted.to_delayed(), *beside)
        hits, total = np.sum(dask.compute(*counts), axis=0)
        return float(hits / total)


def _hits(predicted: NDArray[Any], y: Any, weights: Any) -> tuple[float, float]:
    weights = np.broadcast_to(1.0 if weights is None else weights, predicted.shape)
    return weights[predicted == label_vector(y, len(predicted))].sum(), weights.sum()


def _local_model(coef: Any, intercept: Any, classes: Any) -> logistic.LogisticRegression:
    model = logistic.LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = coef.toarray("F"), intercept, classes
    return model


def _rows_on(client: Client, X: Any, *given: Any) -> tuple[list[Any], NDArray[Any]]:
    """Check each block where it is, and return the futures of its `Rows`, and the classes."""
    names = ("y", "sample_weight", "impressions", "offset")
    beside = [blocks_beside(X, *pair) for pair in zip(names, given, strict=True)]
    classes = np.array([0, 1])
    if given[2] is None:
        # The labels are read on their own first, so that a block of X is only ever held as rows.
        labels = gather(
            client, client.compute(list(map(dask.delayed(_labels), count(), beside[0])))
        )
        classes = classes_in(np.concatenate([part for part in labels if len(part)] or [[]]))
    to_rows = dask.delayed(partial(_rows, X.shape[1], classes), traverse=False)
    return client.compute(list(map(to_rows, count(), X.to_delayed().ravel(), *beside))), classes


@contextmanager
def _in_block(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in block {number}, {error}") from None


def _labels(number: int, y: Any) -> NDArray[Any]:
    with _in_block(number):
        return distinct_labels(label_vector(y, np.size(y)))[: MAX_CLASSES + 1]


def _rows(width: int, classes: NDArray[Any], number: int, X: Any, *beside: Any) -> Rows:
    y, weights, impressions, offset = beside
    with _in_block(number):
        if X.shape[1] != width:
            raise ValueError(f"there are {X.shape[1]} columns, but the array says {width}")
        return rows_of(as_matrix(X), y, None, weights, impressions, offset, classes)[0]
