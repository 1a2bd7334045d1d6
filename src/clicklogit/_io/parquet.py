"""Parquet, whose columns keep their types."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from .batch import Batch, Piece, Reading, check_distinct
from .source import Source

BATCH_ROWS = 1 << 14


def recognises(head: bytes) -> bool:
    # The mark, then a page or the footer, in Thrift; a CSV's first column may be named PAR1 too.
    return head.startswith(b"PAR1") and head[4:5] not in b",;|\t\r\n_0123456789"


def pieces(source: Source, reading: Reading) -> Iterator[Piece]:
    import pyarrow.parquet

    if not source.raw.seekable():
        raise ValueError(f"{source.name}: Parquet cannot be read from a pipe")
    try:
        with pa.OSFile(source.name) as raw:
            file = pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
            # pandas stores a DataFrame's index under such names.
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            check_distinct(names, source.name)
            first, size = 0, raw.size()
            for table in file.iter_batches(
                BATCH_ROWS, columns=reading.kept(names), use_threads=False
            ):
                table.validate(full=True)
                yield partial(Batch, source.name, table, partial(_place, source.name, first))
                first += table.num_rows
                source.raw.seek(size * first // max(first, file.metadata.num_rows))  # progress
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{source.name} cannot be read as Parquet: {error}") from None


def _place(file: str, first: int, row: int) -> str:
    return f"{file}, row {first + row + 1}"
