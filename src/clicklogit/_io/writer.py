"""Writing files whole or not at all, and batches in the format that a path's suffix names."""

import csv
import errno
import io
import json
import lzma
import os
import re
import select
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa

from .cells import JSON_CELL, from_texts, text_bytes
from .listing import CODECS, Path
from .pipeline import map_in_order

_JSON = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
# Other programs would take CSV under such a name for a damaged file.
_UNSUPPORTED = (
    ".zip",
    ".tar",
    ".tgz",
    ".7z",
    ".xls",
    ".xlsx",
    ".arrow",
    ".feather",
    ".orc",
    ".avro",
)
_GROUP_ROWS = 1 << 18
_MAX_LINKS = 40

# Spreadsheets in East Asian locales take these for -, +, = and @. In UTF-8 each begins with 0xEF.
_FULL_WIDTH_SIGNS = "\uff0d\uff0b\uff1d\uff20"
# What begins with a sign and is yet no formula: a number, in any locale, or the sign alone.
_SIGNED_NUMBER = r" *[-+][0-9.,]*(?:[eE][-+]?[0-9]+)?%?"


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, to write where that would fail or destroy an input."""
    name = os.fspath(path)
    if os.path.isdir(name):
        raise IsADirectoryError(errno.EISDIR, "Is a folder", name)
    if os.path.exists(name) and not os.path.isfile(name):
        return  # a device or a pipe
    existing = filter(os.path.exists, inputs)
    if os.path.exists(name) and any(os.path.samefile(name, file) for file in existing):
        raise ValueError(f"{name} is also an input, and would be overwritten")
    if _find_descriptor(name) is not None:
        return
    folder = os.path.dirname(os.path.realpath(name))
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, "No such folder", os.path.dirname(name))
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "Cannot write in this folder", folder)


def _find_descriptor(path: str | os.PathLike[str]) -> int | None:
    """The open file that a path such as /dev/stdout stands for, if it does."""
    name = os.fspath(path)
    for _ in range(_MAX_LINKS):
        folder, last = os.path.split(name)
        name = os.path.join(os.path.realpath(folder), last)
        if found := re.fullmatch(rf"(?:/dev|/proc/{os.getpid()})/fd/(\d+)", name):
            return int(found[1])
        if not os.path.islink(name):
            break
        name = os.path.join(os.path.dirname(name), os.readlink(name))
    return None


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a new file that takes the place of `path` once the block has ended without error.

    A link stays a link. A device, a pipe or an open descriptor is written to, not replaced.
    """
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".{name[:40]}.{os.urandom(4).hex()}.tmp")
    descriptor = _find_descriptor(path)
    try:
        if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
                yield file
            return
        with open(draft, "xb") as file:
            _copy_access(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            os.remove(draft)


def _copy_access(old: str, new: str) -> None:
    """Keep the group, owner and mode, each as far as this user and file system allow."""
    with suppress(OSError, AttributeError):  # Windows has no chown
        status = os.stat(old)
        os.chown(new, -1, status.st_gid)
        os.chown(new, status.st_uid, -1)
    with suppress(OSError):
        shutil.copymode(old, new)


def write_batches(
    batches: Iterable[pa.RecordBatch],
    output: Path | IO[bytes],
    *,
    threads: int = 1,
) -> None:
    """Write batches that have the same columns. There must be one, though it may have no rows.

    A path is replaced only once every row is written, and an open file gets CSV. In CSV and TSV, an
    apostrophe goes before text that a spreadsheet would run as a formula. Nothing is written before
    the first row has come.
    """
    with ExitStack() as stack:
        suffix, codec = "", None
        if isinstance(output, str | os.PathLike):
            suffix, codec = _split_suffixes(os.fspath(output))
            output = stack.enter_context(write_atomically(output))
        file: Any = stack.enter_context(closing(_BlockingWriter(output)))
        first, batches = _skip_empty_batches(batches)
        if codec == "xz":
            file = stack.enter_context(lzma.open(file, "w"))
        elif codec:
            file = stack.enter_context(pa.output_stream(file, codec))
        if suffix in _PARQUET:
            _write_parquet(batches, first, file)
            return
        format_lines: Callable[[pa.RecordBatch], bytes] = _format_json
        if suffix not in _JSON:
            separator = "\t" if suffix in (".tsv", ".tab") else ","
            file.write(_format_header(first.schema.names, separator))
            format_lines = partial(_format_delimited, separator=separator)
        for text in stack.enter_context(closing(map_in_order(format_lines, batches, threads))):
            file.write(text)


def _split_suffixes(path: str) -> tuple[str, str | None]:
    """The suffix that names the format, and the codec."""
    stem, suffix = os.path.splitext(path.lower())
    if codec := CODECS.get(suffix):
        suffix = os.path.splitext(stem)[1]
    if suffix in _UNSUPPORTED:
        raise ValueError(
            f"{path}: {suffix} files cannot be written; use .csv, .tsv, .jsonl or .parquet, "
            f"with {', '.join(CODECS)} or nothing after it"
        )
    return suffix, codec


def _skip_empty_batches(
    batches: Iterable[pa.RecordBatch],
) -> tuple[pa.RecordBatch, Iterator[pa.RecordBatch]]:
    """The first batch with rows, or else the last, and the batches with rows."""
    remaining = iter(batches)
    first = next(remaining)
    while not first.num_rows and (later := next(remaining, None)) is not None:
        first = later
    return first, filter(len, chain([first], remaining))


class _BlockingWriter(io.RawIOBase):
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


def _formula_patterns(separator: str) -> tuple[str, str]:
    """Where a spreadsheet may begin a cell within ours, and what would then make it a formula.

    One that splits lines at another separator than the file's does not see the cell's quotes.
    """
    other_separators = ",;\t".replace(separator, "")
    return f"(^|[{other_separators}\r\n])", f'[ "{separator.strip(",")}]*[-+=@{_FULL_WIDTH_SIGNS}]'


def _escape_formula(cell: str, separator: str) -> str:
    cell_start, formula = _formula_patterns(separator)
    # A closing bracket lets an interval such as [-3, -1) pass.
    return re.sub(rf"{cell_start}(?={formula})(?!{_SIGNED_NUMBER}[])]?\Z)", r"\1'", cell)


def _escape_formulas(cells: pa.Array, separator: str) -> pa.Array:
    """Arrow finds the few cells that may need it, and Python escapes those."""
    import pyarrow.compute as pc

    if not _may_hold_formula(cells):
        return cells
    suspect = pc.match_substring_regex(cells, "".join(_formula_patterns(separator)))
    if suspect.true_count:
        suspect = pc.and_not(suspect, pc.match_substring_regex(cells, f"^{_SIGNED_NUMBER}$"))
    if not suspect.true_count:
        return cells
    escaped = [_escape_formula(cell, separator) for cell in cells.filter(suspect).to_pylist()]
    return pc.replace_with_mask(cells, suspect, from_texts(escaped))


def _may_hold_formula(cells: pa.LargeStringArray) -> bool:
    """A test of the bytes that clears a column of ids much faster than a pattern can."""
    starts = np.frombuffer(cells.buffers()[1], np.int64)[cells.offset :][: len(cells) + 1]
    text = text_bytes(cells)
    first_bytes = np.frombuffer(text + b"\0", np.uint8)[starts - starts[0]].tobytes()
    has_separator = any(byte in text for byte in b",;\t\r\n")
    return has_separator or any(byte in first_bytes for byte in b'-+=@ "\xef')


def _format_header(names: list[str], separator: str) -> bytes:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(_escape_formula(n, separator) for n in names)
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def _format_delimited(batch: pa.RecordBatch, separator: str) -> bytes:
    """Arrow writes the shortest digits that read back as the same float, without the GIL."""
    import pyarrow.csv

    columns = []
    for name, cells in zip(batch.schema.names, _unwrap_json(batch).columns, strict=True):
        if not pa.types.is_primitive(cells.type):
            cells = _escape_formulas(_cast_to_text(cells, name), separator)
        columns.append(cells)

    def format_with(quoting: str) -> bytes:
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style=quoting
        )
        pyarrow.csv.write_csv(pa.record_batch(columns, batch.schema.names), sink, options)
        return sink.getvalue().to_pybytes()

    try:
        return format_with("none")
    except pa.ArrowInvalid:  # Arrow quotes all text or none
        return format_with("needed")


