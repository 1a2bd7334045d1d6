from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Keys = NDArray[np.uint64]
_Structs = list[dict[str, Any]]

class Method(IntEnum):
    VALUE = ...
    BUCKETS = ...
    LINEAR = ...
    HOUR_OF_DAY = ...
    DAY_OF_WEEK = ...
    COUNT_V1 = ...
    NUMBER_V1 = ...
    PLAIN_TIME = ...
    PLAIN_NUMBER = ...

def seed_of(name: bytes) -> int: ...
def missing_key(seed: int) -> int: ...
def digest_keys(keys: _Keys) -> None: ...
def cross_keys(left: _Keys, right: _Keys) -> None: ...

class Plan:
    n_slots: int
    def __init__(
        self,
        rules: _Structs,
        first_transforms: NDArray[np.int32],
        transforms: _Structs,
        edges: NDArray[np.float32],
        terms: _Structs,
        n_single: int,
        n_dense: int,
        n_slots: int,
        slots: _Keys | None,
    ) -> None: ...
    def set_derivations(
        self,
        derivations: NDArray[np.int32],
        slots: _Keys,
        entries: NDArray[np.float64],
        time: float,
        unit: float,
    ) -> None: ...
    def read_rows(
        self,
        sources: NDArray[np.int64],
        keys: _Keys,
        dense: NDArray[np.float32],
        tallies: NDArray[np.int64],
        stamps: NDArray[np.uint16] | None = None,
        indptr: NDArray[np.int64] | None = None,
        indices: NDArray[np.int32] | None = None,
    ) -> tuple[int, int, int] | None: ...
    def find_columns(self, term: int, keys: _Keys, columns: NDArray[np.int32]) -> None: ...
