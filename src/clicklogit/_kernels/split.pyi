import numpy as np
from numpy.typing import NDArray

def count_byte(text: bytes, byte: int) -> int: ...
def split_cells(
    text: bytes | memoryview,
    separator: int,
    quoted: bool,
    n_columns: int,
    kept: NDArray[np.int64],
    bounds: NDArray[np.int64],
    offsets: NDArray[np.int32],
    data: NDArray[np.uint8],
) -> tuple[bool, bool]: ...
def match_cells(
    offsets: NDArray[np.int32],
    data: NDArray[np.uint8],
    signatures: NDArray[np.uint8],
    rows: NDArray[np.uint8],
) -> int: ...