def _unwrap_json(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch with its copies of JSON cells as plain text."""
    columns = [cells.field(0) if cells.type == JSON_CELL else cells for cells in batch.columns]
    return pa.record_batch(columns, batch.schema.names)


def _cast_to_text(cells: pa.Array, name: str) -> pa.Array:
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException:
        raise ValueError(
            f"column {name!r} holds {cells.type}, which CSV cannot hold; write .parquet"
        ) from None


def _format_json(batch: pa.RecordBatch) -> bytes:
    def as_text(cell: Any) -> str:
        return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)

    encode = json.JSONEncoder(ensure_ascii=False, default=as_text).encode

    def format_cells(cells: pa.Array) -> list[str]:
        if cells.type == JSON_CELL:
            pairs = zip(cells.field(0).to_pylist(), cells.field(1).to_pylist(), strict=True)
            return [encode(text) if is_string else text or "null" for text, is_string in pairs]
        return [_format_json_cell(cell, encode) for cell in cells.to_pylist()]

    keys = [f"{encode(name)}: " for name in batch.schema.names]
    rows = zip(*map(format_cells, batch.columns), strict=True)
    return "".join(f"{{{', '.join(map(str.__add__, keys, row))}}}\n" for row in rows).encode()


def _format_json_cell(cell: Any, encode: Callable[[Any], str]) -> str:
    if type(cell) is float and cell - cell == 0:  # finite, and `encode` is slow for one number
        return repr(cell)
    return "null" if cell is None or cell != cell else encode(cell)


def _write_parquet(batches: Iterable[pa.RecordBatch], first: pa.RecordBatch, file: Any) -> None:
    import pyarrow.parquet

    schema = _unwrap_json(first).schema
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        group: list[pa.RecordBatch] = []
        for batch in map(_unwrap_json, batches):
            group.append(pa.record_batch(list(map(_cast_exactly, batch.columns, schema)), schema))
            if sum(map(len, group)) >= _GROUP_ROWS:
                writer.write_table(pa.Table.from_batches(group))
                group.clear()
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _cast_exactly(cells: pa.Array, field: pa.Field) -> pa.Array:
    """The cells in the type that the first rows had, unless that changes one, as "007" to 7."""
    if cells.type == field.type:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), field.type)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    with suppress(pa.ArrowException):
        cast = cells.cast(field.type)
        restored = cast.cast(cells.type)
        # NaN equals nothing, but prints the same.
        if restored.equals(cells) or repr(restored.to_pylist()) == repr(cells.to_pylist()):
            return cast
    raise ValueError(
        f"column {field.name!r} changes from {field.type} to {cells.type}, which Parquet cannot "
        "hold; write .csv or .jsonl"
    )
