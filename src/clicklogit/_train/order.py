"""What the rows' order means, and which rows belong together."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from .._features import Column, Recipe, Vocabulary, is_monotonic, parse_times
from .._glm import Floats, Keys, Targets, run_all
from .._io import printable
from .._kernels.terms import cross_keys
from .dataset import Dataset, Partition, RowSample, label_numbers, random_by_row
from .guards import count_changes, is_grouped
from .row_time import guess_time, is_one_day, read_as_time

# With fewer distinct numbers, their order may be chance.
_MIN_NUMBERS = 50
# A column whose values come back more often is sorted within something else, such as a day's file.
_MAX_RUNS_A_VALUE = 4
# A run of one class is no chance if its likelihood is this many factors of e below 1.
_RUN_NATS = 40
_MIN_SESSIONS = 100
# A class has copies if this share of its rows equal another, with labels that agree by this kappa.
_MIN_COPIED, _MIN_KAPPA = 0.2, 0.6
_MAX_CLASS_SHARE = 0.8  # a larger class agrees with itself anyway
_MAX_COPIES = 20  # of the average row; a table of fewer distinct rows must learn from them all
_NEAR = 0.01  # copies within this share of the log are seldom cut apart
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# The range of a field that counts up, then the least and the possible greatest of one within it.
_CALENDARS = (
    ((1900, 2100), 1, (12,)),  # year and month
    ((1, 12), 1, (28, 29, 30, 31)),  # month and day
    ((0, np.inf), 0, (23,)),  # day and hour
)
# Drift is a chi-square this many standard deviations high, over so many spans and groups of values.
_DRIFT_DEVIATIONS, _DRIFT_SPANS, _DRIFT_GROUPS, _DRIFT_CLASSES = 6, 8, 256, 8


class Meaning(Enum):
    """What the order says of the rows that the model will score."""

    TIME = auto()  # they come after the last row
    ONE_DAY = auto()  # they do, but come round to the first rows' hours again
    TIME_OR_SORT = auto()  # they may come after it, or be like any of the rows
    SHUFFLED = auto()  # nothing, since the last rows are like the first
    MISLEADING = auto()  # nothing, and a cut would part the classes, or a row from its copies
    APPENDED = auto()  # nothing, and the last rows are all of one class


@dataclass(frozen=True)
class RowOrder:
    """The rows are in order of the column `time` or, without one, as they came.

    `cause` says for a message what they are sorted by. Rows that agree in the columns `together`
    belong on one side of a random cut, and with `has_copies` those are all the features.
    """

    meaning: Meaning
    time: Column | None = None
    cause: str = ""
    together: tuple[str, ...] = ()
    has_copies: bool = False

    @property
    def sure_time(self) -> Column | None:
        return None if self.is_sorted else self.time

    @property
    def is_sorted(self) -> bool:
        """Whether the order may be that of something other than time."""
        return self.meaning in (Meaning.TIME_OR_SORT, Meaning.MISLEADING)

    @property
    def is_cut_at_random(self) -> bool:
        return self.meaning in (Meaning.MISLEADING, Meaning.APPENDED)

    def draw(self, rows: Partition | RowSample, seed: int) -> Floats:
        """A uniform number from 0 to 1 for each row, the same for rows that belong together."""
        units = hash_rows(rows, self.together) if self.together else rows.row_numbers
        return random_by_row(units, seed)


def find_order(data: Dataset, recipe: Recipe, sample: RowSample, time_name: str | None) -> RowOrder:
    """From the cells and their order, and never from a column's name."""
    changes = _count_changes_by_column(data, recipe)
    if time_name is None:
        time, is_sure = guess_time(data, recipe, sample)
    else:
        time, is_sure = read_as_time(data.vocabularies[time_name], recipe), True
    copy_distance = _measure_copy_distance(sample, recipe.names, data.n_rows)

    if time is not None and is_sure:
        # Sessions may share a time that is only a date.
        keys = _find_sort_keys(data, recipe, changes)
        sessions = [name for name in keys if changes[name] >= _MIN_SESSIONS]
        meaning = Meaning.ONE_DAY if is_one_day(time, sample) else Meaning.TIME
        order = RowOrder(meaning, time, together=tuple(sessions[-1:]))
    elif copy_distance is not None and copy_distance > _NEAR:
        order = RowOrder(Meaning.MISLEADING, cause="copies of a row are far apart")
    else:
        order = _read_file_order(data, recipe, sample, changes)
    if time is not None and not is_sure and order.meaning is not Meaning.TIME:
        order = RowOrder(Meaning.TIME_OR_SORT, time)
    if copy_distance is None:
        return order
    return replace(order, together=order.together or recipe.names, has_copies=True)


