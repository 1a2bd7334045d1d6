from numpy import ndarray

N_TURNS: int

def write_scores(
    codes: ndarray, indptr: ndarray | None, weights: ndarray, folds: ndarray, scores: ndarray
) -> None: ...
def sum_strata(strata: ndarray, values: ndarray, sums: ndarray) -> None: ...
def sum_loss_changes(
    p: ndarray, targets: ndarray, weights: ndarray, shifts: ndarray, copies: int
) -> float: ...
