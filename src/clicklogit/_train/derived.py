"""Choosing derived columns, and adding them to the dataset and the recipe.

The search then takes them for any other column, and keeps the terms that pay.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from .._features import (
    Column,
    FitMode,
    History,
    Recipe,
    Term,
    Transform,
    estimate_sizes,
    infer_column,
    make_terms,
    refit_column,
    replace_transforms,
)
from .._glm import Floats, Keys, Targets, run_all
from .._kernels.derived import subtract_times
from .dataset import Dataset
from .history import MIN_LAG, IdCodes, Singles, Timeline, read_times
from .order import RowOrder
from .plan import TrainPlan
from .split import Split

_DAY = 86_400e6
# These bound the work: the times to subtract, the columns to look at for ids, the ids to take
# from those, the ids to pair, and the history's columns that the search is given.
_MAX_TIMES, _MAX_EXAMINED, _MAX_IDS, _MAX_PAIRED, _MAX_OFFERED = 4, 10, 5, 4, 5
_MIN_VALUES = 30  # with fewer, a column is a plain category
_MAX_KEYS = 20_000_000  # of one id or pair, which is then 800 MB of the model
# The share of the rows whose id must have come before, and of the latest whose id must be new.
_MIN_SHARE = 0.05
_SCREEN_ROWS, _SCREEN_CLASSES = 200_000, 8
# The standard deviations above chance that a column's chi-square needs. The first needs more,
# since with it the model comes to carry a history at all.
_FIRST_DEVIATIONS, _FURTHER_DEVIATIONS = 6, 2.5


def derive_columns(
    data: Dataset, recipe: Recipe, order: RowOrder, split: Split | None, plan: TrainPlan
) -> tuple[Dataset, Recipe]:
    """Compute the derived columns of a refit, or else those that a search should try."""
    if recipe.derived:
        data, recipe = _refit_derived(data, recipe, order, plan)
    elif plan.search and split is not None:
        time = next((c for c in recipe.used if order.time and c.name == order.time.name), None)
        data, recipe = _offer_differences(data, recipe, time)
        if time is not None and time.reads_times and plan.config.history:
            data, recipe = _offer_history(data, recipe, time, order, split, plan)
    return data, recipe


def _refit_derived(
    data: Dataset, recipe: Recipe, order: RowOrder, plan: TrainPlan
) -> tuple[Dataset, Recipe]:
    columns = {column.name: column for column in recipe.required}
    transforms = {transform: transform for transform in recipe.transforms}
    timeline = None
    for derived in recipe.derived:
        first, *others = (columns[name] for name in derived.inputs)
        old = recipe.by_column[derived.name]
        if derived.reads_history:
            if timeline is None:
                names = {n for c in recipe.derived if c.reads_history for n in c.inputs[1:]}
                ids = [column for column in recipe.required if column.name in names]
                timeline = _make_timeline(data, recipe, first, ids, order, plan)
            transform, numbers = timeline.cut(derived, timeline.compute(derived, others))
            data = data.add_column(derived.name, numbers)
            new = [transform]
        else:
            data = data.add_column(derived.name, _subtract(data, first, *others))
            _, new = refit_column(derived, old, data.vocabularies[derived.name], FitMode.BATCH)
        transforms |= zip(old, new, strict=True)
    history = None if timeline is None else History(timeline.unit)
    recipe = replace(recipe, terms=replace_transforms(recipe.terms, transforms), history=history)
    return data, estimate_sizes(recipe, data.vocabularies)


def _make_timeline(
    data: Dataset, recipe: Recipe, time: Column, ids: list[Column], order: RowOrder, plan: TrainPlan
) -> Timeline:
    sessions = [c for c in recipe.required if c.name in order.together and not c.is_list]
    requests = [column for column in sessions if column != time] or ids
    return Timeline(data, time, requests, plan.config.solver.seed)


def _extend(recipe: Recipe, columns: list[Column], terms: list[Term]) -> Recipe:
    return replace(recipe, columns=(*recipe.columns, *columns), terms=(*recipe.terms, *terms))


def _is_free(column: Column, recipe: Recipe, data: Dataset) -> bool:
    """Whether no other column has its name."""
    return column.name not in {*data.declared, *(other.name for other in recipe.columns)}


def _subtract(data: Dataset, later: Column, earlier: Column) -> Floats:
    days = np.empty(data.n_rows)
    subtract_times(read_times(data, later), read_times(data, earlier), days)
    return days


def _offer_differences(
    data: Dataset, recipe: Recipe, time: Column | None
) -> tuple[Dataset, Recipe]:
    """The time between each two columns of dates, or of times of day, as a number."""
    columns = [column for column in recipe.used if column.reads_times]
    if len(columns) < 2:
        return data, recipe
    columns.sort(key=lambda column: (column != time, column.role != "time"))
    medians = {}
    for column in columns[:_MAX_TIMES]:
        times = read_times(data, column)
        if not np.isnan(times).all():
            medians[column] = float(np.nanmedian(times))
    for earlier, later in combinations(sorted(medians, key=medians.__getitem__), 2):
        column = Column.derive("difference", later.name, earlier.name)
        are_alike = (0 <= medians[earlier] < _DAY) == (0 <= medians[later] < _DAY)
        if not are_alike or not _is_free(column, recipe, data):
            continue
        days = _subtract(data, later, earlier)
        if np.fmin.reduce(days) < np.fmax.reduce(days):
            data = data.add_column(column.name, days)
            _, transforms = infer_column(data.vocabularies[column.name], column, FitMode.SEARCH)
            recipe = _extend(recipe, [column], make_terms(transforms, FitMode.SEARCH))
    return data, recipe


def _offer_history(
    data: Dataset, recipe: Recipe, time: Column, order: RowOrder, split: Split, plan: TrainPlan
) -> tuple[Dataset, Recipe]:
    """The most promising of the ids' columns, each alone and crossed with the lag."""
    examined = _list_possible_ids(data, recipe)
    lag = Column.derive("lag", time.name)
    if not examined or not _is_free(lag, recipe, data):
        return data, recipe
    timeline = _make_timeline(data, recipe, time, examined, order, plan)
    candidates = _compute_candidates(timeline, recipe, time, examined, data.partitions.threads)
    candidates = {c: values for c, values in candidates.items() if _is_free(c, recipe, data)}
    lags = timeline.compute(lag, [])
    chosen = _screen(data, timeline, candidates, ~np.isnan(lags), split, plan)
    if not chosen:
        return data, recipe

    transforms = []
    for column in [lag, *chosen]:
        transform, numbers = timeline.cut(column, candidates.get(column, lags))
        data = data.add_column(column.name, numbers)
        transforms.append(transform)
    terms = [Term((transform,)) for transform in transforms]
    terms += [Term((transforms[0], transform)) for transform in transforms[1:]]
    return data, _extend(replace(recipe, history=History(timeline.unit)), [lag, *chosen], terms)


