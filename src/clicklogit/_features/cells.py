"""Arrow arrays as the kernels read them: what their cells mean, and their errors."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import Floats, Ints
from .._io import (
    TICKS_PER_SECOND,
    CellError,
    Locator,
    from_bytes,
    from_numpy,
    is_list,
    simplify_type,
)
from .._kernels.cells import Kind, Layout, may_need_normalizing, read_values
from .schema import COMMA_FORMATS, DATE_ORDERS, Column
from .text import as_text, rewrite_cell

_LAYOUTS = {
    pa.string().id: Layout.STRING,
    pa.binary().id: Layout.STRING,
    pa.large_string().id: Layout.LARGE_STRING,
    pa.large_binary().id: Layout.LARGE_STRING,
    pa.string_view().id: Layout.STRING_VIEW,
    pa.binary_view().id: Layout.STRING_VIEW,
    pa.int64().id: Layout.INT64,
    pa.uint64().id: Layout.UINT64,
    pa.float32().id: Layout.FLOAT32,
    pa.float64().id: Layout.FLOAT64,
    pa.timestamp("s").id: Layout.TIMESTAMP,
}
_TEXT_LAYOUTS = (Layout.STRING, Layout.LARGE_STRING, Layout.STRING_VIEW)
_MAX_WARNINGS = 10
_MIN_UNREADABLE_CELLS = 10  # fewer may be strays, even if they are all that a request has


def as_array(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def cells_at(array: pa.Array, positions: Ints) -> pa.Array:
    """Some cells, in memory of their own."""
    if isinstance(array.type, pa.BaseExtensionType) or pa.types.is_run_end_encoded(array.type):
        return cells_at(simplify_type(array, ""), positions)
    if not pa.types.is_dictionary(array.type):
        return _without_views(array).take(from_numpy(np.ascontiguousarray(positions)))
    import pyarrow.compute as pc

    indices = cells_at(array.indices, positions).cast(pa.int64())
    return _without_views(array.dictionary).take(pc.if_else(pc.less(indices, 0), None, indices))


def _without_views(array: pa.Array) -> pa.Array:
    is_view = _LAYOUTS.get(array.type.id) == Layout.STRING_VIEW
    return array.cast(pa.large_binary()) if is_view else array


def show_cell(array: pa.Array, row: int) -> Any:
    """A cell for people to read, whether or not its text is valid UTF-8."""
    cell = array[row]
    if cell.is_valid and pa.types.is_dictionary(cell.type):
        cell = cell.value
    if cell.is_valid and hasattr(cell, "as_buffer"):
        return cell.as_buffer().to_pybytes().decode(errors="backslashreplace")
    return cell.cast(pa.string()).as_py() if pa.types.is_temporal(cell.type) else cell.as_py()


def show_cells(array: pa.Array) -> list[Any]:
    """`show_cell` of each."""
    if holds_text(array) and not array.null_count:
        texts = array.cast(pa.large_binary()).to_pylist()
        return [text.decode(errors="backslashreplace") for text in texts]
    return [show_cell(array, row) for row in range(len(array))]


def bad_cell(array: pa.Array, row: int) -> Any:
    """As `show_cell`, for one that a kernel refused: Arrow would follow a bad offset."""
    try:
        array.validate(full=True)
    except pa.ArrowException:
        return "damaged data"
    return show_cell(array, row)


def kernel_source(array: pa.Array, column: Column, alive: list[Any]) -> NDArray[np.int64]:
    """The kernels' `Source` for an array. Its addresses hold while the list `alive` does."""
    array.validate()
    codes = 0
    while array.type.id not in _LAYOUTS:
        if pa.types.is_dictionary(array.type) and not codes:
            indices = _align(array.indices.cast(pa.int64()).fill_null(-1))
            alive.append(indices)
            codes = _address(indices.buffers()[1]) + 8 * indices.offset
            array = array.dictionary
        elif is_list(array.type):
            raise CellError(
                f"column {column.name!r} holds lists, where single values are expected; train with "
                "its role as list"
            )
        elif pa.types.is_decimal(array.type) and column.format == "decimal-comma":
            array = array.cast(pa.float64())  # as text, its point would separate thousands
        elif pa.types.is_duration(array.type) and column.unit == "days":
            import pyarrow.compute as pc

            array = pc.divide(simplify_type(array, column.name).cast(pa.float64()), 86_400)
        else:
            array = simplify_type(array, column.name)
    source = _describe_buffers(array, codes, alive)
    if holds_text(array) and (column.needs_rewriting or may_need_normalizing(source)):
        source = _describe_buffers(rewrite_texts(array, column), codes, alive)
    return source


