import numpy as np
from numpy.typing import NDArray

_Keys = NDArray[np.uint64]

def number(
    slots: _Keys,
    size: int,
    room: int,
    keys: _Keys,
    codes: NDArray[np.int32],
    firsts: NDArray[np.int32],
) -> tuple[int, int]: ...
def move_slots(old: _Keys, slots: _Keys) -> None: ...
def list_slots(slots: _Keys, keys: _Keys, counts: NDArray[np.int64]) -> None: ...
def write_rows(
    terms: NDArray[np.int64],
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    stamps: NDArray[np.uint16],
    start: int,
    stop: int,
) -> None: ...
def write_full_rows(
    terms: NDArray[np.int64], indices: NDArray[np.int32], start: int, stop: int
) -> None: ...
