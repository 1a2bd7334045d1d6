"""The recipe: all that decides which matrix columns a row of a table gets."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._glm import Floats, Keys
from .._io import MAX_COLUMNS, printable
from .._kernels.terms import missing_key, seed_of
from .columns import ROLES, Column
from .terms import Term, Transform

HASH_VERSION = 2
MAX_BITS = 28
MAX_TERMS = 100_000
_SHOWN_CROSSES = 60


@dataclass(frozen=True)
class Recipe:
    """Columns, the terms made from them, and where their weights are. Printing it gives a table.

    The linear terms have the first matrix columns. Each feature of the others has a 64-bit key,
    which `bits` cuts down to one of `2**bits` hashed columns. `keys` lists the keys, or hashed
    columns, that have a weight, and the matrix then has a column for each of those alone.
    """

    columns: tuple[Column, ...]
    terms: tuple[Term, ...]
    bits: int | None = None
    keys: Keys | None = field(default=None, repr=False, compare=False)
    hash: int = HASH_VERSION

    def __post_init__(self) -> None:
        if self.hash not in (1, HASH_VERSION):
            raise ValueError(f"hash version {self.hash!r} needs a newer clicklogit")
        check_column_count(len(self.columns))
        if len(self.terms) > MAX_TERMS:
            raise ValueError(f"there are more than the limit of {MAX_TERMS:,} terms")
        roles = {column.name: column.role for column in self.columns}
        if len(roles) < len(self.columns):
            raise ValueError("two columns have the same name")
        for reading in self.transforms:
            if reading.kind not in ROLES[roles.get(reading.column, "ignore")]:
                raise ValueError(f"column {reading.column!r} has no {reading.kind!r} reading")
        if len({(each.column, each.kind) for each in self.transforms}) < len(self.transforms):
            raise ValueError("two different readings have the same name")
        if len({frozenset(term.transforms) for term in self.terms}) < len(self.terms):
            raise ValueError("a term is there twice")
        if self.bits is not None and 1 << check_bits(self.bits) <= len(self.linear):
            raise ValueError(f"{self.bits} bits leave no room beside the linear terms")
        if self.keys is None and any(reading.averaged for reading in self.transforms):
            raise ValueError("an averaged reading needs a list of keys")

    @cached_property
    def transforms(self) -> tuple[Transform, ...]:
        return tuple(dict.fromkeys(reading for term in self.terms for reading in term.transforms))

    @cached_property
    def by_column(self) -> dict[str, list[Transform]]:
        found: dict[str, list[Transform]] = {}
        for reading in self.transforms:
            found.setdefault(reading.column, []).append(reading)
        return found

    @cached_property
    def linear(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.is_linear)

    @cached_property
    def keyed(self) -> tuple[Term, ...]:
        """The terms that are not linear."""
        return tuple(term for term in self.terms if not term.is_linear)

    @cached_property
    def used(self) -> tuple[Column, ...]:
        """The columns that some term reads."""
        return tuple(column for column in self.columns if column.name in self.by_column)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the columns that a table must have."""
        return tuple(column.name for column in self.used)

    @property
    def crosses(self) -> tuple[tuple[str, ...], ...]:
        """The columns that are crossed."""
        every = (tuple(reading.column for reading in term.transforms) for term in self.terms)
        return tuple(dict.fromkeys(names for names in every if len(names) > 1))

    @property
    def width(self) -> int:
        if self.keys is None and self.bits is not None:
            return 1 << self.bits
        return len(self.linear) + (0 if self.keys is None else len(self.keys))

    def seed(self, reading: Transform) -> int:
        plain = reading.kind == "value" or self.hash == 1
        return seed_of((reading.column + ("" if plain else f"\0{reading.kind}")).encode())

    def missing_key(self, reading: Transform) -> int:
        return missing_key(self.seed(reading))

    def average_key(self, term: Term) -> int:
        """The key of the weight that a row gets when an averaged reading is missing."""
        names = (f"\0{reading.column}\0{reading.kind}" for reading in term.members)
        return seed_of("".join(names).encode())

    @cached_property
    def spans(self) -> dict[Term, tuple[int, int]]:
        """The first of each keyed term's hashed columns, and their number: 0 without `bits`.

        Terms share all the columns if they share a penalty. Otherwise half of the columns are
        dealt out evenly, and half by the terms' sizes.
        """
        first = len(self.linear)
        room = 0 if self.bits is None else (1 << self.bits) - first
        if not room or len({term.penalty for term in self.keyed}) <= 1:
            return dict.fromkeys(self.keyed, (first, room))
        sizes = [int(term.size) + 1 for term in self.keyed]
        total, done, spans = sum(sizes), 0, {}
        for term, size in zip(self.keyed, sizes, strict=True):
            start = room * done // (2 * total * len(sizes))
            done += total + size * len(sizes)
            spans[term] = first + start, max(room * done // (2 * total * len(sizes)) - start, 1)
        return spans

    def hashed_penalties(self) -> Floats | None:
        """The penalty of each linear and hashed column, or None if all are 1."""
        if self.bits is None or all(term.penalty == 1 for term in self.terms):
            return None
        penalties = np.ones(1 << self.bits)
        penalties[: len(self.linear)] = [term.penalty for term in self.linear]
        for (first, span), term in {span: term for term, span in self.spans.items()}.items():
            penalties[first : first + span] = term.penalty
        return penalties

    def with_keys(self, keys: Keys | None, averaged: Any = ()) -> Self:
        """The same terms with other keys, in which only the given readings are averaged."""
        new = {each: replace(each, averaged=each in averaged) for each in self.transforms}
        terms = (
            replace(t, transforms=tuple(new[each] for each in t.transforms)) for t in self.terms
        )
        return replace(self, terms=tuple(terms), keys=keys)

    def __str__(self) -> str:
        groups: dict[str, list[str]] = {}
        used, order = set(self.names), list(ROLES)
        for column in sorted(self.columns, key=lambda column: order.index(column.role)):
            if column.name in used or column.role == "ignore":
                role = ":".join(filter(None, (column.role, column.spelling)))
                note = f" ({printable(column.reason)})" if column.reason else ""
                groups.setdefault(role, []).append(printable(column.name) + note)
        dropped = (c.name for c in self.columns if c.name not in used and c.role != "ignore")
        groups["dropped"] = list(map(printable, dropped))
        crosses, n_pairs = self.crosses, math.comb(len(used), 2)
        if n_pairs > 1 and sum(len(set(names)) == len(names) == 2 for names in crosses) == n_pairs:
            crosses = ((f"all {n_pairs:,} pairs",), *(each for each in crosses if len(each) > 2))
        groups["crosses"] = [":".join(map(printable, each)) for each in crosses[:_SHOWN_CROSSES]]
        if crosses[_SHOWN_CROSSES:]:
            groups["crosses"].append(f"and {len(crosses) - _SHOWN_CROSSES:,} more")
        groups["width"] = [f"2^{self.bits}"] if self.bits else []
        lines = (f"{title:<9} {', '.join(names)}" for title, names in groups.items() if names)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from .display import recipe_html

        return recipe_html(self)


def check_bits(bits: Any) -> int:
    if isinstance(bits, bool) or not isinstance(bits, Integral) or not 1 <= int(bits) <= MAX_BITS:
        raise ValueError(f"bits must be a whole number from 1 to {MAX_BITS}, not {bits!r}")
    return int(bits)


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"the table has {count:,} columns, and the limit is {MAX_COLUMNS:,}")
