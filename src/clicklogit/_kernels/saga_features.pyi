from numpy import ndarray

def set_steps(
    steps: ndarray,
    shares: ndarray,
    facts: ndarray,
    penalty: object,
    scale: float,
    slope: float,
    relaxation: float,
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
    point: ndarray, last_point: ndarray, move: ndarray, steps: ndarray
) -> tuple[float, float, float]: ...
