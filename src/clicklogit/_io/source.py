"""A file as a stream of bytes, decompressed and recoded to UTF-8."""

import bz2
import codecs
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa

from .listing import STDIN

HEAD_BYTES = 1 << 20

_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException)


class Boundary(NamedTuple):
    """A position between two rows of a file, with the lines (in Parquet, rows) that precede it."""

    byte: int
    lines: int


FILE_START = Boundary(0, 0)


@dataclass(frozen=True)
class FileRange:
    """A file, or its rows between two boundaries.

    `folder_cells` are those that its folders give to every row. With a `version`, from
    `file_version`, the file must not have changed.
    """

    path: str
    folder_cells: Mapping[str, str | None] = field(default_factory=dict)
    start: Boundary = FILE_START
    stop: Boundary | None = None
    version: tuple[int, int] | None = None

    def file_size(self) -> int:
        return 0 if self.path == STDIN else os.path.getsize(self.path)

    def check_unchanged(self) -> None:
        if self.version is None:
            return
        if not os.path.exists(self.path):
            raise ValueError(
                f"a worker cannot find {self.path}: every worker needs the files at that path"
            )
        if file_version(self.path) != self.version:
            raise ValueError(
                f"{self.path} has changed since the work began: its size or its modification "
                "time differs"
            )


def file_version(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


class Source:
    """An open file, read once from start to end, so that it may be a pipe.

    Attributes
    ----------
    head
        The start of the content, from which its format and header are found.
    is_plain
        Whether it is a real file whose bytes are its content. Only such a file can be partitioned.
    is_small
        Whether its rows come as one batch, which may be joined to those of other files.
    offset
        The byte at which `chunks` begins.
    boundaries
        Those that a reader of text has passed so far.
    """

    def __init__(self, file_range: FileRange, raw: IO[bytes], content: Any) -> None:
        self.range = file_range
        self.raw = raw
        self._content = content
        self.name = "standard input" if file_range.path == STDIN else file_range.path
        self.is_plain = content is raw and file_range.path != STDIN and raw.seekable()
        self.boundaries: list[Boundary] = []
        start = self._read(HEAD_BYTES)
        self.head = start.removeprefix(codecs.BOM_UTF8)
        self.is_small = len(start) < HEAD_BYTES // 4
        self.offset = file_range.start.byte or len(start) - len(self.head)

    def chunks(self, size: int) -> Iterator[bytes]:
        """The range's content, about `size` bytes at a time. The head comes as one chunk."""
        left = sys.maxsize if self.range.stop is None else self.range.stop.byte - self.offset
        if self.range.start.byte:
            self.raw.seek(self.offset)
        elif self.head:
            yield self.head[:left]
            left -= len(self.head)
        while left > 0 and (data := self._read(min(left, self._size_to_line_end(size)))):
            left -= len(data)
            yield data

    def _size_to_line_end(self, size: int) -> int:
        """A chunk that ends with a line need not be copied to make a block."""
        if not self.is_plain:
            return size
        here = self.raw.tell()
        left = os.fstat(self.raw.fileno()).st_size - here
        if left <= size:
            return max(left, 1 << 12)
        self.raw.seek(here + size)
        rest = self.raw.readline(size)
        self.raw.seek(here)
        return size + len(rest) if rest.endswith(b"\n") else size

    def _read(self, size: int) -> bytes:
        try:
            return self._content.read(size)
        except UnicodeError as error:
            raise ValueError(f"{self.name} is not in the encoding given: {error}") from None
        except _DAMAGE as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from None

    def position(self) -> int:
        """How much of the file on disk has been read, for progress bars."""
        return self.raw.tell() if self.raw.seekable() else 0


@contextmanager
def open_source(file_range: FileRange, encoding: str = "utf-8") -> Iterator[Source]:
    """Open a file, or the standard input for "-"."""
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown text encoding {encoding!r}") from None
    file_range.check_unchanged()
    with ExitStack() as stack:
        raw: Any
        if file_range.path == STDIN:
            raw = sys.stdin.buffer
        else:
            raw = stack.enter_context(open(file_range.path, "rb"))
        is_parquet = raw.peek(4).startswith(b"PAR1")
        content = _decompress(raw)
        if content is not raw:
            stack.enter_context(content)
        if codecs.lookup(encoding).name != "utf-8" and not is_parquet:
            content = stack.enter_context(closing(_Utf8Stream(content, encoding)))
        yield Source(file_range, raw, content)
    file_range.check_unchanged()


class _Utf8Stream:
    """A stream of text in another encoding, read as UTF-8."""

    def __init__(self, content: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(content, encoding, newline="")

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()

    def close(self) -> None:
        self._text.detach()


class _JoinedStreams(io.RawIOBase):
    """Compressed streams end to end, with or without zeros between them.

    `bz2.open` and `lzma.open` end quietly at a later stream that they cannot begin, losing rows.
    """

    def __init__(self, decompressor: Callable[[], Any], raw: IO[bytes]) -> None:
        self._new_stream = decompressor
        self._stream = decompressor()
        self._raw = raw

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._stream.eof:
                packed = self._stream.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._raw.read(1 << 16)):
                        return 0
                self._stream = self._new_stream()
            elif self._stream.needs_input and not (packed := self._raw.read(1 << 16)):
                raise EOFError("it ends inside a compressed stream")
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)


class _Gzip:
    """zlib with the others' interface. `gzip.open` is slower, as it reads 8 KiB at a time."""

    def __init__(self) -> None:
        self._stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.eof = False
        self.needs_input = True
        self.unused_data = b""

    def decompress(self, packed: bytes, max_length: int) -> bytes:
        data = self._stream.decompress(packed or self._stream.unconsumed_tail, max_length)
        self.eof = self._stream.eof
        self.unused_data = self._stream.unused_data
        self.needs_input = not self._stream.unconsumed_tail
        return data


def _open_streams(decompressor: Callable[[], Any], raw: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_JoinedStreams(decompressor, raw))


_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": partial(_open_streams, _Gzip),
    rb"BZh[1-9](1AY&SY|\x17rE8P)": partial(_open_streams, bz2.BZ2Decompressor),
    rb"\xfd7zXZ\x00|\x5d\x00\x00": partial(_open_streams, lzma.LZMADecompressor),
    # pzstd begins with a frame that is to be skipped.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(pa.input_stream, compression="zstd"),
    rb"\x04\x22\x4d\x18": partial(pa.input_stream, compression="lz4"),
}


def _decompress(raw: io.BufferedReader) -> Any:
    """The file's content, which is the file itself if it is not compressed."""
    start = raw.peek(16)
    for magic, opener in _OPENERS.items():
        if re.match(magic, start):
            return opener(raw)
    return raw
