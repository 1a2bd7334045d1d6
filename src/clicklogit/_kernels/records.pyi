import numpy as np
from numpy.typing import NDArray

def scan_records(
    text: bytes, separator: int, ends: NDArray[np.int64], counted: int, counts: NDArray[np.int64]
) -> tuple[int, int]: ...
def count_keys(text: bytes) -> int: ...
