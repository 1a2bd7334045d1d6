"""A stream worked on by several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

from .._glm import Pool

Item = TypeVar("Item")
Result = TypeVar("Result")

# More would only fill memory: one thread cuts the blocks, and one takes the results.
MAX_THREADS = 16
# Results beyond those being made, so that a slow moment of the caller's leaves no thread idle.
_WAITING = 6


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
