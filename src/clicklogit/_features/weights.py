"""A model as a table from key to weight, whose memory follows the weights that are not zero."""

from collections.abc import Mapping, Set

import numpy as np

from .._glm import Floats, Model
from .recipe import Recipe
from .terms import Term, Transform


def compact_weights(
    recipe: Recipe,
    model: Model,
    unseen: Set[Transform] | None = None,
    averages: Mapping[Term, Floats] | None = None,
) -> tuple[Recipe, Model]:
    """Drop the keys whose weights are all zero.

    `unseen` readings were never missing in training. Where one is, its terms add their `averages`.
    """
    n_dense = len(recipe.linear)
    used = np.flatnonzero(model.coef[n_dense:].any(axis=1))
    if unseen is None and recipe.keys is not None and len(used) == len(recipe.keys):
        return recipe, model
    keys = (n_dense + used).astype(np.uint64) if recipe.keys is None else recipe.keys[used]
    if unseen is None:
        unseen = {reading for reading in recipe.transforms if reading.averaged}
    wanted = {t: w for t, w in (averages or {}).items() if w.any() and unseen & set(t.transforms)}
    keys = np.append(keys, np.array(list(map(recipe.average_key, wanted)), np.uint64))
    coef = np.vstack(
        [model.coef[:n_dense], model.coef[n_dense:].take(used, axis=0), *wanted.values()]
    )
    return recipe.with_keys(keys, unseen), Model(coef, model.intercept)
