"""A table's column: its role, and how its cells are parsed."""

import math
from dataclasses import dataclass
from typing import Any

from .._kernels.cells import Spelling

_NUMERIC = ("coarse", "fine", "linear")
# Each role, with the readings that it can have. `open` may turn out to hold numbers or times.
ROLES = {
    "category": ("value",),
    "count": (*_NUMERIC, "count1"),
    "number": ("value", *_NUMERIC, "number1"),
    "linear": ("linear",),
    "time": ("value", "hour", "weekday"),
    "open": ("value", *_NUMERIC, "hour", "weekday"),
    "list": ("value",),
    "tokens": ("value",),
    "ignore": (),
}
_COMMAS = ("decimal-comma", "thousands-comma")
COMPACT = ("yyyymmdd", "yymmdd")
# The first two of a role's are those that an ambiguous cell lies between.
SPELLINGS = {
    "count": _COMMAS,
    "number": _COMMAS,
    "linear": _COMMAS,
    "time": ("day-first", "month-first", *COMPACT),
    "open": COMPACT,
}


@dataclass(frozen=True)
class Column:
    """How the cells of one column are parsed."""

    name: str
    role: str
    spelling: str = ""  # settles what `1,234`, `03/04/2020` or `20101112` means
    ids: bool = False  # a number that has lost digits is refused
    id_length: int = 0  # the length that all its ids have, if they are hexadecimal
    zeros: bool = False  # `4.1` and `4.10` are two values
    truths: bool = False  # `t` and `f` are true and false
    reason: str = ""  # why it is ignored

    def __post_init__(self) -> None:
        texts = (self.name, self.role, self.spelling, self.reason)
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"the name, role and spelling of column {self.name!r} must be text")
        if self.name.encode(errors="replace").decode() != self.name:
            raise ValueError(f"the name of column {self.name!r} is not valid Unicode")
        if self.role not in ROLES:
            raise ValueError(
                f"column {self.name!r} has the role {self.role!r}; the roles are {', '.join(ROLES)}"
            )
        if self.spelling not in ("", *SPELLINGS.get(self.role, ())):
            known = [f"{role}:{each}" for role in ("number", "time") for each in SPELLINGS[role]]
            raise ValueError(
                f"column {self.name!r} has the spelling {self.spelling!r}, which its role does not "
                f"take; the choices are {', '.join(known)}"
            )
        if self.id_length not in range(16):
            raise ValueError(f"the id length of column {self.name!r} must be from 0 to 15")

    @property
    def is_list(self) -> bool:
        return self.role in ("list", "tokens")

    def rule(self, exact: bool = True, version: int = 2) -> dict[str, Any]:
        """The kernels' `Rule`. `exact` says that something reads the exact value."""
        return {
            "numbers": "linear" in ROLES[self.role],
            "times": "hour" in ROLES[self.role],
            "spelling": Spelling[self.spelling.upper().replace("-", "_") or "PLAIN"],
            "exact": exact,
            "ids": self.ids,
            "zeros": self.zeros,
            "truths": self.truths,
            "version1": version == 1,
            "exact_below": 10.0**self.id_length if self.id_length else math.inf,
        }
