"""Scoring files, or a table, in batches."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, starmap
from typing import IO, Any

import numpy as np
import pyarrow as pa

from .._features import Unparseable, UnparseableCells
from .._glm import Floats
from .._io import (
    Batch,
    ColumnRequest,
    Path,
    Reader,
    check_output,
    from_numpy,
    printable,
    write_batches,
)
from .._targets import read_offsets
from .click_model import ClickModel, as_model


def request_columns(
    model: ClickModel, required: Sequence[str] = (), optional: Sequence[str] = ()
) -> ColumnRequest:
    """The columns that a model reads, and others."""
    names = [*model.encoder.names, *required]
    if model.offset is not None:
        names.append(model.offset)
    return ColumnRequest(
        model.targets.label,
        tuple(dict.fromkeys(names)),
        tuple(optional),
        only=bool(names),
        usual_format=model.format,
    )


def _request_every_row(model: ClickModel, keep: Sequence[str] = ()) -> ColumnRequest:
    return replace(request_columns(model, keep), every_row=True, copied=tuple(keep))


def score_batch(model: ClickModel, batch: Batch) -> tuple[Floats, list[Unparseable]]:
    """The probabilities of a batch's rows, and the cells that could not be parsed."""
    matrix, unparseable = model.encoder.of_batch(batch)
    offsets = None
    if model.offset is not None:
        offsets = read_offsets(batch, model.offset, model.features.roles)
    try:
        return model.model.probabilities(matrix, offsets), unparseable
    except ValueError as error:
        raise ValueError(f"in the rows from {batch.locate(0)}: {error}") from None


def _score_batches(
    model: ClickModel, reader: Reader, keep: Sequence[str] = ()
) -> Iterator[tuple[Floats, list[pa.Array]]]:
    """Each batch's probabilities, and its columns to keep."""

    def score(batch: Batch) -> tuple[list[pa.Array], Floats, list[Unparseable]]:
        return batch.copy_columns(keep), *score_batch(model, batch)

    unparseable, n_rows = UnparseableCells(), 0
    for kept, probabilities, in_batch in reader.map(score):
        unparseable.add(in_batch)
        n_rows += len(probabilities)
        yield probabilities, kept
    unparseable.report(n_rows)


def predict(
    model: ClickModel | Path,
    data: Any,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Floats:
    """The probability of each class for each row of some files.

    Parameters
    ----------
    model : ClickModel or path
    data : path, glob pattern, a list of them, or a table
    format, encoding, n_jobs, verbose
        As for `train`.

    Returns
    -------
    ndarray of shape (n_rows, n_classes)
        As `ClickModel.predict_proba` gives. With two classes, ``[:, 1]`` is the click's.

    Examples
    --------
    >>> import clicklogit
    >>> log = {"site": ["news", "news", "shop", "shop"], "click": [0, 0, 1, 1]}
    >>> model = clicklogit.train(log, label="click", C=1)
    >>> clicklogit.predict(model, log)[:, 1].round(2)
    array([0.34, 0.34, 0.66, 0.66])
    """
    model = as_model(model)
    with Reader(data, _request_every_row(model), format, encoding, n_jobs, verbose) as reader:
        parts = (probabilities for probabilities, _ in _score_batches(model, reader))
        return np.concatenate([np.empty((0, len(model.classes))), *parts])


def write_predictions(
    model: ClickModel | Path,
    data: Any,
    output: Path | IO[bytes],
    *,
    keep: str | Sequence[str] = (),
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> None:
    """Write a table with a line of probabilities for each row, in order and in constant memory.

    With two classes they are in the column ``probability``, the second class's. With more, each has
    a column ``probability_<class>``.

    Parameters
    ----------
    model : ClickModel or path
    data : path, glob pattern, a list of them, or a table
    output : path or binary file
        CSV, unless the path ends in ``.tsv``, ``.jsonl`` or ``.parquet``; a further ``.gz``,
        ``.bz2``, ``.xz``, ``.zst`` or ``.lz4`` compresses it. A file at the path is replaced only
        once every row is written.
    keep : str or list of str, optional
        Columns to copy before the probabilities.
    format, encoding, n_jobs, verbose
        As for `train`.

    Examples
    --------
    >>> import io, clicklogit
    >>> log = {"site": ["news", "news", "shop", "shop"], "click": [0, 0, 1, 1]}
    >>> out = io.BytesIO()
    >>> clicklogit.write_predictions(clicklogit.train(log, label="click"), log, out)
    >>> out.getvalue()[:16]
    b'probability\\n0.33'
    """
    model_files = [os.fspath(model)] if isinstance(model, str | os.PathLike) else []
    model = as_model(model)
    keep = list(dict.fromkeys([keep] if isinstance(keep, str) else map(str, keep or ())))
    names = class_columns("probability", model.classes)
    if taken := set(keep) & set(names):
        raise ValueError(f"`keep=` names {min(taken)!r}, which is a column of the output")

    def tabulate(probabilities: Floats, kept: list[pa.Array]) -> pa.RecordBatch:
        by_class = np.ascontiguousarray(probabilities.T[-len(names) :])
        return pa.RecordBatch.from_arrays([*kept, *map(from_numpy, by_class)], keep + names)

    with Reader(data, _request_every_row(model, keep), format, encoding, n_jobs, verbose) as reader:
        if isinstance(output, str | os.PathLike):
            check_output(output, [*(reader.files or []), *model_files])
        batches = starmap(tabulate, _score_batches(model, reader, keep))
        # So that input without rows still gives a header.
        no_rows = tabulate(np.empty((0, len(names))), [pa.nulls(0, pa.string())] * len(keep))
        write_batches(chain(batches, [no_rows]), output, threads=reader.threads)


def class_columns(stem: str, classes: tuple[Any, ...]) -> list[str]:
    """The names of columns of output: one for two classes, and otherwise one for each."""
    return [stem] if len(classes) == 2 else [f"{stem}_{printable(str(name))}" for name in classes]
