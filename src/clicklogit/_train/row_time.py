"""Which column tells when each row happened, judged by its cells, and how old each row is."""

from collections.abc import Callable

import numpy as np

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
from .._glm import Floats
from .._io import CellError
from .._model import HalfLife
from .dataset import Dataset, Partition, RowSample

_SECOND, _DAY = 1e6, 86_400e6
# With fewer values a time is more likely that of an export than of a row.
_MIN_MOMENTS = 5
# So many rows must share their value with another, to show how two columns are related.
_MIN_REPEATS = 100
# The rows' ranks in time are interpolated between at most so many moments.
_MAX_MOMENTS = 100_000
_MAX_HALVINGS = 30  # so that no class is left without weight

# Each row's time, in seconds or as a count of the rows up to it.
Clock = Callable[[Partition | RowSample], Floats]


def guess_time(data: Dataset, recipe: Recipe, sample: RowSample) -> tuple[Column | None, bool]:
    """The likeliest time of the rows, and whether it is sure to be no date of a user or an item.

    Such a date is in no order, and either spans years or follows from another column.
    """
    best, best_rank = None, (False, False, False, False, -np.inf)
    for column in recipe.columns:
        if column.role not in ("time", "open") or column.name not in data.vocabularies:
            continue
        vocabulary = data.vocabularies[column.name]
        as_time = Column(column.name, "time", column.format, zone_names=column.zone_names)
        times = parse_times(as_time, vocabulary)
        is_known = ~np.isnan(times)
        times, n_known = times[is_known], vocabulary.counts[is_known].sum()
        if n_known < 0.99 * data.n_rows or len(times) < 2 or times.max() < _DAY:
            continue
        span, is_in_order = float(np.ptp(times)), is_monotonic(times)
        is_scattered = not is_in_order and span > 366 * _DAY
        follows = _follows_from_another(column.name, sample)
        if is_scattered and (follows or column.role != "time"):
            continue
        if follows and not is_in_order:
            follows = not _has_short_lived_values(as_time, recipe, sample)
        is_sure = is_in_order or not (is_scattered or follows)
        # The log's own window is the shortest: users and items are older, or outlive it.
        rank = is_sure, len(times) >= _MIN_MOMENTS, not follows, is_in_order, -span
        if rank > best_rank:
            best, best_rank = as_time, rank
    return best, best_rank[0]


def _follows_from_another(name: str, sample: RowSample) -> bool:
    """Whether the rows that share a value of some other column always share this one's."""
    for other, codes in sample.codes.items():
        if other != name and codes.indptr is None:
            n_values = np.count_nonzero(np.bincount(codes.codes))
            repeats = n_values <= codes.n_rows - _MIN_REPEATS
            if repeats and codes.crossed(sample.codes[name]).size == n_values:
                return True
    return False


def _has_short_lived_values(time: Column, recipe: Recipe, sample: RowSample) -> bool:
    """Whether some category's values come and go with this time, as a feed's items do.

    That tells the time of a request, which has several rows, from the date of a user.
    """
    times, moments = read_times(time, sample), sample.codes[time.name]
    ranks, n_moments = np.sort(times).searchsorted(times), len(np.unique(times))
    for column in recipe.columns:
        cells = sample.codes.get(column.name)
        if cells is None or column.role != "category":
            continue
        _, values, counts = np.unique(cells.codes, return_inverse=True, return_counts=True)
        if cells.crossed(moments).size >= max(n_moments, len(counts)) + _MIN_REPEATS:
            deviations = ranks - (np.bincount(values, ranks) / counts)[values]
            if deviations @ deviations / (len(ranks) - len(counts)) < ranks.var() / 4:
                return True
    return False


def read_as_time(vocabulary: Vocabulary, recipe: Recipe) -> Column:
    """How to read the column that the user has named: as times, or as plain numbers."""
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


def count_moments(data: Dataset, time: Column) -> tuple[Floats, Floats]:
    """The distinct times, rising, and the number of rows at each."""
    vocabulary = data.vocabularies[time.name]
    times = parse_times(time, vocabulary)
    is_known = ~np.isnan(times)
    moments, positions = np.unique(times[is_known], return_inverse=True)
    return moments, np.bincount(positions, vocabulary.counts[is_known]).astype(np.float64)


def read_times(time: Column, rows: Partition | RowSample) -> Floats:
    """Each row's time. A row without one counts as the oldest."""
    by_cell = parse_times(time, rows.vocabularies[time.name])
    return np.where(np.isnan(by_cell), -np.inf, by_cell)[rows.codes[time.name].codes]


def is_one_day(time: Column, rows: RowSample) -> bool:
    """Whether the rows go round the clock once, so that drift looks like an hour's effect."""
    moments = np.unique(read_times(time, rows))
    moments = moments[moments > -np.inf]
    if time.role != "time" or len(moments) < _MIN_MOMENTS:
        return False
    return bool(0.8 * _DAY < moments[-1] - moments[0] < 1.7 * _DAY)


def make_clock(data: Dataset, time: Column | None, in_seconds: bool) -> Clock:
    if in_seconds and (time is None or time.role != "time"):
        raise ValueError(
            "`half_life=` is a length of time, but no column is known to hold the rows' dates or "
            "times; name one with `time=`, or give the half-life as a number of rows"
        )
    if time is None:
        return lambda rows: rows.row_numbers.astype(np.float64)
    moments, counts = count_moments(data, time)
    ranks = counts.cumsum()
    if not in_seconds:
        kept = np.linspace(0, len(moments) - 1, min(len(moments), _MAX_MOMENTS)).round().astype(int)
        moments, ranks = moments[kept], ranks[kept]
        return lambda rows: np.interp(read_times(time, rows), moments, ranks)
    # A stray date far in the future must not make every other row old.
    early, late = moments[ranks.searchsorted(np.array([0.01, 0.99]) * ranks[-1])]
    oldest, latest = moments[0], moments[moments <= late + (late - early)][-1]
    return lambda rows: read_times(time, rows).clip(oldest, latest) / _SECOND


def make_fading_clock(
    data: Dataset, time: Column | None, half_life: HalfLife | None
) -> Clock | None:
    """Each row's time in half-lives, or None if no row fades."""
    if half_life is None or half_life.length == np.inf:
        return None
    clock, length = make_clock(data, time, half_life.in_seconds), half_life.length
    return lambda rows: clock(rows) / length


def compute_fading(now: float, times: Floats) -> Floats:
    """The weights of rows, from times in half-lives."""
    return np.exp2(np.maximum(times - now, -_MAX_HALVINGS))
