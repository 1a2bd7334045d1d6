"""Users' tables (pandas, Polars, Arrow, dicts, arrays) and single cells, in Arrow's terms."""

import datetime
import decimal
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .._glm import row_of
from .cells import CellError, check_flat, normalize_array
from .names import UNNAMED_INDEX, find_columns, is_unnamed, matches_any

LISTS = (list, tuple, set, frozenset, np.ndarray)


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


def stream_tables(data: Any) -> Iterable[Any] | None:
    """The tables of a stream, a lazy frame or a dataset, as they come. None for anything else."""
    if is_table(data) or hasattr(data, "dtype"):
        return None
    if hasattr(data, "collect_batches"):  # Polars
        return _lazy_frame_batches(data)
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
    return _stream_batches(data)


def _lazy_frame_batches(frame: Any) -> Iterator[Any]:
    """An empty table comes first, here and below, so that even no rows show their columns."""
    yield frame.clear().collect()
    yield from frame.collect_batches()


def _stream_batches(reader: pa.RecordBatchReader) -> Iterator[Any]:
    yield pa.Table.from_batches([], reader.schema)
    yield from reader


def collect_table(table: Any) -> Any:
    """A stream, lazy frame or iterator of tables, read into a table. Other things pass through."""
    tables = stream_tables(table)
    if tables is None and isinstance(table, Iterator):
        table = list(table)
    if tables is None and isinstance(table, list | tuple) and table and are_tables(table):
        tables = table
    if tables is None:
        return table
    parts = [_to_table(part) for part in tables]
    return pa.concat_tables([p for p in parts if len(p)] or parts, promote_options="permissive")


def _to_table(table: Any) -> pa.Table:
    if isinstance(table, pa.Table | pa.RecordBatch):
        return pa.table(table)
    return pa.table({name: _to_array(cells, name) for name, cells in named_columns(table)})


def is_row_index(name: str, requested: Sequence[str]) -> bool:
    """Whether a column only holds a frame's unnamed index, and is not asked for by name."""
    return UNNAMED_INDEX.fullmatch(name) is not None and name not in requested


def named_columns(table: Any, requested: Sequence[str] = ()) -> list[tuple[str, Any]]:
    """Each column's name and cells, not yet converted. An array's columns are `0`, `1`, ...

    A level of a pandas frame's index is a column only if it is `requested`.
    """
    table = collect_table(table)
    columns = [column for column in _every_column(table) if not is_row_index(column[0], requested)]
    levels = index_names(table)
    names = [name for name, _ in columns]
    return columns + [
        (level, table.index.get_level_values(level).to_series())
        for level in levels
        if matches_any(level, requested, names) and level not in names
    ]


def index_names(table: Any) -> list[str]:
    """The named levels of a pandas frame's index, where `groupby` leaves its keys."""
    if not hasattr(table, "iloc") or type(table.index).__name__ == "RangeIndex":
        return []
    levels = getattr(table.index, "names", ())
    return [name for name in levels if isinstance(name, str) and not is_unnamed(name)]


def _every_column(table: Any) -> list[tuple[str, Any]]:
    if isinstance(table, pa.Table | pa.RecordBatch):
        return [
            (field.name, normalize_array(cells, field) if field.metadata else cells)
            for field, cells in zip(table.schema, table.columns, strict=True)
        ]
    if hasattr(table, "get_columns"):  # Polars
        return [(column.name, column) for column in table.get_columns()]
    if isinstance(table, Mapping) or (hasattr(table, "iloc") and table.ndim == 2):
        return [(str(name), cells) for name, cells in table.items()]
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        return [(str(name), [row.get(name) for row in table]) for name in names]
    if isinstance(table, np.ndarray | list):
        cells = np.asarray(table, None if isinstance(table, np.ndarray) else object)
        if cells.ndim == 2:
            return [(str(i), column) for i, column in enumerate(cells.T)]
    raise TypeError(
        "expected a table (a pandas or Polars DataFrame, an Arrow table, a dict of columns, a list "
        f"of dicts or a two-dimensional array), not this {type(table).__name__}"
    )


def as_table(table: Any, names: Sequence[str]) -> pa.Table:
    """The named columns, under those names. The others may hold anything."""
    if isinstance(table, list) and not table:
        return pa.table({name: pa.nulls(0, pa.string()) for name in names})
    columns = named_columns(table, names)
    found = find_columns(names, [name for name, _ in columns])
    return pa.table({n: as_array(columns[i][1], n) for n, i in zip(names, found, strict=True)})


def as_array(cells: Any, name: str) -> pa.Array | pa.ChunkedArray:
    """A column of single values, or of lists of them."""
    array = _to_array(cells, name)
    check_flat(array.type, name)
    return normalize_array(array)


def _to_array(cells: Any, name: str) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if isinstance(cells, str | bytes) or not hasattr(cells, "__len__"):
        raise TypeError(f"column {name!r} is one value, not a list; for one row, pass [row]")
    if hasattr(cells, "to_arrow"):
        return _from_polars(cells, name)
    dtype = getattr(cells, "dtype", "object")
    if hasattr(dtype, "categories"):  # pandas, whose categories may be objects of any types
        codes = np.asarray(getattr(cells, "array", cells).codes)
        categories = as_array(dtype.categories, name)
        if isinstance(categories, pa.ChunkedArray):
            categories = categories.combine_chunks()
        return pa.DictionaryArray.from_arrays(codes, categories, mask=codes < 0)
    # pandas' intervals and periods are read as they are printed, as in a file that it wrote.
    if str(dtype).startswith(("object", "interval", "period")):
        return _from_objects(cells, name)
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError, TypeError):  # such as a sparse column
        return _from_objects(np.asarray(cells, object), name)


