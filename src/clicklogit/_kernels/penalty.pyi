from numpy import ndarray

def value(penalty: object, point: ndarray, start: int, stop: int) -> float: ...
def extrapolate(
    penalty: object,
    point: ndarray,
    move: ndarray,
    share: float,
    out: ndarray,
    start: int,
    stop: int,
) -> None: ...
def slack(
    penalty: object,
    point: ndarray,
    gradient: ndarray,
    means: ndarray,
    extra_curvature: ndarray | None,
    start: int,
    stop: int,
) -> float: ...
def conjugate(
    penalty: object, point: ndarray, gradient: ndarray, abs_totals: ndarray, rounding: float
) -> tuple[float, float]: ...
