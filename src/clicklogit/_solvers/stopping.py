"""When to measure a fit's distance, and when to give a solver up. Only a proof ends a fit."""

from collections.abc import Sequence

# A solver has stalled when so many epochs have not cut its guess to this share. One that seems
# near `tol` gets longer, as one step of Newton's method would cost more than the rest of its way.
_STALL_EPOCHS, _NEAR_EPOCHS, _STALL_SHARE = 8, 20, 0.3
_NEAR = 10
_EPOCHS_BETWEEN_FULL_CHECKS = 8


def stalled(guesses: Sequence[float], tol: float) -> bool:
    return _no_progress(guesses, _NEAR_EPOCHS if min(guesses) <= _NEAR * tol else _STALL_EPOCHS)


def _no_progress(distances: Sequence[float], span: int) -> bool:
    recent, earlier = distances[-span:], distances[:-span]
    return bool(earlier) and not min(recent) < _STALL_SHARE * min(earlier)


def next_threshold(
    threshold: float, guess: float, bound: float, tol: float, polished: bool
) -> float:
    """The guess at which to measure again, now that this one has proved to mean `bound`.

    A `polished` bound is dear, and falls only as the root of the guess.
    """
    if not (guess <= threshold and tol < bound):
        return threshold
    if not polished:
        return min(max(guess * tol / bound, threshold / 2), tol)
    return guess * min(max((tol / bound) ** 2, 0.03), 0.5)


def needs_newton(stalls: Sequence[float], hopeful: bool) -> bool:
    """Whether SAGA should hand over, given the bound that a polish proved at each of its stalls.

    A few badly scaled columns can spoil its guesses while it does well on the rest. So if the first
    stall left it `hopeful`, it goes on for as long as those bounds fall.
    """
    return _no_progress(stalls, 1) if len(stalls) > 1 else not hopeful


def unprovable(failures: Sequence[float]) -> bool:
    """Whether to stop trying, given the bounds of polished points that seemed within `tol`."""
    return len(failures) >= 2 and min(failures[-2:]) > 1


def columns_are_due(number: int, checked: int) -> bool:
    """Whether to look for columns that a working set lacks, as was last done after `checked`."""
    return number >= max(checked + _EPOCHS_BETWEEN_FULL_CHECKS, 2 * checked)
