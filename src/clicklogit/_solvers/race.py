"""Choosing a stream's learning rate, by trying several side by side on its first rows."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._glm import Floats, Ints, Rows
from .order import Order
from .settings import DEFAULT_RATE

if TYPE_CHECKING:
    from .learner import Learner, Rule

# The best rate ran from 0.02 to 1 on real tables, and half or twice the best cost a few percent.
RATES = DEFAULT_RATE * 2.0 ** np.array([0, -1, 1, -2, 2, 3, 4, 5])
# The race ends with the row that brings its non-zeros, intercepts included, to this many.
# On those tables, half as many lost 2% on one, and twice as many gained at most 0.7%.
ENTRIES = 2**19
# A lap's share of its say after each later one, since the latest rows tell most of those to come.
_MEMORY = 0.65


def _distinct(*parts: Ints) -> Ints:
    """`np.unique` of them all, which NumPy's hashing would make ten times slower."""
    ordered = np.sort(np.concatenate(parts))
    return ordered[np.diff(ordered, prepend=-1) != 0].astype(np.int64)


class Race:
    """A learner for each of `RATES`. The one that has lately predicted best speaks for all.

    The lead changes only after a lap, of which there are four as the rows double. The rivals hold
    only the columns that have occurred, so that a wide stream's race is as small as a narrow one's.
    """

    def __init__(self, kind: type["Learner"], width: int, n_scores: int, rule: "Rule") -> None:
        self.kind, self.width, self.n_scores, self.rule = kind, width, n_scores, rule
        self.seen = self.entries = 0
        self._behind = np.zeros(len(RATES))
        self._places = np.zeros(width, np.int32)  # of each column among the rivals', plus one
        self._columns = np.empty(0, np.int64)
        self._rivals = [kind(0, n_scores, rule, scaled=True) for _ in RATES]
        self.retune(rule)

    @property
    def over(self) -> bool:
        return self.entries >= ENTRIES

    @property
    def _leader(self) -> "Learner":
        return self._rivals[self._behind.argmin()]

    @property
    def rate(self) -> float:
        return self._leader.rule.learning_rate

    @property
    def loss(self) -> float:
        """The summed loss of each row, as the rival that then led had predicted it."""
        return self._leader.loss

    def retune(self, rule: "Rule") -> None:
        self.rule, penalty = rule, rule.penalty
        if penalty.factors is not None:
            factors = np.zeros(self._leader.width)
            factors[: len(self._columns)] = penalty.factors[self._columns]
            penalty = replace(penalty, factors=factors)
        for rival, rate in zip(self._rivals, RATES.tolist(), strict=True):
            rival.rule = replace(rule, penalty=penalty, learning_rate=rate)

    def learn(self, rows: Rows, order: Order, predicted: Floats | None = None) -> Order:
        """Learn from the rows in `order` until the race is over, and return the rest."""
        matrix = rows.matrix
        lengths = matrix.indptr[1:][order] - matrix.indptr[order] + matrix.n_dense + 1
        count = int(np.searchsorted(np.cumsum(lengths), ENTRIES - self.entries)) + 1
        order, rest = order[:count], order[count:]
        rows, own = self._renumbered(rows.take(order)), np.empty((len(order), self.n_scores))
        self.entries += int(lengths[:count].sum())
        left = np.arange(len(order), dtype=np.int32)
        while len(left):
            lap = 1 << max(self.seen.bit_length() - 3, 4)
            piece, left = np.split(left, [lap - self.seen % lap])
            for rival in self._rivals:
                rival.learn(rows, piece, own if rival is self._leader else None)
            self.seen += len(piece)
            if not self.seen % lap:
                self._end_lap()
        if predicted is not None:
            predicted[order] = own
        return rest

    def _end_lap(self) -> None:
        loss, losses = self.loss, np.array([rival.loss for rival in self._rivals])
        self._behind = _MEMORY * self._behind + (losses - loss)
        for rival in self._rivals:
            rival.loss = loss

    def _renumbered(self, rows: Rows) -> Rows:
        matrix, dense = rows.matrix, np.arange(rows.matrix.n_dense)
        new = _distinct(matrix.indices[self._places.take(matrix.indices) == 0])
        start, stop = len(self._columns), len(self._columns) + len(new)
        if stop > self._leader.width or not np.array_equal(self._columns[: len(dense)], dense):
            self._lay_out(_distinct(self._columns, dense, new), *self.export())
        elif len(new):
            self._columns = np.append(self._columns, new)
            self._places[new] = np.arange(start, stop) + 1
            self.retune(self.rule)
        indices, width = self._places.take(matrix.indices) - 1, self._leader.width
        return replace(rows, matrix=replace(matrix, indices=indices, width=width))

    def _lay_out(self, columns: Ints, features: Ints, table: Floats) -> None:
        """Make rivals with room for twice these sorted columns, and give them an `export`."""
        self._columns = columns.astype(np.int64, copy=False)
        self._places[columns] = np.arange(1, len(columns) + 1)
        room = min(2 * len(columns), self.width)
        places = np.where(features == self.width, room, np.searchsorted(columns, features))
        for number, part in enumerate(np.hsplit(table, len(RATES))):
            rival = self.kind(room, self.n_scores, self.rule, scaled=True)
            rival.seen, rival.loss = self.seen, self._rivals[number].loss
            rival.load(places, part)
            self._rivals[number] = rival
        self.retune(self.rule)

    def export(self) -> tuple[Ints, Floats]:
        """The features in use, in order, and every rival's numbers for them side by side."""
        order = np.argsort(self._columns)
        places = np.append(order, self._leader.width)
        table = np.hstack([rival.table(places) for rival in self._rivals])
        used = table.any(axis=1)
        return np.append(self._columns[order], self.width)[used], table[used]

    def load(self, features: Ints, table: Floats) -> None:
        self._lay_out(_distinct(features[features < self.width]), features, table)

    @property
    def standings(self) -> Floats:
        """What a race must save beside its `export`."""
        return np.array([self.entries, *self._behind, *(rival.loss for rival in self._rivals)])

    @standings.setter
    def standings(self, saved: Floats) -> None:
        self.entries, (self._behind, losses) = int(saved[0]), saved[1:].reshape(2, -1).copy()
        for rival, loss in zip(self._rivals, losses.tolist(), strict=True):
            rival.loss = loss

    def point(self) -> Floats:
        point, own = np.zeros((self.width + 1, self.n_scores)), self._leader.point()
        point[self._columns], point[-1] = own[: len(self._columns)], own[-1]
        return point

    def assign(self, point: Floats) -> None:
        """Move every rival to `point`."""
        self._lay_out(
            _distinct(self._columns, np.flatnonzero(point[:-1].any(axis=1))), *self.export()
        )
        own = np.zeros((self._leader.width + 1, self.n_scores))
        own[: len(self._columns)], own[-1] = point[self._columns], point[-1]
        for rival in self._rivals:
            rival.assign(own)

    def winner(self) -> "Learner":
        """The leader, over all the columns."""
        leader, places = self._leader, np.append(np.arange(len(self._columns)), self._leader.width)
        rule = replace(self.rule, learning_rate=self.rate)
        winner = self.kind(self.width, self.n_scores, rule, scaled=True)
        winner.seen, winner.loss = leader.seen, leader.loss
        winner.load(np.append(self._columns, self.width), leader.table(places))
        return winner
