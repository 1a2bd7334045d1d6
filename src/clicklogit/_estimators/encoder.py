"""The feature encoder as a scikit-learn transformer."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._features.census import Census
from .._features.encoder import check_min_count, encode, without_rare
from .._features.infer import SAMPLE_ROWS, infer_recipe
from .._io.tables import as_table


class FeatureEncoder(TransformerMixin, BaseEstimator):
    """Hash a table's cells into a sparse matrix of ones.

    It takes a pandas, Polars or Dask DataFrame, an Arrow table, a dict of columns, a list of dicts
    or a 2-D array. `fit` gives each column a role from the first 20,000 rows, and
    `transform` finds columns by name. A value means the same in any type: `2`, `2.0` and `"02"`
    agree, as do an empty cell, None and NaN.

    Parameters
    ----------
    bits : int, optional
        The matrix has `2**bits` columns, with `bits` from 1 to 28. The default is from 20 to 24,
        to make collisions rare.
    roles : dict, optional
        Roles by column name, in place of the inferred ones: `"category"`, `"count"`, `"number"`,
        `"time"` or `"ignore"`.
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
        check_min_count(self.min_count)
        if np.dtype(self.dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {self.dtype!r}")
        # Only a Dask DataFrame has this, and Dask is imported only for one.
        lazy = hasattr(X, "map_partitions")
        if lazy:
            from .._cluster import frames
        recipe = infer_recipe(
            frames.first_rows(X, SAMPLE_ROWS) if lazy else X,
            bits=self.bits,
            roles=self.roles,
            ignore=self.ignore,
            crosses=self.crosses,
        )
        if self.min_count > 1 and lazy:
            recipe = frames.without_rare(recipe, X, self.min_count)
        elif self.min_count > 1:
            batches = as_table(X, recipe.names).to_batches(SAMPLE_ROWS)
            recipe = without_rare(recipe, map(partial(encode, recipe), batches), self.min_count)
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
            from .._cluster.frames import by_partition

            meta = scipy.sparse.csr_matrix((0, self.recipe_.width), dtype=self.dtype)
            return by_partition(self.transform, X, meta)
        return encode(self.recipe_, as_table(X, self.recipe_.names)).to_scipy(self.dtype)

    def name_features(self, X: Any, columns: Iterable[int]) -> list[str | None]:
        """Name some of the matrix's columns as `column=value`, from the rows of `X` that set them.

        A column that no row sets is None. Where features collide, the commonest gives the name.
        """
        check_is_fitted(self)
        columns = list(columns)
        census = Census(self.recipe_, columns)
        census.add(as_table(X, self.recipe_.names))
        names = census.names()
        return [names[column][0][0] if column in names else None for column in columns]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags
