"""`regularization_path`."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._glm import Floats, serial_blas
from .._solvers import PenaltyPath, warn_if_unconverged
from .inputs import UNSET, checked_Cs, inverse
from .logistic import LogisticRegression


@dataclass(frozen=True)
class RegularizationPath:
    """A fitted `LogisticRegression` in `models` for each of the rising `Cs`."""

    Cs: Floats
    models: list[LogisticRegression]

    @property
    def alphas(self) -> Floats:
        """`1 / Cs`."""
        return np.array([inverse(C) for C in self.Cs])

    @property
    def coefs(self) -> Floats:
        """Every model's `coef_`, stacked."""
        return np.stack([model.coef_ for model in self.models])

    @property
    def intercepts(self) -> Floats:
        """Every model's `intercept_`, stacked."""
        return np.stack([model.intercept_ for model in self.models])


def regularization_path(
    X: Any,
    y: Any,
    Cs: Any = None,
    *,
    alphas: Any = None,
    sample_weight: Any = None,
    impressions: Any = None,
    offset: Any = None,
    **parameters: Any,
) -> RegularizationPath:
    """Fit one penalty after another, from strong to weak, each starting from those before.

    Parameters
    ----------
    X, y, sample_weight, impressions, offset
        As for `LogisticRegression.fit`.
    Cs : int or list of float, default=10
        Values of C, or how many. With an L1 part they start where every weight vanishes and span
        three decades. For L2 they run from 0.001 to 3 on one-hot rows.
    alphas : int or list of float, optional
        `1 / Cs`, in place of `Cs`.
    **parameters
        Those of `LogisticRegression`, such as `l1_ratio`.

    Examples
    --------
    >>> from clicklogit import regularization_path
    >>> from clicklogit.datasets import one_hot
    >>> path = regularization_path(*one_hot(5_000), Cs=4, l1_ratio=1)
    >>> [bool(model.coef_.any()) for model in path.models]
    [False, True, True, True]
    """
    if {"C", "alpha"} & set(parameters) or parameters.get("penalty", UNSET) in (None, "none"):
        raise ValueError("a path takes its strengths from Cs, not from C, alpha or penalty=None")
    template = LogisticRegression(**parameters)
    Cs = checked_Cs(Cs, alphas) or 10
    settings = template._settings()
    rows, classes, factors = template._read_rows(X, y, sample_weight, impressions, offset)
    path = PenaltyPath(rows, settings, factors)
    Cs = path.grid(settings.l1_ratio, Cs) if isinstance(Cs, int) else sorted(Cs)
    models = [copy.copy(template).set_params(C=C) for C in Cs]
    with serial_blas():
        for model in models:
            result = path.fit(model.C, settings.l1_ratio)
            warn_if_unconverged(result, settings)
            model._set_result(result, classes)
    return RegularizationPath(np.array(Cs), models)
