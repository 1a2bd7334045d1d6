"""Joining a cluster, or starting one on this machine."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager

from distributed import Client, LocalCluster
from distributed.comm import CommClosedError
from distributed.utils import silence_logging_cmgr

MAX_WORKERS = 256
_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 120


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
            client = stack.enter_context(_joined(scheduler))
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
            try:
                first.result(_SECONDS_FOR_A_WORKER)
            except TimeoutError:
                if not client.nthreads():
                    raise OSError(f"{where} has no workers") from None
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


def _joined(address: str) -> Client:
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach the scheduler at {address}: {error}") from None
