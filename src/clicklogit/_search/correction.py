"""A second, small fit that learns how far to trust the weights of rare values.

It is stacked generalisation (Wolpert, 1992): a ridge logistic regression on held-out rows, whose
offset is the first model's score, and whose features are functions of the weight that each term
gave the row and of the number of fitted rows behind that weight. So it can be folded back into the
weights.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._glm import Floats, Ints
from .folds import Folds, log_losses, predict
from .sample import Members
from .terms import N_FOLDS, Singles, Term

# Of `_expand`'s features, the first so many depend on the count alone, and so need a coefficient
# for each class.
_N_COUNT_FEATURES, _N_FEATURES = 3, 5
# A term takes part if this share of the rows has a value with fewer rows than that.
_MIN_RARE_SHARE, _RARE_COUNT = 0.01, 32
# These bound the work.
_MAX_COEFFICIENTS, _MAX_ENTRIES = 200, 16_000_000
_RIDGES = 4.0 ** np.arange(1, 7)
_NEWTON_STEPS = 8
# The correction must save this share of the loss, and these nats, in folds that did not fit it.
_MIN_SHARE, _MIN_NATS = 3e-4, 2


def _expand(weights: NDArray[Any], counts: NDArray[Any]) -> list[NDArray[Any]]:
    """The features of values with these weights and counts of rows.

    All vanish for common values, where they would only tell a few values or folds apart.
    """
    rarity = _RARE_COUNT / (_RARE_COUNT + counts)
    by_count = [counts == 0, 4 / (4 + counts), rarity]
    return [*by_count, weights * (8 / (8 + counts)), weights * np.abs(weights).clip(0, 2) * rarity]


@dataclass(frozen=True)
class Correction:
    """Every weight grows by `slope` times itself, and those of `terms` by their features too.

    A term, by its members or its name, has a coefficient for each feature and score.
    """

    intercept: Floats
    slope: float
    terms: dict[Any, Floats]

    def correct_term(self, term: Any, weights: Floats, counts: Ints) -> tuple[Floats, Floats]:
        """What to add to the weights of a term's values, and to the intercept.

        The intercept takes the weight of an unseen value, which then still adds nothing.
        """
        coefficients = self.terms[term]
        features = _expand(weights, counts[:, None].astype(np.float64))
        unseen = coefficients[:_N_COUNT_FEATURES].sum(axis=0)
        return sum(map(np.multiply, coefficients, features)) - unseen, unseen

    def to_json(self) -> dict[str, Any]:
        terms = {name: coefficients.tolist() for name, coefficients in self.terms.items()}
        return {"intercept": self.intercept.tolist(), "slope": self.slope, "terms": terms}

    @classmethod
    def from_json(cls, saved: Any, n_scores: int) -> Self:
        def read(numbers: Any, *shape: int) -> Floats:
            return np.asarray_chkfinite(numbers, np.float64).reshape(shape)

        try:
            terms = {name: read(c, _N_FEATURES, n_scores) for name, c in saved["terms"].items()}
            return cls(read(saved["intercept"], n_scores), float(read(saved["slope"])), terms)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError("the model's saved correction is damaged") from None


def fit_correction(
    folds: Folds, savings: dict[Members, float], l1_rates: dict[Members, float]
) -> Correction | None:
    """The correction of the folds' models, or None if it does not pay.

    Its features are the intercepts, the sum of the terms' weights, and blocks of those of rare
    values: one that is summed over the terms, and one for each of the most useful.
    """
    n_scores, copies = folds.cases.classes.size, folds.cases.copies
    n_by_class = _N_COUNT_FEATURES * n_scores
    block_size = n_by_class + _N_FEATURES - _N_COUNT_FEATURES
    n_blocks = min(_MAX_COEFFICIENTS // block_size, len(savings) + 1)
    if n_blocks == 0:
        return None
    stride = math.ceil(folds.n_rows * block_size * n_blocks / _MAX_ENTRIES)
    rows = np.arange(folds.n_rows).reshape(-1, copies)[::stride].ravel()
    rows = rows[folds.row_folds[rows].argsort(kind="stable")]

    is_class = folds.cases.classes.codes[rows] == np.arange(n_scores)[:, None]
    total = np.zeros(len(rows), np.float32)
    blocks = [np.zeros((block_size, len(rows)), np.float32)]
    rare_terms = []
    for members in sorted(savings, key=savings.__getitem__, reverse=True):
        term = folds.terms[members]
        weights = term.design.scores(term.weights, folds.row_folds)[rows]
        total += weights
        features = _describe_rare_values(folds, term, rows, weights, l1_rates.get(members, 0))
        if features is None:
            continue
        by_class = [feature * is_class for feature in features[:_N_COUNT_FEATURES]]
        block = np.vstack([*by_class, *features[_N_COUNT_FEATURES:]], dtype=np.float32)
        blocks[0] += block
        if len(blocks) < n_blocks:
            blocks.append(block)
        rare_terms.append(members)

    coefficients = _fit_ridge(folds, rows, np.vstack([is_class, total, *blocks], dtype=np.float32))
    if coefficients is None:
        return None
    shared, *separate = coefficients[n_scores + 1 :].reshape(-1, block_size)
    terms = {}
    for k, members in enumerate(rare_terms):
        summed = shared + separate[k] if k < len(separate) else shared
        by_score = np.append(summed[:n_by_class], summed[n_by_class:].repeat(n_scores))
        terms[members] = by_score.reshape(_N_FEATURES, n_scores)
    return Correction(coefficients[:n_scores], float(coefficients[n_scores]), terms)


def _describe_rare_values(
    folds: Folds, term: Term, rows: Ints, weights: Singles, l1_rate: float
) -> list[NDArray[Any]] | None:
    """The features of a term that gave these rows these weights, or None if it takes no part."""
    if not term.design.is_categorical:
        return None
    counts = _count_fitted_rows(folds, term, rows)
    if np.mean(counts < _RARE_COUNT) < _MIN_RARE_SHARE:
        return None
    if folds.splits.is_span.all() and _is_short_lived(folds, term, rows, counts):
        return None
    if l1_rate:
        # A value that the final fit's L1 penalty leaves without a weight is served as unseen.
        curvatures = counts * folds.residual_and_curvature()[1].mean()
        has_weight = np.abs(weights) * (curvatures + term.penalty) > l1_rate
        weights, counts = weights * has_weight, counts * has_weight
    return _expand(weights, counts)


def _count_fitted_rows(folds: Folds, term: Term, rows: Ints) -> Singles:
    """For each of these rows, how many of its fold's fitted rows have its value."""
    codes, size, fitted = term.design.entries, term.design.codes.size, folds.splits.fitted
    by_part = np.bincount(codes * np.intp(len(fitted)) + folds.parts, minlength=size * len(fitted))
    by_fold = by_part.reshape(size, -1).astype(np.float32) @ fitted.astype(np.float32)
    # Of many classes, a row has drawn only some.
    scale = np.float32(folds.cases.classes.size / folds.cases.copies)
    return by_fold[codes[rows], folds.row_folds[rows]] * scale


