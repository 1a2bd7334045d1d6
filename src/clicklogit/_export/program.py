"""The steps from cells to log odds, written once for the languages that they are put into."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from .._features import COMPACT, Column, Transform
from .._glm import Floats, Ints
from .table import Value, Weights, WeightTable

_HOUR = 3600 * 10**6
_WEEK = 168 * _HOUR
_LARGEST_SINGLE = float(np.finfo(np.float32).max)


def _operator(name: str, reflected: bool = False) -> Any:
    return lambda x, y: x.program.apply(name, *((y, x) if reflected else (x, y)))


@dataclass(frozen=True, eq=False)
class Step:
    """Something that a program works out for each row: a double, an int64, a truth or a text.

    Operands have one type, so a constant beside a double is a float. `//` and `%` are for
    integers, and round a negative one either way.
    """

    program: "Program"
    code: str
    depth: int = 0  # how many named steps lie one after another behind it

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__, __floordiv__, __mod__ = _operator("Div"), _operator("Quotient"), _operator("Mod")
    __lt__, __ge__ = _operator("Less"), _operator("GreaterOrEqual")
    __and__, __or__, equals = _operator("And"), _operator("Or"), _operator("Equal")

    def then(self, name: str, *others: Any) -> "Step":
        return self.program.apply(name, self, *others)

    def choose(self, if_true: Any, if_false: Any) -> "Step":
        return self.then("Where", if_true, if_false)

    def clamped(self, low: float, high: float) -> "Step":
        return self.then("Max", float(low)).then("Min", float(high))

    def named(self) -> "Step":
        """The same, worked out once however often it is used."""
        return self.program.named(self)


class Maybe(NamedTuple):
    """A `value` that means something only in the rows where it is `there`."""

    there: Step
    value: Step


class Program(ABC):
    """A language supplies ways to read a cell and to look things up, and ONNX's operators."""

    def __init__(self, table: WeightTable) -> None:
        for column in table.columns.values():
            if column.is_list:
                raise ValueError(
                    f"column {column.name!r} has the role {column.role}, and so several values in "
                    "a cell, which SQL and ONNX cannot express; export to .parquet, .csv or .clk"
                )
        self.table = table
        self._single, self._instant = cache(self._as_single), cache(self._as_instant)
        self._code = cache(self._coded)

    @abstractmethod
    def apply(self, name: str, *operands: Any) -> Step:
        """An operator of ONNX, `Quotient`, a cast to `Integer`, or rounding to a `Single`."""

    @abstractmethod
    def named(self, step: Step) -> Step: ...

    @abstractmethod
    def number(self, column: Column) -> Maybe: ...

    @abstractmethod
    def whole(self, column: Column) -> Maybe:
        """The cell as an int64, if it is a whole number and not negative."""

    @abstractmethod
    def written_instant(self, column: Column) -> Maybe | None:
        """Microseconds since 1970, if the cell is a time and not a number. None if it never is."""

    @abstractmethod
    def value_code(self, column: Column, values: list[Value], instant: Maybe | None) -> Step:
        """The cell's code. A column of times has its `instant`, which comes first."""

    @abstractmethod
    def rank(self, number: Step, edges: Sequence[float]) -> Step:
        """How many of the rising edges are at or below the number."""

    def linear_parts(self) -> list[tuple[Step, Floats]]:
        """Each number that is multiplied by weights."""
        parts = []
        for reading, weights in self.table.linear.items():
            column = self.table.columns[reading.column]
            x = self._single(column).clamped(reading.low, reading.high)
            x = (x + float(reading.shift)).then("Log") if reading.logarithm else x
            x = _single(((x - float(reading.centre)) / float(reading.scale)).named())
            parts.append((self.number(column).there.choose(x, 0.0).named(), weights))
        return parts

    def keyed_parts(self) -> list[tuple[Step, Ints, Floats]]:
        """Each term's key for a row, and the keys that have weights. The average's is 0."""
        terms = (each for each in self.table.keyed if len(each.weights) or each.average.any())
        return list(map(self._keyed, terms))

    def _keyed(self, each: Weights) -> tuple[Step, Ints, Floats]:
        readings = each.term.transforms
        sizes, codes = list(map(self.table.n_codes, readings)), list(map(self._code, readings))
        if math.prod(sizes) >= 2**63:
            raise ValueError(f"the term {each.term.name} has too many values to number in 64 bits")
        key, keys = codes[0], each.codes[:, 0]
        for k in range(1, len(readings)):
            key, keys = key * sizes[k] + codes[k], keys * sizes[k] + each.codes[:, k]
        # With an averaged reading, no weight has the key 0, in which every reading is missing.
        missing = [code.equals(0) for r, code in zip(readings, codes, strict=True) if r.averaged]
        if not missing or not each.average.any():
            return key, keys, each.weights
        if len(readings) > 1:
            key = reduce(or_, missing).choose(0, key)
        return key, np.append(0, keys), np.vstack([each.average, each.weights])

    def _coded(self, reading: Transform) -> Step:
        column = self.table.columns[reading.column]
        if reading.kind == "value":
            instant = self._instant(column) if column.role == "time" else None
            return self.value_code(column, self.table.values[reading], instant)
        if reading.kind in ("hour", "weekday"):
            there, instant_us = self._instant(column)
            since_monday = ((instant_us % _WEEK + (_WEEK + 72 * _HOUR)) % _WEEK).named()
            hours = since_monday // _HOUR
            level = hours % 24 if reading.kind == "hour" else since_monday // (24 * _HOUR)
        else:
            there = self.number(column).there
            level = self.rank(self._single(column), np.array(reading.edges, np.float32).tolist())
        return there.choose(level + 1, 0).named()

    def _as_single(self, column: Column) -> Step:
        return _single(self.number(column).value).named()

    def _as_instant(self, column: Column) -> Maybe:
        if column.spelling in COMPACT:
            found = _compact(self.whole(column), column.spelling == "yymmdd")
        else:
            found = _unix(self.number(column), self.whole(column))
        if written := self.written_instant(column):
            there = written.there | found.there
            found = Maybe(there, written.there.choose(written.value, found.value))
        return Maybe(found.there.named(), found.value.named())


