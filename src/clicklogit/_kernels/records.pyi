import numpy as np
from numpy.typing import NDArray

def record_ends(text: bytes, separator: int, ends: NDArray[np.int64]) -> tuple[int, int]: ...
