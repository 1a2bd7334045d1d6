"""Training rows: a checked matrix with its targets, weights and offsets."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._kernels import merge
from .arrays import Floats, KernelArrays, RowPick, cached_property, plain
from .matrix import Matrix
from .parallel import Blocks, row_blocks

MAX_CLASSES = 10_000
# Merging pays when it leaves a tenth of the rows. Looking no further than that, and than a table
# which stays in the cache, costs rows that are all different next to nothing.
_LEAST_REPEATS = 10
_MOST_DISTINCT = 2**16


def score_count(n_classes: int) -> int:
    """Two classes share one score, through the sigmoid; more have one each."""
    return 1 if n_classes == 2 else n_classes


@dataclass(frozen=True)
class Targets(KernelArrays):
    """What is known of rows beside their features. Make one with `check_targets`.

    With two classes a target is the row's share of clicks, from 0 to 1; with more it is the
    class's number. `weights` (None when all are 1) includes class weights and impressions.
    `offsets` has a column for each score.
    """

    targets: Floats
    weights: Floats | None
    offsets: Floats | None
    n_classes: int

    @property
    def n_rows(self) -> int:
        return len(self.targets)

    @property
    def n_scores(self) -> int:
        return score_count(self.n_classes)

    @cached_property
    def class_totals(self) -> Floats:
        """The summed weight of each class."""
        targets, weights = self.targets, self.weights
        if self.n_classes > 2:
            return np.bincount(targets.astype(np.intp), weights, self.n_classes).astype(np.float64)
        if weights is None:
            return np.array([len(targets) - targets.sum(), targets.sum()])
        return np.array([((1 - targets) * weights).sum(), (targets * weights).sum()])

    def class_weighted(self, given: Any) -> Self:
        """The rows with a further weight for each class: numbers, "balanced" or None."""
        if given is None:
            return self
        if isinstance(given, str) and given == "balanced":
            given = balanced_weights(self.class_totals)
        by_class = check_vector("class_weight", given, self.n_classes, "class")
        targets = self.targets
        if self.n_classes == 2:
            clicked = by_class[1] * targets
            factors = clicked + by_class[0] * (1 - targets)
            targets = np.divide(clicked, factors, targets.copy(), where=factors > 0)
        else:
            factors = by_class[targets.astype(np.intp)]
        weights = factors if self.weights is None else self.weights * factors
        return replace(self, targets=targets, weights=weights)

    def take(self, pick: RowPick) -> Self:
        """Some of the rows. A slice of consecutive ones is not copied."""
        parts = {name: getattr(self, name) for name in ("targets", "weights", "offsets")}
        taken: dict[str, Any] = {
            name: np.ascontiguousarray(part[pick])
            for name, part in parts.items()
            if part is not None
        }
        return replace(self, **taken)

    def beside(self, matrix: Matrix) -> "Rows":
        if matrix.n_rows != self.n_rows:
            raise ValueError(f"there are {matrix.n_rows} rows but {self.n_rows} targets")
        return Rows(self.targets, self.weights, self.offsets, self.n_classes, matrix)


@dataclass(frozen=True)
class Rows(Targets):
    """What a solver fits. Make one with `check_rows` or `Targets.beside`."""

    matrix: Matrix

    def blocks(self) -> Blocks:
        """All the rows, as `(start, stop)` for one kernel call after another."""
        return row_blocks(self.matrix.indptr, 0, self.n_rows, self.n_scores)

    def take(self, pick: RowPick) -> Self:
        return replace(super().take(pick), matrix=self.matrix.take(pick))


def check_vector(name: str, given: Any, size: int, unit: str = "row") -> Floats:
    """Check one finite, non-negative number for each row, or each other `unit`."""
    vector = plain(given, np.float64)
    if vector.ndim == 0:
        vector = np.full(size, vector)
    if vector.shape != (size,):
        raise ValueError(
            f"{name} must have shape ({size},), one number for each {unit}, not {vector.shape}"
        )
    if size and not 0 <= vector.min() <= vector.max() < np.inf:
        at = np.argmin(np.isfinite(vector) & (vector >= 0))
        kind = "negative" if vector[at] < 0 else "NaN" if np.isnan(vector[at]) else "infinity"
        raise ValueError(f"{name} must be finite and not negative, but is {kind} at {unit} {at}")
    return vector


def check_offsets(given: Any, n_rows: int, n_scores: int) -> Floats | None:
    """Check a fixed term for each score of each row."""
    if given is None:
        return None
    offsets = np.asarray(given, np.float64)
    if n_scores == 1 and offsets.ndim < 2:
        offsets = np.full((n_rows, 1), offsets) if offsets.ndim == 0 else offsets[:, None]
    if offsets.shape != (n_rows, n_scores):
        wanted = (n_rows,) if n_scores == 1 else (n_rows, n_scores)
        raise ValueError(f"offset must have shape {wanted}, not {np.shape(given)}")
    finite = np.isfinite(offsets).all(axis=1)
    if not finite.all():
        raise ValueError(f"offset is NaN or infinity at row {finite.argmin()}")
    return plain(offsets, np.float64)


def _whole(numbers: NDArray[Any]) -> bool:
    return numbers.dtype.kind in "biu" or bool((numbers == np.floor(numbers)).all())


def balanced_weights(class_totals: Floats) -> Floats:
    """The class weights that give every class the same total."""
    share = class_totals.sum() / len(class_totals)
    return np.divide(share, class_totals, np.ones_like(class_totals), where=class_totals > 0)


def check_rows(matrix: Matrix, labels: Any, n_classes: int, **others: Any) -> Rows:
    """Check what goes with a matrix, as `check_targets` does."""
    return check_targets(matrix.n_rows, labels, n_classes, **others).beside(matrix)


def check_targets(
    n_rows: int,
    labels: Any,
    n_classes: int,
    *,
    weights: Any = None,
    class_weights: Any = None,
    impressions: Any = None,
    offsets: Any = None,
) -> Targets:
    """Check the labels of some rows, and what goes with them.

    `labels` are class numbers, or counts of clicks when `impressions` is given.
    `class_weights` is one number for each class, or "balanced".
    """
    if not 2 <= n_classes <= MAX_CLASSES:
        raise ValueError(f"there must be 2 to {MAX_CLASSES:,} classes, not {n_classes:,}")
    targets = check_vector("y", labels, n_rows)
    if weights is not None:
        weights = check_vector("sample_weight", weights, n_rows)
    if impressions is not None:
        if n_classes != 2:
            raise ValueError("impressions need two classes: clicks and the rest")
        shown = check_vector("impressions", impressions, n_rows)
        if (targets > shown).any():
            at = np.argmax(targets > shown)
            raise ValueError(f"row {at} has {targets[at]:g} clicks but {shown[at]:g} impressions")
        targets = np.divide(targets, shown, np.zeros(n_rows), where=shown > 0)
        weights = shown if weights is None else weights * shown
    elif n_rows and (targets.max() >= n_classes or not _whole(np.asarray(labels))):
        raise ValueError(f"labels must be class numbers from 0 to {n_classes - 1}")

    if weights is not None and (weights == 1).all():
        weights = None
    offsets = check_offsets(offsets, n_rows, score_count(n_classes))
    return Targets(targets, weights, offsets, n_classes).class_weighted(class_weights)


def merge_equal_rows(rows: Rows) -> Rows:
    """Merge equal rows of ones and of two classes if they repeat often enough, or return `rows`.

    A merged row has their summed weight and their share of clicks, so the loss is the same.
    """
    matrix = rows.matrix
    room = min(rows.n_rows // _LEAST_REPEATS, _MOST_DISTINCT)
    only_ones = matrix.values is None and matrix.dense is None
    if not only_ones or rows.offsets is not None or rows.n_classes > 2 or room == 0:
        return rows
    table = np.zeros(2 << room.bit_length(), np.int32)
    firsts = np.empty(room, np.int32)
    numbers = np.empty(rows.n_rows, np.int32)
    n_distinct = 0
    for block in rows.blocks():
        n_distinct = merge.number_rows(matrix, table, firsts, numbers, n_distinct, *block)
        if n_distinct < 0:
            return rows
    clicks = rows.targets if rows.weights is None else rows.targets * rows.weights
    weights = np.bincount(numbers, rows.weights).astype(np.float64)
    shares = np.zeros(n_distinct)
    np.divide(np.bincount(numbers, clicks), weights, shares, where=weights > 0)
    return Rows(shares, weights, None, 2, matrix.take(firsts[:n_distinct]))
