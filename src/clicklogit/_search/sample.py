"""What the search is given, and the same rows as its kernels want them."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._glm import Codes, Floats, Ints, Targets
from .terms import N_FOLDS, Design, Singles

# A term: one to four sorted positions in `Sample.transforms`.
Members = tuple[int, ...]

_MAX_ENTRIES, _MAX_ROWS, _MIN_ROWS = 20_000_000, 500_000, 50_000
# Every number of copies must divide the `CHUNK` of `ablation.pyx`.
_MAX_COPIES, _N_CLASS_ORDERS = 6, 64


@dataclass(frozen=True)
class Splits:
    """Which rows each fold's model is fitted to, and which rows judge it.

    Each row is in one of the `parts`. `fitted` and `held_out` have a part's weight in each fold.
    A fold `is_span` if it holds out a span of the rows' order, and not rows at random.

    Below, `positions` and `draws` have a number from 0 up to 1 for each row: how far along the
    order it is, and a random one. Rows that must stay together have equal numbers.
    """

    parts: Ints
    fitted: Floats
    held_out: Floats
    is_span: NDArray[np.bool_]

    @classmethod
    def at_random(cls, draws: Floats) -> Self:
        held_out = np.eye(N_FOLDS)
        parts = (draws * N_FOLDS).astype(np.intp)
        return cls(parts, 1 - held_out, held_out, np.zeros(N_FOLDS, bool))

    @classmethod
    def in_spans(cls, positions: Floats) -> Self:
        return replace(cls.at_random(positions), is_span=np.ones(N_FOLDS, bool))

    @classmethod
    def both_ways(cls, positions: Floats, draws: Floats) -> Self:
        """Half of the folds hold out a span, and half hold out random rows.

        A row that no random fold has drawn judges the fold of its span.
        """
        folds, n_spans = np.arange(N_FOLDS), N_FOLDS // 2
        spans, lots = np.divmod(np.arange(n_spans * N_FOLDS)[:, None], N_FOLDS)
        held_out = folds == np.where(lots < n_spans, spans, lots)
        fitted = ~held_out & (folds != spans)
        parts = (positions * n_spans).astype(np.intp) * N_FOLDS + (draws * N_FOLDS).astype(np.intp)
        return cls(parts, fitted.astype(float), held_out.astype(float), folds < n_spans)


@dataclass(frozen=True)
class Sample:
    """Rows to choose terms on.

    A transform that is an array is linear and standardised, and is never crossed. Two transforms
    of one of the table's `columns` cross only if `clock` has both. `fading` multiplies the weights.
    """

    transforms: list[Codes | Singles]
    columns: list[int]
    clock: frozenset[int]
    targets: Targets
    splits: Splits
    fading: Floats | None = None


def sample_size(n_transforms: int, n_classes: int) -> int:
    """How many rows the search can afford. Many classes may double its work."""
    n_copies = 1 if n_classes == 2 else min(n_classes, _MAX_COPIES)
    n_rows = min(_MAX_ROWS, max(_MAX_ENTRIES // max(n_transforms, 1), _MIN_ROWS))
    return min(n_rows, 2 * n_rows // n_copies)


@dataclass(frozen=True)
class Cases:
    """The sample with a row for each score, and with weights near 1.

    With more than two classes, each of the sample's rows has become several `copies`, one for
    each class in its softmax, with that class's codes. `classes` says which score a row is, and
    `designs` are the transforms. The `scores` are those to start from, and the weights are the
    sample's over `unit`.
    """

    designs: list[Design]
    classes: Codes
    targets: Floats
    weights: Floats
    scores: Floats
    copies: int
    unit: float

    def design(self, members: Members) -> Design:
        if len(members) == 1:
            return self.designs[members[0]]
        return Design(reduce(Codes.crossed, [self.designs[j].codes for j in members]))


def expand_sample(sample: Sample, fit_intercept: bool, seed: int) -> Cases:
    given, transforms = sample.targets, sample.transforms
    given = replace(given, weights=cap_weights(given))
    assert given.weights is not None
    unit = float(given.weights.mean())
    if not unit > 0:
        raise ValueError("no row has a positive weight")
    scores = np.zeros((1, given.n_scores)) if given.offsets is None else given.offsets
    if fit_intercept:
        logs = np.log(given.class_totals / given.class_totals.sum() + 1e-9)
        mean = 0 if given.offsets is None else np.average(scores, 0, given.weights)
        scores = scores - mean + (logs[1] - logs[0] if given.n_classes == 2 else logs)

    copies = min(given.n_scores, _MAX_COPIES)
    if given.n_classes == 2:
        drawn, targets = np.zeros((given.n_rows, 1), np.intp), given.targets
    else:
        drawn = _draw_classes(given, copies, seed)
        targets = (drawn == given.targets[:, None]).ravel().astype(np.float64)
    scores = np.take_along_axis(scores, drawn, axis=1)
    classes = Codes(drawn.ravel().astype(np.int32), given.n_scores)
    if copies > 1:
        scores -= scores.max(axis=1, keepdims=True)
        rows = np.arange(given.n_rows).repeat(copies)
        transforms = [
            t.take(rows).crossed(classes) if isinstance(t, Codes) else t[rows] for t in transforms
        ]
    designs = [Design(t) if isinstance(t, Codes) else Design(classes, t) for t in transforms]
    weights = given.weights / unit
    if sample.fading is not None:
        weights *= scale_fading(sample.fading, weights)
    weights = weights.repeat(copies)
    return Cases(designs, classes, targets, weights, scores.ravel(), copies, unit)


def cap_weights(targets: Targets) -> Floats:
    """The rows' weights, winsorised so that no few rows decide a choice.

    Of n rows with clicks, none counts for more clicks than the one of rank sqrt(n), and so too
    for the non-clicks.
    """
    if targets.weights is None:
        return np.ones(targets.n_rows)
    weights = targets.weights
    shares = [1.0] if targets.n_classes > 2 else [targets.targets, 1 - targets.targets]
    for share in shares:
        amounts = weights * share
        positive = amounts[amounts > 0]
        if len(positive):
            rank = len(positive) - math.isqrt(len(positive))
            cap = np.partition(positive, rank)[rank]
            weights = weights * (cap / np.maximum(amounts, cap))
    return weights


def scale_fading(fading: Floats, weights: Floats) -> Floats:
    """So that the faded weights add up to the effective number of rows (Kish, 1965)."""
    return fading * (weights @ fading) / (weights @ fading**2)


def _draw_classes(given: Targets, copies: int, seed: int) -> NDArray[np.intp]:
    """For each row, its class and a few others, from a random order of them.

    Each class in a set is as likely to have drawn it, so a softmax over the set has the same
    weights as one over all the classes (McFadden, 1978).
    """
    rng = np.random.default_rng(seed)
    orders = rng.random((_N_CLASS_ORDERS, given.n_classes)).argsort(axis=1)
    order, back = rng.integers([[[_N_CLASS_ORDERS]], [[copies]]], size=(2, given.n_rows, 1))
    position = orders.argsort(axis=1)[order, given.targets.astype(np.intp)[:, None]]
    return orders[order, (position - back + np.arange(copies)) % given.n_classes]
