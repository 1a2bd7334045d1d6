"""Arrow's many types as the few that the kernels read."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PLAIN_LISTS = (pa.list_(pa.null()).id, pa.large_list(pa.null()).id)
_OTHER_LISTS = (pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
# Extension types that mean what their storage does. Of any other, the storage may be a mere code.
_AS_STORED = ("arrow.json", "arrow.fixed_shape_tensor")
_KNOWN_EXTENSIONS = (*_AS_STORED, "arrow.uuid", "arrow.bool8")

# A cell of JSON as text, and whether it was a string there, so that it can be written back.
JSON_CELL = pa.struct([("json_text", pa.string()), ("is_json_string", pa.bool_())])


class CellError(ValueError):
    """A cell that does not suit its column's role. `row` counts from 0 within the batch."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        super().__init__(problem, row)
        self.problem, self.row = problem, row

    def __str__(self) -> str:
        return self.problem if self.row is None else f"row {self.row}: {self.problem}"


def is_list(kind: pa.DataType) -> bool:
    return kind.id in _PLAIN_LISTS or isinstance(kind, _OTHER_LISTS)


def check_flat(kind: pa.DataType, name: str) -> None:
    """Refuse a column whose cells are neither single values nor lists of them."""
    cell = _value_type(kind)
    value = _value_type(cell.value_type) if is_list(cell) else cell
    if pa.types.is_nested(value) or isinstance(value, pa.BaseExtensionType):
        raise _unsupported_type_error(kind, name)


def _value_type(kind: pa.DataType) -> pa.DataType:
    if getattr(kind, "extension_name", None) in _KNOWN_EXTENSIONS:
        return _value_type(kind.storage_type)
    encoded = pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind)
    return _value_type(kind.value_type) if encoded else kind


def _unsupported_type_error(kind: pa.DataType, name: str) -> ValueError:
    return ValueError(
        f"column {name!r} holds {kind}, not one value (text, a number or a time) or one list of "
        "values a cell; leave it out with `ignore=`, or convert it"
    )


def normalize_array(
    array: pa.Array | pa.ChunkedArray, field: pa.Field | None = None
) -> pa.Array | pa.ChunkedArray:
    """The same cells as readers pass them on: in plain lists, and dictionaries that can join.

    Known extension types become plain ones. One that no imported library has registered is named
    only in its `field`.
    """
    kind = array.type
    if isinstance(array, pa.ChunkedArray):
        chunks = [normalize_array(chunk, field) for chunk in array.chunks or [pa.nulls(0, kind)]]
        return pa.chunked_array(chunks)
    extension = getattr(kind, "extension_name", None)
    if extension is None and field is not None and field.metadata:
        extension = field.metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
    if extension:
        return _from_extension(array, extension)
    if pa.types.is_dictionary(kind) and kind.index_type.bit_width < 32:
        indices = array.indices.cast(pa.int32())
        return pa.DictionaryArray.from_arrays(indices, array.dictionary, ordered=kind.ordered)
    if not isinstance(kind, _OTHER_LISTS):
        return array
    import pyarrow.compute as pc

    sizes = kind.list_size if pa.types.is_fixed_size_list(kind) else array.sizes
    lengths = pc.if_else(array.is_valid(), sizes, 0).cast(pa.int64())
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
    return pa.LargeListArray.from_arrays(offsets, array.flatten(), mask=array.is_null())


def _from_extension(array: pa.Array, extension: str) -> pa.Array:
    storage = getattr(array, "storage", array)
    if extension == "arrow.uuid":
        return uuid_text(storage)
    if extension == "arrow.bool8":
        return storage.cast(pa.bool_())
    if extension in _AS_STORED:
        return normalize_array(storage)
    # This keeps the type's name for the refusal, which comes only if the column is used.
    return pa.StructArray.from_arrays([storage], [extension])


def uuid_text(array: pa.Array) -> pa.Array:
    """UUIDs as Python prints them, and as text files hold them."""
    array = getattr(array, "storage", array).cast(pa.binary(16))
    n, end = len(array), array.offset + len(array)
    packed = memoryview(array.buffers()[1] or b"")[16 * array.offset : 16 * end]
    digits = np.frombuffer(packed.hex().encode(), np.uint8).reshape(n, 32)
    text = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    offsets = np.arange(n + 1, dtype=np.int64) * 36
    valid = array.is_valid().buffers()[1] if array.null_count else None
    return pa.LargeStringArray.from_buffers(n, pa.py_buffer(offsets), pa.py_buffer(text), valid)


