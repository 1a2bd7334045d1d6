"""The feature encoder as a scikit-learn transformer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._features import (
    Encoder,
    FeatureOptions,
    FitMode,
    Recipe,
    UnparseableCells,
    build_vocabulary,
    enough_bits,
    infer_recipe,
    name_columns,
    only_entries,
    wanted_names,
)
from .._io import as_table, collect_table, named_columns

_LAZY_ROWS = 200_000
_BATCH_ROWS = 1 << 17


class FeatureEncoder(TransformerMixin, BaseEstimator):
    """Hash a table's cells into a sparse matrix of ones.

    It takes a pandas, Polars or Dask DataFrame, an Arrow table, a dict of columns, a list of dicts
    or a 2-D array. `fit` gives each column its transforms from all the rows (the first
    200,000 of a Dask DataFrame), and `transform` finds columns by name.
    A value means the same in any type: `2`, `2.0` and `"02"`
    agree, as do an empty cell, None and NaN.

    Parameters
    ----------
    bits : int, optional
        The matrix has `2**bits` columns, with `bits` from 1 to 28. The default is from 20 to 24,
        to make collisions rare.
    roles : dict, optional
        Roles by column name, in place of the inferred ones: `"category"`, `"count"`, `"number"`,
        `"linear"`, `"time"`, `"list"`, `"tokens"` or `"ignore"`. A format may follow, as in
        `"time:day-first"`. Only `"linear"` gives values other than 1.
    ignore : str or list of str
        Columns to leave out.
    crosses : "all", str or list
        Features that join 2 to 4 columns, each written `"site:app"` or `("site", "app")`.
        `"all"` is every pair. At most 5,000.
    min_count : int, default 1
        Drop the features that are in fewer of `fit`'s rows than this, unseen ones included.
    dtype : float32 or float64, default float64
        The type of the matrix's ones.

    Attributes
    ----------
    recipe_ : Recipe
        The roles, crosses and width. Print it.
    common_ : ndarray of bool or None
        The matrix's columns that `min_count` keeps.
    feature_names_in_ : ndarray of str
    n_features_in_ : int

    Examples
    --------
    >>> from clicklogit import FeatureEncoder
    >>> log = {"site": ["news", "shop", None], "slot": [2, 1, 2], "price": [0.5, 1.25, 9.9]}
    >>> encoder = FeatureEncoder(crosses=["site:slot"]).fit(log)
    >>> print(encoder.recipe_)
    category  site, slot
    number    price
    crosses   site:slot
    width     2^20
    >>> X = encoder.transform(log)
    >>> X.shape, X.nnz
    ((3, 1048576), 12)
    """

    def __init__(
        self,
        bits: int | None = None,
        *,
        roles: Mapping[str, str] | None = None,
        ignore: str | Sequence[str] = (),
        crosses: str | Sequence[str | Sequence[str]] = (),
        min_count: int = 1,
        dtype: Any = np.float64,
    ) -> None:
        self.bits = bits
        self.roles = roles
        self.ignore = ignore
        self.crosses = crosses
        self.min_count = min_count
        self.dtype = dtype

    def fit(self, X: Any, y: Any = None) -> "FeatureEncoder":
        """Infer the recipe from the table `X`. `y` is not read."""
        options = FeatureOptions.of(
            self.bits, self.ignore, self.roles, self.crosses, self.min_count
        )
        if np.dtype(self.dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {self.dtype!r}")
        # Only a Dask DataFrame has this, and Dask is imported only for one.
        lazy = hasattr(X, "map_partitions")
        if lazy:
            from .._dask import blocks
        first = blocks.first_rows(X, _LAZY_ROWS) if lazy else collect_table(X)
        declared = options.declared([name for name, _ in named_columns(first)], {})
        table = as_table(first, wanted_names(declared))
        if table.num_columns and not table.num_rows:
            raise ValueError("the table has no rows to infer column roles from")
        vocabularies = {
            name: build_vocabulary(name, declared[name], table.column(name).chunks)
            for name in table.column_names
        }
        is_sample = lazy and len(table) == _LAZY_ROWS
        mode = FitMode.ENCODER_SAMPLE if is_sample else FitMode.ENCODER
        recipe = infer_recipe(vocabularies, declared, options, mode)
        recipe = replace(recipe, bits=options.bits or enough_bits(recipe))
        self.common_ = None
        if options.min_count > 1:
            count = partial(_column_counts, recipe)
            self.common_ = (
                blocks.sum_partitions(count, X) if lazy else count(table)
            ) >= options.min_count
            self.common_[: len(recipe.linear)] = True
        self.recipe_ = recipe
        self.feature_names_in_ = np.array([column.name for column in recipe.columns], object)
        self.n_features_in_ = len(recipe.columns)
        return self

    def transform(self, X: Any) -> Any:
        """Encode the table `X` as a `scipy.sparse.csr_matrix`. Extra columns are not read.

        A Dask DataFrame gives a lazy Dask array with one such block for each partition.
        """
        check_is_fitted(self)
        if hasattr(X, "map_partitions"):
            from .._dask.blocks import by_partition

            meta = scipy.sparse.csr_matrix((0, self.recipe_.width), dtype=self.dtype)
            return by_partition(self.transform, X, meta)
        matrix, unparseable = Encoder(self.recipe_).of_table(collect_table(X))
        UnparseableCells(unparseable).report(matrix.n_rows)
        if self.common_ is not None:
            matrix = only_entries(matrix, self.common_[matrix.indices], matrix.width)
        return matrix.to_scipy(self.dtype)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and `transform`, reading a stream of tables only once."""
        X = X if hasattr(X, "map_partitions") else collect_table(X)
        return self.fit(X).transform(X)

    def name_features(self, X: Any, columns: Iterable[int]) -> list[str | None]:
        """Name some of the matrix's columns as `column=value`, from the rows of `X` that set them.

        A column that no row sets is None. Where features collide, the commonest gives the name.
        """
        check_is_fitted(self)
        table = as_table(collect_table(X), self.recipe_.names)
        return name_columns(Encoder(self.recipe_), table, columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _column_counts(recipe: Recipe, table: Any) -> Any:
    """How many rows set each of the matrix's columns."""
    encoder, counts = Encoder(recipe), np.zeros(recipe.width, np.uint32)
    for rows in as_table(table, recipe.names).to_batches(_BATCH_ROWS):
        np.add.at(counts, encoder.encode(rows, len(rows)).matrix.indices, np.uint32(1))
    return counts
