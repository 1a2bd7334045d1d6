"""The spellings of docs/features.md, for programs that have no kernel to read a cell with.

The patterns match a whole text, and mean the same to PostgreSQL and to RE2.
"""

import unicodedata

from .._features import Column
from .table import Value

SPACES = " \t\n\v\f\r"
MISSING = (
    *("", "NA", "NaN", "nan", "N/A", "n/a", "#NA", "NaT", "null", "NULL", "None", "<NA>", "#N/A"),
    *("-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", "#N/A N/A", "\\N"),
)

INTEGER = "[-+]?(?:[0-9]+(?:[.]0*)?|[.]0+)"
_POINTED = "(?:[0-9]+[.][0-9]*|[.][0-9]+)(?:[eE][-+]?[0-9]{1,3})?"
_DECIMAL = f"[0-9]+|{_POINTED}|[0-9][eE][-+][0-9]{{1,3}}"
_INFINITY = "[iI][nN][fF](?:[iI][nN][iI][tT][yY])?"
# 18 digits or more, which in a category are an integer or else text.
LONG = "[-+0.]*[1-9](?:[.]?[0-9]){16,}[.]?[1-9].*"
DATE = "[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"

# What the kernels may read as a number or a time, and a scorer must not take for mere text.
_GROUPED = (
    "[-+]?(?:[0-9]+,[0-9]*|,[0-9]+|[1-9][0-9]{0,2}(?:(?:,[0-9]{3})+(?:[.][0-9]*)?"
    "|(?:[.][0-9]{3})+(?:,[0-9]*|[.][0-9]{3})))(?:[eE][-+]?[0-9]+)?"
)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = "".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in _MONTHS)
_TIME = (
    ".*(?:[0-9][-/.][0-9]{1,2}[-/.][0-9]|[0-9]:[0-9]{2}|[0-9]{8}[-T :,]"
    f"|(?:{_MONTH}).*[0-9]{{2}}).*"
)


def number_pattern(column: Column) -> str:
    rule, forms = column.rule(), [_DECIMAL]
    if rule["numbers"] or rule["times"]:  # in a category, these are hexadecimal ids
        forms.append("[0-9]{1,3}[eE][-+]?[0-9]{1,2}")
    if rule["numbers"]:
        forms.append(_INFINITY)
    return f"[-+]?(?:{'|'.join(forms)})"


def unclear_pattern(column: Column, has_instants: bool) -> str:
    """Texts that a scorer must either read or refuse, or "" if there are none."""
    rule = column.rule()
    times = _TIME if rule["times"] else f"{DATE}[T ].*" if has_instants else ""
    return "|".join(filter(None, [_GROUPED if rule["numbers"] else "", times]))


def truths(column: Column) -> dict[str, str]:
    """The words, in lower case, that stand for numbers."""
    return {"true": "1", "false": "0"} | ({"t": "1", "f": "0"} if column.truths else {})


def spellings(value: Value) -> set[str]:
    """Neither SQL nor ONNX has a portable way to compose characters, so both forms are listed."""
    return {value.text, value.spelled, unicodedata.normalize("NFD", value.text)}
