"""Refusing labels that would ruin a model: a click rate beyond belief, or a stream sorted by them.

Rates are judged from running `ClassSums`. Each has a row of the classes' weights, and a row of
those weights times the rows' own, which tells how many rows of equal weight would be as sure.
Class weights are left out.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import Column, Transform, parse_times
from .._glm import Floats, Targets
from .._kernels.totals import add_totals
from .._model import ClickModel, SeenRows, binomial_divergence, hash_matrix_rows
from .dataset import Dataset, Partition, count_classes, label_numbers
from .plan import TrainPlan

ClassSums = Floats
# The sums over the first n rows, for some values of n.
Checkpoints = Mapping[int, ClassSums]

_FOLD = 3  # a rate may honestly change by this factor
_SURPRISE = 14  # in nats: chance goes further about once in a million runs
_MIN_CLICKS = 50  # for a recent rate to stand beside that of all the rows
_MIN_TAIL_SHARE = 1 / 8  # an end without clicks spoils a model, however good the rest was
_FINEST_LEVEL = 7
_PERIODS = 64  # into which a dataset's rows are cut
_HASHED_COLUMNS = 4
_DAY = 86_400e6  # in microseconds


def _check_click_rate(
    earlier: Checkpoints, n_rows: int, sums: ClassSums, classes: Sequence[Any], which: str
) -> None:
    """Refuse rows whose rate is unlike both that of all the earlier rows and any recent one.

    `which` names the rows in the message, as in "the last".
    """
    n_earlier = max(earlier)
    usual = 0 if len(classes) == 2 else int(earlier[n_earlier][0].argmax())
    ever, new = _split_sums(earlier[n_earlier], usual), _split_sums(sums, usual)
    if not ever[0].all() or not new[0].any():  # there is no rate yet, or none to compare
        return
    long_enough = (n for n in earlier if 2 * (n_earlier - n) >= n_rows)
    recent = (_split_sums(earlier[n_earlier] - earlier[n], usual) for n in long_enough)
    known = [ever, *(part for part in recent if (part[0] ** 2 > _MIN_CLICKS * part[1]).all())]
    if all(_are_unlike(new, part) for part in known):
        what = "click rate" if len(classes) == 2 else f"share not labelled {classes[usual]!r}"
        now, before = (100 * part[0, 1] / part[0].sum() for part in (new, ever))
        raise ValueError(
            f"the {what} of {which} {n_rows:,} rows is {now:.3g}%, against {before:.3g}% in "
            "earlier rows, so no model was made; check the labels, or go on with `force=`"
        )


def _find_tail_without_clicks(checkpoints: Checkpoints, first: int, min_rows: float) -> int | None:
    """The earliest checkpoint after `first` from which on `min_rows` or more have one class."""
    n_rows = max(checkpoints)
    for n, sums in sorted(checkpoints.items()):
        if (
            first < n <= n_rows - min_rows
            and np.count_nonzero((checkpoints[n_rows] - sums)[0]) == 1
        ):
            return n
    return None


def _check_no_gap_in_clicks(checkpoints: Checkpoints, min_rows: float, order: str) -> None:
    """Refuse `min_rows` or more consecutive rows of one class, unless chance explains them.

    So it is when a day whose clicks were lost is no longer the latest of a refit's window.
    """
    n_rows = max(checkpoints)
    checkpoints = {0: np.zeros_like(checkpoints[n_rows]), **checkpoints}
    gaps = (
        (start, stop)
        for start, stop in combinations(sorted(checkpoints), 2)
        if np.count_nonzero(checkpoints[stop][0] != checkpoints[start][0]) == 1
    )
    start, stop = max(gaps, key=lambda gap: gap[1] - gap[0], default=(0, 0))
    if not min_rows <= stop - start < n_rows:
        return
    in_gap = checkpoints[stop] - checkpoints[start]
    usual = int(in_gap[0].argmax())
    if _are_unlike(_split_sums(in_gap, usual), _split_sums(checkpoints[n_rows] - in_gap, usual)):
        raise ValueError(
            f"rows {start + 1:,} to {stop:,} of {n_rows:,}, {order}, all have the same label, so "
            "no model was made; leave them out, check the labels, or go on with `force=`"
        )


def _split_sums(sums: ClassSums, usual: int) -> ClassSums:
    """The usual class, and all the others together."""
    return np.column_stack([sums[:, usual], np.delete(sums, usual, 1).sum(axis=1)])


def _are_unlike(one: ClassSums, other: ClassSums) -> bool:
    """Whether either class's share differs by more than `_FOLD`, and by more than chance adds."""
    for label in (0, 1):
        sums = [one[:, label], other[:, label]]
        row_weight = max((squares / weight for weight, squares in sums if weight), default=0)
        if not row_weight:
            continue
        total = one[0, label] + other[0, label]
        for high, low in [(one, other), (other, one)]:
            # Of this class's weight in the two, `high` would honestly have this share at the most.
            limit = 1 / (1 + low[0].sum() / high[0].sum() / _FOLD)
            share = high[0, label] / total
            if share > limit and total * binomial_divergence(share, limit) > _SURPRISE * row_weight:
                return True
    return False


