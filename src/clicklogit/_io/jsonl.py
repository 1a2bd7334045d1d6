"""JSON lines: an object a line, whose keys are the columns. An absent key is a missing cell.

Arrow parses a block if it can do so exactly. It rounds long ids, refuses a key that holds numbers
and text, names no line in its errors, and fills in every key for every row; the standard library's
parser takes those blocks.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from .._kernels.records import count_keys
from .batch import Batch, ColumnRequest, ParseTask
from .cells import JSON_CELL, CellError, sparse_column
from .names import MAX_COLUMNS, find_matches, matching_names, normalize_name, too_many_keys_error
from .source import Source
from .tables import as_array
from .text import Block, copy_to_arrow, read_blocks

# An array, or a comment above the objects, is recognised so that its refusal names the cause.
_START = re.compile(
    rb'\s*+(?:(?://|#|```).*+\s*+)*+(?:\[\s*+)?\{\s*+(?:"(?:[^"\\\n]|\\.)*+"\s*+:|\})'
)
_MAX_ARROW_DEPTH = 500
# Arrow's time and memory go with rows times keys. This bounds them by the size of the text.
_MAX_CELLS_PER_BYTE = 4


def recognises(head: bytes) -> bool:
    return _START.match(head) is not None


def read(source: Source, request: ColumnRequest) -> Iterator[ParseTask]:
    if source.head.lstrip().startswith(b"["):
        raise ValueError(f"{source.name} is one JSON array; write it with an object a line")
    for block in read_blocks(source):
        yield partial(parse_block, block, request)


def parse_block(block: Block, request: ColumnRequest) -> Batch:
    block.check_utf8()
    try:
        table = _parse_with_arrow(block)
        keys = table.schema.names
        table = table.select(request.columns_to_read(keys))
    except pa.ArrowException:
        columns, n_rows = _parse_with_python(block, request.required)
        keys = list(columns)
        names = request.columns_to_read(keys)
        arrays = [_to_array(block, name, columns[name], n_rows) for name in names]
        # Rows of `{}` have no columns to give their count.
        table = pa.record_batch([*arrays, pa.nulls(n_rows)], [*names, ""]).remove_column(len(names))
    copies = _copy_columns(block, request.copied, table)
    locator = block.row_locator(table.num_rows)
    return Batch(block.file, table, locator, file_columns=keys, sparse=True, copies=copies)


def _parse_with_arrow(block: Block) -> pa.RecordBatch:
    """Raises one of Arrow's errors for a block that is not for Arrow."""
    import pyarrow.json

    def parse(text: bytes, fields: list[pa.Field]) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(copy_to_arrow(text)),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 2),
            pyarrow.json.ParseOptions(explicit_schema=pa.schema(fields)),
        )

    if not _is_safe_for_arrow(block):
        raise pa.ArrowInvalid
    # Text stays text, though Arrow would take some for times. The first line usually shows which.
    first = parse(block.text[: block.text.index(b"\n") + 1], []).schema
    table = parse(block.text, [new for new in _times_as_text(first) if new not in first])
    if _times_as_text(table.schema) != list(table.schema):
        table = parse(block.text, _times_as_text(table.schema))
    if b"\\" in block.text:  # an escape may be half of a surrogate pair
        table.validate(full=True)
    keys = list(dict.fromkeys([*first.names, *table.schema.names]))
    is_exact = (
        table.num_rows == block.n_lines
        and 0 < len(keys) == len(set(map(normalize_name, keys))) <= MAX_COLUMNS
        and not any(map(_has_rounded_ids, table.columns))
    )
    if not is_exact:
        raise pa.ArrowInvalid
    return table.select(keys).combine_chunks().to_batches()[0]


def _is_safe_for_arrow(block: Block) -> bool:
    """Arrow crashes on a line that is `null`, and on very deep nesting."""
    text = np.frombuffer(block.text, np.uint8)
    ends = block.record_ends()
    starts = np.concatenate([[0], ends[:-1]])
    last_bytes = text[ends - 2 - (text[ends - 2] == ord("\r"))]
    if (text[starts] != ord("{")).any() or (last_bytes != ord("}")).any():
        return False
    if (ends - starts).max() > _MAX_ARROW_DEPTH:
        brackets = np.flatnonzero(text | 0x20 == ord("{"))  # or [
        if np.diff(brackets.searchsorted(ends), prepend=0).max() > _MAX_ARROW_DEPTH:
            return False
    return count_keys(block.text) * block.n_lines <= _MAX_CELLS_PER_BYTE * len(block.text)


def _times_as_text(schema: pa.Schema) -> list[pa.Field]:
    def convert(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_list(kind):
            return pa.list_(convert(kind.value_type))
        return pa.string() if pa.types.is_timestamp(kind) else kind

    return [column.with_type(convert(column.type)) for column in schema]


def _has_rounded_ids(column: pa.ChunkedArray) -> bool:
    """Arrow reads a long id as a float."""
    for cells in column.chunks:
        values = cells.values if pa.types.is_list(cells.type) else cells
        if pa.types.is_float64(values.type) and len(values):
            numbers = np.frombuffer(values.buffers()[1], np.float64, len(values))
            if (np.abs(numbers) >= 2.0**53).any():
                return True
    return False


@dataclass
class _Column:
    """A key's values, and the rows that have them."""

    rows: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)