def _list_possible_ids(data: Dataset, recipe: Recipe) -> list[Column]:
    """Columns of many values, each with a weight of its own; those with the most come first."""
    columns = [
        column
        for column in recipe.required
        if Transform(column.name) in recipe.by_column[column.name]
        and column.role not in ("time", "list", "tokens")
        and _MIN_VALUES <= len(data.vocabularies[column.name]) <= _MAX_KEYS
    ]
    return sorted(columns, key=lambda column: -len(data.vocabularies[column.name]))[:_MAX_EXAMINED]


def _compute_candidates(
    timeline: Timeline, recipe: Recipe, time: Column, examined: list[Column], threads: int
) -> dict[Column, Singles]:
    keys: dict[Column, Keys] = {}
    numbered: dict[Column, IdCodes] = {}
    candidates: dict[Column, Singles] = {}
    for column in examined:
        row_keys = timeline.read_ids(column)
        ids = timeline.number_ids([row_keys])
        if any(_is_near_copy(ids, finer) for finer in numbered.values()):
            continue
        if measures := _choose_measures(timeline, ids):
            derived = [Column.derive(measure, time.name, column.name) for measure in measures]
            candidates |= zip(derived, timeline.replay(ids.codes, derived), strict=True)
            keys[column], numbered[column] = row_keys, ids
        if len(keys) == _MAX_IDS:
            break

    def compute_pair(pair: tuple[Column, Column]) -> dict[Column, Singles]:
        codes, firsts = timeline.number_ids([keys[column] for column in pair])
        # A pair in which one id decides the other says nothing new.
        if (
            not 1.1 * max(len(numbered[column].firsts) for column in pair)
            < len(firsts)
            <= _MAX_KEYS
        ):
            return {}
        derived = Column.derive("seen", time.name, *(column.name for column in pair))
        return {derived: timeline.replay(codes, [derived])[0]}

    paired = sorted(list(keys)[:_MAX_PAIRED], key=recipe.columns.index)
    for computed in run_all(compute_pair, list(combinations(paired, 2)), threads):
        candidates |= computed
    return candidates