class StreamSums:
    """A stream's running sums, at its last row and at earlier ones that thin out with age."""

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
        self._checkpoints = dict(zip(rows.tolist(), sums.astype(np.float64), strict=True))
        self._saved = self._checkpoints
        self.n_rows = max(self._checkpoints)

    @property
    def totals(self) -> Floats:
        return self._checkpoints[self.n_rows][0]

    def add(self, rows: Targets, row_weights: Floats | None) -> None:
        """`row_weights` are those of the rows without their impressions."""
        first, end = self.n_rows, self.n_rows + rows.n_rows
        # The last four multiples of each power of two. One that is dropped is never wanted again.
        wanted = {end}
        for level in range(_FINEST_LEVEL, end.bit_length()):
            wanted |= {((end >> level) - back) << level for back in range(4)}
        sums = self._checkpoints[first]
        self._checkpoints = {n: s for n, s in self._checkpoints.items() if n in wanted and n > 0}
        for stop in sorted(n for n in wanted if n > first):
            sums = self._checkpoints[stop] = sums.copy()
            span = self.n_rows - first, stop - first
            add_totals(rows.targets, rows.weights, row_weights, *span, sums)
            self.n_rows = stop

    def snapshot(self) -> dict[str, Any]:
        return {
            "sum_rows": np.array(list(self._checkpoints), np.int64),
            "sums": np.array(list(self._checkpoints.values())),
        }

    def check_new_rows(self, classes: Sequence[Any]) -> None:
        """Compare the new rows, and then any end of them without clicks, with those saved."""
        first, now = max(self._saved), self._checkpoints[self.n_rows]
        n_new = self.n_rows - first
        _check_click_rate(self._saved, n_new, now - self._saved[first], classes, "these")
        tail = _find_tail_without_clicks(self._checkpoints, first, _MIN_TAIL_SHARE * n_new)
        if tail is not None:
            sums = now - self._checkpoints[tail]
            _check_click_rate(self._saved, self.n_rows - tail, sums, classes, "the last")


def check_batch_labels(
    data: Dataset, time: Column | None, is_ordered: bool, plan: TrainPlan
) -> None:
    """The guard of a batch fit. Rows that are ordered are so by `time`, or else as they came.

    Any fit refuses an end without clicks. As a stream does, a refit also compares its rate with
    its model's, and its last day's with its other days'. It refuses any day without clicks.
    """
    checkpoints, last_day = _sum_periods(data, time, plan.config.targets.weight is not None)
    classes, now = data.classes.spelled, checkpoints[data.n_rows]
    is_refit = plan.source is not None
    if (earlier := _sum_source_rows(plan, classes)) is not None:
        _check_click_rate(earlier, data.n_rows, now, classes, "these")
    if not is_ordered:
        return
    share = 1 / _PERIODS if is_refit and time is not None else _MIN_TAIL_SHARE
    tail = _find_tail_without_clicks(checkpoints, 0, share * data.n_rows)
    for start in (tail, last_day if is_refit else None):
        if start:
            before = {n: sums for n, sums in checkpoints.items() if n <= start}
            _check_click_rate(before, data.n_rows - start, now - before[start], classes, "the last")
    if is_refit:
        order = "as they were read" if time is None else f"in the order of {time.name!r}"
        _check_no_gap_in_clicks(checkpoints, share * data.n_rows, order)


def _sum_source_rows(plan: TrainPlan, classes: Sequence[Any]) -> Checkpoints | None:
    """The sums of the model that is refitted, if its labels meant what these do."""
    source, config = plan.source, plan.config
    if source is None or source.config is None or source.classes != tuple(classes):
        return None
    rates = (each.solver.negative_sample_rate for each in (config, source.config))
    if source.targets != config.targets or len(set(rates)) > 1:
        return None
    if "class_totals" not in source.summary:
        return None
    n_rows, totals = count_learned_rows(source)
    return {n_rows: np.array([totals, totals])}


def count_learned_rows(model: ClickModel) -> tuple[int, Floats]:
    """A model's rows, and its class totals without the class weights."""
    try:
        totals = np.array(model.summary["class_totals"], np.float64).reshape(len(model.classes))
        if isinstance(weights := model.class_weights, tuple):
            totals /= np.where(weights, weights, 1)
        return int(model.summary["rows"]), totals
    except (KeyError, TypeError, ValueError):
        raise ValueError("the earlier model lacks the counts of its rows") from None


