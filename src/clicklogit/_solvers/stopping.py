"""When to measure a fit's distance, and when to give a solver up. Only a proof ends a fit."""

from collections.abc import Sequence

# A solver has stalled when this many epochs have not cut its guess to this share.
_STALL_EPOCHS, _STALL_SHARE = 8, 0.3


def stalled(guesses: Sequence[float]) -> bool:
    recent, earlier = guesses[-_STALL_EPOCHS:], guesses[:-_STALL_EPOCHS]
    return bool(earlier) and not min(recent) < _STALL_SHARE * min(earlier)


def next_threshold(threshold: float, guess: float, bound: float, tol: float, smooth: bool) -> float:
    """The guess at which to measure again, now that this one has proved to mean `bound`.

    Where the dual is `smooth` the bound falls as the guess does, and elsewhere as its root.
    """
    if not (guess <= threshold and tol < bound):
        return threshold
    if smooth:
        return min(max(guess * tol / bound, threshold / 2), tol)
    return guess * min(max((tol / bound) ** 2, 0.03), 0.5)


def unprovable(bounds: Sequence[float]) -> bool:
    """Whether these bounds, of points that all seemed near enough, show that no proof will come."""
    return len(bounds) >= 3 and min(bounds[-3:]) > 1
