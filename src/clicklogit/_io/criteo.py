"""Criteo's logs: tab-separated, with no header and no quotes, with or without the label."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from .._kernels.criteo import split_cells
from . import delimited
from .batch import LABEL, Batch, Piece, Reading
from .source import Source
from .text import Block, blocks

COUNTS = [f"I{k}" for k in range(1, 14)]
IDS = [f"C{k}" for k in range(1, 27)]

_CELL_BYTES = 9  # an id has 8
_FEATURES = COUNTS + IDS
_ID = re.compile(r"[0-9a-fA-F]{8}")


def _first_record(head: bytes) -> tuple[bytes, list[str], int]:
    """Its separator, which is a tab unless a spreadsheet has saved the file, its cells and end."""
    head = head[:65536]
    start = len(head) - len(head.lstrip(b" \r\n"))
    records = (delimited.record_at(head, start, each) for each in delimited.SEPARATORS)
    return max(records, key=lambda record: len(record[1]))


def recognises(head: bytes) -> bool:
    cells = _first_record(head)[1]
    ids = sum(_ID.fullmatch(cell.strip()) is not None for cell in cells[-len(IDS) :])
    return len(cells) - len(_FEATURES) in (0, 1, 2) and 2 * ids >= len(IDS)


def pieces(source: Source, reading: Reading) -> Iterator[Piece]:
    separator, cells, end = _first_record(source.head)
    if len(cells) - len(_FEATURES) not in (0, 1):
        raise ValueError(
            f"{source.name}: Criteo's layout has 40 tab-separated cells a line, or 39 with no "
            f"label, but the first line has {len(cells):,}"
        )
    label = LABEL if len(cells) > len(_FEATURES) else None
    names = [label, *_FEATURES] if label else _FEATURES
    layout = delimited.Layout(separator, names, reading.kept(names), label)
    # A header that someone has added is not a row.
    header = [cell.strip().upper() for cell in cells[-len(_FEATURES) :]] == _FEATURES
    plain = separator == b"\t" and b'"' not in source.head[:end]
    for block in blocks(source, None if plain else separator, skip=end if header else 0):
        yield partial(parse if plain else delimited.parse, block, layout)


def parse(block: Block, layout: delimited.Layout) -> Batch:
    """Split a block of plain rows several times as fast as Arrow, which gets any other."""
    n_columns, n_rows = len(layout.names), block.n_lines
    # Too many lines for whole rows would only waste the memory set aside for them.
    if n_rows * n_columns <= len(block.text):
        offsets = np.empty((n_columns, n_rows + 1), np.int32)
        data = np.empty((n_columns, _CELL_BYTES * n_rows + 16), np.uint8)
        if split_cells(block.text, offsets, data):
            columns = [
                pa.StringArray.from_buffers(n_rows, pa.py_buffer(ends), pa.py_buffer(cells))
                for ends, cells in zip(offsets, data, strict=True)
            ]
            if layout.label is None or not delimited.has_empty_cell(columns[0]):
                table = pa.RecordBatch.from_arrays(columns, layout.names)
                return Batch(block.file, table, partial(delimited.row_place, block))
    return delimited.parse(block, layout)
