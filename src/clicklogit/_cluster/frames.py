"""Encoding a Dask DataFrame with one recipe for all its partitions."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np
import pandas as pd

from .._features.encoder import column_counts, encode, only_common
from .._features.recipe import Recipe
from .._io.tables import as_table
from .blocks import stacked


def first_rows(frame: Any, n_rows: int) -> pd.DataFrame:
    """The first rows, reading no more partitions than hold them."""
    heads: list[pd.DataFrame] = []
    for partition in frame.to_delayed():
        missing = n_rows - sum(map(len, heads))
        if not missing:
            break
        heads.append(partition.head(missing).compute())
    return pd.concat(heads)


def _counts(recipe: Recipe, table: pd.DataFrame) -> Any:
    return column_counts(recipe, [encode(recipe, as_table(table, recipe.names))]).astype(np.uint32)


def without_rare(recipe: Recipe, frame: Any, min_count: int) -> Recipe:
    """Count the columns on the workers, and keep the common ones."""
    shared = dask.delayed(recipe, traverse=False)
    terms = [dask.delayed(_counts)(shared, partition) for partition in frame.to_delayed()]
    while len(terms) > 1:
        terms = [dask.delayed(sum)(terms[k : k + 4]) for k in range(0, len(terms), 4)]
    return only_common(recipe, terms[0].compute(), min_count)


def by_partition(function: Callable[[Any], Any], frame: Any, meta: Any) -> Any:
    """A lazy array with a block like `meta` for each partition."""
    blocks = [dask.delayed(function)(partition) for partition in frame.to_delayed()]
    return stacked(blocks, (np.nan,) * len(blocks), meta)
