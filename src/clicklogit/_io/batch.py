"""What every reader is asked, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa

from .._glm import Matrix
from .names import find_columns, matches_any
from .places import Locator
from .text import quoted_text

# The label's column in formats that have no header.
LABEL = "label"
MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class ColumnRequest:
    """The columns that a caller will look for.

    The `label` and the `required` ones tell a header from a title above it. With `only`, a reader
    may leave out all but those and the `optional` ones. `ignored` columns may hold anything.
    `usual_format`, that of a model's training files, settles a file that has no header.
    """

    label: str | None = None
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    only: bool = False
    usual_format: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    """How to read files.

    `format` is None to tell it from the content; `usual`, the format that a model was trained on,
    settles a file with no header. `label` and `columns` are the names that the caller will look
    for: they tell a header from a title above it. With `project`, a reader may leave out the rest.

    A log fills in the last two. `given` are the columns that a file's folders supply, and `keys`
    are those of the first file of JSON lines.
    """

    format: str | None = None
    encoding: str = "utf-8"
    label: str | None = None
    columns: tuple[str, ...] = ()
    project: bool = False
    usual: str | None = None
    optional: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()

    @property
    def sought(self) -> tuple[str, ...]:
        return self.columns if self.label is None else (self.label, *self.columns)

    def kept(self, names: Sequence[str]) -> list[str]:
        """Those of a file's columns that must be read."""
        if self.project:
            every = [*names, *(name for name in self.given if not matches_any(name, names))]
            with suppress(ValueError):  # `Batch.select` reports a missing one
                found = {every[k] for k in find_columns(self.columns, every)} | {
                    self.label_in(names)
                }
                found |= {name for name in names if matches_any(name, self.optional, names)}
                # With no column, a batch would have no rows.
                return [name for name in names if name in found] or list(names[:1])
        return list(names)

    def label_in(self, names: Sequence[str]) -> str | None:
        """The file's own spelling of the label's column, if it has one."""
        with suppress(ValueError):
            return None if self.label is None else names[find_columns([self.label], names)[0]]
        return None


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file, or of several small ones, of which `file` is the first.

    Cells of text files are Arrow strings, as written. A format that numbers its own features gives
    them in `matrix`, and only the label in `table`. `place` names a row for a message, such as
    "day.csv, line 7", and may be kept: it holds none of the cells. `roles` are those that the
    format or the stored types declare for some columns, by the file's own names.
    """

    file: str
    table: pa.RecordBatch
    locate: Locator
    matrix: Matrix | None = None
    roles: Mapping[str, str] = field(default_factory=dict)

    def select(self, names: Sequence[str]) -> pa.RecordBatch:
        """The named columns, under those names."""
        try:
            found = find_columns(names, self.table.schema.names)
        except ValueError as error:
            present = format_names(self.table.schema.names)
            raise ValueError(f"{self.file}: {error}; its columns are {present}") from None
        return self.table.select(found).rename_columns(list(names))

    def column(self, name: str) -> pa.Array:
        return self.select([name]).column(0)

    def cell_place(self, row: int, column: str) -> str:
        return f"{self.locate(row)}, column {quoted_text(column)}"

    def fault(self, row: int, column: str, problem: str) -> ValueError:
        return ValueError(f"{self.cell_place(row, column)}: {problem}")


# The costly part of reading a batch, left for any thread to do.
Piece = Callable[[], Batch]


def check_distinct(names: Sequence[str], place: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{place}: two columns are named {quoted_text(name)}")
        seen.add(name)


def format_names(names: Sequence[str | int], limit: int = 12) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(quoted_text(str(name)) for name in names[:limit]) + more
