"""Training on all the rows at once, wherever they are: choose, fit, measure, refit."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._features import (
    FitMode,
    Recipe,
    Transform,
    UnparseableCells,
    infer_recipe,
    locate_errors,
    refit_recipe,
    wanted_names,
)
from .._io import Batch, find_columns, matches_any
from .._model import ClickModel
from .._solvers import Settings
from .dataset import Dataset, Partitioned, label_numbers
from .derived import derive_columns
from .fitting import Fitter
from .guards import check_batch_labels, sample_seen_rows
from .history import build_history
from .leaks import warn_of_leaks
from .order import RowOrder, find_order, hash_rows
from .plan import TrainPlan
from .select import select_terms
from .split import Split, choose_split

# The rows in which to look for a leak, and for drift, copies and a date that is not the row's.
_LEAK_ROWS, _ORDER_ROWS = 10_000, 50_000


def train_batch(
    readers: Partitioned, first: Batch, plan: TrainPlan, settings: Settings
) -> ClickModel:
    """Train on the rows of `readers`, of which `first` is the first batch."""
    data = _read_dataset(readers, first, plan)
    with locate_errors(first.file, data.locate):
        recipe = _infer_features(data, first, plan, settings.threads)
        order, split = _split_rows(data, recipe.without_derived(), plan)
        seen_rows, summary = _check_rows(data, order, plan)
        data, recipe = derive_columns(data, recipe, order, split, plan)
        _look_for_leaks(data, recipe, order, plan.config.solver.seed)
        trial, final = select_terms(data, order, split, recipe, plan, settings)
        plan.show(final.recipe)
        history = build_history(data, final.recipe)

        classes, fitter = data.classes.spelled, Fitter(data, order, final, plan, settings)
        del data  # so that its codes can make way for the matrix
        if split and trial:
            fitter.evaluate(trial, split)
        recipe, weights = fitter.fit()

    recipe = replace(recipe.without_derived(kept=recipe.derived), history=history)
    config = replace(
        plan.config,
        solver=replace(plan.config.solver, C=fitter.settings.C),
        time=order.sure_time.name if order.sure_time else None,
        half_life=final.half_life,
    )
    summary |= fitter.summary
    return ClickModel(recipe, weights, classes, config, summary=summary, seen_rows=seen_rows)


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


def _check_rows(data: Dataset, order: RowOrder, plan: TrainPlan) -> tuple[Any, dict[str, Any]]:
    """Refuse broken labels, and return what the model remembers of its rows."""
    # One file without a time may just as well end in sampled non-clicks as in the latest rows.
    is_daily = plan.source is not None or plan.has_several_files
    ends_in_latest = order.sure_time is not None or (is_daily and not order.is_sorted)
    if not plan.force:
        check_batch_labels(data, order.sure_time, ends_in_latest, plan)
    seen_rows, hashed_columns = sample_seen_rows(data)
    weights = plan.config.weigh_classes(data.classes)
    totals = data.class_totals * (weights if isinstance(weights, tuple) else 1)
    summary = {"rows": data.n_rows, "class_totals": totals.tolist()}
    return seen_rows, summary | {"hashed_columns": hashed_columns}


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
    found = (data.vocabularies[column.name].unparseable(column) for column in recipe.required)
    UnparseableCells(replace(cells, locate=data.locate) for cells in found if cells).warn()
    return recipe


def _split_rows(data: Dataset, recipe: Recipe, plan: TrainPlan) -> tuple[RowOrder, Split | None]:
    """The rows' order, and those to hold out."""
    seed, needs_split = plan.config.solver.seed, plan.search or plan.choose_C or plan.hold_out
    name, names = plan.config.time, list(data.vocabularies)
    is_there = name is not None and matches_any(name, names)
    name = names[find_columns([str(name)], names)[0]] if is_there else None
    share = (_ORDER_ROWS if needs_split else _LEAK_ROWS) / data.n_rows
    order = find_order(data, recipe, data.sample(lambda _: share, seed + 100), name)
    return order, choose_split(data, order, seed) if needs_split else None


def _look_for_leaks(data: Dataset, recipe: Recipe, order: RowOrder, seed: int) -> None:
    """Warn of a column that gives away the label, in as many rows of each class."""
    if recipe.is_identity:
        return
    by_class = (_LEAK_ROWS / len(data.class_rows) / np.maximum(data.class_rows, 1)).astype("f4")
    rows = data.sample(lambda part: by_class[label_numbers(part.targets)], seed)
    if order.has_copies:
        rows = rows.take(np.unique(hash_rows(rows, recipe.names), return_index=True)[1])
    cells = {Transform(name): rows.codes[name] for name in recipe.names}
    warn_of_leaks(rows.transform(recipe) | cells, rows.targets)
