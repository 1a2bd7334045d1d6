"""L-BFGS in scaled and centred coordinates. With L1 it is OWL-QN (Andrew and Gao, 2007)."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from .._glm import Floats, Gauge, Objective, dot
from .protocol import Epoch, Iterate, accepted, evaluated, orthant
from .scaling import Scaling
from .settings import Settings

_MEMORY = 10


def epochs(objective: Objective, start: Iterate, settings: Settings) -> Iterator[Epoch]:
    gauge, scaling = Gauge(objective), Scaling.at(objective, start.probabilities)
    l1 = objective.penalty.strengths(objective.loss.width)[0]
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    current, value = evaluated(objective, start.point)
    smooth = scaling.smooth_gradient(objective, current)
    while True:
        signs, slopes, free = orthant(current.point, smooth, l1)
        direction = -_inverse_times(slopes, pairs, free, free / scaling.curvature)
        for length in 0.3 ** np.arange(25):
            move = length * direction
            move = np.where((current.point + move) * signs < 0, -current.point, move)
            fall = -dot(move, slopes)
            if found := accepted(objective, current, value, scaling.move_out(move.copy()), fall):
                break
        exhausted = not pairs and not (found and fall > 1e-22 * value)
        if found and fall > 1e-22 * value:
            current, value = found
            before, smooth = smooth, scaling.smooth_gradient(objective, current)
            pairs.append((move, smooth - before))
        else:
            pairs.clear()
        guess = gauge.guess(current.point, value, current.gradient)
        yield Epoch(value, guess, current, exhausted=exhausted)


def _inverse_times(
    slopes: Floats, pairs: Iterable[tuple[Floats, Floats]], free: Floats, inverse: Floats
) -> Floats:
    """The two-loop recursion over the `free` entries, from a multiple of the diagonal `inverse`."""
    if not free.all():
        pairs = [(move * free, change * free) for move, change in pairs]
    usable = [(move, change, size) for move, change in pairs if (size := dot(move, change)) > 0]
    result, shares = slopes.copy(), []
    for move, change, size in reversed(usable):
        shares.append(dot(move, result) / size)
        result -= shares[-1] * change
    result *= inverse
    for _, change, size in usable[-1:]:
        result *= size / dot(change, change * inverse)
    for move, change, size in usable:
        result += (shares.pop() - dot(change, result) / size) * move
    return result
