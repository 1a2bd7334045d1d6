"""Guessing one column's role from its first values.

Only what the cells mean is looked at, never their Arrow type, so text and typed columns agree.
"""

import math
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .arrow import CellError, Kind, Values, bad_cell, cell_error, shown_cell, values_of
from .recipe import SPELLINGS, Column
from .strays import few_strays, first_formatted, first_thousands_point, texts

SAMPLE_ROWS = 20_000
_ID_NAME = re.compile(
    r"c \d+|(.* )?(id|ids|uid|uuid|guid|key|code|zip|zipcode|postcode|hash|category|cat|type"
    r"|version|user|site|app|ad|item|campaign|creative|advertiser|publisher|device|domain|product"
    r"|customer|placement|city|country|region)( ?id)?( \d+)?"
)
# What comes back in a long log, unlike a row's `id` or a `request_id`.
_RETURNING_NAME = re.compile(
    r"c \d+|(.* )?(uid|ip|(user|visitor|customer|member|account|cookie|device|item|product|ad)"
    r"( ?(id|uuid|guid|key|hash))?)"
)
_AMOUNT_NAME = re.compile(r"\b(n|count|cnt|total|per|price|amount|age|cost|income|duration)\b")
_TIME_NAME = re.compile(r"\b(time|timestamp|ts|date|datetime|epoch|at|created)\b")
_FEW_VALUES = 8  # so few that a weight for each costs nothing
_FEW_WORDS = 3  # such as `unknown` or `?` among numbers
_ENOUGH_ROWS = 100  # to tell that values do not repeat
_BUCKETS = 64  # about the most that a column fills


def guessed_column(name: str, array: pa.Array) -> tuple[Column, int]:
    """The column, and about how many distinct features it has in these rows."""
    values = _checked(Column(name, "category"), array)
    present = values.kinds != Kind.MISSING
    n_distinct = _n_distinct(values.words[present] + values.kinds[present])
    unique = present.sum() >= _ENOUGH_ROWS and n_distinct >= 0.999 * present.sum()
    if column := _as_time(name, array) or _as_measure(name, array, unique):
        if (row := first_thousands_point(values)) is not None:
            raise cell_error(Column(name, "count"), Kind.UNREADABLE, shown_cell(array, row), row)
        return column, min(n_distinct, _BUCKETS)
    if not _hexadecimal_length(array, values):
        _refuse_strays(name, array, values, n_distinct, unique)
    may_return = len(array) >= SAMPLE_ROWS and _RETURNING_NAME.fullmatch(_in_words(name))
    if unique and not may_return:
        return Column(name, "ignore", reason="values do not repeat"), n_distinct
    return _category(name, array, values), n_distinct


def chosen_column(name: str, choice: str, array: pa.Array) -> tuple[Column, int]:
    """As `guessed_column`, given the role, perhaps with a spelling after a colon."""
    role, _, spelling = choice.partition(":")
    column = Column(name, role, spelling)
    if role != "category" and not spelling and (spelled := _spelled(column, array)):
        column = spelled[0]
    values = _checked(column, array)
    if role == "category":
        return _category(name, array, values), _n_distinct(values.words)
    return (_with_buckets(column, _numbers(values)) if role == "number" else column), _BUCKETS


def _checked(column: Column, array: pa.Array) -> Values:
    values = values_of(array, column)
    if not values.readable:
        row = len(values.kinds) - 1
        raise cell_error(column, int(values.kinds[row]), bad_cell(array, row), row)
    return values


def _refuse_strays(
    name: str, array: pa.Array, values: Values, n_distinct: int, unique: bool
) -> None:
    """Stop at a cell without which the column would be a count, a number or a time."""
    number = Column(name, "number")
    if n_distinct > _FEW_VALUES and not _named_id(_in_words(name)):
        row = first_formatted(number, array, values)
        if row is not None:
            raise cell_error(number, Kind.UNREADABLE, shown_cell(array, row), row)
    for reading in (Column(name, "time"), number):
        strays = few_strays(reading, array, values)
        if strays is None:
            continue
        rows = np.flatnonzero(~strays & (values.kinds != Kind.MISSING))
        rest = pa.array(texts(array, rows), pa.string())
        column: Column | None = reading
        with suppress(CellError):  # two spellings fit, and each gives this role
            column = _as_measure(name, rest, unique) if reading is number else _as_time(name, rest)
        if column and column.n_features:
            row = int(strays.argmax())
            raise cell_error(column, Kind.UNREADABLE, shown_cell(array, row), row)


