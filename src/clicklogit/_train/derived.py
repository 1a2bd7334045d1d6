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
    transforms = {transform: transform for transform in recipe.transforms}
    timeline = None
    for derived in recipe.derived:
        first, *others = map(recipe.get_column, derived.inputs)
        old = recipe.by_column[derived.name]
        if derived.reads_history:
            if timeline is None:
                ids = [recipe.get_column(name) for name in recipe.id_names]
                timeline = _make_timeline(data, recipe, first, ids, order, plan)
            data, transform = _add_history_column(data, recipe, timeline, derived)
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
    ids, lag = list_possible_ids(data, recipe), Column.derive("lag", time.name)
    if not ids or not _is_free(lag, recipe, data):
        return data, recipe
    timeline = _make_timeline(data, recipe, time, ids, order, plan)
    screened = screen_history(data, recipe, timeline, ids, split, plan.config.solver.seed)
    columns = [column for column in screened if _is_free(column, recipe, data)]
    if not columns:
        return data, recipe
    transforms = []
    for column in [lag, *columns]:
        data, transform = _add_history_column(data, recipe, timeline, column)
        transforms.append(transform)
    terms = [Term((transform,)) for transform in transforms]
    terms += [Term((transform, transforms[0])) for transform in transforms[1:]]
    return data, _extend(replace(recipe, history=History(timeline.unit)), [lag, *columns], terms)


def _add_history_column(
    data: Dataset, recipe: Recipe, timeline: Timeline, column: Column
) -> tuple[Dataset, Transform]:
    ids = [recipe.get_column(name) for name in column.inputs[1:]]
    transform, numbers = timeline.cut(column, timeline.compute(column, ids))
    return data.add_column(column.name, numbers), transform
