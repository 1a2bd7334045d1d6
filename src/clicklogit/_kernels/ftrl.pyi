from numpy import ndarray

def run_rows(
    rows: object,
    order: ndarray,
    state: ndarray,
    rule: object,
    loss: float,
    work: ndarray,
    predicted: ndarray | None,
) -> float: ...
def write_point(state: ndarray, rule: object, point: ndarray) -> None: ...
