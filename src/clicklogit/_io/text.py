"""Text cut into blocks of whole records, which threads can parse apart."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._kernels.records import record_ends
from .._kernels.split import count_byte
from .places import Counted, Locator, on_lines
from .source import Cut, Source

BLOCK_BYTES = 1 << 21
MAX_LINE_BYTES = 1 << 24

ENCODING_HINT = "save it as UTF-8, or name its encoding, such as cp1252 or utf-16, with `encoding=`"
QUOTES_HINT = "if quotes are only text in this file, give `format=` as unquoted"

_BREAK = re.compile(rb"\r*\n|\r")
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
    """Whole records, each ending in a newline. With a `separator`, cells may be quoted."""

    file: str
    text: bytes
    first_line: int
    separator: bytes | None = None
    is_last: bool = False

    @cached_property
    def n_lines(self) -> int:
        return byte_count(self.text, "\n")

    def locate(self, position: int) -> str:
        """The file and line of a byte, for a message."""
        line = self.first_line + self.text.count(b"\n", 0, position)
        return f"{self.file}, line {line}"

    def ends(self) -> NDArray[np.int64]:
        """The position after each record."""
        if self.separator is None:
            return np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n")) + 1
        ends = np.empty(self.n_lines, np.int64)
        count, runaway = record_ends(self.text, ord(self.separator), ends)
        if runaway >= 0:
            raise self.open_quote(runaway)
        return ends[:count]

    def records(self) -> Iterator[tuple[int, bytes]]:
        """Each record's position and text. Slow: for finding what an error is about."""
        start = 0
        for end in self.ends().tolist():
            yield start, self.text[start:end]
            start = end

    def row_place(self, n_rows: int, blank: re.Pattern[bytes]) -> Locator:
        """The place of the block's rows: its records, but for those whose start matches `blank`."""
        if n_rows == self.n_lines:
            return Counted(self.file, "line", self.first_line)
        starts = np.concatenate([[0], self.ends()[:-1]])
        blanks = [found.start() for found in blank.finditer(self.text)]
        breaks = np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n"))
        lines = breaks.searchsorted(starts[~np.isin(starts, blanks)])
        return on_lines(self.file, self.first_line, lines)

    def open_quote(self, position: int) -> ValueError:
        problem = f"a quote opens a cell and is not closed; {QUOTES_HINT}"
        return ValueError(f"{self.locate(position)}: {problem}")

    def check_utf8(self) -> None:
        if not self.text.isascii():
            try:
                self.text.decode()
            except UnicodeDecodeError as error:
                place = self.locate(error.start)
                raise ValueError(f"{place}: the text is not UTF-8; {ENCODING_HINT}") from None


def byte_count(text: bytes, character: str) -> int:
    return count_byte(text, ord(character))


def owned_by_arrow(text: bytes) -> pa.Buffer:
    """The text after a newline, which keeps Arrow from taking a U+FEFF for a byte-order mark.

    Arrow's threads may drop a buffer late, and abort a closing interpreter if Python owns it.
    """
    buffer = pa.allocate_buffer(len(text) + 1)
    view = np.frombuffer(buffer, np.uint8)
    view[0], view[1:] = ord("\n"), np.frombuffer(text, np.uint8)
    return buffer


def check_text(source: Source) -> None:
    """Refuse a file that is empty, or plainly not text."""
    if not source.head or source.head.isspace():
        raise ValueError(f"{source.name} is empty")
    for mark, kind in _NOT_TEXT.items():
        if re.match(mark, source.head):
            raise ValueError(f"{source.name} is {kind}")
    if b"\0" in source.head[:4]:
        raise ValueError(f"{source.name} is not UTF-8 text; {ENCODING_HINT}")


def blocks(source: Source, separator: bytes | None = None, skip: int = 0) -> Iterator[Block]:
    """Cut a source into blocks, leaving out the file's first `skip` bytes."""
    first_break = _BREAK.search(source.head)
    old_mac = first_break is not None and first_break[0] == b"\r"
    start, rest, position = source.part.start, b"", source.offset
    line, skip = start.lines + 1, 0 if start.byte else skip
    for data, following in pairwise(chain(source.chunks(BLOCK_BYTES), [b""])):
        position += len(data)
        if old_mac:
            data = data.replace(b"\r", b"\n")
        if skip:
            line, data, skip = line + data.count(b"\n", 0, skip), data[skip:], 0
        if not following and (data or rest) and not data.endswith(b"\n"):
            data += b"\n"
        quoted = separator is not None and (b'"' in data or b'"' in rest)
        if quoted:
            whole = Block(source.name, rest + data, line, separator)
            cut = int(whole.ends().max(initial=len(rest))) - len(rest)
            if not following and cut < len(data):
                raise whole.open_quote(len(rest) + cut if cut else 0)
        else:
            cut = data.rfind(b"\n") + 1
        text = b"".join([rest, memoryview(data)[:cut]]) if rest and cut else data[:cut]
        rest = data[cut:] if cut else rest + data
        is_last = not following and source.part.stop is None
        block = Block(source.name, text, line, separator if quoted else None, is_last)
        # Only a block's first record can be longer than one read.
        longest = block.ends()[0] if len(text) > MAX_LINE_BYTES else len(rest)
        if longest > MAX_LINE_BYTES:
            cause = ", or a quote is not closed" if quoted else ""
            limit = f"the limit of {MAX_LINE_BYTES >> 20} MiB"
            raise ValueError(f"{block.locate(0)}: the line is longer than {limit}{cause}")
        if text:
            line += block.n_lines
            if following:
                source.cuts.append(Cut(position - len(rest), line - 1))
            yield block


def quoted_text(text: str | bytes, limit: int = 60) -> str:
    """Some of a file's text, made short and safe for a message."""
    if isinstance(text, bytes):
        text = text[: 4 * limit + 4].decode(errors="replace")
    return repr(text if len(text) <= limit else text[:limit] + "...")
