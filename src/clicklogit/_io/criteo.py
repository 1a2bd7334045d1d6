"""Criteo's logs: tab-separated, with no header and no quotes, with or without the label."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .batch import LABEL, ColumnRequest, ParseTask
from .delimited import SEPARATORS, Record, Schema, parse_block, read_record
from .source import Source
from .text import read_blocks

COUNTS = [f"I{k}" for k in range(1, 14)]
IDS = [f"C{k}" for k in range(1, 27)]
ROLES = dict.fromkeys(COUNTS, "count") | dict.fromkeys(IDS, "category")

_FEATURES = COUNTS + IDS
_ID = re.compile(r"[0-9a-fA-F]{8}")
# Empty lines, and a title's: words, in a few cells. A row, even a broken one, begins with a number.
_TITLE = re.compile(
    rb'(?:[,;|\t "]*+(?:(?![-+]?[\d.]+"?[,;|\t\r\n]|[0-9a-fA-F]{8}\b)'
    rb'(?:[^,;|\t\r\n]++[,;|\t "]*+){1,4}+)?[\r\n]++){0,30}+'
)


def _first_record(head: bytes) -> tuple[int, Record]:
    """Where it starts, and itself. Its separator is a tab, unless a spreadsheet saved the file."""
    head = head[:65536]
    title = _TITLE.match(head)
    assert title is not None  # the pattern can be empty
    records = (read_record(head, title.end(), separator) for separator in SEPARATORS)
    return title.end(), max(records, key=lambda record: len(record.cells))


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
    cells = _first_record(head)[1].cells
    ids = (_ID.fullmatch(cell.strip()) is not None for cell in cells[-len(IDS) :])
    return len(cells) - len(_FEATURES) in (0, 1, 2) and 2 * sum(ids) >= len(IDS)


def read(source: Source, request: ColumnRequest) -> Iterator[ParseTask]:
    start, (separator, cells, end) = _first_record(source.head)
    has_trailing = cells[-1] == "" and _has_trailing(source.head[start:], separator, len(cells))
    if has_trailing:
        cells = cells[:-1]
    if len(cells) - len(_FEATURES) not in (0, 1):
        raise ValueError(
            f"{source.name}: Criteo's layout has 40 tab-separated cells a line, or 39 with no "
            f"label, but the first row has {len(cells):,}"
        )
    label = LABEL if len(cells) > len(_FEATURES) else None
    names = [label, *_FEATURES] if label else _FEATURES
    # A header that someone has added is not a row.
    has_header = [cell.strip().upper() for cell in cells[-len(_FEATURES) :]] == _FEATURES
    header = tuple(cells if has_header else names)
    schema = Schema(separator, header, names, request.columns_to_read(names), label, ROLES)
    may_quote = separator != b"\t" or b'"' in source.head[start:end]
    blocks = read_blocks(source, separator if may_quote else None, end if has_header else start)
    for block in blocks:
        if has_trailing:
            text = block.text.replace(b"\r\n", b"\n").replace(separator + b"\n", b"\n")
            block = replace(block, text=text)
        yield partial(parse_block, block, schema, request.every_row)
