"""What is done to a text in Python: composing its characters, and finding its words."""

import re
import unicodedata
from functools import cache
from typing import Any

from .._kernels.cells import is_missing


def normalize_nfc(cell: Any) -> Any:
    """Text or bytes in NFC. Any other cell comes back as it is."""
    if isinstance(cell, bytes):
        return normalize_nfc(cell.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    return unicodedata.normalize("NFC", cell) if isinstance(cell, str) else cell


@cache
def _word() -> re.Pattern[str]:
    """`\\w` alone would cut a word at each vowel sign of an Indic script."""
    marks = (chr(k) for k in range(0x300, 0x3100) if unicodedata.category(chr(k))[0] == "M")
    return re.compile(rf"[\w{''.join(marks)}]+")


def words_of(cell: Any) -> list[str] | None:
    """The words of a plain cell, in lower case, or None if it is missing."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    if cell is None or is_missing(text.encode(errors="replace")):
        return None
    return _word().findall(normalize_nfc(text.casefold()))
