"""Arrow arrays as the kernels read them, and the cells that they cannot read."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._io.cells import TICKS_A_SECOND, CellError, simpler
from .._kernels.hashing import read_values
from .recipe import SPELLINGS, Column


class Kind(IntEnum):
    """The kinds of value in `_kernels/cell_value.pxd`."""

    MISSING = 0
    TEXT = 1
    INTEGER = 2
    NEGATIVE = 3
    LONG_INTEGER = 4
    FRACTION = 5
    INSTANT = 6
    ROUNDED = 10
    UNREADABLE = 11
    AMBIGUOUS = 12


# The layouts in `_kernels/arrow_cells.pxd`, by the id of Arrow's type.
_STRING, _LARGE_STRING, _STRING_VIEW, _INT64, _UINT64, _FLOAT32, _FLOAT64, _TIMESTAMP = range(8)
_LAYOUTS = {
    pa.string().id: _STRING,
    pa.binary().id: _STRING,
    pa.large_string().id: _LARGE_STRING,
    pa.large_binary().id: _LARGE_STRING,
    pa.string_view().id: _STRING_VIEW,
    pa.binary_view().id: _STRING_VIEW,
    pa.int64().id: _INT64,
    pa.uint64().id: _UINT64,
    pa.float32().id: _FLOAT32,
    pa.float64().id: _FLOAT64,
    pa.timestamp("s").id: _TIMESTAMP,
}


def cell_error(column: Column, kind: int, cell: Any, row: int | None = None) -> CellError:
    shown = f"column {column.name!r} holds {cell!r:.60}"
    if kind == Kind.AMBIGUOUS:
        first, second = (f"{column.role}:{s}" for s in SPELLINGS[column.role][1:])
        problem = f"{shown}, which can be read two ways; train with its role as {first} or {second}"
    elif column.role == "count":
        problem = (
            f"{shown}, which is not a count; write it as a whole number in plain digits, or train "
            "with it as a number or a category"
        )
    elif column.role == "time":
        problem = (
            f"{shown}, which is not a time; write it as 2019-11-24 13:05 or as Unix time, or train "
            "with it as a category"
        )
    elif column.role == "number":
        problem = f"{shown}, which is not a {column.role}; mend it, or train with it as a category"
    elif kind == Kind.ROUNDED:
        problem = (
            f"{shown}, a float that cannot be an exact id; read the column as text (in pandas, "
            "dtype=str), or train with it as a number"
        )
    else:
        problem = f"{shown}, which is not text, a number or a time"
    return CellError(problem, row)


def shown_cell(array: pa.Array, row: int) -> Any:
    """A cell for people to read, whether or not its text is valid UTF-8."""
    cell = array[row]
    if cell.is_valid and pa.types.is_dictionary(cell.type):
        cell = cell.value
    if cell.is_valid and hasattr(cell, "as_buffer"):
        return cell.as_buffer().to_pybytes().decode(errors="backslashreplace")
    return cell.cast(pa.string()).as_py() if pa.types.is_temporal(cell.type) else cell.as_py()


def bad_cell(array: pa.Array, row: int) -> Any:
    """As `shown_cell`, for one that a kernel refused: Arrow would follow a bad offset."""
    try:
        array.validate(full=True)
    except pa.ArrowException:
        return "damaged data"
    return shown_cell(array, row)


def _aligned(array: pa.Array) -> pa.Array:
    """An array that was unpickled in place may start at any byte. Concatenating copies it."""
    return pa.concat_arrays([array]) if _address(array.buffers()[1]) % 8 else array


def source(array: pa.Array, name: str, keep: list[Any]) -> list[int]:
    """The kernels' `Source` for an array. Its addresses hold while `keep` lives."""
    array.validate()
    codes = 0
    while array.type.id not in _LAYOUTS:
        if pa.types.is_dictionary(array.type) and not codes:
            indices = _aligned(array.indices.cast(pa.int64()).fill_null(-1))
            keep.append(indices)
            codes = _address(indices.buffers()[1]) + 8 * indices.offset
            array = array.dictionary
        else:
            array = simpler(array, name)
    array = _aligned(array)
    keep.append(array)

    layout = _LAYOUTS[array.type.id]
    validity, items, *texts = array.buffers()
    text = extent = 0
    if layout == _STRING_VIEW:
        buffers = np.array([(_address(b), b.size if b else 0) for b in texts], np.int64)
        keep.append(buffers)
        text, extent = buffers.ctypes.data, len(texts)
    elif layout == _TIMESTAMP:
        extent = TICKS_A_SECOND[array.type.unit]
    elif texts and texts[0] is not None:
        text, extent = texts[0].address, texts[0].size
    nulls = _address(validity) if array.null_count else 0
    return [layout, array.offset, len(array), nulls, _address(items), text, extent, codes]


@dataclass(frozen=True)
class Values:
    """What the cells of a column mean. They end with the first that cannot be read, if any."""

    kinds: NDArray[np.uint8]
    words: NDArray[np.uint64]
    numbers: NDArray[np.float64]

    @property
    def is_number(self) -> NDArray[np.bool_]:
        kinds = self.kinds
        return (kinds > Kind.TEXT) & (kinds != Kind.INSTANT) & (kinds < Kind.UNREADABLE)

    @property
    def readable(self) -> bool:
        return not len(self.kinds) or bool(self.kinds[-1] < Kind.UNREADABLE)


def values_of(array: pa.Array, column: Column) -> Values:
    keep: list[Any] = []
    cells = np.array(source(array, column.name, keep), np.int64)
    n = len(array)
    kinds, words, numbers = np.empty(n, np.uint8), np.empty(n, np.uint64), np.empty(n)
    end = read_values(cells, column.rule, kinds, words, numbers) + 1
    return Values(kinds[:end], words[:end], numbers[:end])


def finite_numbers(cells: pa.ChunkedArray, name: str) -> NDArray[np.float64]:
    """A column in which every cell must be a number."""
    array = cells.combine_chunks()
    values = values_of(array, Column(name, "number"))
    good = values.is_number & np.isfinite(values.numbers)
    if not good.all():
        row = int(good.argmin())
        cell = bad_cell(array, row)
        raise CellError(f"column {name!r} holds {cell!r:.60}, which is not a finite number", row)
    return values.numbers


def _address(buffer: pa.Buffer | None) -> int:
    return 0 if buffer is None else int(buffer.address)
