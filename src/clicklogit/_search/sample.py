"""What the search is given, and what it gives back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._glm import Codes, Targets

Singles = NDArray[np.float32]
# A term: one to four sorted positions in `Sample.transforms`.
Members = tuple[int, ...]

MAX_MEMBERS = 4
_MOST_ENTRIES, _MOST_ROWS, _LEAST_ROWS = 20_000_000, 500_000, 50_000


@dataclass(frozen=True)
class Sample:
    """Rows to choose terms on.

    A reading that is an array is linear and standardised, and never crosses. Two readings of one
    of the table's `columns` cross only if `clock` has both. The rows are in time order, or else
    in random order.
    """

    transforms: list[Codes | Singles]
    columns: list[int]
    clock: frozenset[int]
    targets: Targets


@dataclass(frozen=True)
class Choice:
    """The terms to keep, each with the penalty `factor / C` and the mean log loss that it saves."""

    C: float
    factors: dict[Members, float]
    saves: dict[Members, float]


def sample_size(n_rows: int, n_readings: int) -> int:
    """How many of the rows the search wants."""
    affordable = _MOST_ENTRIES // max(n_readings, 1)
    return min(n_rows, _MOST_ROWS, max(affordable, _LEAST_ROWS))
