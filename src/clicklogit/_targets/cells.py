"""What the cells of a report's other columns say: which are equal, blank, or worded as totals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._features import missing_words
from .numbers import DASHES

Mask = NDArray[np.bool_]

_TEXT = pa.large_string()
_TOTAL = (
    r"(grand |sub-?|sous-)?(total[es]?|totaal|totalt|toplam|gesamt(ergebnis)?|summe?|suma|"
    r"łącznie|celkem|итого|всего|合計|总计|總計|총계)"
)
_TOTAL_HEADING = rf"^\s*{_TOTAL}\s*([:\x{{ff1a}}]|[-\x{{2013}}\x{{2014}}] )"
_TOTAL_NAME = rf"(^|\s){_TOTAL}\s*$|{_TOTAL_HEADING}"


@dataclass(frozen=True)
class ReportColumn:
    """A dictionary-encoded column: each line's code, and three facts about each code's cell.

    A name ends with a word for a total, or is a heading. `Total` and `Colgate Total` are names that
    a product may have, but a heading, such as `Total: Account`, is not.
    """

    codes: NDArray[np.int32]
    is_blank: Mask
    is_name: Mask
    is_heading: Mask


def join_chunks(chunks: Sequence[pa.Array]) -> pa.ChunkedArray | None:
    """A column as text or as one primitive type, or None if it cannot be, as with lists."""
    kind = chunks[0].type
    if pa.types.is_run_end_encoded(kind):  # a rare key of JSON lines
        return None
    try:
        if any(chunk.type != kind for chunk in chunks) or not pa.types.is_primitive(kind):
            chunks = [chunk.cast(_TEXT) for chunk in chunks]
        return pa.chunked_array(chunks)
    except pa.ArrowException:
        return None


def encode_columns(columns: Sequence[pa.ChunkedArray]) -> list[ReportColumn]:
    """Encode columns that `join_chunks` made, which have at least one line."""
    import pyarrow.compute as pc  # slow to import, and only reports need it

    coded = [column.dictionary_encode(null_encoding="encode").chunks for column in columns]
    dictionaries = [chunks[-1].dictionary for chunks in coded]
    # All the columns' texts are matched at once, since compiling a pattern is the costly part.
    texts = pa.chunked_array([cells for cells in dictionaries if cells.type == _TEXT], _TEXT)
    texts = texts.combine_chunks()
    words = "|".join(map(re.escape, missing_words()))
    patterns = rf"^\s*({words}|[{DASHES}]+)\s*$", f"(?i){_TOTAL_NAME}", f"(?i){_TOTAL_HEADING}"
    matches = np.array([_to_mask(pc.match_substring_regex(texts, text)) for text in patterns])

    encoded = []
    for chunks, cells in zip(coded, dictionaries, strict=True):
        if cells.type == _TEXT:
            facts, matches = matches[:, : len(cells)], matches[:, len(cells) :]
        else:
            facts = np.zeros((3, len(cells)), bool)
        if cells.null_count or pa.types.is_floating(cells.type):
            facts[:, _to_mask(cells.is_null(nan_is_null=True))] = [[True], [False], [False]]
        indices = pa.concat_arrays([chunk.indices for chunk in chunks])
        codes = np.frombuffer(indices.buffers()[1], np.int32, len(indices))
        encoded.append(ReportColumn(codes, *facts))
    return encoded


def _to_mask(array: pa.BooleanArray) -> Mask:
    """As `to_numpy`, which would import pandas."""
    bits = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, count=len(array), bitorder="little").view(bool)
