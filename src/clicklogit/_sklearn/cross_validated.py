"""`LogisticRegressionCV`."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping

from .._glm import serial_blas
from .._solvers import fit, select_penalty
from .base import LinearClassifier, unchanged_on_error
from .inputs import checked_Cs, inverse, settings_of


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegressionCV(LinearClassifier):
    """Logistic regression that picks its penalty by held-out, weighted log loss, and refits.

    Parameters
    ----------
    Cs : int or list of float, optional
        Values of C, or how many to spread over the usual range. By default the search moves half
        a decade at a time. It goes from strong to weak, stops once past the best, and goes beyond
        either end of the range if the best is there.
    alphas : int or list of float, optional
        `1 / Cs`, in place of `Cs`.
    l1_ratios : float or list of float, default=0.0
        The mixes of L1 and L2 to try.
    cv : int, splitter or iterable of (train, test), default=5
        Any scikit-learn splitter, such as `TimeSeriesSplit`. A number means stratified folds.
    n_jobs : int, optional
        Threads, over which the folds are spread.
    **others
        As for `LogisticRegression`.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        The chosen penalty.
    Cs_, alphas_ : arrays
        The strengths that were tried, from strong to weak.
    cv_results_ : dict of arrays
        "C", "alpha", "l1_ratio", "log_loss" and "fold_log_loss" for each penalty that was tried.
    coef_, intercept_, classes_, n_iter_, converged_, duality_gap_, history_
        Those of the refit on all rows.

    Examples
    --------
    >>> from clicklogit import LogisticRegressionCV
    >>> from clicklogit.datasets import one_hot
    >>> X, y = one_hot(5_000)
    >>> bool(0.01 < LogisticRegressionCV().fit(X, y).C_ < 0.3)
    True
    """

    # With metadata routing, it is the splitter that asks for the groups.
    __metadata_request__fit: ClassVar = {"groups": UNUSED}

    Cs: Any = None
    alphas: Any = None
    l1_ratios: Any = 0.0
    cv: Any = 5

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        impressions: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Choose the penalty and refit. `groups` goes to the splitter; see `LogisticRegression`."""
        settings = settings_of(self)
        Cs = checked_Cs(self.Cs, self.alphas)
        ratios = np.atleast_1d(0.0 if self.l1_ratios is None else self.l1_ratios).tolist()
        ratios = [replace(settings, l1_ratio=ratio).l1_ratio for ratio in ratios]
        if not ratios:
            raise ValueError("l1_ratios is empty")
        with unchanged_on_error(self), serial_blas():
            rows, classes, factors = self._read_rows(X, y, sample_weight, impressions, offset)
            strata = np.ceil(rows.targets).astype(np.intp)
            splitter = check_cv(self.cv, strata, classifier=True)
            folds = list(splitter.split(np.empty((rows.n_rows, 0)), strata, groups))
            choice = select_penalty(rows, folds, settings, Cs, ratios, factors)
            settings = replace(settings, C=choice.C, l1_ratio=choice.l1_ratio)
            result = fit(rows, settings, choice.start(settings), factors=factors)
        self.C_ = choice.C
        self.alpha_ = inverse(choice.C)
        self.l1_ratio_ = choice.l1_ratio
        tried = sorted(choice.losses)
        self.Cs_ = np.unique([C for _, C in tried])
        self.alphas_ = np.array([inverse(C) for C in self.Cs_])
        self.cv_results_ = {
            "l1_ratio": np.array([ratio for ratio, _ in tried]),
            "C": np.array([C for _, C in tried]),
            "alpha": np.array([inverse(C) for _, C in tried]),
            "log_loss": np.array([choice.losses[key] for key in tried]),
            "fold_log_loss": np.array([choice.fold_losses[key] for key in tried]),
        }
        self._set_result(result, classes)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Ask scikit-learn's metadata routing for what the splitter needs, too."""
        to_split = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=to_split)
