"""How a column writes its numbers, times and ids, as its distinct cells show."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import Ints
from .._io import CellError
from .._kernels.cells import Kind
from .cells import Values, show_cells
from .schema import COMMA_FORMATS, COMPACT, DATE_ORDERS, Column
from .text import normalize_text, parse_duration, split_amount, split_unit
from .time_text import convert_to_iso, list_time_patterns, looks_like_time
from .vocabulary import Vocabulary

FEW_VALUES = 10  # so few that a weight for each loses nothing
_N_TEXTS = 50  # that Python looks at, of a column's distinct cells
_N_PATTERN_TEXTS = 5  # that each propose a pattern for a time
_N_REWRITTEN = 10_000  # distinct cells that settle a format, where each must go through Python
_MANY_VALUES = 200  # more than a shop has sizes, and too many to learn a weight for each
_MOST = 0.9  # of the distinct cells, which leaves room for strays
# One stray cell must not change how the others are read: it takes two rows, and this share.
_STRAY_SHARE = 0.001
# In microseconds since 1970. Numbers are taken for times only from 2001 to 2039 or, if the user
# says that they are times, from 1875 to 2096.
_RECENT = (1.0e15, 2.2e15)
_ANY_TIME = (-3e15, 4e15)
_SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
# Currencies without a sign. Any other code counts only before a number that is not whole.
_CURRENCY_WORDS = (
    *("kr", "kr.", "Rs", "Rs.", "Rp", "Fr.", "RM", "zł", "USD", "EUR", "GBP", "JPY", "CNY", "INR"),
    *("CHF", "CAD", "AUD", "BRL", "MXN", "KRW", "IDR", "VND", "RUB", "SEK", "NOK", "DKK", "HUF"),
)


def infer_format(column: Column, vocabulary: Vocabulary) -> Column:
    """A column of numbers or times, with the format that its cells show, if they show one."""
    if column.role == "time":
        return _infer_time_format(column, vocabulary)
    if column.reads_numbers and column.role != "open":
        return _infer_number_format(column, vocabulary)
    return column


def infer_number_column(vocabulary: Vocabulary, counts: bool = False, format: str = "") -> Column:
    """How to read a column that must hold numbers. In `counts`, `2,196` and `24.500` are whole."""
    column = infer_format(Column(vocabulary.name, "number", format), vocabulary)
    if column.format or not counts:
        return column
    values = vocabulary.values(column)
    if values.count(Kind.AMBIGUOUS):
        return replace(column, format="thousands-comma")
    with_points = replace(column, format="decimal-comma")
    grouped = vocabulary.values(with_points)
    is_grouped = values.is_number & (grouped.numbers != values.numbers)
    if not is_grouped.any() or grouped.count(Kind.FRACTION):
        return column
    # `5.000` and `12.000` alone are what a program prints for 5 and 12.
    texts = _sample_texts(vocabulary, values.is_number)
    if values.count(Kind.FRACTION) or not all("." in text for text in texts):
        return with_points
    return column


def count_parsed(column: Column, vocabulary: Vocabulary) -> int:
    """How many distinct cells are numbers or times, as the role asks, if perhaps ambiguous ones."""
    values = vocabulary.values(column)
    n_parsed = values.count(Kind.INSTANT) if column.role == "time" else values.is_number.sum()
    return int(n_parsed) + values.count(Kind.AMBIGUOUS)


def _sample_texts(vocabulary: Vocabulary, wanted: NDArray[np.bool_]) -> list[str]:
    """Some of the wanted cells, evenly spread, as text."""
    numbers = np.flatnonzero(wanted)
    return _list_texts(vocabulary.take(numbers[:: len(numbers) // _N_TEXTS + 1]))


def _list_texts(vocabulary: Vocabulary) -> list[str]:
    cells = (cell for array in vocabulary.cells for cell in show_cells(array))
    return [normalize_text(str(cell)).strip() for cell in cells]


def _infer_number_format(column: Column, vocabulary: Vocabulary) -> Column:
    if any(pa.types.is_duration(cells.type) for cells in vocabulary.cells):
        return replace(column, format="duration")
    if not vocabulary.values(Column(column.name, "category")).count(Kind.TEXT):
        return column
    if column.format != "duration":
        column = _infer_unit(column, vocabulary)
    return column if column.format else _infer_commas(column, vocabulary)


def _infer_unit(column: Column, vocabulary: Vocabulary) -> Column:
    """Find the unit that the texts share but for a metric prefix, or that they are durations."""
    values = vocabulary.values(column)
    is_text = values.kinds == Kind.TEXT
    texts = _sample_texts(vocabulary, is_text)
    # Beside bare numbers, `2 kg` or `63%` may be on another scale. Zero is the same on any.
    n_bare = np.count_nonzero(values.is_number & (values.numbers != 0))
    units = Counter(unit for unit in map(_find_unit, texts) if unit is not None)
    if any(split_unit(unit)[0] == "B" for unit in units):
        units["B"] += units.pop("", 0)  # `512B` was taken for billions
    n_durations = sum(parse_duration(text) is not None for text in texts)
    if units:
        unit, _ = units.most_common(1)[0]
        count = sum(n for other, n in units.items() if split_unit(other)[0] == split_unit(unit)[0])
        n_with_unit = is_text.sum() * count / len(texts)
        has_one_scale = (
            not unit or _is_currency(unit) or n_with_unit >= _MOST * (n_with_unit + n_bare)
        )
        is_constant = count >= _MOST * max(units.total(), n_durations)
        has_clocks = unit == "days" and any(":" in text for text in texts)  # `1 days 00:01:42`
        if is_constant and has_one_scale and not has_clocks:
            formatted = replace(column, unit=unit)
            if unit or count_parsed(formatted, vocabulary) > count_parsed(column, vocabulary):
                return formatted
    if not column.format and 2 * n_durations > len(texts) and is_text.sum() > n_bare:
        return replace(column, format="duration")
    return column


def _find_unit(text: str) -> str | None:
    """The unit of an amount. Letters in front, as in `u123` or `v4.10`, mostly make a name."""
    amount = split_amount(text)
    if amount is None:
        return None
    unit = amount.unit
    if not unit or not text.startswith(unit) or _is_currency(unit) or unit == "%":
        return unit
    is_code = re.fullmatch("[A-Z]{3}", unit) is not None
    return unit if is_code and not amount.digits.isdigit() else None


def _is_currency(unit: str) -> bool:
    return unit in _CURRENCY_WORDS or any(unicodedata.category(mark) == "Sc" for mark in unit)


def _infer_commas(column: Column, vocabulary: Vocabulary) -> Column:
    """`0,5` shows a decimal comma, and `1,234.5`, or `999` beside `1,234`, a thousands comma."""
    if column.needs_rewriting:
        vocabulary = vocabulary.sample(_N_REWRITTEN)
    decimal, thousands = (replace(column, format=format) for format in COMMA_FORMATS)
    by_decimal, by_thousands = vocabulary.values(decimal), vocabulary.values(thousands)
    shows_decimal = by_decimal.is_number & ~by_thousands.is_number
    shows_thousands = by_thousands.is_number & ~by_decimal.is_number
    if shows_decimal.any() and shows_thousands.any():
        return column
    if shows_decimal.any():
        # Where most points are surely decimal points, as in `4.5`, so is that of `4.125`.
        has_point = by_thousands.kinds == Kind.FRACTION
        is_grouped = by_decimal.numbers != by_thousands.numbers
        is_mixed = (has_point & ~is_grouped).sum() > (has_point & is_grouped).sum() > 0
        return column if is_mixed else decimal
    values = vocabulary.values(column)
    if shows_thousands.any() or (values.count(Kind.AMBIGUOUS) and values.is_number.any()):
        return thousands
    return column


def _infer_time_format(column: Column, vocabulary: Vocabulary) -> Column:
    plain = vocabulary.values(Column(column.name, "category"))
    if not column.format:
        time_format = find_numeric_time(vocabulary, plain, is_declared=True)
        column = replace(column, format=time_format or "")
    if not plain.count(Kind.TEXT):
        return column
    values = vocabulary.values(column)
    is_text = values.kinds == Kind.TEXT
    if is_text.any() and not column.has_time_pattern:
        texts = vocabulary.take(np.flatnonzero(is_text))
        zoned = replace(column, zone_names=True)
        if count_parsed(zoned, texts.sample(_N_TEXTS)):
            column = zoned
        elif not column.format and 2 * len(texts) > len(vocabulary):
            column = replace(column, format=_find_time_pattern(texts))
    if column.format:
        return column
    if column.needs_rewriting:
        vocabulary = vocabulary.sample(_N_REWRITTEN)
    # The order of day and month is settled if some cells show one, and none the other.
    orders = [replace(column, format=order) for order in DATE_ORDERS]
    day_first, month_first = (vocabulary.values(order).kinds == Kind.INSTANT for order in orders)
    shows_day_first, shows_month_first = day_first > month_first, month_first > day_first
    if shows_day_first.any() == shows_month_first.any():
        return column
    return orders[0] if shows_day_first.any() else orders[1]


def _find_time_pattern(vocabulary: Vocabulary) -> str:
    """The `strptime` pattern that reads most of these texts, or "" if none does."""
    some_texts = _list_texts(vocabulary.sample(_N_PATTERN_TEXTS))
    patterns = dict.fromkeys(p for text in some_texts for p in list_time_patterns(text))
    if not patterns:
        return ""
    texts = _list_texts(vocabulary.sample(_N_REWRITTEN))
    n_read = Counter({p: sum(bool(convert_to_iso(text, p)) for text in texts) for p in patterns})
    (best, n_best), *others = n_read.most_common()
    if n_best < _MOST * len(texts):
        return ""
    for other, n_other in others:
        if n_other == n_best and other.index("%d") != best.index("%d"):
            raise CellError(
                f"column {vocabulary.name!r} holds {texts[0]!r:.60}, which can be read two ways; "
                f"train with its role as 'time:{best}' or 'time:{other}'"
            )
    return best


def find_numeric_time(
    vocabulary: Vocabulary, plain: Values, is_declared: bool = False
) -> str | None:
    """The format in which a column's numbers are all times ("" for Unix time), or None."""
    is_number = plain.is_number
    if not is_number.any():
        return None
    earliest, latest = _ANY_TIME if is_declared else _RECENT
    for format in (*COMPACT, ""):
        values = vocabulary.values(Column(vocabulary.name, "time", format))
        moments = values.words[is_number].view(np.int64)
        is_time = (
            (values.kinds[is_number] == Kind.INSTANT) & (earliest < moments) & (moments < latest)
        )
        if is_time.mean() > 0.999:
            return format
    first_day, last_day = _SPREADSHEET_DAYS
    numbers = plain.numbers[is_number]
    if is_declared and np.mean((first_day < numbers) & (numbers < last_day)) > _MOST:
        return "spreadsheet"
    return None


