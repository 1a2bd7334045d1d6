"""Cells with several values: lists, and texts that are read as words."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import plain
from .._io import (
    LISTS,
    CellError,
    from_bytes,
    from_numpy,
    is_list,
    list_items,
    normalize_array,
    plain_cell,
)
from .._kernels import tokens as token_kernel
from .schema import Column
from .text import as_text, is_missing, split_list, split_words

_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def holds_lists(array: pa.Array) -> bool:
    kind = array.type
    return is_list(kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind)


def flatten_lists(column: Column, array: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """All the rows' items, and where each row's begin. A missing cell has one missing item."""
    if array.null_count == len(array):
        return pa.nulls(len(array)), np.arange(len(array) + 1)
    if not holds_lists(array):
        array.validate()
        if column.role == "tokens":
            return _split_into_words(array)
        array = _parse_list_texts(column, array)
    array.validate(full=True)
    array = normalize_array(getattr(array, "storage", array))
    offsets = np.asarray(array.offsets, np.int64)
    is_null = array.is_null().to_numpy(zero_copy_only=False)
    indptr = np.append(0, np.cumsum(np.where(is_null, 1, np.diff(offsets))))
    positions = np.arange(indptr[-1]) + np.repeat(offsets[:-1] - indptr[:-1], np.diff(indptr))
    positions[indptr[:-1][is_null]] = -1
    return pa.DictionaryArray.from_arrays(from_numpy(positions), array.values, safe=False), indptr


def split_cell(column: Column, cell: Any) -> list[Any]:
    """As `flatten_lists`, for one Python object."""
    cell = cell.as_py() if isinstance(cell, pa.Scalar) else cell
    items = [cell] if type(cell) is str else list_items(cell)
    if items is None:
        return [None]
    if isinstance(cell, LISTS):
        return items
    if column.role == "tokens":
        words = split_words(items[0])
        return [None] if words is None else list(words)
    text = as_text(items[0])
    if is_missing(text):
        return [None]
    items = split_list(text)
    if items is None:
        raise CellError(
            f"column {column.name!r} holds {cell!r:.60}, where lists are expected; train with its "
            "role as tokens to read the words of a text, or as category"
        )
    return items


def _encode_dictionary(array: pa.Array) -> pa.DictionaryArray:
    array.validate(full=True)
    return array if pa.types.is_dictionary(array.type) else array.dictionary_encode()


def _parse_list_texts(column: Column, array: pa.Array) -> pa.Array:
    """Texts such as `['a', 'b']` as lists."""
    encoded = _encode_dictionary(array)
    items: list[bytes] = []
    ends = [0]
    for code, cell in enumerate(encoded.dictionary.to_pylist()):
        try:
            items += [(item or "").encode(errors="replace") for item in split_cell(column, cell)]
        except CellError as error:
            codes = encoded.indices.to_pylist()
            if code in codes:
                raise CellError(error.problem, codes.index(code)) from None
        ends.append(len(items))
    offsets = from_numpy(np.array(ends, np.int64))
    return pa.LargeListArray.from_arrays(offsets, from_bytes(items)).take(encoded.indices)


def _split_into_words(cells: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """All the cells' words, and where each cell's begin. ASCII text never goes through Python."""
    import pyarrow.compute as pc

    if cells.type in _STRING_TYPES:
        cells.validate(full=True)
        texts = cells.cast(pa.large_string())
        is_wide = np.empty(len(cells), np.uint8)
        token_kernel.mark_wide(*_text_buffers(texts), is_wide)
        if is_wide.any():
            mask = from_numpy(is_wide).cast(pa.bool_())
            texts = pc.replace_with_mask(texts, mask, _join_words(texts.filter(mask)))
    else:
        texts = _join_words(cells)
    offsets, text = _text_buffers(texts.fill_null("") if texts.null_count else texts)
    size = int(offsets[-1] - offsets[0])
    indptr = np.empty(len(offsets), np.int64)
    ends = np.empty(size // 2 + len(cells) + 2, np.int64)
    words = np.empty(size + 8, np.uint8)
    token_kernel.split_words(offsets, text, _letter_table(), indptr, ends, words)
    buffers = pa.py_buffer(ends), pa.py_buffer(words)
    return pa.LargeStringArray.from_buffers(int(indptr[-1]), *buffers), indptr


def _join_words(cells: pa.Array) -> pa.Array:
    """Each cell as its words, in a text that is empty if the cell is missing, and only then."""
    encoded = _encode_dictionary(cells)
    by_cell = (split_words(plain_cell(cell)) for cell in encoded.dictionary.to_pylist())
    texts = ["" if words is None else " ".join([*words, "!"]) for words in by_cell]
    return pa.array(texts, pa.large_string()).take(encoded.indices)


@cache
def _letter_table() -> bytes:
    """What each byte becomes in a word, or 0. Those beyond ASCII come only in words."""
    words = (split_words(chr(k)) or ["\0"] for k in range(128))
    return "".join(word for (word,) in words).encode() + bytes(range(128, 256))


def _text_buffers(texts: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    _, offsets, data = texts.buffers()
    ends = plain(np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset), np.int64)
    return ends, np.frombuffer(data or b"", np.uint8)
