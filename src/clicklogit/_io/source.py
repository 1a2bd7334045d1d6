"""Files as streams of bytes: patterns expanded, compression undone, text recoded to UTF-8."""

import codecs
import errno
import glob
import lzma
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import pyarrow as pa

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

STDIN = "-"
HEAD_BYTES = 1 << 20

_CODECS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"\xfd7zXZ\x00": "xz",
}


def expand(paths: Paths) -> list[str]:
    """The files that paths and glob patterns name. All must exist, so that no run fails late."""
    files: list[str] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(given)
        literal = path == STDIN or os.path.exists(path)
        found = [path] if literal else sorted(glob.glob(path, recursive=True), key=_counting_order)
        if not found:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        for file in filter(os.path.isdir, found):
            hint = f"Is a folder; name its files, as in {os.path.join(file, '*.csv')!r}"
            raise IsADirectoryError(errno.EISDIR, hint, file)
        files += found
    if not files:
        raise ValueError("no files were given")
    return files


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, to write where that would fail or destroy an input."""
    name = os.fspath(path)
    if os.path.isdir(name):
        raise IsADirectoryError(errno.EISDIR, "Is a folder", name)
    if os.path.exists(name) and not os.path.isfile(name):
        return  # a device or a pipe
    if os.path.exists(name) and any(
        os.path.exists(f) and os.path.samefile(name, f) for f in inputs
    ):
        raise ValueError(f"{name} is also an input, and would be overwritten")
    folder = os.path.dirname(os.path.realpath(name))
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, "No such folder", os.path.dirname(name))
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "Cannot write in this folder", folder)


def _counting_order(path: str) -> list[Any]:
    """Put day_2 before day_10, since the order of the rows matters."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", path))]


class Source:
    """An open file, read once from start to end, so that it may be a pipe.

    `head` is the start of its content, for telling its format and layout; `read` returns it too.
    """

    def __init__(self, name: str, raw: IO[bytes], content: Any) -> None:
        self.name = name
        self.raw = raw
        self._content = content
        self._unread = b""
        self.head = self._unread = self.read(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)

    def read(self, size: int) -> bytes:
        """About `size` more bytes; none at the end."""
        if self._unread:
            data, self._unread = self._unread, b""
            return data
        try:
            return self._content.read(size)
        except UnicodeError as error:
            raise ValueError(f"{self.name} is not in the encoding given: {error}") from None
        except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from None

    def position(self) -> int:
        """How much of the file on disk has been read, for progress bars."""
        return self.raw.tell() if self.raw.seekable() else 0


@contextmanager
def opened(path: str, encoding: str = "utf-8") -> Iterator[Source]:
    """Open a file, or the standard input for "-"."""
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown text encoding {encoding!r}") from None
    with ExitStack() as stack:
        raw: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb"))
        start = raw.peek(16)
        content = raw
        codec = next((name for mark, name in _CODECS.items() if re.match(mark, start)), None)
        if codec == "xz":
            content = stack.enter_context(lzma.open(raw))
        elif codec:
            content = stack.enter_context(pa.CompressedInputStream(raw, codec))
        if codecs.lookup(encoding).name != "utf-8" and not start.startswith(b"PAR1"):
            content = _Recoded(content, encoding)
        yield Source("standard input" if path == STDIN else path, raw, content)


class _Recoded:
    """A stream of text in another encoding, read as UTF-8."""

    def __init__(self, content: Any, encoding: str) -> None:
        chunks = iter(lambda: content.read(HEAD_BYTES), b"")
        self._texts = codecs.iterdecode(chunks, encoding)

    def read(self, size: int) -> bytes:
        return next(self._texts, "").encode()
