"""Criteo's logs: tab-separated, with no header and no quotes, with or without the label."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from .._kernels.criteo import split_cells
from . import delimited
from .batch import LABEL, Batch, Piece, ReadOptions
from .source import Source
from .text import Block, blocks

COUNTS = [f"I{k}" for k in range(1, 14)]
IDS = [f"C{k}" for k in range(1, 27)]
ROLES = dict.fromkeys(COUNTS, "count") | dict.fromkeys(IDS, "category")

_CELL_BYTES = 9  # an id has 8
_FEATURES = COUNTS + IDS
_ID = re.compile(r"[0-9a-fA-F]{8}")


def _first_record(head: bytes) -> tuple[bytes, list[str], int]:
    """Its separator, which is a tab unless a spreadsheet has saved the file, its cells and end."""
    head = head[:65536]
    padding = head[: len(head) - len(head.lstrip(b' \r\n"' + b"".join(delimited.SEPARATORS)))]
    start = max(padding.rfind(b"\n"), padding.rfind(b"\r")) + 1
    records = (delimited.record_at(head, start, each) for each in delimited.SEPARATORS)
    return max(records, key=lambda record: len(record[1]))


def _has_trailing(head: bytes, separator: bytes, n_cells: int) -> bool:
    """Whether every line ends with a separator too many, and not just with an empty C26."""
    lines = head[:65536].splitlines()
    rows = [line.split(separator) for line in lines[: -1 if len(head) > 65536 else None]]
    rows = [row for row in rows if len(row) == n_cells]
    if any(row[-1] for row in rows):
        return False
    # Of 40 cells, the 14th is a count if the first is a label, and else an id.
    return n_cells == len(_FEATURES) + 2 or (
        n_cells == len(_FEATURES) + 1
        and any(re.fullmatch(rb'"?(?!\d{8})[0-9a-fA-F]{8}"?', row[len(COUNTS)]) for row in rows)
    )


def recognises(head: bytes) -> bool:
    cells = _first_record(head)[1]
    ids = sum(_ID.fullmatch(cell.strip()) is not None for cell in cells[-len(IDS) :])
    return len(cells) - len(_FEATURES) in (0, 1, 2) and 2 * ids >= len(IDS)


def pieces(source: Source, options: ReadOptions) -> Iterator[Piece]:
    separator, cells, end = _first_record(source.head)
    trailing = cells[-1] == "" and _has_trailing(source.head, separator, len(cells))
    cells = cells[:-1] if trailing else cells
    if len(cells) - len(_FEATURES) not in (0, 1):
        raise ValueError(
            f"{source.name}: Criteo's layout has 40 tab-separated cells a line, or 39 with no "
            f"label, but the first line has {len(cells):,}"
        )
    label = LABEL if len(cells) > len(_FEATURES) else None
    names = [label, *_FEATURES] if label else _FEATURES
    layout = delimited.Layout(separator, names, options.kept(names), label, ROLES)
    # A header that someone has added is not a row.
    header = [cell.strip().upper() for cell in cells[-len(_FEATURES) :]] == _FEATURES
    plain = separator == b"\t" and b'"' not in source.head[:end]
    for block in blocks(source, None if plain else separator, skip=end if header else 0):
        if trailing:
            text = block.text.replace(b"\r\n", b"\n").replace(separator + b"\n", b"\n")
            block = replace(block, text=text)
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
                place = block.row_place(n_rows, delimited.BLANK)
                return Batch(block.file, table, place, roles=layout.roles)
    return delimited.parse(block, layout)
