"""Vowpal Wabbit's text format, with simple labels.

A namespace's plain features are a column of lists, and each feature with a value is a column of
numbers, named `namespace^feature` as in Vowpal Wabbit's audit output.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._kernels import vw as kernel
from .batch import LABEL, Batch, ColumnRequest, ParseTask
from .cells import sparse_column
from .names import MAX_COLUMNS, check_distinct, missing_names, normalize_name, quoted_text
from .source import Source
from .text import Block, first_lines_match, read_blocks

_WEIGHT, _OFFSET = "importance", "base"
_FIXED_NAMES = (LABEL, "tag", _WEIGHT, _OFFSET)
_ROLES = dict.fromkeys(_FIXED_NAMES[1:], "ignore")
# A column that fewer rows have than one in this many is kept run-end encoded.
_SPARSITY = 16

# The kernel's `Column`.
_COUNTS = "parent name_start name_size n_items n_bytes n_rows last_row"
_POSITIONS = "is_dense first_slot first_item first_byte n_slots"
_COLUMN = np.dtype(
    [("name_hash", np.uint64), *((name, np.int32) for name in f"{_COUNTS} {_POSITIONS}".split())]
)

_LINE = re.compile(rb"[^\r\n]++")
# A label of any kind or a quoted tag, if any; then a bar and a feature, where a table has a cell.
_LIKELY_ROW = re.compile(
    rb"(?:(?:[-+]?\.?\d[-+\d.:,eE]*+|shared) [^|#,\t]*+|'[^\s|]*+ *+)?"
    rb"(?:\|[^\s|]*+[ \t]*+)*\|[^\s|]*+[ \t]++[^\s|].*+(?<!\|)"
)

_PROBLEMS = {
    kernel.Error.BAD_LABEL: (
        "is not part of `label importance base 'tag`; Vowpal Wabbit's multi-line examples, and its "
        "cost-sensitive, bandit and multi-label labels, cannot be read"
    ),
    kernel.Error.NO_BAR: "begins a line with no |, which is no example of Vowpal Wabbit's",
    kernel.Error.BAD_VALUE: (
        "has a value that is not a finite number; write a category as name=value"
    ),
    kernel.Error.UNNAMED_VALUE: "is a value with no name, which cannot be read; give it one",
    kernel.Error.SCALED_NAMESPACE: (
        "scales a namespace, which cannot be read; leave the scale out, or give it to each feature"
    ),
    kernel.Error.TOO_MANY_COLUMNS: (
        f"is past the limit of {MAX_COLUMNS:,} namespaces and features with values; write a "
        "category with no value, as `a17` and not `a17:1`"
    ),
}


def recognises(head: bytes) -> bool:
    lines = (match[0][:1000].rstrip() for match in _LINE.finditer(head))
    return first_lines_match(_LIKELY_ROW, filter(None, lines))


def read(source: Source, request: ColumnRequest) -> Iterator[ParseTask]:
    for block in read_blocks(source):
        yield partial(parse_block, block, request)


def parse_block(block: Block, request: ColumnRequest) -> Batch:
    block.check_utf8()
    text = _allocate(len(block.text) + kernel.PADDING, np.uint8)
    text[: -kernel.PADDING] = np.frombuffer(block.text, np.uint8)
    text[-kernel.PADDING :] = 0
    columns = np.empty(MAX_COLUMNS, _COLUMN)
    items = _allocate(kernel.item_bytes(len(block.text), block.n_lines), np.uint8)
    parsed = kernel.parse(text, block.n_lines, columns, items)
    if parsed["error"]:
        position = parsed["position"]
        word = quoted_text(re.split(rb"\s", block.text[position : position + 300].lstrip())[0])
        raise ValueError(f"{block.locate(position)}: {word} {_PROBLEMS[parsed['error']]}")
    n_rows = parsed["n_rows"]
    columns = columns[: parsed["n_columns"]]
    numbers_by_name = _name_columns(block, columns)
    buffers = _gather(text, items, parsed["n_items"], columns, n_rows)

    names = request.columns_to_read(numbers_by_name)
    arrays = {name: _make_array(buffers, columns, numbers_by_name[name], n_rows) for name in names}
    if request.usual_format == "vw":
        # It is usual for rows to lack some of a model's features. To lack all is a mistake.
        features = [name for name in request.required if name not in (*request.copied, *_ROLES)]
        absent = missing_names(features, names)
        if not set(features) <= {*absent, LABEL}:
            arrays |= dict.fromkeys(absent, pa.nulls(n_rows))
    first_base = columns["first_slot"][kernel.BASE]
    has_base = buffers.numbers[first_base : first_base + n_rows].any()
    return Batch(
        block.file,
        pa.record_batch(arrays),
        block.row_locator(n_rows),
        roles=_ROLES,
        file_columns=list(numbers_by_name),
        sparse=True,
        weight=_WEIGHT,
        offset=_OFFSET if has_base else None,
    )


def _name_columns(block: Block, columns: NDArray[np.void]) -> dict[str, int]:
    """The name and the number of each column that has items."""
    spans = columns[["name_start", "name_size"]].tolist()
    written = [block.text[start : start + size].decode() for start, size in spans]
    names = dict(enumerate(_FIXED_NAMES))
    for number, (parent, n_rows) in enumerate(columns[["parent", "n_rows"]].tolist()):
        name = written[number]
        if parent >= 0:
            names[number] = f"{written[parent]}^{name}"
        elif parent == kernel.IS_NAMESPACE and n_rows:
            # The bar stays where the name alone is empty, or is that of a fixed column.
            names[number] = f"|{name}" if normalize_name(name) in ("", *_FIXED_NAMES) else name
    check_distinct(list(names.values()), block.locate(0))
    return {name: number for number, name in names.items()}


@dataclass(frozen=True)
class _Buffers:
    """The arrays that a block's columns share. The kernel's `gather` describes them."""

    slot_rows: NDArray[np.int32]
    numbers: NDArray[np.float64]
    list_offsets: NDArray[np.int32]
    text_offsets: NDArray[np.int32]
    data: NDArray[np.uint8]


def _gather(
    text: NDArray[np.uint8],
    items: NDArray[np.uint8],
    n_items: int,
    columns: NDArray[np.void],
    n_rows: int,
) -> _Buffers:
    def reserve(field: str, sizes: NDArray[np.int32]) -> int:
        """Give each column its start in a shared array, and return that array's size."""
        columns[field] = np.cumsum(sizes) - sizes
        return int(sizes.sum())

    columns["is_dense"] = columns["n_rows"] * _SPARSITY >= n_rows
    columns["n_slots"] = np.where(columns["is_dense"], n_rows, columns["n_rows"])
    n_slots = reserve("first_slot", columns["n_slots"] + 1)
    buffers = _Buffers(
        slot_rows=_allocate(n_slots, np.int32),
        numbers=_allocate(n_slots, np.float64),
        list_offsets=_allocate(n_slots, np.int32),
        text_offsets=_allocate(reserve("first_item", columns["n_items"] + 1), np.int32),
        data=_allocate(reserve("first_byte", columns["n_bytes"] + kernel.PADDING), np.uint8),
    )
    buffers.slot_rows.fill(-1)
    buffers.numbers.fill(0)
    kernel.gather(text, items, n_items, columns, **vars(buffers))
    return buffers


