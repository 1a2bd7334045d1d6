"""docs/recipe-format.md in plain Python, sharing no code with the kernels."""

import datetime
import itertools
import re
import struct
import unicodedata
from decimal import Decimal

import numpy as np

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15
MISSING, TEXT, INTEGER, NEGATIVE, LONG, FRACTION, INSTANT, BUCKET, HOUR, WEEKDAY = range(10)
NA = {
    *("", "NA", "NaN", "nan", "N/A", "n/a", "#NA", "NaT", "null", "NULL", "None", "<NA>", "#N/A"),
    *("-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", "#N/A N/A", "\\N"),
}
EPOCH = datetime.datetime(1970, 1, 1)
WHOLE = re.compile(r"([-+]?)([0-9]+)(\.0*)?")
DECIMAL = re.compile(
    r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?|[0-9][eE][-+][0-9]{1,3})"
)
ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?", re.ASCII)


def mix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def digest(data):
    h = len(data) * GOLDEN & MASK
    for start in range(0, max(len(data), 1), 8):
        h = mix(h ^ int.from_bytes(data[start : start + 8], "little"))
    return h


def feature(column, kind, word):
    return mix((digest(column.encode()) + kind * GOLDEN & MASK) ^ (word & MASK))


def cross(*hashes):
    joined = hashes[0]
    for h in hashes[1:]:
        joined = mix(joined * GOLDEN + h & MASK)
    return joined


def meaning(cell):
    """The kind and word of a category's cell."""
    if isinstance(cell, str):
        cell = _parsed(re.sub("[\u00a0\u2007\u2009\u202f]", " ", cell).strip(" \t\n\v\f\r"))
    if cell is None or cell != cell:
        return MISSING, 0
    if isinstance(cell, str):
        return TEXT, digest(unicodedata.normalize("NFC", cell).encode())
    if isinstance(cell, datetime.date):
        return INSTANT, (_in_utc(cell) - EPOCH) // datetime.timedelta(microseconds=1)
    if cell != int(cell):
        cell = float(np.float32(cell))
    if cell != int(cell):
        return FRACTION, struct.unpack("<Q", struct.pack("<d", cell))[0]
    if abs(cell) > MASK:
        return LONG, digest(b"%d" % abs(cell)) ^ (MASK if cell < 0 else 0)
    return NEGATIVE if cell < 0 else INTEGER, abs(int(cell))


def _parsed(text):
    if text in NA:
        return None
    if text.isascii() and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if whole := WHOLE.fullmatch(text):
        return int(whole[1] + whole[2])
    if DECIMAL.fullmatch(text) and abs(float(text)) < 2**53:
        mantissa = re.split("[eE]", text)[0]
        mantissa = mantissa.rstrip("0") if "." in mantissa else mantissa
        if len(Decimal(mantissa + "0" * mantissa.endswith((" ", "."))).as_tuple().digits) <= 17:
            return float(text)
    if ISO.fullmatch(text):
        try:
            return datetime.datetime.fromisoformat(text)
        except ValueError:
            pass
    return text


def _in_utc(moment):
    if not isinstance(moment, datetime.datetime):
        return datetime.datetime(moment.year, moment.month, moment.day)
    return moment.replace(tzinfo=None) - (moment.utcoffset() or datetime.timedelta())


def key(transform, cell):
    """The key of a Python value by one of a recipe's transforms."""
    kind, word = meaning(cell)
    if transform.kind == "value":
        return feature(transform.column, kind, word)
    seed = f"{transform.column}\0{transform.kind}"
    if transform.kind in ("hour", "weekday") and kind == INSTANT:
        moment = EPOCH + datetime.timedelta(microseconds=word)
        part = (HOUR, moment.hour) if transform.kind == "hour" else (WEEKDAY, moment.weekday())
        return feature(seed, *part)
    if transform.kind in ("coarse", "fine") and INTEGER <= kind <= FRACTION:
        x = np.float32(float(cell))
        return feature(seed, BUCKET, sum(int(np.float32(edge) <= x) for edge in transform.edges))
    return feature(seed, MISSING, 0)


def keys(term, row):
    """A term's keys for a dict: one for each way to pick an item from each list."""
    transforms = sorted(term.transforms, key=lambda transform: (transform.column, transform.kind))
    cells = [row[transform.column] for transform in transforms]
    picks = itertools.product(*(cell if isinstance(cell, list) else [cell] for cell in cells))
    return [cross(*map(key, transforms, pick)) for pick in picks]


def columns(recipe, row):
    """The hashed columns of a dict, in order."""
    every = (each for term in recipe.terms for each in keys(term, row))
    return list(dict.fromkeys(each >> 64 - recipe.bits for each in every))


def rows_of(matrix):
    """The columns of each row of a CSR matrix."""
    return [row.tolist() for row in np.split(matrix.indices, matrix.indptr[1:-1])][
        : len(matrix.indptr) - 1
    ]
