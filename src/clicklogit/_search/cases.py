"""The sample as the kernels work on it: a row for each score, with weights near 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._glm import Codes, Floats, Targets
from .sample import Sample, sample_size
from .terms import Design

_MOST_COPIES, _N_ORDERS = 6, 64


@dataclass(frozen=True)
class Cases:
    """`designs` are the readings, and `intercepts` says which intercept each row has.

    With more than two classes, each of the sample's rows has become several `copies`, one for
    each class in its softmax, with that class's codes. The `scores` are those to start from, and
    the weights are the sample's over `unit`.
    """

    designs: list[Design]
    intercepts: Codes
    targets: Floats
    weights: Floats
    scores: Floats
    copies: int
    unit: float


def as_cases(sample: Sample, fit_intercept: bool, seed: int) -> Cases:
    given, readings = sample.targets, sample.transforms
    copies = min(given.n_scores, _MOST_COPIES)
    # Copies may double the search's usual work. Past that, the earliest rows are left out.
    n_rows = 2 * sample_size(given.n_rows * copies, len(readings)) // copies
    first = max(given.n_rows - n_rows, 0) if copies > 1 else 0
    given = given.take(slice(first, None))
    weights = np.ones(given.n_rows) if given.weights is None else given.weights
    unit = float(weights.mean())
    if not unit > 0:
        raise ValueError("no row has a positive weight")
    scores = np.zeros((1, given.n_scores)) if given.offsets is None else given.offsets
    if fit_intercept:
        logs = np.log(given.class_totals / given.class_totals.sum() + 1e-9)
        mean = 0 if given.offsets is None else np.average(scores, 0, weights)
        scores = scores - mean + (logs[1] - logs[0] if given.n_classes == 2 else logs)
    if given.n_classes == 2:
        asked, targets = np.zeros((given.n_rows, 1), np.intp), given.targets
    else:
        asked = _asked_classes(given, copies, seed)
        targets = (asked == given.targets[:, None]).ravel().astype(np.float64)
    scores = np.take_along_axis(scores, asked, axis=1)
    intercepts = Codes(asked.ravel().astype(np.int32), given.n_scores)
    if copies > 1:
        scores -= scores.max(axis=1, keepdims=True)
        rows = (first + np.arange(given.n_rows)).repeat(copies)
        readings = [
            r.take(rows).crossed(intercepts) if isinstance(r, Codes) else r[rows] for r in readings
        ]
    designs = [Design(r) if isinstance(r, Codes) else Design(intercepts, r) for r in readings]
    weights = (weights / unit).repeat(copies)
    return Cases(designs, intercepts, targets, weights, scores.ravel(), copies, unit)


def _asked_classes(given: Targets, copies: int, seed: int) -> NDArray[np.intp]:
    """For each row, its class and a few others, from a random order of them.

    Each class in a set is as likely to have drawn it, so a softmax over the set has the same
    weights as one over all the classes (McFadden, 1978).
    """
    rng = np.random.default_rng(seed)
    orders = rng.random((_N_ORDERS, given.n_classes)).argsort(axis=1)
    order, back = rng.integers([[[_N_ORDERS]], [[copies]]], size=(2, given.n_rows, 1))
    own = orders.argsort(axis=1)[order, given.targets.astype(np.intp)[:, None]]
    return orders[order, (own - back + np.arange(copies)) % given.n_classes]
