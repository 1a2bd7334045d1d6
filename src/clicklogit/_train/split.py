"""The rows' order, and which of them are held out: one rule, for one machine and for a cluster."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features import (
    Column,
    FitMode,
    Recipe,
    Vocabulary,
    infer_column,
    infer_format,
    is_monotonic,
    parse_times,
)
from .._glm import Floats, run_all
from .._io import CellError, printable
from .dataset import Dataset, Partition, RowSample, label_numbers, random_by_row
from .guards import count_changes, is_grouped
from .matrix import Mask, pick_rows

# With fewer, any choice would be chance.
MIN_ROWS = 50
_FOLDS = 5
_DAY = 86_400e6
# A date of the user or the item. The cells alone cannot always tell it from the row's.
_OF_A_THING = re.compile(
    r"sign.?up|signed|regist|birth|dob|join|since|install|expir|publish|launch|release|first"
    r"|(account|user|member|customer|profile|item|product|ad).?creat",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Split:
    """`is_held_out` marks a partition's held-out rows. Unless `is_random`, they are the latest.

    That is by the column `time`, or without one by their place in the log.
    """

    rule: str
    is_held_out: Callable[[Partition], Mask]
    is_random: bool = False
    time: Column | None = None


def find_time(data: Dataset, recipe: Recipe, sample: RowSample, name: str | None) -> Column | None:
    """How to read the rows' time: from the column of that name, or else from the likeliest."""
    if name is not None:
        return _read_as_time(data.vocabularies[name], recipe)
    n_times: dict[Column, int] = {}
    for column in recipe.columns:
        if column.role not in ("time", "open") or _OF_A_THING.search(column.name):
            continue
        if (vocabulary := data.vocabularies.get(column.name)) is None:
            continue
        as_time = Column(column.name, "time", column.format)
        times = parse_times(as_time, vocabulary)
        is_known = ~np.isnan(times)
        times, n_known = times[is_known], vocabulary.counts[is_known].sum()
        if n_known < 0.99 * data.n_rows or len(times) < 2 or times.max() < _DAY:
            continue
        # Years of dates in no order are more likely ids, or something that each user has.
        is_scattered = not is_monotonic(times) and np.ptp(times) > 366 * _DAY
        if is_scattered and (column.role != "time" or _follows_from_another(column.name, sample)):
            continue
        n_times[as_time] = len(times)
    return max(n_times, key=n_times.__getitem__, default=None)


def _read_as_time(vocabulary: Vocabulary, recipe: Recipe) -> Column:
    """The column as times, or as plain numbers."""
    name = vocabulary.name
    column = next((column for column in recipe.used if column.name == name), None)
    if column is None or column.role != "time":
        column = infer_column(vocabulary, None, FitMode.BATCH, needed=True)[0]
    choices = [column] if column.role == "time" else [Column(name, "time"), Column(name, "number")]
    choices = [infer_format(choice, vocabulary) for choice in choices]
    n_read = [vocabulary.counts[~np.isnan(parse_times(c, vocabulary))].sum() for c in choices]
    if 2 * max(n_read) < vocabulary.counts.sum() or vocabulary.role == "list":
        first = int(np.isnan(parse_times(choices[0], vocabulary)).argmax())
        raise CellError(
            f"column {name!r} holds {vocabulary.cell(first)!r:.60}, but `time=` needs times in one "
            "clear format, or numbers, in most rows",
            int(vocabulary.rows[first]),
        )
    return choices[int(np.argmax(n_read))]


def _follows_from_another(name: str, sample: RowSample) -> bool:
    """Whether the rows that share a value of some other column always share this one's."""
    for other, codes in sample.codes.items():
        if other != name and codes.indptr is None:
            n_values = len(np.unique(codes.codes))
            if (
                n_values <= codes.n_rows - 100
                and codes.crossed(sample.codes[name]).size == n_values
            ):
                return True
    return False


