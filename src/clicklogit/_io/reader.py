"""A log, in files, in a table or in a stream of tables, as one stream of batches."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import PurePath
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from .._glm import thread_count
from . import criteo, delimited, jsonl, libsvm, parquet, vw
from .batch import Batch, ColumnRequest, ConsecutiveLocator, ParseTask
from .cells import CellError, count_values
from .listing import STDIN, file_identity, list_files, partition_columns
from .names import MAX_COLUMNS, matches_any, matching_names, missing_names, too_many_keys_error
from .pipeline import FULL_ROWS, join_small_batches, map_in_order
from .source import FILE_START, Boundary, FileRange, Source, file_version, open_source
from .tables import (
    are_tables,
    as_array,
    as_table,
    index_names,
    is_table,
    named_columns,
    stream_tables,
)
from .text import check_text

Result = TypeVar("Result")
# A pass over the data is a stream of these. None marks the end of a file.
Item = Batch | ParseTask | None

_TABLE = "the table"

# A missing value is a feature, so training costs rows times keys. Past a few seconds' worth of
# cells, enough of them must be filled for that to go with the size of the input.
_FREE_CELLS = 20_000_000
_MAX_CELLS_PER_VALUE = 200


@dataclass(frozen=True)
class Format:
    """`read` cuts a file into parse tasks. `recognises` tells the format from a file's head."""

    name: str
    read: Callable[[Source, ColumnRequest], Iterator[ParseTask]]
    recognises: Callable[[bytes], bool] = lambda head: True


# By the names that users give, and in the order in which they are tried.
FORMATS = {
    "parquet": Format("parquet", parquet.read, parquet.recognises),
    "jsonl": Format("jsonl", jsonl.read, jsonl.recognises),
    "criteo": Format("criteo", criteo.read, criteo.recognises),
    "vw": Format("vw", vw.read, vw.recognises),
    "libsvm": Format("libsvm", libsvm.read, libsvm.recognises),
    "csv": Format("csv", delimited.read),
    "tsv": Format("csv", delimited.read),
    "quoted": Format("csv", partial(delimited.read, quoting="quoted")),
    "unquoted": Format("csv", partial(delimited.read, quoting="unquoted")),
    "libffm": Format("libsvm", libsvm.read),
}


