from numpy import ndarray

def run_rows(
    rows: object,
    order: ndarray,
    learner: object,
    rule: object,
    work: ndarray,
    predicted: ndarray | None,
) -> float: ...
def settle(learner: object, rule: object, work: ndarray, point: ndarray | None) -> None: ...
