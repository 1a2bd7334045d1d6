"""Scoring files, or a table, in batches."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, starmap
from typing import IO, Any

import numpy as np
import pyarrow as pa

from .._features import Unparseable, UnparseableCells, from_numpy
from .._glm import Floats, thread_count
from .._io import Batch, ColumnRequest, Path, Reader, check_output, printable, write_batches
from .._targets import numbers
from .click_model import ClickModel


def checked_model(model: Any) -> ClickModel:
    if not isinstance(model, ClickModel):
        raise TypeError(f"expected a model from clicklogit.train or load, not {model!r:.80}")
    return model


def request_columns(
    model: ClickModel, required: Sequence[str] = (), optional: Sequence[str] = ()
) -> ColumnRequest:
    """The columns that a model reads, and others."""
    names = [*checked_model(model).encoder.names, *required]
    if model.offset is not None:
        names.append(model.offset)
    return ColumnRequest(
        model.targets.label,
        tuple(dict.fromkeys(names)),
        tuple(optional),
        only=bool(names),
        usual_format=model.format,
    )


def score_batch(model: ClickModel, batch: Batch) -> tuple[Floats, list[Unparseable]]:
    """The probabilities of a batch's rows, and its odd cells."""
    matrix, odd = model.encoder.of_batch(batch)
    offsets = numbers(batch, model.offset)
    try:
        return model.model.probabilities(matrix, offsets), odd
    except ValueError as error:
        raise ValueError(f"in the rows from {batch.locate(0)}: {error}") from None


def _probabilities(
    model: ClickModel, log: Reader, keep: Sequence[str] = ()
) -> Iterator[tuple[Floats, list[pa.Array]]]:
    """Each batch's probabilities, and its columns to keep."""

    def work(batch: Batch) -> tuple[list[pa.Array], Floats, list[Unparseable]]:
        return batch.copy_columns(keep), *score_batch(model, batch)

    odd = UnparseableCells()
    for kept, probabilities, own in log.map(work):
        odd.add(own)
        yield probabilities, kept
    odd.warn()


def predict(
    model: ClickModel,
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
    model : ClickModel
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
    request = replace(request_columns(model), every_row=True)
    with Reader(data, request, format, encoding, n_jobs, verbose) as log:
        parts = (part for part, _ in _probabilities(model, log))
        return np.concatenate([np.empty((0, len(model.classes))), *parts])


def write_predictions(
    model: ClickModel,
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
    model : ClickModel
    data : path, glob pattern, a list of them, or a table
    output : path or binary file
        CSV, unless the path ends in ``.tsv``, ``.jsonl`` or ``.parquet``; a further ``.gz``,
        ``.bz2``, ``.xz``, ``.zst`` or ``.lz4`` compresses it. A file at the path is replaced only
        once every row is written.
    keep : str or list of str, optional
        Columns to copy, unchanged, before the probabilities.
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
    keep = list(dict.fromkeys([keep] if isinstance(keep, str) else map(str, keep or ())))
    names = class_columns("probability", checked_model(model).classes)
    if taken := set(keep) & set(names):
        raise ValueError(f"`keep=` names {min(taken)!r}, which is a column of the output")

    def table(probabilities: Floats, kept: list[pa.Array]) -> pa.RecordBatch:
        by_class = np.ascontiguousarray(probabilities.T[-len(names) :])
        return pa.RecordBatch.from_arrays([*kept, *map(from_numpy, by_class)], keep + names)

    request = replace(request_columns(model, keep), every_row=True, copied=tuple(keep))
    with Reader(data, request, format, encoding, n_jobs, verbose) as log:
        if isinstance(output, str | os.PathLike):
            check_output(output, log.files or [])
        threads = thread_count(n_jobs)
        batches = starmap(table, _probabilities(model, log, keep))
        no_rows = table(np.empty((0, len(names))), [pa.nulls(0, pa.string())] * len(keep))
        write_batches(chain(batches, [no_rows]), output, threads=threads)


def class_columns(stem: str, classes: tuple[Any, ...]) -> list[str]:
    """The names of columns of output: one for two classes, and otherwise one for each."""
    return [stem] if len(classes) == 2 else [f"{stem}_{printable(str(each))}" for each in classes]
