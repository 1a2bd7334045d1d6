from numpy import ndarray

def run_rows(
    rows: object,
    order: ndarray,
    learner: object,
    rule: object,
    work: ndarray,
    predicted: ndarray | None,
) -> float: ...
def write_point(learner: object, rule: object, point: ndarray) -> None: ...
