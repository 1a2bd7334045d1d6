"""Cells with several values: lists, and texts that are read as words."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._io import LISTS, CellError, is_list, list_items, standard
from .arrow import from_numpy
from .columns import Column
from .tokens import tokens
from .words import words_of


def item_column(column: Column) -> Column:
    """How each single value of a column is parsed."""
    return replace(column, role="category") if column.is_list else column


def holds_lists(array: pa.Array) -> bool:
    kind = array.type
    return is_list(kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind)


def flatten_lists(column: Column, array: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """All the rows' items, and where each row's begin. A missing cell has one missing item."""
    if array.null_count == len(array):
        return pa.nulls(len(array)), np.arange(len(array) + 1)
    array.validate(full=holds_lists(array))
    if column.role == "tokens" and not holds_lists(array):
        return tokens(array)
    if not holds_lists(array):
        raise CellError(_not_a_list(column, array.type))
    array = standard(getattr(array, "storage", array))
    offsets = np.asarray(array.offsets, np.int64)
    missing = array.is_null().to_numpy(zero_copy_only=False)
    indptr = np.append(0, np.cumsum(np.where(missing, 1, np.diff(offsets))))
    places = np.arange(indptr[-1]) + np.repeat(offsets[:-1] - indptr[:-1], np.diff(indptr))
    places[indptr[:-1][missing]] = -1
    return pa.DictionaryArray.from_arrays(from_numpy(places), array.values, safe=False), indptr


def items_of(column: Column, cell: Any) -> list[Any]:
    """As `flatten_lists`, for one Python object."""
    cell = cell.as_py() if isinstance(cell, pa.Scalar) else cell
    items = list_items(cell)
    if items is not None and not isinstance(cell, LISTS):
        if column.role == "list":
            raise CellError(_not_a_list(column, f"{cell!r:.60}"))
        items = words_of(items[0])
    return [None] if items is None else items


def _not_a_list(column: Column, held: Any) -> str:
    return (
        f"column {column.name!r} holds {held}, where lists are expected; to read the words of a "
        "text, train with its role as tokens"
    )
