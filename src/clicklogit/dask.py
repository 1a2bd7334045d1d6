"""`LogisticRegression` for rows that live on a Dask cluster. It needs the extra `dask`."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import dask
import numpy as np
import pandas as pd
import scipy.sparse
from distributed import Client, get_client
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from ._dask.blocks import by_block, is_lazy, share_tasks, sizes_of, stack_blocks
from ._dask.connect import connect, gather
from ._dask.shards import DaskShards
from ._glm import (
    MAX_CLASSES,
    Job,
    Rows,
    Totals,
    as_matrix,
    balanced_weights,
    check_vector,
    serial_blas,
)
from ._sklearn import logistic
from ._sklearn.base import unchanged_on_error
from ._sklearn.inputs import (
    class_weights_of,
    classes_in,
    distinct_labels,
    label_vector,
    numbers_of,
    rows_of,
)
from ._solvers import History, check_cluster_solver, check_factors, fit

__all__ = ["LogisticRegression"]

# An order that is not repeatable shows in any block that has both labels, so a few will do.
_CHECKED_BLOCKS = 4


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
        history = History()
        settings = self._settings()
        check_cluster_solver(settings)
        start = self._warm_start()
        with unchanged_on_error(self), serial_blas(), connect(get_client(), None) as client:
            width = self._check_columns(X, reset=True)
            factors = check_factors(self.penalty_factor, width)
            _check_row_order(client, X, y)
            classes = _find_classes(client, y) if impressions is None else np.array([0, 1])
            beside = {"sample_weight": sample_weight, "impressions": impressions, "offset": offset}
            blocks = by_block(_read_block, classes, X, width=width, y=y, **beside)
            parts = client.compute(blocks, optimize_graph=False)
            threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
            shards = DaskShards.from_futures(client, parts, threads)
            del parts
            shards = _weigh_classes(shards, class_weights_of(self.class_weight, classes))
            result = fit(shards, settings, start, factors=factors, history=history)
        self.traffic_ = shards.traffic
        self._set_result(replace(result, dual=None), classes)
        return self

    def partial_fit(self, X: Any, *args: Any, **kwargs: Any) -> Self:
        """Learn from rows that are on this machine, as the local estimator does."""
        if is_lazy(X):
            raise ValueError("partial_fit takes one row after another: give it one block at a time")
        return super().partial_fit(X, *args, **kwargs)

    def _check_columns(self, X: Any, *, reset: bool) -> int:
        """Record X's width and column names or compare them with the recorded ones."""
        if X.ndim != 2 or np.isnan(width := X.shape[1]):
            raise ValueError(f"X must have rows and a known number of columns, not {X.shape}")
        named = hasattr(X, "columns")
        empty = pd.DataFrame(columns=X.columns) if named else scipy.sparse.csr_matrix((0, width))
        validate_data(self, empty, reset=reset, skip_check_array=True)
        return int(width)

    def _delayed_model(self, X: Any) -> Any:
        """The model, to be made once on the cluster from its non-zero coefficients."""
        coef = scipy.sparse.csr_matrix(self._model().coef.T)
        self._check_columns(X, reset=False)
        return dask.delayed(_local_model, traverse=False)(coef, self.intercept_, self.classes_)

    def _lazily(self, name: str, X: Any, offset: Any) -> Any:
        method = getattr(super(), name)
        if not is_lazy(X):
            return method(X, offset=offset)
        blocks = by_block(_predict_block, self._delayed_model(X), X, method=name, offset=offset)
        return stack_blocks(blocks, sizes_of(X), method([]))

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """Return the linear scores, lazily for a Dask array."""
        return self._lazily("decision_function", X, offset)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Return the probabilities, lazily for a Dask array."""
        return self._lazily("predict_proba", X, offset)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Return the log probabilities, lazily for a Dask array."""
        return self._lazily("predict_log_proba", X, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """Return the likeliest classes, lazily for a Dask array."""
        return self._lazily("predict", X, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, which the workers add up."""
        if not is_lazy(X):
            return float(super().score(X, y, sample_weight))
        counts = by_block(_count_hits, self._delayed_model(X), X, y=y, sample_weight=sample_weight)
        hits, total = np.sum(dask.compute(*counts, optimize_graph=False), axis=0)
        return float(hits / total)


def _weigh_classes(shards: DaskShards, class_weights: Any) -> DaskShards:
    """Apply a weight for each class, or "balanced" ones over all the parts, or None."""
    if class_weights is None:
        return shards
    if isinstance(class_weights, str):
        n_classes = shards.n_classes

        def add(totals: Totals, rows: Rows) -> None:
            totals[0] += rows.class_totals

        (class_totals,), _ = shards.run(Job(lambda: [np.zeros(n_classes)], add))
        class_weights = balanced_weights(class_totals)
    return shards.map(lambda rows, threads: rows.class_weighted(class_weights))


def _local_model(coef: Any, intercept: Any, classes: Any) -> logistic.LogisticRegression:
    model = logistic.LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = coef, intercept, classes
    return model.densify()


def _predict_block(model: logistic.LogisticRegression, X: Any, method: str, offset: Any) -> Any:
    return getattr(model, method)(numbers_of(X), offset=offset)


def _count_hits(model: logistic.LogisticRegression, X: Any, y: Any, sample_weight: Any) -> Any:
    right = model.predict(numbers_of(X)) == label_vector(y, X.shape[0])
    weights = 1 if sample_weight is None else sample_weight
    weights = check_vector("sample_weight", weights, len(right))
    return weights[right].sum(), weights.sum()


def _scan_labels(
    client: Client, function: Callable[..., Any], y: Any, n_blocks: int | None = None
) -> list[Any]:
    """`function` of each block of the labels, or of the first few."""
    # These need not match X's rows, so Dask may read the one column alone.
    blocks = by_block(function, None, y.optimize() if hasattr(y, "optimize") else y)
    return gather(client, client.compute(blocks[:n_blocks], optimize_graph=False))


def _check_row_order(client: Client, X: Any, y: Any) -> None:
    """Labels that are computed apart from X match its rows only if their order is repeatable."""
    if not is_lazy(y) or share_tasks(X, y):
        return
    first = _scan_labels(client, _block_checksum, y, _CHECKED_BLOCKS)
    second = _scan_labels(client, _block_checksum, y, _CHECKED_BLOCKS)
    if first != second:
        raise ValueError(
            "y comes out in another order each time, as after a shuffle or a merge, and X was "
            "computed apart from it, so the labels would be on the wrong rows: persist the frame, "
            "and then take both X and y from it"
        )


def _block_checksum(_: None, y: Any) -> int:
    return zlib.crc32(pd.util.hash_array(np.ravel(y)).tobytes())


def _find_classes(client: Client, y: Any) -> NDArray[Any]:
    """The labels are read on their own first, so that a block of X is only ever held as rows."""
    if not is_lazy(y):
        return classes_in(_block_labels(None, y))
    found = [labels for labels in _scan_labels(client, _block_labels, y) if len(labels)]
    return classes_in(np.concatenate(found) if found else np.empty(0))


def _block_labels(_: None, y: Any) -> NDArray[Any]:
    return distinct_labels(label_vector(y, np.size(y)))[: MAX_CLASSES + 1]


def _read_block(classes: NDArray[Any], X: Any, width: int, **beside: Any) -> Rows:
    if X.shape[1] != width:
        raise ValueError(f"there are {X.shape[1]} columns, but the array says {width}")
    return rows_of(as_matrix(numbers_of(X)), class_weight=None, classes=classes, **beside)[0]
