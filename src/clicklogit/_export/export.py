"""Writing a model in the format that a suffix names."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from .._features import Recipe
from .._io import Batch, ColumnRequest, Path, Reader, check_output, write_atomically, write_batches
from .._model import ClickModel, as_model
from .sql import write_query
from .table import TRANSFORM_KINDS, WeightTable, build_table, numbered_batches, table_batches

_TABLE_SUFFIXES = (".parquet", ".csv")
_SUFFIXES = (*_TABLE_SUFFIXES, ".sql", ".onnx", ".clk")


def export(
    model: ClickModel | Path,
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
    model : ClickModel or path
    output : path
        Its suffix chooses: ``.parquet`` or ``.csv`` for the table of weights, ``.sql`` for a query
        over a table named ``impressions``, ``.onnx`` for a graph, or ``.clk`` for the model without
        a stream's state. A file at the path is replaced only by a whole new one.
    data : path, glob pattern, a list of them, or a table, optional
        The training rows, and any that were observed since. A model keeps no raw values, so their
        names come from here, as do the types of ONNX's inputs. It needs no labels, and ``.clk``
        does not read it.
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
    suffix = os.path.splitext(output)[1].lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"{os.fspath(output)}: the suffix must be one of {', '.join(_SUFFIXES)}")
    check_output(output, [os.fspath(model)] if isinstance(model, str | os.PathLike) else [])
    model = as_model(model)
    if suffix == ".clk":
        return model.without_stream_state().save(output)
    recipe = model.encoder.recipe
    _check_recipe(recipe, suffix)
    if recipe.is_identity:
        return write_batches(numbered_batches(model), output)
    write_graph = _import_onnx_writer() if suffix == ".onnx" else None

    with_ids = suffix not in _TABLE_SUFFIXES
    if data is None:
        table = build_table(model, [], with_ids)
    else:
        names = recipe.names
        label = model.targets.label
        request = ColumnRequest(label, names, only=bool(names), usual_format=model.format)
        with Reader(data, request, format, encoding, n_jobs, verbose) as reader:
            check_output(output, reader.files or [])
            table = build_table(model, _read_batches(reader), with_ids)
    if suffix in _TABLE_SUFFIXES:
        return write_batches(table_batches(table), output)
    if write_graph:
        content = write_graph(table)
    else:
        content = write_query(table, _training_columns(model)).encode()
    with write_atomically(output) as file:
        file.write(content)


def _check_recipe(recipe: Recipe, suffix: str) -> None:
    """Refuse a recipe that the format cannot reproduce."""
    if recipe.bits is not None:
        raise ValueError(
            f"the model is hashed into 2^{recipe.bits} columns, where any new value may share a "
            "weight, so no table of values is exact; export to .clk, or train a batch model, "
            "without `bits=` or a streaming `solver=`"
        )
    kinds = {transform.kind for transform in recipe.transforms}
    if recipe.hash == 1 or not kinds <= set(TRANSFORM_KINDS):
        raise ValueError(
            "the model has terms that only clicklogit can score, such as those of a version 1 "
            "file; export to .clk, or train it again"
        )
    if suffix in _TABLE_SUFFIXES:
        return
    if recipe.is_identity:
        raise ValueError(
            f"a model of numbered features (LIBSVM) has no columns for {suffix} to read; "
            "export to .parquet, .csv or .clk"
        )
    ids = recipe.id_names
    for transform in recipe.transforms:
        if transform.column in ids and transform.kind == "value" and transform.edges:
            raise ValueError(
                f"column {transform.column!r} now holds fractions, which SQL and ONNX cannot look "
                "up in the model's history; train again without `terms_from=`"
            )
    for column in recipe.used:
        if column.is_list:
            raise ValueError(
                f"column {column.name!r} has the role {column.role}, and so several values in a "
                "cell, which SQL and ONNX cannot express; export to .parquet, .csv or .clk"
            )


def _import_onnx_writer() -> Callable[[WeightTable], bytes]:
    try:
        from .onnx import write_graph
    except ModuleNotFoundError as error:
        raise ImportError(f"{error}; to export to .onnx, run: pip install onnx") from None
    return write_graph


def _read_batches(reader: Reader) -> Iterator[tuple[Batch, bool]]:
    """Each batch that has rows, and whether it is from a text file."""
    for batch in reader.batches():
        if batch.table.num_rows:
            yield batch, reader.format not in (None, "parquet")


def _training_columns(model: ClickModel) -> list[str]:
    """The names that a table like training's has, whether or not the model reads them."""
    targets = [model.label, model.weight, model.impressions]
    return [column.name for column in model.encoder.recipe.columns] + list(filter(None, targets))
