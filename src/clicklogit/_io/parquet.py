"""Parquet, whose columns keep their types."""

import base64
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa

from .batch import Batch, Piece, ReadOptions, check_distinct
from .cells import standard, uuid_text
from .places import Counted
from .source import Cut, Source
from .tables import stored_index

BATCH_ROWS = 1 << 14


def recognises(head: bytes) -> bool:
    # The mark, then a page or the footer, in Thrift; a CSV's first column may be named PAR1 too.
    return head.startswith(b"PAR1") and head[4:5] not in b",;|\t\r\n_0123456789"


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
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


def cuts(source: Source) -> list[Cut]:
    with _opened(source) as file:
        *starts, total = _group_starts(file)
    inner = sorted(set(starts) - {0, total})
    return [Cut(source.part.size() * rows // total, rows) for rows in inner]


def pieces(source: Source, options: ReadOptions) -> Iterator[Piece]:
    with _opened(source) as file:
        schema = file.schema_arrow
        index = stored_index(schema.names, schema, options.sought)
        names = [name for name in schema.names if name not in index]
        check_distinct(names, source.name)
        kept = options.kept(names)
        roles = _declared_roles(file.metadata.metadata or {})
        uuids = {column.path for column in file.schema if column.logical_type.type == "UUID"}
        *starts, total = _group_starts(file)
        first, size = source.part.start.lines, source.part.size()
        stop = total if source.part.stop is None else source.part.stop.lines
        groups = [k for k, start in enumerate(starts) if first <= start < stop]
        for table in file.iter_batches(BATCH_ROWS, groups, kept, use_threads=False):
            table.validate(full=True)
            columns = [
                uuid_text(table[name])
                if name in uuids
                else standard(table[name], schema.field(name))
                for name in kept
            ]
            place = Counted(source.name, "row", first + 1)
            yield partial(Batch, source.name, pa.record_batch(columns, kept), place, roles=roles)
            first += table.num_rows
            if source.is_plain:
                source.raw.seek(size * first // max(first, total))  # progress
        if first != stop and kept:
            raise pa.ArrowInvalid(f"its rows end at {first:,}, and should at {stop:,}")


def _declared_roles(metadata: dict[bytes, bytes]) -> dict[str, str]:
    """Arrow restores only dictionaries of text, so ask the schema that the writer stored."""
    names = []
    if stored := metadata.get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        names = [each.name for each in schema if pa.types.is_dictionary(each.type)]
    return dict.fromkeys(names, "category")