class Reader:
    """Rows that are read in order. Use it in a `with` block, which closes what is open.

    `data` is files, a table, an Arrow stream, a lazy frame or an iterator of tables. Each call of
    `batches` or `map` is a pass, and what can be read only once refuses a second. A reader of files
    can be pickled until reading has begun.

    Attributes
    ----------
    format
        That of the first file, once reading has begun.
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
        if format is not None and format not in FORMATS:
            raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
        self.columns = columns
        self.requested_format = format
        self.encoding = encoding
        self.threads = thread_count(n_jobs)
        self.format: str | None = None
        self._verbose = verbose
        self._ranges, self._tables = _classify_data(data, columns)
        self._open_generators: list[Generator[Any, None, None]] = []
        self._sampled_pass: Iterator[Item] | None = None
        self._is_exhausted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._sampled_pass = None
        while self._open_generators:
            self._open_generators.pop().close()

    @property
    def files(self) -> list[str] | None:
        """None unless the data are files."""
        return None if self._ranges is None else [file.path for file in self._ranges]

    def exclude_files(self, paths: Iterable[str]) -> None:
        """Leave these files out, under whatever name they were given. Call it before reading."""
        if self._ranges is not None:
            excluded = set(map(file_identity, filter(os.path.exists, paths)))
            self._ranges = [f for f in self._ranges if file_identity(f.path) not in excluded]

    def no_rows(self) -> ValueError:
        name = _TABLE if self.files is None else ", ".join(self.files[:3])
        return ValueError(f"there are no rows in {name}")

    def sample(self, n_rows: int, one_file: bool) -> list[Batch]:
        """The first batches of the next pass: `n_rows` rows or more, if there are any.

        With `one_file` they end with the first file that has rows.
        """
        items = self._start_pass()
        taken: list[Item] = []
        batches: list[Batch] = []
        for item in items:
            batch = None if item is None else _parse(item)
            taken.append(batch)
            if batch is not None and batch.table.num_rows:
                batches.append(batch)
                n_rows -= batch.table.num_rows
            if batches and (n_rows <= 0 or (one_file and batch is None)):
                break
        self._sampled_pass = chain(iter(taken), items)
        if not batches:
            raise self.no_rows()
        return batches

    def batches(self) -> Iterator[Batch]:
        """Each batch, in order. One may have no rows, and still shows its columns."""
        return self.map(lambda batch: batch)

    def map(self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        """`function` of each batch, in order. Threads parse the batches and call it."""

        def work(item: Batch | ParseTask) -> tuple[Batch | None, Result]:
            batch = _parse(item)
            return batch if batch.sparse else None, function(batch)

        items = (item for item in self._start_pass() if item is not None)
        self._open_generators.append(results := map_in_order(work, items, self.threads))
        return self._check_results(results)

    def _check_results(self, results: Iterator[tuple[Batch | None, Result]]) -> Iterator[Result]:
        """Pass the results on, and check the sparse batches that come with them.

        While no row has had a required key, one result is kept back, so that a short input gives
        only the error.
        """
        is_partition = any(file.version for file in self._ranges or ())
        check = _SparseCheck(self.columns, is_partition)
        waiting = None
        for batch, result in results:
            if waiting is not None:
                yield waiting[1]
                waiting = None
            check.add(batch)
            if batch is not None and check.unseen:
                waiting = batch, result
            else:
                yield result
        if waiting is not None:
            waiting[0].require(check.unseen)

    def _start_pass(self) -> Iterator[Item]:
        if self._sampled_pass is not None:
            items, self._sampled_pass = self._sampled_pass, None
            return items
        if self._is_exhausted:
            raise ValueError("a stream of rows can be read only once")
        self._is_exhausted = isinstance(self._tables, Iterator) or STDIN in (self.files or ())
        unjoined = self._read_tables() if self._ranges is None else self._read_files(self._ranges)
        joined = join_small_batches(unjoined)
        self._open_generators += [unjoined, joined]
        return joined

    def _read_files(self, files: list[FileRange]) -> Generator[Item, None, None]:
        """A small file is parsed at once, so that it can be joined to its neighbours.

        The end of the first file with rows is marked, for `sample`, and that of every large one.
        """
        had_rows = False
        with closing(_ProgressBar(files, self._verbose)) as bar:
            for file in files:
                is_first = not had_rows
                with open_source(file, self.encoding) as source:
                    format = self._choose_format(source)
                    self.format = self.format or format.name
                    for task in format.read(source, self.columns):
                        if file.folder_cells:
                            task = partial(_add_folder_columns, task, file.folder_cells)
                        item = task() if source.is_small else task
                        had_rows |= not isinstance(item, Batch) or item.table.num_rows > 0
                        yield item
                        bar.update(source)
                bar.finish_file(file)
                if is_first or not source.is_small:
                    yield None

    def _choose_format(self, source: Source) -> Format:
        """The format that was given, or else the one that the content shows."""
        name = self.requested_format
        if name is None:
            name = next(name for name in FORMATS if FORMATS[name].recognises(source.head))
            usual = self.columns.usual_format
            if name in ("csv", "libsvm") and ".vw" in PurePath(source.name).suffixes[-2:]:
                name = "vw"
            if name == "csv" and usual in ("criteo", "libsvm"):
                start = source.head[:65536].decode(errors="replace").casefold()
                has_header = any(column.casefold() in start for column in self.columns.required)
                name = name if has_header else usual
        if name != "parquet":
            check_text(source)
        return FORMATS[name]

    def _read_tables(self) -> Generator[Item, None, None]:
        n_rows = 0
        for data in self._tables:
            try:
                table, names = self._convert_table(data)
            except CellError as error:
                row = None if error.row is None else n_rows + error.row
                raise CellError(error.problem, row) from None
            if isinstance(self._tables, Iterator):
                table = pa.table(list(map(_copy_if_shared, table.columns)), table.schema.names)
            for rows in table.to_batches(FULL_ROWS) or [_empty_batch(table.schema)]:
                locator = ConsecutiveLocator(_TABLE, "row", n_rows)
                yield Batch(_TABLE, rows, locator, file_columns=names)
                n_rows += rows.num_rows

    def _convert_table(self, data: Any) -> tuple[pa.Table, list[str]]:
        """The columns to read, and all the names. An unused column may be left as nulls."""
        request = self.columns
        columns = named_columns(data, [*request.required, *index_names(data)])
        all_names = [name for name, _ in columns]
        ignored = matching_names(all_names, request.ignored)
        used = [name for name in request.used_columns(all_names) if name not in ignored]
        table = as_table(data, used)
        cells_by_name = dict(columns)
        for position, name in enumerate(request.columns_to_read(all_names)):
            if name in used:
                continue
            with_column = table.add_column(position, name, pa.nulls(table.num_rows))
            if request.is_report:
                with suppress(ValueError, TypeError):  # it may hold anything
                    cells = as_array(cells_by_name[name], name)
                    with_column = table.add_column(position, name, cells)
            table = with_column
        return table, all_names


class _SparseCheck:
    """What only a whole pass shows of rows that name their own columns.

    `unseen` are the required columns that no row has had so far. For a partition, those and the
    offset were settled by `partition_reader`.
    """

    def __init__(self, request: ColumnRequest, is_partition: bool) -> None:
        self.unseen = [] if is_partition else list(request.required)
        self._request = request
        self._offsets = {None, *request.required, *request.ignored}
        # A new model takes the offset that its first rows have. Any other would be dropped.
        self._takes_offset = not (request.only or is_partition)
        self._keys: set[str] = set()
        self._n_rows = 0
        self._n_values = 0

    def add(self, batch: Batch | None) -> None:
        """None stands for a batch with fixed columns, which has all that are required."""
        if batch is None:
            self.unseen = []
            return
        self._check_offset(batch)
        names = batch.table.schema.names
        self.unseen = missing_names(self.unseen, names)
        self._keys.update(names)
        if len(self._keys) > MAX_COLUMNS:
            raise too_many_keys_error(batch.file)
        if not self._request.only:
            self._check_density(batch)

    def _check_offset(self, batch: Batch) -> None:
        if self._takes_offset:
            self._offsets.add(batch.offset)
            self._takes_offset = False
        if batch.offset not in self._offsets:
            raise ValueError(
                f"{batch.locate(0)}: here or soon after, a row has a {batch.offset}, but the "
                f"first rows of training had none; train with `offset=` as {batch.offset}"
            )

    def _check_density(self, batch: Batch) -> None:
        self._n_rows += batch.table.num_rows
        self._n_values += sum(map(count_values, batch.table.columns))
        n_cells = self._n_rows * len(self._keys)
        if n_cells > max(_FREE_CELLS, _MAX_CELLS_PER_VALUE * self._n_values):
            raise ValueError(
                f"{batch.file}: the rows have {len(self._keys):,} different keys, and each row has "
                f"fewer than the limit of 1 in {_MAX_CELLS_PER_VALUE} of them; write rare keys as "
                "the items of one list, or as LIBSVM text"
            )


def partition_reader(reader: Reader, n: int, whole_below: int = 0) -> list[Reader]:
    """At most `n` readers of about equal size that together hold every row once, in order.

    They can be pickled, and read any number of times; reading fails if a file has changed.
    A file of fewer than `whole_below` bytes is never cut.
    """
    if reader._ranges is None or not all(
        file.path != STDIN and os.path.isfile(file.path) for file in reader._ranges
    ):
        raise ValueError(
            "workers cannot read a table, a pipe or the standard input: "
            "give files that they can open"
        )
    request = _settle_request(reader)
    total = sum(file.file_size() for file in reader._ranges)
    partitions: dict[int, list[FileRange]] = {}
    done = 0
    for file in reader._ranges:
        file = replace(file, path=os.path.abspath(file.path), version=file_version(file.path))
        size = file.file_size()
        is_large = n > 1 and size >= whole_below and 4 * n * size > total
        inner = _find_boundaries(reader, file) if is_large else []
        for start, stop in zip([FILE_START, *inner], [*inner, None], strict=True):
            # The rows between two boundaries go to the partition in which their middle falls.
            middle = done + (start.byte + (size if stop is None else stop.byte)) // 2
            ranges = partitions.setdefault(n * middle // (total + 1), [])
            if ranges and ranges[-1].stop == start:
                start = ranges.pop().start
            ranges.append(replace(file, start=start, stop=stop))
        done += size
    return [
        Reader(ranges, request, reader.requested_format, reader.encoding, n_jobs=1)
        for ranges in partitions.values()
    ]


def _settle_request(reader: Reader) -> ColumnRequest:
    """The request for the partitions, none of which sees the first rows, or every row's keys."""
    request = reader.columns
    first = reader.sample(1, one_file=True)[0]
    unseen = list(request.required)
    with reader:
        for batch in reader.batches():  # which ends with an error if no row has one of them
            unseen = missing_names(unseen, batch.table.schema.names)
            if not unseen or not batch.sparse:
                break
    if first.offset is None or request.only:
        return request
    return replace(request, required=(*request.required, first.offset))