def choose_split(data: Dataset, recipe: Recipe, time: Column | None, seed: int) -> Split | None:
    """The first rule that leaves two classes on each side, or None if the rows are too few."""
    if data.n_rows < MIN_ROWS:
        return None
    for split in _list_splits(data, recipe, time, seed):
        totals = data.total(partial(_total_classes_by_side, split.is_held_out))
        if (np.count_nonzero(totals, axis=1) >= 2).all():
            return split
    return None


def _list_splits(data: Dataset, recipe: Recipe, time: Column | None, seed: int) -> Iterator[Split]:
    reason = "one side of a cut would have one class"
    if time is not None:
        yield _split_by_time(data, time, seed)
    elif (column := find_sort_column(data, recipe)) is None:
        first = data.n_rows - data.n_rows // _FOLDS
        yield Split("the last fifth", lambda part: part.row_numbers >= first)
    else:
        reason = f"the rows are sorted or grouped by {column}"
    for attempt in range(10):
        mask = partial(_draw_one_in_five, seed + attempt + 1)
        yield Split(f"a random fifth, since {reason}", mask, is_random=True)


def _total_classes_by_side(is_held_out: Callable[[Partition], Mask], part: Partition) -> Floats:
    mask = is_held_out(part)
    return np.array([part.targets.take(pick_rows(side)).class_totals for side in (mask, ~mask)])


def _draw_one_in_five(seed: int, part: Partition) -> Mask:
    """One of each five consecutive rows, so that every part of a sorted file has its share."""
    group, position = np.divmod(part.row_numbers, _FOLDS)
    return position == (_FOLDS * random_by_row(group, seed)).astype(np.int64)


def _split_by_time(data: Dataset, time: Column, seed: int) -> Split:
    """Rows of one moment, such as a day's, stay together unless that is far from a fifth."""
    vocabulary = data.vocabularies[time.name]
    times = parse_times(time, vocabulary)
    is_known = ~np.isnan(times)
    levels, positions = np.unique(times[is_known], return_inverse=True)
    # The share of the rows at each level or later.
    shares = np.bincount(positions, vocabulary.counts[is_known])[::-1].cumsum()[::-1] / data.n_rows
    cut, tied_share = int(np.abs(shares - 1 / _FOLDS).argmin()), 1.0
    if not 0.1 <= shares[cut] <= 0.5:
        cut = max(int(np.count_nonzero(shares >= 1 / _FOLDS)) - 1, 0)
        later = shares[cut + 1 : cut + 2].sum()
        tied_share = (1 / _FOLDS - later) / (shares[cut] - later)
    first = levels[cut]

    def is_held_out(part: Partition) -> Mask:
        by_cell = parse_times(time, part.vocabularies[time.name])
        codes = part.codes[time.name].codes
        if tied_share >= 1:
            return (by_cell >= first)[codes]
        is_drawn = random_by_row(part.row_numbers, seed + 1) < tied_share
        return (by_cell > first)[codes] | ((by_cell == first)[codes] & is_drawn)

    return Split(f"the latest fifth by {printable(time.name)}", is_held_out, time=time)


def find_sort_column(data: Dataset, recipe: Recipe) -> str | None:
    """What the rows are sorted or grouped by, as a message names it, if anything."""
    columns = [column for column in recipe.used if not column.is_list]
    names, threads = [column.name for column in columns], data.partitions.threads

    def count(part: Partition) -> NDArray[Any]:
        codes = [label_numbers(part.targets), *(part.codes[name].codes for name in names)]
        return np.array(run_all(count_changes, codes, threads))

    label_changes, *column_changes = data.total(count)
    if is_grouped(label_changes, data.class_rows):
        return "the label"
    for column, n_changes in zip(columns, column_changes, strict=True):
        vocabulary = data.vocabularies[column.name]
        if is_grouped(n_changes, vocabulary.counts):
            return printable(column.name)
        # Values that hardly repeat are always in runs of one, so their order must tell.
        if MIN_ROWS <= n_changes <= 1.1 * len(vocabulary) and column.role != "category":
            numbers = parse_times(column, vocabulary)
            numbers = numbers[~np.isnan(numbers)]
            if len(numbers) >= MIN_ROWS and is_monotonic(numbers):
                return printable(column.name)
    return None