def _allocate(size: int, dtype: Any) -> NDArray[Any]:
    """Arrow's pool keeps its pages, where each of NumPy's fresh ones would cost a page fault."""
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def _make_array(buffers: _Buffers, columns: NDArray[np.void], number: int, n_rows: int) -> pa.Array:
    column = dict(zip(_COLUMN.names or (), columns[number].item(), strict=True))
    n_slots = column["n_slots"]
    slots = slice(column["first_slot"], column["first_slot"] + n_slots + 1)
    rows = buffers.slot_rows[slots][:n_slots]
    validity = pa.py_buffer(np.packbits(rows >= 0, bitorder="little"))
    if column["parent"] >= 0 or number in (kernel.IMPORTANCE, kernel.BASE):
        numbers = pa.py_buffer(buffers.numbers[slots])
        cells = pa.Array.from_buffers(pa.float64(), n_slots, [validity, numbers])
    else:
        text_offsets = buffers.text_offsets[column["first_item"] :][: column["n_items"] + 1]
        data = buffers.data[column["first_byte"] :][: column["n_bytes"]]
        cells = pa.StringArray.from_buffers(
            column["n_items"], pa.py_buffer(text_offsets), pa.py_buffer(data)
        )
        if column["parent"] == kernel.IS_NAMESPACE:
            lists = [validity, pa.py_buffer(buffers.list_offsets[slots])]
            cells = pa.Array.from_buffers(pa.list_(pa.string()), n_slots, lists, children=[cells])
    return cells if column["is_dense"] else sparse_column(cells, rows, n_rows)
