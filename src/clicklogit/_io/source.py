"""Files as streams of bytes: patterns expanded, compression undone, text recoded to UTF-8."""

import codecs
import errno
import glob
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from .atomic import descriptor_of
from .compression import DAMAGE, unpacked
from .folders import files_in, is_marker

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

STDIN = "-"
HEAD_BYTES = 1 << 20


def list_files(paths: Paths) -> list[str]:
    """The files that paths, folders and patterns name. All must exist, so no run fails late."""
    files: list[str] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = os.fspath(given)
        found = [path]
        if path != STDIN and not os.path.exists(path):
            found = glob.glob(path, recursive=True)
            if os.path.basename(path) in ("*", "**"):  # which is a whole folder
                found = [each for each in found if not is_marker(os.path.basename(each))]
        # `**` finds a folder and also its files.
        inside = {
            os.path.normpath(file): file
            for each in found
            for file in (files_in(each) if each != STDIN and os.path.isdir(each) else [each])
        }
        if not inside:
            problem = "No files with rows in this folder" if found else "No such file"
            raise FileNotFoundError(errno.ENOENT, problem, path)
        files += sorted(inside.values(), key=_counting_order)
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
    if descriptor_of(name) is not None:
        return
    folder = os.path.dirname(os.path.realpath(name))
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, "No such folder", os.path.dirname(name))
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "Cannot write in this folder", folder)


def _counting_order(path: str) -> list[Any]:
    """Put day_2 before day_10, since the order of the rows matters."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", path))]


class Cut(NamedTuple):
    """A place between two of a file's rows, with the lines (in Parquet, rows) that precede it."""

    byte: int = 0
    lines: int = 0


@dataclass(frozen=True)
class Part:
    """A file, or its rows between two cuts.

    `cells` are those that its folders give to every row. With a `stamp`, it must not have changed.
    """

    path: str
    cells: Mapping[str, str | None] = field(default_factory=dict)
    start: Cut = Cut()  # noqa: RUF009
    stop: Cut | None = None
    stamp: tuple[int, int] | None = None

    def size(self) -> int:
        return 0 if self.path == STDIN else os.path.getsize(self.path)

    def check_unchanged(self) -> None:
        if self.stamp is None:
            return
        if not os.path.exists(self.path):
            raise ValueError(
                f"a worker cannot find {self.path}: every worker needs the files at that path"
            )
        if stamp_of(self.path) != self.stamp:
            raise ValueError(
                f"{self.path} has changed since the work began: its size or its modification "
                "time differs"
            )


def stamp_of(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


class Source:
    """An open file, read once from start to end, so that it may be a pipe.

    `head` is the start of the file's content, for telling its format and layout. `chunks` gives the
    content of `part`, which begins at byte `offset`. A plain source is a real file whose bytes are
    its content, and only that can be cut; `cuts` gathers the places for it, as they are passed.
    """

    def __init__(self, part: Part, raw: IO[bytes], content: Any) -> None:
        self.name = "standard input" if part.path == STDIN else part.path
        self.part, self.raw, self._content = part, raw, content
        self.is_plain = content is raw and part.path != STDIN and raw.seekable()
        self.cuts: list[Cut] = []
        start = self._read(HEAD_BYTES)
        self.head = start.removeprefix(codecs.BOM_UTF8)
        self.is_whole = len(start) < HEAD_BYTES
        self.is_small = len(start) < HEAD_BYTES // 4
        self.offset = part.start.byte or len(start) - len(self.head)

    def chunks(self, size: int) -> Iterator[bytes]:
        """The content, about `size` bytes at a time. If that includes the head, it comes whole."""
        left = sys.maxsize if self.part.stop is None else self.part.stop.byte - self.offset
        if self.part.start.byte:
            self.raw.seek(self.offset)
        elif self.head:
            yield self.head[:left]
            left -= len(self.head)
        while left > 0 and (data := self._read(min(left, self._to_line_end(size)))):
            left -= len(data)
            yield data

    def _to_line_end(self, size: int) -> int:
        """A chunk that ends with a line need not be copied to make a block."""
        if not self.is_plain:
            return size
        here = self.raw.tell()
        if (left := os.fstat(self.raw.fileno()).st_size - here) <= size:
            return max(left, 1 << 12)
        self.raw.seek(here + size)
        more = self.raw.readline(size)
        self.raw.seek(here)
        return size + len(more) * more.endswith(b"\n")

    def _read(self, size: int) -> bytes:
        try:
            return self._content.read(size)
        except UnicodeError as error:
            raise ValueError(f"{self.name} is not in the encoding given: {error}") from None
        except DAMAGE as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from None

    def position(self) -> int:
        """How much of the file on disk has been read, for progress bars."""
        return self.raw.tell() if self.raw.seekable() else 0


@contextmanager
def opened(file: str | Part, encoding: str = "utf-8") -> Iterator[Source]:
    """Open a file, or the standard input for "-"."""
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown text encoding {encoding!r}") from None
    part = Part(file) if isinstance(file, str) else file
    part.check_unchanged()
    with ExitStack() as stack:
        raw: Any = (
            sys.stdin.buffer if part.path == STDIN else stack.enter_context(open(part.path, "rb"))
        )
        is_parquet = raw.peek(4).startswith(b"PAR1")
        if (content := unpacked(raw)) is not raw:
            stack.enter_context(content)
        if codecs.lookup(encoding).name != "utf-8" and not is_parquet:
            content = stack.enter_context(closing(_Recoded(content, encoding)))
        yield Source(part, raw, content)
    part.check_unchanged()


class _Recoded:
    """A stream of text in another encoding, read as UTF-8. As with a file, short is the end."""

    def __init__(self, content: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(content, encoding, newline="")

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()

    def close(self) -> None:
        self._text.detach()
