"""The recipe: all that decides which matrix columns a row of a table gets."""

import base64
import math
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from .._io.batch import MAX_COLUMNS
from .._io.names import printable
from .._kernels.hashing import Plan

HASH_VERSION = 1
MAX_BITS = 28
MAX_CROSSES = 5_000
MAX_CROSS_SIZE = 4

# The kernels know a role, and a spelling, by its position here.
ROLES = ("category", "count", "number", "time", "ignore")
_COMMAS = ("", "decimal-comma", "thousands-comma")
SPELLINGS = {"count": _COMMAS, "number": _COMMAS, "time": ("", "day-first", "month-first")}


@dataclass(frozen=True)
class Column:
    """How one column of a table is read."""

    name: str
    role: str
    spelling: str = ""  # settles what `1,234` or `03/04/2020` means
    centre: float = 0.0  # a number's buckets are narrowest here,
    scale: float = 1.0  # and a quarter of this wide
    id_length: int = 0  # the length that all of a category's ids have, if some are not numbers
    reason: str = ""

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) for text in (self.name, self.spelling, self.reason)):
            raise ValueError(f"the name, spelling and reason of column {self.name!r} must be text")
        if any("\ud800" <= character <= "\udfff" for character in self.name):
            raise ValueError(f"the name of column {self.name!r} is not valid Unicode")
        if self.role not in ROLES:
            raise ValueError(
                f"column {self.name!r} has the role {self.role!r}; the roles are {', '.join(ROLES)}"
            )
        if self.spelling not in SPELLINGS.get(self.role, ("",)):
            known = [f"{role}:{s}" for role, spellings in SPELLINGS.items() for s in spellings if s]
            raise ValueError(
                f"column {self.name!r} has the spelling {self.spelling!r}, which its role does not "
                f"take; the choices are {', '.join(known)}"
            )
        if not (math.isfinite(self.centre) and math.isfinite(self.scale) and self.scale > 0):
            raise ValueError(f"column {self.name!r} needs a finite centre and a positive scale")
        if self.id_length not in range(16):
            raise ValueError(f"the id length of column {self.name!r} must be from 0 to 15")

    @property
    def n_features(self) -> int:
        return {"ignore": 0, "time": 2}.get(self.role, 1)

    @property
    def rule(self) -> tuple[bytes, int, int, float, float, float]:
        """The column as the kernels take it."""
        return (
            self.name.encode(),
            ROLES.index(self.role),
            SPELLINGS.get(self.role, ("",)).index(self.spelling),
            self.centre,
            self.scale,
            10.0**self.id_length if self.id_length else math.inf,
        )


