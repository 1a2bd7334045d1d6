"""Dask arrays and frames, block by block."""

import operator
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.core import get, get_dependencies, toposort
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef


def is_lazy(data: Any) -> bool:
    return bool(dask.is_dask_collection(data))


def by_rows(data: Any) -> Any:
    """A Dask array, frame or series whose blocks hold whole rows."""
    split = isinstance(data, da.Array) and data.ndim == 2 and data.numblocks[1] > 1
    return data.rechunk({1: -1}) if split else data


def sizes_of(data: Any) -> tuple[float, ...]:
    """The rows in each block, or NaN where that is not known."""
    return tuple(data.chunks[0]) if isinstance(data, da.Array) else (np.nan,) * data.npartitions


def blocks_of(data: Any) -> list[Delayed]:
    """The blocks, as the user's graph has them.

    Optimising would give each of a frame's columns tasks of its own, which can order and even cut
    the rows differently.
    """
    blocks = by_rows(data).to_delayed(optimize_graph=False)
    return blocks if isinstance(blocks, list) else list(blocks.ravel())


def share_tasks(first: Any, second: Any) -> bool:
    """Whether two collections come from one computation, as two columns of a frame do."""
    return not set(blocks_of(first)[0].dask).isdisjoint(blocks_of(second)[0].dask)


def _blocks_beside(X: Any, name: str, given: Any) -> list[Delayed]:
    """The part of `given`, which has an entry for each row, that goes with each block of X."""
    given = given if is_lazy(given) else da.from_array(np.asarray(given), chunks=-1)
    sizes, given_sizes = sizes_of(X), sizes_of(given)
    if np.isnan(sum(sizes) + sum(given_sizes)):
        if len(given_sizes) != len(sizes):
            raise ValueError(
                f"X has {len(sizes)} blocks and {name} has {len(given_sizes)}, and their sizes are "
                "unknown: take both from one frame, or call compute_chunk_sizes()"
            )
    elif sum(given_sizes) != sum(sizes):
        raise ValueError(f"X has {sum(sizes)} rows and {name} has {sum(given_sizes)}")
    elif given_sizes != sizes:
        # Slices, since rechunking would drop empty blocks.
        spans = zip(np.cumsum(sizes), sizes, strict=True)
        return [blocks_of(given[end - size : end].rechunk(-1))[0] for end, size in spans]
    return blocks_of(given)


def by_block(function: Callable[..., Any], shared: Any, X: Any, **beside: Any) -> list[Delayed]:
    """`function(shared, block, **parts)` for each block of X, with the parts that go with its rows.

    A frame's partition may come out in another order each time that it is computed, as it is again
    after a worker's death. So all the steps that lead from one partition to a block and to its
    parts run in one task, and none of their results can outlive the others.
    `map_partitions` cannot do that, since X is usually an array and its labels a series.
    """
    constants = {
        name: given for name, given in beside.items() if not is_lazy(given) and np.ndim(given) == 0
    }
    names = [name for name in beside if name not in constants]
    columns = [blocks_of(X), *(_blocks_beside(X, name, beside[name]) for name in names)]
    shared = dask.delayed(shared, traverse=False)
    graphs = {id(block.dask): block.dask for column in [[shared], *columns] for block in column}
    graph = HighLevelGraph.merge(*graphs.values())
    tasks = dict(graph)
    # A persisted block is a future under its own key.
    needs = {key: get_dependencies(tasks, key) - {key} for key in tasks}
    outputs = [[block.key for block in row] for row in zip(*columns, strict=True)]
    name = f"clicklogit_{function.__name__.strip('_')}-{uuid.uuid4().hex}"
    layer: Any = {}
    for number, (keys, fused) in enumerate(zip(outputs, _branches(needs, outputs), strict=True)):
        inputs = list(set(keys).union(*(needs[key] for key in fused)) - fused)
        steps = _Steps({key: tasks[key] for key in fused}, inputs, keys, names)
        call = partial(_call, partial(function, **constants), number, steps)
        layer[name, number] = Task((name, number), call, *map(TaskRef, [shared.key, *inputs]))
    graph = HighLevelGraph(
        {**graph.layers, name: layer}, {**graph.dependencies, name: set(graph.layers)}
    )
    return [Delayed(key, graph, layer=name) for key in layer]


