"""A recipe from the first rows of a table and the user's choices."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

from .._io.names import is_unnamed, positions
from .._io.tables import first_cells, named_columns
from .recipe import Column, Recipe, check_bits, check_column_count, check_cross_count
from .roles import SAMPLE_ROWS, chosen_column, guessed_column

ALL_PAIRS = "all"
_LEAST_BITS = 20
_COLUMNS_A_FEATURE = 256  # so that about one feature in 256 shares its column


def infer_recipe(
    sample: Any,
    *,
    bits: int | None = None,
    roles: Mapping[str, str] | None = None,
    ignore: str | Iterable[str] = (),
    crosses: str | Iterable[str | Sequence[str]] = (),
    most_bits: int = 24,
) -> Recipe:
    """Infer a recipe from the first `SAMPLE_ROWS` rows of a table of feature columns.

    A cross is `"all"` for all pairs, `"site:app"`, or a sequence of names. `most_bits` caps the
    width when `bits` is None, for callers whose memory follows the width.
    """
    cells_by_column = named_columns(sample)
    names = [name for name, _ in cells_by_column]
    check_column_count(len(names))
    bits = None if bits is None else check_bits(bits)

    if roles is not None and not isinstance(roles, Mapping):
        raise ValueError(f"roles must be a dict from column names to roles, not {roles!r}")
    ignored = _found(_listed(ignore), names)
    chosen = dict(zip(_found(roles or (), names), map(str, (roles or {}).values()), strict=True))
    for name in ignored:
        if chosen.setdefault(name, "ignore") != "ignore":
            raise ValueError(f"column {name!r} is both ignored and given a role")
    wanted = _listed(crosses)
    check_cross_count(len(wanted))
    all_pairs = any(isinstance(cross, str) and cross == ALL_PAIRS for cross in wanted)
    joined = _named_crosses(wanted, names)
    crossed = {name for cross in joined for name in cross}

    columns: dict[str, Column] = {}
    sizes: dict[str, int] = {}
    n_rows = 0
    for name, cells in cells_by_column:
        if chosen.get(name) == "ignore":
            columns[name] = Column(name, "ignore")
        elif is_unnamed(name) and name not in chosen and name not in crossed:
            columns[name] = Column(name, "ignore", reason="no name")
        else:
            array = first_cells(cells, name, SAMPLE_ROWS)
            n_rows = len(array)
            if not n_rows:
                raise ValueError("the table has no rows to infer column roles from")
            if name not in chosen:
                columns[name], sizes[name] = guessed_column(name, array)
            if name in chosen or (name in crossed and columns[name].role == "ignore"):
                columns[name], sizes[name] = chosen_column(
                    name, chosen.get(name, "category"), array
                )

    used = [name for name, column in columns.items() if column.n_features]
    positions(used, names)  # refuses a name that is there twice
    if all_pairs:
        check_cross_count(math.comb(len(used), 2))
        joined = [*combinations(used, 2), *joined]
    joined = list({tuple(sorted(cross)): cross for cross in joined}.values())
    if bits is None:
        n_features = sum(sizes[name] for name in used) + sum(
            min(math.prod(sizes.get(name, 1) for name in cross), n_rows) for cross in joined
        )
        bits = min(max((_COLUMNS_A_FEATURE * n_features).bit_length(), _LEAST_BITS), most_bits)
    return Recipe(tuple(columns.values()), bits, tuple(joined))


def _listed(items: str | Iterable | None) -> list:
    return [items] if isinstance(items, str) else [] if items is None else list(items)


def _found(wanted: Iterable[object], names: list[str]) -> list[str]:
    """The table's own spelling of each wanted name."""
    return [names[i] for i in positions([str(name) for name in wanted], names)]


def _named_crosses(wanted: list[str | Sequence[str]], names: list[str]) -> list[tuple[str, ...]]:
    crosses = [
        cross.split(":") if isinstance(cross, str) else [str(name) for name in cross]
        for cross in wanted
        if not (isinstance(cross, str) and cross == ALL_PAIRS)
    ]
    members = list(dict.fromkeys(name for cross in crosses for name in cross))
    found = dict(zip(members, _found(members, names), strict=True))
    return [tuple(found[name] for name in cross) for cross in crosses]
