"""CSV and TSV with a header. Every cell stays a string."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa

from . import non_rows, unquoted
from .batch import Batch, Piece, ReadOptions, check_distinct
from .header import header_of
from .layout import Layout
from .source import Source
from .text import Block, blocks, owned_by_arrow

_BLANK = re.compile(rb"^\r*\n", re.MULTILINE)


def pieces(source: Source, options: ReadOptions) -> Iterator[Piece]:
    separator, cells, end = header = header_of(source, options)
    non_rows.check_no_units(source, header)
    # An unnamed column gets the name that pandas gives it, so that a model serves both.
    names = [cell.strip() or f"Unnamed: {k}" for k, cell in enumerate(cells)]
    check_distinct(names, f"{source.name}, in the line taken for its header")
    quoted = options.format == "quoted" or source.head[:end].rstrip().endswith(b'"')
    kept, label = options.kept(names), options.label_in(names)
    layout = Layout(separator, names, kept, label, tuple(cells), quoted)
    block = None
    for block in blocks(source, None if options.format == "unquoted" else separator, skip=end):
        yield partial(parse, block, layout)
    if block is None:  # even a file with no rows shows its columns
        yield partial(parse, Block(source.name, b"\n", 1), layout)


def parse(block: Block, layout: Layout) -> Batch:
    """Parse a block. Lines that are no rows are dropped, and a ragged one is an error."""
    if block.is_last:
        non_rows.check_no_total(block, layout)
    try:
        table = _table(block, layout)
        clean = not non_rows.may_hold_any(table, layout)
    except pa.ArrowInvalid:
        clean = False
    if not clean:
        block = replace(block, text=b"".join(non_rows.only_rows(block, layout)))
        table = _table(block, layout)
    if block.separator and not layout.quoted and table.num_rows < block.n_lines:
        non_rows.check_no_stray_quote(block, layout)
    return Batch(block.file, table, block.row_place(table.num_rows, _BLANK), roles=layout.roles)


def _table(block: Block, layout: Layout) -> pa.RecordBatch:
    # With one column, the splitter would take a blank line for a row.
    if len(layout.names) > 1 or not _BLANK.search(block.text):
        wanted = set(layout.kept)
        kept = [k for k, name in enumerate(layout.names) if name in wanted]
        if columns := unquoted.split(block, layout.separator, len(layout.names), kept):
            return pa.RecordBatch.from_arrays(columns, layout.kept)
    return _by_arrow(block, layout)


def _by_arrow(block: Block, layout: Layout) -> pa.RecordBatch:
    import pyarrow.csv

    block.check_utf8()
    buffer = owned_by_arrow(block.text)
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
