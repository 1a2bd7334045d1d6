"""One column's role and readings, from its distinct cells. Its name plays no part."""

from dataclasses import dataclass, replace

import numpy as np

from .._glm import Floats
from .._io import CellError
from .._kernels.cells import Kind
from . import spellings
from .arrow import Values
from .columns import ROLES, Column
from .numeric import BUCKETS, OPEN_EDGES, Levels
from .terms import Transform
from .vocabulary import Vocabulary

_PROBE = 2_000  # distinct cells that tell numbers and times from text
_ENOUGH_ROWS = 100  # to tell anything about how values are spread
_LONG_ID, _LONGEST_ID = 1e12, 2.0**128  # whole numbers that are usually this large measure nothing


@dataclass(frozen=True)
class InferenceMode:
    """What the readings are for.

    `partial` rows are only the first of many. A `rich` recipe has every reading that may help, for
    a fit with a penalty for each, and `searched` adds those that only a search can afford. Without
    `dense`, only the role `linear` gives a value other than 1.
    """

    partial: bool = False
    rich: bool = False
    searched: bool = False
    dense: bool = True


def infer_column(
    vocabulary: Vocabulary, declared: Column | None, purpose: InferenceMode, needed: bool = False
) -> tuple[Column, list[Transform]]:
    """The column and its readings. One that is `needed` is never ignored."""
    name = vocabulary.name
    if declared is None and vocabulary.role:
        declared = Column(name, vocabulary.role)
    probe = vocabulary
    if len(vocabulary) > _PROBE:
        probe = vocabulary.take(np.linspace(0, len(vocabulary) - 1, _PROBE).astype(np.int64))
    column = declared or _guessed(probe, purpose)
    if ROLES[column.role] != ("value",):
        column = spellings.spelled(column, vocabulary)
    values = vocabulary.values(replace(column, zeros=True))
    counts = vocabulary.counts[values.kinds != Kind.MISSING]
    n_rows = int(counts.sum())
    unique = n_rows >= _ENOUGH_ROWS and len(counts) >= 0.999 * n_rows
    may_ignore = unique and not (declared or needed or purpose.partial)
    # Rare values teach little, where a number or a time has other readings.
    repeats = bool(np.count_nonzero(counts == 1) < 0.2 * n_rows)

    kinds = ROLES[column.role]
    if declared and (odd := vocabulary.odd(column)) and odd.count > max(n_rows / 2, _ENOUGH_ROWS):
        raise CellError(
            f"column {name!r} holds {odd.cell!r:.60}, and most of its cells do not suit the role "
            f"{column.role}; mend them, or give it another role",
            odd.row,
        )
    readings = [Transform(name)] if kinds == ("value",) else []
    if kinds == ("value",) and may_ignore:
        return Column(name, "ignore", reason="values do not repeat"), []
    if "linear" in kinds:
        numbers = values.numbers[values.is_number]
        whole = not values.count(Kind.FRACTION)
        if may_ignore and whole and _counts_rows(numbers):
            return Column(name, "ignore", reason="a counter"), []
        if not declared:
            spellings.refuse_thousands_points(vocabulary, values)
        levels = Levels.of(name, numbers, vocabulary.counts[values.is_number])
        unsure = purpose.partial and (n_rows < _ENOUGH_ROWS or len(levels) < 2)
        exact = repeats or len(levels) < 2 or (whole and (purpose.partial or not unique))
        exact = exact and (not declared or column.role == "open")
        readings = [Transform(name)] * exact + _numeric(column, levels, purpose, exact, unsure)
        ids = exact and whole and len(levels) and levels.quantile(0.5) >= 2**24
        column = replace(column, ids=bool(ids) and not values.count(Kind.ROUNDED))
    if "hour" in kinds:
        exact = column.role == "time" and not declared and purpose.rich and repeats
        readings += [Transform(name)] * exact + [
            Transform(name, "hour"),
            Transform(name, "weekday"),
        ]
    return _with_habits(column, probe, values), readings


