"""The partitions of a dataset on a cluster's workers, one for each of their threads."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import cloudpickle
from distributed import Client, Future

from .connect import gather, submit
from .shards import DaskShards


def _apply(pickled: bytes, item: Any) -> Any:
    function, arguments = pickle.loads(pickled)
    return function(item, *arguments)


@dataclass(frozen=True)
class OnWorkers:
    """See `Partitioned` in `_train`. A partition whose worker is lost is made again elsewhere."""

    threads: ClassVar[int] = 1
    client: Client
    futures: list[Future]
    workers: list[str]

    @classmethod
    def scatter(cls, client: Client, partition: Callable[[int], Sequence[Any]]) -> Self:
        """Send out the items of `partition(n)`, at most one for each of the cluster's n threads."""
        threads = client.nthreads()
        # Every worker gets its first item before any gets a second.
        slots = sorted((k, worker) for worker, count in threads.items() for k in range(count))
        items = partition(len(slots))
        workers = [worker for _, worker in slots[: len(items)]]
        futures = [
            submit(client, pickle.loads, pickle.dumps(item), worker=worker)
            for item, worker in zip(items, workers, strict=True)
        ]
        return cls(client, futures, workers)

    def gather(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return gather(self.client, self._submit(function, *arguments))

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> Self:
        mapped = replace(self, futures=self._submit(function, *arguments))
        mapped.gather(lambda item: None)  # waiting lets the caller drop the old items
        return mapped

    def to_shards(self) -> DaskShards:
        return DaskShards.from_futures(self.client, self.futures)

    def _submit(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Future]:
        futures = []
        for item, worker, *entries in zip(self.futures, self.workers, *arguments, strict=True):
            # As bytes, which Dask does not search for keys, in a protocol that aligns arrays.
            pickled = cloudpickle.dumps((function, entries), protocol=4)
            futures.append(submit(self.client, _apply, pickled, item, worker=worker))
        return futures
