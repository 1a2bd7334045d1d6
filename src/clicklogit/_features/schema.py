"""What a recipe is made of: columns, transforms and terms, and the user's options about them."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from numbers import Integral
from typing import Any, Self

from .._glm import cached_property
from .._io import MAX_COLUMNS, find_columns, is_unnamed, printable
from .._kernels.cells import Format

HASH_VERSION = 3
MAX_BITS = 28
MAX_MEMBERS = 4
MAX_EDGES = 1023
MAX_CROSSES = 5_000
MAX_MIN_COUNT = 65_535
ALL_PAIRS = ("all",)
_MAX_FLOAT32 = 3e38

_NUMERIC = ("coarse", "fine", "linear")
# Each role, with the transforms that it can have. `open` may turn out to hold numbers or times.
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
# Transforms that no term has. Each hands on a cell, of a column of any role: as the key of an id,
# which is 0 if it is missing, or as the bits of a double, which for a time counts microseconds.
PLAIN_KINDS = ("id", "time", "number")
# What a derived column can measure, with the kinds that its inputs may be read as.
MEASURES: dict[str, list[tuple[str, ...]]] = {
    "age": [("time", "id")],
    "recent": [("time", "id")],
    "seen": [("time", "id"), ("time", "id", "id")],
    "lag": [("time",)],
    "difference": [("time", "time")],
}
COMMA_FORMATS = ("decimal-comma", "thousands-comma")
DATE_ORDERS = ("day-first", "month-first")
COMPACT = ("yyyymmdd", "yymmdd")
_NUMBER_FORMATS = (*COMMA_FORMATS, "duration")
_TIME_FORMATS = (*DATE_ORDERS, *COMPACT, "spreadsheet")
FORMATS = {
    "count": _NUMBER_FORMATS,
    "number": _NUMBER_FORMATS,
    "linear": _NUMBER_FORMATS,
    "time": _TIME_FORMATS,
    "open": (*_NUMBER_FORMATS, *_TIME_FORMATS),
}


@dataclass(frozen=True)
class Column:
    """A table's column: its role, and how its cells are parsed.

    A *derived* column is in no table. It is a number that is computed from the columns `inputs`,
    as its `measure` says: from the history of their ids, or as the difference of two times.

    Attributes
    ----------
    name : str
    role : str
        Such as "category", "number", "time" or "ignore".
    format : str
        Such as "decimal-comma" or "day-first", where the cells could be read two ways. For a time
        it may also be a pattern for `datetime.strptime`.
    """

    name: str
    role: str
    format: str = ""  # settles what `1,234`, `03/04/2020` or `20101112` means
    unit: str | None = None  # numbers are formatted for people, with this unit if it is not ""
    zone_names: bool = False  # times end in the name of a zone
    refuses_rounded: bool = False  # it holds ids, so a number that has lost digits is refused
    id_length: int = 0  # the length that all its ids have, if they are hexadecimal
    decimals_are_text: bool = False  # `4.1` and `4.10` are two values
    letter_booleans: bool = False  # `t` and `f` are true and false
    na_is_text: bool = False  # `NA` and `None` are values, and not missing
    has_words: bool = False  # training often met text among its numbers or times
    reason: str = ""  # why it is ignored
    hash: int = HASH_VERSION  # the version of the rules by which a cell becomes a key
    measure: str = ""
    inputs: tuple[str, ...] = ()
    is_rewritten: bool = False  # its texts come in their plainer form already; never saved

    def __post_init__(self) -> None:
        texts = (self.name, self.role, self.format, self.unit or "", self.reason)
        if not all(isinstance(text, str) for text in texts):
            raise ValueError(f"the name, role and format of column {self.name!r} must be text")
        if self.name.encode(errors="replace").decode() != self.name:
            raise ValueError(f"the name of column {self.name!r} is not valid Unicode")
        if self.role not in ROLES:
            raise ValueError(
                f"column {self.name!r} has the role {self.role!r}; the roles are {', '.join(ROLES)}"
            )
        if self.has_time_pattern:
            _check_time_pattern(self.name, self.format)
        elif self.format not in ("", *FORMATS.get(self.role, ())):
            choices = [f"{role}:{name}" for role in ("number", "time") for name in FORMATS[role]]
            raise ValueError(
                f"column {self.name!r} has the format {self.format!r}, which its role does not "
                f"take; the choices are {', '.join(choices)}, or a pattern as in time:%d.%m.%Y"
            )
        if self.id_length not in range(16):
            raise ValueError(f"the id length of column {self.name!r} must be from 0 to 15")
        if self.hash not in range(1, HASH_VERSION + 1):
            raise ValueError(f"hash version {self.hash!r} needs a newer clicklogit")
        if (self.measure or self.inputs) and not (self.role == "number" and self.input_transforms):
            raise ValueError(f"column {self.name!r} cannot be derived as {self.measure!r}")

    @classmethod
    def derive(cls, measure: str, *inputs: str) -> Self:
        """From a time and any ids, or from two times. It is named as in `(user:article)[seen]`."""
        if measure == "difference":
            name = f"({'-'.join(inputs)})"
        elif len(inputs) == 3:
            name = f"({':'.join(inputs[1:])})[{measure}]"
        else:
            name = f"{inputs[-1]}[{measure}]"
        return cls(name, "number", measure=measure, inputs=inputs)

    @classmethod
    def from_role(cls, name: str, role: str) -> Self:
        """`role` is as users write it, such as `number` or `number:decimal-comma`."""
        role, _, format = role.partition(":")
        return cls(name, role, format)

    @property
    def full_role(self) -> str:
        """The role with its format, as users write it."""
        return f"{self.role}:{self.format}" if self.format else self.role

    @property
    def is_derived(self) -> bool:
        return bool(self.measure)

    @property
    def reads_history(self) -> bool:
        return self.measure not in ("", "difference")

    @property
    def input_transforms(self) -> list["Transform"]:
        """How a derived column reads each of its inputs."""
        for kinds in MEASURES.get(self.measure, []):
            if len(kinds) == len(self.inputs):
                return list(map(Transform, self.inputs, kinds))
        return []

    @property
    def is_list(self) -> bool:
        return self.role in ("list", "tokens")

    @property
    def reads_numbers(self) -> bool:
        return "linear" in ROLES[self.role]

    @property
    def reads_times(self) -> bool:
        return "hour" in ROLES[self.role]

    @cached_property
    def has_time_pattern(self) -> bool:
        return self.role == "time" and "%" in self.format

    @cached_property
    def needs_rewriting(self) -> bool:
        """Whether its texts are put in a plainer form before the kernels parse them."""
        is_amount = self.unit is not None or self.format == "duration"
        return (is_amount or self.zone_names or self.has_time_pattern) and not self.is_rewritten

    @property
    def hashes_digits(self) -> bool:
        """Whether all the digits of a fraction go into its key, and not just a float32's."""
        return self.decimals_are_text or self.hash < 3

    def rule(self) -> dict[str, Any]:
        """The kernels' `Rule`."""
        format = self.format.upper().replace("-", "_")
        return vars(self) | {
            "numbers": self.reads_numbers,
            "times": self.reads_times,
            "format": Format.__members__.get(format, Format.PLAIN),
            "needs_rewriting": self.needs_rewriting,
            "exact": True,
            "verbatim": False,
            "exact_below": 10.0**self.id_length if self.id_length else math.inf,
        }


