"""The model file's container: a JSON header, arrays and a checksum. See docs/model-format.md."""

import json
import math
import os
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import Recipe
from .._glm import MAX_CLASSES, MAX_WIDTH, score_count
from .._io import write_atomically

VERSION = 2
MAX_HEADER_BYTES = 1 << 26

_MAGIC = b"\x89CLK\r\n\x1a\n"
_PREFIX = struct.Struct("<8sIIQ")  # magic, version, the header's size, the file's size
_CHECKSUM = struct.Struct("<I")
_DTYPES = ("|b1", "|u1", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8")

Arrays = dict[str, NDArray[Any]]


def write(
    path: str | os.PathLike[str], fields: Mapping[str, Any], arrays: Mapping[str, Any]
) -> tuple[int, bytes]:
    """Write JSON-able fields and numeric arrays, and return the file's size and checksum.

    On any failure, the old file stays whole.
    """
    stored = {name: _little_endian(name, array) for name, array in arrays.items()}
    listing = [{"name": n, "dtype": a.dtype.str, "shape": a.shape} for n, a in stored.items()]
    header = json.dumps({**fields, "arrays": listing}, default=_json_value).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > MAX_HEADER_BYTES:
        raise ValueError(f"the model's description is over the limit of {MAX_HEADER_BYTES:,} bytes")
    parts: list[Any] = [header]
    for array in stored.values():
        parts += [array.reshape(-1).view(np.uint8), bytes(-array.nbytes % 8)]
    size = _PREFIX.size + sum(map(len, parts)) + _CHECKSUM.size

    checksum = 0
    with write_atomically(path) as file:
        for part in [_PREFIX.pack(_MAGIC, VERSION, len(header), size), *parts]:
            checksum = zlib.crc32(part, checksum)
            file.write(part)
        file.write(_CHECKSUM.pack(checksum))
    return size, _CHECKSUM.pack(checksum)


def read(path: str | os.PathLike[str]) -> tuple[int, dict[str, Any], Arrays]:
    """The version, fields and read-only arrays. Memory follows the real size, not a claimed one."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        if not prefix:
            raise ValueError(f"{name} is empty, not a clicklogit model")
        if not _MAGIC.startswith(prefix[: len(_MAGIC)]):
            raise ValueError(f"{name} is not a clicklogit model")
        if len(prefix) < _PREFIX.size:
            raise ValueError(f"{name} is truncated: it has only {len(prefix)} bytes")
        _, version, header_size, size = _PREFIX.unpack(prefix)
        if version > VERSION:
            raise ValueError(
                f"{name} has model format version {version}, which is newer than this clicklogit "
                f"reads ({VERSION}); upgrade clicklogit"
            )
        rest = memoryview(file.read())

    found = len(prefix) + len(rest)
    if found < size:
        raise ValueError(f"{name} is truncated: it has {found:,} of its {size:,} bytes")
    if found > size:
        raise damaged(path, f"it has {found:,} bytes, and should have {size:,}")
    body, checksum = rest[: -_CHECKSUM.size], rest[-_CHECKSUM.size :]
    if checksum != _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(prefix))):
        raise damaged(path, "its checksum does not match")
    try:
        if version < 1 or header_size % 8 or header_size > min(len(body), MAX_HEADER_BYTES):
            raise ValueError("its version or its header's size is impossible")
        fields = json.loads(bytes(body[:header_size]))
        return version, fields, _arrays(fields["arrays"], body[header_size:])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(path, error) from None


def damaged(path: str | os.PathLike[str], cause: str | Exception) -> ValueError:
    why = f"it lacks {cause}" if isinstance(cause, KeyError) else str(cause)
    return ValueError(f"{os.fspath(path)} is damaged: {why:.300}")


def _arrays(listing: list[dict[str, Any]], body: memoryview) -> Arrays:
    arrays, start = {}, 0
    for entry in listing:
        name, shape = entry["name"], entry["shape"]
        sound = len(shape) <= 4 and all(type(n) is int and 0 <= n < 2**48 for n in shape)
        if not (sound and isinstance(name, str) and entry["dtype"] in _DTYPES):
            raise ValueError(f"array {name!r} has an impossible name, type or shape")
        dtype = np.dtype(entry["dtype"])
        stop = start + math.prod(shape) * dtype.itemsize
        if stop > len(body):
            raise ValueError(f"array {name!r} claims more bytes than the file has")
        array = np.frombuffer(body[start:stop], dtype).reshape(shape)
        arrays[name] = array.astype(dtype.newbyteorder("="), copy=False)
        start = stop + -stop % 8
    if start != len(body):
        raise ValueError("its arrays do not fill it")
    return arrays


def _little_endian(name: str, given: Any) -> NDArray[Any]:
    array = np.asarray(given)
    array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    if array.dtype.str not in _DTYPES or array.ndim > 4:
        raise ValueError(f"a model file cannot hold {name!r}, an array of {array.dtype}")
    return array


def _json_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a model file cannot hold {value!r:.60}, which is not one of JSON's types")


MAX_WEIGHTS = 2**33


def check_size(recipe: Recipe | None, width: Any, classes: Any) -> None:
    if not isinstance(classes, tuple | list) or not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"a model has a sequence of 2 to {MAX_CLASSES:,} classes")
    named = all(isinstance(name, str | int | float | np.generic) for name in classes)
    if not named or len(set(classes)) < len(classes):
        raise ValueError("the classes must be different numbers, booleans or texts")
    most = min(MAX_WIDTH, MAX_WEIGHTS // score_count(len(classes)))
    if not isinstance(width, int) or not 0 <= width <= most:
        raise ValueError(
            f"the width is {width!r}; for {len(classes)} classes the limit is {most:,}"
        )
    if recipe is not None and recipe.width != width:
        raise ValueError(
            f"the encoder makes {recipe.width:,} columns, but the weights are for {width:,}"
        )
