"""What a reader is asked for, the batches that it returns, and where their rows came from."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import Matrix
from .cells import expand_runs
from .names import (
    describe_missing,
    find_columns,
    find_matches,
    format_names,
    matching_names,
    missing_names,
    quoted_text,
)

# The label's column in formats that have no header.
LABEL = "label"

# Names a batch's row in a message, as in "day.csv, line 7". It holds no cells, and can be pickled.
Locator = Callable[[int], str]


@dataclass(frozen=True)
class ColumnRequest:
    """The columns that a caller will look for.

    Attributes
    ----------
    label, required
        These tell a header from a title above it. The label may be absent, as when predicting.
    optional
        Read if they are there.
    ignored
        These may hold anything.
    only
        Whether a reader may leave out the columns that are not named here.
    usual_format
        That of a model's training files, which is assumed for a file that has no header.
    copied
        The required columns that will go to `Batch.copy_columns`.
    every_row
        Whether a row of empty cells is a row even in a file that has the label's column.
    all_folders
        Whether a `key=value` folder that holds every file gives a column, though not asked for.
    is_report
        Whether there may be total lines. Any column may show them, so the unused ones are read too.
    """

    label: str | None = None
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    only: bool = False
    usual_format: str | None = None
    copied: tuple[str, ...] = ()
    every_row: bool = False
    all_folders: bool = False
    is_report: bool = False

    @property
    def expected(self) -> tuple[str, ...]:
        """The label and the required columns."""
        return self.required if self.label is None else (self.label, *self.required)

    def columns_to_read(self, names: Collection[str]) -> list[str]:
        return list(names) if self.is_report else self.used_columns(names)

    def used_columns(self, names: Collection[str]) -> list[str]:
        """Those of a file's columns that the caller uses: at least one, for the count of rows."""
        if not self.only:
            return list(names)
        return matching_names(names, (*self.expected, *self.optional)) or list(names)[:1]


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file, or several whole small files, of which `file` is the first.

    Attributes
    ----------
    table
        The columns that were read. Cells of delimited text are Arrow strings, as written. Get them
        with `select` or `column`, since a sparse batch may keep some run-end encoded.
    matrix
        The features of a format that numbers them. Then `table` has only the label.
    roles
        Those that the format or the stored types declare, by the file's names for its columns.
    file_columns
        All the file's columns, where `table` may have only some.
    sparse
        Whether each row names its columns, as in JSON. A column that the batch lacks is then
        missing in every row, and is no error.
    copies
        Cells as they were written, for the columns in which `table` has parsed them.
    weight, offset
        The columns that the format defines to be the rows' weights and offsets.
    """

    file: str
    table: pa.RecordBatch
    locate: Locator
    matrix: Matrix | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    file_columns: Sequence[str] = ()
    sparse: bool = False
    copies: pa.RecordBatch | None = None
    weight: str | None = None
    offset: str | None = None

    def require(self, names: Sequence[str]) -> list[int]:
        """The position in `table` of each column. One that is absent is an error."""
        present = self.table.schema.names
        try:
            return find_columns(names, present)
        except ValueError as error:
            missing = missing_names(names, present)
            columns = list(dict.fromkeys([*self.file_columns, *present]))
            others = sorted(set(columns) - set(names))
            problem = describe_missing(missing, others) if missing else error
            raise ValueError(
                f"{self.file}: {problem}; its columns are {format_names(columns)}"
            ) from None

    def select(self, names: Sequence[str]) -> pa.RecordBatch:
        """The named columns, under those names."""
        if not self.sparse or not names:
            return self.table.select(self.require(names)).rename_columns(list(names))
        matches = find_matches(names, self.table.schema.names)
        self.require([name for name, found in zip(names, matches, strict=True) if len(found) > 1])
        absent = pa.nulls(self.table.num_rows)
        columns = [self._cells(found[0]) if found else absent for found in matches]
        return pa.RecordBatch.from_arrays(columns, list(names))

    def column(self, name: str) -> pa.Array:
        position = self.table.schema.get_field_index(name)
        return self._cells(position) if position >= 0 else self.select([name]).column(0)

    def _cells(self, position: int) -> pa.Array:
        cells = self.table.column(position)
        if self.sparse and pa.types.is_run_end_encoded(cells.type):
            return expand_runs(cells)
        return cells

    def copy_columns(self, names: Sequence[str]) -> list[pa.Array]:
        """The request's `copied` columns, for `write_batches` to write as they were read."""
        copies = [] if self.copies is None else self.copies.schema.names
        parsed = self.select(names).columns
        return [
            self.copies.column(name) if self.copies is not None and name in copies else cells
            for name, cells in zip(names, parsed, strict=True)
        ]

    def file_starts(self) -> Sequence[int]:
        """The first row of each file that was joined into this batch."""
        if not isinstance(self.locate, JoinedLocator):
            return [0]
        files = [getattr(locator, "file", None) for locator in self.locate.locators]
        starts = self.locate.starts
        return [start for k, start in enumerate(starts) if k == 0 or files[k] != files[k - 1]]

    def cell_location(self, row: int, column: str) -> str:
        return f"{self.locate(row)}, column {quoted_text(column)}"

    def cell_error(self, row: int, column: str, problem: str) -> ValueError:
        return ValueError(f"{self.cell_location(row, column)}: {problem}")


# The costly part of reading a batch, which any thread may run.
ParseTask = Callable[[], Batch]


@dataclass(frozen=True, slots=True)
class ConsecutiveLocator:
    """Rows that are numbered one after another, as a file's lines or as a table's rows."""

    file: str
    unit: str
    first: int

    def __call__(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.first + row}"


@dataclass(frozen=True, slots=True)
class SpacedLocator:
    """Rows with other lines among them: from row `starts[k]` on, `gaps[k]` more lines precede."""

    file: str
    first_line: int
    starts: NDArray[np.int32]
    gaps: NDArray[np.int32]

    def __call__(self, row: int) -> str:
        gap = int(self.gaps[self.starts.searchsorted(row, "right") - 1])
        return f"{self.file}, line {self.first_line + row + gap}"


@dataclass(frozen=True, slots=True)
class JoinedLocator:
    """The rows of several batches, end to end. Batch k's begin at `starts[k]`."""

    starts: Sequence[int]
    locators: Sequence[Locator]

    def __call__(self, row: int) -> str:
        k = bisect_right(self.starts, row) - 1
        return self.locators[k](row - self.starts[k])


def join_locators(batches: Sequence[Batch]) -> JoinedLocator:
    starts = accumulate((batch.table.num_rows for batch in batches[:-1]), initial=0)
    return JoinedLocator(list(starts), [batch.locate for batch in batches])
