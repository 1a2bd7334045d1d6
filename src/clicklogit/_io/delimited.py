"""CSV and TSV with a header. Every cell stays a string.

A block is split by our kernel if it can be, which is several times as fast as Arrow's parser, and
otherwise by Arrow. Only a block that then seems to hold other lines than rows is gone through in
Python.
"""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import islice, pairwise
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._kernels.split import count_byte, match_cells, split_cells
from .batch import Batch, ColumnRequest, ParseTask
from .names import MAX_COLUMNS, check_distinct, matching_names, quoted_text
from .source import Source
from .text import QUOTES_HINT, Block, copy_to_arrow, read_blocks

SEPARATORS = (b"\t", b",", b";", b"|")

_MAX_TITLE_LINES = 1000
_SAMPLE_BYTES = 1 << 15
_BYTE_ORDER_MARK = "\ufeff"
# What is left of a spreadsheet's empty row, beside its separators. 0x1A is DOS's end of file.
_PADDING = b' \t\r\n"\x1a'

_LINE = re.compile(rb"([^\r\n]*+)(?:\r*+\n|\r)?")
_LINE_WITH_TEXT = re.compile(rb"(?<![^\r\n])[,;|\t ]*+[^\r\n]++")
_BLANK = re.compile(rb"^\r*+\n", re.MULTILINE)
_UNIT = re.compile(r"[-:=%$€£¥]*|\(.*\)|\[.*\]")


class Record(NamedTuple):
    """A record's cells, and the position after its line break."""

    separator: bytes
    cells: list[str]
    end: int


@dataclass(frozen=True)
class Schema:
    """What is known of a file before its rows are parsed.

    `header` is the `names` as they were written. Only the `wanted` columns are read. `label` is
    None if the file has no label's column.
    """

    separator: bytes
    header: tuple[str, ...]
    names: list[str]
    wanted: list[str]
    label: str | None
    roles: Mapping[str, str] = field(default_factory=dict)
    is_known_to_quote: bool = False


def read(
    source: Source, request: ColumnRequest, quoting: Literal["quoted", "unquoted"] | None = None
) -> Iterator[ParseTask]:
    may_quote = quoting != "unquoted"
    header = _find_header(source, request.expected, may_quote)
    _check_header(source, header)
    # An unnamed column gets the name that pandas gives it, so that a model serves both.
    names = [cell.strip() or f"Unnamed: {k}" for k, cell in enumerate(header.cells)]
    check_distinct(names, f"{source.name}, in the line taken for its header")
    labels = [] if request.label is None else matching_names(names, [request.label])
    schema = Schema(
        header.separator,
        tuple(header.cells),
        names,
        request.columns_to_read(names),
        labels[0] if labels else None,
        is_known_to_quote=quoting == "quoted" or source.head[: header.end].rstrip().endswith(b'"'),
    )
    block = None
    for block in read_blocks(source, header.separator if may_quote else None, skip=header.end):
        yield partial(parse_block, block, schema, request.every_row)
    if block is None:  # even a file with no rows shows its columns
        yield partial(parse_block, Block(source.name, b"\n", 1, ends_file=True), schema)


# The header


def read_record(text: bytes, start: int, separator: bytes, may_quote: bool = True) -> Record:
    """The record that begins at `start`."""
    line = _LINE.match(text, start)
    assert line is not None  # the pattern can be empty
    if may_quote and b'"' in line[1]:
        end = start

        def decode_lines() -> Iterator[str]:
            nonlocal end
            for match in _LINE.finditer(text, start):
                end = match.end()
                yield match[0].decode(errors="replace")

        with suppress(csv.Error):  # a quote that is not closed within any sensible length
            cells = next(csv.reader(decode_lines(), delimiter=separator.decode()))
            return Record(separator, cells, end)
    cells = line[1].decode(errors="replace").split(separator.decode(), MAX_COLUMNS)
    return Record(separator, cells, line.end())


def _find_header(source: Source, expected: Sequence[str], may_quote: bool) -> Record:
    """The first line that names an expected column and is as wide as the next, or else the first.

    Lines above it are a title, unless one is a full row of the same width: then that is the header,
    and the name was only a cell.
    """
    names = set(_normalize_cells(expected)) - {""}

    def has_name(record: Record) -> bool:
        return any(cell.strip().casefold() in names for cell in record.cells)

    def split_line(line: re.Match[bytes]) -> Record:
        # Separators that the line lacks all give the same, unless a quoted cell goes on below.
        tried = [s for s in SEPARATORS if s == SEPARATORS[0] or s in line[0] or b'"' in line[0]]
        records = (read_record(source.head, line.start(), s, may_quote) for s in tried)
        return max(records, key=lambda record: (has_name(record), _count_filled(record)))

    records: list[Record] = []
    candidates: list[Record] = []
    for line in islice(_LINE_WITH_TEXT.finditer(source.head), _MAX_TITLE_LINES if names else 1):
        records.append(record := split_line(line))
        if has_name(record) and _count_filled(record) > 1:
            candidates.append(record)
            if _fits_next_line(source.head, record, may_quote):
                return _first_full_row(records, like=record)
    if not records:
        raise ValueError(f"{source.name} is empty")
    if candidates:  # with a ragged row below, which will be reported
        return _first_full_row(records, like=candidates[0])
    # Alone on its line, a name is a title unless the file has only one column.
    if max(map(_count_filled, records[:30])) < 2:
        return next(filter(has_name, records[:30]), records[0])
    return records[0]


