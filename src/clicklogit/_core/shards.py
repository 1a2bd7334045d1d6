"""Rows in parts, and the one way that solvers visit them: threads here, workers in a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

from .blocks import share_cuts
from .rows import Rows
from .threads import run_all

# Numbers and arrays, which add up item by item.
Totals = list[Any]
# Something for each part, which stays where the part is. Only its own `Shards` looks inside.
Kept = list[Any]


@dataclass(frozen=True)
class Job:
    """One pass over all the rows.

    Parts are grouped in lanes, which run side by side. A lane starts with `begin()`, calls
    `add(totals, rows, *kept)` for each of its parts, and yields `end(totals)`. `add` changes
    `totals` and nothing else, so that a cluster can run it again; what it returns is kept.
    """

    begin: Callable[[], Totals]
    add: Callable[..., Any]
    end: Callable[[Totals], Totals] = list


class Shards(Protocol):
    @property
    def n_lanes(self) -> int: ...

    def run(self, job: Job, *kept: Kept) -> tuple[Totals, Kept]:
        """Return the sum of the lanes' totals, and what `add` returned for each part."""

    def map(self, change: Callable[[Rows], Rows]) -> "Shards":
        """Return the same lanes with each part changed."""


def add_totals(first: Totals, *others: Totals) -> Totals:
    """Add the other totals into the first, in place."""
    for other in others:
        for place, item in enumerate(other):
            first[place] += item
    return first


@dataclass(frozen=True)
class ThreadShards:
    """One part, and one lane, for each thread."""

    parts: list[Rows]

    @classmethod
    def split(cls, rows: Rows, threads: int) -> "ThreadShards":
        cuts = share_cuts(rows.matrix.indptr, rows.n_scores, threads)
        return cls([rows] if len(cuts) == 2 else [rows.take(slice(*s)) for s in pairwise(cuts)])

    @property
    def n_lanes(self) -> int:
        return len(self.parts)

    def run(self, job: Job, *kept: Kept) -> tuple[Totals, Kept]:
        def lane(part: tuple[Any, ...]) -> tuple[Totals, Any]:
            totals = job.begin()
            keep = job.add(totals, *part)
            return job.end(totals), keep

        lanes = run_all(lane, zip(self.parts, *kept, strict=True), self.n_lanes)
        return add_totals(*(totals for totals, _ in lanes)), [keep for _, keep in lanes]

    def map(self, change: Callable[[Rows], Rows]) -> "ThreadShards":
        return ThreadShards(run_all(change, self.parts, self.n_lanes))