def _read_file_order(
    data: Dataset, recipe: Recipe, sample: RowSample, changes: dict[str, int]
) -> RowOrder:
    label_changes = data.total(lambda part: count_changes(label_numbers(part.targets)))
    targets = sample.targets
    rates = targets.targets
    weights = np.ones_like(rates) if targets.weights is None else targets.weights
    if is_grouped(label_changes, data.class_rows) or any(map(_is_sorted, (rates, weights * rates))):
        return RowOrder(Meaning.MISLEADING, cause="the rows are sorted or grouped by the label")
    keys = _find_sort_keys(data, recipe, changes)
    if not keys and _ends_in_one_class(targets):
        return RowOrder(Meaning.APPENDED, cause="the last rows are all of one class")
    vocabularies = [data.vocabularies[name] for name in changes]
    in_runs = [v for v in vocabularies if is_grouped(changes[v.name], v.counts)]
    for name in keys:
        if _is_calendar(data.vocabularies[name], in_runs):
            return RowOrder(Meaning.TIME, cause=printable(name))
    if keys or _is_sorted(weights):
        return RowOrder(Meaning.TIME_OR_SORT, cause=printable(keys[0]) if keys else "their weight")
    return RowOrder(Meaning.TIME if _has_drift(sample, recipe.names) else Meaning.SHUFFLED)


def _is_sorted(numbers: Floats) -> bool:
    distinct = numbers[1:][~np.isclose(numbers[1:], numbers[:-1], atol=0)]
    return len(distinct) >= 10 and is_monotonic(distinct)


def _ends_in_one_class(targets: Targets) -> bool:
    labels = label_numbers(targets)
    is_like_last = labels == labels[-1]
    length = int(is_like_last[::-1].argmin())
    return bool(-length * np.log(is_like_last.mean()) > _RUN_NATS)


def _count_changes_by_column(data: Dataset, recipe: Recipe) -> dict[str, int]:
    """How often each column's value changes from one row to the next."""
    names = [column.name for column in recipe.used if not column.is_list]
    threads = data.partitions.threads

    def count(part: Partition) -> list[int]:
        return run_all(count_changes, [part.codes[name].codes for name in names], threads)

    def list_ends(part: Partition) -> Keys:
        """The first and the last cell of each column."""
        ends = [0, -1] if part.n_rows else []
        cells = [part.vocabularies[n].identities[part.codes[n].codes[ends]] for n in names]
        return np.array(cells, np.uint64).reshape(len(names), len(ends))

    ends = np.hstack(data.partitions.gather(list_ends))
    between = np.count_nonzero(ends[:, 1:-1:2] != ends[:, 2::2], axis=1)
    totals = np.sum(data.partitions.gather(count), axis=0) + between
    return dict(zip(names, totals.tolist(), strict=True))


def _find_sort_keys(data: Dataset, recipe: Recipe, changes: dict[str, int]) -> list[str]:
    """The columns that the rows are sorted or grouped by, from the one that changes least."""
    keys = []
    for column in recipe.used:
        vocabulary, n_changes = data.vocabularies[column.name], changes.get(column.name)
        if n_changes is None or n_changes > _MAX_RUNS_A_VALUE * len(vocabulary):
            continue
        is_key = is_grouped(n_changes, vocabulary.counts)
        # Values that hardly repeat are always in runs of one, so their order must tell.
        if not is_key and n_changes <= 1.1 * len(vocabulary) and column.role != "category":
            numbers = parse_times(column, vocabulary)
            numbers = numbers[~np.isnan(numbers)]
            is_key = len(numbers) >= _MIN_NUMBERS and is_monotonic(numbers)
        if is_key:
            keys.append(column.name)
    return sorted(keys, key=changes.__getitem__)


