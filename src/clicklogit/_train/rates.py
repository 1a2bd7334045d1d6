"""A stream's class totals over time, and whether a run's click rate can be believed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._glm import Floats, Targets
from .._kernels.totals import add_totals

_FOLD = 3  # a rate may honestly change by this factor
_SURPRISE = 14  # in nats: chance goes further about once in a million runs
_ENOUGH = 50  # clicks, for a recent rate to stand beside that of all the rows
_LAST_SHARE = 1 / 8  # of a run: an end without clicks spoils a model, however good the rest was
_FINEST_LEVEL = 7


class Rates:
    """Running sums by class, at the last row and at earlier ones that thin out with age.

    Each has the weight, and the weight times the row's own, which tells how many equal rows would
    be as sure. Class weights are left out.
    """

    PARTS = ("sum_rows", "sums")

    def __init__(self, saved: Mapping[str, Any], n_rows: int, totals: Floats) -> None:
        """A stream that has no such parts starts from `n_rows` and `totals`."""
        rows = saved.get("sum_rows", np.array([n_rows]))
        sums = saved.get("sums", np.array([[totals, totals]]))
        if not (
            rows.ndim == 1
            and rows.dtype.kind == "i"
            and len(rows)
            and sums.shape == (len(rows), 2, len(totals))
            and ((sums >= 0) & (sums < np.inf)).all()
        ):
            raise ValueError("the saved counts of the classes are damaged")
        self._sums = dict(zip(rows.tolist(), sums.astype(np.float64), strict=True))
        self.n_rows = self._start = max(self._sums)
        self._before = self._sums

    @property
    def totals(self) -> Floats:
        return self._sums[self.n_rows][0]

    def add(self, rows: Targets, own_weights: Floats | None) -> None:
        """`own_weights` are those of the rows without their impressions."""
        first, end = self.n_rows, self.n_rows + rows.n_rows
        levels = range(_FINEST_LEVEL, end.bit_length())
        # The last four multiples of each power of two. One that is dropped is never wanted again.
        wanted = {end, *((end >> k) - back << k for k in levels for back in range(4))}
        sums = self._sums[first]
        self._sums = {n: each for n, each in self._sums.items() if n in wanted and n}
        for stop in sorted(n for n in wanted if n > first):
            sums = self._sums[stop] = sums.copy()
            span = self.n_rows - first, stop - first
            add_totals(rows.targets, rows.weights, own_weights, *span, sums)
            self.n_rows = stop

    def snapshot(self) -> dict[str, Any]:
        rows, sums = np.array(list(self._sums), np.int64), np.array(list(self._sums.values()))
        return dict(zip(self.PARTS, (rows, sums), strict=True))

    def check(self, names: tuple[Any, ...]) -> None:
        """Refuse a run that is unlike both all the earlier rows and any recent part of them."""
        before, now, n_rows = self._before[self._start], self._sums[self.n_rows], self.n_rows
        usual = 0 if len(names) == 2 else int(before[0].argmax())

        def sides(sums: Floats) -> Floats:
            return np.column_stack([sums[:, usual], np.delete(sums, usual, 1).sum(axis=1)])

        ever, own = sides(before), sides(now - before)
        if not ever[0].all():  # the model knows no rate yet
            return
        long = (n for n in self._before if 2 * (self._start - n) >= n_rows - self._start)
        recent = (sides(before - self._before[n]) for n in long)
        known = [ever, *(each for each in recent if (each[0] ** 2 > _ENOUGH * each[1]).all())]

        judged = {"these": (n_rows - self._start, own)}
        for n, sums in self._sums.items():
            last = sides(now - sums)
            is_end = n > self._start and n_rows - n >= _LAST_SHARE * (n_rows - self._start)
            if is_end and not last[0].all():
                judged.setdefault("the last", (n_rows - n, last))
        for which, (count, sums) in judged.items():
            if sums[0].any() and all(_are_unlike(sums, each) for each in known):
                what = "click rate" if len(names) == 2 else f"share not labelled {names[usual]!r}"
                got, was = (100 * each[0, 1] / each[0].sum() for each in (sums, ever))
                raise ValueError(
                    f"the {what} of {which} {count:,} rows is {got:.3g}%, against {was:.3g}% in "
                    "those that the model has learned, so it is left as it was; check the labels, "
                    "or go on with `force=`"
                )


def _are_unlike(one: Floats, other: Floats) -> bool:
    """Whether either side's share differs by more than `_FOLD`, and by more than chance adds."""
    for side in (0, 1):
        both = one[:, side], other[:, side]
        unit = max((scaled / weight for weight, scaled in both if weight), default=0)
        for high, low in [(one, other), (other, one)]:
            # Of this side's weight in the two, `high` would have `share` at the most.
            share = 1 / (1 + low[0].sum() / high[0].sum() / _FOLD)
            counts = high[0, side], low[0, side]
            if unit and counts[0] > share * sum(counts):
                pairs = zip(counts, (share * sum(counts), (1 - share) * sum(counts)), strict=True)
                if sum(got * math.log(got / due) for got, due in pairs if got) > _SURPRISE * unit:
                    return True
    return False