def _branches(needs: dict[Any, set[Any]], outputs: list[list[Any]]) -> list[set[Any]]:
    """For each block, the tasks that only it needs and that come after its inputs' paths fork."""
    blocks: dict[Any, int | None] = {}  # None for a task that several blocks need
    feeds: dict[Any, int] = {}  # a bit for each input that a task leads to

    def mark(key: Any, block: int | None, bits: int) -> None:
        blocks[key] = block if blocks.get(key, block) == block else None
        feeds[key] = feeds.get(key, 0) | bits

    for number, keys in enumerate(outputs):
        for place, key in enumerate(keys):
            mark(key, number, 1 << place)
    order = toposort(needs, dependencies=needs)
    for key in reversed(order):
        if key in feeds:
            for needed in needs[key]:
                mark(needed, blocks[key], feeds[key])
    branches: list[set[Any]] = [set() for _ in outputs]
    for key in order:
        if (block := blocks.get(key)) is not None:
            branch = branches[block]
            if any(needed in branch or feeds[needed] != feeds[key] for needed in needs[key]):
                branch.add(key)
    return branches


@dataclass(frozen=True)
class _Steps:
    """A small graph, from `inputs` to a block and then a part for each of `names`."""

    tasks: dict[Any, Any]
    inputs: list[Any]
    outputs: list[Any]
    names: list[str]


def _call(
    function: Callable[..., Any], number: int, steps: _Steps, shared: Any, *values: Any
) -> Any:
    known = dict(zip(steps.inputs, values, strict=True))
    wanted = [key for key in steps.outputs if key not in known]
    known |= zip(wanted, get(steps.tasks, wanted, dict(known)), strict=True)
    block, *parts = (known[key] for key in steps.outputs)
    try:
        return function(shared, block, **dict(zip(steps.names, parts, strict=True)))
    except ValueError as error:
        raise ValueError(f"in block {number}, {error}") from None


def stack_blocks(blocks: list[Delayed], sizes: tuple[float, ...], meta: Any) -> da.Array:
    """A lazy array from `by_block`'s results, each like `meta` but for its number of rows."""
    name, others = f"clicklogit_stacked-{uuid.uuid4().hex}", meta.shape[1:]
    layer: Any = {(name, k, *[0] * len(others)): block.key for k, block in enumerate(blocks)}
    first: Any = blocks[:1]
    graph = HighLevelGraph.from_collections(name, layer, first)
    return da.Array(graph, name, (sizes, *((size,) for size in others)), meta=meta)


def first_rows(frame: Any, n_rows: int) -> pd.DataFrame:
    """The first rows, reading no more partitions than hold them."""
    heads: list[pd.DataFrame] = []
    for partition in frame.to_delayed():
        missing = n_rows - sum(map(len, heads))
        if not missing:
            break
        heads.append(partition.head(missing).compute())
    return pd.concat(heads)


def sum_partitions(function: Callable[[Any], Any], frame: Any) -> Any:
    """The sum of `function` of each partition, added up on the workers."""
    shared = dask.delayed(function)
    terms = [shared(partition) for partition in frame.to_delayed()]
    while len(terms) > 1:
        terms = [dask.delayed(sum)(terms[k : k + 4]) for k in range(0, len(terms), 4)]
    return terms[0].compute()


def by_partition(function: Callable[[Any], Any], frame: Any, meta: Any) -> Any:
    """A lazy array with a block like `meta` for each partition."""
    return stack_blocks(by_block(operator.call, function, frame), sizes_of(frame), meta)
