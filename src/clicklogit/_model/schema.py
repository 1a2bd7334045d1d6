"""A model as the fields and arrays of its file, version 2. See docs/model-format.md.

The keys are spelled out here, so that no change to a class can change the format.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._features import FeatureOptions, compact_weights, dump_recipe, load_recipe
from .._glm import Model, copied, score_count
from .._solvers import Settings
from .container import Arrays, check_size

_TARGETS = ("label", "weight", "impressions", "offset")
_FEATURES = ("bits", "ignore", "roles", "crosses", "min_count")
_SOLVER = (
    *("C", "l1_ratio", "fit_intercept", "solver", "tol", "max_iter", "batch_size"),
    *("learning_rate", "negative_sample_rate", "seed"),
)


def _picked(source: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: source[name] for name in names}


def stored(fields: Mapping[str, Any]) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays, from the fields of a `ClickModel`."""
    recipe, model, settings = fields["recipe"], fields["model"], fields["settings"]
    if recipe is None:
        keys: Any = np.flatnonzero(model.coef.any(axis=1))
        weights = model.coef[keys]
    else:
        recipe, model = compact_weights(recipe, model)
        keys, weights = recipe.keys, model.coef
    arrays = {
        "keys": keys.astype(np.uint64, copy=False),
        "weights": weights.astype(np.float64, copy=False),
        "intercept": model.intercept.astype(np.float64),
    }
    _check_finite(arrays)
    header = {
        "classes": fields["classes"],
        "recipe": recipe and dump_recipe(recipe),
        "width": model.width if recipe is None else None,
        "format": fields["format"],
        "targets": _picked(fields, _TARGETS),
        "features": _picked(vars(fields["features"]), _FEATURES),
        "solver": settings and _picked(vars(settings), _SOLVER),
        "class_weights": fields["class_weights"],
        "summary": fields["summary"],
    }
    return header, arrays | {f"stream.{n}": a for n, a in (fields["stream"] or {}).items()}


def restored(header: dict[str, Any], arrays: Arrays, version: int) -> dict[str, Any]:
    """Undo `stored`. What is malformed raises one of the errors that `load` reports."""
    # Copies, on large pages, which a request's scattered reads find sooner.
    keys, weights = arrays["keys"].copy(), copied(arrays["weights"], np.float64)
    _check_finite(arrays)
    if keys.dtype != np.uint64 or keys.ndim != 1:
        raise ValueError("the keys are not a list of 64-bit numbers")
    recipe = None if header["recipe"] is None else load_recipe(header["recipe"], keys, version)
    width = header["width"] if recipe is None else recipe.width
    check_size(recipe, width, header["classes"])
    n_scores = score_count(len(header["classes"]))
    if weights.shape != (len(keys) if recipe is None else width, n_scores):
        raise ValueError("the weights do not match their keys")
    if recipe is None:
        if len(keys) and int(keys.max()) >= width:
            raise ValueError("a weight lies outside the model's width")
        coef = np.zeros((width, n_scores))
        coef[keys] = weights
        weights = coef
    by_class, solver = header["class_weights"], header["solver"]
    stream = {n.removeprefix("stream."): a for n, a in arrays.items() if n.startswith("stream.")}
    return _picked(header["targets"], _TARGETS) | {
        "recipe": recipe,
        "model": Model(weights, arrays["intercept"].astype(np.float64)),
        "classes": tuple(header["classes"]),
        "format": header["format"],
        "settings": None if solver is None else Settings(**_picked(solver, _SOLVER)),
        "class_weights": tuple(by_class) if isinstance(by_class, list) else by_class,
        "summary": header["summary"],
        "stream": stream or None,
        "features": FeatureOptions.of(**_picked(header["features"], _FEATURES)),
    }


def _check_finite(arrays: Arrays) -> None:
    if not (np.isfinite(arrays["weights"]).all() and np.isfinite(arrays["intercept"]).all()):
        raise ValueError("the weights are not all finite")
