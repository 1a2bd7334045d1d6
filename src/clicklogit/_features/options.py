"""What the user says about features."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

from .._io import find_columns, is_unnamed
from .columns import Column
from .recipe import check_bits, check_column_count
from .terms import MAX_MEMBERS

ALL_PAIRS = "all"
MAX_CROSSES = 5_000
MAX_MIN_COUNT = 65_535


@dataclass(frozen=True)
class FeatureOptions:
    """See `clicklogit.FeatureEncoder`. Make one with `of`. The cross `("all",)` is every pair."""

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
        wanted = _listed(crosses)
        check_cross_count(len(wanted))
        return cls(
            None if bits is None else check_bits(bits),
            tuple(map(str, _listed(ignore))),
            {str(name): str(role) for name, role in (roles or {}).items()},
            tuple(tuple(c.split(":") if isinstance(c, str) else map(str, c)) for c in wanted),
            int(min_count),
        )

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        defaults = vars(FeatureOptions())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def named_crosses(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        """The crosses other than all pairs, in the table's own spelling of the names."""
        crosses = [cross for cross in self.crosses if cross != (ALL_PAIRS,)]
        members = list(dict.fromkeys(name for cross in crosses for name in cross))
        found = dict(zip(members, _found(members, names), strict=True))
        crosses = [tuple(found[name] for name in cross) for cross in crosses]
        for cross in crosses:
            if not 2 <= len(set(cross)) == len(cross) <= MAX_MEMBERS:
                raise ValueError(
                    f"a cross joins 2 to {MAX_MEMBERS} different columns, not {list(cross)}"
                )
        return crosses

    def declared(
        self, names: Sequence[str], by_format: Mapping[str, str]
    ) -> dict[str, Column | None]:
        """Each column as the user, or else the format, declares it; None where its cells decide."""
        check_column_count(len(names))
        chosen = dict(zip(_found(self.roles, names), self.roles.values(), strict=True))
        for name in _found(self.ignore, names):
            if chosen.setdefault(name, "ignore") != "ignore":
                raise ValueError(f"column {name!r} is both ignored and given a role")
        crossed = {name for cross in self.named_crosses(names) for name in cross}
        columns: dict[str, Column | None] = {}
        for name in names:
            if is_unnamed(name) and name not in chosen and name not in crossed:
                columns[name] = Column(name, "ignore", reason="no name")
            elif name in chosen or name in by_format:
                role, _, spelling = chosen.get(name, by_format.get(name, "")).partition(":")
                columns[name] = Column(name, role, spelling)
            else:
                columns[name] = None
        find_columns(wanted := wanted_names(columns), names)  # refuses a name that is there twice
        # Some columns may yet be ignored, but a hopeless job is refused before it is read.
        if (ALL_PAIRS,) in self.crosses and math.comb(len(wanted), 2) > 2 * MAX_CROSSES:
            check_cross_count(math.comb(len(wanted), 2))
        return columns


def wanted_names(declared: Mapping[str, Column | None]) -> list[str]:
    """The columns that are not ignored."""
    return [name for name, column in declared.items() if not column or column.role != "ignore"]


def check_cross_count(count: int) -> None:
    if count > MAX_CROSSES:
        raise ValueError(
            f"that makes {count:,} crosses, and the limit is {MAX_CROSSES:,}; "
            "name the crosses that matter, or ignore some columns"
        )


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str) else [] if items is None else list(items)


def _found(wanted: Iterable[str], names: Sequence[str]) -> list[str]:
    return [names[i] for i in find_columns(list(wanted), names)]