def simplify_type(array: pa.Array, name: str) -> pa.Array:
    """The same values, in a type nearer to those that the kernels read."""
    import pyarrow.compute as pc  # slow to import, and text files never need it

    kind, types = array.type, pa.types
    if isinstance(kind, _OTHER_LISTS) or getattr(kind, "extension_name", None) in _KNOWN_EXTENSIONS:
        return normalize_array(array)
    if types.is_dictionary(kind):
        return array.dictionary_decode()
    if types.is_run_end_encoded(kind):
        return pc.run_end_decode(array)
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind):
        return array.cast(pa.int64())
    if types.is_float16(kind):
        return array.cast(pa.float32())
    if types.is_date(kind):
        return array.cast(pa.timestamp("ms"))
    if types.is_duration(kind):
        ticks = array.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, float(TICKS_PER_SECOND[kind.unit]))
    if types.is_time(kind):
        text = array.cast(pa.time64("us"), safe=False).cast(pa.string())  # as Python prints it
        return pc.replace_substring(text, ".000000", "")
    if types.is_decimal(kind):
        return array.cast(pa.large_string())
    if types.is_fixed_size_binary(kind):
        return array.cast(pa.large_binary())
    raise _unsupported_type_error(kind, name)


def text_bytes(cells: pa.Array) -> bytes:
    """The cells of a `string` or `large_string` array, end to end. Its buffer may hold more."""
    if not len(cells):
        return b""
    _, offset_buffer, data = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32 if cells.type == pa.string() else np.int64)
    return bytes(
        memoryview(data or b"")[offsets[cells.offset] : offsets[cells.offset + len(cells)]]
    )


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """As `pa.array`, which would import pandas."""
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def to_codes(encoded: pa.DictionaryArray) -> NDArray[np.int32]:
    """The indices that `dictionary_encode` gave. Arrow's `to_numpy` would import pandas."""
    return np.frombuffer(encoded.indices.buffers()[1] or b"", np.int32, len(encoded))


def from_bytes(cells: list[bytes]) -> pa.Array:
    """As `from_numpy`."""
    offsets = np.cumsum([0, *map(len, cells)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(pa.large_binary(), len(cells), buffers)


def from_texts(texts: list[str]) -> pa.Array:
    """As `from_numpy`."""
    return from_bytes([text.encode() for text in texts]).view(pa.large_string())


def sparse_column(values: pa.Array, rows: NDArray[np.integer], n_rows: int) -> pa.Array:
    """A column with `values` in these ascending rows and nulls elsewhere.

    It is run-end encoded, so its size is that of the values, however many rows there are.
    """
    if len(rows) == n_rows:
        return values
    is_value = np.zeros(2 * len(rows) + 1, bool)
    is_value[1::2] = True
    run_ends = np.append(np.column_stack([rows, rows + 1]), [n_rows]).astype(np.int32)
    has_rows = np.diff(run_ends, prepend=0) > 0
    # The null that every gap takes comes after the values.
    positions = np.where(is_value, np.arange(len(is_value)) // 2, len(values)).astype(np.int32)
    padded = pa.concat_arrays([values, pa.nulls(1, values.type)])
    runs = [from_numpy(run_ends[has_rows]), padded.take(from_numpy(positions[has_rows]))]
    kind = pa.run_end_encoded(pa.int32(), values.type)
    return pa.Array.from_buffers(kind, n_rows, [None], children=runs)


def expand_runs(column: pa.Array) -> pa.Array:
    """A sparse column with a cell for each row. Arrow's own decoder does not take lists."""
    run_ends = np.frombuffer(column.run_ends.buffers()[1], np.int32, len(column.run_ends))
    runs = np.repeat(np.arange(len(run_ends), dtype=np.int32), np.diff(run_ends, prepend=0))
    return column.values.take(from_numpy(runs[column.offset : column.offset + len(column)]))


def count_values(column: pa.Array) -> int:
    """The cells that are not null. In a sparse column each is a run."""
    cells = column.values if pa.types.is_run_end_encoded(column.type) else column
    return len(cells) - cells.null_count
