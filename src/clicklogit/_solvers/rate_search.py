"""Choosing a stream's learning rate, by trying several side by side on its first rows."""

from dataclasses import replace

import numpy as np

from .._glm import Floats, Ints, Rows
from .learners import Learner, UpdateRule
from .order import Order
from .settings import DEFAULT_RATE

# The best rate ran from 0.02 to 1 on real tables, and half or twice the best cost a few percent.
RATES = DEFAULT_RATE * 2.0 ** np.array([0, -1, 1, -2, 2, 3, 4, 5])
# The search ends with the row that brings its non-zeros, intercepts included, to this many.
# On those tables, half as many lost 2% on one, and twice as many gained at most 0.7%.
ENTRIES = 2**19
# What is left of a window's loss after each later one, since the latest rows tell most.
_DECAY = 0.65


def _distinct(*parts: Ints) -> Ints:
    """`np.unique` of them all, which NumPy's hashing would make ten times slower."""
    ordered = np.sort(np.concatenate(parts))
    return ordered[np.diff(ordered, prepend=-1) != 0].astype(np.int64)


class RateSearch:
    """A candidate learner for each of `RATES`. The one that has lately done best predicts.

    They are compared after each window of rows, of which there are four as the rows double. They
    hold only the columns that have occurred, so a wide stream's search is as small as any.
    """

    def __init__(self, kind: type[Learner], width: int, n_scores: int, rule: UpdateRule) -> None:
        self.kind = kind
        self.width = width
        self.n_scores = n_scores
        self.seen = self.entries = 0
        # How much more each candidate has lately lost than the predictions that were made.
        self._regret = np.zeros(len(RATES))
        # The place of each column among the candidates', plus one.
        self._places = np.zeros(width, np.int32)
        self._columns = np.empty(0, np.int64)
        self._candidates = [kind(0, n_scores, rule, scaled=True) for _ in RATES]
        self.retune(rule)

    @property
    def finished(self) -> bool:
        return self.entries >= ENTRIES

    @property
    def _best(self) -> Learner:
        return self._candidates[self._regret.argmin()]

    @property
    def rate(self) -> float:
        return self._best.rule.learning_rate

    @property
    def loss(self) -> float:
        """The summed loss of each row, as the best at the time had predicted it."""
        return self._best.loss

    def retune(self, rule: UpdateRule) -> None:
        self.rule = rule
        penalty = rule.penalty
        if penalty.factors is not None:
            factors = np.zeros(self._best.width)
            factors[: len(self._columns)] = penalty.factors[self._columns]
            penalty = replace(penalty, factors=factors)
        for candidate, rate in zip(self._candidates, RATES.tolist(), strict=True):
            candidate.rule = replace(rule, penalty=penalty, learning_rate=rate)

    def learn(self, rows: Rows, order: Order, predicted: Floats | None = None) -> Order:
        """Learn from the rows in `order` until the search ends, and return the rest."""
        matrix = rows.matrix
        lengths = matrix.indptr[1:][order] - matrix.indptr[order] + matrix.n_dense + 1
        count = int(np.searchsorted(np.cumsum(lengths), ENTRIES - self.entries)) + 1
        order, rest = order[:count], order[count:]
        rows = self._renumber_columns(rows.take(order))
        best_predicted = np.empty((len(order), self.n_scores))
        self.entries += int(lengths[:count].sum())
        left = np.arange(len(order), dtype=np.int32)
        while len(left):
            window = 1 << max(self.seen.bit_length() - 3, 4)
            piece, left = np.split(left, [window - self.seen % window])
            for candidate in self._candidates:
                candidate.learn(rows, piece, best_predicted if candidate is self._best else None)
            self.seen += len(piece)
            if not self.seen % window:
                self._end_window()
        if predicted is not None:
            predicted[order] = best_predicted
        return rest

    def _end_window(self) -> None:
        loss, losses = self.loss, np.array([candidate.loss for candidate in self._candidates])
        self._regret = _DECAY * self._regret + (losses - loss)
        for candidate in self._candidates:
            candidate.loss = loss

    def _renumber_columns(self, rows: Rows) -> Rows:
        """The rows in the candidates' columns, to which new ones are added."""
        matrix, dense = rows.matrix, np.arange(rows.matrix.n_dense)
        new = _distinct(matrix.indices[self._places.take(matrix.indices) == 0])
        start, stop = len(self._columns), len(self._columns) + len(new)
        if stop > self._best.width or not np.array_equal(self._columns[: len(dense)], dense):
            self._lay_out(_distinct(self._columns, dense, new), *self.export())
        elif len(new):
            self._columns = np.append(self._columns, new)
            self._places[new] = np.arange(start, stop) + 1
            self.retune(self.rule)
        indices, width = self._places.take(matrix.indices) - 1, self._best.width
        return replace(rows, matrix=replace(matrix, indices=indices, width=width))

    def _lay_out(self, columns: Ints, features: Ints, table: Floats) -> None:
        """Make candidates with room for twice these sorted columns, and give them an `export`."""
        self._columns = columns.astype(np.int64, copy=False)
        self._places[columns] = np.arange(1, len(columns) + 1)
        room = min(2 * len(columns), self.width)
        places = np.where(features == self.width, room, np.searchsorted(columns, features))
        for number, part in enumerate(np.hsplit(table, len(RATES))):
            candidate = self.kind(room, self.n_scores, self.rule, scaled=True)
            candidate.seen, candidate.loss = self.seen, self._candidates[number].loss
            candidate.load(places, part)
            self._candidates[number] = candidate
        self.retune(self.rule)

    def export(self) -> tuple[Ints, Floats]:
        """The features in use, in order, and every candidate's numbers for them side by side."""
        order = np.argsort(self._columns)
        places = np.append(order, self._best.width)
        table = np.hstack([candidate.table(places) for candidate in self._candidates])
        used = table.any(axis=1)
        return np.append(self._columns[order], self.width)[used], table[used]

    def load(self, features: Ints, table: Floats) -> None:
        self._lay_out(_distinct(features[features < self.width]), features, table)

    @property
    def scores(self) -> Floats:
        """What a search must save beside its `export`."""
        return np.array(
            [self.entries, *self._regret, *(candidate.loss for candidate in self._candidates)]
        )

    @scores.setter
    def scores(self, saved: Floats) -> None:
        self.entries = int(saved[0])
        self._regret, losses = saved[1:].reshape(2, -1).copy()
        for candidate, loss in zip(self._candidates, losses.tolist(), strict=True):
            candidate.loss = loss

    def point(self) -> Floats:
        point = np.zeros((self.width + 1, self.n_scores))
        narrow = self._best.point()
        point[self._columns], point[-1] = narrow[: len(self._columns)], narrow[-1]
        return point

    def assign(self, point: Floats) -> None:
        """Move every candidate to `point`."""
        in_use = np.flatnonzero(point[:-1].any(axis=1))
        self._lay_out(_distinct(self._columns, in_use), *self.export())
        narrow = np.zeros((self._best.width + 1, self.n_scores))
        narrow[: len(self._columns)], narrow[-1] = point[self._columns], point[-1]
        for candidate in self._candidates:
            candidate.assign(narrow)

    def best_learner(self) -> Learner:
        """The best candidate, over all the columns."""
        best = self._best
        places = np.append(np.arange(len(self._columns)), best.width)
        rule = replace(self.rule, learning_rate=self.rate)
        learner = self.kind(self.width, self.n_scores, rule, scaled=True)
        learner.seen, learner.loss = best.seen, best.loss
        learner.load(np.append(self._columns, self.width), best.table(places))
        return learner
