from numpy import ndarray

RESIDUALS_SIZE: int

def score(
    starts: ndarray,
    rows: ndarray,
    partners: object,
    readings: ndarray,
    by_row: ndarray,
    penalties: ndarray,
    scores: ndarray,
    slots: ndarray,
    cells: ndarray,
) -> None: ...
def group(codes: ndarray, owners: ndarray, ends: ndarray, rows: ndarray) -> None: ...