def _guessed(probe: Vocabulary, purpose: InferenceMode) -> Column:
    """The role that most of the distinct cells suit."""
    name = probe.name
    category = Column(name, "category")
    plain = probe.values(category)
    n_values = len(probe) - plain.count(Kind.MISSING)
    if not n_values:
        return Column(name, "open") if purpose.partial else category
    if spellings.hexadecimal_length(probe, plain):
        return category
    values = probe.values(Column(name, "number"))
    if 2 * (values.is_number.sum() + values.count(Kind.AMBIGUOUS)) <= n_values:
        times = probe.values(Column(name, "time"))
        if 2 * (times.count(Kind.INSTANT) + times.count(Kind.AMBIGUOUS)) > n_values:
            return Column(name, "time")
        spellings.refuse_formatted(probe, values)
        return category

    numbers = plain.numbers[plain.is_number]
    if len(numbers) and (spelling := spellings.numeric_time(probe)) is not None:
        # Ids could be valid times by chance, but not many long ones, or in a log's order.
        sure = len(numbers) >= 10 and (numbers.min() >= 1e7 if spelling else is_monotonic(numbers))
        return Column(name, "time" if sure else "open", spelling)
    if (values.kinds[values.is_number] == Kind.FRACTION).any() or values.count(Kind.AMBIGUOUS):
        return Column(name, "number")
    numbers = np.abs(values.numbers[values.is_number])
    enough = not purpose.partial or (len(numbers) == 2 and probe.counts.sum() >= _ENOUGH_ROWS)
    is_flag = len(numbers) < 3 and enough and not values.count(Kind.ROUNDED)
    if is_flag or _LONG_ID <= np.median(numbers) < _LONGEST_ID:
        return category
    return Column(name, "number")


def is_monotonic(numbers: Floats) -> bool:
    """Whether distinct numbers, in the order in which they were met, nearly all rise or fall."""
    rises = int(np.count_nonzero(numbers[1:] > numbers[:-1]))
    return min(rises, len(numbers) - 1 - rises) < 0.1 * len(numbers)


def _counts_rows(numbers: Floats) -> bool:
    return len(numbers) > 1 and is_monotonic(numbers) and float(np.ptp(numbers)) < 2 * len(numbers)


def _numeric(
    column: Column, levels: Levels, purpose: InferenceMode, exact: bool, unsure: bool
) -> list[Transform]:
    """Each numeric reading that says something that the others do not."""
    if column.role == "linear":
        return [levels.linear() if len(levels) else Transform(column.name, "linear")]
    if unsure or not len(levels):
        return [Transform(column.name, "fine", OPEN_EDGES)]
    fine = not exact or len(levels) > BUCKETS["fine"]
    readings = []
    if column.role == "count":
        readings.append(levels.count_buckets())
        if not purpose.searched:
            return readings
    elif fine:
        readings.append(levels.buckets("fine"))
    if len(levels) > BUCKETS["coarse"] and (purpose.rich or not fine):
        readings.insert(0, levels.buckets("coarse"))
    if len(levels) > 2 and purpose.dense and (purpose.rich or not exact):
        readings.append(levels.linear())
    return readings


def _with_habits(column: Column, probe: Vocabulary, values: Values) -> Column:
    """Note which spellings of exact values agree in this column."""
    fractions = values.kinds == Kind.FRACTION
    numbers, words = values.numbers[fractions], values.words[fractions]
    padded = words != numbers.view(np.uint64)  # `4.10`, whose zeros were mixed into its word
    if padded.any():
        column = replace(column, zeros=len(np.unique(words)) > len(np.unique(numbers)))
    if ROLES[column.role] != ("value",):
        return column
    truths = probe.values(Column(column.name, "category", truths=True))
    is_truth = (truths.kinds == Kind.MISSING) | (
        (truths.kinds == Kind.INTEGER) & (truths.words < 2)
    )
    # The length of hexadecimal ids tells when pandas has read `623049e6` as a float.
    length = spellings.hexadecimal_length(probe, probe.values(Column(column.name, "category")))
    length *= bool((values.numbers < 10.0**length).all())
    words_only = column.role == "tokens"
    return replace(
        column, ids=not words_only, id_length=length, truths=not words_only and bool(is_truth.all())
    )
