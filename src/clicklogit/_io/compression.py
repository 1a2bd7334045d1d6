"""Compressed streams, told by their first bytes."""

import bz2
import io
import lzma
import re
import zlib
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import pyarrow as pa

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException)


class _Streams(io.RawIOBase):
    """Streams end to end, with or without zeros between them.

    `bz2.open` and `lzma.open` end quietly at a later stream that they cannot begin, losing rows.
    """

    def __init__(self, decompressor: Callable[[], Any], raw: IO[bytes]) -> None:
        self._new, self._raw, self._stream = decompressor, raw, decompressor()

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
                self._stream = self._new()
            elif self._stream.needs_input and not (packed := self._raw.read(1 << 16)):
                raise EOFError("it ends inside a compressed stream")
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)


class _Gzip:
    """zlib with the others' interface. `gzip.open` is slower, as it reads 8 KiB at a time."""

    def __init__(self) -> None:
        self._stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, packed: bytes, most: int) -> bytes:
        data = self._stream.decompress(packed or self._stream.unconsumed_tail, most)
        self.eof, self.unused_data = self._stream.eof, self._stream.unused_data
        self.needs_input = not self._stream.unconsumed_tail
        return data


def _streams(decompressor: Callable[[], Any], raw: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Streams(decompressor, raw))


_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": partial(_streams, _Gzip),
    rb"BZh[1-9](1AY&SY|\x17rE8P)": partial(_streams, bz2.BZ2Decompressor),
    rb"\xfd7zXZ\x00|\x5d\x00\x00": partial(_streams, lzma.LZMADecompressor),
    # pzstd begins with a frame that is to be skipped.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(pa.input_stream, compression="zstd"),
    rb"\x04\x22\x4d\x18": partial(pa.input_stream, compression="lz4"),
}


def unpacked(raw: io.BufferedReader) -> Any:
    """The file's content, which is the file itself if it is not compressed."""
    start = raw.peek(16)
    return next((opener(raw) for mark, opener in _OPENERS.items() if re.match(mark, start)), raw)
