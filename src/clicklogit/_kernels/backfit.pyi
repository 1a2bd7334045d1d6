from numpy import ndarray

N_FOLDS: int

_Quadratic = tuple[ndarray, ndarray, ndarray]

def step_codes(
    quadratic: _Quadratic,
    codes: ndarray,
    weights: ndarray,
    penalty: float,
    levels: bool,
    work: ndarray,
) -> None: ...
def step_columns(
    quadratic: _Quadratic,
    starts: ndarray,
    rows: ndarray,
    values: ndarray,
    weights: ndarray,
    penalty: float,
) -> None: ...
