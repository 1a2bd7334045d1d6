from numpy import ndarray

N_FOLDS: int

_Rows = tuple[ndarray, ndarray, ndarray, int]

def step_codes(
    rows: _Rows,
    codes: ndarray,
    weights: ndarray,
    penalty: float,
    damping: float,
    slope: ndarray,
    levels: bool,
    work: ndarray,
) -> None: ...
def step_columns(
    rows: _Rows,
    starts: ndarray,
    places: ndarray,
    values: ndarray,
    weights: ndarray,
    penalty: float,
    damping: float,
    slope: ndarray,
) -> None: ...
def residuals(rows: _Rows, out: ndarray, curvatures: ndarray) -> None: ...
