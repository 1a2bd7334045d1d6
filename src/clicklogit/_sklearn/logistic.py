"""`LogisticRegression`."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._glm import Floats, Model, Pool, cached_property, serial_blas
from .._solvers import (
    FitResult,
    FitStatistics,
    History,
    Settings,
    Stream,
    fit,
    refuse_overflow,
)
from .base import LinearClassifier, unchanged_on_error
from .inputs import UNSET, classes_in, penalty_options, settings_of


@dataclass(eq=False, repr=False)
class LogisticRegression(LinearClassifier):
    """Logistic regression, sigmoid or softmax, for wide and sparse data.

    It minimises scikit-learn's objective, in which the intercept is not penalised::

        sum(weight * log_loss) + (l1_ratio * |W|_1 + (1 - l1_ratio) / 2 * |W|_2^2) / C

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        Another way to give `l1_ratio`, or `C=inf`. A contradiction is an error.
    C : float, default=1.0
        The inverse strength of the penalty; `inf` for none.
    alpha : float, optional
        The strength of the penalty, `1 / C`, in place of `C`.
    l1_ratio : float, default=0
        0 is L2, 1 is L1, and between is elastic net.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        "balanced" gives every class the same total weight.
    solver : {"auto", "saga", "newton", "lbfgs", "sgd", "ftrl"}, default="auto"
        "auto" runs SAGA, and hands over to Newton's method if that stalls.
    tol : float, default=1e-4
        The relative distance of the objective from its optimum at which to stop.
    max_iter : int, optional
        The most epochs; with `tol=0`, exactly this many. By default 1 for "ftrl", 100 for "sgd"
        and 1000 for the others.
    batch_size : int, default=1
        The rows in a step of "sgd".
    learning_rate : float, optional
        The step of "sgd", or alpha of "ftrl". Without it, columns are scaled to about 1, and one
        pass chooses the rate on its first rows. The other solvers find their own.
    negative_sample_rate : float, default=1.0
        The share of the negatives that the training rows kept. Predictions are for all traffic.
    penalty_factor : array of shape (n_features,), optional
        Multiplies each feature's penalty; 0 leaves a feature unpenalised.
    warm_start : bool, default=False
        Start `fit` from the current coefficients.
    n_jobs : int, optional
        Threads: one by default, and -1 for every core.
    verbose : int, default=0
        Show a progress bar.
    random_state : int or RandomState, optional
        Decides the order of the rows. None is a fixed seed: the same call gives the same model.

    Attributes
    ----------
    coef_ : array of shape (1, n_features) or (n_classes, n_features)
    intercept_ : array of shape (1,) or (n_classes,)
    classes_ : array of shape (n_classes,)
    n_iter_ : array of shape (1,)
        The epochs that `fit` ran.
    converged_ : bool
        Whether `fit` got within `tol`.
    duality_gap_ : float
        An upper bound on the objective's relative distance from the optimum.
    history_ : list of dict
        For each epoch: "epoch", "seconds", "solver", "objective" and "distance".
    progressive_loss_ : float
        For "sgd", "ftrl" and `partial_fit`: the mean log loss of the first pass, each row being
        predicted before it was learned from.

    Examples
    --------
    >>> from clicklogit import LogisticRegression
    >>> from clicklogit.datasets import one_hot
    >>> X, y = one_hot(5_000)
    >>> model = LogisticRegression(C=0.1).fit(X, y)
    >>> model.converged_, model.predict_proba(X).shape
    (True, (5000, 2))
    """

    penalty: str | None = UNSET
    _: KW_ONLY
    C: float = 1.0
    alpha: float | None = None
    # scikit-learn's tools read this as 0, and `penalty` can tell that it was not given.
    l1_ratio: float | None = False
    warm_start: bool = False

    def _settings(self) -> Settings:
        return settings_of(self, **penalty_options(self.penalty, self.C, self.alpha, self.l1_ratio))

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        impressions: Any = None,
        offset: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : sparse matrix, array or DataFrame of shape (n_rows, n_features)
        y : array of shape (n_rows,)
            Labels of any kind or, with `impressions`, counts of clicks.
        sample_weight : array of shape (n_rows,), optional
        impressions : array of shape (n_rows,), optional
            How many impressions each row stands for.
        offset : array of shape (n_rows,) or (n_rows, n_classes), optional
            A fixed term in the score, such as position bias or a base model's log odds.
        """
        history = History()
        settings = self._settings()
        start = self._warm_start()
        dual = None if start is None else getattr(self, "_dual", None)
        with unchanged_on_error(self), serial_blas():
            rows, classes, factors = self._read_rows(X, y, sample_weight, impressions, offset)
            result = fit(rows, settings, start, dual=dual, factors=factors, history=history)
        self._set_result(result, classes)
        return self

    def _warm_start(self) -> Model | None:
        return self._model() if self.warm_start and hasattr(self, "classes_") else None

    def _set_result(self, result: FitResult, classes: NDArray[Any]) -> None:
        super()._set_result(result, classes)
        self._stream: Stream | None = None
        self._dual = result.dual
        self._statistics: FitStatistics = result.statistics
        self.__dict__.pop("progressive_loss_", None)
        if result.history and "progressive_loss" in result.history[0]:
            self.progressive_loss_ = result.history[0]["progressive_loss"]

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which makes the pickle of a wide model small.

        A later `partial_fit` takes the features without a coefficient for new ones.
        """
        super().sparsify()
        if hasattr(self, "_statistics"):
            self._statistics = self._statistics.keep(self.coef_.nonzero()[1])
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        impressions: Any = None,
        offset: Any = None,
    ) -> Self:
        """Learn from more rows, in their order, with "ftrl" if that is the solver, or else "sgd".

        Any split of the rows into calls gives the same model. It carries on from `coef_` and
        `intercept_`, also if `fit` or the caller set them. An interrupted call leaves the model of
        the rows up to some point. The other parameters are those of `fit`.

        Parameters
        ----------
        classes : array, optional
            Every label that will occur. The first call needs it, unless the labels are clicks:
            0 and 1, or booleans.
        """
        settings = self._settings()
        settings = replace(settings, solver="ftrl" if settings.solver == "ftrl" else "sgd")
        if isinstance(self.class_weight, str):
            raise ValueError(
                f"partial_fit cannot use class_weight={self.class_weight!r}, which needs all the "
                "rows at once: give a dict of weights"
            )
        fitted = hasattr(self, "classes_")
        with unchanged_on_error(self):
            known = self._streamed_classes(y, classes, impressions)
            rows, known, factors = self._read_rows(
                X, y, sample_weight, impressions, offset, known, reset=not fitted
            )
            refuse_overflow(rows)
            stream = self._current_stream(rows.matrix.width, len(known), settings, factors)
        for stale in ("coef_", "intercept_", "_streamed", "_dual", "_statistics"):
            self.__dict__.pop(stale, None)
        self._stream = stream
        self.classes_ = known
        self.n_iter_ = np.ones(1, np.int32)
        self.history_ = []
        self.converged_ = False
        self.duality_gap_ = np.inf
        try:
            # A signal reaches only the main thread, so the other one stops between two blocks.
            with Pool(1) as pool:
                pool.submit(stream.update, rows).result()
        finally:
            self.progressive_loss_ = stream.progressive_loss
        return self

    def _current_stream(
        self, width: int, n_classes: int, settings: Settings, factors: Floats | None
    ) -> Stream:
        """The stream that holds the model as it is now."""
        stream: Stream | None = getattr(self, "_stream", None)
        # Coefficients that were set or read may have been changed.
        visible = self._model() if {"coef_", "intercept_"} & set(vars(self)) else None
        if stream is not None:
            if visible is not None:
                stream.assign(visible)
            stream.retune(settings, factors)
            return stream
        stream = Stream(width, n_classes, settings, factors)
        if visible is not None:
            if hasattr(self, "_statistics"):
                stream.continue_fit(self._statistics)
            stream.assign(visible)
        return stream

    def _streamed_classes(self, y: Any, given: Any, impressions: Any) -> NDArray[Any]:
        named = None if given is None else classes_in(np.asarray(given))
        if hasattr(self, "classes_"):
            if named is not None and not np.array_equal(named, self.classes_):
                raise ValueError(f"classes={given!r} is not the same as before: {self.classes_}")
            return self.classes_
        if named is not None:
            return named
        y = np.asarray(y)
        if impressions is not None:
            return np.array([0, 1])
        if y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all():
            return np.array([0, 1], y.dtype)
        raise ValueError("classes must be passed on the first call to partial_fit")

    # A stream's coefficients are worked out when first read, so that a small batch costs its own
    # non-zeros and not the model's width. `fit` sets plain attributes over these.
    @cached_property
    def _streamed(self) -> Any:
        stream = vars(self).get("_stream")
        if stream is None:
            raise AttributeError("the model has no coefficients until it is fitted")
        return stream.model()

    @cached_property
    def coef_(self) -> Floats:  # type: ignore[override]
        return self._streamed.coef.T

    @cached_property
    def intercept_(self) -> Floats:  # type: ignore[override]
        return self._streamed.intercept

    def __getstate__(self) -> dict[str, Any]:
        # The dual point is a probability for each training row, which a saved model must not hold.
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in ("_dual", "_streamed")}