def _check_time_pattern(name: str, pattern: str) -> None:
    """A cell that looks like a number would be one in Parquet, where no pattern applies."""
    moment = datetime(2019, 11, 24, tzinfo=UTC)
    try:
        text = moment.strftime(pattern)
        is_valid = datetime.strptime(text, pattern).date() == moment.date()
    except (ValueError, re.error):
        is_valid = False
    if not is_valid or not pattern.isprintable() or re.fullmatch(r"\d*\.?\d*", text):
        raise ValueError(
            f"column {name!r} has the pattern {pattern!r:.60}; it must be one for strptime, with "
            "the year, the month and the day, and with marks between them"
        )


@dataclass(frozen=True)
class Transform:
    """One column seen as its `value`, in `coarse` or `fine` buckets, as a `linear` number, or as
    an `hour` or a `weekday`. `count1` and `number1` are the buckets of version 1 model files.

    A number's bucket is the count of `edges` at or below it. A `value` with edges has a bucket for
    each number that training saw. A linear transform clamps the number between `low` and `high`,
    takes `log(x + shift)` if `logarithm`, subtracts `centre` and divides by `scale`. A transform is
    `averaged` if training never saw it missing.
    """

    column: str
    kind: str = "value"
    edges: tuple[float, ...] = ()
    low: float = 0.0
    high: float = 0.0
    logarithm: bool = False
    shift: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    averaged: bool = False

    def __post_init__(self) -> None:
        if not self._is_valid():
            raise ValueError(
                f"a transform of column {self.column!r} needs rising edges, finite numbers and a "
                "positive scale"
            )

    def _is_valid(self) -> bool:
        numbers = (*self.edges, self.low, self.high, self.shift, self.centre, self.scale)
        if not all(abs(number) <= _MAX_FLOAT32 for number in numbers):
            return False
        if len(self.edges) > MAX_EDGES or any(a >= b for a, b in itertools.pairwise(self.edges)):
            return False
        if self.low > self.high or self.scale <= 0:
            return False
        if self.logarithm and self.low + self.shift <= 0:
            return False
        ends = [math.log(x + self.shift) if self.logarithm else x for x in (self.low, self.high)]
        reach = max(abs(end - self.centre) for end in ends) / self.scale
        return reach <= _MAX_FLOAT32 or not self.is_linear

    def __hash__(self) -> int:
        return hash((self.column, self.kind))

    @property
    def is_linear(self) -> bool:
        return self.kind == "linear"

    @property
    def n_levels(self) -> int:
        """The number of its buckets, hours or weekdays."""
        return {"hour": 24, "weekday": 7}.get(self.kind, len(self.edges) + 1)

    @property
    def name(self) -> str:
        """Such as `site` or `price[fine]`, safe to print on a terminal."""
        return printable(self.column) + ("" if self.kind == "value" else f"[{self.kind}]")


