"""What the SQL and the ONNX scorer share: how they find a cell's code, and a row's weight.

Neither parses text. A pattern says which cells the host's own cast reads as `predict` does, and
which ones only `predict` can read; those are refused. The patterns match a whole text, and mean
the same to PostgreSQL and to RE2.
"""

import math
import unicodedata
from dataclasses import dataclass

import numpy as np

from .._features import Column, Transform
from .._glm import Floats, Ints
from .._kernels.cells import Kind
from .table import NO_BREAK_SPACES, TermWeights, Value, WeightTable

MAX_EXACT = 2**53  # below this, a double tells each integer from the next
MAX_EXACT_SINGLE = 2**24

# Unix time is in the first of these units that puts it before the year 5138.
UNIX_TICKS_A_SECOND = (1.0, 1e3, 1e6, 1e9)
MAX_UNIX_SECONDS = 1e11
MIN_UNIX_SECONDS = 1e8  # a smaller positive number is no time
# A spreadsheet counts days from 30 December 1899, up to the year 10000.
SPREADSHEET_1970 = 25_569.0
MAX_SPREADSHEET_DAYS = 2_958_466.0

DATE = "[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
INTEGER = "[-+]?(?:[0-9]+(?:[.]0*)?|[.]0+)"
# What a spreadsheet leaves of a long id, such as `1.20201E+17`.
ROUNDED_ID = "[-+]?[0-9](?:[.,][0-9]{1,9})?[eE][+](?:1[1-9]|[2-9][0-9])"
# In a category, a decimal of 18 digits or more is text.
LONG_DECIMAL = "[-+0.]*[1-9](?:[.]?[0-9]){16,}[.]?[1-9].*"

_ANY_DIGIT = ".*[0-9\uff10-\uff19].*"
_THOUSANDS = f"[0-9]{{1,3}}(?:[.,' {NO_BREAK_SPACES}][0-9]{{3}})+(?:[.,][0-9]*)?"
_GROUPED_NUMBER = f"[-+]?(?:[0-9]*,[0-9]+|[0-9]+,|{_THOUSANDS})(?:[eE][-+]?[0-9]+)?"
# Such as `+4.1`, `04.1`, `.5`, `41e-1` or `4.1e0`.
_UNUSUAL_FRACTION = (
    "(?:[+][0-9]*|-?(?:0[0-9]+)?)[.]0*[1-9][0-9]*|[-+]?[0-9]*(?:[0-9][eE]-|[.][0-9]*[eE])[-+0-9]+"
)
_ACCENT, _ACCENTED_LETTER = "[\u0300-\u036f]", "[\u00c0-\u024f\u1e00-\u1eff]"


def number_pattern(column: Column) -> str:
    """The texts that are cast to a double."""
    forms = [
        "[0-9]+",
        "(?:[0-9]+[.][0-9]*|[.][0-9]+)(?:[eE][-+]?[0-9]{1,3})?",
        "[0-9][eE][-+][0-9]{1,3}",
    ]
    if column.reads_numbers or column.reads_times:
        forms.append("[0-9]{1,3}[eE][-+]?[0-9]{1,2}")  # in a category, a hexadecimal id
    if column.reads_numbers:
        forms.append("[iI][nN][fF](?:[iI][nN][iI][tT][yY])?")
    return f"[-+]?(?:{'|'.join(forms)})"


def formatted_pattern(column: Column) -> str | None:
    """The texts that `predict` may read as a number or a time. A scorer casts or refuses each."""
    if column.reads_times or column.needs_rewriting:
        return _ANY_DIGIT
    return _GROUPED_NUMBER if column.reads_numbers else None


def boolean_words(column: Column) -> dict[str, int]:
    """The words that stand for 1 and 0 in this column, in any case."""
    return {"true": 1, "false": 0} | ({"t": 1, "f": 0} if column.letter_booleans else {})


def single_edges(transform: Transform) -> list[float]:
    """A number is compared with the edges after both are rounded to float32."""
    return list(np.array(transform.edges, np.float32).tolist())


