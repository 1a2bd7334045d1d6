"""How a column writes its numbers, times and ids."""

import re
from dataclasses import replace

import numpy as np

from .._io import CellError
from .._kernels.cells import Kind
from .arrow import Values
from .columns import COMPACT, SPELLINGS, Column
from .vocabulary import Vocabulary

# A number as a spreadsheet shows it: `$11.92`, `2 444`, `1'234.50`, `(3,5 %)`, in any digits.
_FORMATTED = re.compile(
    r"[-+\u2212(]?([A-Z]{0,2}[$€£¥₹₽₩]\s?)?[-+]?(\d{1,3}([\s'\u2019,.]\d{3})+|\d+)"
    r"([.,\uff0e]\d+)?(\s?[$€£¥₹₽₩%])?\)?"
)
_FEW_VALUES = 10  # so few that a weight for each loses nothing
# In microseconds since 1970: numbers are taken for times only from 2001 to 2039.
_EARLIEST, _LATEST = 1.0e15, 2.2e15


def spelled(column: Column, vocabulary: Vocabulary) -> Column:
    """The column with the spelling that its cells show, if they show one."""
    plain = vocabulary.values(Column(column.name, "category"))
    if column.role == "time" and not column.spelling and plain.is_number.any():
        column = replace(column, spelling=numeric_time(vocabulary, anywhen=True) or "")
    if column.spelling or column.role == "open" or not plain.count(Kind.TEXT):
        return column
    choices = [replace(column, spelling=each) for each in SPELLINGS.get(column.role, ())[:2]]
    if not choices:
        return column
    first, second = (vocabulary.values(choice) for choice in choices)
    if first.count(Kind.TEXT) != second.count(Kind.TEXT):
        fewer = int(second.count(Kind.TEXT) < first.count(Kind.TEXT))
        better, other = (first, second)[fewer], (second, first)[fewer]
        # Cells that show each of the spellings settle nothing.
        mixed = ((better.kinds == Kind.TEXT) & (other.kinds != Kind.TEXT)).any()
        return column if mixed else choices[fewer]
    # `999` beside `1,234` shows a thousands comma. Otherwise such a cell is an error.
    differ = not np.array_equal(first.words, second.words)
    return choices[1] if differ and column.role != "time" and plain.count(Kind.INTEGER) else column


def numeric_time(vocabulary: Vocabulary, anywhen: bool = False) -> str | None:
    """The spelling in which every number is a recent time ("" for Unix time), or None."""
    numbers = vocabulary.values(Column(vocabulary.name, "category")).is_number
    for spelling in (*COMPACT, ""):
        values = vocabulary.values(Column(vocabulary.name, "time", spelling))
        moments = values.words[numbers].view(np.int64)
        earliest = -3e15 if anywhen else _EARLIEST
        recent = (moments > earliest) & (moments < (4e15 if anywhen else _LATEST))
        if (recent & (values.kinds[numbers] == Kind.INSTANT)).mean() > 0.999:
            return spelling
    return None


def hexadecimal_length(vocabulary: Vocabulary, plain: Values) -> int:
    """The length of the column's texts if they are hexadecimal ids, or else 0."""
    ids = _texts(vocabulary, plain)
    length = len(ids[0]) if ids else 0
    hexadecimal = re.compile(rf"(?=.*\d)[0-9a-fA-F]{{{length}}}")
    matches = sum(bool(hexadecimal.fullmatch(each)) for each in ids)
    return length if 5 <= length <= 15 and matches > 0.9 * len(ids) else 0


def refuse_formatted(vocabulary: Vocabulary, values: Values) -> None:
    """Stop at a column of amounts such as `$11.92`, which as a category would be useless."""
    texts = _texts(vocabulary, values)
    formatted = [bool(_FORMATTED.fullmatch(text[:100])) for text in texts]
    if len(texts) > _FEW_VALUES and np.mean(formatted) >= 0.9:
        first = np.flatnonzero(values.kinds == Kind.TEXT)[formatted.index(True)]
        raise _unclear(vocabulary, first, "is not a plain number")


def refuse_thousands_points(vocabulary: Vocabulary, values: Values) -> None:
    """Stop at `2.444` among whole numbers below 1,000."""
    fractions = np.flatnonzero(values.kinds == Kind.FRACTION)
    whole = values.numbers[values.kinds == Kind.INTEGER]
    if not len(fractions) or len(whole) <= max(_FEW_VALUES, min(len(fractions) // 10, 100)):
        return
    thousands = 1000 * np.abs(values.numbers[fractions])
    rounded = np.rint(thousands)
    fits = (np.abs(thousands - rounded) < 1e-6) & (rounded > 1000) & (rounded < 1e6)
    if whole.max() < 1000 and fits.all() and (rounded % 10).any():
        raise _unclear(vocabulary, fractions[0], "may have a point between its thousands")


def _unclear(vocabulary: Vocabulary, number: int, problem: str) -> CellError:
    return CellError(
        f"column {vocabulary.name!r} holds {vocabulary.cell(number)!r:.60}, which {problem}; "
        "write its numbers in plain digits, or give it a role with `roles=`",
        int(vocabulary.rows[number]),
    )


def _texts(vocabulary: Vocabulary, values: Values) -> list[str]:
    """The first of the cells that are text."""
    return [str(vocabulary.cell(k)).strip() for k in np.flatnonzero(values.kinds == Kind.TEXT)[:50]]
