from enum import IntEnum
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

class Error(IntEnum):
    NONE = 0
    BAD_LABEL = 1
    BAD_ENTRY = 2
    BAD_VALUE = 3
    LARGE_INDEX = 4
    NO_ROOM = 5

class _Parsed(TypedDict):
    rows: int
    width: int
    all_ones: bool
    error: Error
    position: int

def parse(
    text: bytes,
    fields: bool,
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: NDArray[np.float64],
    label_offsets: NDArray[np.int32],
    labels: NDArray[np.uint8],
) -> _Parsed: ...
