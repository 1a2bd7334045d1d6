"""Python threads over kernels that release the GIL."""

import numbers
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# The events that cancel this thread's work: one for each `run_all` that it is under.
_cancels: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancels", default=())


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does: None is one thread, and -1 is every core."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    if n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((cores or 1) + 1 + int(n_jobs), 1)


def stop_if_cancelled() -> None:
    """End a worker's task once its caller has failed or been interrupted."""
    if any(event.is_set() for event in _cancels.get()):
        raise CancelledError


def run_all(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> list[Result]:
    """Return `function` of each item, in order. No thread outlives the call, so forks are safe."""
    items = list(items)
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    cancel = threading.Event()
    events = (*_cancels.get(), cancel)
    # With a thread for each item, the caller takes the first, which saves starting one.
    own = items[:1] if len(items) <= threads else []
    with ThreadPoolExecutor(threads, initializer=_cancels.set, initargs=(events,)) as pool:
        try:
            tasks = [pool.submit(function, item) for item in items[len(own) :]]
            results = [function(item) for item in own]
            # Without a timeout, Windows would hold back Ctrl-C until the wait ends.
            while (state := wait(tasks, 0.1, FIRST_EXCEPTION)).not_done:
                for task in state.done:
                    task.result()
            return results + [task.result() for task in tasks]
        finally:
            cancel.set()
            pool.shutdown(cancel_futures=True)
