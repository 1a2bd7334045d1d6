"""Arrow arrays as the kernels read them, and what their cells mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._io import TICKS_A_SECOND, CellError, is_list, simpler
from .._kernels.cells import Kind, Layout, may_decompose, read_values
from .columns import Column
from .words import normalize_nfc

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


def from_numpy(items: NDArray[Any]) -> pa.Array:
    """As `pa.array`, which would import pandas."""
    kind = pa.from_numpy_dtype(items.dtype)
    return pa.Array.from_buffers(kind, len(items), [None, pa.py_buffer(items)])


def show_cell(array: pa.Array, row: int) -> Any:
    """A cell for people to read, whether or not its text is valid UTF-8."""
    cell = array[row]
    if cell.is_valid and pa.types.is_dictionary(cell.type):
        cell = cell.value
    if cell.is_valid and hasattr(cell, "as_buffer"):
        return cell.as_buffer().to_pybytes().decode(errors="backslashreplace")
    return cell.cast(pa.string()).as_py() if pa.types.is_temporal(cell.type) else cell.as_py()


def bad_cell(array: pa.Array, row: int) -> Any:
    """As `show_cell`, for one that a kernel refused: Arrow would follow a bad offset."""
    try:
        array.validate(full=True)
    except pa.ArrowException:
        return "damaged data"
    return show_cell(array, row)


def _aligned(array: pa.Array) -> pa.Array:
    """An array that was unpickled in place may start at any byte. Concatenating copies it."""
    return pa.concat_arrays([array]) if _address(array.buffers()[1]) % 8 else array


def source(array: pa.Array, name: str, keep: list[Any], nfc: bool = True) -> NDArray[np.int64]:
    """The kernels' `Source` for an array. Its addresses hold while `keep` lives."""
    array.validate()
    codes = 0
    while array.type.id not in _LAYOUTS:
        if pa.types.is_dictionary(array.type) and not codes:
            indices = _aligned(array.indices.cast(pa.int64()).fill_null(-1))
            keep.append(indices)
            codes = _address(indices.buffers()[1]) + 8 * indices.offset
            array = array.dictionary
        elif is_list(array.type):
            raise CellError(f"column {name!r} holds lists, where single values are expected")
        else:
            array = simpler(array, name)
    array = _aligned(array)
    keep.append(array)

    layout = _LAYOUTS[array.type.id]
    validity, items, *texts = array.buffers()
    text = extent = 0
    if layout == Layout.STRING_VIEW:
        buffers = np.array([(_address(b), b.size if b else 0) for b in texts], np.int64)
        keep.append(buffers)
        text, extent = buffers.ctypes.data, len(texts)
    elif layout == Layout.TIMESTAMP:
        extent = TICKS_A_SECOND[array.type.unit]
    elif texts and texts[0] is not None:
        text, extent = texts[0].address, texts[0].size
    nulls = _address(validity) if array.null_count else 0
    fields = [layout, array.offset, len(array), nulls, _address(items), text, extent, codes]
    found = np.array(fields, np.int64)
    if nfc and may_decompose(found) and (changed := _composed(array)) is not None:
        found[:-1] = source(changed, name, keep, nfc=False)[:-1]
    return found


def _composed(array: pa.Array) -> pa.Array | None:
    """The texts in Unicode's composed form, or None if they are in it already, or damaged."""
    try:
        binary = array.cast(pa.large_binary())
        binary.validate(full=True)
    except pa.ArrowException:
        return None
    coded = binary.dictionary_encode()
    texts = coded.dictionary.to_pylist()
    changed = list(map(normalize_nfc, texts))
    return None if changed == texts else pa.array(changed, pa.large_binary()).take(coded.indices)


@dataclass(frozen=True)
class Values:
    """What some cells mean: a `Kind`, a word that tells it from others of its kind, a number."""

    kinds: NDArray[np.uint8]
    words: NDArray[np.uint64]
    numbers: NDArray[np.float64]

    @property
    def is_number(self) -> NDArray[np.bool_]:
        kinds = self.kinds
        return (kinds > Kind.TEXT) & (kinds != Kind.INSTANT) & (kinds < Kind.UNREADABLE)

    def count(self, kind: int) -> int:
        return int(np.count_nonzero(self.kinds == kind))


def parse_cells(column: Column, *arrays: pa.Array) -> Values:
    """The values of the arrays' cells, end to end."""
    n, done = sum(map(len, arrays)), 0
    found: list[Any] = [np.empty(n, np.uint8), np.empty(n, np.uint64), np.empty(n)]
    for array in arrays:
        keep: list[Any] = []
        kinds, words, numbers = (each[done : done + len(array)] for each in found)
        read_values(source(array, column.name, keep), column.rule(), kinds, words, numbers)
        done += len(array)
    return Values(*found)


def finite_numbers(cells: pa.ChunkedArray, name: str) -> NDArray[np.float64]:
    """A column in which every cell must be a number."""
    array = cells.combine_chunks()
    values = parse_cells(Column(name, "number"), array)
    good = values.is_number & np.isfinite(values.numbers)
    if not good.all():
        row = int(good.argmin())
        cell = bad_cell(array, row)
        raise CellError(f"column {name!r} holds {cell!r:.60}, which is not a finite number", row)
    return values.numbers


def _address(buffer: pa.Buffer | None) -> int:
    return 0 if buffer is None else int(buffer.address)
