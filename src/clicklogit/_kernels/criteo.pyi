import numpy as np
from numpy.typing import NDArray

def split_cells(text: bytes, offsets: NDArray[np.int32], data: NDArray[np.uint8]) -> bool: ...