@dataclass(frozen=True)
class Term:
    """One to four transforms, with a weight for each combination of their values.

    Attributes
    ----------
    name : str
        Such as ``site:price[fine]``.
    transforms : tuple of Transform
    penalty : float
        Its weights are penalised by ``penalty / C``.
    size : int
        Its number of weights.
    ablation_loss : float or None
        The rise in mean log loss that the search measured without it.
    importance : float or None
        The standard deviation of its part of the log odds in the training rows.
    """

    transforms: tuple[Transform, ...]
    penalty: float = 1.0
    size: int = 0
    ablation_loss: float | None = field(default=None, compare=False)
    importance: float | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not 1 <= len(self.transforms) == len(set(self.transforms)) <= MAX_MEMBERS:
            raise ValueError(f"a term has 1 to {MAX_MEMBERS} different transforms")
        if len(self.transforms) > 1 and any(member.is_linear for member in self.transforms):
            raise ValueError(f"the term {self.name} crosses a linear transform")
        numbers = (self.penalty, self.size, self.ablation_loss or 0, self.importance or 0)
        if not all(0 <= number < 1e300 for number in numbers):
            raise ValueError(f"the numbers of term {self.name} must be finite and not negative")

    @property
    def name(self) -> str:
        return ":".join(transform.name for transform in self.transforms)

    @property
    def is_linear(self) -> bool:
        return self.transforms[0].is_linear

    @property
    def members(self) -> list[Transform]:
        """The transforms in the order in which their keys are mixed."""
        return sorted(self.transforms, key=lambda transform: (transform.column, transform.kind))


