"""Numbers for 64-bit keys, from 0 up in the order in which the keys are first met."""

import numpy as np
from numpy.typing import NDArray

from .._kernels import codes as kernel
from .arrays import Ints, aligned, plain
from .matrix import MAX_WIDTH

Keys = NDArray[np.uint64]

_BLOCK = 1 << 20  # one call of a kernel, after which Ctrl-C is heard


class KeyDictionary:
    """A hash table that is at most half full. `slots` is as `_kernels/numbering.pxd` reads it."""

    def __init__(self, expected: int = 0) -> None:
        self.size = 0
        self.slots = aligned((1 << (2 * expected | 63).bit_length(), 2), np.uint64, zero=True)

    def add(self, keys: Keys) -> tuple[NDArray[np.int32], Ints]:
        """Return each key's number, and the position at which each new key first came."""
        keys, done, before = plain(keys, np.uint64), 0, self.size
        codes, firsts = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
        while done < len(keys):
            if 2 * self.size == len(self.slots):
                self._grow()
            room, own = len(self.slots) // 2 - self.size, firsts[self.size - before :]
            read, new = kernel.number(
                self.slots, self.size, room, keys[done : done + _BLOCK], codes[done:], own
            )
            if done:
                own[:new] += done
            done, self.size = done + read, self.size + new
        return codes, firsts[: self.size - before]

    def listed(self) -> tuple[Keys, NDArray[np.int64]]:
        """The keys, and how often each has come, in the order of their numbers."""
        keys, counts = np.empty(self.size, np.uint64), np.empty(self.size, np.int64)
        for start in range(0, len(self.slots), _BLOCK):
            kernel.list_slots(self.slots[start : start + _BLOCK], keys, counts)
        return keys, counts

    def _grow(self) -> None:
        if 2 * self.size > MAX_WIDTH:
            raise ValueError(f"there are more than the limit of {self.size:,} distinct values")
        slots = aligned((2 * len(self.slots), 2), np.uint64, zero=True)
        for start in range(0, len(self.slots), _BLOCK):
            kernel.move_slots(self.slots[start : start + _BLOCK], slots)
        self.slots = slots


def merge_dictionaries(
    parts: list[Keys], n_alike: int
) -> tuple[Keys, list[NDArray[np.int32]], Ints]:
    """Number several lists of keys together, of which at most `n_alike` share many.

    Return the distinct keys, each list's numbers, and where in all of them each key first came.
    """
    keys = parts[0] if len(parts) == 1 else np.concatenate(parts)
    numbers, firsts = KeyDictionary(len(keys) // n_alike).add(keys)
    return keys[firsts], np.split(numbers, np.cumsum(list(map(len, parts)))[:-1]), firsts
