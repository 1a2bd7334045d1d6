"""Training on all the rows at once, wherever they are: choose, fit, measure, refit."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._features import (
    Column,
    FitMode,
    Recipe,
    UnparseableCells,
    infer_recipe,
    locate_errors,
    refit_recipe,
    wanted_names,
)
from .._glm import Model, balanced_weights
from .._io import Batch, find_columns, matches_any
from .._model import ClickModel
from .._solvers import Settings, choose_C, fit
from .dataset import Dataset, Partitioned, RowSample, label_numbers
from .guards import check_batch_labels, sample_seen_rows
from .leaks import warn_of_leaks
from .matrix import DesignMatrix, measure
from .plan import TrainPlan
from .select import select_terms
from .split import Split, choose_split, find_sort_column, find_time

_SAMPLE_ROWS = 10_000  # in which to look for a leak, and for a date that is not the row's


def train_batch(
    readers: Partitioned, first: Batch, plan: TrainPlan, settings: Settings
) -> ClickModel:
    """Train on the rows of `readers`, of which `first` is the first batch."""
    data = _read_dataset(readers, first, plan)
    classes, class_weights = data.classes, _weigh_classes(data, plan)
    with locate_errors(first.file, data.locate):
        recipe = _infer_features(data, first, plan, settings.threads)
        time, split = _split_rows(data, recipe, plan)
        if not plan.force:
            check_batch_labels(data, time, _is_ordered(data, recipe, time, plan), plan)
        seen_rows, hashed_columns = sample_seen_rows(data)
        summary = _summarise_rows(data, plan) | {"hashed_columns": hashed_columns}
        if split and plan.search and not recipe.is_identity:
            recipe, C = select_terms(data, split, recipe, plan, settings, class_weights)
            settings, plan = replace(settings, C=C), replace(plan, choose_C=False)
            summary["searched"] = True
        if not (plan.hold_out or plan.choose_C):
            split = None
        plan.show(recipe)
        is_held_out = split.is_held_out if split else None
        matrix = DesignMatrix.build(data, recipe, plan.features.min_count, is_held_out)
    del data  # the codes have made way for the matrix
    matrix.release_freed_memory()

    start = None
    if split:
        start, settings, tried = _fit_without_held_out(matrix, settings, class_weights, plan)
        held_out = _measure_traffic(matrix.split()[1], start, settings)
        summary |= {"held_out": held_out, "rule": split.rule} | tried
    rows = matrix.rows(class_weights).to_shards()
    result = fit(rows, settings, start, factors=matrix.penalties)
    if not split:
        summary["training"] = _measure_traffic(matrix, result.model, settings)
    summary |= {"epochs": result.epochs, "shortfall": result.shortfall(settings)}

    index = matrix.index
    del matrix, rows
    recipe, weights = index.tabulate(result.model) if index else (recipe, result.model)
    solver = replace(plan.config.solver, C=settings.C)
    config = replace(plan.config, solver=solver, time=time.name if time else None)
    return ClickModel(
        recipe, weights, classes.spelled, config, summary=summary, seen_rows=seen_rows
    )


def _read_dataset(readers: Partitioned, first: Batch, plan: TrainPlan) -> Dataset:
    """The features, and the time even if it is none of them."""
    columns = plan.declare_columns(first)
    if columns is not None:
        if not (first.sparse or plan.has_several_files):
            plan.check_names(list(columns))
        names = first.table.schema.names
        for time in plan.time_columns:
            if matches_any(time, names) and not matches_any(time, wanted_names(columns)):
                columns[names[find_columns([time], names)[0]]] = None
    # Without the earlier model, which a cluster's workers do not need.
    declare_new = replace(plan, source=None).declare_new_columns
    data = Dataset.read(readers, columns, declare_new, plan.config.known_classes)
    if columns is not None:
        plan.check_names(list(data.declared))
    return data


def _summarise_rows(data: Dataset, plan: TrainPlan) -> dict[str, Any]:
    weights = plan.config.weigh_classes(data.classes)
    totals = data.class_totals * (weights if isinstance(weights, tuple) else 1)
    return {"rows": data.n_rows, "class_totals": totals.tolist()}


def _is_ordered(data: Dataset, recipe: Recipe, time: Column | None, plan: TrainPlan) -> bool:
    """Whether the last rows are the latest. One file may just as well end in sampled non-clicks."""
    if time is not None:
        return True
    is_daily = plan.source is not None or plan.has_several_files
    return is_daily and find_sort_column(data, recipe) is None


def _weigh_classes(data: Dataset, plan: TrainPlan) -> Any:
    weights = plan.config.weigh_classes(data.classes)
    return balanced_weights(data.class_totals) if weights == "balanced" else weights


def _infer_features(data: Dataset, first: Batch, plan: TrainPlan, threads: int) -> Recipe:
    """The terms before any search."""
    if first.matrix is not None:
        return Recipe.identity(data.width)
    if plan.terms is None:
        mode = FitMode.SEARCH if plan.search else FitMode.BATCH
        # As the user declared them: an ignored time has been read, but is no feature.
        declared = data.declared | (plan.declare_columns(first) or {})
        recipe = infer_recipe(data.vocabularies, declared, plan.features, mode, threads)
    else:
        terms = replace(plan.terms, bits=plan.features.bits)
        recipe = refit_recipe(terms, data.vocabularies, FitMode.BATCH, threads)
    found = (data.vocabularies[column.name].unparseable(column) for column in recipe.used)
    UnparseableCells(replace(cells, locate=data.locate) for cells in found if cells).warn()
    return recipe


def _split_rows(
    data: Dataset, recipe: Recipe, plan: TrainPlan
) -> tuple[Column | None, Split | None]:
    """The rows' time, and those to hold out. A column that gives away the label gets a warning."""
    time, seed = None, plan.config.solver.seed
    if not recipe.is_identity:
        sample = _sample_each_class(data, seed)
        warn_of_leaks(sample.transform(recipe), sample.targets)
        name, names = plan.config.time, list(data.vocabularies)
        is_there = name is not None and matches_any(name, names)
        name = names[find_columns([str(name)], names)[0]] if is_there else None
        time = find_time(data, recipe, sample, name)
    needs_split = plan.search or plan.choose_C or plan.hold_out
    return time, choose_split(data, recipe, time, seed) if needs_split else None


