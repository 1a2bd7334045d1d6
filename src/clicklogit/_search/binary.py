"""The sample as rows with two classes and weights near 1, which is what the kernels work on."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from .._core.arrays import Floats
from .._core.codes import Codes
from .._core.rows import Targets
from .._solvers.settings import Settings
from .sample import Sample
from .terms import Design

_MOST_COPIES = 6


@dataclass(frozen=True)
class Binary:
    """`designs` are the readings, and `intercepts` says which intercept each row has.

    A loss summed over these rows is one of the sample's mean times `total`. A penalty on these
    rows is one on the sample's divided by `unit`.
    """

    designs: list[Design]
    intercepts: Codes
    targets: Floats
    weights: Floats
    offsets: Floats
    total: float
    unit: float


def as_binary(sample: Sample, settings: Settings) -> Binary:
    """With more than two classes, a row is copied for its own class and for a few others.

    Each copy asks whether the row is of one class, and has that class's codes.
    """
    given, readings = sample.targets, sample.readings
    weights = np.ones(given.n_rows) if given.weights is None else given.weights
    unit = float(weights.mean())
    if not unit > 0:
        raise ValueError("no row has a positive weight")
    weights, targets = weights / unit, given.targets
    if given.n_classes == 2:
        intercepts = Codes(np.zeros(given.n_rows, np.int32), 1)
        offsets = np.zeros(given.n_rows) if given.offsets is None else given.offsets[:, 0]
    else:
        asked = _asked_classes(given, settings.seed)
        copies = asked.shape[1]
        rows = np.arange(given.n_rows).repeat(copies)
        intercepts = Codes(asked.ravel().astype(np.int32), given.n_classes)
        readings = [
            r.take(rows).crossed(intercepts) if isinstance(r, Codes) else r[rows] for r in readings
        ]
        # To second order, this makes the loss and the penalty those of a softmax.
        others = 1 - 1 / copies
        weights, unit = weights[rows] * others, unit / others**2
        targets = (intercepts.codes == targets[rows]).astype(np.float64)
        offsets = np.zeros(len(rows))
        if given.offsets is not None:
            own = np.take_along_axis(given.offsets, asked, axis=1)
            rest = [logsumexp(np.delete(own, k, axis=1), axis=1) for k in range(copies)]
            offsets = (own - np.stack(rest, axis=1)).ravel()
    designs = [Design(r) if isinstance(r, Codes) else Design(intercepts, r) for r in readings]
    return Binary(designs, intercepts, targets, weights, offsets, given.n_rows, unit)


def _asked_classes(given: Targets, seed: int) -> np.ndarray:
    """For each row, its class and then a run of the others from a random one on."""
    n_classes, own = given.n_classes, given.targets.astype(np.intp)[:, None]
    first = np.random.default_rng(seed).integers(n_classes - 1, size=own.shape)
    ahead = 1 + (first + np.arange(min(n_classes, _MOST_COPIES) - 1)) % (n_classes - 1)
    return np.hstack([own, (own + ahead) % n_classes])
