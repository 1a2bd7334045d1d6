"""The header and arrays of an older model file, rewritten as the current version has them.

A recipe migrates itself, in `load_recipe`.
"""

import base64
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import check_bits
from .._glm import MAX_WIDTH, score_count
from .config import TARGET_OPTIONS
from .file import Arrays

Header = dict[str, Any]

_VERSION_1_LEARNING_RATE = 0.1


def migrate(header: Header, arrays: Arrays, version: int) -> tuple[Header, Arrays]:
    for step in (_from_version_1, _from_version_2)[version - 1 :]:
        header, arrays = step(header, arrays)
    return header, arrays


def _from_version_1(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Version 1 listed each non-zero weight by its position, and hashed every recipe."""
    width, recipe = header["width"], header["recipe"]
    keys, weights = _group_weights(arrays, width, score_count(len(header["classes"])))
    if recipe is not None:
        if recipe["hash"] != 1 or width != 1 << check_bits(recipe["bits"]):
            raise ValueError("its recipe does not match its version or its width")
        if recipe["kept"]:
            kept = _unpack_bitmap(recipe["kept"], width)[keys]
            keys, weights = keys[kept], weights[kept]

    solver = header["settings"]
    if solver is not None and solver["solver"] in ("sgd", "ftrl"):
        solver = solver | {"learning_rate": solver["learning_rate"] or _VERSION_1_LEARNING_RATE}
    summary = {**header["summary"]}
    header = header | {
        "targets": {name: header[name] for name in TARGET_OPTIONS},
        "features": summary.pop("features", {}),
        "solver": solver,
        "summary": summary,
    }
    return header, arrays | {"keys": keys.astype(np.uint64), "weights": weights}


def _group_weights(arrays: Arrays, width: Any, n_scores: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The columns that have a weight, and a row of weights for each."""
    positions, values = arrays["positions"], arrays["weights"]
    if not isinstance(width, int) or not 0 <= width <= MAX_WIDTH:
        raise ValueError(f"the width is {width!r}")
    if positions.dtype.kind != "u" or positions.ndim != 1 or positions.shape != values.shape:
        raise ValueError("the weights do not match their positions")
    if len(positions) and int(positions.max()) >= width * n_scores:
        raise ValueError("a weight lies outside the model's width")
    columns, scores = np.divmod(positions.astype(np.int64), n_scores)
    columns, rows = np.unique(columns, return_inverse=True)
    weights = np.zeros((len(columns), n_scores))
    weights[rows, scores] = values
    return columns, weights


def _unpack_bitmap(text: str, width: int) -> NDArray[np.bool_]:
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), width)
    except zlib.error:
        packed = b""
    if len(packed) != (width + 7) // 8:
        raise ValueError("the list of kept columns does not match the width")
    return np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little").view(bool)


def _from_version_2(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Version 2 kept the options in four places, and a stream's typical rows whole."""
    options = None
    if header["solver"] is not None:
        classes, class_weight = header["classes"], header["class_weights"]
        if isinstance(class_weight, list):
            class_weight = dict(zip(map(str, classes), class_weight, strict=True))
        options = header["targets"] | header["features"] | header["solver"]
        options["class_weight"] = class_weight
        # Whether the user listed them was not saved. Of two, a refit must keep which is the click.
        if len(classes) == 2 and options["impressions"] is None:
            options["classes"] = classes
    arrays = dict(arrays)
    if "stream.typical" in arrays:
        arrays["stream.typical"] = np.sort(arrays["stream.typical"])
    if "stream.stretches" in arrays:
        for name in ("stretches", "stretch_ends", "events", "last_event"):
            arrays[f"seen.{name}"] = arrays.pop(f"stream.{name}")
        # Its runs were hashed from whole events, and must still be recognised.
        arrays["seen.event_mask"] = np.array([2**64 - 1], np.uint64)
    return header | {"options": options}, arrays
