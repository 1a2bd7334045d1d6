"""Python threads over kernels that release the GIL, and how rows are cut up for them.

Each thread gets a share of the rows, and runs it in blocks that a kernel ends in about 50 ms, so
that Ctrl-C is heard between two.
"""

import math
import numbers
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from .arrays import Ints

Item = TypeVar("Item")
Result = TypeVar("Result")
Blocks = Iterator[tuple[int, int]]

# Work is counted in non-zeros times scores, with a row's own arithmetic worth `_ROW_WORK`.
BLOCK_WORK = 4_000_000
_ROW_WORK = 8
# Below this, starting a thread costs more than it saves.
_LEAST_THREAD_WORK = 500_000

# The events that cancel this thread's work: one for each `Pool` that it is under.
_cancels: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancels", default=())
# An idle thread ends after this long, so that a pool that is never closed cannot hold up the exit.
_IDLE_SECONDS = 0.5
_CGROUP = Path("/sys/fs/cgroup")


def thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does: None is one thread, and -1 is every core."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    if n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min([cores or 1, *_quotas()])
    return max(cores + 1 + int(n_jobs), 1)


def _quotas() -> Iterator[int]:
    """A container's limit in cores, if it has one, under either version of Linux's cgroups.

    `joblib.cpu_count` reads the same files, but importing it would add 65 ms to every command.
    """
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((_CGROUP / name).read_text() for name in names).split()
            if quota.isdigit():
                yield math.ceil(int(quota) / int(period))


def stop_if_cancelled() -> None:
    """End a worker's task once its caller has failed or been interrupted."""
    if any(event.is_set() for event in _cancels.get()):
        raise CancelledError


class Pool:
    """Up to `threads` threads for a `with` block, whose end cancels their tasks and joins them.

    `ThreadPoolExecutor` would refuse work once the main thread has ended. If the system will start
    no more threads, those that there are do the work, or else the caller.
    """

    def __init__(self, threads: int) -> None:
        self._max_threads = threads
        self._n_threads = 0
        self._started: list[threading.Thread] = []
        self._waiting: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        for thread in self._started:
            thread.join()

    def submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        task: Future[Result] = Future()

        def run() -> None:
            try:
                task.set_result(function(item))
            except BaseException as error:
                task.set_exception(error)

        with self._changed:
            self._waiting.append(run)
            self._changed.notify()
            if self._n_threads < self._max_threads:
                self._start_thread()
            if self._n_threads:
                return task
            self._waiting.remove(run)
        run()
        return task

    def _start_thread(self) -> None:
        thread = threading.Thread(target=self._work, args=[(*_cancels.get(), self._closed)])
        try:
            thread.start()
        except RuntimeError:  # "can't start new thread"
            return
        self._n_threads += 1
        self._started = [*filter(threading.Thread.is_alive, self._started), thread]

    def _work(self, cancels: tuple[threading.Event, ...]) -> None:
        _cancels.set(cancels)
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._waiting or self._closed.is_set(), _IDLE_SECONDS
                )
                if self._closed.is_set() or not self._waiting:
                    self._n_threads -= 1
                    return
                run = self._waiting.popleft()
            run()
            del run  # and with it the item and the result


# Inside `keeping_threads`, the pools that no call is using, by their size.
_idle_pools: ContextVar[dict[int, Pool] | None] = ContextVar("idle_pools", default=None)


@contextmanager
def keeping_threads() -> Iterator[None]:
    """Let `run_all` keep its threads until the end of a block or a function.

    Starting them for each pass costs a fit of 50,000 rows a tenth of its time.
    """
    pools: dict[int, Pool] = {}
    token = _idle_pools.set(pools)
    try:
        yield
    finally:
        _idle_pools.reset(token)
        for pool in pools.values():
            pool.__exit__()


@contextmanager
def _borrow_pool(threads: int) -> Iterator[Pool]:
    """An idle pool or a new one. It is kept for later, unless the block ends in an error."""
    idle = _idle_pools.get()
    with ExitStack() as stack:
        pool = idle.pop(threads) if idle and threads in idle else Pool(threads)
        yield stack.enter_context(pool)
        if idle is not None and idle.setdefault(threads, pool) is pool:
            stack.pop_all()


