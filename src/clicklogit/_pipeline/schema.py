"""A model as the fields and arrays of its file, version 2. See docs/model-format.md.

The keys are spelled out here, so that no change to a class can change the format.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.arrays import copied
from .._core.model import Model
from .._core.rows import score_count
from .._features.columns import Column
from .._features.options import FeatureOptions
from .._features.recipe import Recipe
from .._features.terms import Reading, Term
from .._io.model_file import Arrays
from .._solvers.settings import Settings
from .weights import check_size, compacted

_COLUMN = ("name", "role", "spelling", "ids", "id_length", "zeros", "truths", "reason")
_READING = ("column", "kind", "averaged")
_LINEAR = ("low", "high", "logarithm", "shift", "centre", "scale")
_TERM = ("penalty", "size", "saves", "spread")
_TARGETS = ("label", "weight", "impressions", "offset")
_FEATURES = ("bits", "ignore", "roles", "crosses", "min_count")
_SOLVER = (
    *("C", "l1_ratio", "fit_intercept", "solver", "tol", "max_iter", "batch_size"),
    *("learning_rate", "negative_sample_rate", "seed"),
)


def _picked(source: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: source[name] for name in names}


def _reading_keys(kind: str) -> tuple[str, ...]:
    own = {"linear": _LINEAR, "coarse": ("edges",), "fine": ("edges",), "number1": _LINEAR[-2:]}
    return _READING + own.get(kind, ())


def stored(fields: Mapping[str, Any]) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays, from the fields of a `ClickModel`."""
    recipe, model, settings = fields["recipe"], fields["model"], fields["settings"]
    if recipe is None:
        keys: Any = np.flatnonzero(model.coef.any(axis=1))
        weights = model.coef[keys]
    else:
        recipe, model = compacted(recipe, model)
        keys, weights = recipe.keys, model.coef
    arrays = {
        "keys": keys.astype(np.uint64, copy=False),
        "weights": weights.astype(np.float64, copy=False),
        "intercept": model.intercept.astype(np.float64),
    }
    _check_finite(arrays)
    header = {
        "classes": fields["classes"],
        "recipe": recipe and _recipe_fields(recipe),
        "width": model.width if recipe is None else None,
        "format": fields["format"],
        "targets": _picked(fields, _TARGETS),
        "features": _picked(vars(fields["features"]), _FEATURES),
        "solver": settings and _picked(vars(settings), _SOLVER),
        "class_weights": fields["class_weights"],
        "summary": fields["summary"],
    }
    return header, arrays | {f"stream.{n}": a for n, a in (fields["stream"] or {}).items()}


def restored(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Undo `stored`. What is malformed raises one of the errors that `load` reports."""
    # Copies, on large pages, which a request's scattered reads find sooner.
    keys, weights = arrays["keys"].copy(), copied(arrays["weights"], np.float64)
    _check_finite(arrays)
    if keys.dtype != np.uint64 or keys.ndim != 1:
        raise ValueError("the keys are not a list of 64-bit numbers")
    recipe = None if header["recipe"] is None else _recipe(header["recipe"], keys)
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


def _recipe_fields(recipe: Recipe) -> dict[str, Any]:
    places = {reading: k for k, reading in enumerate(recipe.readings)}
    return {
        "hash": recipe.hash,
        "bits": recipe.bits,
        "columns": [_picked(vars(column), _COLUMN) for column in recipe.columns],
        "readings": [_picked(vars(each), _reading_keys(each.kind)) for each in recipe.readings],
        "terms": [
            {"readings": [places[each] for each in term.readings]} | _picked(vars(term), _TERM)
            for term in recipe.terms
        ],
    }


def _recipe(fields: dict[str, Any], keys: Any) -> Recipe:
    readings = []
    for each in fields["readings"]:
        own = _picked(each, _reading_keys(each["kind"]))
        readings.append(Reading(edges=tuple(own.pop("edges", ())), **own))
    terms = (
        Term(tuple(readings[k] for k in each["readings"]), **_picked(each, _TERM))
        for each in fields["terms"]
    )
    columns = tuple(Column(**_picked(each, _COLUMN)) for each in fields["columns"])
    return Recipe(columns, tuple(terms), fields["bits"], keys, fields["hash"])


def _check_finite(arrays: Arrays) -> None:
    if not (np.isfinite(arrays["weights"]).all() and np.isfinite(arrays["intercept"]).all()):
        raise ValueError("the weights are not all finite")
