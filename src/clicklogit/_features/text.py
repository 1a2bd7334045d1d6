"""What is done to one text in Python: putting it in plain form, and finding its items or words.

The kernels parse plain numbers and times. Text that is formatted for people is rewritten first:
once for each distinct cell of a batch, and for each cell of a single row.
"""

import ast
import re
import unicodedata
from functools import cache
from typing import Any, NamedTuple

from .._kernels.cells import Kind, list_missing_words, read_text
from .schema import HASH_VERSION, Column
from .time_text import convert_to_iso, convert_to_utc

_TEXT_TYPES = (str, bytes)
_ASCII_SPACES = " \t\n\v\f\r"
_NO_BREAK_SPACES = re.compile("[\u00a0\u2007\u2009\u202f]")
_MAX_FORMATTED_LENGTH = 100  # which bounds the patterns' backtracking

# `$11.92`, `11,92 zł`, `-€3`, `(3.5%)`, `1.2K`, `Rs. 1,23,456`, `85 m2`
_AMOUNT = re.compile(
    r"(?P<bracket>\()?(?P<sign>[-+])?(?P<prefix>[^-+\d\s().,]{1,4}\.?)? ?(?P<late_sign>[-+])?"
    r"(?P<digits>\d(?:[\d.,' ]*\d)?|[.,]\d+)(?P<scale>[kKMB]\b)? ?"
    r"(?P<suffix>[^-+\d\s().,:_@/][^\d()]{0,11}(?:(?<=[mt])[23])?)?(?(bracket)\))"
)
_EXPONENTS = {None: 0, "k": 3, "K": 3, "M": 6, "B": 9}
_METRIC_PREFIXES = dict(zip("nμumckKMGT", (-9, -6, -6, -3, -2, 3, 3, 6, 9, 12), strict=True))
_USUAL_PREFIXES = {
    **{"s": "nμum", "m": "mck", "g": "mk", "l": "mc", "L": "mc"},
    **{"B": "kKMGT", "bps": "kKMG", "Hz": "kMG", "W": "kM", "Wh": "kM"},
}
# From a unit such as `km` to its base unit and power of ten
_METRIC_UNITS = {
    prefix + base: (base, _METRIC_PREFIXES[prefix])
    for base, prefixes in _USUAL_PREFIXES.items()
    for prefix in prefixes
}
_PLURALS = {
    unit: f"{unit}s" for unit in ("second", "minute", "hour", "day", "week", "month", "year")
}
_INDIAN_GROUPS = re.compile(r"\d\d?(,\d\d)+,\d{3}(\.\d+)?")
_TYPOGRAPHY = str.maketrans("\u2212\u2019", "-'")
# `01:42`, `00:01:42.5`, and pandas' and Python's `-1 days +23:59:00` and `1 day, 0:00:05`
_CLOCK_DURATION = re.compile(
    r"(?:(?P<days>-?\d+) days?,? ?\+?)?"
    r"(?:(?P<minus>-)?(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:\.\d+)?))?"
)
# `1h 2m 3s`, and ISO 8601's `PT1H2M3S`
_WORDED_DURATION = re.compile(
    r"(?P<minus>-)?(?:(?P<days>\d+) ?d ?)?(?:(?P<hours>\d+) ?hr? ?)?"
    r"(?:(?P<minutes>\d+) ?m(?:in)? ?)?(?:(?P<seconds>\d+(?:\.\d+)?) ?s(?:ec)?)?"
)
_SECONDS = {"hours": 3600, "minutes": 60, "seconds": 1}

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_LITERAL = rf"{_QUOTED}|[-+]?\d[\d.]*+(?:e[-+]?\d+)?|None|null|nan|[Tt]rue|[Ff]alse"
# NumPy prints no commas, and its scalars as `np.int64(1)`.
_LIST_ITEM = re.compile(rf"(?:np\.\w+\()?({_LITERAL})\)?")
_LITERALS = re.compile(rf"\s*+(?:(?>{_LIST_ITEM.pattern})(?:,\s*+|\s++|$))*+")
_BARE_ITEMS = re.compile(r"[^][{}:,]+(?:,[^][{}:,]+)+")
_BRACKETS = ("[]", "{}", "()")


@cache
def missing_words(column: Column | None = None) -> frozenset[str]:
    """The texts that mean a missing value once trimmed: in general, or in one column."""
    rule = (column or Column("", "category")).rule()
    words = list_missing_words()
    return frozenset(word for word in words if read_text(word.encode(), rule)[0] == Kind.MISSING)


def is_missing(text: str) -> bool:
    return _NO_BREAK_SPACES.sub(" ", text).strip(_ASCII_SPACES) in missing_words()


def normalize_text(text: str, hash_version: int = HASH_VERSION) -> str:
    """The same text for what looks the same: composed (NFC), and with ordinary spaces."""
    if text.isascii():
        return text
    if hash_version >= 3:
        text = _NO_BREAK_SPACES.sub(" ", text)
    return unicodedata.normalize("NFC", text) if hash_version >= 2 else text


