"""The array types that the layers pass around, and how state is laid out in memory."""

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
RowPick = slice | Ints

# Processors fetch cache lines in pairs.
_CACHE_LINES = 128
_HUGE_PAGE = 1 << 21

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """As from Python 3.12. In 3.11 all instances share a lock, which a fork can leave held."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = vars(instance)[self.attrname] = self.func(instance)
            return value


def plain(array: Any, dtype: DTypeLike) -> NDArray[Any]:
    """The array as a kernel can read it: of this type, contiguous and aligned. Often no copy."""
    array = np.asarray(array)
    usable = array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned
    return array if usable else copied(array, dtype)


def realigned(item: Any) -> Any:
    """An array that was unpickled in place may start at any byte. Other things pass through."""
    return plain(item, item.dtype) if isinstance(item, np.ndarray) else item


class KernelArrays:
    """A holder of arrays that kernels read, which stay readable after a pickle."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: realigned(item) for name, item in state.items()})


def aligned(
    shape: int | tuple[int, ...], dtype: DTypeLike = np.float64, *, zero: bool = False
) -> NDArray[Any]:
    """A new array on cache lines that no other thread writes to or, if large, on huge pages.

    Faulting in small pages can take a third of a short fit. NumPy asks for huge ones only from
    4 MiB, and gets them only for whole, aligned ones.
    """
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    unit = _HUGE_PAGE if size >= _HUGE_PAGE // 3 else _CACHE_LINES
    room = (np.zeros if zero else np.empty)(size + -size % unit + unit, np.uint8)
    skip = -room.ctypes.data % unit
    return room[skip : skip + size].view(dtype).reshape(shape)


def copied(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """An `aligned` copy."""
    copy = aligned(array.shape, dtype or array.dtype)
    copy[...] = array
    return copy


def dot(a: Floats, b: Floats) -> float:
    """The sum of `a * b`. BLAS would start threads of its own, and round by how many it has."""
    return float(np.einsum("i,i", a.ravel(), b.ravel()))