def holds_text(array: pa.Array) -> bool:
    return _LAYOUTS.get(array.type.id) in _TEXT_LAYOUTS


def _describe_buffers(array: pa.Array, codes: int, alive: list[Any]) -> NDArray[np.int64]:
    array = _align(array)
    alive.append(array)
    layout = _LAYOUTS[array.type.id]
    validity, items, *texts = array.buffers()
    text = extent = 0
    if layout == Layout.STRING_VIEW:
        buffers = np.array([(_address(b), b.size if b else 0) for b in texts], np.int64)
        alive.append(buffers)
        text, extent = buffers.ctypes.data, len(texts)
    elif layout == Layout.TIMESTAMP:
        extent = TICKS_PER_SECOND[array.type.unit]
    elif texts and texts[0] is not None:
        text, extent = texts[0].address, texts[0].size
    nulls = _address(validity) if array.null_count else 0
    fields = [layout, array.offset, len(array), nulls, _address(items), text, extent, codes]
    return np.array(fields, np.int64)


def _align(array: pa.Array) -> pa.Array:
    """An array that was unpickled in place may start at any byte. Concatenating copies it."""
    return pa.concat_arrays([array]) if _address(array.buffers()[1]) % 8 else array


def _address(buffer: pa.Buffer | None) -> int:
    return 0 if buffer is None else int(buffer.address)


def rewrite_texts(array: pa.Array, column: Column) -> pa.Array:
    """Apply `rewrite_cell` to each distinct text. A damaged array is left for the kernel."""
    try:
        binary = array.cast(pa.large_binary())
        binary.validate(full=True)
    except pa.ArrowException:
        return array
    encoded = binary.dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    rewritten = [rewrite_cell(column, text) for text in texts]
    return array if rewritten == texts else from_bytes(rewritten).take(encoded.indices)


@dataclass(frozen=True)
class Values:
    """What some cells mean: a `Kind`, a word that tells it from others of its kind, a number."""

    kinds: NDArray[np.uint8]
    words: NDArray[np.uint64]
    numbers: Floats

    @property
    def is_number(self) -> NDArray[np.bool_]:
        kinds = self.kinds
        return (kinds > Kind.TEXT) & (kinds != Kind.INSTANT) & (kinds < Kind.UNREADABLE)

    def count(self, kind: int) -> int:
        return int(np.count_nonzero(self.kinds == kind))


def parse_cells(column: Column, *arrays: pa.Array) -> Values:
    """The values of the arrays' cells, end to end."""
    n_cells = sum(map(len, arrays))
    kinds = np.empty(n_cells, np.uint8)
    words = np.empty(n_cells, np.uint64)
    numbers = np.empty(n_cells)
    start = 0
    for array in arrays:
        alive: list[Any] = []
        source = kernel_source(array, column, alive)
        span = slice(start, start + len(array))
        read_values(source, column.rule(), kinds[span], words[span], numbers[span])
        start = span.stop
    return Values(kinds, words, numbers)


def read_numbers(column: Column, cells: pa.Array | pa.ChunkedArray) -> Floats:
    """Cells as numbers, with NaN for a missing one. Any other cell is an error."""
    array = as_array(cells)
    values = parse_cells(column, array)
    is_number = values.is_number
    is_bad = ~is_number & (values.kinds != Kind.MISSING)
    if is_bad.any():
        row = int(is_bad.argmax())
        cell = bad_cell(array, row)
        if values.kinds[row] == Kind.AMBIGUOUS:
            raise cell_error(column, Kind.AMBIGUOUS, cell, row)
        raise CellError(f"column {column.name!r} holds {cell!r:.60}, which is not a number", row)
    return np.where(is_number, values.numbers, np.nan)


