"""What is done to one text in Python: putting it in plain form, and finding its items or words.

The kernels parse plain numbers and times. Text that is formatted for people is rewritten first:
once for each distinct cell of a batch, and for each cell of a single row.
"""

import ast
import datetime
import re
import unicodedata
import zoneinfo
from functools import cache, lru_cache
from typing import Any

from .._kernels.cells import Kind, list_missing_words, read_text
from .schema import HASH_VERSION, Column

_TEXT_TYPES = (str, bytes)
_ASCII_SPACES = " \t\n\v\f\r"
_NO_BREAK_SPACES = re.compile("[\u00a0\u2007\u2009\u202f]")
_MAX_FORMATTED_LENGTH = 100  # which bounds the patterns' backtracking

# `$11.92`, `11,92 zł`, `-€3`, `(3.5%)`, `1.2K`, `Rs. 1,23,456`
_AMOUNT = re.compile(
    r"(?P<bracket>\()?(?P<sign>[-+])?(?P<prefix>[^-+\d\s().,]{1,4}\.?)? ?(?P<late_sign>[-+])?"
    r"(?P<digits>\d(?:[\d.,' ]*\d)?|[.,]\d+)(?P<scale>[kKMB]\b)? ?"
    r"(?P<suffix>[^-+\d\s().,:_@/][^\d()]{0,11})?(?(bracket)\))"
)
_EXPONENTS = {None: "", "k": "e3", "K": "e3", "M": "e6", "B": "e9"}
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
# `... 13:05 America/New_York`, `... 1:05 PM PST`, `... 13:05:09 GMT+0100 (Central European Time)`,
# `...T13:05+01:00[Europe/Paris]`, `Sun Nov 24 13:05:09 CET 2019`
_ZONED_TIME = re.compile(
    r"(?P<clock>.*?\d:\d\d(?::\d\d(?:[.,]\d+)?)?+(?: ?[AaPp][Mm]\b)?+) ?"
    r"(?:(?:GMT|UTC)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)? ?"
    r"(?:[\[(]?(?P<zone>[A-Z]{2,5}|[A-Z]\w+/[\w/+-]+|[A-Z][\w ]+ Time)[\])]?)?(?P<year> \d{4})?"
)
# Hours ahead of UTC. The American ones are those of RFC 5322; IST is India's.
_ZONE_HOURS = {
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"AKST": -9, "AKDT": -8, "HST": -10, "BRT": -3, "BST": 1, "WEST": 1, "CET": 1, "CEST": 2},
    **{"EET": 2, "EEST": 3, "SAST": 2, "MSK": 3, "IST": 5.5, "HKT": 8, "SGT": 8, "JST": 9},
    **{"KST": 9, "AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_AMERICAN_ZONES = {"ET": "New_York", "CT": "Chicago", "MT": "Denver", "PT": "Los_Angeles"}
_EPOCH = datetime.datetime(1970, 1, 1)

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
    if hash_version >= 3:
        text = _NO_BREAK_SPACES.sub(" ", text)
    return unicodedata.normalize("NFC", text) if hash_version >= 2 else text


def rewrite_cell(column: Column, cell: Any) -> Any:
    """Text or bytes as the kernels parse them in this column. Any other cell stays as it is."""
    if not isinstance(cell, _TEXT_TYPES) or (cell.isascii() and not column.needs_rewriting):
        return cell
    if isinstance(cell, bytes):
        text = rewrite_cell(column, cell.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape")
    text = normalize_text(cell, column.hash)
    if not column.needs_rewriting or len(text) > _MAX_FORMATTED_LENGTH:
        return text
    text = text.strip()
    if column.zone_names:
        return _convert_to_utc(column, text)
    if column.format == "duration":
        seconds = parse_duration(text)
        return text if seconds is None else f"{seconds:.6f}"
    amount = split_amount(text)
    return amount[1] if amount and amount[0] in ("", column.unit) else text


def split_amount(text: str) -> tuple[str, str] | None:
    """The unit and the number of a text such as `$11.92`. The number keeps its commas."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    match = _AMOUNT.fullmatch(text[: _MAX_FORMATTED_LENGTH + 1])
    if not match or (match["prefix"] and match["suffix"]):
        return None
    digits = match["digits"]
    if _INDIAN_GROUPS.fullmatch(digits):
        digits = digits.replace(",", "")
    digits += _EXPONENTS[match["scale"]]
    is_negative = match["bracket"] or "-" in (match["sign"], match["late_sign"])
    unit = match["prefix"] or match["suffix"] or ""
    return _PLURALS.get(unit, unit), f"-{digits}" if is_negative else digits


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


def _convert_to_utc(column: Column, text: str) -> str:
    """A time that ends in its zone, in ISO form. An offset counts before the zone's name."""
    match = _ZONED_TIME.fullmatch(text)
    if not match:
        return text
    clock = match["clock"] + (match["year"] or "")
    kind, microseconds = read_text(clock.encode(errors="replace"), _time_rule(column.format))
    if kind != Kind.INSTANT:
        return clock if kind == Kind.AMBIGUOUS else text
    try:
        local = _EPOCH + datetime.timedelta(microseconds=microseconds)
        if match["sign"]:
            offset = datetime.timedelta(
                hours=int(match["hours"]), minutes=int(match["minutes"] or 0)
            )
            offset *= -1 if match["sign"] == "-" else 1
        else:
            offset = _find_zone(match["zone"] or "").utcoffset(local) or datetime.timedelta()
        return (local - offset).isoformat()
    except (OverflowError, ValueError, zoneinfo.ZoneInfoNotFoundError, OSError):
        return text


@cache
def _time_rule(format: str) -> dict[str, Any]:
    return Column("", "time", format).rule()


@lru_cache(1024)
def _find_zone(name: str) -> datetime.tzinfo:
    """An abbreviation that is not known leaves the clock as it is written."""
    if name in _AMERICAN_ZONES:
        name = f"America/{_AMERICAN_ZONES[name]}"
    if "/" in name:
        return zoneinfo.ZoneInfo(name)
    return datetime.timezone(datetime.timedelta(hours=_ZONE_HOURS.get(name, 0)))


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