def _spelled(column: Column, array: pa.Array) -> tuple[Column, Values] | None:
    """The column with the one spelling that reads all its cells, or None if neither does."""
    readings = [replace(column, spelling=spelling) for spelling in SPELLINGS[column.role][1:]]
    good = [(one, values) for one in readings if (values := values_of(array, one)).readable]
    if len(good) == 2:
        # `999` beside `1,234` shows a thousands comma. Else such a cell is an error.
        plain = values_of(array, Column(column.name, "category"))
        differ = not np.array_equal(good[0][1].words, good[1][1].words)
        if differ and column.role != "time" and (plain.kinds == Kind.INTEGER).any():
            return good[1]
        return column, _checked(column, array) if differ else good[0][1]
    return good[0] if good else None


def _n_distinct(words: NDArray[np.uint64]) -> int:
    return int(np.count_nonzero(np.diff(np.sort(words)))) + bool(len(words))


def _n_words(values: Values) -> int:
    return _n_distinct(values.words[values.kinds == Kind.TEXT])


def _numbers(values: Values) -> NDArray[np.float64]:
    return values.numbers[values.is_number & (np.abs(values.numbers) < 1e38)]


def _in_words(name: str) -> str:
    """`siteID` and `site_id` as `site id`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name[:200])).lower()


def _named_amount(words: str) -> bool:
    return bool(_AMOUNT_NAME.search(words)) and not words.endswith("id")


def _named_id(words: str) -> bool:
    return bool(_ID_NAME.fullmatch(words)) and not _named_amount(words)


def _hexadecimal_length(array: pa.Array, values: Values) -> int:
    """The length of the column's texts if they are hexadecimal ids, or else 0."""
    ids = texts(array, np.flatnonzero(values.kinds == Kind.TEXT)[:50])
    length = len(ids[0]) if ids else 0
    hexadecimal = re.compile(rf"(?=.*\d)[0-9a-fA-F]{{{length}}}")
    return length if 5 <= length <= 15 and all(map(hexadecimal.fullmatch, ids)) else 0


def _category(name: str, array: pa.Array, values: Values) -> Column:
    """Note the length of hexadecimal ids, to tell when pandas has read `623049e6` as a float."""
    if length := _hexadecimal_length(array, values):
        return Column(name, "category", id_length=length * all(_numbers(values) < 10.0**length))
    return Column(name, "category")


def _as_time(name: str, array: pa.Array) -> Column | None:
    spelled = _spelled(Column(name, "time"), array)
    if not spelled or _n_words(spelled[1]) > _FEW_WORDS:
        return None
    column, values = spelled
    numbers = _numbers(values)
    if not len(numbers):
        return column if (values.kinds == Kind.INSTANT).any() else None

    # Unix time from 2001 to 2039, in any unit: known by its name, or by rising as a log's does.
    low, high = numbers.min(), numbers.max()
    if not any(1e9 * unit <= low and high < 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9)):
        return None
    steps = np.diff(numbers)
    rising = (steps > 0).sum() > _FEW_VALUES and (steps < 0).sum() < 0.2 * (steps > 0).sum()
    words = _in_words(name)
    is_time = not _ID_NAME.fullmatch(words) and (rising or _TIME_NAME.search(words))
    return column if is_time else None


