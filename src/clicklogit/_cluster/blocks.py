"""Dask arrays, block by block."""

from typing import Any

import dask
import dask.array as da
import numpy as np


def is_lazy(data: Any) -> bool:
    return bool(dask.is_dask_collection(data))


def by_rows(data: Any) -> da.Array:
    """A Dask array, frame or series as an array whose blocks hold whole rows."""
    array = data if isinstance(data, da.Array) else data.to_dask_array()
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def blocks_beside(X: da.Array, name: str, given: Any) -> list[Any]:
    """The part of `given`, which has an entry for each row, that goes with each block of X."""
    n_blocks, sizes = X.numblocks[0], X.chunks[0]
    if given is None or (not is_lazy(given) and np.ndim(given) == 0):
        return [given] * n_blocks
    array = by_rows(given if is_lazy(given) else da.from_array(np.asarray(given), chunks=-1))
    if not np.isnan([X.shape[0], array.shape[0]]).any():
        if array.shape[0] != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows and {name} has {array.shape[0]}")
        # Slices, since rechunking would drop empty blocks.
        ends = np.cumsum(sizes)
        if array.chunks[0] != sizes:
            pieces = (
                array[end - size : end].rechunk(-1) for end, size in zip(ends, sizes, strict=True)
            )
            return [piece.to_delayed().ravel()[0] for piece in pieces]
    elif array.numblocks[0] != n_blocks:
        raise ValueError(
            f"X has {n_blocks} blocks and {name} has {array.numblocks[0]}, and their sizes are "
            "unknown: take both from one frame, or call compute_chunk_sizes()"
        )
    return list(array.to_delayed().ravel())


def stacked(blocks: list[Any], sizes: tuple[float, ...], meta: Any) -> da.Array:
    """A lazy array from delayed blocks, each like `meta` but for its number of rows."""
    pairs = zip(blocks, sizes, strict=True)
    arrays = [da.from_delayed(block, (size, *meta.shape[1:]), meta=meta) for block, size in pairs]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)