def run_all(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> list[Result]:
    """Return `function` of each item, in order.

    No thread outlives the call, or a `keeping_threads` around it, so forks are safe.
    """
    items = list(items)
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    # With a thread for each item, the caller takes the first, which saves starting one.
    callers_items = items[:1] if len(items) <= threads else []
    with _borrow_pool(min(threads, len(items) - len(callers_items))) as pool:
        tasks = [pool.submit(function, item) for item in items[len(callers_items) :]]
        results = [function(item) for item in callers_items]
        # Without a timeout, Windows would hold back Ctrl-C until the wait ends.
        while (state := wait(tasks, 0.1, FIRST_EXCEPTION)).not_done:
            for task in state.done:
                task.result()
        return results + [task.result() for task in tasks]


def work_of(indptr: Ints, n_scores: int = 1) -> int:
    """The work of one pass over the rows."""
    return (int(indptr[-1] - indptr[0]) + _ROW_WORK * (len(indptr) - 1)) * n_scores


def even_blocks(size: int, work: int) -> Blocks:
    """Cut `range(size)` into blocks, taking its `work` to be evenly spread."""
    step = max(size * BLOCK_WORK // max(work, 1), 1)
    for start in range(0, size, step):
        stop_if_cancelled()
        yield start, min(start + step, size)


def _cuts(indptr: Ints, start: int, stop: int, pieces: int) -> list[int]:
    """Row numbers that split the rows' non-zeros evenly."""
    if pieces <= 1:
        return [start, stop]
    marks = np.linspace(indptr[start], indptr[stop], pieces + 1)[1:-1].astype(indptr.dtype)
    return [start, *(start + np.searchsorted(indptr[start:stop], marks)).tolist(), stop]


def row_blocks(indptr: Ints, start: int, stop: int, n_scores: int = 1) -> Blocks:
    """Cut consecutive rows into blocks."""
    pieces = -(-work_of(indptr[start : stop + 1], n_scores) // BLOCK_WORK)
    for block in pairwise(_cuts(indptr, start, stop, pieces)):
        stop_if_cancelled()
        yield block


def share_cuts(indptr: Ints, n_scores: int, threads: int) -> list[int]:
    """Row numbers that give a fixed share to each of the threads that these rows can keep busy."""
    threads = min(threads, work_of(indptr, n_scores) // _LEAST_THREAD_WORK)
    return _cuts(indptr, 0, len(indptr) - 1, threads)


def on_shares(
    function: Callable[[Blocks], Result], indptr: Ints, n_scores: int, threads: int
) -> list[Result]:
    """Call `function` on the blocks of each thread's share of the rows."""
    shares = pairwise(share_cuts(indptr, n_scores, threads))
    return run_all(lambda share: function(row_blocks(indptr, *share, n_scores)), shares, threads)


_blas_lock = threading.Lock()
_blas_limits = ExitStack()
# The thread of each `serial_blas` that is under way.
_blas_users: list[int] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep the BLAS libraries that are loaded to the calling thread, within a block or a function.

    Their threads would ignore `n_jobs`, and round by how many there are. The limit holds for the
    whole process, so it is lifted when the last of several fits ends.
    """
    with _blas_lock:
        _blas_limits.enter_context(_blas_libraries(len(sys.modules)).limit(limits=1))
        _blas_users.append(threading.get_ident())
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.remove(threading.get_ident())
            if not _blas_users:
                _blas_limits.close()


def _forget_other_threads() -> None:
    """A forked child has only the thread that forked, so the others' fits will never end there."""
    _blas_users[:] = [user for user in _blas_users if user == threading.get_ident()]
    if not _blas_users:
        _blas_limits.close()
    _blas_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_blas_lock.acquire,
        after_in_parent=_blas_lock.release,
        after_in_child=_forget_other_threads,
    )


@lru_cache(1)
def _blas_libraries(n_modules: int) -> Any:
    """Looking takes as long as a small fit, so it is repeated only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