@dataclass(frozen=True)
class FeatureOptions:
    """What the user says about features: see `clicklogit.FeatureEncoder`. Make one with `of`."""

    bits: int | None = None
    ignore: tuple[str, ...] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    crosses: tuple[tuple[str, ...], ...] = ()
    min_count: int = 1

    @classmethod
    def of(
        cls,
        bits: int | None = None,
        ignore: str | Iterable[str] | None = (),
        roles: Mapping[str, str] | None = None,
        crosses: str | Iterable[str | Sequence[str]] | None = (),
        min_count: int = 1,
    ) -> Self:
        if roles is not None and not isinstance(roles, Mapping):
            raise ValueError(f"roles must be a dict from column names to roles, not {roles!r}")
        if not isinstance(min_count, Integral) or not 1 <= min_count <= MAX_MIN_COUNT:
            raise ValueError(
                f"min_count must be a whole number from 1 to {MAX_MIN_COUNT:,}, not {min_count!r}"
            )
        listed = _as_list(crosses)
        check_cross_count(len(listed))
        members = (cross.split(":") if isinstance(cross, str) else cross for cross in listed)
        return cls(
            bits=None if bits is None else check_bits(bits),
            ignore=tuple(map(str, _as_list(ignore))),
            roles={str(name): str(role) for name, role in (roles or {}).items()},
            crosses=tuple(tuple(map(str, names)) for names in members),
            min_count=int(min_count),
        )

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        defaults = vars(FeatureOptions())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def named_crosses(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        """The crosses other than all pairs, with the names as the table has them."""
        crosses = [cross for cross in self.crosses if cross != ALL_PAIRS]
        members = list(dict.fromkeys(name for cross in crosses for name in cross))
        table_names = dict(zip(members, match_names(members, names), strict=True))
        crosses = [tuple(table_names[name] for name in cross) for cross in crosses]
        for cross in crosses:
            if not 2 <= len(set(cross)) == len(cross) <= MAX_MEMBERS:
                raise ValueError(
                    f"a cross joins 2 to {MAX_MEMBERS} different columns, not {list(cross)}"
                )
        return crosses

    def declared(
        self, names: Sequence[str], by_format: Mapping[str, str]
    ) -> dict[str, Column | None]:
        """Each column as the user, or else the file's format, declares it; None if neither does."""
        check_column_count(len(names))
        roles = dict(zip(match_names(self.roles, names), self.roles.values(), strict=True))
        for name in match_names(self.ignore, names):
            if roles.setdefault(name, "ignore") != "ignore":
                raise ValueError(f"column {name!r} is both ignored and given a role")
        crossed = {name for cross in self.named_crosses(names) for name in cross}
        columns: dict[str, Column | None] = dict.fromkeys(names)
        for name in names:
            if name in roles:
                columns[name] = Column.from_role(name, roles[name])
            elif is_unnamed(name) and name not in crossed:
                columns[name] = Column(name, "ignore", reason="no name")
            elif name in by_format:
                columns[name] = Column.from_role(name, by_format[name])
        wanted = wanted_names(columns)
        find_columns(wanted, names)  # refuses a name that is there twice
        # Some columns may yet be ignored, but a hopeless job is refused before it is read.
        n_pairs = math.comb(len(wanted), 2)
        if ALL_PAIRS in self.crosses and n_pairs > 2 * MAX_CROSSES:
            check_cross_count(n_pairs)
        return columns


def wanted_names(declared: Mapping[str, Column | None]) -> list[str]:
    """The columns that are not ignored."""
    return [name for name, column in declared.items() if not column or column.role != "ignore"]


def match_names(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    """The one of `names` that each wanted name stands for."""
    return [names[position] for position in find_columns(list(wanted), names)]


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


def _as_list(items: Any) -> list[Any]:
    if items is None:
        return []
    return [items] if isinstance(items, str) else list(items)
