"""Joining a cluster, or starting one on this machine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client, LocalCluster

MAX_WORKERS = 256
_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 120


@contextmanager
def connected(scheduler: str | Client | None, workers: int | None) -> Iterator[Client]:
    """A client of the `scheduler`, or of a new cluster of `workers` that listens on loopback."""
    if scheduler is not None and workers is not None:
        raise ValueError("give a scheduler to join or a number of workers to start, not both")
    if isinstance(scheduler, Client):
        yield scheduler
    elif scheduler is not None:
        with _joined(scheduler) as client:
            try:
                client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
            except TimeoutError:
                raise OSError(f"the scheduler at {scheduler} has no workers") from None
            yield client
    elif not isinstance(workers, int) or not 1 <= workers <= MAX_WORKERS:
        raise ValueError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}")
    else:
        with local_cluster(workers) as cluster, Client(cluster, set_as_default=False) as client:
            yield client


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
