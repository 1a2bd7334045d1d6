"""The solvers' passes, as Dask tasks on the workers that hold the rows."""

import copy
import math
import operator
import pickle
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future

from .._glm import Job, KernelArrays, PerPart, Rows, Totals, add_totals, realigned
from .connect import describe_workers, gather, submit

_FAN_IN = 4
# Of a worker's memory, for the parts that its threads are on. The others can be spilled to disk.
_BUNDLES_SHARE = 0.05


@sizeof.register(KernelArrays)
def _size(holder: KernelArrays) -> int:
    """Dask spills to disk by these sizes."""
    return int(sizeof(list(vars(holder).values())))


@dataclass
class Traffic:
    """The passes so far, and the bytes that went to each worker thread and came from it."""

    rounds: int = 0
    bytes_out: int = 0
    bytes_back: int = 0


def _add(
    packed: bytes, before: tuple[Totals, Any] | None, parts: list[Rows], *inputs: list[Any]
) -> tuple[Totals, list[Any]]:
    job = pickle.loads(packed)
    # A task must leave its inputs as they were, in case it has to run again.
    totals = job.begin() if before is None else copy.deepcopy(before[0])
    results = [
        job.add(totals, rows, *map(realigned, part_inputs))
        for rows, *part_inputs in zip(parts, *inputs, strict=True)
    ]
    return totals, results


def _pick(pairs: list[tuple[Any, Any]], place: int) -> list[Any]:
    return [pair[place] for pair in pairs]


def _end(packed: bytes, last: tuple[Totals, Any]) -> Totals:
    return pickle.loads(packed).end(list(map(realigned, last[0])))


def _sum(first: Totals, *others: Totals) -> Totals:
    return add_totals(copy.deepcopy(first), *others)


def _change(change: Callable[[Rows, int], Rows], rows: Rows) -> Rows:
    return change(rows, 1)


class _PartInfo(NamedTuple):
    n_rows: int
    width: int
    n_classes: int
    n_entries: int
    n_bytes: int


def _describe(rows: Rows) -> _PartInfo:
    matrix = rows.matrix
    n_entries = len(matrix.indices) + (1 + matrix.n_dense) * rows.n_rows
    return _PartInfo(rows.n_rows, matrix.width, rows.n_classes, n_entries, _size(rows))


def _describe_parts(client: Client, parts: Sequence[Future]) -> list[_PartInfo]:
    return gather(client, [submit(client, _describe, part) for part in parts])


class _Thread(NamedTuple):
    """A thread of the Dask worker at `address`, and the numbers of its parts, in bundles.

    A task takes a whole bundle, since each task costs a copy of the totals.
    """

    address: str | None
    bundles: list[list[int]]


def _share_evenly(numbers: list[int], infos: list[_PartInfo], n_shares: int) -> list[list[int]]:
    """Give the largest part that is left to the share that has least."""

    def load(share: list[int]) -> tuple[int, int]:
        return sum(infos[number].n_entries for number in share), len(share)

    shares: list[list[int]] = [[] for _ in range(n_shares)]
    for number in sorted(numbers, key=lambda number: -infos[number].n_entries):
        min(shares, key=load).append(number)
    return shares


def _bundle(numbers: list[int], infos: list[_PartInfo], room: float) -> list[list[int]]:
    """Consecutive parts, as many at a time as there is room for, or one."""
    bundles: list[list[int]] = []
    left = 0.0
    for number in numbers:
        if not bundles or infos[number].n_bytes > left:
            bundles.append([])
            left = room
        bundles[-1].append(number)
        left -= infos[number].n_bytes
    return bundles


@dataclass(frozen=True)
class DaskShards:
    """`Shards` of futures of `Rows`. A `PerPart` has a future for each bundle of parts."""

    client: Client
    parts: list[Future]
    infos: list[_PartInfo]
    threads: list[_Thread]
    traffic: Traffic = field(default_factory=Traffic)

    @classmethod
    def from_futures(
        cls, client: Client, parts: Sequence[Future], max_threads: int | None = None
    ) -> "DaskShards":
        """Leave the parts where they are, and share each worker's evenly among its threads."""
        infos = _describe_parts(client, parts)
        holders = client.who_has(parts)
        by_address = defaultdict(list)
        for number, part in enumerate(parts):
            by_address[min(holders.get(part.key, ()), default=None)].append(number)
        workers = describe_workers(client)
        threads = []
        for address, numbers in by_address.items():
            worker = workers.get(address, {})
            n_threads = min(worker.get("nthreads", 1), max_threads or len(numbers), len(numbers))
            room = _BUNDLES_SHARE * (worker.get("memory_limit") or math.inf) / n_threads
            for share in _share_evenly(numbers, infos, n_threads):
                threads.append(_Thread(address, _bundle(share, infos, room)))
        return cls(client, list(parts), infos, threads)

    @property
    def n_rows(self) -> int:
        return sum(info.n_rows for info in self.infos)

    @property
    def width(self) -> int:
        return self.infos[0].width

    @property
    def n_classes(self) -> int:
        return self.infos[0].n_classes

    @property
    def n_workers(self) -> int:
        return len(self.threads)

    def _all_bundles(self) -> list[tuple[str | None, list[int]]]:
        return [(address, bundle) for address, bundles in self.threads for bundle in bundles]

    def run(self, job: Job, *inputs: PerPart) -> tuple[Totals, PerPart]:
        client = self.client
        # A job travels as bytes, in a protocol that gives back aligned arrays.
        packed = cloudpickle.dumps(job, protocol=4)
        sent = submit(client, bytes, packed)
        results: PerPart = []
        sums = []
        for address, bundles in self.threads:
            last = None
            for bundle in bundles:
                parts = [self.parts[number] for number in bundle]
                bundle_inputs = [per_part[len(results)] for per_part in inputs]
                last = submit(client, _add, sent, last, parts, *bundle_inputs, worker=address)
                # At once, or every step's copy of the totals would stay in memory until the end.
                result = submit(client, operator.getitem, last, 1, worker=address, priority=1)
                results.append(result)
            sums.append(submit(client, _end, sent, last, worker=address))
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

    def unzip(self, pairs: PerPart) -> tuple[PerPart, PerPart]:
        firsts, seconds = [], []
        for bundle_pairs, (address, _) in zip(pairs, self._all_bundles(), strict=True):
            firsts.append(submit(self.client, _pick, bundle_pairs, 0, worker=address))
            seconds.append(submit(self.client, _pick, bundle_pairs, 1, worker=address))
        return firsts, seconds

    def map(self, change: Callable[[Rows, int], Rows]) -> "DaskShards":
        sent = submit(self.client, pickle.loads, cloudpickle.dumps(change))
        parts = list(self.parts)
        for address, bundle in self._all_bundles():
            for number in bundle:
                parts[number] = submit(self.client, _change, sent, parts[number], worker=address)
        # Waiting for them lets the caller drop the old parts before anything else needs memory.
        return replace(self, parts=parts, infos=_describe_parts(self.client, parts))