def find_hexadecimal_length(vocabulary: Vocabulary, plain: Values) -> int:
    """The length of the column's texts if they are hexadecimal ids, or else 0."""
    ids = _sample_texts(vocabulary, plain.kinds == Kind.TEXT)
    length = len(ids[0]) if ids else 0
    hexadecimal = re.compile(rf"(?=.*\d)[0-9a-fA-F]{{{length}}}")
    n_matches = sum(bool(hexadecimal.fullmatch(text)) for text in ids)
    return length if 5 <= length <= 15 and n_matches > _MOST * len(ids) else 0


def infer_category_flags(column: Column, vocabulary: Vocabulary, probe: Vocabulary) -> Column:
    """A category or a list, with the parse flags that its cells call for."""
    name = column.name
    values = vocabulary.values(Column(name, "category", decimals_are_text=True, na_is_text=True))
    # The length of hexadecimal ids tells when pandas has read `623049e6` as a float.
    id_length = find_hexadecimal_length(probe, probe.values(Column(name, "category")))
    if (values.numbers >= 10.0**id_length).any():
        id_length = 0
    column = replace(column, id_length=id_length)
    if column.role == "tokens":
        return column

    booleans = probe.values(Column(name, "category", letter_booleans=True))
    is_boolean = (booleans.kinds == Kind.INTEGER) & (booleans.words < 2)
    is_fraction = values.kinds == Kind.FRACTION
    with np.errstate(over="ignore"):
        rounded = values.numbers[is_fraction].astype(np.float32)
    n_merged = _count_merged_rows(rounded, vocabulary.counts[is_fraction])
    return replace(
        column,
        refuses_rounded=True,
        letter_booleans=bool((is_boolean | (booleans.kinds == Kind.MISSING)).all()),
        decimals_are_text=_is_more_than_strays(n_merged, vocabulary),
        na_is_text=_tells_na_from_null(vocabulary, values),
    )


