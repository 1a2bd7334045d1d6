"""What each term, and each column of numbers, does to the log odds of some rows."""

from dataclasses import dataclass

import numpy as np

from .._features import Recipe, Term, parse_cells
from .._features.names import FeatureBatch
from .._glm import Floats

_SAMPLE_ROWS = 20_000
_POINTS = 60
_NUMERIC = ("count", "number", "linear", "open")


@dataclass(frozen=True)
class Curve:
    """A column's mean part of each score, less that of an average row, at rising `numbers`.

    The part is that of the column's own terms or, if it is only `crossed`, that of its crosses.
    """

    column: str
    numbers: Floats
    parts: Floats
    spread: float
    crossed: bool


class Effects:
    """Sums over all the rows for each term, and a random sample of them for each curve."""

    def __init__(self, recipe: Recipe, coef: Floats) -> None:
        self._terms, self._coef = recipe.terms, coef
        self._sums = np.zeros((len(recipe.terms), 2, coef.shape[1]))
        # Each row draws a lot. Evenly spaced rows would miss values that come in a cycle.
        self._n_rows, self._random, self._lots = 0, np.random.default_rng(0), np.empty(0)
        self._drawn: dict[str, set[Term]] = {}
        for column in recipe.used:
            if column.role in _NUMERIC:
                every = {
                    t for t in recipe.terms if any(r.column == column.name for r in t.transforms)
                }
                self._drawn[column.name] = {t for t in every if len(t.transforms) == 1} or every
        # For each sampled row, its number and then its parts.
        self._samples = {name: np.empty((0, 1 + coef.shape[1])) for name in self._drawn}

    def add(self, named: FeatureBatch) -> None:
        lots = np.append(self._lots, self._random.random(named.n_rows))
        last = min(_SAMPLE_ROWS, len(lots)) - 1
        wanted = lots <= (np.partition(lots, last)[last] if len(lots) else 0)
        kept, picked = np.split(wanted, [len(self._lots)])
        self._lots = lots[wanted]
        drawn: dict[str, Floats] = {}
        for term, sums in zip(self._terms, self._sums, strict=True):
            parts = named.score_term(term, self._coef)
            sums += parts.sum(axis=0), (parts**2).sum(axis=0)
            for name in {reading.column for reading in term.transforms}:
                if term in self._drawn.get(name, ()):
                    drawn[name] = drawn.get(name, 0) + parts[picked]
        for name, parts in drawn.items():
            recipe = named.encoder.recipe
            cells = named.cells[recipe.by_column[name][0]]
            values = parse_cells(recipe.used[recipe.names.index(name)], cells)
            numbers = np.where(values.is_number, values.numbers, np.nan)
            rows = np.column_stack([numbers[picked], parts])
            self._samples[name] = np.vstack([self._samples[name][kept], rows])
        self._n_rows += named.n_rows

    def spreads(self) -> list[float]:
        """Each term's standard deviation. Several scores add their variances."""
        means, squares = self._sums.transpose(1, 0, 2) / self._n_rows
        return np.sqrt((squares - means**2).sum(axis=1).clip(0)).tolist()

    def curves(self) -> list[Curve]:
        """From the strongest down. A point is one number, or a run of them with few rows."""
        found = []
        for name, rows in self._samples.items():
            known = rows[abs(rows[:, 0]) < 1e38]
            levels, places, counts = np.unique(known[:, 0], False, True, True)
            if len(levels) > _POINTS:
                # Half by rows and half by values, so that a very common number leaves some room.
                shares = counts / counts.sum() + 1 / len(levels)
                runs = ((shares.cumsum() - shares / 2) * _POINTS / 2).astype(np.int64)
                places = np.unique(runs, return_inverse=True)[1][places]
            if len(levels):
                means = np.array([np.bincount(places, x) for x in known.T]) / np.bincount(places)
                parts, spread = means[1:].T - rows[:, 1:].mean(0), rows[:, 1:].var(0).sum() ** 0.5
                crossed = all(len(term.transforms) > 1 for term in self._drawn[name])
                found.append(Curve(name, means[0], parts, float(spread), crossed))
        return sorted(found, key=lambda curve: -curve.spread)
