"""Arrow's many types as the few that the kernels read."""

import pyarrow as pa

TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PLAIN_LISTS = (pa.list_(pa.null()).id, pa.large_list(pa.null()).id)
_OTHER_LISTS = (pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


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
    cell = _stored(kind)
    if pa.types.is_nested(_stored(cell.value_type) if is_list(cell) else cell):
        raise _refusal(kind, name)


def _stored(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _stored(kind.storage_type)
    encoded = pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind)
    return _stored(kind.value_type) if encoded else kind


def _refusal(kind: pa.DataType, name: str) -> ValueError:
    return ValueError(
        f"column {name!r} holds {kind}, not one value or one list of values a cell; "
        "leave it out with `ignore=`, or split it"
    )


def standard(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The same cells as readers pass them on: in plain lists, and dictionaries that can join."""
    kind = array.type
    if pa.types.is_dictionary(kind) and kind.index_type.bit_width < 32:
        return array.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
    if not isinstance(kind, _OTHER_LISTS):
        return array
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array(map(standard, array.chunks), pa.large_list(kind.value_type))
    import pyarrow.compute as pc

    lengths = pc.list_value_length(array).cast(pa.int64()).fill_null(0)
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
    return pa.LargeListArray.from_arrays(offsets, array.flatten(), mask=array.is_null())


def simpler(array: pa.Array, name: str) -> pa.Array:
    """The same values, in a type nearer to those that the kernels read."""
    import pyarrow.compute as pc  # slow to import, and text files never need it

    kind, types = array.type, pa.types
    if is_list(kind) and kind.id not in _PLAIN_LISTS:
        return standard(array)
    if isinstance(kind, pa.BaseExtensionType):
        return array.storage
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
        return pc.divide(ticks, float(TICKS_A_SECOND[kind.unit]))
    if types.is_time(kind):
        return pc.replace_substring_regex(array.cast(pa.string()), r"\.0+$", "")
    if types.is_decimal(kind):
        return array.cast(pa.large_string())
    if types.is_fixed_size_binary(kind):
        return array.cast(pa.large_binary())
    raise _refusal(kind, name)
