"""A log, in files or in a table, as one stream of batches."""

import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, Self, TypeVar

import pyarrow as pa

from .batch import Batch, Piece, ReadOptions
from .formats import FORMATS, format_of
from .pipeline import in_order
from .places import Counted
from .source import STDIN, expand, opened
from .tables import as_table, named_columns

Result = TypeVar("Result")

_TABLE = "the table"
_TABLE_ROWS = 1 << 15


class Log:
    """Rows that are read once, in order. Use it in a `with` block, which closes what is open.

    `files` is None for a table, whose columns named in `unread` may hold anything. `format` is
    that of the first file, once reading has begun.
    """

    def __init__(
        self, data: Any, options: ReadOptions, progress: bool = False, unread: Sequence[str] = ()
    ) -> None:
        data = list(data) if isinstance(data, Iterator) else data
        paths = data if isinstance(data, list | tuple) else [data]
        is_files = all(isinstance(path, str | os.PathLike) for path in paths)
        self.files = expand(paths) if is_files else None
        self.format: str | None = None
        self._open: list[Generator[Any, None, None]] = []
        self._sampled: list[Piece] = []
        if self.files is None:
            self._pieces = _table_pieces(data, options, unread)
        else:
            self._pieces = self._file_pieces(self.files, options, progress)
        self._open.append(self._pieces)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._open:
            self._open.pop().close()

    def no_rows(self) -> ValueError:
        name = _TABLE if self.files is None else ", ".join(self.files[:3])
        return ValueError(f"there are no rows in {name}")

    def sample(self, n_rows: int, one_file: bool) -> list[Batch]:
        """The first batches, which `map` still gives: `n_rows` rows or more, if there are any.

        With `one_file` they end with the first file that has rows.
        """
        batches: list[Batch] = []
        for piece in self._pieces:
            if piece is None and one_file and batches:
                break
            if piece is not None:
                batch = piece()
                self._sampled.append(partial(_same, batch))
                batches += [batch] if batch.table.num_rows else []
                if sum(each.table.num_rows for each in batches) >= n_rows:
                    break
        if not batches:
            raise self.no_rows()
        return batches

    def map(self, function: Callable[[Batch], Result], threads: int) -> Iterator[Result]:
        """`function` of each batch, in order. Threads parse the batches and call it."""
        sampled, self._sampled = iter(self._sampled), []
        pieces = chain(sampled, filter(None, self._pieces))
        self._open.append(in_order(lambda piece: function(piece()), pieces, threads))
        return self._open[-1]

    def _file_pieces(
        self, files: list[str], options: ReadOptions, progress: bool
    ) -> Generator[Piece | None, None, None]:
        """The pieces of each file, and None after its last."""
        sizes = [0 if path == STDIN else os.path.getsize(path) for path in files]
        with closing(_Bar(sum(sizes), progress)) as bar:
            done = 0
            for path, size in zip(files, sizes, strict=True):
                with opened(path, options.encoding) as source:
                    name = format_of(source, options)
                    self.format = self.format or name
                    for piece in FORMATS[name].pieces(source, options):
                        yield piece
                        bar.show(done + source.position())
                done += size
                yield None


def _same(batch: Batch) -> Batch:
    return batch


def _table_pieces(
    data: Any, options: ReadOptions, unread: Sequence[str]
) -> Generator[Piece | None, None, None]:
    names = options.kept([name for name, _ in named_columns(data)])
    table = as_table(data, [name for name in names if name not in unread])
    for position, name in enumerate(names):
        if name in unread:
            table = table.add_column(position, name, pa.nulls(table.num_rows))
    for first in range(0, table.num_rows, _TABLE_ROWS):
        done = first
        for rows in table.slice(first, _TABLE_ROWS).combine_chunks().to_batches():
            yield partial(Batch, _TABLE, rows, Counted(_TABLE, "row", done))
            done += rows.num_rows


def on_terminal(wanted: bool) -> bool:
    """Whether to draw progress bars."""
    return wanted and sys.stderr is not None and sys.stderr.isatty()


class _Bar:
    """Bytes read. A run of under a second draws nothing."""

    def __init__(self, total: int, wanted: bool) -> None:
        self._bar = None
        if on_terminal(wanted):
            from tqdm import tqdm

            self._bar = tqdm(
                desc="reading", total=total, unit="B", unit_scale=True, leave=False, delay=1
            )

    def show(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
