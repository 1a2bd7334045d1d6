"""Whether rows come grouped by their label, or by another column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._glm import Targets


def label_numbers(targets: Targets) -> NDArray[np.int16]:
    """Each row's class. A row with any clicks counts as a click."""
    return np.ceil(targets.targets, np.empty(targets.n_rows, np.int16), casting="unsafe")


def class_counts(targets: Targets) -> NDArray[np.int64]:
    """The rows of each class, by `label_numbers`."""
    if targets.n_classes > 2:
        return np.bincount(label_numbers(targets), minlength=targets.n_classes)
    clicks = np.count_nonzero(targets.targets)
    return np.array([targets.n_rows - clicks, clicks])


def changes(codes: NDArray[Any]) -> int:
    return int(np.count_nonzero(codes[1:] != codes[:-1]))


def is_grouped(n_changes: int, counts: NDArray[Any]) -> bool:
    """Whether values with these counts change from row to row far less than if shuffled.

    That is when each comes in one run or, as in many sorted files, in a few very long ones.
    """
    n_rows = float(counts.sum())
    expected = n_rows - float(np.square(counts, dtype=np.float64).sum()) / max(n_rows, 1)
    in_one_run = n_changes <= 1.1 * np.count_nonzero(counts) and n_changes <= expected / 2
    return expected >= 10 and (in_one_run or n_changes <= 0.02 * expected)


class LabelOrder:
    """How often the label changes from one row to the next."""

    def __init__(self, n_classes: int) -> None:
        self.counts, self._changes = np.zeros(n_classes, np.int64), 0
        self._last = np.empty(0, np.int16)

    def add(self, rows: Targets) -> None:
        labels = label_numbers(rows)
        self.counts += class_counts(rows)
        self._changes += changes(np.append(self._last, labels))
        self._last = labels[-1:]

    def check(self) -> None:
        if is_grouped(self._changes, self.counts):
            raise ValueError(
                "the rows are sorted by their label, so one pass would learn little but the last "
                "class; put them in time order, shuffle them, or train without streaming"
            )