def _single(x: Step) -> Step:
    """Rounded to float32, which PostgreSQL refuses to do where that gives 0 or infinity."""
    safe = (x.then("Abs") >= math.nextafter(2.0**-150, 1)).choose(x, 0.0)
    return safe.clamped(-_LARGEST_SINGLE, _LARGEST_SINGLE).then("Single")


def _unix(number: Maybe, whole: Maybe) -> Maybe:
    """As `unix_instant` in the kernels."""
    size, n = number.value.then("Abs").named(), whole.value
    there = number.there & (size < 1e20) & ((number.value * -1.0 >= 0.0) | (size >= 1e8))
    exact, ticks = n // 1000, (size < 1e17).choose(1e6, 1e9)
    exact = (size < 1e17).choose(n, exact)
    for limit, own in ((1e14, 10**3), (1e11, 1)):
        exact = (size < limit).choose(n * (10**6 // own), exact)
        ticks = (size < limit).choose(float(own), ticks)
    rounded = (there.choose(number.value, 0.0) / ticks * 1e3).then("Floor").then("Integer") * 1000
    return Maybe(there, whole.there.choose(exact, rounded))


def _compact(whole: Maybe, short_year: bool) -> Maybe:
    """As `compact_instant` in the kernels."""
    longest, n = 10**12 if short_year else 10**14, whole.value
    finer = n >= 10 * longest
    digits, thousandths = finer.choose(n // 1000, n).named(), finer.choose(n % 1000, 0)
    there = whole.there & (digits >= longest // 10**9) & (digits < longest)
    filled = digits
    for factor in (10**2, 10**4, 10**6, 10**8):
        filled = (digits < longest // factor).choose(digits * factor, filled)
    filled = there.choose(filled, 0).named()
    month, day, hour, minute, second = ((filled // 100**k % 100).named() for k in range(4, -1, -1))
    year = (filled // 10**10).named()
    year = (year + (year < 69).choose(2000, 1900)).named() if short_year else year
    days = (_first_of_month(year, month) + day - 1).named()
    there &= (month >= 1) & (month < 13) & (day >= 1) & (days < _first_of_month(year, month + 1))
    there &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = ((days * 24 + hour) * 60 + minute) * 60 + second
    return Maybe(there, (seconds * 1000 + thousandths) * 1000)


def _first_of_month(year: Step, month: Step) -> Step:
    """Days since 1970. Years start in March here, so that the leap day comes last."""
    y, m = (month < 3).choose(year - 1, year).named(), (month < 3).choose(month + 9, month - 3)
    return y * 365 + y // 4 - y // 100 + y // 400 + (m * 153 + 2).named() // 5 - 719468
