"""Record batches written out, in the format and compression that a path's suffix names."""

import csv
import io
import json
import lzma
import os
import re
import select
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from .atomic import write_atomically
from .pipeline import map_in_order
from .source import Path

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".lz4": "lz4"}
_JSON = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
# Other programs would take CSV under such a name for a damaged file.
_UNWRITTEN = (".zip", ".tar", ".tgz", ".7z", ".xls", ".xlsx", ".arrow", ".feather", ".orc", ".avro")
_GROUP_ROWS = 1 << 18

# A spreadsheet may split a line at any of these, whichever the file was written with.
_FORMULA = re.compile(
    r"""(^|[,;\t\r\n])(?=[ "]*[-+=@])(?!\ *[-+][0-9.]*(?:[eE][-+]?[0-9]+)?[])]?(?:\Z|[,;\t\r\n]))"""
)


def write_batches(
    batches: Iterable[pa.RecordBatch],
    output: Path | IO[bytes],
    *,
    unchanged: Collection[str] = (),
    threads: int = 1,
) -> None:
    """Write batches that have the same columns. There must be one, though it may have no rows.

    A path is replaced only once every row is written, and an open file gets CSV. In CSV and TSV, an
    apostrophe goes before text that a spreadsheet would run as a formula, except in the cells of
    the columns named in `unchanged`. Nothing is written before the first row has come.
    """
    with ExitStack() as stack:
        suffix, codec = "", None
        if isinstance(output, str | os.PathLike):
            suffix, codec = _suffixes(os.fspath(output))
            output = stack.enter_context(write_atomically(output))
        file: Any = stack.enter_context(closing(_Whole(output)))
        first, batches = _from_first_row(batches)
        if codec:
            packed = lzma.open(file, "w") if codec == "xz" else pa.output_stream(file, codec)  # noqa: SIM115
            file = stack.enter_context(packed)
        if suffix in _PARQUET:
            _write_parquet(batches, first.schema, file)
            return
        lines: Callable[[pa.RecordBatch], bytes] = _json_lines
        if suffix not in _JSON:
            separator = "\t" if suffix in (".tsv", ".tab") else ","
            file.write(_header(first.schema.names, separator))
            lines = partial(_delimited_lines, separator, unchanged)
        for text in stack.enter_context(closing(map_in_order(lines, batches, threads))):
            file.write(text)


def _suffixes(path: str) -> tuple[str, str | None]:
    """The suffix that names the format, and the codec."""
    stem, suffix = os.path.splitext(path.lower())
    if codec := _CODECS.get(suffix):
        suffix = os.path.splitext(stem)[1]
    if suffix in _UNWRITTEN:
        raise ValueError(
            f"{path}: {suffix} files cannot be written; use .csv, .tsv, .jsonl or .parquet, "
            f"with {', '.join(_CODECS)} or nothing after it"
        )
    return suffix, codec


def _from_first_row(
    batches: Iterable[pa.RecordBatch],
) -> tuple[pa.RecordBatch, Iterator[pa.RecordBatch]]:
    """The first batch with rows, or else the last, and the batches with rows."""
    remaining = iter(batches)
    first = next(remaining)
    while not first.num_rows and (later := next(remaining, None)) is not None:
        first = later
    return first, filter(len, chain([first], remaining))


class _Whole(io.RawIOBase):
    """Writes every byte to a file that may take only some, as a full pipe does. Leaves it open."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        while left:
            try:
                count = self._file.write(left)
            except BlockingIOError as error:
                count = getattr(error, "characters_written", 0)
            if count is None and not isinstance(self._file, io.RawIOBase):
                break  # a file-like object that does not count
            if not count:
                select.select([], [self._file], [])
            left = left[count or 0 :]
        return len(whole)

    def flush(self) -> None:
        while hasattr(self._file, "flush"):
            try:
                return self._file.flush()
            except BlockingIOError:
                select.select([], [self._file], [])


def _as_text(cell: str | None) -> str | None:
    return cell and _FORMULA.sub(r"\1'", cell)


def _header(names: list[str], separator: str) -> bytes:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(map(_as_text, names))
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def _delimited_lines(separator: str, unchanged: Collection[str], batch: pa.RecordBatch) -> bytes:
    """Arrow writes the shortest digits that read back as the same float, without the GIL."""
    import pyarrow.csv

    columns = []
    for name, cells in zip(batch.schema.names, batch.columns, strict=True):
        if not pa.types.is_primitive(cells.type):
            cells = _texts(cells, name)
            if name not in unchanged:
                cells = pa.array(map(_as_text, cells.to_pylist()), cells.type)
        columns.append(cells)

    def lines(quoting: str) -> bytes:
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style=quoting
        )
        pyarrow.csv.write_csv(pa.record_batch(columns, batch.schema.names), sink, options)
        return sink.getvalue().to_pybytes()

    try:
        return lines("none")
    except pa.ArrowInvalid:  # Arrow quotes all text or none
        return lines("needed")


def _texts(cells: pa.Array, name: str) -> pa.Array:
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException:
        raise ValueError(
            f"column {name!r} holds {cells.type}, which CSV cannot hold; write .parquet"
        ) from None


def _json_lines(batch: pa.RecordBatch) -> bytes:
    def spelled(cell: Any) -> str:
        return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)

    line = json.JSONEncoder(ensure_ascii=False, default=spelled).encode
    rows = ({k: v if v == v else None for k, v in row.items()} for row in batch.to_pylist())
    return "".join(f"{line(row)}\n" for row in rows).encode()


def _write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: Any) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        group: list[pa.Table] = []
        for batch in batches:
            try:
                group.append(pa.table(batch).cast(schema))
            except pa.ArrowException as error:
                raise ValueError(
                    f"a column changes its type, which Parquet cannot hold; write CSV ({error})"
                ) from None
            if sum(map(len, group)) >= _GROUP_ROWS:
                writer.write_table(pa.concat_tables(group))
                group.clear()
        if group:
            writer.write_table(pa.concat_tables(group))
