"""Which column tells when each row happened."""

import re

import numpy as np

from .._features import (
    Column,
    InferenceMode,
    Recipe,
    Vocabulary,
    infer_column,
    is_monotonic,
    parse_times,
    spellings,
)
from .._io import CellError
from .stored_log import Drawn

_DAY = 86_400e6
# A date of the user or the item. The cells alone cannot always tell it from the row's.
_OF_A_THING = re.compile(
    r"sign.?up|signed|regist|birth|dob|join|since|install|expir|publish|launch|release|first"
    r"|(account|user|member|customer|profile|item|product|ad).?creat",
    re.IGNORECASE,
)


def named_time(vocabulary: Vocabulary, recipe: Recipe) -> Column:
    """How to read the column that the user has named as the time: as times, or plain numbers."""
    name = vocabulary.name
    column = next((each for each in recipe.used if each.name == name), None)
    if column is None or column.role != "time":
        column = infer_column(vocabulary, None, InferenceMode(), needed=True)[0]
    choices = [column] if column.role == "time" else [Column(name, "time"), Column(name, "number")]
    choices = [spellings.spelled(choice, vocabulary) for choice in choices]
    rows = [vocabulary.counts[~np.isnan(parse_times(each, vocabulary))].sum() for each in choices]
    if 2 * max(rows) < vocabulary.counts.sum() or vocabulary.role == "list":
        first = int(np.isnan(parse_times(choices[0], vocabulary)).argmax())
        raise CellError(
            f"column {name!r} holds {vocabulary.cell(first)!r:.60}, but `time=` needs times in one "
            "clear spelling, or numbers, in most rows",
            int(vocabulary.rows[first]),
        )
    return choices[int(np.argmax(rows))]


def guessed_time(recipe: Recipe, sample: Drawn, n_rows: int) -> Column | None:
    """The time with the most distinct values that nearly every row has as its own, if any."""
    found: dict[Column, int] = {}
    for column in recipe.used:
        if column.role not in ("time", "open") or _OF_A_THING.search(column.name):
            continue
        vocabulary, sure = sample.vocabularies[column.name], column.role == "time"
        column = Column(column.name, "time", column.spelling)
        times = parse_times(column, vocabulary)
        known = ~np.isnan(times)
        times = times[known]
        if vocabulary.counts[known].sum() < 0.99 * n_rows or len(times) < 2 or times.max() < _DAY:
            continue
        # Years of dates in no order are more likely ids, or something that each user has.
        scattered = not is_monotonic(times) and np.ptp(times) > 366 * _DAY
        if not scattered or (sure and not _follows_from_another(column.name, sample)):
            found[column] = len(times)
    return max(found, key=found.__getitem__, default=None)


def _follows_from_another(name: str, sample: Drawn) -> bool:
    """Whether the rows that share a value of some other column always share this one's."""
    own = sample.codes[name]
    for other, codes in sample.codes.items():
        if other != name and codes.indptr is None:
            n_values = len(np.unique(codes.codes))
            if n_values <= codes.n_rows - 100 and codes.crossed(own).size == n_values:
                return True
    return False
