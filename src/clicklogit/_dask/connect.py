"""Joining a cluster or starting one on this machine, and running tasks there."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.comm import CommClosedError
from distributed.utils import silence_logging_cmgr

MAX_WORKERS = 256
_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 120
# Counted only while nothing runs and nothing is spilled, so a pause that can end is waited for.
_SECONDS_PAUSED = 20
_SECONDS_BETWEEN_CHECKS = 1.0


@contextmanager
def connect(scheduler: str | Client | None, workers: int | None) -> Iterator[Client]:
    """A client of the `scheduler`, or of a new cluster of `workers` that listens on loopback.

    It has a worker. If the scheduler is lost within the block, the error is an `OSError`.
    """
    if scheduler is not None and workers is not None:
        raise ValueError("give a scheduler to join or a number of workers to start, not both")
    with ExitStack() as stack:
        if isinstance(scheduler, Client):
            client = scheduler
        elif scheduler is not None:
            # Dask would log a traceback on losing the scheduler, which the caller reports once.
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
            client = stack.enter_context(_join(scheduler))
        elif isinstance(workers, int) and 1 <= workers <= MAX_WORKERS:
            cluster = stack.enter_context(local_cluster(workers))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        else:
            wanted = f"a whole number from 1 to {MAX_WORKERS}"
            raise ValueError(f"workers must be {wanted}, not {workers!r}")
        if client.status != "running":
            raise OSError(f"the Dask client has no scheduler: it is {client.status}")
        where = f"the scheduler at {client.scheduler.address}"
        try:
            # An adaptive cluster starts a worker only for a task, and keeps one for its result.
            first = client.submit(bytes, 1, pure=False)
            gather(client, first)
            yield client
        except Exception as error:
            # What a client raises once its scheduler has gone depends on what it was doing.
            if client.status != "running" or isinstance(error, CancelledError | CommClosedError):
                raise OSError(f"{where} was lost, or cancelled the work") from error
            raise


def local_cluster(workers: int, **options: object) -> LocalCluster:
    """Worker processes of one thread each. Every port, HTTP included, is a free one on loopback."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_kwargs={"dashboard": False},
        dashboard_address="127.0.0.1:0",
        # A worker's error comes back to the caller, who reports it once.
        silence_logs=logging.CRITICAL,
        **options,
    )


def _join(address: str) -> Client:
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach the scheduler at {address}: {error}") from None


def submit(
    client: Client, function: Callable[..., Any], *args: Any, worker: Any = None, priority: int = 0
) -> Future:
    """Run a task, by preference on `worker`. Dask runs it elsewhere if that one is lost."""
    key = f"clicklogit_{function.__name__.strip('_')}-{uuid.uuid4().hex}"
    place = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
    # A model goes through the scheduler on purpose: unlike scattered data, it cannot be lost.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        return client.submit(function, *args, key=key, priority=priority, **place)


def gather(client: Client, futures: Any) -> Any:
    """`client.gather`, but a cluster that cannot go on is an `OSError` and not an endless wait."""
    loop: Any = client.loop
    gathering = client.gather(futures, asynchronous=True)
    results = asyncio.run_coroutine_threadsafe(gathering, loop.asyncio_loop)
    watchdog = _Watchdog(client)
    try:
        while wait([results], _SECONDS_BETWEEN_CHECKS).not_done:
            watchdog.check()
        return results.result()
    except KilledWorker as error:
        raise OSError(
            "workers died again and again on one part of the rows, most likely out of memory: "
            "use smaller files or blocks"
        ) from error
    finally:
        if not results.done() and client.status == "running":
            # This ends the gathering too. Cancelling that directly would make Dask log tracebacks.
            client.cancel(futures)


class _Watchdog:
    """Looks at a cluster while its results are awaited."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._activity: dict[str, Any] = {}
        self._last_active = time.monotonic()

    def check(self) -> None:
        workers = describe_workers(self._client)
        if any(info["status"] == "running" and not _is_busy(info) for info in workers.values()):
            self._release_stranded_tasks()
        idle_seconds = self._idle_seconds(workers)
        paused = [address for address, info in workers.items() if info["status"] == "paused"]
        if paused and idle_seconds > _SECONDS_PAUSED:
            raise OSError(
                f"the worker at {paused[0]} has paused for lack of memory, and cannot free any: "
                "give the workers a higher memory limit, or use more of them"
            )
        if not workers and idle_seconds > _SECONDS_FOR_A_WORKER:
            raise OSError(f"the scheduler at {self._client.scheduler.address} has no workers")

    def _idle_seconds(self, workers: dict[str, Any]) -> float:
        """For how long no worker has come, gone, run a task or spilled data."""
        activity = {
            address: (info["metrics"].get("task_counts"), info["metrics"].get("spilled_bytes"))
            for address, info in workers.items()
        }
        if activity != self._activity or any(map(_is_busy, workers.values())):
            self._last_active = time.monotonic()
        self._activity = activity
        return time.monotonic() - self._last_active

    def _release_stranded_tasks(self) -> None:
        """Give another worker the tasks that preferred a lost one.

        Dask sets such a task aside if no worker is running just then. When one arrives, it forgets
        that the task allows other workers (as of distributed 2026.11).
        """

        # A local function travels by value, so the scheduler needs no clicklogit.
        def release(dask_scheduler: Any) -> None:
            stranded = [task.key for task in dask_scheduler.unrunnable if task.loose_restrictions]
            dask_scheduler.transitions(dict.fromkeys(stranded, "processing"), "clicklogit-release")

        self._client.run_on_scheduler(release)


def _is_busy(worker: dict[str, Any]) -> bool:
    counts = worker["metrics"].get("task_counts", {})
    return bool(counts.get("executing") or counts.get("long-running"))


def describe_workers(client: Client) -> dict[Any, Any]:
    """What the scheduler knows of each worker now. `client.scheduler_info` may list only five."""
    return client.sync(client.scheduler.identity)["workers"]
