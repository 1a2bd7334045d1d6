"""A reading is one column seen one way, and a term is one to four readings crossed."""

import math
import operator
from dataclasses import dataclass, field

from .._io import printable

MAX_MEMBERS = 4
MAX_EDGES = 1023
_MOST = 3e38  # what a float32 holds


@dataclass(frozen=True)
class Transform:
    """One column seen as its `value`, in `coarse` or `fine` buckets, as a `linear` number, or as
    an `hour` or a `weekday`. `count1` and `number1` are the buckets of version 1 model files.

    A number's bucket is the count of `edges` at or below it. A linear reading clamps it between
    `low` and `high`, takes `log(x + shift)` if `logarithm`, subtracts `centre` and divides by
    `scale`. A reading is `averaged` if training never saw it missing.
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
        numbers = (*self.edges, self.low, self.high, self.shift, self.centre, self.scale)
        sound = (
            all(abs(number) <= _MOST for number in numbers)
            and len(self.edges) <= MAX_EDGES
            and all(map(operator.lt, self.edges, self.edges[1:]))
            and self.low <= self.high
            and self.scale > 0
            and (self.low + self.shift > 0 or not self.logarithm)
        )
        if not sound or (self.is_linear and max(map(self._size, (self.low, self.high))) > _MOST):
            raise ValueError(
                f"a reading of column {self.column!r} needs rising edges, finite numbers and a "
                "positive scale"
            )

    def __hash__(self) -> int:
        return hash((self.column, self.kind))

    def _size(self, x: float) -> float:
        return abs((math.log(x + self.shift) if self.logarithm else x) - self.centre) / self.scale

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
    """Readings with a weight for each combination of their values, penalised by `penalty / C`.

    Where training knows them, `size` is its number of weights, `saves` the mean log loss that it
    saved in the search, and `spread` the standard deviation of its part of the log odds.
    """

    transforms: tuple[Transform, ...]
    penalty: float = 1.0
    size: int = 0
    saves: float | None = field(default=None, compare=False)
    spread: float | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not 1 <= len(self.transforms) == len(set(self.transforms)) <= MAX_MEMBERS:
            raise ValueError(f"a term has 1 to {MAX_MEMBERS} different readings")
        if len(self.transforms) > 1 and any(reading.is_linear for reading in self.transforms):
            raise ValueError(f"the term {self.name} crosses a linear reading")
        numbers = (self.penalty, self.size, self.saves or 0, self.spread or 0)
        if not all(0 <= number < 1e300 for number in numbers):
            raise ValueError(f"the numbers of term {self.name} must be finite and not negative")

    @property
    def name(self) -> str:
        return ":".join(reading.name for reading in self.transforms)

    @property
    def is_linear(self) -> bool:
        return self.transforms[0].is_linear

    @property
    def members(self) -> list[Transform]:
        """The readings in the order in which their keys are mixed."""
        return sorted(self.transforms, key=lambda reading: (reading.column, reading.kind))
