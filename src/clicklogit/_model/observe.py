"""Adding newer rows to a model's history."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._features import (
    HOUR,
    Encoder,
    History,
    Observations,
    Recipe,
    RowKeys,
    Term,
    Transform,
    Unparseable,
    UnparseableCells,
    combine_keys,
    format_time,
    locate_errors,
)
from .._glm import Keys
from .._io import Batch, ColumnRequest, Path, Reader
from .._kernels.terms import digest_keys
from .click_model import ClickModel, as_model


class Observer:
    """Turns rows into what a recipe's history counts, in training as in `observe`.

    It needs the transforms of its own `recipe`: the time, the ids, and the model's other features,
    which tell the rows of one moment apart.
    """

    def __init__(self, recipe: Recipe) -> None:
        inputs = [column.input_transforms for column in recipe.derived if column.reads_history]
        self._time = inputs[0][0]
        self._id_sets = list(dict.fromkeys(tuple(ids) for _, *ids in inputs if ids))
        singles = {column.name for column in recipe.required if not column.is_list}
        features = [
            replace(transform, averaged=False)
            for transform in recipe.transforms
            if transform.column in singles and not transform.is_linear
        ]
        transforms = dict.fromkeys([*(t for members in inputs for t in members), *features])
        terms = tuple(Term((transform,)) for transform in transforms)
        self.recipe = Recipe(recipe.required, terms, keys=np.empty(0, np.uint64))

    def collect(self, keys: Mapping[Transform, Keys]) -> Observations:
        times = keys[self._time].view(np.float64).copy()
        hashes = np.zeros(len(times), np.uint64)
        for transform in self.recipe.transforms:
            hashes += keys[transform]
        digest_keys(hashes)
        id_keys = np.empty((len(self._id_sets), len(times)), np.uint64)
        for row, ids in zip(id_keys, self._id_sets, strict=True):
            row[:] = combine_keys([RowKeys(keys[member]) for member in ids], len(times)).keys
        return Observations(times, hashes, id_keys)


def observe(
    model: ClickModel | Path,
    data: Any,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> ClickModel:
    """The model with newer rows added to its history. It needs no labels, and fits nothing.

    The rows may come in any order, and in any number of calls. Those that the history already has
    do not count again. A model that uses no history, or gets no new row, is returned as it is.

    Parameters
    ----------
    model : ClickModel or path
        It is not changed, and neither is its file; save the result.
    data : path, glob pattern, a list of them, or a table
        Rows that were shown, with the columns that the model scores from.
    format, encoding, n_jobs, verbose
        As for `train`.

    Returns
    -------
    ClickModel

    Examples
    --------
    >>> import clicklogit
    >>> feed = clicklogit.datasets.news_feed(20_000)
    >>> model = clicklogit.train(feed[:19_000], label="click")
    >>> fresh = clicklogit.observe(model, feed[19_000:].drop_columns("click"))
    >>> fresh.history.time > model.history.time
    True
    """
    model = as_model(model)
    if model.recipe is None or model.history is None:
        return model
    observer = Observer(model.recipe)
    request = ColumnRequest(
        model.targets.label, observer.recipe.names, only=True, usual_format=model.format
    )
    with Reader(data, request, format, encoding, n_jobs, verbose) as reader:
        rows = _read_observations(observer, reader)
    history = add_observations(model.history, rows)
    if history is model.history:
        return model
    recipe = replace(model.recipe, history=history)
    return replace(model, recipe=recipe, lock=model.lock.pass_on())


def _read_observations(observer: Observer, reader: Reader) -> Observations:
    encoder = Encoder(observer.recipe)

    def read(batch: Batch) -> tuple[Observations, list[Unparseable]]:
        found: list[Unparseable] = []
        with locate_errors(batch.file, batch.locate):
            keys = encoder.read(batch.select(encoder.names), found)
        rows = observer.collect({transform: row.keys for transform, row in keys.items()})
        return rows, [replace(cells, locate=batch.locate) for cells in found]

    no_rows = dict.fromkeys(observer.recipe.transforms, np.empty(0, np.uint64))
    parts, unparseable = [observer.collect(no_rows)], UnparseableCells()
    for rows, in_batch in reader.map(read):
        parts.append(rows)
        unparseable.add(in_batch)
    rows = Observations.concatenate(parts)
    unparseable.report(len(rows.times))
    return rows


def add_observations(history: History, rows: Observations) -> History:
    """As `History.add`, with a warning of the rows that are left out."""
    update = history.add(rows)
    if update.n_stray:
        warnings.warn(
            f"the history leaves out {update.n_stray:,} rows whose times are far past all the "
            f"others', up to {format_time(np.nanmax(rows.times))}; if those times are right, "
            "observe the rows again with the ones that follow them",
            stacklevel=3,
        )
    if update.n_too_late:
        warnings.warn(
            f"the history leaves out {update.n_too_late:,} or more rows that come over "
            f"{history.max_lag / HOUR:g} hours late; to count them, refit with `terms_from=`",
            stacklevel=3,
        )
    return update.history