def _count_merged_rows(numbers: NDArray[Any], counts: Ints) -> int:
    """The rows of the cells that share their number with a commoner cell."""
    levels, codes = np.unique(numbers, return_inverse=True)
    commonest = np.zeros(len(levels), np.int64)
    np.maximum.at(commonest, codes, counts)
    return int(counts.sum() - commonest.sum())


def _is_more_than_strays(n_rows: int, vocabulary: Vocabulary) -> bool:
    return n_rows > max(1, _STRAY_SHARE * vocabulary.n_rows)


def _tells_na_from_null(vocabulary: Vocabulary, values: Values) -> bool:
    """Whether a column of words has both `NA`, or the like, and another mark for missing.

    `values` are parsed with `NA` as text.
    """
    is_null = values.kinds == Kind.MISSING
    if not _is_more_than_strays(int(vocabulary.counts[is_null].sum()), vocabulary):
        return False
    plain = vocabulary.values(Column(vocabulary.name, "category"))
    return plain.count(Kind.TEXT) > 0 and plain.count(Kind.MISSING) > is_null.sum()


def holds_versions(vocabulary: Vocabulary, values: Values) -> bool:
    """Whether decimals count releases: `4.1` and `4.10` both occur, but `4.05` and `4.90` never."""
    if not values.count(Kind.FRACTION):
        return False
    written = vocabulary.values(Column(vocabulary.name, "category", decimals_are_text=True))
    is_fraction = written.kinds == Kind.FRACTION
    numbers, counts = written.numbers[is_fraction], vocabulary.counts[is_fraction]
    is_padded = written.words[is_fraction] != numbers.view(np.uint64)  # its zeros are in its word
    if not is_padded.any():
        return False
    decimals = (numbers % 1).round(9)
    if (decimals < 0.1).any() or (decimals[is_padded] == 0.9).any():
        return False
    is_first = decimals == 0.1
    return _is_more_than_strays(_count_merged_rows(numbers[is_first], counts[is_first]), vocabulary)


