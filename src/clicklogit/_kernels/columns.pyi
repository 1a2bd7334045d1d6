from numpy import ndarray

def count(matrix: object, counts: ndarray, start: int, stop: int) -> None: ...
def moments(
    matrix: object,
    factors: ndarray | None,
    centres: ndarray | None,
    sums: ndarray,
    start: int,
    stop: int,
) -> None: ...
def renumber(
    matrix: object,
    numbers: ndarray,
    indptr: ndarray,
    indices: ndarray,
    values: ndarray | None,
    size: int,
    start: int,
    stop: int,
) -> None: ...
def copy_rows(
    source: ndarray,
    starts: ndarray,
    indptr: ndarray,
    copy: ndarray,
    size: int,
    start: int,
    stop: int,
) -> None: ...
def mark_used(state: ndarray, marks: ndarray) -> None: ...
