"""The options of a fit, each written and checked once."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

from .._glm import Floats, Model, Penalty, check_vector


@dataclass(frozen=True)
class Method:
    """A solver's defaults, and what the training loop may do with it."""

    epochs: int = 1000
    # Whether it learns from one row after another.
    streams: bool = False
    # Whether it loses little by starting again on another working set.
    uses_working_set: bool = False


SOLVERS = {
    "auto": Method(uses_working_set=True),
    "saga": Method(uses_working_set=True),
    "newton": Method(uses_working_set=True),
    "lbfgs": Method(),
    "sgd": Method(epochs=100, streams=True),
    "ftrl": Method(epochs=1, streams=True),
}
STREAMING_SOLVERS = tuple(name for name, method in SOLVERS.items() if method.streams)
# The learning rate where none is given, and no first rows can choose one.
DEFAULT_RATE = 0.1


def _require(name: str, given: Any, kind: type, low: float, high: float, wanted: str) -> None:
    if isinstance(given, bool) or not isinstance(given, kind) or not low <= given <= high:  # type: ignore[operator]
        raise ValueError(f"{name} must be {wanted}, not {given!r}")


@dataclass(frozen=True)
class Settings:
    """See `clicklogit.LogisticRegression` for what each option means."""

    C: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    solver: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    batch_size: int = 1
    learning_rate: float | None = None
    negative_sample_rate: float = 1.0
    seed: int = 0
    threads: int = 1
    verbose: bool = False

    def __post_init__(self) -> None:
        real, whole = numbers.Real, numbers.Integral
        _require("C", self.C, real, 1e-100, math.inf, "a positive number (1e-100 or more) or inf")
        _require("l1_ratio", self.l1_ratio, real, 0, 1, "a number from 0 to 1")
        _require("tol", self.tol, real, 0, math.inf, "a number, 0 or more")
        _require("batch_size", self.batch_size, whole, 1, 2**40, "a whole number, 1 or more")
        rate = self.negative_sample_rate
        _require("negative_sample_rate", rate, real, 1e-100, 1, "above 0 and at most 1")
        if self.max_iter is not None:
            _require("max_iter", self.max_iter, whole, 0, math.inf, "a whole number, 0 or more")
        if self.learning_rate is not None:
            _require("learning_rate", self.learning_rate, real, 1e-12, 1e12, "from 1e-12 to 1e12")
        if self.fit_intercept not in (True, False):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        if not isinstance(self.solver, str) or self.solver not in SOLVERS:
            raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, not {self.solver!r}")

    @property
    def epochs(self) -> int:
        return SOLVERS[self.solver].epochs if self.max_iter is None else self.max_iter

    @property
    def streams(self) -> bool:
        return SOLVERS[self.solver].streams

    def penalty(self, factors: Floats | None = None) -> Penalty:
        return Penalty(float(self.l1_ratio / self.C), float((1 - self.l1_ratio) / self.C), factors)

    def sampling_shift(self, n_classes: int) -> float:
        """What to add to the intercept so that it describes the traffic before sampling."""
        if self.negative_sample_rate != 1 and n_classes != 2:
            raise ValueError(f"negative_sample_rate needs two classes, not {n_classes}")
        return math.log(self.negative_sample_rate)

    def as_sampled(self, model: Model) -> Model:
        """The model for rows whose negatives were sampled as the training rows' were."""
        return Model(model.coef, model.intercept - self.sampling_shift(model.n_classes))


def check_cluster_solver(settings: Settings) -> None:
    if settings.streams:
        raise ValueError(
            f"solver {settings.solver} takes one row after another, so it cannot use a cluster"
        )


def check_factors(given: Any, width: int) -> Floats | None:
    """Check `penalty_factor`."""
    return None if given is None else check_vector("penalty_factor", given, width, "feature")
