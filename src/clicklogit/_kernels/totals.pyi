from numpy import ndarray

def add_totals(
    targets: ndarray,
    weights: ndarray | None,
    scales: ndarray | None,
    start: int,
    stop: int,
    sums: ndarray,
) -> None: ...