def _is_near_copy(ids: IdCodes, finer: IdCodes) -> bool:
    """Whether they follow from the finer ids and are almost as many, as an item's titles are."""
    if 2 * len(ids.firsts) < len(finer.firsts):
        return False
    return bool(np.mean(ids.codes[finer.firsts][finer.codes] == ids.codes) > 0.95)


def _choose_measures(timeline: Timeline, ids: IdCodes) -> list[str]:
    """None for an id that does not come back, such as a request's.

    Where ids do not come and go, an age or a total would only tell how far the log has got.
    """
    codes, firsts = ids
    times, n_rows = timeline.times, len(codes)
    first_rows = np.append(firsts, n_rows - 1)[codes]
    has_come_before = times - times[first_rows] >= MIN_LAG * timeline.unit
    if np.count_nonzero(has_come_before) <= _MIN_SHARE * n_rows:
        return []
    last_quarter = slice(3 * n_rows // 4, None)
    has_arrived = (first_rows[last_quarter] > n_rows // 4) & (codes[last_quarter] >= 0)
    return ["age", "recent", "seen"] if has_arrived.mean() > _MIN_SHARE else ["recent"]


def _screen(
    data: Dataset,
    timeline: Timeline,
    candidates: dict[Column, Singles],
    has_history: np.ndarray,
    split: Split,
    plan: TrainPlan,
) -> list[Column]:
    """Forward selection by least squares, which is far cheaper than the search's own judgement."""
    share = _SCREEN_ROWS / data.n_rows
    sample = data.sample(lambda part: share * ~split.is_held_out(part), plan.config.solver.seed)
    positions = np.full(data.n_rows, -1)
    positions[timeline.rows[has_history]] = np.flatnonzero(has_history)
    positions = positions[sample.row_numbers]
    residuals = np.array(list(_list_outcomes(sample.targets)))[:, positions >= 0]
    positions = positions[positions >= 0]
    if not len(positions):
        return []
    residuals -= residuals.mean(axis=1, keepdims=True)
    variance = residuals.var() or 1.0

    buckets = {}
    for column, values in candidates.items():
        # NaN sorts after infinity, and so gets a bucket of its own.
        edges = np.append(timeline.list_edges(column), np.inf).astype(np.float32)
        buckets[column] = edges.searchsorted(values[positions], "right")

    def fit_means(column: Column) -> tuple[float, float, Floats]:
        """The chi-square beyond chance's, its deviation by chance, and the buckets' means."""
        counts = np.bincount(buckets[column])
        sums = np.array([np.bincount(buckets[column], outcome) for outcome in residuals])
        means = sums / np.maximum(counts, 1)
        freedom = len(residuals) * max(np.count_nonzero(counts) - 1, 1)
        return float((means * sums).sum()) / variance - freedom, np.sqrt(2 * freedom), means

    chosen: list[Column] = []
    while buckets and len(chosen) < _MAX_OFFERED:
        needed = _FURTHER_DEVIATIONS if chosen else _FIRST_DEVIATIONS
        fits = {column: fit_means(column) for column in buckets}
        gains = {c: gain for c, (gain, deviation, _) in fits.items() if gain > needed * deviation}
        if not gains:
            break
        best = max(gains, key=gains.__getitem__)
        means = fits[best][2]
        residuals -= means[:, buckets.pop(best)]
        chosen.append(best)
    return chosen


def _list_outcomes(targets: Targets) -> Iterator[Floats]:
    """Each row's click rate, or whether it is of each of the commonest classes."""
    if targets.n_classes == 2:
        yield targets.targets.astype(np.float64)
        return
    for number in np.argsort(-targets.class_totals)[:_SCREEN_CLASSES]:
        yield (targets.targets == number).astype(np.float64)
