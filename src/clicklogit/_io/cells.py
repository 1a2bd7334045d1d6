"""Arrow's many types as the few that the kernels read."""

import pyarrow as pa

TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class CellError(ValueError):
    """A cell that does not suit its column's role. `row` counts from 0 within the batch."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        super().__init__(problem, row)
        self.problem, self.row = problem, row

    def __str__(self) -> str:
        return self.problem if self.row is None else f"row {self.row}: {self.problem}"


def simpler(array: pa.Array, name: str) -> pa.Array:
    """The same values, in a type nearer to those that the kernels read."""
    import pyarrow.compute as pc  # slow to import, and text files never need it

    kind, types = array.type, pa.types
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
    raise ValueError(f"column {name!r} holds {kind}, not one value a cell; ignore it, or split it")
