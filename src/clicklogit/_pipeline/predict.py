"""Scoring files, or a table, in batches."""

import os
from contextlib import nullcontext
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .._core.arrays import Floats
from .._core.matrix import Matrix
from .._core.threads import thread_count
from .._io.atomic import replacing
from .._io.batch import LABEL, Batch, Reading
from .._io.log import Log
from .._io.names import printable
from .._io.source import Path, check_output
from .click_model import ClickModel
from .examples import features, numbers


def checked_model(model: Any) -> ClickModel:
    if not isinstance(model, ClickModel):
        raise TypeError(f"expected a model from clicklogit.train or load, not {model!r:.80}")
    return model


def log_for(
    model: ClickModel, data: Any, format: str | None, encoding: str, verbose: bool, *more: str
) -> Log:
    """Open data for the columns that a model reads, and `more`."""
    names = recipe.names if (recipe := checked_model(model).recipe) else ()
    names = (*names, *filter(None, [model.offset]), *more)
    reading = Reading(format, encoding, model.label or LABEL, names, True, model.format)
    return Log(data, reading, verbose)


def probabilities(model: ClickModel, batch: Batch, matrix: Matrix, offsets: Any) -> Floats:
    try:
        return model.model.probabilities(model.fit_width(matrix), offsets)
    except ValueError as error:
        raise ValueError(f"in the rows from {batch.place(0)}: {error}") from None


def _scored(model: ClickModel, batch: Batch) -> Floats:
    return probabilities(model, batch, features(batch, model.recipe), numbers(batch, model.offset))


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
    with log_for(model, data, format, encoding, verbose) as log:
        parts = log.map(partial(_scored, model), thread_count(n_jobs))
        return np.concatenate([np.empty((0, len(model.classes))), *parts])


def write_predictions(
    model: ClickModel,
    data: Any,
    output: Path | IO[bytes],
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> None:
    """Write a CSV with a line of probabilities for each row, in order and in constant memory.

    With two classes its one column is ``probability``, the second class's. With more, each has a
    column ``probability_<class>``.

    Parameters
    ----------
    model : ClickModel
    data : path, glob pattern, a list of them, or a table
    output : path or binary file
        A file at the path is replaced only once every row is written.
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
    with log_for(model, data, format, encoding, verbose) as log:
        if isinstance(output, str | os.PathLike):
            check_output(output, log.files or [])
            target: Any = replacing(output)
        else:
            target = nullcontext(output)
        with target as file:
            # Held back until the first rows are scored, so that a wrong file prints nothing.
            header = _header(model.classes)
            for lines in log.map(lambda batch: _lines(_scored(model, batch)), thread_count(n_jobs)):
                if lines:
                    _write(file, header + lines)
                    header = b""
            _write(file, header)


def _write(file: IO[bytes], data: bytes) -> None:
    """An unbuffered file, as stdout is under `python -u`, may take only a part at a time."""
    while data:
        data = data[file.write(data) or len(data) :]


def _header(classes: tuple[Any, ...]) -> bytes:
    if len(classes) == 2:
        return b"probability\n"
    # The prefix also keeps a spreadsheet from running a class's name as a formula.
    names = [f"probability_{printable(str(name))}" for name in classes]
    cells = [name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in names]
    return (",".join(cells) + "\n").encode()


def _lines(probabilities: Floats) -> bytes:
    """Arrow writes the shortest digits that read back as the same float, without the GIL."""
    n_rows, n_classes = probabilities.shape
    by_class = np.ascontiguousarray(probabilities.T[n_classes == 2 :])
    arrays = [
        pa.Array.from_buffers(pa.float64(), n_rows, [None, pa.py_buffer(p)]) for p in by_class
    ]
    table = pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
    return sink.getvalue().to_pybytes()
