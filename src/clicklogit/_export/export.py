"""Writing a model in the format that a suffix names."""

import os
from dataclasses import replace
from typing import Any

from .._io import Path, Reader, check_output, write_atomically, write_batches
from .._model import ClickModel, checked_model, request_columns
from .naming import Namer
from .sql import query
from .table import numbered_batches

_TABLES = (".parquet", ".csv")
_SUFFIXES = (*_TABLES, ".sql", ".onnx", ".clk")


def export(
    model: ClickModel,
    output: Path,
    data: Any = None,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> None:
    """Write a model for another program to read or to score with.

    Parameters
    ----------
    model : ClickModel
    output : path
        Its suffix chooses: ``.parquet`` or ``.csv`` for the table of weights, ``.sql`` for a query
        over a table named ``impressions``, ``.onnx`` for a graph, or ``.clk`` for the model without
        a stream's state. A file at the path is replaced only by a whole new one.
    data : path, glob pattern, a list of them, or a table, optional
        The training rows. A model keeps no raw values, so their names come from here, as do the
        types of ONNX's inputs. It needs no labels, and ``.clk`` does not read it.
    format, encoding, n_jobs, verbose
        As for `train`.

    Raises
    ------
    ValueError
        If the data leaves a weight unnamed, or the format cannot express the model exactly.

    Examples
    --------
    >>> import pathlib, tempfile, clicklogit
    >>> log = {"site": ["news", "news", "shop", "shop"], "click": [0, 0, 1, 1]}
    >>> model = clicklogit.train(log, label="click", C=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "weights.csv")
    ...     clicklogit.export(model, path, data=log)
    ...     path.read_text().splitlines()[0]
    'term,weight,column_1,reading_1,value_1,low_1,high_1'
    """
    recipe, name = checked_model(model).recipe, os.fspath(output)
    suffix = os.path.splitext(name)[1].lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"{name}: the suffix must be one of {', '.join(_SUFFIXES)}")
    check_output(output, [])
    if suffix == ".clk":
        return replace(model, stream=None).save(output)
    if recipe is None:
        if suffix not in _TABLES:
            raise ValueError(
                f"a model of numbered features (LIBSVM) has no columns for {suffix} to read; "
                "export to .parquet, .csv or .clk"
            )
        return write_batches(numbered_batches(model), output)
    if recipe.bits is not None:
        raise ValueError(
            f"the model is hashed into 2^{recipe.bits} columns, where any new value may share a "
            "weight, so no table of values is exact; export to .clk, or train a batch model, "
            "without `bits=` or a streaming `solver=`"
        )
    if suffix == ".onnx":
        try:
            from .graph import graph
        except ModuleNotFoundError as error:
            raise ImportError(f'{error}; .onnx needs pip install "clicklogit[onnx]"') from None

    namer = Namer(model)
    if data is not None:
        with Reader(
            data, request_columns(replace(model, offset=None)), format, encoding, n_jobs, verbose
        ) as log:
            check_output(output, log.files or [])
            for batch in log.batches():
                namer.add(batch, typed=log.format in (None, "parquet"))
    table = namer.table()
    if suffix in _TABLES:
        return write_batches(table.batches(), output)
    content = query(table).encode() if suffix == ".sql" else graph(table)
    with write_atomically(output) as file:
        file.write(content)