def item_column(column: Column) -> Column:
    """How each single value of a column is parsed, once it is there."""
    if column.is_derived:
        return replace(column, measure="", inputs=())
    return replace(column, role="category") if column.is_list else column


# Cells that are refused, and unparseable ones, which only count as missing numbers or times.


def cell_error(column: Column, kind: int, cell: Any, row: int | None = None) -> CellError:
    """The error for a cell of a `Kind` that the kernels refuse."""
    if kind == Kind.AMBIGUOUS:
        role = column.role
        if role == "open":
            role = "number" if "," in as_text(cell) else "time"
        first, second = DATE_ORDERS if role == "time" else COMMA_FORMATS
        problem = (
            f"which can be read two ways; train with its role as {role}:{first} or {role}:{second}"
        )
    elif kind == Kind.ROUNDED:
        problem = (
            "a rounded number that cannot be an exact id; read the column as text from its source "
            "(in pandas, dtype=str), or train with its role as number"
        )
    else:
        problem = "which is not text, a number or a time"
    return CellError(f"column {column.name!r} holds {cell!r:.60}, {problem}", row)


@contextmanager
def locate_errors(file: str, locate: Locator) -> Iterator[None]:
    """Give the file and the line of a refused cell."""
    try:
        yield
    except CellError as error:
        location = file if error.row is None else locate(error.row)
        raise ValueError(f"{location}: {error.problem}") from None


@dataclass(frozen=True)
class Unparseable:
    """How many cells of a column of numbers, or of times, are something else; and the first."""

    column: Column
    count: int
    cell: Any
    row: int
    n_missing: int = 0  # in the same rows
    locate: Locator = "row {}".format

    def is_whole_column(self, n_rows: int) -> bool:
        """Whether nearly all the cells that are not missing are such.

        Where training often met words, such as `V57`, only digits in a new format count.
        """
        if self.column.has_words and not re.match(r"\W*\d", as_text(self.cell)):
            return False
        return self.count >= _MIN_UNREADABLE_CELLS and self.count > 0.9 * (n_rows - self.n_missing)

    def __str__(self) -> str:
        cells = "1 cell that is" if self.count == 1 else f"{self.count:,} cells that are"
        first = f"the first is {self.cell!r:.60} in {self.locate(self.row)}"
        return f"{describe_unparseable(self.column, cells)}; {first}"


def describe_unparseable(column: Column, cells: str) -> str:
    noun = "time" if column.role == "time" else "number"
    return f"column {column.name!r} has {cells} not read as a {noun}"


class UnparseableCells:
    """The unparseable cells of consecutive batches."""

    def __init__(self, found: Iterable[Unparseable] = ()) -> None:
        self._by_name: dict[str, Unparseable] = {}
        self.add(found)

    def add(self, found: Iterable[Unparseable]) -> None:
        for new in found:
            old = self._by_name.setdefault(new.column.name, new)
            if old is not new:
                self._by_name[new.column.name] = replace(
                    old, count=old.count + new.count, n_missing=old.n_missing + new.n_missing
                )

    def report(self, n_rows: int) -> None:
        """For rows that were scored: refuse a column that can no longer be read, or else warn."""
        for cells in self._by_name.values():
            if cells.is_whole_column(n_rows):
                raise ValueError(
                    f"{cells}. That is nearly all of them; write the column as it was in training, "
                    "or train again"
                )
        self.warn(stacklevel=4)

    def warn(self, stacklevel: int = 3) -> None:
        found = list(self._by_name.values())
        for cells in found[:_MAX_WARNINGS]:
            warnings.warn(str(cells), stacklevel=stacklevel)
        if others := found[_MAX_WARNINGS:]:
            count = sum(cells.count for cells in others)
            message = f"{len(others):,} more columns have {count:,} such cells"
            warnings.warn(message, stacklevel=stacklevel)
