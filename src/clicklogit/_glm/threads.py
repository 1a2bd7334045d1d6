"""Python threads over kernels that release the GIL."""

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
from pathlib import Path
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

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
    return max(min([cores or 1, *_quotas()]) + 1 + int(n_jobs), 1)


def _quotas() -> Iterator[int]:
    """A container's limit in cores, if it has one, under either version of Linux's cgroups.

    `joblib.cpu_count` reads the same files, but takes as long to import as NumPy.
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

    `ThreadPoolExecutor` would refuse work once the main thread has ended.
    """

    def __init__(self, threads: int) -> None:
        self._room, self._started = threads, list[threading.Thread]()
        self._waiting: deque[Callable[[], None]] = deque()
        self._changed, self._closed = threading.Condition(), threading.Event()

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
            if not self._room:
                return task
            self._room -= 1
        thread = threading.Thread(target=self._work, args=[(*_cancels.get(), self._closed)])
        thread.start()
        self._started = [*filter(threading.Thread.is_alive, self._started), thread]
        return task

    def _work(self, cancels: tuple[threading.Event, ...]) -> None:
        _cancels.set(cancels)
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._waiting or self._closed.is_set(), _IDLE_SECONDS
                )
                if self._closed.is_set() or not self._waiting:
                    self._room += 1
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
    token = _idle_pools.set(pools := dict[int, Pool]())
    try:
        yield
    finally:
        _idle_pools.reset(token)
        for pool in pools.values():
            pool.__exit__()


@contextmanager
def _pool(threads: int) -> Iterator[Pool]:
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
    own = items[:1] if len(items) <= threads else []
    with _pool(min(threads, len(items) - len(own))) as pool:
        tasks = [pool.submit(function, item) for item in items[len(own) :]]
        results = [function(item) for item in own]
        # Without a timeout, Windows would hold back Ctrl-C until the wait ends.
        while (state := wait(tasks, 0.1, FIRST_EXCEPTION)).not_done:
            for task in state.done:
                task.result()
        return results + [task.result() for task in tasks]


_blas_lock, _blas_limits, _blas_users = threading.Lock(), ExitStack(), list[None]()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep the BLAS libraries that are loaded to the calling thread, within a block or a function.

    Their threads would ignore `n_jobs`, and round by how many there are. The limit holds for the
    whole process, so it is lifted when the last of several fits ends.
    """
    with _blas_lock:
        _blas_limits.enter_context(_blas_libraries(len(sys.modules)).limit(limits=1))
        _blas_users.append(None)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.pop()
            if not _blas_users:
                _blas_limits.close()


@lru_cache(1)
def _blas_libraries(n_modules: int) -> Any:
    """Looking takes as long as a small fit, so it is repeated only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
