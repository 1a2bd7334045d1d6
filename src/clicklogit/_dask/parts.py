"""The parts of a log on a cluster's workers, one for each of their threads."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import cloudpickle
from distributed import Client, Future

from .._glm import Loss
from .._io import Reader, partition_reader
from .._solvers import Settings
from .shards import DaskShards, gather, submit
from .train import cluster_loss


def _apply(packed: bytes, part: Any) -> Any:
    function, own = pickle.loads(packed)
    return function(part, *own)


def _nothing(part: Any) -> None:
    return None


@dataclass(frozen=True)
class OnWorkers:
    """See `Parts` in `_pipeline/parts.py`. A part whose worker is lost is made again elsewhere."""

    threads: ClassVar[int] = 1
    client: Client
    futures: list[Future]
    workers: list[str]

    @classmethod
    def of_log(cls, client: Client, log: Reader) -> Self:
        """Parts that are portions of the log, not yet read."""
        cores = client.nthreads()
        turns = sorted((turn, worker) for worker, count in cores.items() for turn in range(count))
        logs = partition_reader(log, len(turns))
        workers = [worker for _, worker in turns[: len(logs)]]
        pairs = zip(logs, workers, strict=True)
        futures = [submit(client, pickle.loads, pickle.dumps(own), worker=w) for own, w in pairs]
        return cls(client, futures, workers)

    def _submitted(self, function: Callable[..., Any], *own: Sequence[Any]) -> list[Future]:
        # As bytes, which Dask does not search for keys, in a protocol that keeps arrays aligned.
        return [
            submit(self.client, _apply, cloudpickle.dumps((function, entries), 4), part, worker=w)
            for part, w, *entries in zip(self.futures, self.workers, *own, strict=True)
        ]

    def each(self, function: Callable[..., Any], *own: Sequence[Any]) -> list[Any]:
        return gather(self.client, self._submitted(function, *own))

    def map(self, function: Callable[..., Any], *own: Sequence[Any]) -> Self:
        mapped = replace(self, futures=self._submitted(function, *own))
        mapped.each(_nothing)  # waiting lets the caller drop the old parts
        return mapped

    def loss(self, settings: Settings, width: int, n_classes: int) -> Loss:
        return cluster_loss(
            DaskShards.where_held(self.client, self.futures, None), width, n_classes
        )
