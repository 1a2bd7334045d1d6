from enum import IntEnum
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

PADDING: int
LABEL: int
TAG: int
IMPORTANCE: int
BASE: int
N_FIXED: int
IS_NAMESPACE: int
IS_FIXED: int

class Error(IntEnum):
    NONE = 0
    BAD_LABEL = 1
    NO_BAR = 2
    BAD_VALUE = 3
    UNNAMED_VALUE = 4
    SCALED_NAMESPACE = 5
    TOO_MANY_COLUMNS = 6
    NO_ROOM = 7

class _Parsed(TypedDict):
    n_rows: int
    n_columns: int
    n_items: int
    error: Error
    position: int

def item_bytes(text_size: int, n_lines: int) -> int: ...
def parse(
    text: NDArray[np.uint8], n_lines: int, columns: NDArray[np.void], items: NDArray[np.uint8]
) -> _Parsed: ...
def gather(
    text: NDArray[np.uint8],
    items: NDArray[np.uint8],
    n_items: int,
    columns: NDArray[np.void],
    slot_rows: NDArray[np.int32],
    numbers: NDArray[np.float64],
    list_offsets: NDArray[np.int32],
    text_offsets: NDArray[np.int32],
    data: NDArray[np.uint8],
) -> None: ...
