from numpy import ndarray

def shuffle(order: ndarray, seed: int, start: int, stop: int) -> None: ...
def list_extras(
    smoothness: ndarray, firsts: ndarray, length: int, unit: float, extras: ndarray
) -> int: ...
def write_windows(
    firsts: ndarray,
    length: int,
    n_rows: int,
    extras: ndarray,
    window_runs: int,
    seed: int,
    order: ndarray,
) -> int: ...
