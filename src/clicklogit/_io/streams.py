"""Rows that come a table at a time: Arrow streams, lazy frames, and iterators of tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa


def is_table(data: Any) -> bool:
    """Whether this is a table in memory that names its columns, and so is no single row."""
    if isinstance(data, Mapping):
        columns = (hasattr(v, "__len__") and not isinstance(v, str | bytes) for v in data.values())
        return bool(data) and all(columns)
    return (
        isinstance(data, pa.Table | pa.RecordBatch)
        or hasattr(data, "get_columns")  # Polars
        or (hasattr(data, "iloc") and data.ndim == 2)
    )


def are_tables(items: Sequence[Any]) -> bool:
    """Whether a list is of tables. One of dicts is of rows, whose cells may all be lists."""
    return all(is_table(item) and not isinstance(item, Mapping) for item in items)


def tables_of(data: Any) -> Iterable[Any] | None:
    """The tables of a stream, a lazy frame or a dataset, as they come. None for anything else."""
    if is_table(data) or hasattr(data, "dtype"):
        return None
    if hasattr(data, "collect_batches"):  # Polars
        return _collected(data)
    if hasattr(data, "collect_schema"):
        return [data.collect()]
    if hasattr(data, "scanner"):  # pyarrow.dataset
        data = data.scanner()
    if hasattr(data, "projected_schema"):
        data = data.to_reader()
    if not isinstance(data, pa.RecordBatchReader):
        if not hasattr(data, "__arrow_c_stream__"):
            return None
        data = pa.RecordBatchReader.from_stream(data)
    return _read(data)


def _collected(frame: Any) -> Iterator[Any]:
    yield frame.clear().collect()
    yield from frame.collect_batches()


def _read(reader: pa.RecordBatchReader) -> Iterator[Any]:
    yield pa.Table.from_batches([], reader.schema)
    yield from reader
