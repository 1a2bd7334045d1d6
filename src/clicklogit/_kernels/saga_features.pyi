from numpy import ndarray

def set_paces(
    paces: ndarray,
    shares: ndarray,
    facts: ndarray,
    penalty: object,
    scale: float,
    slope: float,
    pull: float,
    caution: float,
) -> float: ...
def join(
    changes: ndarray,
    point: ndarray,
    gradient: ndarray,
    shares: ndarray,
    stop_at_zero: bool,
    start: int,
    stop: int,
) -> None: ...
def compare_moves(
    point: ndarray, last_point: ndarray, move: ndarray, paces: ndarray
) -> tuple[float, float, float]: ...
