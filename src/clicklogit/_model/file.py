"""The model file's container: a JSON header, arrays and a checksum. See docs/model-format.md."""

import json
import math
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._io import Path, write_atomically

VERSION = 3
MAX_HEADER_BYTES = 1 << 26

_MAGIC = b"\x89CLK\r\n\x1a\n"
_PREFIX = struct.Struct("<8sIIQ")  # magic, version, the header's size, the file's size
_CHECKSUM = struct.Struct("<I")
_DTYPES = ("|b1", "|u1", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8")

Arrays = dict[str, NDArray[Any]]
# A file's size and its checksum, which tell one model from another.
FileId = tuple[int, bytes]


def write_file(path: Path, fields: Mapping[str, Any], arrays: Mapping[str, Any]) -> FileId:
    """Write JSON-able fields and numeric arrays, and return the file's size and checksum.

    On any failure, the old file stays whole.
    """
    stored = {name: _to_little_endian(name, array) for name, array in arrays.items()}
    listing = [{"name": n, "dtype": a.dtype.str, "shape": a.shape} for n, a in stored.items()]
    header = json.dumps({**fields, "arrays": listing}, default=_to_json).encode()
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


def read_file(path: Path) -> tuple[int, dict[str, Any], Arrays]:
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
        raise damage_error(path, f"it has {found:,} bytes, and should have {size:,}")
    body, checksum = rest[: -_CHECKSUM.size], rest[-_CHECKSUM.size :]
    if checksum != _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(prefix))):
        raise damage_error(path, "its checksum does not match")
    try:
        if version < 1 or header_size % 8 or header_size > min(len(body), MAX_HEADER_BYTES):
            raise ValueError("its version or its header's size is impossible")
        fields = json.loads(bytes(body[:header_size]))
        return version, fields, _read_arrays(fields["arrays"], body[header_size:])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damage_error(path, error) from None


def damage_error(path: Path, cause: str | Exception) -> ValueError:
    why = f"it lacks {cause}" if isinstance(cause, KeyError) else str(cause)
    return ValueError(f"{os.fspath(path)} is damaged: {why:.300}")


def _read_arrays(listing: list[dict[str, Any]], body: memoryview) -> Arrays:
    arrays, start = {}, 0
    for entry in listing:
        name, shape = entry["name"], entry["shape"]
        is_valid = len(shape) <= 4 and all(type(n) is int and 0 <= n < 2**48 for n in shape)
        if not (is_valid and isinstance(name, str) and entry["dtype"] in _DTYPES):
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


def _to_little_endian(name: str, given: Any) -> NDArray[Any]:
    array = np.asarray(given)
    array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    if array.dtype.str not in _DTYPES or array.ndim > 4:
        raise ValueError(f"a model file cannot hold {name!r}, an array of {array.dtype}")
    return array


def _to_json(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a model file cannot hold {value!r:.60}, which is not one of JSON's types")


@dataclass(frozen=True)
class OptimisticLock:
    """Keeps a job from saving over the work of another that started from the same file.

    `files` are those that a model was read from or saved to, by their real paths. `ancestors` has
    the same for each model that it was resumed or refitted from.
    """

    files: dict[str, FileId] = field(default_factory=dict)
    ancestors: tuple[dict[str, FileId], ...] = ()

    @classmethod
    def before_reading(cls, path: Path) -> "OptimisticLock":
        """Taken first, so that a change while the file is read counts as a change."""
        return cls({os.path.realpath(path): _identify(path)} if os.path.isfile(path) else {})

    def pass_on(self) -> "OptimisticLock":
        """The lock of a model that is trained from this one."""
        return OptimisticLock({}, (*self.ancestors, self.files))

    def write(self, path: Path, fields: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        """As `write_file`, unless another job has changed an ancestor's file at that path."""
        real = os.path.realpath(path)
        known = {files[real] for files in (*self.ancestors, self.files) if real in files}
        with ExitStack() as stack:
            if self.ancestors and known and os.path.isfile(real):
                stack.enter_context(_lock_file(real))
                if _identify(real) not in known:
                    raise ValueError(
                        f"another job has changed {os.fspath(path)} since this one read it, so "
                        "saving would lose that job's rows; nothing was saved: run this job again"
                    )
            self.files[real] = write_file(path, fields, arrays)


def _identify(path: Path) -> FileId:
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _CHECKSUM.size, 0))
        return size, file.read()


@contextmanager
def _lock_file(path: str) -> Iterator[None]:
    """The lock ends with the process. Where a system has none, the check alone is left."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            # NFS locks only a file that is open for writing.
            file = stack.enter_context(open(path, "r+b" if os.access(path, os.W_OK) else "rb"))
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