def _find_boundaries(reader: Reader, file: FileRange) -> list[Boundary]:
    """Text is skimmed from its start, since only that tells which line breaks are quoted."""
    with open_source(file, reader.encoding) as source:
        if not source.is_plain:
            return []
        format = reader._choose_format(source)
        if format.name == "parquet":
            return parquet.find_boundaries(source)
        deque(format.read(source, reader.columns), maxlen=0)
        return source.boundaries


def _classify_data(
    data: Any, request: ColumnRequest
) -> tuple[list[FileRange] | None, Iterable[Any]]:
    """The data as files and no tables, or as None and tables."""
    tables = stream_tables(data)
    if tables is not None:
        return None, tables
    if isinstance(data, Iterator):
        first = list(islice(data, 1))
        if not first:
            raise ValueError("no files or rows were given: the iterator is empty")
        if is_table(first[0]):
            return None, chain(first, data)
        data = [*first, *data]
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        files = list_files(items)
        return list(map(FileRange, files, partition_columns(files, request))), ()
    if all(isinstance(item, FileRange) for item in items):
        return list(items), ()
    return None, items if are_tables(items) else [data]


def _parse(item: Batch | ParseTask) -> Batch:
    return item if isinstance(item, Batch) else item()


def _copy_if_shared(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Arrow shares NumPy's memory, which a generator may fill again while its rows still wait."""
    is_shared = pa.types.is_primitive(column.type) and len(column) > 0
    return pa.concat_arrays(column.chunks) if is_shared else column


def _empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)


