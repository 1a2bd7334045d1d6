"""Text cut into blocks of whole records, which threads can parse apart."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._kernels.records import scan_records
from .._kernels.split import count_byte
from .batch import ConsecutiveLocator, Locator, SpacedLocator
from .source import Boundary, Source

# Each block costs some Python for each column. On Criteo's layout, half this size took a stream a
# tenth more CPU, and twice it saved 6% for more memory on each thread.
BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 24

ENCODING_HINT = "save it as UTF-8, or name its encoding, such as cp1252 or utf-16, with `encoding=`"
QUOTES_HINT = "if quotes are only text in this file, give `format=` as unquoted"

_BLANK_LINE = re.compile(rb"^[ \t\r]*+\n", re.MULTILINE)
_LINE_BREAK = re.compile(rb"\r*+\n|\r")
_NOT_TEXT = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a zip archive or a workbook; unpack it, or save as CSV",
    rb"(?s).{257}ustar(\0| +\0)": "a tar archive; unpack it",
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07": "a 7z or RAR archive; unpack it",
    rb"\x1f[\x8b\x9d]|\x02\x21\x4c\x18|\xff\x06\0\0sNaPpY|LZIP\x01|\x89LZO": (
        "compressed twice, or in a way that cannot be read; unpack it"
    ),
    rb"ARROW1\0|\xff{4}|ORC[\0-\x08\x0b-\x1f]|Obj\x01|SQLite format 3\0": (
        "an Arrow, ORC, Avro or SQLite file; save it as Parquet, or pass its rows as a table"
    ),
}


@dataclass(frozen=True)
class Block:
    """Whole records, each ending in a newline.

    A record is a line, unless the block has a `separator`: then its cells may be quoted, and may
    hold line breaks.
    """

    file: str
    text: bytes
    first_line: int
    separator: bytes | None = None
    ends_file: bool = False

    @cached_property
    def n_lines(self) -> int:
        return count_byte(self.text, ord("\n"))

    def locate(self, position: int) -> str:
        """The file and line of a byte, for a message."""
        line = self.first_line + self.text.count(b"\n", 0, position)
        return f"{self.file}, line {line}"

    def positions_of(self, byte: bytes) -> NDArray[np.int64]:
        return np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord(byte))

    def record_ends(self) -> NDArray[np.int64]:
        """The position after each record."""
        if self.separator is None:
            return self.positions_of(b"\n") + 1
        return self._scan(self.separator, b"\n", np.empty(0, np.int64))

    def count_unquoted(self, byte: bytes) -> NDArray[np.int64]:
        """How often each record has the byte outside quotes."""
        if self.separator is None:
            return np.diff(self.positions_of(byte).searchsorted(self.record_ends()), prepend=0)
        counts = np.zeros(self.n_lines, np.int64)
        return counts[: len(self._scan(self.separator, byte, counts))]

    def _scan(self, separator: bytes, byte: bytes, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        ends = np.empty(self.n_lines, np.int64)
        n_records, stray_quote = scan_records(self.text, ord(separator), ends, ord(byte), counts)
        if stray_quote >= 0:
            raise self.open_quote_error(stray_quote)
        return ends[:n_records]

    def records(self) -> Iterator[tuple[int, bytes]]:
        """Each record's position and text, for the slow paths."""
        for start, end in pairwise([0, *self.record_ends().tolist()]):
            yield start, self.text[start:end]

    def row_locator(self, n_rows: int, blank: re.Pattern[bytes] = _BLANK_LINE) -> Locator:
        """Locates the block's rows: its records, but for those whose start matches `blank`."""
        if n_rows == self.n_lines:
            return ConsecutiveLocator(self.file, "line", self.first_line)
        starts = np.concatenate([[0], self.record_ends()[:-1]])
        blanks = [match.start() for match in blank.finditer(self.text)]
        lines = self.positions_of(b"\n").searchsorted(starts[~np.isin(starts, blanks)])
        gaps = (lines - np.arange(len(lines))).astype(np.int32)
        changes = np.flatnonzero(np.diff(gaps, prepend=-1)).astype(np.int32)
        return SpacedLocator(self.file, self.first_line, changes, gaps[changes])

    def open_quote_error(self, position: int) -> ValueError:
        problem = f"a quote opens a cell and is not closed; {QUOTES_HINT}"
        return ValueError(f"{self.locate(position)}: {problem}")

    def check_utf8(self) -> None:
        if not self.text.isascii():
            try:
                self.text.decode()
            except UnicodeDecodeError as error:
                location = self.locate(error.start)
                raise ValueError(f"{location}: the text is not UTF-8; {ENCODING_HINT}") from None


