"""The solvers' passes, as Dask tasks on the workers that hold the rows."""

import copy
import math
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

from .._glm import Job, KernelArrays, PerPart, Rows, Totals, add_totals, realigned

_FAN_IN = 4
# Of a worker's memory, for the parts that its threads are on. The others can be spilled to disk.
_BUNDLES_SHARE = 0.05


@sizeof.register(KernelArrays)
def _size(held: KernelArrays) -> int:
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
    packed: bytes, before: tuple[Totals, Any] | None, parts: list[Rows], *held: list[Any]
) -> tuple[Totals, list[Any]]:
    job = pickle.loads(packed)
    # A task must leave its inputs as they were, in case it has to run again.
    totals = job.begin() if before is None else copy.deepcopy(before[0])
    each = zip(parts, *held, strict=True)
    return totals, [job.add(totals, rows, *map(realigned, own)) for rows, *own in each]


def _picked(pairs: list[tuple[Any, Any]], place: int) -> list[Any]:
    return [pair[place] for pair in pairs]


def _end(packed: bytes, last: tuple[Totals, Any]) -> Totals:
    return pickle.loads(packed).end(list(map(realigned, last[0])))


def _sum(first: Totals, *others: Totals) -> Totals:
    return add_totals(copy.deepcopy(first), *others)


def _change(change: Callable[[Rows, int], Rows], rows: Rows) -> Rows:
    return change(rows, 1)


def _entries(rows: Rows) -> int:
    return len(rows.matrix.indices) + (1 + rows.matrix.n_dense) * rows.n_rows


def _shape(rows: Rows) -> tuple[int, int, int]:
    return rows.n_rows, rows.matrix.width, rows.n_classes


def _total_shape(client: Client, parts: Sequence[Future]) -> dict[str, int]:
    shapes = gather(client, [submit(client, _shape, part) for part in parts])
    _, width, n_classes = shapes[0]
    return {"n_rows": sum(shape[0] for shape in shapes), "width": width, "n_classes": n_classes}


def _sizes(rows: Rows) -> tuple[int, int]:
    return _entries(rows), _size(rows)


def _bundles(numbers: list[int], sizes: Sequence[int], room: float) -> list[list[int]]:
    """Consecutive parts, as many at a time as there is room for, or one."""
    bundles, left = list[list[int]](), -1.0
    for number in numbers:
        if sizes[number] > left:
            bundles.append([])
            left = room
        bundles[-1].append(number)
        left -= sizes[number]
    return bundles


@dataclass(frozen=True)
class DaskShards:
    """Futures of `Rows`. Each lane is a worker's address, and bundles of some parts' numbers.

    A task takes a bundle, since each costs a copy of the totals. `PerPart` has a future for each.
    """

    client: Client
    parts: list[Future]
    lanes: list[tuple[str | None, list[list[int]]]]
    n_rows: int
    width: int
    n_classes: int
    traffic: Traffic = field(default_factory=Traffic)

    @classmethod
    def from_futures(
        cls, client: Client, parts: Sequence[Future], threads: int | None = None
    ) -> "DaskShards":
        """Share each worker's parts evenly among its threads, or at most `threads` of them."""
        work, sizes = zip(*gather(client, [submit(client, _sizes, p) for p in parts]), strict=True)
        holders, workers = client.who_has(parts), client.sync(client.scheduler.identity)["workers"]
        held = defaultdict(list)
        for number, part in enumerate(parts):
            held[min(holders.get(part.key, ()), default=None)].append(number)
        lanes: list[tuple[str | None, list[list[int]]]] = []
        for worker, numbers in held.items():
            facts = workers.get(worker, {})
            n_lanes = min(facts.get("nthreads", 1), threads or len(numbers), len(numbers))
            shares: list[list[int]] = [[] for _ in range(n_lanes)]
            for number in sorted(numbers, key=lambda number: -work[number]):
                min(shares, key=lambda own: (sum(work[k] for k in own), len(own))).append(number)
            room = _BUNDLES_SHARE * (facts.get("memory_limit") or math.inf) / n_lanes
            lanes += [(worker, _bundles(share, sizes, room)) for share in shares]
        return cls(client, list(parts), lanes, **_total_shape(client, parts))

    where_held = from_futures

    @property
    def n_lanes(self) -> int:
        return len(self.lanes)

    def _placed(self) -> list[tuple[str | None, list[int]]]:
        return [(worker, bundle) for worker, bundles in self.lanes for bundle in bundles]

    def run(self, job: Job, *held: PerPart) -> tuple[Totals, PerPart]:
        # A job travels as bytes, in a protocol that gives back aligned arrays.
        client, packed = self.client, cloudpickle.dumps(job, protocol=4)
        sent = submit(client, bytes, packed)
        results: PerPart = []
        sums = []
        for worker, bundles in self.lanes:
            last = None
            for bundle in bundles:
                inputs = [self.parts[k] for k in bundle], *(each[len(results)] for each in held)
                last = submit(client, _add, sent, last, *inputs, worker=worker)
                # At once, or every step's copy of the totals would stay in memory until the end.
                results.append(submit(client, operator.getitem, last, 1, worker=worker, priority=1))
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

    def unzipped(self, pairs: PerPart) -> tuple[PerPart, PerPart]:
        def picked(place: int) -> PerPart:
            each = zip(pairs, self._placed(), strict=True)
            return [submit(self.client, _picked, own, place, worker=w) for own, (w, _) in each]

        return picked(0), picked(1)

    def map(self, change: Callable[[Rows, int], Rows]) -> "DaskShards":
        sent, parts = shipped(self.client, change), list(self.parts)
        for worker, bundle in self._placed():
            for k in bundle:
                parts[k] = submit(self.client, _change, sent, parts[k], worker=worker)
        # Waiting lets the caller drop the old parts before anything else needs memory.
        return replace(self, parts=parts, **_total_shape(self.client, parts))