def _is_calendar(key: Vocabulary, in_runs: list[Vocabulary]) -> bool:
    """Whether a key's values are months' names in turn, or count up as a date's fields do."""
    if len(key) <= len(_MONTHS):
        names = [str(key.cell(k)).strip().lower()[:3] for k in range(len(key))]
        if len(names) > 2 and set(names) <= set(_MONTHS):
            return bool(np.median(np.diff([_MONTHS.index(name) for name in names]) % 12) == 1)
    numbers = parse_times(Column(key.name, "number"), key)
    if np.median(np.diff(numbers)) != 1:
        return False
    for field in in_runs:
        if field is not key and len(field) <= 31:
            values = parse_times(Column(field.name, "number"), field)
            for (low, high), least, greatest in _CALENDARS:
                is_outer = low <= numbers.min() and numbers.max() <= high
                if is_outer and values.min() == least and values.max() in greatest:
                    return True
    return False


def _has_drift(sample: RowSample, names: tuple[str, ...]) -> bool:
    """Whether the labels, alone or beside some column's values, differ along the rows."""
    outcomes = classify_outcomes(sample.targets) % _DRIFT_CLASSES
    n_rows = len(outcomes)
    cells = outcomes * _DRIFT_SPANS + np.arange(n_rows) * _DRIFT_SPANS // n_rows
    for columns in [(), *((name,) for name in names)]:
        groups = (hash_rows(sample, columns) % np.uint64(_DRIFT_GROUPS)).astype(np.intp)
        table = np.bincount(groups * (_DRIFT_CLASSES * _DRIFT_SPANS) + cells)
        table = np.pad(table, (0, -len(table) % _DRIFT_SPANS)).reshape(-1, _DRIFT_SPANS)
        table = table[table.any(axis=1)]
        expected = table.mean(axis=1, keepdims=True)
        freedom = len(table) * (_DRIFT_SPANS - 1)
        chi_square = ((table - expected) ** 2 / expected).sum()
        if chi_square > freedom + _DRIFT_DEVIATIONS * np.sqrt(2 * freedom):
            return True
    return False


def classify_outcomes(targets: Targets) -> NDArray[np.intp]:
    """Each row's class or, of a report, whether its rate is above the average."""
    if targets.n_classes > 2:
        return targets.targets.astype(np.intp)
    return (targets.targets > targets.targets.mean()).astype(np.intp)


def _measure_copy_distance(sample: RowSample, names: tuple[str, ...], n_rows: int) -> float | None:
    """If many rows are copies of others, the usual share of the log that lies between two.

    Rows also agree by chance, above all in a narrow table, and those come again. But a copy
    always has its original's label, and another row does so little more than by chance.
    """
    outcomes = classify_outcomes(sample.targets)
    _, patterns = np.unique(hash_rows(sample, names), return_inverse=True)
    if not names or _MAX_COPIES * (patterns.max(initial=0) + 1) < len(patterns):
        return None
    sizes = np.bincount(outcomes)
    shares = sizes / len(outcomes)
    n_equal = np.bincount(patterns)[patterns] - 1
    repeated = np.flatnonzero(n_equal)
    _, labelled, n_alike = np.unique(
        patterns * len(sizes) + outcomes, return_inverse=True, return_counts=True
    )
    n_repeated = np.bincount(outcomes[repeated], minlength=len(sizes))
    agreement = (n_alike[labelled[repeated]] - 1) / n_equal[repeated]
    n_agreeing = np.bincount(outcomes[repeated], agreement, len(sizes))
    # A sample has only its share of a row's copies.
    is_copied = n_repeated >= np.maximum(_MIN_COPIED * sizes * len(outcomes) / n_rows, 10)
    is_copied &= n_agreeing > n_repeated * (shares + _MIN_KAPPA * (1 - shares))
    is_copied &= shares < _MAX_CLASS_SHARE
    if not is_copied.any():
        return None
    repeated = repeated[is_copied[outcomes[repeated]]]
    repeated = repeated[patterns[repeated].argsort(kind="stable")]
    gaps = np.diff(sample.row_numbers[repeated])[np.diff(patterns[repeated]) == 0]
    return float(np.median(gaps)) / n_rows


def hash_rows(rows: Partition | RowSample, names: tuple[str, ...]) -> Keys:
    """A key for each row's cells in these columns, the same in every partition."""
    keys = np.ones(rows.targets.n_rows, np.uint64)
    for name in names:
        codes = rows.codes[name]
        cells = rows.vocabularies[name].identities[codes.codes]
        if codes.indptr is not None:
            cells = np.diff(np.append(np.uint64(0), cells.cumsum())[codes.indptr])
        cross_keys(keys, cells | np.uint64(1))  # a key of 0 would erase the others
    return keys