def refuse_unread_measurements(vocabulary: Vocabulary, values: Values) -> None:
    """Stop at amounts or times that no format reads, since they would be a useless category."""
    is_text = values.kinds == Kind.TEXT
    n_texts = np.count_nonzero(is_text)
    if n_texts <= FEW_VALUES:
        return
    texts = _sample_texts(vocabulary, is_text)
    way_out = "or give it the role category or ignore"
    times = [text for text in texts if looks_like_time(text)]
    if 2 * len(times) > len(texts):
        raise CellError(
            f"column {vocabulary.name!r} holds times such as {times[0]!r:.60}, in a format that is "
            f"not known; write them as in 2019-11-24 13:05, {way_out}"
        )
    units: Counter[str] = Counter()
    for text in texts:
        # Without a currency, `12A` or `1.6 TDI` may well be a name.
        is_measured = n_texts > _MANY_VALUES and re.search(r"\d[.,]\d+ ?[^\W\d]{1,3}$", text)
        unit = _find_unit(text)
        if unit and (is_measured or _is_currency(unit)):
            units[unit] += 1
    if len(units) > 1 and 2 * units.total() > len(texts):
        (first, _), (second, _) = units.most_common(2)
        raise CellError(
            f"column {vocabulary.name!r} holds amounts in both {first!r} and {second!r}; convert "
            f"them to one unit, {way_out}"
        )


def refuse_thousands_points(vocabulary: Vocabulary, values: Values) -> None:
    """Stop at `2.444` among whole numbers below 1,000."""
    fractions = np.flatnonzero(values.kinds == Kind.FRACTION)
    whole = values.numbers[values.kinds == Kind.INTEGER]
    if not len(fractions) or len(whole) <= max(FEW_VALUES, min(len(fractions) // 10, 100)):
        return
    thousands = 1000 * np.abs(values.numbers[fractions])
    rounded = np.rint(thousands)
    fits = (np.abs(thousands - rounded) < 1e-6) & (rounded > 1000) & (rounded < 1e6)
    if whole.max() < 1000 and fits.all() and (rounded % 10).any():
        raise CellError(
            f"column {vocabulary.name!r} holds {vocabulary.cell(fractions[0])!r:.60}, which may "
            "have a point between its thousands; if so, give it the role number:decimal-comma, "
            "and if not, the role number",
            int(vocabulary.rows[fractions[0]]),
        )