def _is_short_lived(folds: Folds, term: Term, rows: Ints, counts: Singles) -> bool:
    """Whether most of some span's rows have a value that recurs there, and in no other span.

    Such counts tell only how near a row is to its span's ends, which says nothing of tomorrow.
    """
    codes, row_folds = term.design.entries, folds.row_folds[rows]
    is_confined = (counts == 0) & (np.bincount(codes)[codes[rows]] > 1)
    return bool((2 * np.bincount(row_folds, is_confined) > np.bincount(row_folds)).any())


def _fit_ridge(folds: Folds, rows: Ints, X: Singles) -> Floats | None:
    """Fit rows that are in order of their fold. `X` has a row for each feature, and is changed."""
    copies, nat = folds.cases.copies, folds.dispersion()
    targets, weights = folds.targets[rows], folds.weights[rows]
    odds = folds.held_out_odds()[rows]
    if folds.splits.is_span.any():
        odds = _level_spans(folds, rows, X, odds)
    gradients, hessians = _differentiate_by_fold(folds, rows, X, predict(odds, copies))
    is_intercept = np.arange(len(X)) < folds.cases.classes.size
    penalties = [nat * np.where(is_intercept, 1, ridge) for ridge in _RIDGES]
    gains = [_cross_validate(gradients, hessians, penalty) for penalty in penalties]
    loss = float(log_losses(odds, targets, copies) @ weights)
    if not max(gains) > max(_MIN_SHARE * loss, _MIN_NATS * nat):
        return None

    # Newton's method with the first Hessian throughout, and a step that halves when it fails.
    penalty, gradient = penalties[np.argmax(gains)], gradients.sum(axis=0)
    inverse = np.linalg.inv(hessians.sum(axis=0) + np.diag(penalty))
    coefficients, length = np.zeros(len(X)), 1.0
    for _ in range(_NEWTON_STEPS):
        trial = coefficients + length * (inverse @ gradient)
        new_odds = odds * np.exp((trial.astype(np.float32) @ X).clip(-10, 10))
        new_loss = float(log_losses(new_odds, targets, copies) @ weights + penalty @ trial**2 / 2)
        if new_loss > loss:
            length /= 2
            continue
        coefficients, loss = trial, new_loss
        gradient = X @ (weights * (targets - predict(new_odds, copies))) - penalty * trial
    return coefficients


