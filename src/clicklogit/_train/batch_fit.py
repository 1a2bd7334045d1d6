"""Training on all the rows at once, wherever they are: choose, fit, measure, refit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._features import (
    Column,
    InferenceMode,
    Recipe,
    UnparseableCells,
    estimate_sizes,
    infer_recipe,
    locate_errors,
    wanted_names,
)
from .._glm import balanced_weights
from .._io import Batch, Reader, find_columns
from .._model import ClickModel
from .design import Design
from .fitting import Fitting
from .holdout import choose_split
from .label_order import label_numbers
from .leaks import warn_of_leaks
from .parts import Parts
from .row_time import guessed_time, named_time
from .store import Store, read_store, release_memory
from .stored_log import StoredLog
from .training import Training

_GLANCE_ROWS = 10_000  # in which to look for a leak, and for a date that is not the row's


@dataclass(frozen=True)
class Choices:
    """What training chooses itself, and whether it must hold rows out to judge the result."""

    terms: bool
    C: bool
    judge: bool
    time: str | None


def train_batch(logs: Parts, first: Batch, training: Training, choices: Choices) -> ClickModel:
    """Train on `logs`, which are the parts of one log, of which `first` is a batch."""
    settings, declared = training.settings, training.declared(first)
    columns = declared and {name: declared[name] for name in wanted_names(declared)}
    time = choices.time and _time_column(choices.time, first, training, columns)

    def read(log: Reader) -> Store:
        return read_store(log, columns, targets, classes, threads)

    targets, classes, threads = training.targets, training.classes, logs.threads
    log = StoredLog(logs.map(read), classes)
    by_class: Any = training.class_weights(log.classes)
    by_class = balanced_weights(log.class_totals) if isinstance(by_class, str) else by_class
    recipe = design = split = None
    with locate_errors(first.file, log.locate):
        row_time = None
        if declared is not None:
            recipe, row_time = _first_recipe(log, declared, training, choices, time or None)
        if choices.terms or choices.C or choices.judge:
            split = choose_split(log, recipe, row_time, settings.seed)
        search = bool(recipe and split and choices.terms)
        if recipe and split and search:
            from .choosing import searched

            options = training.features
            recipe, C = searched(log, recipe, options, split, choices.judge, by_class, settings)
            settings = replace(settings, C=C)
        if recipe:
            recipe = estimate_sizes(recipe, log.vocabularies, log.n_rows)
            training.show(recipe)
            design = Design(recipe, log.n_rows)
        choose_C = choices.C and not search
        split = split if choose_C or choices.judge else None
        stores = (
            design.add_matrices(log.parts, training.features.min_count) if design else log.parts
        )
    width, penalties = (design.width, design.penalties) if design else (log.width, None)
    fitting = Fitting.of(stores, split, width, len(log.class_totals), penalties, by_class)
    summary: dict[str, Any] = {"rows": log.n_rows} | ({"searched": True} if search else {})
    classes = log.classes
    del log, stores  # the codes have made way for the matrices
    fitting.parts.each(lambda part: release_memory())

    start = None
    if split:
        start, settings, losses = fitting.without_held_rows(settings, choose_C)
        summary |= {"held_out": fitting.measures(start, True, settings), "rule": split.rule}
        summary |= {"search": losses} if choose_C else {}
    result = fitting.fit(None, settings, start)
    if not split:
        summary["training"] = fitting.measures(result.model, None, settings)
    summary |= {"epochs": result.epochs, "shortfall": result.shortfall(settings)}
    del fitting
    recipe, fitted = design.finish(result.model) if design else (None, result.model)
    return replace(training, settings=settings).model(recipe, fitted, classes, summary)


def _time_column(name: str, first: Batch, training: Training, columns: Any) -> str:
    """The log's own spelling of the name. The column is read even if it is no feature."""
    if columns is None:
        raise ValueError(f"`time=` is for tables, and {first.file} has numbered features")
    first.select([name])
    names = first.table.schema.names
    if (place := find_columns([name], names)[0]) in find_columns(training.targets.names, names):
        raise ValueError("the time cannot be the label, weight, impressions or offset too")
    own = dict(zip(find_columns(list(columns), names), columns, strict=True)).get(
        place, names[place]
    )
    columns.setdefault(own, None)
    return own


def _first_recipe(
    log: StoredLog,
    declared: dict[str, Column | None],
    training: Training,
    choices: Choices,
    time: str | None,
) -> tuple[Recipe, Column | None]:
    """The terms before any search, and the rows' time. What is suspect gets its warning."""
    purpose = InferenceMode(rich=True, searched=choices.terms)
    options, threads = training.features, training.settings.threads
    recipe = training.terms or infer_recipe(log.vocabularies, declared, options, purpose, threads)
    recipe = replace(recipe, bits=options.bits)
    odd = (log.vocabularies[column.name].odd(column) for column in recipe.used)
    UnparseableCells(replace(each, locate=log.locate) for each in odd if each).warn()

    # As many rows of each class, so that rare clicks are all there.
    chances = (_GLANCE_ROWS / len(log.class_rows) / np.maximum(log.class_rows, 1)).astype("f4")
    glance = log.draw(lambda store: chances[label_numbers(store.targets)], training.settings.seed)
    warn_of_leaks(glance.transforms(recipe), glance.targets)
    if time is not None:
        return recipe, named_time(log.vocabularies[time], recipe)
    return recipe, guessed_time(recipe, glance, log.n_rows)