@dataclass(frozen=True)
class ValueCodes:
    """The codes of a column's values, by what each is looked up with.

    Whole numbers are in `integers`, and by their digits in `texts` too. Other numbers are in
    `floats`, where a fraction is rounded to float32 unless the column `hashes_digits`.
    `unseen` is the code of any other value. A text that is not listed and matches `doubtful` may
    be another spelling of one that is, and must be refused.
    """

    texts: dict[str, int]
    integers: dict[int, int]
    floats: dict[float, int]
    times: dict[int, int]
    unseen: int
    doubtful: str | None

    @classmethod
    def of(cls, table: WeightTable, transform: Transform) -> "ValueCodes":
        column, values = table.columns[transform.column], table.values[transform.column]
        texts: dict[str, int] = {}
        integers, floats, times = {}, {}, {}
        unseen = table.n_codes(transform) - 1
        for code, value in enumerate(values, unseen - len(values)):
            is_written_decimal = value.kind == Kind.FRACTION and column.decimals_are_text
            if value.kind == Kind.TEXT or is_written_decimal:
                texts |= dict.fromkeys(_spellings(value), code)
            elif value.kind == Kind.INSTANT:
                times[value.number] = code
            elif value.kind == Kind.INTEGER:
                texts[value.text] = code
                integers[value.number] = code
            elif _can_match_float(column, value):
                floats[value.number] = code
            else:
                raise ValueError(
                    f"column {column.name!r} has a weight for the exact bits of {value.cell:.60}, "
                    "which SQL and ONNX cannot match; train the model again, or export to "
                    ".parquet, .csv or .clk"
                )
        return cls(texts, integers, floats, times, unseen, _doubtful_pattern(column, values))

    @property
    def has_long_integers(self) -> bool:
        return any(abs(integer) >= MAX_EXACT for integer in self.integers)


def _doubtful_pattern(column: Column, values: list[Value]) -> str | None:
    forms = []
    if any(value.kind == Kind.INSTANT for value in values):
        forms.append(f"{DATE}[T ].*")
    if column.decimals_are_text:
        forms.append(_UNUSUAL_FRACTION)
    if column.hash >= 3 and any(" " in value.text for value in values):
        forms.append(f".*[{NO_BREAK_SPACES}].*")
    if not all(value.text.isascii() for value in values):  # a mix of NFC and NFD
        forms.append(f".*(?:{_ACCENT}.*{_ACCENTED_LETTER}|{_ACCENTED_LETTER}.*{_ACCENT}).*")
    return "|".join(forms) or None


def _can_match_float(column: Column, value: Value) -> bool:
    """Hash 2 tells `2e+11` from its integer, and may read 16 digits one bit unlike a cast."""
    if value.kind == Kind.ROUNDED:
        return bool(abs(value.number) >= 2**64)
    n_digits = len(value.text.replace(".", "").lstrip("-0"))
    return column.hash >= 3 or n_digits < 16 or not column.reads_numbers


def _spellings(value: Value) -> list[str]:
    """Neither SQL nor ONNX has a portable way to compose characters, so both forms are listed."""
    return sorted({value.text, value.cell, unicodedata.normalize("NFD", value.text)})


@dataclass(frozen=True)
class TermLookup:
    """A term's weights by key: a row's codes for the `transforms`, as digits in the `bases`.

    A row in which one of the `averaged` transforms is missing has the key 0.
    """

    transforms: tuple[Transform, ...]
    bases: list[int]
    averaged: list[Transform]
    keys: Ints
    weights: Floats


@dataclass(frozen=True)
class IdLookup:
    """The numbers of a derived column's ids, by key as in `TermLookup`; see `IdNumbers`.

    `unknown` is the column's value for any other id. No row has the first key, -1.
    """

    transforms: list[Transform]
    bases: list[int]
    keys: Ints
    numbers: Floats
    unknown: float

    @classmethod
    def of(cls, table: WeightTable, column: Column) -> "IdLookup":
        ids = table.id_numbers[column.name]
        bases = [table.n_codes(transform) for transform in ids.transforms]
        keys = np.append(-1, np.ravel_multi_index(tuple(ids.codes.T), bases))
        is_age = column.measure == "age"
        values = ids.numbers if is_age else ids.numbers.astype(np.float32)
        numbers = np.append([0.0], values).astype(np.float64)
        return cls(ids.transforms, bases, keys, numbers, unknown=-1.0 if is_age else 0.0)


def term_lookups(table: WeightTable) -> list[TermLookup]:
    """One for each term that has a weight."""
    return [
        _term_lookup(table, weights)
        for weights in table.terms
        if len(weights.weights) or weights.average.any()
    ]


def _term_lookup(table: WeightTable, weights: TermWeights) -> TermLookup:
    transforms = weights.term.transforms
    bases = [table.n_codes(transform) for transform in transforms]
    if math.prod(bases) >= 2**63:
        raise ValueError(f"the term {weights.term.name} has too many values to number in 64 bits")
    keys = np.ravel_multi_index(tuple(weights.codes.T), bases)
    averaged = [transform for transform in transforms if transform.averaged]
    if not averaged or not weights.average.any():
        return TermLookup(transforms, bases, [], keys, weights.weights)
    # No weight has the key 0, in which every transform is missing, since one of them never was.
    with_average = np.vstack([weights.average, weights.weights])
    return TermLookup(transforms, bases, averaged, np.append(0, keys), with_average)
