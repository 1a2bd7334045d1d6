from numpy import ndarray

def score(
    groups: tuple[ndarray, ndarray],
    partners: object,
    transforms: ndarray,
    residuals: ndarray,
    curvatures: ndarray,
    penalties: ndarray,
    scores: ndarray,
    sums: ndarray,
    spare: ndarray,
) -> None: ...
def group(codes: ndarray, owners: ndarray, ends: ndarray, rows: ndarray) -> None: ...
