"""Where a batch's rows came from, for messages. These are small, and can be kept and pickled."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Names a batch's row, as in "day.csv, line 7".
Locator = Callable[[int], str]


@dataclass(frozen=True, slots=True)
class Counted:
    """Rows that are numbered one after another, as a file's lines or as a table's rows."""

    file: str
    unit: str
    first: int

    def __call__(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.first + row}"


@dataclass(frozen=True, slots=True)
class Spaced:
    """Rows with other lines among them. From row `starts[k]` on, row r is on line r + `gaps[k]`."""

    file: str
    starts: NDArray[np.int32]
    gaps: NDArray[np.int32]
    first: int

    def __call__(self, row: int) -> str:
        gap = int(self.gaps[self.starts.searchsorted(row, "right") - 1])
        return f"{self.file}, line {self.first + row + gap}"


@dataclass(frozen=True, slots=True)
class JoinedLocator:
    """The rows of several batches, end to end. Batch k's begin at `starts[k]`."""

    starts: Sequence[int]
    places: Sequence[Locator]

    def __call__(self, row: int) -> str:
        k = bisect_right(self.starts, row) - 1
        return self.places[k](row - self.starts[k])


def on_lines(file: str, first: int, lines: NDArray[np.integer]) -> Locator:
    """The place of rows that begin on these lines, which count from 0 at line `first`."""
    if not len(lines) or lines[-1] - lines[0] == len(lines) - 1:
        return Counted(file, "line", first + int(lines[:1].sum()))
    gaps = (lines - np.arange(len(lines))).astype(np.int32)
    starts = np.flatnonzero(np.diff(gaps, prepend=-1)).astype(np.int32)
    return Spaced(file, starts, gaps[starts], first)