def copy_to_arrow(text: bytes) -> pa.Buffer:
    """The text after a newline, which keeps Arrow from taking a U+FEFF for a byte-order mark.

    Arrow's threads may drop a buffer late, and abort a closing interpreter if Python owns it.
    """
    buffer = pa.allocate_buffer(len(text) + 1)
    view = np.frombuffer(buffer, np.uint8)
    view[0] = ord("\n")
    view[1:] = np.frombuffer(text, np.uint8)
    return buffer


def check_text(source: Source) -> None:
    """Refuse a file that is empty, or plainly not text."""
    if not source.head or source.head.isspace():
        raise ValueError(f"{source.name} is empty")
    for magic, kind in _NOT_TEXT.items():
        if re.match(magic, source.head):
            raise ValueError(f"{source.name} is {kind}")
    if b"\0" in source.head[:4]:
        raise ValueError(f"{source.name} is not UTF-8 text; {ENCODING_HINT}")


def first_lines_match(pattern: re.Pattern[bytes], lines: Iterator[bytes]) -> bool:
    """Whether the first line matches, and most of the first few, for telling a format.

    A table's title may look like another format's row, and so may its rows, but hardly both.
    """
    if not pattern.match(next(lines, b"")):
        return False
    others = [pattern.match(line) is not None for line in islice(lines, 8)]
    return 2 * (1 + sum(others)) >= 1 + len(others)


def read_blocks(source: Source, separator: bytes | None = None, skip: int = 0) -> Iterator[Block]:
    """Cut a source into blocks, leaving out the file's first `skip` bytes.

    With a `separator`, a line break inside a quoted cell ends no record.
    """
    line = source.range.start.lines + 1
    position = source.offset
    if source.range.start.byte:
        skip = 0
    first_break = _LINE_BREAK.search(source.head)
    has_cr = first_break is not None and first_break[0] == b"\r"  # as Excel on a Mac may write
    unfinished = b""  # the start of a record that the next chunk continues
    for chunk, following in pairwise(chain(source.chunks(BLOCK_BYTES), [b""])):
        position += len(chunk)
        if has_cr:
            chunk = chunk.replace(b"\r", b"\n")
        if skip:
            line += chunk.count(b"\n", 0, skip)
            chunk = chunk[skip:]
            skip = 0
        if not following and (chunk or unfinished) and not chunk.endswith(b"\n"):
            chunk += b"\n"
        has_quotes = separator is not None and (b'"' in chunk or b'"' in unfinished)
        if has_quotes:
            scanned = Block(source.name, unfinished + chunk, line, separator)
            end = int(scanned.record_ends().max(initial=0))
            if not following and end < len(scanned.text):
                raise scanned.open_quote_error(end)
            text, unfinished = scanned.text[:end], scanned.text[end:]
        else:
            text, unfinished = _cut_at_last_newline(unfinished, chunk)
        ends_file = not following and source.range.stop is None
        block = Block(source.name, text, line, separator if has_quotes else None, ends_file)
        _check_line_length(block, unfinished)
        if text:
            line += block.n_lines
            if following:
                source.boundaries.append(Boundary(position - len(unfinished), line - 1))
            yield block


def _cut_at_last_newline(unfinished: bytes, chunk: bytes) -> tuple[bytes, bytes]:
    """The whole lines and the rest, with as little copying as can be."""
    end = chunk.rfind(b"\n") + 1
    if not end:
        return b"", unfinished + chunk
    if unfinished:
        return b"".join([unfinished, memoryview(chunk)[:end]]), chunk[end:]
    return chunk[:end], chunk[end:]


def _check_line_length(block: Block, unfinished: bytes) -> None:
    # Only a block's first record can be longer than one chunk.
    longest = block.record_ends()[0] if len(block.text) > MAX_LINE_BYTES else len(unfinished)
    if longest > MAX_LINE_BYTES:
        cause = ", or a quote is not closed" if block.separator else ""
        limit = f"the limit of {MAX_LINE_BYTES >> 20} MiB"
        raise ValueError(f"{block.locate(0)}: the line is longer than {limit}{cause}")
