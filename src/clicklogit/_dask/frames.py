"""Encoding a Dask DataFrame with one recipe for all its partitions."""

import operator
from collections.abc import Callable
from typing import Any

import dask
import pandas as pd

from .blocks import by_block, sizes_of, stacked


def first_rows(frame: Any, n_rows: int) -> pd.DataFrame:
    """The first rows, reading no more partitions than hold them."""
    heads: list[pd.DataFrame] = []
    for partition in frame.to_delayed():
        missing = n_rows - sum(map(len, heads))
        if not missing:
            break
        heads.append(partition.head(missing).compute())
    return pd.concat(heads)


def summed(function: Callable[[Any], Any], frame: Any) -> Any:
    """The sum of `function` of each partition, added up on the workers."""
    shared = dask.delayed(function)
    terms = [shared(partition) for partition in frame.to_delayed()]
    while len(terms) > 1:
        terms = [dask.delayed(sum)(terms[k : k + 4]) for k in range(0, len(terms), 4)]
    return terms[0].compute()


def by_partition(function: Callable[[Any], Any], frame: Any, meta: Any) -> Any:
    """A lazy array with a block like `meta` for each partition."""
    return stacked(by_block(operator.call, function, frame), sizes_of(frame), meta)
