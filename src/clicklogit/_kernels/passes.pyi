from numpy import ndarray

def add_scores(matrix: object, coef: ndarray, scores: ndarray, start: int) -> None: ...
def probabilities(out: ndarray, scores: ndarray) -> None: ...
def log_probabilities(out: ndarray, scores: ndarray) -> None: ...
def evaluate(
    rows: object, point: ndarray, probabilities: ndarray, start: int, stop: int
) -> float: ...
def gradient(
    rows: object, probabilities: ndarray, sums: ndarray, work: ndarray, start: int, stop: int
) -> None: ...
def hessian_product(
    rows: object,
    direction: ndarray,
    probabilities: ndarray,
    sums: ndarray,
    work: ndarray,
    start: int,
    stop: int,
) -> None: ...
def hessian_diagonal(
    rows: object,
    centres: ndarray,
    probabilities: ndarray,
    sums: ndarray,
    work: ndarray,
    start: int,
    stop: int,
) -> None: ...
def hessian_block(
    rows: object,
    places: ndarray,
    centres: ndarray,
    probabilities: ndarray,
    sums: ndarray,
    found: ndarray,
    work: ndarray,
    start: int,
    stop: int,
) -> None: ...
def tangent(
    rows: object, move: ndarray, probabilities: ndarray, work: ndarray, start: int, stop: int
) -> None: ...
def dual_value(
    rows: object, probabilities: ndarray, scale: float, start: int, stop: int
) -> float: ...
