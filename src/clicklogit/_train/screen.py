"""Which columns are ids, and which of their histories are worth the search's time.

Only the cells tell what is an id. The labels then rank the candidates, on rows that are not held
out.
"""

from itertools import combinations

import numpy as np

from .._features import MAX_LAG, Column, Recipe, Transform
from .._glm import Codes, Floats, Ints, Targets, entropy, run_all
from .dataset import Dataset, RowSample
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
# A history has to be stored and kept fresh, so its best column must save this much deviance, and
# this share of the base rate's. On the synthetic feed it saves 1% to 3%; on hotel and flights none.
_MIN_GAIN, _MIN_GAIN_SHARE = 15, 0.002
_CHANCE_DEVIATIONS = 2  # by which a further column's chi-square must be above its mean
_N_SPANS = 16
_PRIOR_ROWS = 30  # which shrink a mean towards 0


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
    data: Dataset,
    recipe: Recipe,
    timeline: Timeline,
    columns: list[Column],
    split: Split,
    seed: int,
) -> list[Column]:
    """The most promising derived columns of these possible ids."""
    rows, sample = _draw_sample(data, timeline, split, seed)
    if not len(rows):
        return []
    buckets = _compute_candidates(data, timeline, columns, rows)
    if not buckets:
        return []
    outcomes = _tabulate_outcomes(sample.targets)
    residuals = _remove_known_effects(outcomes, sample, recipe)
    residuals /= residuals.std() or 1.0  # so that their squares are in units of deviance
    gains = {column: _validate_gain(codes, residuals) for column, codes in buckets.items()}
    best = max(gains, key=gains.__getitem__)
    entropies = [entropy(np.array([rate, 1 - rate])) for rate in outcomes.mean(axis=1)]
    if gains[best] < max(_MIN_GAIN, _MIN_GAIN_SHARE * 2 * len(rows) * np.mean(entropies)):
        return []
    of_same_ids = [column for column in buckets if column.inputs == best.inputs]
    return _select_forward(buckets, residuals, first=of_same_ids)


def _draw_sample(
    data: Dataset, timeline: Timeline, split: Split, seed: int
) -> tuple[Ints, RowSample]:
    """Some rows of `timeline.by_cutoff` that have a history, and the same rows as a sample."""
    share = _SAMPLE_ROWS / data.n_rows
    sample = data.sample(lambda part: share * ~split.is_held_out(part), seed + 201)
    is_drawn = np.zeros(data.n_rows, bool)
    is_drawn[sample.row_numbers] = True
    rows = timeline.by_cutoff[is_drawn[timeline.rows][timeline.by_cutoff]]
    rows = rows[timeline.times[rows] - timeline.cutoffs[rows] <= MAX_LAG * timeline.unit]
    return rows, sample.take(sample.row_numbers.searchsorted(timeline.rows[rows]))


def _compute_candidates(
    data: Dataset, timeline: Timeline, columns: list[Column], rows: Ints
) -> dict[Column, Ints]:
    """The derived columns of each id and pair, with the buckets of these rows."""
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
        derived = [Column.derive(measure, timeline.time.name, *names) for measure in measures]
        by_column = zip(derived, timeline.replay(codes, derived, rows), strict=True)
        return {column: timeline.find_buckets(column, values) for column, values in by_column}

    pairs = combinations(sorted(list(ids)[:_MAX_PAIRED], key=columns.index), 2)
    id_sets = [*((column,) for column in ids), *pairs]
    buckets: dict[Column, Ints] = {}
    for computed in run_all(compute_buckets, id_sets, data.partitions.threads):
        buckets |= computed
    return buckets


def _remove_known_effects(outcomes: Floats, sample: RowSample, recipe: Recipe) -> Floats:
    """What is left of the outcomes of rows in order, after their drift and the table's columns.

    A value's effect comes from the other spans of time alone, as it would for tomorrow's rows.
    """
    n_rows = outcomes.shape[1]
    spans = np.arange(n_rows) * _N_SPANS // n_rows
    views = [view for view in sample.transform(recipe).values() if isinstance(view, Codes)]
    residuals = outcomes.copy()
    for of_class in residuals:
        of_class -= (np.bincount(spans, of_class) / np.maximum(np.bincount(spans), 1))[spans]
    for view in sorted((view for view in views if view.indptr is None), key=lambda view: view.size):
        cells = view.codes * np.intp(_N_SPANS) + spans
        n_others = np.bincount(view.codes)[view.codes] - np.bincount(cells)[cells]
        for of_class in residuals:
            in_all_spans = np.bincount(view.codes, of_class)[view.codes]
            in_same_span = np.bincount(cells, of_class)[cells]
            of_class -= (in_all_spans - in_same_span) / (n_others + _PRIOR_ROWS)
    return residuals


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


def _validate_gain(buckets: Ints, residuals: Floats) -> float:
    """The deviance that a column saves when each half of the rows is predicted from the other.

    It gains nothing by standing for a period, as the age of an id that was always there does.
    """
    n_rows, size = len(buckets), 2 * (int(buckets.max()) + 1)
    cells = 2 * buckets + np.arange(n_rows) * 2 // n_rows
    counts = np.bincount(cells, minlength=size)
    sums = np.array([np.bincount(cells, of_class, size) for of_class in residuals])
    from_other_half = (sums / (counts + _PRIOR_ROWS))[:, np.arange(size) ^ 1]
    return float((from_other_half * (2 * sums - from_other_half * counts)).sum())


def _select_forward(
    buckets: dict[Column, Ints], residuals: Floats, first: list[Column]
) -> list[Column]:
    """Stagewise least squares: after the `first` columns, those that explain most of the rest."""

    def fit_means(column: Column) -> tuple[float, Floats]:
        """The chi-square beyond what chance could give, and each bucket's mean residuals."""
        counts = np.bincount(buckets[column])
        sums = np.array([np.bincount(buckets[column], of_class) for of_class in residuals])
        means = sums / np.maximum(counts, 1)
        freedom = len(residuals) * np.count_nonzero(counts)
        by_chance = freedom + _CHANCE_DEVIATIONS * np.sqrt(2 * freedom)
        return float((means * sums).sum() - by_chance), means

    chosen: list[Column] = []
    while len(chosen) < min(_MAX_OFFERED, len(buckets)):
        is_settled = len(chosen) < len(first)
        options = [first[len(chosen)]] if is_settled else [c for c in buckets if c not in chosen]
        best = max(options, key=lambda column: fit_means(column)[0])
        excess, means = fit_means(best)
        if excess <= 0 and not is_settled:
            break
        residuals = residuals - means[:, buckets[best]]
        chosen.append(best)
    return chosen
