"""A fitted linear model, and its predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import passes
from .arrays import Floats, plain
from .matrix import Matrix
from .parallel import Blocks, on_shares
from .rows import check_offsets


@dataclass(frozen=True)
class Model:
    """A row of coefficients for each column, and an intercept for each score."""

    coef: Floats
    intercept: Floats

    def __post_init__(self) -> None:
        if self.coef.ndim != 2 or self.intercept.shape != self.coef.shape[1:]:
            shapes = f"{self.coef.shape[::-1]} and {self.intercept.shape}"
            raise ValueError(f"the coefficients and the intercept do not match: {shapes}")

    @property
    def width(self) -> int:
        return self.coef.shape[0]

    @property
    def n_scores(self) -> int:
        return self.coef.shape[1]

    @property
    def n_classes(self) -> int:
        return max(self.n_scores, 2)

    def scores(self, matrix: Matrix, offsets: Any = None, threads: int = 1) -> Floats:
        """The linear scores, a column for each."""
        return self._predict(matrix, offsets, threads, self.n_scores, np.copyto)

    def probabilities(self, matrix: Matrix, offsets: Any = None, threads: int = 1) -> Floats:
        """The probability of each class."""
        return self._predict(matrix, offsets, threads, self.n_classes, passes.probabilities)

    def log_probabilities(self, matrix: Matrix, offsets: Any = None, threads: int = 1) -> Floats:
        """The logarithms of `probabilities`, finite even where those round to 0."""
        return self._predict(matrix, offsets, threads, self.n_classes, passes.log_probabilities)

    def _predict(
        self,
        matrix: Matrix,
        offsets: Any,
        threads: int,
        n_outputs: int,
        finish: Callable[[Floats, Floats], None],
    ) -> Floats:
        if matrix.width != self.width:
            raise ValueError(f"X has {matrix.width} features, but the model has {self.width}")
        offsets = check_offsets(offsets, matrix.n_rows, self.n_scores)
        coef = plain(self.coef, np.float64)
        out = np.empty((matrix.n_rows, n_outputs))

        def run(blocks: Blocks) -> None:
            for start, stop in blocks:
                scores = np.empty((stop - start, self.n_scores))
                scores[:] = self.intercept
                if offsets is not None:
                    scores += offsets[start:stop]
                passes.add_scores(matrix, coef, scores, start)
                if not np.isfinite(scores).all():
                    row = start + np.isfinite(scores).all(axis=1).argmin()
                    raise ValueError(f"the score of row {row} overflows: its values are too large")
                finish(out[start:stop], scores)

        on_shares(run, matrix.indptr, self.n_scores, threads)
        return out