def _add_folder_columns(task: ParseTask, cells: Mapping[str, str | None]) -> Batch:
    """Parse a batch, and add its folders' cells as text, unless the file has such a column."""
    batch = task()
    table, copies = batch.table, batch.copies
    for name, cell in cells.items():
        if batch.matrix is None and not matches_any(name, batch.file_columns):
            # A sparse format may have filled in nulls for a column that its rows lack.
            table = table.drop_columns(matching_names(table.schema.names, [name]))
            table = table.append_column(name, _repeat_text(cell, len(table)))
            if copies is not None:
                copies = copies.drop_columns(matching_names(copies.schema.names, [name]))
    return replace(batch, table=table, copies=copies)


def _repeat_text(cell: str | None, n: int) -> pa.Array:
    if cell is None:
        return pa.nulls(n, pa.string())
    text = os.fsencode(cell)  # `pa.scalar` would import pandas
    offsets = np.arange(n + 1, dtype=np.int32) * len(text)
    return pa.StringArray.from_buffers(n, pa.py_buffer(offsets), pa.py_buffer(text * n))


def on_terminal(verbose: bool) -> bool:
    """Whether to draw progress bars."""
    return verbose and sys.stderr is not None and sys.stderr.isatty()


class _ProgressBar:
    """Bytes read. A run of under a second draws nothing."""

    def __init__(self, files: list[FileRange], verbose: bool) -> None:
        self._bar = None
        self._done = 0
        if on_terminal(verbose):
            from tqdm import tqdm

            total = sum(file.file_size() for file in files)
            self._bar = tqdm(
                desc="reading", total=total, unit="B", unit_scale=True, leave=False, delay=1
            )

    def update(self, source: Source) -> None:
        if self._bar is not None:
            self._bar.update(self._done + source.position() - self._bar.n)

    def finish_file(self, file: FileRange) -> None:
        if self._bar is not None:
            self._done += file.file_size()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
