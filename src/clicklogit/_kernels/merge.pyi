from numpy import ndarray

def number_rows(
    matrix: object,
    table: ndarray,
    firsts: ndarray,
    numbers: ndarray,
    found: int,
    start: int,
    stop: int,
) -> int: ...
