"""A stream's weights as the table that is served."""

import warnings
from typing import Any

import numpy as np

from .._features import Encoder, Recipe, compact_weights
from .._glm import Model

_OUTGROWN = 0.1  # the share of columns in use, which is about that of the features that collide


def served(encoder: Encoder, fitted: Model, used: Any, typical: Any) -> tuple[Recipe, Model]:
    """The model as a table. Where the stream never met a missing cell, a typical row stands in."""
    recipe = encoder.recipe
    if (share := len(used) / recipe.width) > _OUTGROWN:
        warnings.warn(
            f"the stream has outgrown its width: {min(share, 1):.0%} of its 2^{recipe.bits} "
            "columns are in use, so many values share a weight; start again with more `bits=`, or "
            "leave out ids that never repeat with `ignore=`",
            stacklevel=2,
        )
    if typical is None:
        return compact_weights(recipe, fitted)
    sound = typical.ndim == 2 and typical.dtype.kind == "i" and len(typical) == len(recipe.keyed)
    if not sound or not typical.shape[1] or typical.max(initial=0) >= recipe.width:
        raise ValueError("the saved typical rows are damaged")
    pairs = zip(recipe.keyed, typical, strict=True)
    averages = {term: fitted.coef[own].mean(axis=0) for term, own in pairs if own.min() >= 0}
    is_used = np.zeros(recipe.width + 1, bool)
    is_used[used] = True
    unseen = set()
    for term in averages:
        key = np.array([recipe.missing_key(term.transforms[0])], np.uint64)
        if len(term.transforms) == 1 and not is_used[encoder.columns_of(term, key)[0]]:
            unseen.add(term.transforms[0])
    return compact_weights(recipe, fitted, unseen, averages)
