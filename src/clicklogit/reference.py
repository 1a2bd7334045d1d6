"""The kernels' algorithms in plain NumPy: slow, readable, and sharing no code with them.

`X` is a SciPy CSR matrix in which no row repeats a column, and `y` holds class numbers. A `point`
has a row of coefficients for each column and then a row of intercepts, with one column for two
classes and otherwise one for each class. `l1` and `l2` are `l1_ratio / C` and
`(1 - l1_ratio) / C`, as numbers or one for each column.

Examples
--------
>>> from clicklogit import reference
>>> from clicklogit.datasets import one_hot
>>> X, y = one_hot(300)
>>> problem = reference.Problem(X, y, l2=10.0)
>>> bool(problem.objective(reference.saga(problem, epochs=3)) < problem.objective(problem.zeros()))
True
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax

from ._glm import Floats, Ints

__all__ = ["Problem", "ftrl", "saga", "saga_epoch", "sgd"]


class Problem:
    """Rows and a penalty."""

    def __init__(
        self,
        X: Any,
        y: Any,
        l1: Any = 0.0,
        l2: Any = 0.0,
        weights: Any = None,
        offsets: Any = None,
        fit_intercept: bool = True,
    ) -> None:
        n_rows, self.width = X.shape
        self.X, self.y, self.fit_intercept = X, np.asarray(y, int), fit_intercept
        self.n_scores = 1 if self.y.max() < 2 else self.y.max() + 1
        self.targets = np.eye(max(self.n_scores, 2))[self.y, -self.n_scores :]
        self.weights = np.ones(n_rows) if weights is None else np.asarray(weights, float)
        self.offsets = np.reshape(np.zeros(n_rows) if offsets is None else offsets, (n_rows, -1))
        penalised = np.ones(self.width)
        self.l1, self.l2 = (np.append(penalised * part, 0)[:, None] for part in (l1, l2))

    def zeros(self) -> Floats:
        return np.zeros((self.width + 1, self.n_scores))

    def row(self, i: int) -> tuple[Ints, Floats]:
        """A row's features and, as a column, their values. The intercept is one more feature."""
        span = slice(self.X.indptr[i], self.X.indptr[i + 1])
        values = np.append(self.X.data[span], [float(self.fit_intercept)])
        return np.append(self.X.indices[span], [self.width]), values[:, None]

    def scores(self, point: Floats) -> Floats:
        return np.asarray(self.X @ point[:-1] + point[-1] + self.offsets)

    def gradient(self, probabilities: Floats) -> Floats:
        residuals = self.weights[:, None] * (probabilities - self.targets)
        return np.vstack([self.X.T @ residuals, residuals.sum(axis=0)])

    def objective(self, point: Floats) -> float:
        losses = -_log_probabilities(self.scores(point))[np.arange(len(self.y)), self.y]
        return float(self.weights @ losses + (self.l1 * abs(point) + self.l2 / 2 * point**2).sum())


def _log_probabilities(scores: Floats) -> Floats:
    """The sigmoid is the softmax of 0 and the score."""
    if scores.shape[-1] == 1:
        return -np.logaddexp(0, scores * [1, -1])
    return np.asarray(log_softmax(scores, axis=-1))


def link(scores: Floats) -> Floats:
    """The probability that each score stands for."""
    return np.exp(_log_probabilities(scores)[..., -scores.shape[-1] :])


def soft_threshold(w: Floats, amount: Floats) -> Floats:
    return np.asarray(np.sign(w) * np.maximum(abs(w) - amount, 0))