def _parse_with_python(block: Block, required: Sequence[str]) -> tuple[dict[str, _Column], int]:
    """The columns, and the number of rows."""
    columns: defaultdict[str, _Column] = defaultdict(_Column)
    n_rows = 0
    for start, cells in _parse_lines(block, _DECODER):
        for key, value in cells.items():
            column = columns[key]
            column.rows.append(n_rows)
            column.values.append(value)
        n_rows += 1
        if len(columns) > MAX_COLUMNS:
            raise too_many_keys_error(block.locate(start))
    return _merge_variants(columns, required), n_rows


def _parse_lines(block: Block, decoder: json.JSONDecoder) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's position and cells."""
    for start, line in block.records():
        if line.strip(b" \t\r\n"):
            try:
                cells = decoder.decode(line.decode().removeprefix("\ufeff"))
                if not isinstance(cells, dict):
                    raise ValueError("it holds another kind of value")
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise ValueError(
                    f"{block.locate(start)}: the line is not one JSON object ({cause})"
                ) from None
            yield start, cells


def _make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    cells = dict(pairs)
    if len(cells) < len(pairs):
        raise ValueError("a key comes twice")
    return cells


class _Number(str):
    """A number's digits, as they were written."""


_DECODER = json.JSONDecoder(object_pairs_hook=_make_object)
_VERBATIM_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number)


def _merge_variants(columns: dict[str, _Column], required: Sequence[str]) -> dict[str, _Column]:
    """Make one column of `site` and `Site`, unless a row has both, or both are asked for."""
    variants: dict[str, list[str]] = {}
    for key in columns:
        variants.setdefault(normalize_name(key), []).append(key)
    for keys in variants.values():
        if len(keys) == 1 or len(set(keys).intersection(required)) > 1:
            continue
        rows = [row for key in keys for row in columns[key].rows]
        if len(set(rows)) == len(rows):
            values = [value for key in keys for value in columns[key].values]
            order = np.argsort(rows).tolist()
            columns[keys[0]] = _Column([rows[k] for k in order], [values[k] for k in order])
            for key in keys[1:]:
                del columns[key]
    return columns


def _to_array(block: Block, key: str, column: _Column, n_rows: int) -> pa.Array:
    try:
        key.encode()
        values = as_array(column.values, key)
    except CellError:  # objects, which are refused only if the column is used
        values = pa.nulls(len(column.rows), pa.struct([("nested", pa.null())]))
    except UnicodeError:
        raise _surrogate_error(block, key) from None
    return sparse_column(values, np.array(column.rows), n_rows)


def _surrogate_error(block: Block, key: str) -> ValueError:
    problem = f"here or soon after, {key!r} holds half of a surrogate pair"
    return ValueError(f"{block.locate(0)}: {problem}")


def _copy_columns(
    block: Block, names: Sequence[str], table: pa.RecordBatch
) -> pa.RecordBatch | None:
    """The named columns' cells as they were written, each as a `JSON_CELL`."""
    if not names:
        return None
    copies = []
    rows = None
    for name, found in zip(names, find_matches(names, table.schema.names), strict=True):
        cells = table.column(found[0]) if found else pa.nulls(table.num_rows)
        if cells.type == pa.string():
            arrays = [cells, cells.is_valid()]
        elif cells.type in (pa.int64(), pa.bool_(), pa.null()):
            arrays = [cells.cast(pa.string()), pa.nulls(len(cells), pa.bool_())]
        else:  # parsing has lost something, such as the last digit of 1.50
            rows = rows or [cells for _, cells in _parse_lines(block, _VERBATIM_DECODER)]
            arrays = _copy_values(block, name, rows)
        copies.append(pa.StructArray.from_arrays(arrays, fields=list(JSON_CELL)))
    return pa.record_batch(copies, list(names))


def _copy_values(block: Block, name: str, rows: list[dict[str, Any]]) -> list[pa.Array]:
    values = []
    for cells in rows:
        keys = [name] if name in cells else matching_names(cells, [name])
        values.append(cells[keys[0]] if keys else None)
    is_string = [type(value) is str for value in values]
    try:
        texts = [v if v is None or type(v) is str else _format_value(v) for v in values]
        return [pa.array(texts, pa.string()), pa.array(is_string, pa.bool_())]
    except UnicodeError:
        raise _surrogate_error(block, name) from None
    except RecursionError:
        raise ValueError(f"{block.locate(0)}: {name!r} is nested too deeply to copy") from None


def _format_value(value: Any) -> str:
    """As `json.dumps`, but with numbers as they were written."""
    if isinstance(value, dict):
        items = (f"{_format_value(key)}: {_format_value(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_value, value)) + "]"
    return str(value) if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
