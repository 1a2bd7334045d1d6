from numpy import ndarray

from .._glm import Matrix

REACH: int

def hash_rows(matrix: Matrix, hashes: ndarray) -> None: ...
def hash_events(
    hashes: ndarray | None,
    targets: ndarray,
    weights: ndarray | None,
    rows: ndarray,
    before: int,
    events: ndarray,
) -> None: ...
def hash_runs(events: ndarray, work: ndarray, hashes: ndarray) -> None: ...