def _normalize_cells(cells: Sequence[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _count_filled(record: Record) -> int:
    return len(list(filter(None, map(str.strip, record.cells))))


def _fits_next_line(head: bytes, record: Record, may_quote: bool) -> bool:
    line = _LINE_WITH_TEXT.search(head, record.end)
    if line is None:
        return True
    following = read_record(head, line.start(), record.separator, may_quote)
    return len(following.cells) == len(record.cells)


def _first_full_row(records: list[Record], like: Record) -> Record:
    """The first record of this one's width in which only the first cell, an index's, is unnamed."""
    for record in records:
        is_alike = record.separator == like.separator and len(record.cells) == len(like.cells)
        if record is like or (is_alike and all(map(str.strip, record.cells[1:]))):
            return record
    return like


def _check_header(source: Source, header: Record) -> None:
    head = source.head
    if len(header.cells) > MAX_COLUMNS or header.end == len(head) >= 1 << 19:
        limit = f"the limit of {MAX_COLUMNS:,} columns or 1 MiB"
        raise ValueError(f"{source.name}: the header is longer than {limit}")
    Block(source.name, head[: header.end], 1).check_utf8()
    first = read_record(head, header.end, header.separator)
    if _has_only_units(first):
        second = read_record(head, first.end, header.separator)
        if second.end > first.end and not _has_only_units(second):
            line = len(head[: header.end].splitlines()) + 1
            raise ValueError(
                f"{source.name}, line {line}: this looks like units or a rule under the header, "
                "and not a row; delete the line, or move a real row down"
            )


def _has_only_units(record: Record) -> bool:
    """Whether there are only dashes, currency and percent signs, and bracketed words."""
    cells = record.cells
    is_unit = (_UNIT.fullmatch(cell.strip()) for cell in cells)
    return len(cells) > 1 and all(is_unit) and _count_filled(record) > 0


# Blocks of rows


def parse_block(block: Block, schema: Schema, every_row: bool = False) -> Batch:
    """Lines that are no rows are dropped, and a ragged one is an error."""
    # With no label to miss, a full row of empty cells is a row to be scored.
    keeps_empty_rows = every_row or schema.label is None
    if every_row and len(schema.names) == 1:
        _check_no_blank_line(block)
    try:
        table = _split_block(block, schema)
        is_clean = not _may_have_row(table, schema.wanted, schema.header)
        if is_clean and schema.label in schema.wanted and not every_row:
            is_clean = not _may_have_row(table, [schema.label], ("",))
    except pa.ArrowInvalid:
        is_clean = False
    if not is_clean:
        block = replace(block, text=b"".join(_keep_only_rows(block, schema, keeps_empty_rows)))
        table = _split_block(block, schema)
    if block.separator and not schema.is_known_to_quote and table.num_rows < block.n_lines:
        _check_no_stray_quote(block, schema)
    locator = block.row_locator(table.num_rows, _BLANK)
    return Batch(block.file, table, locator, roles=schema.roles, file_columns=schema.names)


def _split_block(block: Block, schema: Schema) -> pa.RecordBatch:
    # With one column, the kernel would take a blank line for a row.
    if len(schema.names) > 1 or not _BLANK.search(block.text):
        wanted = set(schema.wanted)
        positions = [k for k, name in enumerate(schema.names) if name in wanted]
        if columns := split_with_kernel(block, schema.separator, len(schema.names), positions):
            return pa.RecordBatch.from_arrays(columns, schema.wanted)
    return _split_with_arrow(block, schema)


def split_with_kernel(
    block: Block, separator: bytes, n_columns: int, wanted: Sequence[int]
) -> list[pa.Array] | None:
    """The wanted columns, unless a line is blank, ragged or very long, or a cell needs its quotes.

    The first lines, split with no room, tell how much each column needs. If one outgrows that, a
    second try has the exact sizes.
    """
    # Too many lines for whole rows would only waste the memory set aside for them.
    if block.n_lines * n_columns > len(block.text):
        return None
    text = block.text[: block.text.rfind(b"\n", 0, _SAMPLE_BYTES) + 1]
    n_rows = count_byte(text, ord("\n"))
    columns = np.array(wanted, np.int64)
    bounds = np.zeros(len(wanted) + 1, np.int64)
    has_quotes = block.separator is not None
    while True:
        # Arrow's pool keeps its pages, where each of NumPy's fresh ones would cost a page fault.
        offset_buffer = pa.allocate_buffer(4 * len(wanted) * (n_rows + 1))
        data_buffer = pa.allocate_buffer(int(bounds[-1]) + 1)
        offsets = np.frombuffer(offset_buffer, np.int32).reshape(len(wanted), n_rows + 1)
        data = np.frombuffer(data_buffer, np.uint8)
        is_regular, is_ascii = split_cells(
            text, ord(separator), has_quotes, n_columns, columns, bounds, offsets, data
        )
        if not is_regular:
            return None
        needed = offsets[:, -1].astype(np.int64)
        if n_rows < block.n_lines:
            needed = (needed * 5 // 4 + 2 * n_rows) * block.n_lines // n_rows
            text, n_rows = block.text, block.n_lines
        elif (needed <= bounds[1:] - bounds[:-1]).all():
            break
        np.cumsum(needed, out=bounds[1:])
    if not is_ascii:
        block.check_utf8()
    step = 4 * (n_rows + 1)
    return [
        pa.StringArray.from_buffers(
            n_rows, offset_buffer.slice(k * step, step), data_buffer.slice(start, stop - start)
        )
        for k, (start, stop) in enumerate(pairwise(bounds.tolist()))
    ]


def _split_with_arrow(block: Block, schema: Schema) -> pa.RecordBatch:
    import pyarrow.csv

    block.check_utf8()
    buffer = copy_to_arrow(block.text)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(buffer),
        pyarrow.csv.ReadOptions(
            column_names=schema.names, use_threads=False, block_size=buffer.size + 1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=schema.separator.decode(),
            quote_char='"' if block.separator else False,
            newlines_in_values=True,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(schema.wanted, pa.string()),
            include_columns=schema.wanted,
            check_utf8=False,
        ),
    )
    if table.num_rows:
        return table.combine_chunks().to_batches()[0]
    return pa.record_batch([pa.nulls(0, pa.string())] * len(schema.wanted), schema.wanted)


# Lines that are no rows, and rows that a stray quote would swallow


def _may_have_row(table: pa.RecordBatch, names: Sequence[str], cells: tuple[str, ...]) -> bool:
    """A quick test for a row in which each of the named columns may hold one of these cells."""
    signatures = _cell_signatures(cells)
    rows = np.ones(table.num_rows, np.uint8)
    for name in names:
        _, offset_buffer, data_buffer = table.column(name).buffers()
        offsets = np.frombuffer(offset_buffer or b"", np.int32)
        data = np.frombuffer(data_buffer or b"", np.uint8)
        if not match_cells(offsets, data, signatures, rows):
            return False
    return True


@lru_cache(maxsize=8)
def _cell_signatures(cells: tuple[str, ...]) -> NDArray[np.uint8]:
    """The lengths and first bytes that these cells may have, when they come again."""
    signatures = np.zeros((256, 256), np.uint8)
    for cell in cells:
        marked = (_BYTE_ORDER_MARK + cell, f'{_BYTE_ORDER_MARK}"{cell}"')
        for variant in (cell, cell.strip(), cell.lower(), cell.upper(), *marked):
            encoded = variant.encode()
            signatures[len(encoded) % 256, encoded[0] if encoded else 0] = 1
    return signatures


def _keep_only_rows(block: Block, schema: Schema, keeps_empty_rows: bool) -> Iterator[bytes]:
    """The records, with bare newlines for those that are no rows, to keep the lines' numbers."""
    width = len(schema.names)
    header_word = _header_word(block, schema)
    records = list(block.records())
    cell_counts = (block.count_unquoted(schema.separator) + 1).tolist()
    return_counts = block.count_unquoted(b"\r").tolist()
    footer = _find_footer(block, schema, records, keeps_empty_rows)
    for (start, record), n_cells, n_returns in zip(
        records, cell_counts, return_counts, strict=True
    ):
        if _is_empty(record, schema):
            is_row = keeps_empty_rows and n_cells == width
        elif header_word and header_word in record.decode().casefold():
            is_row = not _is_repeated_header(block, start, record, schema)
        else:
            is_row = True
        if not is_row or start >= footer:
            yield b"\n" * record.count(b"\n")
        elif n_returns > len(record) - len(record.rstrip(b"\r\n")) - 1:
            raise ValueError(f"{block.locate(start)}: the line has a carriage return inside it")
        elif n_cells != width:
            raise _ragged_row_error(block, start, record, n_cells, width)
        else:
            yield record


def _is_empty(record: bytes, schema: Schema) -> bool:
    return not record.strip(_PADDING + schema.separator)


def _find_footer(
    block: Block, schema: Schema, records: list[tuple[int, bytes]], keeps_empty_rows: bool
) -> int:
    """Where a report's closing notice begins, after an empty line.

    Its first line is words alone, or a caption such as `Report Time:` and its value. None of its
    lines could be a row, though a spreadsheet may have padded them to a row's width.
    """
    footer = notice = len(block.text)
    if not block.ends_file or len(schema.names) == 1:
        return footer
    for start, record in reversed(records):
        if _is_empty(record, schema):
            footer = min(footer, notice)
            continue
        cells = read_record(record, 0, schema.separator, block.separator is not None).cells
        if len(cells) >= len(schema.names) and (
            keeps_empty_rows or cells[schema.names.index(schema.label or "")].strip()
        ):
            break
        is_notice = cells[0].endswith(":") or (" " in cells[0] and not any(cells[1:]))
        notice = start if is_notice else len(block.text)
    return footer


def _ragged_row_error(
    block: Block, start: int, record: bytes, n_cells: int, width: int
) -> ValueError:
    cells = "1 cell" if n_cells == 1 else f"{n_cells:,} cells"
    columns = "1 column" if width == 1 else f"{width:,} columns"
    message = f"{block.locate(start)}: the row has {cells}, but the file has {columns}"
    if block.ends_file and block.text.count(b"\n", start) <= 10 and n_cells < width:
        message += "; if this is a footer and not a row, delete it"
    if block.separator and b'"' in record:
        message += f"; {QUOTES_HINT}"
    return ValueError(message)


def _header_word(block: Block, schema: Schema) -> str | None:
    """A name that a repeated header must hold, or None if rows look just like the header.

    They do if the names are numbers, or are single letters and the first one begins other rows.
    """
    names = _normalize_cells(schema.header)
    if all(name.isdigit() for name in names):
        return None
    longest = max(names, key=len)
    if len(longest) == 1:
        text = b"\n" + block.text
        first_cell = b"\n" + schema.header[0].encode() + schema.separator
        header = b"\n" + schema.separator.join(map(str.encode, schema.header))
        if text.count(first_cell) > text.count(header):
            return None
    return longest


def _is_repeated_header(block: Block, start: int, record: bytes, schema: Schema) -> bool:
    """Whether files were joined here."""
    names = _normalize_cells(schema.header)
    record = record.removeprefix(_BYTE_ORDER_MARK.encode())
    cells = _normalize_cells(read_record(record, 0, schema.separator).cells)
    if sorted(cells) != sorted(names):
        return False
    if cells != names:
        raise ValueError(
            f"{block.locate(start)}: the header comes again with its columns in another order; "
            "give the files that were joined here one by one"
        )
    if len(names) == 1 or (schema.label is None and max(map(len, names)) == 1):
        raise ValueError(
            f"{block.locate(start)}: {quoted_text(record.strip())} may be a row or the header "
            "again; delete the line, or add a column with a longer name"
        )
    return True


def _check_no_blank_line(block: Block) -> None:
    """In a file of one column, a blank line before a row may be a missing value, or nothing."""
    if not _BLANK.search(block.text):
        return
    end = len(block.text.rstrip()) if block.ends_file else len(block.text)
    for start, record in block.records():
        if start < end and _BLANK.match(record):
            raise ValueError(
                f"{block.locate(start)}: in a file of one column, a blank line may be a row or "
                'not; delete it, or write a missing value as ""'
            )


def _check_no_stray_quote(block: Block, schema: Schema) -> None:
    """Refuse a cell that spans lines if every line is also a whole row as it stands."""
    record_ends = block.record_ends()
    if len(record_ends) == block.n_lines:
        return
    lines = replace(block, separator=None)
    line_ends = lines.record_ends()
    n_separators = lines.count_unquoted(schema.separator)
    is_blank = np.diff(line_ends, prepend=0) == 1 + lines.count_unquoted(b"\r")
    is_continued = ~np.isin(line_ends, record_ends)
    in_cell = (is_continued | np.roll(is_continued, 1)) & ~is_blank
    # A line with separators to spare shows that the writer did quote cells.
    if n_separators[in_cell].min() == n_separators.max() == len(schema.names) - 1:
        position = int(line_ends[is_continued.argmax()]) - 1
        raise ValueError(
            f"{block.locate(position)}: a quote opens a cell that spans lines, yet each of them is "
            f"a whole row; {QUOTES_HINT}, and if cells do span lines, as quoted"
        )
