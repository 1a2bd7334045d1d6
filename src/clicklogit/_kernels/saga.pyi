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
def row_loads(
    rows: object, paces: ndarray, memory: ndarray, loads: ndarray, start: int, stop: int
) -> None: ...
def load_state(state: ndarray, paces: ndarray, point: ndarray, gradient: ndarray) -> None: ...
def add_changes(
    state: ndarray, point: ndarray, changes: ndarray, first: bool, start: int, stop: int
) -> None: ...
