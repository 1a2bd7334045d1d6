from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Rule = tuple[bytes, int, int, float, float, float]

def read_values(
    source: NDArray[np.int64],
    rule: _Rule,
    kinds: NDArray[np.uint8],
    words: NDArray[np.uint64],
    numbers: NDArray[np.float64],
) -> int: ...
def clock(kind: int, word: int, number: float) -> tuple[int, int]: ...
def count_columns(indices: NDArray[np.int32], counts: NDArray[np.uint16]) -> None: ...

class Plan:
    n_features: int
    n_stamps: int
    def __init__(
        self, rules: list[_Rule], crosses: NDArray[np.int32], kept: bytes, bits: int
    ) -> None: ...
    def hash_rows(
        self, sources: NDArray[np.int64], hashes: NDArray[np.uint64]
    ) -> tuple[int, int, int] | None: ...
    def encode_rows(
        self,
        sources: NDArray[np.int64],
        hashes: NDArray[np.uint64],
        stamps: NDArray[np.uint16],
        indptr: NDArray[np.int64],
        indices: NDArray[np.int32],
    ) -> tuple[int, int, int] | None: ...

class RowModel:
    def __init__(
        self,
        plan: Plan,
        coef: NDArray[np.float64],
        intercept: NDArray[np.float64],
        simplify: Callable[[Any], Any],
        refuse: Callable[[int, int, Any], Exception],
    ) -> None: ...
    def probabilities(self, cells: tuple[Any, ...], offset: float) -> Any: ...
