"""Newton's step in a few of the coefficients, solved exactly, however collinear their columns."""

import math
from dataclasses import dataclass

import numpy as np

from .._glm import Floats, Ints, Objective, dot
from .._kernels import cholesky
from .protocol import Iterate, orthant

# Each thread holds a square matrix of this size.
MOST_VARIABLES = 2048
# So many multiply-adds are always affordable, and solve for some 300 variables.
_LEAST_WORK = 1e7


@dataclass(frozen=True)
class Block:
    """Some `variables`, as places in a flattened point. Any intercepts are among them."""

    objective: Objective
    variables: Ints

    @classmethod
    def affordable(cls, objective: Objective, at: Iterate, passes: float) -> "Block":
        """The variables that matter most, for about the work of so many passes over the rows.

        Those are the ones whose gradient is noisiest beside what the penalty lets it be.
        """
        loss, n_scores = objective.loss, objective.loss.n_scores
        l1, l2 = objective.penalty.strengths(loss.width)
        room = np.maximum(l1 - np.abs(at.gradient), 0) * (at.point == 0) + 0.01 * (l1 + l2)
        noise = np.sqrt(np.append(loss.columns.squares, 0))[:, None]
        urgency = noise / (room + 1e-150)
        urgency[-1] = math.inf if objective.fit_intercept else 0
        urgency = urgency.ravel()
        size = min(int(np.count_nonzero(urgency)), MOST_VARIABLES)
        first = np.argpartition(-urgency, size - 1)[:size]
        first = first[np.argsort(-urgency[first], kind="stable")]
        entries = np.append(loss.columns.entries, [loss.n_rows])
        work = np.cumsum(entries[first // n_scores], dtype=float) ** 2 / (2 * loss.n_rows)
        work += np.arange(size) ** 3 / 6
        budget = _LEAST_WORK + passes * n_scores * entries.sum()
        size = max(int(np.searchsorted(work, budget)), n_scores * objective.fit_intercept)
        return cls(objective, np.sort(first[:size]))

    def only(self, numbers: Floats) -> Floats:
        """A point or a gradient, with zeros outside the block."""
        inside = np.zeros_like(numbers)
        inside.flat[self.variables] = numbers.flat[self.variables]
        return inside

    def newton_step(self, at: Iterate) -> tuple[Floats, float]:
        """The move that minimises the quadratic model plus L1, and the fall that it promises."""
        objective, loss = self.objective, self.objective.loss
        columns, scores = np.divmod(self.variables, loss.n_scores)
        # The intercept absorbs the mean of a column that every row has, or its square would
        # swamp the digits of its spread.
        sums = loss.columns
        full = (sums.entries == loss.n_rows) & objective.fit_intercept
        centres = np.append(full * sums.total / loss.total_weight, 0)[columns]
        hessian = loss.hessian_block(at.probabilities, self.variables, centres)
        l1, l2 = (part[columns, 0] for part in objective.penalty.strengths(loss.width))
        point = at.point[columns, scores]
        slopes = at.gradient[columns, scores] - centres * at.gradient[-1, scores] + l2 * point
        # One-hot fields make the Hessian singular. A ridge the size of its rounding cures that.
        # Where rows have become certain, it grows with the gradient, and keeps the step finite.
        spans = np.sqrt(np.append(sums.spread / np.maximum(sums.weight, 1e-300), 1))[columns]
        ridge = hessian.diagonal() * math.ulp(1.0) * (len(point) + math.sqrt(loss.n_rows))
        ridge += 1e-10 * np.abs(orthant(point, slopes, l1)[1]) * spans + 1e-300
        hessian[np.diag_indices(len(point))] += l2 + ridge
        step = minimise_quadratic(hessian, slopes, l1, point, ridge)
        fall = -dot(step, slopes + np.einsum("ij,j", hessian, step) / 2)
        move = loss.zeros()
        move[columns, scores] = step
        move[-1] -= np.bincount(scores, centres * step, loss.n_scores)
        return move, fall + dot(l1, np.abs(point) - np.abs(point + step))


class _Face:
    """The variables that are `free` to move, and the Cholesky factor of their Hessian."""

    def __init__(self, hessian: Floats, ridge: Floats) -> None:
        self._hessian, self._ridge, self._factor = hessian, ridge, np.zeros_like(hessian)
        self._order = np.empty(len(hessian), np.intp)
        self.free = self._order[:0]

    def add(self, variable: int) -> None:
        row, size = self._hessian[variable], len(self.free)
        cholesky.append(self._factor, row[self.free], row[variable], self._ridge[variable])
        self._order[size] = variable
        self.free = self._order[: size + 1]

    def remove(self, place: int) -> None:
        cholesky.remove(self._factor, len(self.free), place)
        self.free[place:-1] = self.free[place + 1 :]
        self.free = self.free[:-1]

    def solve(self, right_side: Floats) -> Floats:
        solution = right_side[self.free]
        cholesky.solve(self._factor, solution)
        return solution


def minimise_quadratic(
    hessian: Floats, gradient: Floats, l1: Floats, point: Floats, ridge: Floats
) -> Floats:
    """The `d` that minimises `gradient @ d + d @ hessian @ d / 2 + l1 @ |point + d|`.

    This is an active-set method (feature-sign search; Lee, Battle, Raina and Ng, 2006).
    """
    face, move, signs = _Face(hessian, ridge), np.zeros_like(point), np.sign(point) * (l1 > 0)
    for variable in np.flatnonzero((point != 0) | (l1 == 0)).tolist():
        face.add(variable)
    slopes, scales, entered = gradient + l1 * signs, np.sqrt(hessian.diagonal()), None
    # Each variable enters and leaves about once. The limit is for rounding's circles.
    for _ in range(10 * len(point)):
        free, step = face.free, -face.solve(slopes)
        closing = np.flatnonzero((point + move)[free] * signs[free] + step * signs[free] < 0)
        if len(closing):
            lengths = -(point + move)[free[closing]] / step[closing]
            place, length = closing[lengths.argmin()], max(lengths.min(), 0.0)
            variable = free[place]
            move[free] += length * step
            move[variable], signs[variable] = -point[variable], 0
            slopes *= 1 - length
            face.remove(place)
            if variable == entered and length == 0:
                break
            continue
        move[free] += step
        slopes = gradient + np.einsum("ij,j", hessian, move)
        violations = (np.abs(slopes) - l1 * (1 + 1e-13)) / scales
        violations[free] = 0
        if not violations.max() > 0:
            break
        entered = int(violations.argmax())
        signs[entered] = -np.sign(slopes[entered])
        face.add(entered)
        slopes += l1 * signs
    return move
