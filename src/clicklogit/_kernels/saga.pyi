from numpy import ndarray

def run_rows(
    rows: object,
    order: ndarray,
    times: tuple[float, float],
    state: ndarray,
    table: ndarray,
    smoothness: ndarray,
    sparse: bool,
    work: ndarray,
    start: int,
    stop: int,
) -> tuple[float, float]: ...
