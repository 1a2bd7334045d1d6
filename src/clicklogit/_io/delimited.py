"""CSV and TSV with a header. Arrow parses each block; every cell stays a string."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .batch import MAX_COLUMNS, Batch, Piece, ReadOptions, check_distinct
from .source import Source
from .text import Block, blocks

SEPARATORS = (b"\t", b",", b";", b"|")
BLANK = re.compile(rb"^\r*\n", re.MULTILINE)
_TITLE_LINES = 30
# What is left of a spreadsheet's empty row, beside its separators. 0x1A is DOS's end of file.
_PADDING = b' \t\r\n"\x1a'


@dataclass(frozen=True)
class Layout:
    """A file's columns. `label` is None when the file has no label."""

    separator: bytes
    names: list[str]
    kept: list[str]
    label: str | None
    roles: Mapping[str, str] = field(default_factory=dict)


def pieces(source: Source, options: ReadOptions) -> Iterator[Piece]:
    separator, cells, end = _header(source, options)
    # An unnamed column gets the name that pandas gives it, so that a model serves both.
    names = [cell.strip() or f"Unnamed: {k}" for k, cell in enumerate(cells)]
    check_distinct(names, f"{source.name}, in the line taken for its header")
    layout = Layout(separator, names, options.kept(names), options.label_in(names))
    # An empty block first, so that even a file with no rows shows its columns.
    yield partial(parse, Block(source.name, b"\n", 1, separator), layout)
    for block in blocks(source, separator, skip=end):
        yield partial(parse, block, layout)


def _header(source: Source, options: ReadOptions) -> tuple[bytes, list[str], int]:
    """The separator, cells and end of the first line that names a column which is sought.

    Lines above it are a title. If no line does, the first is the header.
    """
    sought = {name.strip().casefold() for name in (options.label, *options.columns) if name}
    lines = re.finditer(rb"[^\r\n]*[^\r\n,;|\t ][^\r\n]*", source.head)
    starts = [line.start() for line in islice(lines, _TITLE_LINES)]
    if not starts:
        raise ValueError(f"{source.name} is empty")

    def rank(header: tuple[bytes, list[str], int]) -> tuple[bool, int]:
        cells = [cell.strip().casefold() for cell in header[1] if cell.strip()]
        return not sought.isdisjoint(cells), len(cells)

    headers = [
        max((record_at(source.head, start, each) for each in SEPARATORS), key=rank)
        for start in starts
    ]
    # A title may be the label's own name, alone on its line.
    fewest = min(2, max(rank(header)[1] for header in headers))
    separator, cells, end = next((h for h in headers if rank(h) >= (True, fewest)), headers[0])
    if len(cells) > MAX_COLUMNS or end == len(source.head) >= 1 << 19:
        limit = f"the limit of {MAX_COLUMNS:,} columns or 1 MiB"
        raise ValueError(f"{source.name}: the header is longer than {limit}")
    Block(source.name, source.head[:end], 1).check_utf8()
    return separator, cells, end


def record_at(text: bytes, start: int, separator: bytes) -> tuple[bytes, list[str], int]:
    """Split one record as Arrow would, which has no way to read just that much."""
    cell = re.compile(rb'(?:"((?:[^"]++|"")*+)")?+([^%b\r\n]*+)' % re.escape(separator))
    cells: list[str] = []
    while True:
        match = cell.match(text, start)
        assert match is not None  # the pattern can be empty
        cells.append(((match[1] or b"").replace(b'""', b'"') + match[2]).decode(errors="replace"))
        start = match.end() + 1
        if text[match.end() : start] != separator or len(cells) > MAX_COLUMNS:
            return separator, cells, match.end()


def parse(block: Block, layout: Layout) -> Batch:
    """Parse a block. Empty rows are dropped, and a ragged one is an error."""
    block.check_utf8()
    try:
        table = _table(block, layout)
        clean = layout.label is None or not has_empty_cell(table.column(layout.label))
    except pa.ArrowInvalid:
        clean = False
    if not clean:
        block = replace(block, text=b"".join(_without_empty_rows(block, layout)))
        table = _table(block, layout)
    return Batch(block.file, table, block.row_place(table.num_rows, BLANK), roles=layout.roles)


def _table(block: Block, layout: Layout) -> pa.RecordBatch:
    # Arrow's threads may drop the buffer late, and abort a closing interpreter if Python owns it.
    # The newline in front keeps Arrow from taking a first cell's U+FEFF for a byte-order mark.
    buffer = pa.allocate_buffer(len(block.text) + 1)
    view = np.frombuffer(buffer, np.uint8)
    view[0], view[1:] = ord("\n"), np.frombuffer(block.text, np.uint8)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(buffer),
        pyarrow.csv.ReadOptions(
            column_names=layout.names, use_threads=False, block_size=buffer.size + 1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator.decode(),
            quote_char='"' if block.separator else False,
            newlines_in_values=True,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(layout.kept, pa.string()),
            include_columns=layout.kept,
            check_utf8=False,
        ),
    )
    if table.num_rows:
        return table.combine_chunks().to_batches()[0]
    return pa.RecordBatch.from_arrays([pa.nulls(0, pa.string())] * len(layout.kept), layout.kept)


def has_empty_cell(column: pa.StringArray) -> bool:
    offsets = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1)
    return bool((offsets[1:] == offsets[:-1]).any())


def _without_empty_rows(block: Block, layout: Layout) -> Iterator[bytes]:
    """The records, with empty rows as bare newlines, which keep the lines' numbers."""
    quoted = re.compile(rb'(?<![^%b])"(?:[^"]++|"")*+"' % re.escape(layout.separator))
    for start, record in block.records():
        bare = (quoted.sub(b"", record) if block.separator else record).rstrip(b"\r\n")
        count = bare.count(layout.separator) + 1
        # With no label to miss, a full row of empty cells is a row to be scored.
        if not record.strip(_PADDING + layout.separator) and (
            layout.label is not None or count != len(layout.names)
        ):
            yield b"\n" * record.count(b"\n")
        elif b"\r" in bare:
            raise ValueError(f"{block.place(start)}: the line has a carriage return inside it")
        elif count != len(layout.names):
            raise ValueError(
                f"{block.place(start)}: the row has {count:,} cell{'s' * (count != 1)}, "
                f"but the file has {len(layout.names):,} column{'s' * (len(layout.names) != 1)}"
            )
        else:
            yield record
