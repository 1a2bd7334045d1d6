"""Lines of delimited text that are no rows: empty ones, repeated headers, units and totals.

Also the opposite case, rows that a stray quote would take for part of a cell.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._kernels.split import narrow
from .header import Record, record_at
from .layout import Layout
from .source import Source
from .text import QUOTES_HINT, Block, quoted_text

# What is left of a spreadsheet's empty row, beside its separators. 0x1A is DOS's end of file.
_PADDING = b' \t\r\n"\x1a'
_MARK = "\ufeff"
_UNIT = re.compile(r"[-:=]*|\(.*\)|\[.*\]")
_TOTAL = re.compile(
    rb'^[-,;|\t" ]*+((?:grand |sub-?)?totals?|gesamt|summe|totaal|totale)'
    rb'(?: *+(?:[:(]|- )[^,;|\t\n]*+)?[" ]*+[,;|\t]',
    re.IGNORECASE | re.MULTILINE,
)


def may_hold_any(table: pa.RecordBatch, layout: Layout) -> bool:
    """A quick look at parsed rows, for an empty one or a header."""
    if layout.label is not None and _has_row_of(table, [layout.label], _shapes(("",))):
        return True
    return _has_row_of(table, layout.kept, _shapes(layout.header))


@lru_cache(maxsize=8)
def _shapes(cells: tuple[str, ...]) -> NDArray[np.uint8]:
    """The lengths and first bytes that these cells may have, when they come again."""
    shapes = np.zeros((256, 256), np.uint8)
    for cell in cells:
        marked = (_MARK + cell, f'{_MARK}"{cell}"')
        for spelling in (cell, cell.strip(), cell.lower(), cell.upper(), *marked):
            written = spelling.encode()
            shapes[len(written) % 256, written[0] if written else 0] = 1
    return shapes


def _has_row_of(table: pa.RecordBatch, names: list[str], shapes: NDArray[np.uint8]) -> bool:
    rows = np.ones(table.num_rows, np.uint8)
    for name in names:
        _, offsets, data = table.column(name).buffers()
        ends, cells = np.frombuffer(offsets or b"", np.int32), np.frombuffer(data or b"", np.uint8)
        if not narrow(ends, cells, shapes, rows):
            return False
    return True


def only_rows(block: Block, layout: Layout) -> Iterator[bytes]:
    """The records, with bare newlines for those that are no rows, to keep the lines' numbers."""
    quoted = re.compile(rb'(?<![^%b])"(?:[^"]++|"")*+"' % re.escape(layout.separator))
    width, clue = len(layout.names), _clue(block, layout)
    for start, record in block.records():
        bare = (quoted.sub(b"", record) if block.separator else record).rstrip(b"\r\n")
        count = bare.count(layout.separator) + 1
        # With no label to miss, a full row of empty cells is a row to be scored.
        is_empty = not record.strip(_PADDING + layout.separator) and (
            layout.label is not None or count != width
        )
        if is_empty or (
            clue and clue in record.decode().casefold() and _is_header(block, start, record, layout)
        ):
            yield b"\n" * record.count(b"\n")
        elif b"\r" in bare:
            raise ValueError(f"{block.locate(start)}: the line has a carriage return inside it")
        elif count != width:
            raise ValueError(
                f"{block.locate(start)}: the row has {count:,} cell{'s' * (count != 1)}, "
                f"but the file has {width:,} column{'s' * (width != 1)}"
                + f"; {QUOTES_HINT}"
                * (len(bare) < len(record.rstrip(b"\r\n")))
            )
        else:
            yield record


def _plain(cells: tuple[str, ...] | list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _clue(block: Block, layout: Layout) -> str | None:
    """A name that a repeated header must hold, or None if rows look just like the header.

    They do if the names are numbers, or are single letters and the first one begins other rows.
    """
    names = _plain(layout.header)
    if all(name.isdigit() for name in names):
        return None
    if len(longest := max(names, key=len)) == 1:
        start = b"\n" + layout.header[0].encode() + layout.separator
        whole = b"\n" + layout.separator.join(map(str.encode, layout.header))
        if (text := b"\n" + block.text).count(start) > text.count(whole):
            return None
    return longest


def _is_header(block: Block, start: int, record: bytes, layout: Layout) -> bool:
    """Whether files were joined here."""
    names = _plain(layout.header)
    cells = _plain(record_at(record.removeprefix(_MARK.encode()), 0, layout.separator).cells)
    if sorted(cells) != sorted(names):
        return False
    if cells != names:
        raise ValueError(
            f"{block.locate(start)}: the header comes again with its columns in another order; "
            "give the files that were joined here one by one"
        )
    if len(names) == 1 or (layout.label is None and max(map(len, names)) == 1):
        raise ValueError(
            f"{block.locate(start)}: {quoted_text(record.strip())} may be a row or the header "
            "again; delete the line, or add a column with a longer name"
        )
    return True


def check_no_units(source: Source, header: Record) -> None:
    """Refuse a first row of only dashes and bracketed words, unless the second is one too."""
    if source.head[header.end : header.end + 1].isalnum():
        return
    first = record_at(source.head, header.end, header.separator)
    second = record_at(source.head, first.end, header.separator)
    alike = [
        len(cells) > 1 and any(cells) and all(map(_UNIT.fullmatch, cells))
        for cells in (_plain(first.cells), _plain(second.cells))
    ]
    if alike == [True, False] and second.end > first.end:
        line = len(source.head[: header.end].splitlines()) + 1
        raise ValueError(
            f"{source.name}, line {line}: this looks like units or a rule under the header, and "
            "not a row; delete the line, or move a real row down"
        )


def check_no_total(block: Block, layout: Layout) -> None:
    """Refuse a file whose last line begins with Total, unless earlier rows do so too."""
    padding = _PADDING + layout.separator
    first, end = None, len(block.text)
    while end:
        start = block.text.rfind(b"\n", 0, end - 1) + 1
        if found := _TOTAL.match(block.text, start, end):
            first = found
        elif block.text[start:end].strip(padding):
            break
        end = start
    if first is not None and b"\n" + first[0] not in b"\n" + block.text[:end]:
        raise ValueError(
            f"{block.locate(first.start())}: this looks like a report's total, and not a row: "
            f"{quoted_text(first[0][:-1])}; delete the lines from here on, or move a real row up"
        )


def check_no_stray_quote(block: Block, layout: Layout) -> None:
    """Refuse a cell that spans lines if every line is also a whole row as it stands."""
    ends = block.ends()
    if len(ends) == block.n_lines:
        return
    text = np.frombuffer(block.text, np.uint8)
    breaks = np.flatnonzero(text == ord("\n"))
    separators = np.flatnonzero(text == ord(layout.separator))
    counts = np.diff(separators.searchsorted(breaks), prepend=0)
    lengths = np.diff(breaks, prepend=-1) - 1 - (text[breaks - 1] == ord("\r"))
    continued = ~np.isin(breaks + 1, ends)
    inside = (continued | np.roll(continued, 1)) & (lengths > 0)
    # A line with separators to spare shows that the writer did quote cells.
    if counts[inside].min() == counts.max() == len(layout.names) - 1:
        first = int(breaks[continued.argmax()])
        raise ValueError(
            f"{block.locate(first)}: a quote opens a cell that spans lines, yet each of them is a "
            f"whole row; {QUOTES_HINT}, and if cells do span lines, as quoted"
        )
