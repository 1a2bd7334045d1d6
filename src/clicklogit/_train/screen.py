"""Which columns are ids, and which of their histories are worth the search's time.

Only the cells tell what is an id. The labels then rank the candidates, on rows that are not held
out.
"""

from itertools import combinations

import numpy as np

from .._features import MAX_LAG, Column, Recipe, Transform
from .._glm import Floats, Ints, Targets, run_all
from .dataset import Dataset
from .history import MIN_LAG, IdCodes, Timeline, count_ids, pair_ids
from .split import Split

# These bound the work: the columns to look at, the ids to take from those, the ids to pair, and
# the derived columns that the search is given.
_MAX_EXAMINED, _MAX_IDS, _MAX_PAIRED, _MAX_OFFERED = 10, 5, 4, 5
_MIN_VALUES = 30  # with fewer, a column is a plain category
_MAX_KEYS = 20_000_000  # of one id or pair, which is then 800 MB of the model
# The share of the rows whose id must have come before, and of the latest whose id must be new.
_MIN_SHARE = 0.05
_SAMPLE_ROWS, _MAX_CLASSES = 200_000, 8
# The standard deviations above chance that a column's chi-square needs. The first needs more,
# since with it the model comes to carry a history at all.
_FIRST_DEVIATIONS, _FURTHER_DEVIATIONS = 6, 2.5


def list_possible_ids(data: Dataset, recipe: Recipe) -> list[Column]:
    """Of the columns that have a weight for each of many values, those that have the most."""
    columns = [
        column
        for column in recipe.required
        if Transform(column.name) in recipe.by_column[column.name]
        and column.role not in ("time", "list", "tokens")
        and _MIN_VALUES <= len(data.vocabularies[column.name]) <= _MAX_KEYS
    ]
    by_size = sorted(columns, key=lambda column: -len(data.vocabularies[column.name]))
    return sorted(by_size[:_MAX_EXAMINED], key=columns.index)


def screen_history(
    data: Dataset, timeline: Timeline, time: Column, columns: list[Column], split: Split, seed: int
) -> list[Column]:
    """The most promising derived columns of these possible ids."""
    rows, outcomes = _draw_sample(data, timeline, split, seed)
    if not len(rows):
        return []
    ids = _find_ids(timeline, sorted(columns, key=lambda c: -len(data.vocabularies[c.name])))

    def compute_buckets(members: tuple[Column, ...]) -> dict[Column, Ints]:
        codes, measures = ids[members[0]]
        if len(members) == 2:
            codes, measures = pair_ids(codes, ids[members[1]][0]), ["seen"]
            # A pair in which one id decides the other says nothing new.
            n_finer = max(count_ids(ids[member][0]) for member in members)
            if not 1.1 * n_finer < count_ids(codes) <= _MAX_KEYS:
                return {}
        names = [member.name for member in members]
        derived = [Column.derive(measure, time.name, *names) for measure in measures]
        by_column = zip(derived, timeline.replay(codes, derived, rows), strict=True)
        return {column: timeline.find_buckets(column, values) for column, values in by_column}

    pairs = combinations(sorted(list(ids)[:_MAX_PAIRED], key=columns.index), 2)
    id_sets = [*((column,) for column in ids), *pairs]
    buckets: dict[Column, Ints] = {}
    for computed in run_all(compute_buckets, id_sets, data.partitions.threads):
        buckets |= computed
    return _select_forward(buckets, outcomes)


def _draw_sample(data: Dataset, timeline: Timeline, split: Split, seed: int) -> tuple[Ints, Floats]:
    """Some rows of `timeline.by_cutoff` that have a history, and their outcomes."""
    share = _SAMPLE_ROWS / data.n_rows
    sample = data.sample(lambda part: share * ~split.is_held_out(part), seed + 201)
    is_drawn = np.zeros(data.n_rows, bool)
    is_drawn[sample.row_numbers] = True
    rows = timeline.by_cutoff[is_drawn[timeline.rows][timeline.by_cutoff]]
    rows = rows[timeline.times[rows] - timeline.cutoffs[rows] <= MAX_LAG * timeline.unit]
    positions = sample.row_numbers.searchsorted(timeline.rows[rows])
    return rows, _tabulate_outcomes(sample.targets)[:, positions]


def _tabulate_outcomes(targets: Targets) -> Floats:
    """The rows' click rates or, for each of the commonest classes, whether they are of it."""
    if targets.n_classes == 2:
        return targets.targets[None].astype(np.float64)
    commonest = np.argsort(-targets.class_totals)[:_MAX_CLASSES]
    return (targets.targets == commonest[:, None]).astype(np.float64)


def _find_ids(timeline: Timeline, columns: list[Column]) -> dict[Column, tuple[IdCodes, list[str]]]:
    """The first few columns that have a history, with their codes and what to measure of each."""
    ids: dict[Column, tuple[IdCodes, list[str]]] = {}
    for column in columns:
        codes = timeline.number_ids(column)
        if any(_is_near_copy(codes, finer) for finer, _ in ids.values()):
            continue
        if measures := _choose_measures(timeline, codes):
            ids[column] = codes, measures
        if len(ids) == _MAX_IDS:
            break
    return ids


def _is_near_copy(codes: IdCodes, finer: IdCodes) -> bool:
    """Whether ids follow from finer ones and are almost as many, as an item's titles are."""
    if 2 * count_ids(codes) < count_ids(finer):
        return False
    by_finer = np.zeros(count_ids(finer) + 1, np.int32)
    by_finer[finer] = codes
    return bool(np.mean(by_finer[finer] == codes) > 0.95)


def _choose_measures(timeline: Timeline, codes: IdCodes) -> list[str]:
    """None for an id that does not come back, such as a request's.

    Where ids do not come and go, an age or a total would only tell how far the log has got.
    """
    times, n_rows = timeline.times, len(codes)
    first_times = np.full(count_ids(codes) + 1, np.inf)
    np.minimum.at(first_times, codes, times)
    first_times[-1] = np.nan  # of a missing id
    first_times = first_times[codes]
    if np.mean(times - first_times >= MIN_LAG * timeline.unit) <= _MIN_SHARE:
        return []
    is_late_arrival = first_times[3 * n_rows // 4 :] > times[n_rows // 4]
    return ["age", "recent", "seen"] if is_late_arrival.mean() > _MIN_SHARE else ["recent"]


def _select_forward(buckets: dict[Column, Ints], outcomes: Floats) -> list[Column]:
    """Stagewise least squares, which is far cheaper than the search's own judgement."""
    residuals = outcomes - outcomes.mean(axis=1, keepdims=True)
    variance = residuals.var() or 1.0
    chosen: list[Column] = []
    while len(chosen) < _MAX_OFFERED:
        needed = _FURTHER_DEVIATIONS if chosen else _FIRST_DEVIATIONS
        gains, means = {}, {}
        for column, codes in buckets.items():
            counts = np.bincount(codes)
            sums = np.array([np.bincount(codes, of_class) for of_class in residuals])
            means[column] = sums / np.maximum(counts, 1)
            freedom = len(residuals) * max(np.count_nonzero(counts) - 1, 1)
            gain = float((means[column] * sums).sum()) / variance - freedom
            if gain > needed * np.sqrt(2 * freedom) and column not in chosen:
                gains[column] = gain
        if not gains:
            break
        best = max(gains, key=gains.__getitem__)
        residuals -= means[best][:, buckets[best]]
        chosen.append(best)
    return chosen
