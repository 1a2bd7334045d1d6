"""SciPy's L-BFGS-B, in scaled and centred coordinates."""

from typing import Any

import numpy as np

from .._core.arrays import Floats, dot
from .._core.distance import Gauge
from .._core.objective import Objective
from .protocol import Iterate, Progress, Report, evaluated
from .scaling import Scaling
from .settings import Settings


def solve(objective: Objective, start: Iterate, settings: Settings, report: Report) -> Iterate:
    from scipy.optimize import Bounds, minimize

    loss, penalty, gauge = objective.loss, objective.penalty, Gauge(objective)
    scaling = Scaling.at(objective, start.probabilities)
    shape, units = start.point.shape, 1 / np.sqrt(scaling.curvature)
    l1, l2 = penalty.by_row(penalty.l1, loss.width), penalty.by_row(penalty.l2, loss.width)
    # L1 is smooth in a coefficient's positive and negative parts, each bounded below by 0.
    split = np.broadcast_to(l1 > 0, shape)
    origin = start.point.copy()
    origin[-1] += np.einsum("jc,jc->c", scaling.means, origin[:-1])
    origin /= units
    initial = np.append(
        np.where(split, np.maximum(origin, 0), origin), np.maximum(-origin, 0)[split]
    )
    lower = np.append(np.where(split, 0, -np.inf), np.zeros(split.sum()))
    current, value, reported = start, np.inf, False

    def value_and_gradient(variables: Floats) -> tuple[float, Floats]:
        nonlocal current, value
        positive, negative = variables[: origin.size].reshape(shape), np.zeros(shape)
        negative[split] = variables[origin.size :]
        point = scaling.move_out((positive - negative) * units)
        current, value = evaluated(objective, point)
        smooth = scaling.gradient_in(current.gradient) + l2 * point
        smooth[-1] *= objective.fit_intercept
        overlap = 2 * dot(l1 * units, np.minimum(positive, negative))
        return value + overlap, np.append((l1 + smooth) * units, ((l1 - smooth) * units)[split])

    def after_iteration(intermediate_result: Any = None) -> None:
        nonlocal reported
        reported = True
        if report(Progress(value, gauge.guess(current.point, value, current.gradient), current)):
            raise StopIteration

    minimize(
        value_and_gradient,
        initial,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower, np.inf) if split.any() else None,
        callback=after_iteration,
        options={"ftol": 0, "gtol": 0, "maxiter": 2**31 - 1, "maxfun": 2**31 - 1, "maxls": 50},
    )
    if not reported:
        report(Progress(value, gauge.guess(current.point, value, current.gradient), current))
    return current
