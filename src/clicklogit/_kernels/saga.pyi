from numpy import ndarray

def run_rows(
    rows: object,
    order: ndarray,
    visits: ndarray | None,
    state: ndarray,
    memory: ndarray,
    penalty: object,
    work: ndarray,
) -> tuple[float, float, float, float]: ...
def relative_steps(
    rows: object, steps: ndarray, memory: ndarray, out: ndarray, start: int, stop: int
) -> None: ...
def plan_visits(
    rows: object,
    relative: ndarray,
    mean: float,
    visits: ndarray,
    extra: ndarray,
    start: int,
    stop: int,
) -> None: ...
def write_state(
    state: ndarray, steps: ndarray, point: ndarray, gradient: ndarray, penalty: object
) -> None: ...
def add_changes(
    state: ndarray, point: ndarray, changes: ndarray, first: bool, start: int, stop: int
) -> None: ...
