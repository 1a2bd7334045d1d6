"""Choosing derived columns, and adding them to the dataset and the recipe.

The search then takes them for any other column, and keeps the terms that pay.
"""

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
from .._glm import Floats
from .._kernels.derived import subtract_times
from .dataset import Dataset
from .history import Timeline, read_times
from .order import RowOrder
from .plan import TrainPlan
from .screen import list_possible_ids, screen_history
from .split import Split

_DAY = 86_400e6
_MAX_TIMES = 4  # the columns to subtract from one another
_MAX_ROWS = 50_000_000  # whose history is tried, at about 200 bytes each in one process


def derive_columns(
    data: Dataset, recipe: Recipe, order: RowOrder, split: Split | None, plan: TrainPlan
) -> tuple[Dataset, Recipe]:
    """Compute the derived columns of a refit, or else those that a search should try."""
    if recipe.derived:
        data, recipe = _refit_differences(data, recipe)
        data, recipe = _refit_history(data, recipe, order, plan)
        return data, estimate_sizes(recipe, data.vocabularies)
    if plan.search and split is not None:
        time = next((c for c in recipe.used if order.time and c.name == order.time.name), None)
        data, recipe = _offer_differences(data, recipe, time)
        if time is not None and time.reads_times and plan.config.history:
            data, recipe = _offer_history(data, recipe, time, order, split, plan)
    return data, recipe


def _refit_differences(data: Dataset, recipe: Recipe) -> tuple[Dataset, Recipe]:
    for column in recipe.derived:
        if not column.reads_history:
            days = _subtract(data, *map(recipe.get_column, column.inputs))
            data, old = data.add_column(column.name, days), recipe.by_column[column.name]
            _, new = refit_column(column, old, data.vocabularies[column.name], FitMode.BATCH)
            recipe = _replace_transforms(recipe, dict(zip(old, new, strict=True)))
    return data, recipe


def _refit_history(
    data: Dataset, recipe: Recipe, order: RowOrder, plan: TrainPlan
) -> tuple[Dataset, Recipe]:
    columns = [column for column in recipe.derived if column.reads_history]
    if not columns:
        return data, recipe
    time, *ids = map(recipe.get_column, [columns[0].inputs[0], *recipe.id_names])
    timeline = _make_timeline(data, recipe, time, ids, order, plan)
    data, transforms = _add_history_columns(data, recipe, timeline, columns)
    new = {recipe.by_column[column.name][0]: transforms[column] for column in columns}
    return data, replace(_replace_transforms(recipe, new), history=History(timeline.unit))


def _replace_transforms(recipe: Recipe, new: dict[Transform, Transform]) -> Recipe:
    unchanged = {transform: transform for transform in recipe.transforms}
    return replace(recipe, terms=replace_transforms(recipe.terms, unchanged | new))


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
    ids, lag = list_possible_ids(data, recipe), Column.derive("lag", time.name)
    if not ids or data.n_rows > _MAX_ROWS or not _is_free(lag, recipe, data):
        return data, recipe
    timeline = _make_timeline(data, recipe, time, ids, order, plan)
    screened = screen_history(data, recipe, timeline, ids, split, plan.config.solver.seed)
    columns = [column for column in screened if _is_free(column, recipe, data)]
    if not columns:
        return data, recipe
    data, transforms = _add_history_columns(data, recipe, timeline, [lag, *columns])
    terms = [Term((transform,)) for transform in transforms.values()]
    terms += [Term((transforms[column], transforms[lag])) for column in columns]
    return data, _extend(replace(recipe, history=History(timeline.unit)), [lag, *columns], terms)


def _add_history_columns(
    data: Dataset, recipe: Recipe, timeline: Timeline, columns: list[Column]
) -> tuple[Dataset, dict[Column, Transform]]:
    """The columns of one id or pair share a pass over the rows."""
    transforms = {}
    for inputs in dict.fromkeys(column.inputs for column in columns):
        alike = [column for column in columns if column.inputs == inputs]
        computed = timeline.compute(alike, [recipe.get_column(name) for name in inputs[1:]])
        for column, values in zip(alike, computed, strict=True):
            transforms[column], numbers = timeline.cut(column, values)
            data = data.add_column(column.name, numbers)
    return data, transforms
