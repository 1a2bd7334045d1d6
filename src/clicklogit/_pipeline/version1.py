"""The fields and arrays of a version 1 model file, rewritten as those of version 2."""

import base64
import zlib
from typing import Any

import numpy as np

from .._core.rows import score_count
from .._features.recipe import check_bits
from .._io.model_file import Arrays
from .weights import check_size

_KINDS = {
    "category": ("value",),
    "count": ("count1",),
    "number": ("number1",),
    "time": ("hour", "weekday"),
    "ignore": (),
}
_DEFAULT_RATE = 0.1


def upgraded(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    width, recipe, solver = header["width"], header["recipe"], header["settings"]
    check_size(None, width, header["classes"])
    n_scores = score_count(len(header["classes"]))
    places, values = arrays["positions"], arrays["weights"]
    if places.dtype.kind != "u" or places.ndim != 1 or places.shape != values.shape:
        raise ValueError("the weights do not match their positions")
    if len(places) and int(places.max()) >= width * n_scores:
        raise ValueError("a weight lies outside the model's width")
    columns, scores = np.divmod(places.astype(np.int64), n_scores)
    keys, rows = np.unique(columns, return_inverse=True)
    weights = np.zeros((len(keys), n_scores))
    weights[rows, scores] = values
    if recipe is not None:
        if recipe["hash"] != 1 or width != 1 << check_bits(recipe["bits"]):
            raise ValueError("its recipe does not match its version or its width")
        if recipe["kept"]:
            kept = _bitmap(recipe["kept"], width)[keys]
            keys, weights = keys[kept], weights[kept]
    if solver is not None and solver["solver"] in ("sgd", "ftrl"):
        solver = solver | {"learning_rate": solver["learning_rate"] or _DEFAULT_RATE}
    summary = {**header["summary"]}
    features: Any = {"bits": None, "ignore": [], "roles": {}, "crosses": [], "min_count": 1}
    header = header | {
        "recipe": None if recipe is None else _recipe(recipe),
        "targets": header,
        "features": features | summary.pop("features", {}),
        "solver": solver,
        "summary": summary,
    }
    return header, arrays | {"keys": keys.astype(np.uint64), "weights": weights}


def _bitmap(text: str, width: int) -> Any:
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), width)
    except zlib.error:
        packed = b""
    if len(packed) != (width + 7) // 8:
        raise ValueError("the list of kept columns does not match the width")
    return np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little").view(bool)


def _recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    """A column gave its features in turn, and joined a cross by its first."""
    readings: list[dict[str, Any]] = []
    firsts: dict[str, int] = {}
    for column in recipe["columns"]:
        for kind in _KINDS[column["role"]]:
            firsts.setdefault(column["name"], len(readings))
            readings.append(column | {"column": column["name"], "kind": kind, "averaged": False})
    members = [[k] for k in range(len(readings))]
    members += [[firsts[name] for name in cross] for cross in recipe["crosses"]]
    figures = {"penalty": 1.0, "size": 0, "saves": None, "spread": None}
    return recipe | {
        "columns": [
            column | {"ids": column["role"] == "category", "zeros": False, "truths": False}
            for column in recipe["columns"]
        ],
        "readings": readings,
        "terms": [{"readings": own} | figures for own in members],
    }
