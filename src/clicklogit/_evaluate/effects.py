"""What each term, and each column of numbers, does to the log odds of some rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features import Column, FeatureBatch, Recipe, Term, parse_cells
from .._glm import Floats, Ints

_SAMPLE_ROWS = 20_000
_MAX_POINTS = 60
_MAX_NUMBER = 1e38  # about the most that a float32 holds
_NUMERIC_ROLES = ("count", "number", "linear", "open")


@dataclass(frozen=True)
class Curve:
    """What a column adds to each score at rising `numbers`, less what it adds to an average row.

    The `effects` are those of the column's own terms or, if it `is_crossed` only, of its crosses.
    """

    column: str
    numbers: Floats
    effects: Floats
    importance: float
    is_crossed: bool


class TermEffects:
    """Sums over all the rows for each term's importance, and a sample of them for the curves."""

    def __init__(self, recipe: Recipe, coef: Floats, with_curves: bool) -> None:
        self._recipe = recipe
        self._coef = coef
        self._n_rows = 0
        self._sums = np.zeros((len(recipe.terms), coef.shape[1]))
        self._squares = np.zeros_like(self._sums)
        self._reservoir = _Reservoir(_SAMPLE_ROWS)
        self._curves = {
            column.name: _CurveSample(column, recipe, coef.shape[1])
            for column in recipe.used
            if with_curves and column.role in _NUMERIC_ROLES
        }

    def add(self, batch: FeatureBatch) -> None:
        self._n_rows += batch.n_rows
        if self._curves:
            kept, drawn = self._reservoir.draw(batch.n_rows)
            for curve in self._curves.values():
                curve.replace_rows(kept, batch, drawn)
        for position, term in enumerate(self._recipe.terms):
            effects = batch.score_term(term, self._coef)
            self._sums[position] += effects.sum(axis=0)
            self._squares[position] += (effects**2).sum(axis=0)
            for name in self._curves.keys() & {transform.column for transform in term.transforms}:
                self._curves[name].add_effects(term, effects[drawn])

    def compute_importances(self) -> list[float]:
        """The standard deviation of what each term adds. Several scores add their variances."""
        variances = self._squares / self._n_rows - (self._sums / self._n_rows) ** 2
        return np.sqrt(variances.sum(axis=1).clip(0)).tolist()

    def compute_curves(self) -> list[Curve]:
        """From the most important down."""
        curves = filter(None, (sample.compute_curve() for sample in self._curves.values()))
        return sorted(curves, key=lambda curve: -curve.importance)


class _Reservoir:
    """A uniform sample of a stream's rows: those with the lowest random priorities.

    Evenly spaced rows would miss values that come in a cycle.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._random = np.random.default_rng(0)
        self._priorities = np.empty(0)

    def draw(self, n_rows: int) -> tuple[NDArray[np.bool_], Ints]:
        """Which rows of the sample stay in it, and which of some new rows join them."""
        n_before = len(self._priorities)
        priorities = np.append(self._priorities, self._random.random(n_rows))
        limit = np.inf
        if len(priorities) > self._size:
            limit = np.partition(priorities, self._size)[self._size]
        chosen = priorities < limit
        self._priorities = priorities[chosen]
        return chosen[:n_before], np.flatnonzero(chosen[n_before:])


class _CurveSample:
    """For each sampled row, its number in one column, and what the column adds to its scores."""

    def __init__(self, column: Column, recipe: Recipe, n_scores: int) -> None:
        self._column = column
        transforms = recipe.by_column[column.name]
        self._transform = transforms[0]
        terms = {term for term in recipe.terms if not set(transforms).isdisjoint(term.transforms)}
        single_terms = {term for term in terms if len(term.transforms) == 1}
        self._is_crossed = not single_terms
        self._terms = single_terms or terms
        self._numbers = np.empty(0)
        self._effects = np.empty((0, n_scores))

    def replace_rows(self, kept: NDArray[np.bool_], batch: FeatureBatch, drawn: Ints) -> None:
        """Keep some rows, and append others, which have no effects yet."""
        values = parse_cells(self._column, batch.cells[self._transform])
        numbers = np.where(values.is_number, values.numbers, np.nan)
        self._numbers = np.append(self._numbers[kept], numbers[drawn])
        self._effects = np.pad(self._effects[kept], [(0, len(drawn)), (0, 0)])

    def add_effects(self, term: Term, effects: Floats) -> None:
        """Add a term's effects on the rows that were appended last, if it is in the curve."""
        if term in self._terms:
            self._effects[len(self._effects) - len(effects) :] += effects

    def compute_curve(self) -> Curve | None:
        is_finite = abs(self._numbers) < _MAX_NUMBER
        if not is_finite.any():
            return None
        numbers, effects = self._numbers[is_finite], self._effects[is_finite]
        points = _assign_points(numbers)
        counts = np.bincount(points)
        mean_effects = np.column_stack([np.bincount(points, score) / counts for score in effects.T])
        return Curve(
            self._column.name,
            np.bincount(points, numbers) / counts,
            mean_effects - self._effects.mean(axis=0),
            float(np.sqrt(self._effects.var(axis=0).sum())),
            self._is_crossed,
        )


def _assign_points(numbers: Floats) -> Ints:
    """Each number's point on a curve. A point is one number, or a run of them with few rows."""
    distinct, points, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(distinct) <= _MAX_POINTS:
        return points
    # Half by rows and half by values, so that a very common number leaves some room.
    shares = (counts / counts.sum() + 1 / len(distinct)) / 2
    runs = ((shares.cumsum() - shares / 2) * _MAX_POINTS).astype(np.int64)
    return np.unique(runs, return_inverse=True)[1][points]
