"""Rows in parts, and the one way that solvers pass over them: on threads here, or on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

from .arrays import Floats, cached_property
from .parallel import run_all, share_cuts
from .rows import Rows

# Numbers and arrays, which add up item by item.
Totals = list[Any]
# Something for each part, which stays where the part is. Only its own `Shards` looks inside.
PerPart = list[Any]


@dataclass(frozen=True)
class Job:
    """One pass over all the rows.

    The parts are shared among workers, which run side by side. A worker starts with `begin()`,
    calls `add(totals, rows, *inputs)` for each of its parts, and yields `end(totals)`. `add`
    changes `totals` and nothing else, so that a cluster can run it again. What it returns stays
    with the part, and can be an input of a later job.
    """

    begin: Callable[[], Totals]
    add: Callable[..., Any]
    end: Callable[[Totals], Totals] = list


class Shards(Protocol):
    @property
    def n_rows(self) -> int: ...

    @property
    def width(self) -> int: ...

    @property
    def n_classes(self) -> int: ...

    @property
    def n_workers(self) -> int: ...

    def run(self, job: Job, *inputs: PerPart) -> tuple[Totals, PerPart]:
        """Return the sum of the workers' totals, and what `add` returned for each part."""

    def unzip(self, pairs: PerPart) -> tuple[PerPart, PerPart]:
        """Take apart the pairs that a job's `add` returned."""

    def map(self, change: Callable[[Rows, int], Rows]) -> "Shards":
        """Return the same workers with `change(rows, threads)` in place of the rows."""


def add_totals(first: Totals, *others: Totals) -> Totals:
    """Add the other totals into the first, in place."""
    for other in others:
        for place, item in enumerate(other):
            first[place] += item
    return first


@dataclass(frozen=True)
class ThreadShards:
    """`rows`, cut before the row numbers in `cuts` into one part for each thread."""

    rows: Rows
    cuts: list[int]

    @classmethod
    def split(cls, rows: Rows, threads: int) -> "ThreadShards":
        return cls(rows, share_cuts(rows.matrix.indptr, rows.n_scores, threads))

    @cached_property
    def parts(self) -> list[Rows]:
        if self.n_workers == 1:
            return [self.rows]
        return [self.rows.take(slice(*span)) for span in pairwise(self.cuts)]

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    @property
    def width(self) -> int:
        return self.rows.matrix.width

    @property
    def n_classes(self) -> int:
        return self.rows.n_classes

    @property
    def n_workers(self) -> int:
        return len(self.cuts) - 1

    def by_part(self, by_row: Floats) -> PerPart:
        return [by_row[start:stop] for start, stop in pairwise(self.cuts)]

    def run(self, job: Job, *inputs: PerPart) -> tuple[Totals, PerPart]:
        def run_part(part: tuple[Any, ...]) -> tuple[Totals, Any]:
            totals = job.begin()
            result = job.add(totals, *part)
            return job.end(totals), result

        outcomes = run_all(run_part, zip(self.parts, *inputs, strict=True), self.n_workers)
        return add_totals(*(totals for totals, _ in outcomes)), [result for _, result in outcomes]

    def unzip(self, pairs: PerPart) -> tuple[PerPart, PerPart]:
        return [first for first, _ in pairs], [second for _, second in pairs]

    def map(self, change: Callable[[Rows, int], Rows]) -> "ThreadShards":
        rows = change(self.rows, self.n_workers)
        if rows.n_rows != self.n_rows:
            return ThreadShards.split(rows, self.n_workers)
        return ThreadShards(rows, self.cuts)