def saga_epoch(
    problem: Problem,
    order: Sequence[Any] | Ints,
    point: Floats,
    memory: Floats,
    steps: Floats,
    upfront: Floats,
) -> None:
    """Update `point` and the gradient table `memory`, of the rows' last probabilities, in place.

    `order` has rows, or groups of rows that are scored before any of them moves. Each feature has a
    step, and a share of the mean gradient that comes `upfront`; the rest is spread over the epoch.
    """
    steps, upfront, groups = steps[:, None], upfront[:, None], list(map(np.atleast_1d, order))
    first = problem.gradient(memory)
    pull, limits = steps * (first + problem.l2 * point), steps * problem.l1
    balanced = np.where(point == 0, pull.clip(-limits, limits), -np.sign(point) * limits)
    change, done, n_updates = problem.zeros(), 0, sum(map(len, groups))

    def weights(features: Ints | slice, time: float) -> Floats:
        share = upfront[features] + (1 - upfront[features]) * time
        moved = share * pull[features] + (1 - share) * balanced[features]
        moved += steps[features] * change[features]
        return soft_threshold(point[features] - moved, limits[features])

    for group in groups:
        misses = {}
        for i in group:
            features, x = problem.row(i)
            w = weights(features, (done + len(group) / 2) / n_updates)
            score = (x * w).sum(axis=0) + problem.offsets[i]
            miss = link(score) - memory[i]
            # The link's secant between the remembered score and this one makes the step implicit.
            remembered = np.log(memory[i] if problem.n_scores > 1 else memory[i] / (1 - memory[i]))
            divergence = miss @ (score - remembered)
            slope = miss @ miss / divergence if divergence > 1e-28 else 0.5
            misses[i] = miss / (1 + problem.weights[i] * slope * (steps[features] * x**2).sum())
        for i, miss in misses.items():
            features, x = problem.row(i)
            memory[i] += miss
            change[features] += problem.weights[i] * x * miss
        done += len(group)
    point[:] = weights(slice(None), 1.0)


def saga(problem: Problem, epochs: int, seed: int = 0) -> Floats:
    """Return the point after some shuffled epochs, with fixed steps for values of about 1."""
    n_rows, rng, point = len(problem.y), np.random.default_rng(seed), problem.zeros()
    counts = np.maximum(
        np.append(np.bincount(problem.X.indices, minlength=problem.width), n_rows), 1
    )
    steps = counts**-0.35
    steps[-1] *= problem.fit_intercept
    steps *= 1.6 * n_rows / (steps @ counts)
    steps /= 1 + steps * problem.l2[:, 0]
    memory, upfront = link(problem.scores(point)), 1 / (1 + steps * counts / 4)
    for _ in range(epochs):
        saga_epoch(problem, rng.permutation(n_rows), point, memory, steps, upfront)
    return point


def sgd(
    problem: Problem, batches: Sequence[Any], shares: Sequence[float] | Floats, rate: float = 0.1
) -> Floats:
    """Return the point after an AdaGrad step for each batch of rows, with its share of the penalty.

    Shrinkage is eager: every step shrinks every coefficient.
    """
    point, squares = problem.zeros(), problem.zeros()
    for batch, share in zip(batches, shares, strict=True):
        gradient = problem.zeros()
        for i in np.atleast_1d(batch):
            features, x = problem.row(i)
            p = link((x * point[features]).sum(axis=0) + problem.offsets[i])
            gradient[features] += problem.weights[i] * x * (p - problem.targets[i])
        squares += gradient**2
        step = rate / (1 + np.sqrt(squares))
        point = soft_threshold(point - step * gradient, step * share * problem.l1)
        point /= 1 + step * share * problem.l2
    return point


def ftrl(problem: Problem, order: Sequence[int] | Ints, alpha: float = 0.1) -> tuple[Floats, float]:
    """Return the point after one pass of FTRL-Proximal, and its progressive validation loss."""
    z, n, loss = problem.zeros(), problem.zeros(), 0.0

    def weights(features: Ints | slice) -> Floats:
        stiffness = (1 + np.sqrt(n[features])) / alpha + problem.l2[features]
        return np.asarray(soft_threshold(-z[features], problem.l1[features]) / stiffness)

    for i in order:
        features, x = problem.row(i)
        w = weights(features)
        score = (x * w).sum(axis=0) + problem.offsets[i]
        loss -= problem.weights[i] * _log_probabilities(score)[problem.y[i]]
        g = problem.weights[i] * x * (link(score) - problem.targets[i])
        z[features] += g - (np.sqrt(n[features] + g**2) - np.sqrt(n[features])) / alpha * w
        n[features] += g**2
    return weights(slice(None)), float(loss / problem.weights[np.asarray(order)].sum())
