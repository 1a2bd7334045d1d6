"""The fields and arrays of a version 1 model file, rewritten as those of version 2."""

import base64
import zlib
from typing import Any

import numpy as np

from .._features import check_bits
from .._glm import score_count
from .container import Arrays, check_size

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
