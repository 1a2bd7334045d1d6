from typing import Any

import numpy as np
from numpy.typing import NDArray

from .terms import Plan

_Floats = NDArray[np.float64]

class RowModel:
    def __init__(
        self,
        plan: Plan,
        coef: _Floats,
        intercept: _Floats,
        n_lists: int,
        n_terms: int,
        n_stamps: int,
        cells: Any,
    ) -> None: ...
    def probabilities(self, row: tuple[Any, ...], offset: float) -> Any: ...
    def write_probabilities(
        self,
        rows: list[tuple[Any, ...]],
        offsets: _Floats,
        out: _Floats,
        tallies: NDArray[np.int64],
    ) -> None: ...
