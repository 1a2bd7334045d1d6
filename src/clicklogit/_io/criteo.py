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
_FIRST_LINE = re.compile(rb"[\r\n]*([^\r\n]*)")
_ROW = re.compile(rb"(?:[01]\t)?(?:(?:-?\d+)?\t){13}(?:(?:[0-9a-f]{8})?\t){25}(?:[0-9a-f]{8})?")


def _first_line(head: bytes) -> bytes:
    return _FIRST_LINE.findall(head[:65536])[0]


def recognises(head: bytes) -> bool:
    return _ROW.fullmatch(_first_line(head)) is not None


def pieces(source: Source, reading: Reading) -> Iterator[Piece]:
    first = _first_line(source.head)
    cells = first.count(b"\t") + 1
    features = COUNTS + IDS
    if cells not in (len(features), len(features) + 1):
        raise ValueError(
            f"{source.name}: Criteo's layout has 40 tab-separated cells a line, or 39 with no "
            f"label, but the first line has {cells:,}"
        )
    label = LABEL if cells > len(features) else None
    names = [label, *features] if label else features
    # A header that someone has added is not a row.
    header = first.lower().endswith("\t".join(features).lower().encode())
    skip = source.head.index(first) + len(first) if header else 0
    layout = delimited.Layout(b"\t", names, reading.kept(names), label)
    for block in blocks(source, skip=skip):
        yield partial(parse, block, layout)


def parse(block: Block, layout: delimited.Layout) -> Batch:
    """Split a block of plain rows several times as fast as Arrow, which gets any other."""
    n_columns, n_rows = len(layout.names), block.n_lines
    # Too many lines for whole rows would only waste the memory set aside for them.
    if n_rows * n_columns <= len(block.text) and block.text.isascii() and b"\r" not in block.text:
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
