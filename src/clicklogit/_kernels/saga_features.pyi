from numpy import ndarray

def lay_out(
    steps: object, states: ndarray, point: ndarray, gradient: ndarray, start: int, stop: int
) -> float: ...
def join(
    steps: object,
    states: ndarray,
    point: ndarray,
    gradient: ndarray,
    last_point: ndarray,
    move: ndarray,
    start: int,
    stop: int,
) -> tuple[float, float, float]: ...
def share_mean_steps(
    state: ndarray, by_entry: ndarray, features: ndarray, counts: ndarray, done: bool
) -> None: ...