def _from_polars(cells: Any, name: str) -> pa.Array | pa.ChunkedArray:
    dtype = str(cells.dtype)
    if dtype == "Object":
        return _from_objects(cells, name)
    if dtype in ("Int128", "UInt128"):  # which Arrow has no type for
        cells = cells.cast(str)
    if dtype.startswith("Extension"):
        table = cells.to_frame().to_arrow()
        return normalize_array(table.column(0), table.schema.field(0))
    if dtype == "Binary":
        _refuse_uuids(cells.drop_nulls().head(256).to_list(), name)
    return cells.to_arrow()


def _refuse_uuids(first: list[bytes | None], name: str) -> None:
    """Polars, and pandas before 3, read Parquet's UUIDs as bytes, which match no other reader's.

    Other bytes have a UUID's version and variant bits one time in eight.
    """
    seen = set(filter(None, first))
    if len(seen) >= 8 and all(len(c) == 16 and 0 < c[6] >> 4 < 9 and c[8] >> 6 == 2 for c in seen):
        raise ValueError(
            f"column {name!r} holds UUIDs as Binary, since its library has no type for them; "
            "give the Parquet file itself, or convert them to text"
        )


def plain_cell(cell: Any) -> Any:
    """A cell as None, a number, text or bytes. What is none of those comes back as it is."""
    if isinstance(cell, pa.Scalar):
        cell = cell.as_py()
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, np.datetime64):
        return str(cell.astype("datetime64[us]"))
    if isinstance(cell, np.floating):
        return np.float32(cell) if cell.itemsize <= 4 else float(cell)
    if isinstance(cell, np.generic):
        return cell.item()
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if isinstance(cell, datetime.datetime) and cell.utcoffset():
        return cell.astimezone(datetime.UTC).isoformat()
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    is_pandas_span = type(cell).__name__ in ("Interval", "Period")
    if is_pandas_span or isinstance(cell, decimal.Decimal | uuid.UUID):
        return str(cell)
    return str.__str__(cell) if isinstance(cell, str) else cell


def _from_objects(cells: Any, name: str) -> pa.Array | pa.ChunkedArray:
    """Python objects. Arrow would coerce a mixture, so only a column of one type is left to it."""
    cells = cells.tolist() if hasattr(cells, "tolist") else list(cells)
    types = set(map(type, cells)) - {type(None)}
    if any(issubclass(kind, LISTS) for kind in types):
        return _from_lists(cells, name)
    if types == {bytes}:
        _refuse_uuids(cells[:256], name)
    if types == {str, float} and all(cell != cell for cell in cells if type(cell) is float):
        types = {str}
    try:
        if types and all(issubclass(kind, datetime.timedelta) for kind in types):
            return pa.array(cells)
        if types in ({str}, {bytes}, {int}, {float}, {int, float}, {bool}, {np.float32}):
            return pa.array(cells, from_pandas=True)
    except (OverflowError, pa.ArrowInvalid):  # integers past int64
        pass
    return pa.array(
        [_format_cell(plain_cell(cell), name, row) for row, cell in enumerate(cells)], pa.binary()
    )


def list_items(cell: Any) -> list[Any] | None:
    """The items of a cell in a column of lists, where a single value is a list of one."""
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    if isinstance(cell, LISTS) and not (isinstance(cell, np.ndarray) and cell.ndim == 0):
        return list(cell)
    cell = plain_cell(cell[()] if isinstance(cell, np.ndarray) else cell)
    return None if cell is None or cell != cell else [cell]


def _from_lists(cells: list[Any], name: str) -> pa.Array:
    lists = [list_items(cell) for cell in cells]
    offsets = np.cumsum([0, *(len(row or ()) for row in lists)])
    items = [
        plain_cell(item) if isinstance(item, np.generic) else item
        for row in lists
        for item in row or ()
    ]
    try:
        if any(issubclass(kind, LISTS) for kind in set(map(type, items))):
            at = next(k for k, item in enumerate(items) if isinstance(item, LISTS))
            raise CellError(f"column {name!r} holds a list of lists; flatten it, or ignore it", at)
        values = _from_objects(items, name)
    except CellError as error:
        row = row_of(offsets, error.row or 0)
        raise CellError(error.problem, row) from None
    missing = pa.array([row is None for row in lists])
    return pa.LargeListArray.from_arrays(offsets, values, mask=missing)


def _format_cell(cell: Any, name: str, row: int) -> bytes | None:
    if cell is None or isinstance(cell, bytes):
        return cell
    if isinstance(cell, float) and abs(cell) >= 2.0**53:
        raise CellError(
            f"column {name!r} mixes types and holds {cell!r}, a float that cannot be an exact id; "
            "read the column as text (in pandas, dtype=str)",
            row,
        )
    if isinstance(cell, int):
        return b"%d" % cell
    if isinstance(cell, str | float | np.float32):
        return str(cell).encode()
    raise CellError(
        f"column {name!r} holds a {type(cell).__name__}, not text, a number or a time", row
    )