@dataclass(frozen=True)
class Recipe:
    """Column roles, crosses and the width. Printing it gives a table of them."""

    columns: tuple[Column, ...]
    bits: int
    crosses: tuple[tuple[str, ...], ...] = ()
    kept: bytes = field(default=b"", repr=False)  # a bit a matrix column; empty keeps them all

    def __post_init__(self) -> None:
        check_bits(self.bits)
        check_column_count(len(self.columns))
        check_cross_count(len(self.crosses))
        if len({column.name for column in self.columns}) < len(self.columns):
            raise ValueError("two columns have the same name")
        names = set(self.names)
        if not names:
            raise ValueError(f"no column is left to make features from\n{self}".strip())
        for cross in self.crosses:
            if not 2 <= len(set(cross)) == len(cross) <= MAX_CROSS_SIZE:
                raise ValueError(
                    f"a cross joins 2 to {MAX_CROSS_SIZE} different columns, not {list(cross)}"
                )
            for name in cross:
                if name not in names:
                    raise ValueError(f"the cross {list(cross)} uses the ignored column {name!r}")
        if len(self.kept) not in (0, _bitmap_size(self.bits)):
            raise ValueError("the list of kept columns does not match the width")

    @property
    def width(self) -> int:
        return 1 << self.bits

    @property
    def used(self) -> tuple[Column, ...]:
        """The columns that are not ignored."""
        return tuple(column for column in self.columns if column.n_features)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns that a table must have."""
        return tuple(column.name for column in self.used)

    def features(self) -> list[tuple[int, ...]]:
        """For each of a row's features, the positions in `used` of the columns that make it."""
        position = {name: i for i, name in enumerate(self.names)}
        plain = [(i,) for i, column in enumerate(self.used) for _ in range(column.n_features)]
        return [*plain, *(tuple(position[n] for n in sorted(cross)) for cross in self.crosses)]

    def plan(self) -> Plan:
        """The recipe as the kernels take it."""
        used = self.used
        first = np.cumsum([0, *(column.n_features for column in used)]).tolist()
        crosses = np.full((len(self.crosses), MAX_CROSS_SIZE + 1), -1, np.int32)
        if self.crosses:
            for row, members in zip(crosses, self.features()[first[-1] :], strict=True):
                row[: len(members)] = [first[i] for i in members]
        return Plan([column.rule for column in used], crosses, self.kept, self.bits)

    def __str__(self) -> str:
        groups: dict[str, list[str]] = {}
        for column in sorted(self.columns, key=lambda column: ROLES.index(column.role)):
            role = ":".join(filter(None, (column.role, column.spelling)))
            note = f" ({printable(column.reason)})" if column.reason else ""
            groups.setdefault(role, []).append(printable(column.name) + note)
        n_used = len(self.used)
        if n_used > 2 and sum(len(c) == 2 for c in self.crosses) == math.comb(n_used, 2):
            groups["crosses"] = [f"all {math.comb(n_used, 2):,} pairs"]
            groups["crosses"] += [_joined(cross) for cross in self.crosses if len(cross) > 2]
        elif self.crosses:
            groups["crosses"] = [_joined(cross) for cross in self.crosses]
        if n_used:
            groups["width"] = [f"2^{self.bits}", *(["rare values dropped"] if self.kept else [])]
        return "\n".join(f"{title:<9} {', '.join(names)}" for title, names in groups.items())

    def to_dict(self) -> dict[str, Any]:
        """The recipe in JSON's types."""
        return {
            "hash": HASH_VERSION,
            "bits": self.bits,
            "columns": [asdict(column) for column in self.columns],
            "crosses": [list(cross) for cross in self.crosses],
            "kept": base64.b64encode(zlib.compress(self.kept, 1)).decode() if self.kept else "",
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Recipe":
        """Undo `to_dict`. Anything else is a ValueError."""
        try:
            if fields["hash"] != HASH_VERSION:
                raise ValueError(f"hash version {fields['hash']!r} needs a newer clicklogit")
            bits = check_bits(fields["bits"])
            packed = base64.b64decode(fields["kept"], validate=True)
            return cls(
                tuple(Column(**column) for column in fields["columns"]),
                bits,
                tuple(tuple(cross) for cross in fields["crosses"]),
                zlib.decompressobj().decompress(packed, _bitmap_size(bits) + 1),
            )
        except (KeyError, TypeError, OverflowError, zlib.error) as error:
            raise ValueError(f"the feature recipe is malformed ({error!r})") from None


def check_bits(bits: Any) -> int:
    if isinstance(bits, bool) or not isinstance(bits, Integral) or not 1 <= int(bits) <= MAX_BITS:
        raise ValueError(f"bits must be a whole number from 1 to {MAX_BITS}, not {bits!r}")
    return int(bits)


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"the table has {count:,} columns, and the limit is {MAX_COLUMNS:,}")


def check_cross_count(count: int) -> None:
    if count > MAX_CROSSES:
        raise ValueError(
            f"that makes {count:,} crosses, and the limit is {MAX_CROSSES:,}; "
            "name the crosses that matter, or ignore some columns"
        )


def _joined(cross: Sequence[str]) -> str:
    return ":".join(map(printable, cross))


def _bitmap_size(bits: int) -> int:
    return ((1 << bits) + 7) // 8
