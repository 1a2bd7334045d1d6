"""The solvers' passes, as Dask tasks on the workers that hold the rows."""

import copy
import operator
import pickle
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cloudpickle
import dask
import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future, KilledWorker

from .._core.arrays import realigned
from .._core.matrix import Matrix
from .._core.rows import Rows
from .._core.shards import Job, PerPart, Totals, add_totals

_FAN_IN = 4


@sizeof.register((Matrix, Rows))
def _size(held: Matrix | Rows) -> int:
    """Dask spills to disk by these sizes."""
    return int(sizeof(list(vars(held).values())))


@dataclass
class Traffic:
    """The passes so far, and the bytes that went to each lane and came from it."""

    rounds: int = 0
    bytes_out: int = 0
    bytes_back: int = 0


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
    try:
        return client.gather(futures)
    except KilledWorker as error:
        raise OSError(
            "workers died again and again on one part of the rows, most likely out of memory: "
            "use smaller files or blocks"
        ) from error


def shipped(client: Client, thing: Any) -> Future:
    """Put one copy of an object on the cluster, for many tasks to use."""
    return submit(client, pickle.loads, cloudpickle.dumps(thing))


def _add(
    packed: bytes, before: tuple[Totals, Any] | None, rows: Rows, *held: Any
) -> tuple[Totals, Any]:
    job = pickle.loads(packed)
    # A task must leave its inputs as they were, in case it has to run again.
    totals = job.begin() if before is None else copy.deepcopy(before[0])
    return totals, job.add(totals, rows, *map(realigned, held))


def _end(packed: bytes, last: tuple[Totals, Any]) -> Totals:
    return pickle.loads(packed).end(list(map(realigned, last[0])))


def _sum(first: Totals, *others: Totals) -> Totals:
    return add_totals(copy.deepcopy(first), *others)


def _change(change: Callable[[Rows, int], Rows], rows: Rows) -> Rows:
    return change(rows, 1)


def _entries(rows: Rows) -> int:
    return len(rows.matrix.indices) + (1 + rows.matrix.n_dense) * rows.n_rows


@dataclass(frozen=True)
class DaskShards:
    """Futures of `Rows`. Each lane is a worker's address and some of its parts' numbers."""

    client: Client
    parts: list[Future]
    lanes: list[tuple[str | None, list[int]]]
    traffic: Traffic = field(default_factory=Traffic)

    @classmethod
    def where_held(
        cls, client: Client, parts: Sequence[Future], threads: int | None
    ) -> "DaskShards":
        """Share each worker's parts evenly among its threads, or at most `threads` of them."""
        sizes = gather(client, [submit(client, _entries, part) for part in parts])
        holders, cores = client.who_has(parts), client.nthreads()
        held = defaultdict(list)
        for number, part in enumerate(parts):
            held[min(holders.get(part.key, ()), default=None)].append(number)
        lanes: list[tuple[str | None, list[int]]] = []
        for worker, numbers in held.items():
            n_lanes = min(cores.get(worker, 1), threads or len(numbers), len(numbers))
            shares: list[list[int]] = [[] for _ in range(n_lanes)]
            for number in sorted(numbers, key=lambda number: -sizes[number]):
                min(shares, key=lambda share: (sum(sizes[k] for k in share), len(share))).append(
                    number
                )
            lanes += [(worker, share) for share in shares]
        return cls(client, list(parts), lanes)

    @property
    def n_lanes(self) -> int:
        return len(self.lanes)

    def run(self, job: Job, *held: PerPart) -> tuple[Totals, PerPart]:
        # A job travels as bytes, in a protocol that gives back aligned arrays.
        client, packed = self.client, cloudpickle.dumps(job, protocol=4)
        sent = submit(client, bytes, packed)
        results: PerPart = [None] * len(self.parts)
        sums = []
        for worker, numbers in self.lanes:
            last = None
            for k in numbers:
                inputs = (self.parts[k], *(each[k] for each in held))
                last = submit(client, _add, sent, last, *inputs, worker=worker)
                # At once, or every step's copy of the totals would stay in memory until the end.
                results[k] = submit(client, operator.getitem, last, 1, worker=worker, priority=1)
            sums.append(submit(client, _end, sent, last, worker=worker))
        del last
        while len(sums) > _FAN_IN:
            sums = [
                submit(client, _sum, *sums[k : k + _FAN_IN]) for k in range(0, len(sums), _FAN_IN)
            ]
        totals = _sum(*gather(client, sums))
        self.traffic.rounds += 1
        self.traffic.bytes_out += len(packed)
        self.traffic.bytes_back += sum(np.asarray(item).nbytes for item in totals)
        return totals, results

    def map(self, change: Callable[[Rows, int], Rows]) -> "DaskShards":
        sent, parts = shipped(self.client, change), list(self.parts)
        for worker, numbers in self.lanes:
            for k in numbers:
                parts[k] = submit(self.client, _change, sent, parts[k], worker=worker)
        # Waiting lets the caller drop the old parts before anything else needs memory.
        gather(self.client, [submit(self.client, _entries, part) for part in parts])
        return replace(self, parts=parts)
