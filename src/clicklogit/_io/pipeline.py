"""A stream of batches on its way: small ones joined, and all worked on by threads, in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from .._glm import Pool
from .batch import Batch, join_locators

Item = TypeVar("Item")
Result = TypeVar("Result")

# More would only fill memory: one thread cuts the blocks, and one takes the results.
MAX_THREADS = 16
# Results beyond those being made, so that a slow moment of the caller's leaves no thread idle.
_WAITING = 3

FULL_ROWS = 1 << 15
_FULL_BYTES = 1 << 22


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield `function` of each item, working a few items ahead of the caller.

    Errors come in the items' order too, so the first bad line is the one that is reported.
    """
    if threads == 1:
        yield from map(function, items)
        return
    threads = min(threads, MAX_THREADS)
    tasks: deque[Future[Result]] = deque()
    remaining = iter(items)
    failure = None
    with Pool(threads) as pool:
        while True:
            try:
                tasks.append(pool.submit(function, next(remaining)))
            except StopIteration:
                break
            except (ValueError, OSError) as error:
                failure = error
                break
            if len(tasks) > threads + _WAITING:
                yield tasks.popleft().result()
        while tasks:
            yield tasks.popleft().result()
        if failure is not None:
            raise failure


def join_small_batches(items: Iterable[Batch | Item]) -> Generator[Batch | Item, None, None]:
    """Join each run of batches with the same columns, since later steps have a cost per batch.

    Any other item ends a run, and passes through.
    """
    run: list[Batch] = []
    n_rows = n_bytes = 0
    try:
        for item in items:
            continues_run = (
                isinstance(item, Batch)
                and n_rows + item.table.num_rows <= FULL_ROWS
                and n_bytes < _FULL_BYTES
                and (not run or _can_join(run[0], item))
            )
            if not continues_run:
                yield from _join(run)
                run = []
                n_rows = n_bytes = 0
            if isinstance(item, Batch):
                run.append(item)
                n_rows += item.table.num_rows
                n_bytes += item.table.get_total_buffer_size()
            else:
                yield item
    except (ValueError, OSError):
        yield from _join(run)  # so that an error in these earlier rows is met first
        raise
    yield from _join(run)


def _can_join(first: Batch, other: Batch) -> bool:
    return (
        first.matrix is None
        and other.matrix is None
        and first.table.num_columns > 0
        and (first.roles, first.sparse, first.offset) == (other.roles, other.sparse, other.offset)
        and first.table.schema == other.table.schema
    )


def _join(run: list[Batch]) -> list[Batch]:
    run = [batch for batch in run if batch.table.num_rows] or run[:1]
    if len(run) < 2:
        return run
    try:
        table = pa.concat_batches([batch.table for batch in run])
        copies = [batch.copies for batch in run if batch.copies is not None]
        joined_copies = pa.concat_batches(copies) if copies else None
    except pa.ArrowException:  # Arrow cannot unify every dictionary
        return run
    return [replace(run[0], table=table, locate=join_locators(run), copies=joined_copies)]
