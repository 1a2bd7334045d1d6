"""Which rows are held out: one rule, for one machine and for a cluster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._features import Column, Recipe, is_monotonic, parse_times
from .._glm import Floats, RowPick, run_all
from .._io import printable
from .label_order import changes, is_grouped, label_numbers
from .store import Store
from .stored_log import StoredLog, uniform

Mask = NDArray[np.bool_]

# With fewer, any choice would be chance.
FEWEST_ROWS = 50
_FOLDS = 5


@dataclass(frozen=True)
class Split:
    """`held` marks a store's held-out rows. Unless `is_random`, they come after the others.

    That is by the column `time`, or without one by their place in the log.
    """

    rule: str
    held: Callable[[Store], Mask]
    is_random: bool = False
    time: Column | None = None


def choose_split(
    log: StoredLog, recipe: Recipe | None, time: Column | None, seed: int
) -> Split | None:
    """The first rule that leaves two classes on each side, or None if the rows are too few."""
    for split in _rules(log, recipe, time, seed) if log.n_rows >= FEWEST_ROWS else ():
        sides = log.total(partial(_class_totals, split.held))
        if (np.count_nonzero(sides, axis=1) >= 2).all():
            return split
    return None


def _rules(
    log: StoredLog, recipe: Recipe | None, time: Column | None, seed: int
) -> Iterator[Split]:
    why = "one side of a cut would have one class"
    if time is not None:
        yield _latest(log, time, seed)
    elif (column := _sorted_by(log, recipe)) is None:
        first = log.n_rows - log.n_rows // _FOLDS
        yield Split("the last fifth", partial(_from_row, first))
    else:
        why = f"the rows are sorted or grouped by {column}"
    for attempt in range(10):
        yield Split(f"a random fifth, since {why}", partial(_one_in_five, seed + attempt + 1), True)


def _class_totals(held: Callable[[Store], Mask], store: Store) -> Floats:
    mask = held(store)
    return np.array(
        [store.targets.take(side_of(mask, side)).class_totals for side in (True, False)]
    )


def side_of(held: Mask, side: bool) -> RowPick:
    """The held-out rows or the others. Consecutive ones are a slice, which copies nothing."""
    own = held if side else ~held
    first = int(own.argmax()) if len(own) else 0
    stop = first + int(np.count_nonzero(own))
    return slice(first, stop) if own[first:stop].all() else np.flatnonzero(own)


def _from_row(first: int, store: Store) -> Mask:
    held = np.zeros(store.n_rows, bool)
    held[max(first - store.first, 0) :] = True
    return held


def _one_in_five(seed: int, store: Store) -> Mask:
    """One of each five consecutive rows, so that every part of a sorted file has its share."""
    group, place = np.divmod(store.first + np.arange(store.n_rows), _FOLDS)
    return place == (_FOLDS * uniform(group, seed)).astype(np.int64)


def _latest(log: StoredLog, time: Column, seed: int) -> Split:
    """Rows of one moment, such as a day's, stay together unless that is far from a fifth."""
    vocabulary = log.vocabularies[time.name]
    times = parse_times(time, vocabulary)
    known = ~np.isnan(times)
    levels, places = np.unique(times[known], return_inverse=True)
    shares = np.bincount(places, vocabulary.counts[known])[::-1].cumsum()[::-1] / log.n_rows
    cut, tied = int(np.abs(shares - 1 / _FOLDS).argmin()), 1.0
    if not 0.1 <= shares[cut] <= 0.5:
        cut = max(int(np.count_nonzero(shares >= 1 / _FOLDS)) - 1, 0)
        later = shares[cut + 1 : cut + 2].sum()
        tied = (1 / _FOLDS - later) / (shares[cut] - later)
    first = levels[cut]

    def held(store: Store) -> Mask:
        own = parse_times(time, store.facts.vocabularies[time.name])
        codes = store.codes[time.name].codes
        if tied >= 1:
            return (own >= first)[codes]
        drawn = uniform(store.first + np.arange(store.n_rows), seed + 1) < tied
        return (own > first)[codes] | ((own == first)[codes] & drawn)

    return Split(f"the latest fifth by {printable(time.name)}", held, time=time)


def _sorted_by(log: StoredLog, recipe: Recipe | None) -> str | None:
    used = recipe.used if recipe else ()
    columns = [column for column in used if not column.is_list]
    names = [column.name for column in columns]

    def count(store: Store) -> NDArray[np.int64]:
        every = [label_numbers(store.targets), *(store.codes[name].codes for name in names)]
        return np.array(run_all(changes, every, threads))

    threads = log.parts.threads
    of_label, *of_columns = log.total(count)
    if is_grouped(of_label, log.class_rows):
        return "the label"
    for column, n_changes in zip(columns, of_columns, strict=True):
        vocabulary = log.vocabularies[column.name]
        if is_grouped(n_changes, vocabulary.counts):
            return printable(column.name)
        # Values that hardly repeat are always in runs of one, so their order must tell.
        if FEWEST_ROWS <= n_changes <= 1.1 * len(vocabulary) and column.role != "category":
            numbers = parse_times(column, vocabulary)
            if (~np.isnan(numbers)).sum() >= FEWEST_ROWS and is_monotonic(
                numbers[~np.isnan(numbers)]
            ):
                return printable(column.name)
    return None