def _sum_periods(
    data: Dataset, time: Column | None, is_weighted: bool
) -> tuple[dict[int, ClassSums], int | None]:
    """The sums at the ends of about equal periods, and how many rows precede the last 24 hours."""
    ends = np.arange(1, _PERIODS) / _PERIODS
    n_rows = data.n_rows  # a cluster cannot be sent `data` itself
    edges, last_day = ends * n_rows, None
    if time is not None:
        vocabulary = data.vocabularies[time.name]
        times = np.nan_to_num(parse_times(time, vocabulary), nan=-np.inf)
        edges = np.quantile(times, ends, method="inverted_cdf", weights=vocabulary.counts)
        if time.role == "time":
            day_start = np.nextafter(times.max() - _DAY, np.inf)
            edges = np.sort(np.append(edges, day_start))
            last_day = int(vocabulary.counts[times < day_start].sum())

    def sum_partition(part: Partition) -> Floats:
        if time is None:
            targets = part.targets
            ends = (np.ceil(np.append(edges, n_rows)) - part.first_row).astype(np.int64)
            ends = ends.clip(0, part.n_rows)
        else:
            times = np.nan_to_num(parse_times(time, part.vocabularies[time.name]), nan=-np.inf)
            periods = edges.searchsorted(times, "right")[part.codes[time.name].codes]
            targets = part.targets.take(periods.astype(np.uint8).argsort(kind="stable"))
            ends = np.bincount(periods, None, len(edges) + 1).cumsum()
        # Impressions are trials of their own, but a weight makes a row no surer.
        row_weights = targets.weights if is_weighted else None
        sums = np.zeros((len(ends), 2, targets.n_classes))
        for period, (start, stop) in enumerate(pairwise([0, *ends])):
            add_totals(targets.targets, targets.weights, row_weights, start, stop, sums[period])
        return np.column_stack([np.diff(ends, prepend=0), sums.reshape(len(ends), -1)])

    totals = np.cumsum(data.total(sum_partition), axis=0)
    return {int(row[0]): row[1:].reshape(2, -1) for row in totals}, last_day


def sample_seen_rows(data: Dataset) -> tuple[dict[str, Any], list[str]]:
    """What `SeenRows` keeps of a dataset, and the columns by whose cells it knows the rows."""
    lists = set().union(
        *data.partitions.gather(
            lambda part: {n for n, c in part.codes.items() if c.indptr is not None}
        )
    )
    single = [name for name in data.vocabularies if name not in lists]
    names = sorted(single, key=lambda name: -len(data.vocabularies[name]))[:_HASHED_COLUMNS]

    def sample_partition(part: Partition) -> dict[str, Any]:
        hashes = np.zeros(part.n_rows, np.uint64)
        if part.matrix is not None:
            hashes = hash_matrix_rows(part.matrix)
        for name in names:
            by_cell = part.vocabularies[name].read(Column(name, "category"), [Transform(name)])
            hashes += by_cell[Transform(name)][part.codes[name].codes]
        seen = SeenRows(by_labels=True)
        seen.add(hashes, part.targets)
        return seen.snapshot()

    return SeenRows.concatenate(data.partitions.gather(sample_partition)), names


def count_changes(codes: NDArray[Any]) -> int:
    return int(np.count_nonzero(codes[1:] != codes[:-1]))


def is_grouped(n_changes: int, counts: NDArray[Any]) -> bool:
    """Whether values with these counts change from row to row far less than if shuffled.

    That is when each comes in one run or, as in many sorted files, in a few very long ones.
    """
    n_rows = float(counts.sum())
    expected = n_rows - float(np.square(counts, dtype=np.float64).sum()) / max(n_rows, 1)
    in_one_run = n_changes <= 1.1 * np.count_nonzero(counts) and n_changes <= expected / 2
    return expected >= 10 and bool(in_one_run or n_changes <= 0.02 * expected)


class LabelOrder:
    """How often a stream's label changes from one row to the next."""

    def __init__(self, n_classes: int) -> None:
        self.counts, self._n_changes = np.zeros(n_classes, np.int64), 0
        self._last = np.empty(0, np.int16)

    def add(self, rows: Targets) -> None:
        labels = label_numbers(rows)
        self.counts += count_classes(rows)
        self._n_changes += count_changes(np.append(self._last, labels))
        self._last = labels[-1:]

    def check(self) -> None:
        if is_grouped(self._n_changes, self.counts):
            raise ValueError(
                "the rows are sorted by their label, so one pass would learn little but the last "
                "class; put them in time order, shuffle them, or train without streaming"
            )
