"""A warning of a column that alone gives away the label."""

import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .._features import Transform
from .._glm import Codes, Floats, Ints, Targets
from .order import classify_outcomes

# The share of the base rate's deviance that is left. No honest column of a click log comes near.
_MAX_DEVIANCE_SHARE = 0.1
# In a report, chance alone leaves a deviance of about 1 a row, whatever is known beforehand.
_MAX_ROW_DEVIANCE = 0.3
_MIN_RANK_CORRELATION = 0.995
_MIN_ROWS = 10  # outside the commonest class
# Values with fewer rows count as one, as they nearly do in a model.
_MIN_COUNT = 8
_MAX_BUCKETS = 128
_PRIOR_ROWS = 0.1


# A transform of some rows: their codes, or the numbers of a linear one.
View = Codes | NDArray[np.float32]


def warn_of_leaks(views: Mapping[Transform, View], targets: Targets) -> None:
    """Predict each row's label from the other rows, by one transform at a time."""
    labels = classify_outcomes(targets)
    is_report = targets.n_classes == 2 and bool((targets.targets % 1).any())
    commonest = np.unique(targets.targets, return_counts=True)[1].max(initial=0)
    if targets.n_rows - commonest < _MIN_ROWS:
        return
    leaks = []
    for transform, view in views.items():
        if transform.column in leaks:
            continue
        groups = _group_rows(view, labels)
        if is_report:
            is_leak = _predicts_rates(groups, targets) or _ranks_rates(view, targets.targets)
        else:
            is_leak = _predicts_classes(groups, labels)
        if is_leak:
            leaks.append(transform.column)
    for name in leaks:
        warnings.warn(
            f"column {name!r} alone gives away the label; if it is known only afterwards, it is a "
            "leak, and the model will fail when served: leave it out with `ignore=`",
            stacklevel=2,
        )


def _group_rows(view: View, labels: Ints) -> Ints:
    """A number's bucket, a list's most telling item, or a value. Group 0 has the rare ones."""
    codes: Ints
    if not isinstance(view, Codes):
        step = max(len(view) // _MAX_BUCKETS, _MIN_COUNT)
        codes = np.sort(view)[::step].searchsorted(view, "right")
    elif view.indptr is None:
        codes = view.codes.astype(np.intp)
    else:
        codes = _pick_telling_items(view, labels)
    is_common = np.bincount(codes) >= _MIN_COUNT
    return (is_common.cumsum() * is_common)[codes]


def _pick_telling_items(lists: Codes, labels: Ints) -> Ints:
    """For each row, the item whose rows are most nearly of one class, or one for an empty list."""
    owners = np.arange(lists.n_rows).repeat(np.diff(lists.ends()))
    items = lists.codes.astype(np.intp)
    shares = np.bincount(labels) / len(labels)
    pairs, counts = np.unique(items * len(shares) + labels[owners], return_counts=True)
    of_pair, classes = np.divmod(pairs, len(shares))
    totals = np.bincount(items, minlength=lists.size)[of_pair]
    excess = (counts - totals * shares[classes]) / (totals + _MIN_COUNT) / (1 - shares[classes])
    purity = np.zeros(lists.size)
    np.maximum.at(purity, of_pair, excess)
    ranks, best = purity.argsort().argsort() + 1, np.zeros(lists.n_rows, np.intp)
    np.maximum.at(best, owners, ranks[items])
    return best


def _predicts_classes(groups: Ints, labels: Ints) -> bool:
    shares = np.bincount(labels) / len(labels)
    cells, counts = np.unique(groups * len(shares) + labels, return_counts=True)
    of_cell, classes = np.divmod(cells, len(shares))
    n_others = np.bincount(of_cell, counts)[of_cell] - 1
    predicted = (counts - 1 + _PRIOR_ROWS * shares[classes]) / (n_others + _PRIOR_ROWS)
    return bool(counts @ np.log(predicted) > _MAX_DEVIANCE_SHARE * counts @ np.log(shares[classes]))


def _predicts_rates(groups: Ints, targets: Targets) -> bool:
    rates = targets.targets
    shown = np.ones_like(rates) if targets.weights is None else targets.weights
    base = float(rates.mean())
    others = np.bincount(groups, rates)[groups] - rates + _PRIOR_ROWS * base
    predicted = others / (np.bincount(groups)[groups] - 1 + _PRIOR_ROWS)

    def deviance(p: Floats | float) -> float:
        pairs = (rates, p), (1 - rates, 1 - p)
        return 2 * sum(float(shown @ (y * np.log(y / q + 1e-300))) for y, q in pairs)

    bound = min(_MAX_DEVIANCE_SHARE * deviance(base), _MAX_ROW_DEVIANCE * len(rates))
    return deviance(predicted.clip(1e-12, 1 - 1e-12)) < bound


def _ranks_rates(view: View, rates: Floats) -> bool:
    """Whether a number puts the rows in the order of their rates, more finely than buckets show."""
    if isinstance(view, Codes) or not np.ptp(view):
        return False
    ranks = [np.sort(numbers).searchsorted(numbers) for numbers in (view, rates)]
    return bool(abs(np.corrcoef(ranks).flat[1]) > _MIN_RANK_CORRELATION)