def _sample_each_class(data: Dataset, seed: int) -> RowSample:
    """As many rows of each class, so that rare clicks are all there."""
    by_class = (_SAMPLE_ROWS / len(data.class_rows) / np.maximum(data.class_rows, 1)).astype("f4")
    return data.sample(lambda part: by_class[label_numbers(part.targets)], seed)


def _fit_without_held_out(
    matrix: DesignMatrix, settings: Settings, class_weights: Any, plan: TrainPlan
) -> tuple[Model, Settings, dict[str, Any]]:
    """The model, the settings with the C that was chosen if any, and the loss at each C tried."""
    fit_rows, held_out = matrix.split()
    rows = fit_rows.rows(class_weights).to_shards()
    if not plan.choose_C:
        return fit(rows, settings, factors=matrix.penalties, warn=False).model, settings, {}
    validation_rows = held_out.rows(class_weights)

    def validation_loss(model: Model) -> float:
        return measure(validation_rows, model, ranked=False).log_loss

    best = choose_C(rows, settings, validation_loss, factors=matrix.penalties)
    losses = sorted([float(C), float(loss)] for (_, C), loss in best.losses.items())
    return best.fits[0].model, replace(settings, C=float(best.C)), {"search": losses}


def _measure_traffic(matrix: DesignMatrix, model: Model, settings: Settings) -> dict[str, Any]:
    """The metrics of the full traffic, in which a sampled non-click stands for several."""
    rate = settings.negative_sample_rate
    return measure(matrix.rows(None if rate == 1 else (1 / rate, 1.0)), model).result()
