"""Independent values for the solvers' tests: the objective, and its optimum by other methods."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.special import entr, logsumexp, softmax
from threadpoolctl import threadpool_limits


class Problem:
    """The objective of `LogisticRegression`, written out with nothing from the package."""

    def __init__(
        self, X, y, C=1.0, l1_ratio=0.0, weights=None, offset=None, factors=None, fit_intercept=True
    ):
        self.X, self.y = sp.csr_matrix(X, dtype=float), np.unique(y, return_inverse=True)[1]
        self.n_classes = self.y.max() + 1
        self.n_scores = 1 if self.n_classes == 2 else self.n_classes
        self.weights = np.ones(len(self.y)) if weights is None else np.asarray(weights, float)
        self.offset = 0.0 if offset is None else np.reshape(offset, (len(self.y), -1))
        factors = np.ones(X.shape[1]) if factors is None else np.asarray(factors, float)
        self.l1, self.l2 = (factors[:, None] * share / C for share in (l1_ratio, 1 - l1_ratio))
        self.fit_intercept = fit_intercept

    def _all_scores(self, scores):
        scores = scores + self.offset
        return np.hstack([np.zeros_like(scores), scores]) if self.n_scores == 1 else scores

    def loss(self, scores):
        scores = self._all_scores(scores)
        return self.weights @ logsumexp(scores - scores[np.arange(len(self.y)), self.y, None], 1)

    def probabilities(self, scores):
        return softmax(self._all_scores(scores), axis=1)[:, -self.n_scores :]

    def residuals(self, scores):
        targets = np.eye(self.n_classes)[self.y, -self.n_scores :]
        return self.weights[:, None] * (self.probabilities(scores) - targets)

    def value(self, coef, intercept):
        penalty = (self.l1 * abs(coef) + self.l2 / 2 * coef**2).sum()
        return self.loss(self.X @ coef + intercept) + penalty

    def value_of(self, model):
        return self.value(model.coef_.T, model.intercept_)

    def excess(self, model, optimum=None):
        """The model's relative distance from the optimum."""
        return self.value_of(model) / (optimum or self.optimum()) - 1

    def optimum(self):
        """By a barrier method with dense Newton steps, which bad scaling cannot slow."""
        # On a busy machine BLAS's threads make these small products a hundred times slower.
        with threadpool_limits(1):
            return self._barrier_optimum()

    def _barrier_optimum(self):
        X = self.X.toarray()
        means = X.mean(axis=0) * self.fit_intercept
        A = np.column_stack([X - means, np.full(len(X), float(self.fit_intercept))])
        l1, l2 = (np.vstack([part, [0]]) * np.ones(self.n_scores) for part in (self.l1, self.l2))
        w = np.zeros_like(l1)

        def smoothed(w, mu):
            # |w| <= u with a log barrier of weight mu, minimised over u in closed form.
            root = np.sqrt(mu**2 + (l1 * w) ** 2)
            value = self.loss(A @ w) + (root - mu * np.log(mu + root) + l2 / 2 * w**2).sum()
            return value, l1**2 * w / (mu + root) + l2 * w, l1**2 * mu / (root * (mu + root)) + l2

        start = self.loss(A @ w)
        for mu in start / w.size * 10.0 ** -np.arange(0 if l1.any() else 11, 12):
            for _ in range(200):
                value, gradient, diagonal = smoothed(w, mu)
                gradient = gradient + A.T @ self.residuals(A @ w)
                hessian = self._hessian(A, self.probabilities(A @ w)) + np.diag(diagonal.ravel())
                scale = 1 / np.sqrt(hessian.diagonal() + 1e-200)
                hessian = hessian * scale * scale[:, None] + 1e-13 * np.eye(w.size)
                step = scipy.linalg.lu_solve(
                    scipy.linalg.lu_factor(hessian), scale * gradient.ravel()
                )
                step = -(scale * step).reshape(w.shape)
                promised = -(gradient * step).sum()
                if promised < max(1e-12 * start, 0.01 * mu):
                    break
                length = 1.0
                while (
                    smoothed(w + length * step, mu)[0] > value - 0.1 * length * promised
                    and length > 1e-12
                ):
                    length /= 2
                w = w + length * step
        return self.value(w[:-1], (w[-1] - means @ w[:-1]) * self.fit_intercept)

    def lower_bound(self, model):
        """The dual objective at the model's probabilities, which no objective can be under."""
        targets = np.eye(self.n_classes)[self.y]
        p = softmax(self._all_scores(self.X @ model.coef_.T + model.intercept_), axis=1)
        for _ in range(5000):
            if abs(self.weights @ (p - targets)).max() < 1e-9:
                break
            p *= self.weights @ targets / (self.weights @ p)
            p /= p.sum(axis=1, keepdims=True)
        assert abs(self.weights @ (p - targets)).max() < 1e-7
        pulls = abs(self.X.T @ (self.weights[:, None] * (p - targets)))[:, -self.n_scores :]
        if self.l2.all():
            conjugate = (np.maximum(pulls - self.l1, 0) ** 2 / self.l2).sum() / 2
            return self.weights @ entr(p).sum(axis=1) - conjugate
        scale = min(1, 1 / (pulls / self.l1).max())
        return self.weights @ entr(targets + scale * (p - targets)).sum(axis=1)

    def _hessian(self, A, p):
        size = self.n_scores
        hessian = np.empty((A.shape[1], size, A.shape[1], size))
        for c in range(size):
            for d in range(size):
                curvature = self.weights * p[:, c] * ((c == d) - p[:, d])
                hessian[:, c, :, d] = (A.T * curvature) @ A
        return hessian.reshape(A.shape[1] * size, -1)


def clicks(n_rows=600, n_classes=2, fields=(3, 5, 12, 25), seed=0, bias=0.0):
    """Small one-hot rows with skewed, collinear fields."""
    rng = np.random.default_rng(seed)
    codes = [(size * rng.random(n_rows) ** 2).astype(int) for size in fields]
    codes[0] = codes[-1] % fields[0]
    X = np.hstack([np.eye(size)[code] for size, code in zip(fields, codes, strict=True)])
    scores = X @ rng.normal(0, 0.6, (X.shape[1], n_classes))
    scores[:, 0] -= bias
    return sp.csr_matrix(X), (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
