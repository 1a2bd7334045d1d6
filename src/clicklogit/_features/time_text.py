"""Times that the kernels do not parse: those with a zone's name, and those of any other pattern."""

import datetime
import re
import zoneinfo
from functools import cache, lru_cache
from typing import Any

from .._kernels.cells import Kind, read_text
from .schema import Column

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

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FIELD = re.compile(rf"(\d+|(?<![a-z])(?:(?:{_MONTHS})[a-z]*|[ap]m)(?![a-z]))", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d")
_CLOSING_OFFSET = re.compile(r"(?:\+|(?<= )-)\d\d:?\d\d$")
_PAST_MICROSECONDS = re.compile(r"(?<=[.,]\d{6})\d+")
_CLOSING_CLOCK = re.compile(r"\d:\d\d\D{0,12}$")


def convert_to_utc(text: str, format: str) -> str:
    """A time that ends in its zone, in ISO form. An offset counts before the zone's name."""
    match = _ZONED_TIME.fullmatch(text)
    if not match:
        return text
    clock = match["clock"] + (match["year"] or "")
    kind, microseconds = read_text(clock.encode(errors="replace"), _time_rule(format))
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


def convert_to_iso(text: str, pattern: str) -> str | None:
    """A time that is written by a `strptime` pattern, in ISO form; None if it is not."""
    try:
        return datetime.datetime.strptime(_PAST_MICROSECONDS.sub("", text), pattern).isoformat()
    except (ValueError, re.error):  # the second for a pattern that has a field twice
        return None


def list_time_patterns(text: str) -> list[str]:
    """The `strptime` patterns that fit a date or a time such as `2019年11月24日 13時05分`.

    There may be two, with the day first and with the month first.
    """
    local_text, n_offsets = _CLOSING_OFFSET.subn("", text)
    pieces = _FIELD.split(local_text)
    marks, fields = pieces[::2], pieces[1::2]
    is_half_day = [field.upper() in ("AM", "PM") for field in fields]
    n_numbers = is_half_day.count(False)
    # Letters beside a date alone, as in `2024-03-01_promo`, make a name.
    is_date = n_numbers == 3 and not re.search("[A-Za-z]", "".join(marks))
    has_year_or_month = any(_YEAR.fullmatch(field) or field.isalpha() for field in fields[:3])
    is_date_or_time = has_year_or_month and (is_date or 5 <= n_numbers <= 7)
    if marks[0] or not (is_date_or_time and text.isprintable()):
        return []

    if _YEAR.fullmatch(fields[0]):
        orders = ["Ymd"]
    else:
        orders = ["dmY"] if marks[1] == "." else ["dmY", "mdY"]
    patterns = []
    for order in orders:
        letters = iter(order + ("IMSf" if any(is_half_day) else "HMSf"))
        pattern = ""
        for field, is_half, mark in zip(fields, is_half_day, marks[1:], strict=True):
            pattern += "%p" if is_half else _choose_directive(next(letters), field)
            pattern += mark.replace("%", "%%")
        patterns.append(f"{pattern}%z" if n_offsets else pattern)
    return [pattern for pattern in patterns if convert_to_iso(text, pattern)]


def _choose_directive(letter: str, field: str) -> str:
    if letter == "m" and field.isalpha():
        return "%b" if len(field) == 3 else "%B"
    return "%y" if letter == "Y" and len(field) == 2 else f"%{letter}"


def looks_like_time(text: str) -> bool:
    """Whether a text has a year and a few small numbers, and ends in a clock."""
    numbers = re.findall(r"\d+", text)
    large = [number for number in numbers if len(number) > 2]
    has_year = len(large) == 1 and _YEAR.fullmatch(large[0]) is not None
    return has_year and 4 <= len(numbers) <= 6 and _CLOSING_CLOCK.search(text) is not None
