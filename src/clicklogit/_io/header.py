"""The header of delimited text: where it is, and which separator it uses."""

import re
from itertools import islice
from typing import NamedTuple

from .batch import MAX_COLUMNS, ReadOptions
from .source import Source
from .text import Block

SEPARATORS = (b"\t", b",", b";", b"|")

_TITLE_LINES = 30
_LINE = re.compile(rb"(?<![^\r\n])[,;|\t ]*+[^\r\n]++")
_TO_BREAK = re.compile(rb"([^\r\n]*+)(?:\r*\n|\r)?")


class Record(NamedTuple):
    """A record's cells, and the position after its line break."""

    separator: bytes
    cells: list[str]
    end: int


def record_at(text: bytes, start: int, separator: bytes, quotes: bool = True) -> Record:
    """Split one record as Arrow would, which has no way to read just that much."""
    line = _TO_BREAK.match(text, start)
    assert line is not None  # the pattern can be empty
    if not quotes or b'"' not in line[1]:
        cells = line[1].decode(errors="replace").split(separator.decode(), MAX_COLUMNS)
        return Record(separator, cells, line.end())
    cell = re.compile(rb'(?:"((?:[^"]++|"")*+)")?+([^%b\r\n]*+)' % re.escape(separator))
    cells = []
    while True:
        match = cell.match(text, start)
        assert match is not None
        cells.append(((match[1] or b"").replace(b'""', b'"') + match[2]).decode(errors="replace"))
        start = match.end() + 1
        if text[match.end() : start] != separator or len(cells) > MAX_COLUMNS:
            return Record(separator, cells, record_at(text, match.end(), separator, False).end)


def header_of(source: Source, options: ReadOptions) -> Record:
    """The first line that names a column which is sought, or else the first line.

    Lines above it are a title, unless one is a full row of the same width: then that is the header,
    and the name was only a cell.
    """
    sought = {name.strip().casefold() for name in options.sought}
    quotes = options.format != "unquoted"

    def rank(record: Record) -> tuple[bool, int]:
        cells = list(filter(None, map(str.strip, record.cells)))
        return not sought.isdisjoint(map(str.casefold, cells)), len(cells)

    above: list[Record] = []
    for line in islice(_LINE.finditer(source.head), _TITLE_LINES):
        records = (record_at(source.head, line.start(), each, quotes) for each in SEPARATORS)
        above.append(header := max(records, key=rank))
        if rank(header) >= (True, 2):
            alike = (each for each in above if each.separator == header.separator)
            full = (each for each in alike if all(map(str.strip, each.cells[1:])))
            header = next((each for each in full if len(each.cells) == len(header.cells)), header)
            break
    else:
        if not above:
            raise ValueError(f"{source.name} is empty")
        # Alone on its line, a name is a title unless the file has only one column.
        narrow = max(rank(each)[1] for each in above) < 2
        header = next((each for each in above if narrow and rank(each)[0]), above[0])
    if len(header.cells) > MAX_COLUMNS or header.end == len(source.head) >= 1 << 19:
        limit = f"the limit of {MAX_COLUMNS:,} columns or 1 MiB"
        raise ValueError(f"{source.name}: the header is longer than {limit}")
    Block(source.name, source.head[: header.end], 1).check_utf8()
    return header
