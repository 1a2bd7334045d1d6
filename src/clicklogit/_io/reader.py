"""A log, in files, in a table or in a stream of tables, as one stream of batches."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from .._glm import thread_count
from .batch import Batch, ColumnRequest, Piece, ReadOptions
from .cells import CellError
from .folders import partitions
from .formats import FORMATS, format_of
from .joining import FULL_ROWS, joined, ready
from .names import matches_any
from .pipeline import map_in_order
from .places import Counted
from .source import STDIN, Part, list_files, opened
from .streams import are_tables, is_table, tables_of
from .tables import as_table, named_columns

Result = TypeVar("Result")

_TABLE = "the table"


class Reader:
    """Rows that are read in order. Use it in a `with` block, which closes what is open.

    `data` is files, a table, an Arrow stream, a lazy frame or an iterator of tables. Each call of
    `batches` or `map` is a pass, and what can be read only once refuses a second. `files` is None
    unless the data are files. Columns named in `unread` may hold anything. `format` is that of the
    first file, once reading has begun. A log of files can be pickled until then.
    """

    def __init__(
        self,
        data: Any,
        columns: ColumnRequest,
        format: str | None = None,
        encoding: str = "utf-8",
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.columns, self.threads, self._progress = columns, thread_count(n_jobs), verbose
        self.options = options = ReadOptions(
            format,
            encoding,
            columns.label,
            columns.required,
            columns.only,
            columns.usual_format,
            columns.optional,
        )
        self.unread = columns.ignored
        self.parts: list[Part] | None = None
        self.format: str | None = None
        self._open: list[Generator[Any, None, None]] = []
        self._begun: Iterator[Piece | None] | None = None
        self._tables: Iterable[Any] = ()
        self._spent = False

        if (tables := tables_of(data)) is None and isinstance(data, Iterator):
            if not (first := list(islice(data, 1))):
                raise ValueError("no files or rows were given: the iterator is empty")
            data = chain(first, data)
            tables, data = (data, None) if is_table(first[0]) else (None, list(data))
        items = data if isinstance(data, list | tuple) else [data]
        if tables is not None:
            self._tables = tables
        elif all(isinstance(item, str | os.PathLike) for item in items):
            files = list_files(items)
            self.parts = list(map(Part, files, partitions(files, options.sought)))
        elif all(isinstance(item, Part) for item in items):
            self.parts = list(items)
        else:
            self._tables = items if are_tables(items) else [data]
        self.files = None if self.parts is None else [part.path for part in self.parts]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._begun = None
        while self._open:
            self._open.pop().close()

    def exclude_files(self, paths: Iterable[str]) -> None:
        """Leave these files out, under whatever name they were given. Call it before reading."""
        if self.parts is not None:
            real = set(map(os.path.realpath, paths))
            self.parts = [part for part in self.parts if os.path.realpath(part.path) not in real]
            self.files = [part.path for part in self.parts]

    def no_rows(self) -> ValueError:
        name = _TABLE if self.files is None else ", ".join(self.files[:3])
        return ValueError(f"there are no rows in {name}")

    def sample(self, n_rows: int, one_file: bool) -> list[Batch]:
        """The first batches of the next pass: `n_rows` rows or more, if there are any.

        With `one_file` they end with the first file that has rows.
        """
        batches: list[Batch] = []
        taken, pieces = [], self._pass()
        for piece in pieces:
            if piece is None and one_file and batches:
                break
            if piece is not None:
                batch = piece()
                taken.append(ready(batch))
                batches += [batch] if batch.table.num_rows else []
                if sum(each.table.num_rows for each in batches) >= n_rows:
                    break
        self._begun = chain(iter(taken), pieces)
        if not batches:
            raise self.no_rows()
        return batches

    def batches(self) -> Iterator[Batch]:
        """Each batch, in order. One may have no rows, and still shows its columns."""
        return self.map(lambda batch: batch)

    def map(self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        """`function` of each batch, in order. Threads parse the batches and call it."""
        pieces = filter(None, self._pass())
        self._open.append(map_in_order(lambda piece: function(piece()), pieces, self.threads))
        return self._open[-1]

    def _pass(self) -> Iterator[Piece | None]:
        if (begun := self._begun) is not None:
            self._begun = None
            return begun
        if self._spent:
            raise ValueError("a stream of rows can be read only once")
        self._spent = isinstance(self._tables, Iterator) or STDIN in (self.files or ())
        items = self._from_tables() if self.parts is None else self._from_files(self.parts)
        self._open += [items, joined(items)]
        return self._open[-1]

    def _from_files(self, parts: list[Part]) -> Generator[Batch | Piece | None, None, None]:
        """The pieces of each file. A small one's are parsed at once, so that they can be joined.

        None follows the first file with rows, and every large one.
        """
        options, had_rows = self.options, False
        with closing(_Bar(parts, self._progress)) as bar:
            for part in parts:
                with opened(part, options.encoding) as source:
                    name = format_of(source, options)
                    self.format = self.format or name
                    options = FORMATS[name].settled(source, options)
                    small, first = source.is_small, not had_rows
                    own = replace(options, given=tuple(part.cells))
                    for piece in FORMATS[name].pieces(source, own):
                        if part.cells:
                            piece = partial(_with_cells, piece, part)
                        item = piece() if small else piece
                        had_rows |= not isinstance(item, Batch) or item.table.num_rows > 0
                        yield item
                        bar.show(source.position)
                bar.finish(part)
                if first or not small:
                    yield None

    def _from_tables(self) -> Generator[Batch, None, None]:
        done = 0
        for data in self._tables:
            try:
                table = self._in_arrow(data)
            except CellError as error:
                raise CellError(
                    error.problem, None if error.row is None else done + error.row
                ) from None
            if isinstance(self._tables, Iterator):
                table = pa.table(list(map(_copied, table.columns)), table.schema.names)
            for rows in table.to_batches(FULL_ROWS) or [_no_rows(table.schema)]:
                yield Batch(_TABLE, rows, Counted(_TABLE, "row", done))
                done += rows.num_rows

    def _in_arrow(self, data: Any) -> pa.Table:
        names = self.options.kept([name for name, _ in named_columns(data, self.options.sought)])
        unread = [name for name in names if matches_any(name, self.unread, names)]
        table = as_table(data, [name for name in names if name not in unread])
        for name in unread:
            table = table.add_column(names.index(name), name, pa.nulls(table.num_rows))
        return table


def _copied(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Arrow shares NumPy's memory, which a generator may fill again while its rows still wait."""
    shared = pa.types.is_primitive(column.type) and len(column)
    return pa.concat_arrays(column.chunks) if shared else column


