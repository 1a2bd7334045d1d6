"""Small batches joined into full ones, since every later step has a cost for each batch."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate

import pyarrow as pa

from .batch import Batch, Piece
from .places import JoinedLocator

FULL_ROWS = 1 << 15
_FULL_BYTES = 1 << 22


def ready(batch: Batch) -> Piece:
    return partial(replace, batch)


def joined(items: Iterable[Batch | Piece | None]) -> Generator[Piece | None, None, None]:
    """Join each run of small batches that have the same columns. Anything else ends a run."""
    run: list[Batch] = []
    rows = size = 0
    try:
        for item in items:
            if run and not (
                isinstance(item, Batch)
                and _alike(run[0], item)
                and rows + item.table.num_rows <= FULL_ROWS
                and size < _FULL_BYTES
            ):
                yield from _as_one(run)
                run, rows, size = [], 0, 0
            if isinstance(item, Batch):
                run.append(item)
                rows, size = rows + item.table.num_rows, size + item.table.get_total_buffer_size()
            else:
                yield item
    except (ValueError, OSError):
        yield from _as_one(run)  # whose own faults come first
        raise
    yield from _as_one(run)


def _alike(first: Batch, other: Batch) -> bool:
    return (
        first.matrix is None
        and other.matrix is None
        and first.roles == other.roles
        and first.table.schema == other.table.schema
    )


def _as_one(run: list[Batch]) -> Iterator[Piece]:
    run = [batch for batch in run if batch.table.num_rows] or run[:1]
    if len(run) > 1:
        try:
            [table] = pa.Table.from_batches(b.table for b in run).combine_chunks().to_batches()
        except (pa.ArrowException, ValueError):  # Arrow cannot unify every dictionary
            pass
        else:
            starts = list(accumulate((batch.table.num_rows for batch in run[:-1]), initial=0))
            run = [
                replace(run[0], table=table, locate=JoinedLocator(starts, [b.locate for b in run]))
            ]
    return map(ready, run)
