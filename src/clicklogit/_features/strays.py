"""The cells that keep a column of numbers, or of times, from being read as one."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .arrow import Kind, Values, shown_cell, values_of
from .recipe import Column

# A number as a spreadsheet shows it: `$11.92`, `2 444`, `1'234.50`, `(3,5 %)`, in any digits.
_FORMATTED = re.compile(
    r"[-+\u2212(]?([A-Z]{0,2}[$€£¥₹₽₩]\s?)?[-+]?(\d{1,3}([\s'\u2019,.]\d{3})+|\d+)"
    r"([.,\uff0e]\d+)?(\s?[$€£¥₹₽₩%])?\)?"
)
_FEW_KINDS = 10
_FEW_SHARE = 0.02


def texts(array: pa.Array, rows: NDArray[np.intp]) -> list[str]:
    return [str(shown_cell(array, row)).strip() for row in rows.tolist()]


def first_formatted(column: Column, array: pa.Array, values: Values) -> int | None:
    """If the text in a column is formatted numbers, the first row that `column` cannot read.

    `values` are the cells read as a category, here and below.
    """
    rows = np.flatnonzero(values.kinds == Kind.TEXT)[:50]
    rows_like = rows[[bool(_FORMATTED.fullmatch(text[:100])) for text in texts(array, rows)]]
    if len(rows_like) < 0.9 * len(rows):
        return None
    return next((row for row in rows_like.tolist() if _is_stray(column, array, row)), None)


def first_thousands_point(values: Values) -> int | None:
    """The first row like `2.444`, if all else in the column is whole numbers below 1,000."""
    rows = np.flatnonzero(values.kinds == Kind.FRACTION)
    whole = values.numbers[values.kinds == Kind.INTEGER]
    if not len(rows) or len(np.unique(whole)) <= max(_FEW_KINDS, min(len(rows) // 10, 100)):
        return None
    thousands = 1000 * np.abs(values.numbers[rows])
    rounded = np.rint(thousands)
    fits = (np.abs(thousands - rounded) < 1e-6) & (rounded > 1000) & (rounded < 1e6)
    return int(rows[0]) if whole.max() < 1000 and fits.all() and (rounded % 10).any() else None


def few_strays(column: Column, array: pa.Array, values: Values) -> NDArray[np.bool_] | None:
    """Which rows hold text that does not suit `column`. None if there are none, or many."""
    is_text = values.kinds == Kind.TEXT
    if not is_text.any():
        return None
    present = values.kinds != Kind.MISSING
    n_good = len(np.unique(values.words[present & ~is_text]))
    words: list[np.uint64] = []
    distinct, first = np.unique(values.words[is_text], return_index=True)
    for word, row in zip(distinct, np.flatnonzero(is_text)[first], strict=True):
        if not _is_stray(column, array, row):
            n_good += 1
        elif len(words) < _FEW_KINDS + _FEW_SHARE * n_good:
            words.append(word)
        else:
            return None
    strays = is_text & np.isin(values.words, np.array(words, np.uint64))
    # One formula's error may fill many rows.
    few = 8 * len(words) <= n_good or strays.sum() <= max(_FEW_SHARE * present.sum(), n_good > 1)
    return strays if words and few else None


def _is_stray(column: Column, array: pa.Array, row: int) -> bool:
    return values_of(array.slice(row, 1), column).kinds[0] in (Kind.TEXT, Kind.UNREADABLE)
