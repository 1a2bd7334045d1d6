"""Parquet, whose columns keep their types."""

import base64
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from .batch import Batch, Piece, ReadOptions, check_distinct
from .cells import standard
from .places import Counted
from .source import Source

BATCH_ROWS = 1 << 14


def recognises(head: bytes) -> bool:
    # The mark, then a page or the footer, in Thrift; a CSV's first column may be named PAR1 too.
    return head.startswith(b"PAR1") and head[4:5] not in b",;|\t\r\n_0123456789"


def pieces(source: Source, options: ReadOptions) -> Iterator[Piece]:
    import pyarrow.parquet

    if not source.raw.seekable():
        raise ValueError(f"{source.name}: Parquet cannot be read from a pipe")
    try:
        with pa.OSFile(source.name) as raw:
            file = pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
            # pandas stores a DataFrame's index under such names.
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            check_distinct(names, source.name)
            roles = _declared_roles(file.metadata.metadata or {})
            first, size = 0, raw.size()
            for table in file.iter_batches(
                BATCH_ROWS, columns=options.kept(names), use_threads=False
            ):
                table.validate(full=True)
                table = pa.record_batch([standard(cells) for cells in table], table.schema.names)
                place = Counted(source.name, "row", first + 1)
                yield partial(Batch, source.name, table, place, roles=roles)
                first += table.num_rows
                source.raw.seek(size * first // max(first, file.metadata.num_rows))  # progress
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{source.name} cannot be read as Parquet: {error}") from None


def _declared_roles(metadata: dict[bytes, bytes]) -> dict[str, str]:
    """Arrow restores only dictionaries of text, so ask the schema that the writer stored."""
    names = []
    if stored := metadata.get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
        names = [each.name for each in schema if pa.types.is_dictionary(each.type)]
    return dict.fromkeys(names, "category")