def _differentiate_by_fold(
    folds: Folds, rows: Ints, X: Singles, p: Singles
) -> tuple[Floats, Floats]:
    """Each fold's descent and Hessian. For a softmax, `X` is first centred within each row."""
    copies, weights = folds.cases.copies, folds.weights[rows]
    if copies == 1:
        curvatures = weights * p * (1 - p)
    else:
        curvatures, by_row = weights * p, X.reshape(len(X), -1, copies)
        by_row -= np.einsum("jik,ik->ji", by_row, p.reshape(-1, copies))[:, :, None]
    residuals = weights * (folds.targets[rows] - p)
    ends = folds.row_folds[rows].searchsorted(np.arange(N_FOLDS + 1))
    gradients, hessians = [], []
    for start, stop in pairwise(ends):
        root = X[:, start:stop] * np.sqrt(curvatures[start:stop])
        gradients.append(X[:, start:stop] @ residuals[start:stop])
        hessians.append(root @ root.T)
    return np.array(gradients, np.float64), np.array(hessians, np.float64)


def _cross_validate(gradients: Floats, hessians: Floats, penalty: Floats) -> float:
    """What one Newton step on the other folds saves in each, to second order."""
    others = hessians.sum(axis=0) - hessians + np.diag(penalty)
    steps = np.linalg.solve(others, (gradients.sum(axis=0) - gradients)[:, :, None])
    return float((steps * (gradients[:, :, None] - hessians @ steps / 2)).sum())


def _level_spans(folds: Folds, rows: Ints, X: Singles, odds: Singles) -> Singles:
    """Give every span the same mean features, so that none explains the luck of a span's rate.

    What the spans' shifts have in common is no luck, and the odds that are returned lack it.
    """
    is_span, n_scores = folds.splits.is_span, folds.cases.classes.size
    strata, weights = folds.strata[rows], folds.weights[rows]
    for score in range(n_scores):
        spans = [np.flatnonzero(strata == k * n_scores + score) for k in np.flatnonzero(is_span)]
        spans = [span for span in spans if weights[span].any()]
        means = [X[:, span] @ weights[span] / weights[span].sum() for span in spans]
        for span, mean in zip(spans, means, strict=True):
            X[:, span] += (np.mean(means, axis=0) - mean)[:, None]
    common = np.zeros_like(folds.span_shifts)
    common[:N_FOLDS] = folds.span_shifts[:N_FOLDS][is_span].mean(axis=0)
    return odds * np.exp(-common.ravel(), dtype=np.float32)[strata]
