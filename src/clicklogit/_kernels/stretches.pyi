from numpy import ndarray

from .._glm import Rows

REACH: int

def write_events(rows: Rows, places: ndarray, before: int, events: ndarray) -> None: ...
def write_stretches(events: ndarray, work: ndarray, hashes: ndarray) -> None: ...
