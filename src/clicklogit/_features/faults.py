"""Cells that are refused, and odd ones that only lose their numeric readings."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from .._io import CellError, Locator
from .._kernels.cells import Kind
from .columns import SPELLINGS, Column

_MOST_WARNINGS = 10


def cell_error(column: Column, kind: int, cell: Any, row: int | None = None) -> CellError:
    shown = f"column {column.name!r} holds {cell!r:.60}"
    if kind == Kind.AMBIGUOUS:
        role = column.role if column.role != "open" else "number" if "," in str(cell) else "time"
        first, second = (f"{role}:{spelling}" for spelling in SPELLINGS[role][:2])
        problem = f"{shown}, which can be read two ways; train with its role as {first} or {second}"
    elif kind == Kind.ROUNDED:
        problem = (
            f"{shown}, a rounded number that cannot be an exact id; read the column as text from "
            "its source (in pandas, dtype=str), or train with its role as number"
        )
    else:
        problem = f"{shown}, which is not text, a number or a time"
    return CellError(problem, row)


@contextmanager
def locate_errors(file: str, place: Locator) -> Iterator[None]:
    """Give the file and the line of a refused cell."""
    try:
        yield
    except CellError as error:
        where = file if error.row is None else place(error.row)
        raise ValueError(f"{where}: {error.problem}") from None


@dataclass(frozen=True)
class Unparseable:
    """How many cells of a column of numbers, or of times, are something else; and the first."""

    column: Column
    count: int
    cell: Any
    row: int
    locate: Locator = "row {}".format


class UnparseableCells:
    """The odd cells of consecutive batches."""

    def __init__(self, found: Iterable[Unparseable] = ()) -> None:
        self._by_name: dict[str, Unparseable] = {}
        self.add(found)

    def add(self, found: Iterable[Unparseable]) -> None:
        for odd in found:
            first = self._by_name.get(odd.column.name)
            self._by_name[odd.column.name] = (
                replace(first, count=first.count + odd.count) if first else odd
            )

    def warn(self) -> None:
        found = list(self._by_name.values())
        for odd in found[:_MOST_WARNINGS]:
            kind = "time" if odd.column.role == "time" else "number"
            cells = "1 cell that is" if odd.count == 1 else f"{odd.count:,} cells that are"
            warnings.warn(
                f"column {odd.column.name!r} has {cells} not read as a {kind}; the first is "
                f"{odd.cell!r:.60} in {odd.locate(odd.row)}",
                stacklevel=3,
            )
        if others := found[_MOST_WARNINGS:]:
            count = sum(odd.count for odd in others)
            warnings.warn(f"{len(others):,} more columns have {count:,} such cells", stacklevel=3)