def _no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def _with_cells(piece: Piece, part: Part) -> Batch:
    """The batch with its folders' cells, as text. A column of the file's own comes first."""
    batch = piece()
    table = batch.table
    for name, cell in part.cells.items():
        if batch.matrix is None and not matches_any(name, batch.table.schema.names):
            table = table.append_column(name, _repeated(cell, len(table)))
    return replace(batch, table=table)


def _repeated(cell: str | None, n: int) -> pa.Array:
    if cell is None:
        return pa.nulls(n, pa.string())
    text = os.fsencode(cell)  # `pa.scalar` would import pandas
    offsets = np.arange(n + 1, dtype=np.int32) * len(text)
    return pa.StringArray.from_buffers(n, pa.py_buffer(offsets), pa.py_buffer(text * n))


def on_terminal(wanted: bool) -> bool:
    """Whether to draw progress bars."""
    return wanted and sys.stderr is not None and sys.stderr.isatty()


class _Bar:
    """Bytes read. A run of under a second draws nothing."""

    def __init__(self, parts: list[Part], wanted: bool) -> None:
        self._bar, self._done = None, 0
        if on_terminal(wanted):
            from tqdm import tqdm

            total = sum(part.size() for part in parts)
            self._bar = tqdm(
                desc="reading", total=total, unit="B", unit_scale=True, leave=False, delay=1
            )

    def show(self, position: Callable[[], int]) -> None:
        if self._bar is not None:
            self._bar.update(self._done + position() - self._bar.n)

    def finish(self, part: Part) -> None:
        if self._bar is not None:
            self._done += part.size()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