def rewrite_cell(column: Column, cell: Any) -> Any:
    """Text or bytes as the kernels parse them in this column. Any other cell stays as it is."""
    if not isinstance(cell, _TEXT_TYPES) or (cell.isascii() and not column.needs_rewriting):
        return cell
    if isinstance(cell, bytes):
        text = _rewrite_text(column, cell.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape")
    return _rewrite_text(column, cell)


def _rewrite_text(column: Column, text: str) -> str:
    text = normalize_text(text, column.hash)
    if not column.needs_rewriting or len(text) > _MAX_FORMATTED_LENGTH:
        return text
    text = text.strip()
    if column.has_time_pattern:
        return convert_to_iso(text, column.format) or text
    if column.zone_names:
        return convert_to_utc(text, column.format)
    if column.format == "duration":
        seconds = parse_duration(text)
        return text if seconds is None else f"{seconds:.6f}"
    return _convert_to_unit(text, column.unit or "")


class Amount(NamedTuple):
    """`-$1,200K` has the unit `$`, the digits `-1,200` and the exponent 3."""

    unit: str
    digits: str
    exponent: int


def split_amount(text: str) -> Amount | None:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    match = _AMOUNT.fullmatch(text[: _MAX_FORMATTED_LENGTH + 1])
    if not match or (match["prefix"] and match["suffix"]):
        return None
    digits = match["digits"]
    if _INDIAN_GROUPS.fullmatch(digits):
        digits = digits.replace(",", "")
    if match["bracket"] or "-" in (match["sign"], match["late_sign"]):
        digits = f"-{digits}"
    unit = match["prefix"] or match["suffix"] or ""
    return Amount(_PLURALS.get(unit, unit), digits, _EXPONENTS[match["scale"]])


def split_unit(unit: str) -> tuple[str, int]:
    """Its base unit and its power of ten, as `("m", 3)` for `km`."""
    return _METRIC_UNITS.get(unit, (unit, 0))


def _convert_to_unit(text: str, unit: str) -> str:
    """An amount as a bare number of `unit`, which keeps its commas. Other text stays as it is."""
    amount = split_amount(text)
    if amount is None:
        return text
    base, power = split_unit(unit)
    if base == "B" and not amount.unit and text.endswith("B"):  # bytes, and not billions
        amount = Amount("B", amount.digits, 0)
    amount_base, amount_power = split_unit(amount.unit or unit)
    if amount_base != base:
        return text
    exponent = amount.exponent + amount_power - power
    if not exponent:
        return amount.digits
    point = ".0" if amount.digits.lstrip("-").isdigit() else ""  # `1234e3` would be an id
    return f"{amount.digits}{point}e{exponent}"


def parse_duration(text: str) -> float | None:
    """The seconds in a duration. `01:42` is minutes and seconds."""
    if len(text) > _MAX_FORMATTED_LENGTH:
        return None
    if text.startswith("P") and "T" in text:
        text = text[1:].replace("T", "").lower()
    match = _CLOCK_DURATION.fullmatch(text) or _WORDED_DURATION.fullmatch(text)
    if not match or not any(match.group("days", *_SECONDS)):
        return None
    seconds = sum(float(match[unit] or 0) * size for unit, size in _SECONDS.items())
    seconds += 86_400 * int(match["days"] or 0)
    return -seconds if match["minus"] else seconds


def looks_like_list(text: str) -> bool:
    """Whether brackets hold items, and not a phrase as in `[red shoes]` or a loss as in `(3.5)`."""
    text = text.strip().removeprefix("set")  # Python's empty one
    if text == "()":
        return True
    brackets, inside = text[:1] + text[-1:], text[1:-1]
    if brackets == "()":
        return "," in inside and "'" in inside and _LITERALS.fullmatch(inside) is not None
    has_items = brackets in _BRACKETS and (
        _LITERALS.fullmatch(inside) or _BARE_ITEMS.fullmatch(inside)
    )
    return bool(has_items)


def split_list(text: str) -> list[str] | None:
    """The items of a list as Python, NumPy, JSON, Spark or PostgreSQL prints it, or else None."""
    text = text.strip().removeprefix("set")  # Python's empty one
    if text[:1] + text[-1:] not in _BRACKETS:
        return None
    inside = text[1:-1]
    if _LITERALS.fullmatch(inside):
        return [_unquote(item) for item in _LIST_ITEM.findall(inside)]
    return [item.strip().strip('"') for item in inside.split(",")]


def _unquote(item: str) -> str:
    if item[0] not in "'\"":
        return "" if item == "None" else item
    if "\\" not in item:
        return item[1:-1]
    try:
        text = ast.literal_eval(item.replace("\\/", "/"))
        return str(text.encode("utf-16", "surrogatepass").decode("utf-16"))  # JSON's pairs
    except (SyntaxError, ValueError):
        return item[1:-1]


@cache
def _word_pattern() -> re.Pattern[str]:
    """`\\w` alone would cut a word at each vowel sign of an Indic script."""
    marks = (chr(k) for k in range(0x300, 0x3100) if unicodedata.category(chr(k))[0] == "M")
    return re.compile(rf"[\w{''.join(marks)}]+")


def as_text(cell: Any) -> str:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def split_words(cell: Any) -> list[str] | None:
    """The words of a plain cell, in lower case, or None if it is missing."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = as_text(cell)
    if cell is None or text.strip(_ASCII_SPACES) in missing_words():
        return None
    return _word_pattern().findall(unicodedata.normalize("NFC", text.casefold()))
