from numpy import ndarray

def run_rows(
    rows: object,
    order: ndarray,
    state: ndarray,
    rule: object,
    seen: int,
    loss: float,
    work: ndarray,
    predicted: ndarray | None,
) -> float: ...
def settle(
    state: ndarray, rule: object, seen: int, point: ndarray | None, work: ndarray
) -> None: ...