def _as_measure(name: str, array: pa.Array, unique: bool) -> Column | None:
    """A count, a number or a counter. None leaves the column to be a category."""
    words = _in_words(name)
    named_amount, named_id = _named_amount(words), _named_id(words)
    if named_id and not words.startswith("c "):
        return None
    spelled = _spelled(Column(name, "number"), array)
    if not spelled or (spelled[1].kinds == Kind.INSTANT).any():
        return None
    column, values = spelled
    numbers = _numbers(values)
    levels, counts = np.unique(numbers, return_counts=True)
    if _n_words(values) > min(_FEW_WORDS, len(levels) // _FEW_VALUES):
        return None
    if (levels != np.floor(levels)).any() or np.isinf(values.numbers).any():
        return _with_buckets(column, numbers)
    if named_id or len(levels) <= _FEW_VALUES or np.abs(levels).max() > 1e12:
        return None

    if not named_amount:
        steps = np.diff(numbers)
        one_way = steps.min() >= 0 or steps.max() <= 0
        if one_way and len(levels) > max(0.5 * len(numbers), _ENOUGH_ROWS - 1):
            return Column(name, "ignore", reason="a counter")
        if _numbered_as_seen(numbers, levels) or _spiky(levels, counts) or _ranks(numbers):
            return None
    lowest, low, lower, middle, upper, high, highest = np.quantile(
        numbers, [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99]
    )
    long_tail = high - middle > 1.5 * (middle - low) or highest - high > 1.5 * (high - lowest)
    if long_tail and low >= -1 and highest >= 4 * max(low, 1):
        return replace(column, role="count")
    # Evenly spread values have half of their range between the quartiles, and are ids.
    peaked = upper - lower < 0.4 * (highest - lowest) and len(numbers) >= _ENOUGH_ROWS
    if named_amount or (peaked and len(levels) > _BUCKETS and not (unique and low > 1e8)):
        return _with_buckets(column, numbers)
    return None


def _numbered_as_seen(numbers: NDArray[np.float64], levels: NDArray[np.float64]) -> bool:
    """Whether each new value is the next number, as label encoding leaves ids."""
    return bool(np.diff(np.maximum.accumulate(numbers)).max() <= 1 and numbers[0] == levels[0])


def _spiky(levels: NDArray[np.float64], counts: NDArray[np.intp]) -> bool:
    """Whether frequent values have rare neighbours. A count's frequency changes smoothly."""
    gaps = np.diff(levels).astype(np.int64)
    adjacent = gaps == np.gcd.reduce(gaps)
    beside = np.append(counts[1:] * adjacent, 0) + np.insert(counts[:-1] * adjacent, 0, 0)
    lonely = counts >= 2 + 2 * beside
    # A count too may pile up at a default, at its least value and at a cap.
    judged = np.ones(len(levels), bool)
    judged[[0, -1, int(counts.argmax())]] = False
    return bool(counts[lonely & judged].sum() > max(0.15 * counts[judged].sum(), 8))


def _ranks(numbers: NDArray[np.float64]) -> bool:
    """Whether the values follow Zipf's law throughout, as ids numbered by popularity do.

    Each doubling then holds the same share of the rows of the one before. Counts fall off faster.
    """
    doublings = np.bincount(np.log2(numbers - numbers.min() + 1).astype(np.intp))[2:-1]
    rows = doublings[np.minimum.accumulate(doublings) >= 30]
    if len(rows) < 4 or len(numbers) < 8_000:
        return False
    steps, noise = np.arange(len(rows)), rows**-0.5
    slope, level = np.polyfit(steps, np.log(rows), 1, w=1 / noise)
    misfit = np.abs(np.log(rows) - level - slope * steps)
    return bool(slope < 0.05 and (misfit < 0.03 + 2.5 * noise).all())


def _with_buckets(column: Column, numbers: NDArray[np.float64]) -> Column:
    """Put the finest buckets where the values are. Coarse rounding keeps the values private."""
    numbers = numbers.astype(np.float32).astype(np.float64)
    numbers = numbers[numbers != 0]
    if not len(numbers):
        return column
    low, middle, high = np.quantile(numbers, [0.1, 0.5, 0.9])
    if low > 0 and high > 8 * low:
        return replace(column, scale=_power_of_two(low))
    scale = _power_of_two((high - low) / 2.5 or np.ptp(numbers) or abs(middle))
    return replace(column, centre=round(middle / scale) * scale, scale=scale)


def _power_of_two(near: float) -> float:
    return 2.0 ** round(math.log2(near))
