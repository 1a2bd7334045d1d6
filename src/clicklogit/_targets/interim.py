"""Stand-ins for readers of numbers and of joined batches, until their packages offer them."""

import numpy as np

from .._features import Column, infer_column, FitMode, parse_cells, show_cell
from .._io import CellError
from .._kernels import cells as _cells


def missing_words():
    return frozenset(["", "NA", "NaN", "nan", "N/A", "n/a", "null", "NULL", "None", "<NA>", "\\N"])


def is_missing(text):
    return text.strip() in _cells.list_missing_words()


def infer_number_column(vocabulary, counts, format):
    column = Column(vocabulary.name, "number", format)
    return infer_column(vocabulary, column, FitMode.BATCH)[0]


def read_numbers(column, cells):
    values = parse_cells(column, cells)
    good = values.is_number | (values.kinds == _cells.Kind.MISSING)
    if not good.all():
        row = int(good.argmin())
        cell = show_cell(cells, row)
        raise CellError(
            f"column {column.name!r} holds {cell!r:.60}, which is not a finite number", row
        )
    return np.where(values.is_number, values.numbers, np.nan)
