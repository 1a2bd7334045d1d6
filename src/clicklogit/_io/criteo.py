"""Criteo's logs: tab-separated, with no header and no quotes, with or without the label."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from . import delimited
from .batch import LABEL, Piece, ReadOptions
from .header import SEPARATORS, Record, record_at
from .layout import Layout
from .source import Source
from .text import blocks

COUNTS = [f"I{k}" for k in range(1, 14)]
IDS = [f"C{k}" for k in range(1, 27)]
ROLES = dict.fromkeys(COUNTS, "count") | dict.fromkeys(IDS, "category")

_FEATURES = COUNTS + IDS
_ID = re.compile(r"[0-9a-fA-F]{8}")
# Empty lines, and a title's: words, in a few cells. A row, even a broken one, begins with a number.
_ABOVE = re.compile(
    rb'(?:[,;|\t "]*+(?:(?![-+]?[\d.]+"?[,;|\t\r\n]|[0-9a-fA-F]{8}\b)'
    rb'(?:[^,;|\t\r\n]++[,;|\t "]*+){1,4}+)?[\r\n]++){0,30}+'
)


def _first_record(head: bytes) -> tuple[int, Record]:
    """Where it starts, and itself. Its separator is a tab, unless a spreadsheet saved the file."""
    head = head[:65536]
    above = _ABOVE.match(head)
    assert above is not None  # the pattern can be empty
    records = (record_at(head, above.end(), each) for each in SEPARATORS)
    return above.end(), max(records, key=lambda record: len(record.cells))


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


def pieces(source: Source, options: ReadOptions) -> Iterator[Piece]:
    start, (separator, cells, end) = _first_record(source.head)
    trailing = cells[-1] == "" and _has_trailing(source.head[start:], separator, len(cells))
    cells = cells[:-1] if trailing else cells
    if len(cells) - len(_FEATURES) not in (0, 1):
        raise ValueError(
            f"{source.name}: Criteo's layout has 40 tab-separated cells a line, or 39 with no "
            f"label, but the first row has {len(cells):,}"
        )
    label = LABEL if len(cells) > len(_FEATURES) else None
    names = [label, *_FEATURES] if label else _FEATURES
    # A header that someone has added is not a row.
    header = [cell.strip().upper() for cell in cells[-len(_FEATURES) :]] == _FEATURES
    written = tuple(cells if header else names)
    layout = Layout(separator, names, options.kept(names), label, written, roles=ROLES)
    plain = separator == b"\t" and b'"' not in source.head[start:end]
    for block in blocks(source, None if plain else separator, skip=end if header else start):
        if trailing:
            text = block.text.replace(b"\r\n", b"\n").replace(separator + b"\n", b"\n")
            block = replace(block, text=text)
        yield partial(delimited.parse, block, layout)
