"""Parquet, whose columns keep their types."""

import base64
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa

from .batch import Batch, ColumnRequest, ConsecutiveLocator, ParseTask
from .cells import normalize_array, uuid_text
from .names import check_distinct
from .source import Boundary, Source
from .tables import is_row_index

BATCH_ROWS = 1 << 14
# A longer file is a log, whose unused columns would take most of the time to read.
_MAX_REPORT_ROWS = 100_000


def recognises(head: bytes) -> bool:
    # The mark, then a page or the footer, in Thrift; a CSV's first column may be named PAR1 too.
    return head.startswith(b"PAR1") and head[4:5] not in b",;|\t\r\n_0123456789"


@contextmanager
def _open_parquet(source: Source) -> Iterator[Any]:
    import tempfile

    import pyarrow.parquet

    with ExitStack() as stack:
        path = source.name
        if not source.is_plain:  # Parquet is read from its end
            path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/log.parquet"
            with open(path, "wb") as copy:
                copy.writelines(source.chunks(1 << 20))
        try:
            yield pyarrow.parquet.ParquetFile(
                stack.enter_context(pa.OSFile(path)),
                buffer_size=1 << 20,
                pre_buffer=False,
                page_checksum_verification=True,
                # Nanoseconds would wrap around outside the years 1677 to 2262.
                coerce_int96_timestamp_unit="us",
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise ValueError(f"{source.name} cannot be read as Parquet: {error}") from None


def _group_starts(file: Any) -> list[int]:
    """The rows before each row group, and then all the rows."""
    sizes = (file.metadata.row_group(k).num_rows for k in range(file.num_row_groups))
    return list(accumulate(sizes, initial=0))


def find_boundaries(source: Source) -> list[Boundary]:
    """Those between row groups. Their bytes are only estimates, which balance the partitions."""
    with _open_parquet(source) as file:
        *starts, n_rows = _group_starts(file)
    inner = sorted(set(starts) - {0, n_rows})
    return [Boundary(source.range.file_size() * rows // n_rows, rows) for rows in inner]


def read(source: Source, request: ColumnRequest) -> Iterator[ParseTask]:
    with _open_parquet(source) as file:
        names = file.schema_arrow.names
        names = [name for name in names if not is_row_index(name, request.required)]
        check_distinct(names, source.name)
        roles = _declared_roles(file.metadata.metadata or {})
        n_rows = file.metadata.num_rows
        if n_rows > BATCH_ROWS or file.num_row_groups > 1:
            source.is_small = False
        choose = request.used_columns if n_rows > _MAX_REPORT_ROWS else request.columns_to_read
        for first_row, table in _read_range(source, file, choose(names)):
            locator = ConsecutiveLocator(source.name, "row", first_row + 1)
            yield partial(Batch, source.name, table, locator, roles=roles, file_columns=names)


def _read_range(
    source: Source, file: Any, names: list[str]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The range's rows in batches, each with the number of rows before it."""
    schema = file.schema_arrow
    uuids = {column.path for column in file.schema if column.logical_type.type == "UUID"}
    *starts, n_rows = _group_starts(file)
    row = source.range.start.lines
    stop = n_rows if source.range.stop is None else source.range.stop.lines
    groups = [k for k, start in enumerate(starts) if row <= start < stop]
    for table in file.iter_batches(BATCH_ROWS, groups, names, use_threads=False):
        table.validate(full=True)
        columns = [
            uuid_text(table[name])
            if name in uuids
            else normalize_array(table[name], schema.field(name))
            for name in names
        ]
        yield row, pa.record_batch(columns, names)
        row += table.num_rows
        if source.is_plain:  # move the position that the progress bar shows
            source.raw.seek(source.range.file_size() * row // max(row, n_rows))
    if row != stop and names:
        raise pa.ArrowInvalid(f"its rows end at {row:,}, and should at {stop:,}")


def _declared_roles(metadata: dict[bytes, bytes]) -> dict[str, str]:
    """Arrow restores only dictionaries of text, so ask the schema that the writer stored."""
    names = []
    if stored := metadata.get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        names = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    return dict.fromkeys(names, "category")
