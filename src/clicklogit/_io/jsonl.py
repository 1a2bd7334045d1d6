"""JSON lines: an object a line, whose keys are the columns. An absent key is a missing cell."""

import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from .batch import MAX_COLUMNS, Batch, Piece, ReadOptions, format_names
from .cells import CellError
from .source import Source
from .tables import as_array
from .text import Block, blocks, owned_by_arrow

_BLANK = re.compile(rb"^[ \t\r]*+\n", re.MULTILINE)
# An array, or a comment above the objects, is recognised so that its refusal names the cause.
_START = re.compile(
    rb'\s*+(?:(?://|#|```).*+\s*+)*+(?:\[\s*+)?\{\s*+(?:"(?:[^"\\\n]|\\.)*+"\s*+:|\})'
)
_DEEPEST = 500


def recognises(head: bytes) -> bool:
    return _START.match(head) is not None


def settled(source: Source, options: ReadOptions) -> ReadOptions:
    """A log's columns are the keys that its first file has in its head."""
    if options.keys:
        return options
    if source.head.lstrip().startswith(b"["):
        raise ValueError(f"{source.name} is one JSON array; write it with an object a line")
    head = source.head if b"\n" in source.head else source.head.replace(b"\r", b"\n")
    lines = head[: head.rfind(b"\n") + 1]
    if source.is_whole and len(lines) < len(head):
        lines = head + b"\n"
    keys = tuple(_columns(Block(source.name, lines, 1))[0])
    if not 0 < len(keys) <= MAX_COLUMNS:
        raise ValueError(
            f"{source.name}: its first MiB must hold whole lines with 1 to {MAX_COLUMNS:,} keys"
        )
    return replace(options, keys=keys)


def pieces(source: Source, options: ReadOptions) -> Iterator[Piece]:
    options = settled(source, options)
    for block in blocks(source):
        yield partial(parse, block, options)


def parse(block: Block, options: ReadOptions) -> Batch:
    columns, n_rows = _columns(block)
    if not options.project and (late := sorted(columns.keys() - set(options.keys))):
        message = f"keys that the log's first MiB does not have are not used: {format_names(late)}"
        warnings.warn(message, UserWarning, stacklevel=1)
    kept, absent = options.kept(options.keys), pa.nulls(n_rows)
    table = pa.record_batch([columns.get(name, absent) for name in kept], kept)
    return Batch(block.file, table, block.row_place(n_rows, _BLANK))


def _columns(block: Block) -> tuple[dict[str, pa.Array], int]:
    """Arrow reads a block if it can do so exactly. Python reads the others, and finds faults."""
    block.check_utf8()
    try:
        table = _by_arrow(block)
    except pa.ArrowException:
        return _by_python(block)
    return dict(zip(table.schema.names, table.columns, strict=True)), table.num_rows


def _by_arrow(block: Block) -> pa.RecordBatch:
    import pyarrow.json

    # Arrow crashes on a line that is `null`, and on very deep nesting.
    text, ends = np.frombuffer(block.text, np.uint8), block.ends()
    starts = np.concatenate([[0], ends])[:-1]
    closed = text[ends - 2 - (text[ends - 2] == ord("\r"))] == ord("}")
    if not (len(ends) and (text[starts] == ord("{")).all() and closed.all()):
        raise pa.ArrowInvalid
    if (ends - starts).max() > _DEEPEST:
        opened = np.flatnonzero(text | 0x20 == ord("{"))  # or [
        if np.diff(opened.searchsorted(ends), prepend=0).max() > _DEEPEST:
            raise pa.ArrowInvalid

    def read(text: bytes, known: list[pa.Field]) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(owned_by_arrow(text)),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 2),
            pyarrow.json.ParseOptions(explicit_schema=pa.schema(known)),
        )

    # Text stays text, though Arrow would take some for times. The first line usually shows which.
    first = read(block.text[: ends[0]], []).schema
    known = [pa.field(f.name, _untimed(f.type)) for f in first if _untimed(f.type) != f.type]
    table = read(block.text, known)
    if (exact := [f.with_type(_untimed(f.type)) for f in table.schema]) != list(table.schema):
        table = read(block.text, exact)
    table.validate(full=True)
    if table.num_rows != len(ends) or not table.num_columns or any(map(_is_rounded, table.columns)):
        raise pa.ArrowInvalid
    order = dict.fromkeys([*first.names, *table.schema.names])
    return table.select(list(order)).combine_chunks().to_batches()[0]


def _untimed(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(_untimed(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _is_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow reads a long id as a float."""
    for cells in column.chunks:
        values = cells.values if pa.types.is_list(cells.type) else cells
        if pa.types.is_float64(values.type) and len(values):
            numbers = np.frombuffer(values.buffers()[1], np.float64, len(values))
            if (np.abs(numbers) >= 2.0**53).any():
                return True
    return False


def _by_python(block: Block) -> tuple[dict[str, pa.Array], int]:
    rows, starts = [], []
    for start, line in block.records():
        if line.strip(b" \t\r\n"):
            try:
                row = json.loads(line.decode().removeprefix("\ufeff"), object_pairs_hook=_object)
                if not isinstance(row, dict):
                    raise ValueError("it holds another kind of value")
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise ValueError(
                    f"{block.locate(start)}: the line is not one JSON object ({cause})"
                ) from None
            rows.append(row)
            starts.append(start)
    columns: dict[str, pa.Array] = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        if len(columns) > MAX_COLUMNS:
            raise ValueError(f"{block.file} has more than the limit of {MAX_COLUMNS:,} keys")
        try:
            name.encode()
            columns[name] = as_array([row.get(name) for row in rows], name)
        except CellError:  # objects, which are refused only if the column is used
            columns[name] = pa.nulls(len(rows), pa.struct([("nested", pa.null())]))
        except UnicodeError:
            problem = f"here or soon after, {name!r} holds half of a surrogate pair"
            raise ValueError(f"{block.locate(0)}: {problem}") from None
    return columns, len(rows)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(cells := dict(pairs)) < len(pairs):
        raise ValueError("a key comes twice")
    return cells
