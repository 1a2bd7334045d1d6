"""The words of a whole column. A column of plain ASCII text never goes through Python."""

from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import plain
from .._io import plain_cell
from .._kernels.tokens import mark_wide, split_words
from .arrow import from_numpy
from .words import words_of

_TEXTS = (pa.string(), pa.large_string(), pa.string_view())


@cache
def _letters() -> bytes:
    """What each byte becomes in a word, or 0. Those beyond ASCII come only in words."""
    words = (words_of(chr(k)) or ["\0"] for k in range(128))
    return "".join(word for (word,) in words).encode() + bytes(range(128, 256))


def _spaced(cells: pa.Array) -> pa.Array:
    """Each cell as its words, in a text that is empty if the cell is missing, and only then."""
    coded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    each = (words_of(plain_cell(cell)) for cell in coded.dictionary.to_pylist())
    texts = ["" if words is None else " ".join([*words, "!"]) for words in each]
    return pa.array(texts, pa.large_string()).take(coded.indices)


def _buffers(texts: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    _, offsets, data = texts.buffers()
    ends = plain(np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset), np.int64)
    return ends, np.frombuffer(data or b"", np.uint8)


def tokens(cells: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """All the cells' words, and where each cell's begin. A missing cell has one empty word."""
    import pyarrow.compute as pc

    if cells.type in _TEXTS:
        cells.validate(full=True)
        texts, wide = cells.cast(pa.large_string()), np.empty(len(cells), bool)
        mark_wide(*_buffers(texts), wide.view(np.uint8))
        if wide.any():
            mask = from_numpy(wide.view(np.uint8)).cast(pa.bool_())
            texts = pc.replace_with_mask(texts, mask, _spaced(texts.filter(mask)))
    else:
        texts = _spaced(cells)
    offsets, text = _buffers(texts.fill_null("") if texts.null_count else texts)
    size, indptr = int(offsets[-1] - offsets[0]), np.empty(len(offsets), np.int64)
    ends, words = np.empty(size // 2 + len(cells) + 2, np.int64), np.empty(size + 8, np.uint8)
    split_words(offsets, text, _letters(), indptr, ends, words)
    buffers = pa.py_buffer(ends), pa.py_buffer(words)
    return pa.LargeStringArray.from_buffers(int(indptr[-1]), *buffers), indptr
