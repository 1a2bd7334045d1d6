"""A recipe from the columns' distinct cells and the user's options. Names play no part."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from itertools import combinations

import numpy as np

from .._glm import Floats, run_all
from .._io import CellError
from .._kernels.cells import Kind
from . import formats
from .buckets import N_BUCKETS, OPEN_EDGES, Histogram
from .cells import Values
from .recipe import Recipe, replace_transforms
from .schema import (
    ALL_PAIRS,
    HASH_VERSION,
    MAX_EDGES,
    Column,
    FeatureOptions,
    Term,
    Transform,
    check_cross_count,
)
from .vocabulary import Vocabulary

_PROBE_SIZE = 2_000  # distinct cells that tell numbers and times from text
_ENOUGH_ROWS = 100  # to tell anything about how values are spread
_LONG_IDS = (1e12, 2.0**128)  # whole numbers that are usually this large measure nothing
_SHORT_DURATION = 4 * 3600  # clocks that usually show less measure a length of time
# One weight that all the rows share needs far less penalty than one of many.
_LINEAR_PENALTY = 0.05
# The transform by which a column joins a cross that the user names: its finest, or its coarsest.
_FINEST = ("value", "fine", "coarse")
_COARSEST = ("coarse", "value", "fine")
_MIN_BITS, _MAX_BITS = 20, 24
_COLUMNS_PER_FEATURE = 256  # so that about one feature in 256 shares its column

Inferred = tuple[Column, list[Transform]]


class FitMode(Enum):
    """What a recipe is for."""

    SEARCH = auto()  # a batch fit whose search drops the terms that do not help
    BATCH = auto()
    STREAM = auto()
    ENCODER = auto()  # a matrix of ones, for any estimator
    ENCODER_SAMPLE = auto()  # the same, from the first rows of a larger table

    @property
    def sees_all_rows(self) -> bool:
        return self not in (FitMode.STREAM, FitMode.ENCODER_SAMPLE)

    @property
    def has_term_penalties(self) -> bool:
        """If so, a column gets every transform that may help."""
        return self in (FitMode.SEARCH, FitMode.BATCH)

    @property
    def is_one_hot(self) -> bool:
        return self in (FitMode.ENCODER, FitMode.ENCODER_SAMPLE)


def infer_recipe(
    vocabularies: Mapping[str, Vocabulary],
    declared: Mapping[str, Column | None],
    options: FeatureOptions,
    mode: FitMode,
    threads: int = 1,
) -> Recipe:
    """A term for each transform of the `declared` columns, and the crosses that were asked for."""
    crosses = options.named_crosses(list(declared))
    crossed = {name for cross in crosses for name in cross}

    def infer(name: str) -> Inferred:
        column = declared[name]
        if column and column.role == "ignore":
            return column, []
        return infer_column(vocabularies[name], column, mode, needed=name in crossed)

    inferred = dict(zip(declared, run_all(infer, declared, threads), strict=True))
    columns = tuple(column for column, _ in inferred.values())
    terms = [term for _, transforms in inferred.values() for term in make_terms(transforms, mode)]
    if not terms:
        raise ValueError(f"no column is left to make features from\n{Recipe(columns, ())}".strip())
    terms += _make_crosses(inferred, crosses, ALL_PAIRS in options.crosses, mode)
    return estimate_sizes(Recipe(columns, tuple(terms), options.bits), vocabularies)


def make_terms(transforms: list[Transform], mode: FitMode) -> list[Term]:
    """A column's one-hot transforms share the prior variance that a category has alone."""
    if not mode.has_term_penalties:
        return [Term((transform,)) for transform in transforms]
    n_one_hot = float(sum(not transform.is_linear for transform in transforms))
    return [Term((t,), _LINEAR_PENALTY if t.is_linear else n_one_hot) for t in transforms]


def _make_crosses(
    inferred: Mapping[str, Inferred], named: list[tuple[str, ...]], all_pairs: bool, mode: FitMode
) -> list[Term]:
    def pick_transform(name: str, preference: tuple[str, ...]) -> Transform | None:
        column, transforms = inferred[name]
        by_kind = {transform.kind: transform for transform in transforms}
        kinds = ("hour",) if column.role == "time" else preference
        return next((by_kind[kind] for kind in kinds if kind in by_kind), None)

    wanted: list[tuple[tuple[str, ...], tuple[str, ...]]] = []
    if all_pairs:
        names = [name for name in inferred if pick_transform(name, _FINEST)]
        check_cross_count(math.comb(len(names), 2))
        wanted += [(pair, _FINEST) for pair in combinations(names, 2)]
    preferences = (_FINEST, _COARSEST) if mode.has_term_penalties else (_FINEST,)
    wanted += [(cross, preference) for cross in named for preference in preferences]

    terms = {}
    for cross, preference in wanted:
        members = []
        for name in cross:
            transform = pick_transform(name, preference)
            if transform is None:
                kind = "ignored" if inferred[name][0].role == "ignore" else "linear"
                raise ValueError(f"the cross {list(cross)} uses the {kind} column {name!r}")
            members.append(transform)
        terms[frozenset(members)] = Term(tuple(members))
    return list(terms.values())


def estimate_sizes(recipe: Recipe, vocabularies: Mapping[str, Vocabulary]) -> Recipe:
    """The recipe with about how many features each term has in these rows."""
    n_rows = max((vocabulary.n_rows for vocabulary in vocabularies.values()), default=0)

    def estimate_size(term: Term) -> int:
        sizes = [
            len(vocabularies[t.column]) if t.kind == "value" and not t.edges else t.n_levels
            for t in term.transforms
        ]
        return min(math.prod(sizes), n_rows)

    terms = tuple(replace(term, size=estimate_size(term)) for term in recipe.terms)
    return replace(recipe, terms=terms)


def enough_bits(recipe: Recipe) -> int:
    """The width at which terms of these sizes seldom collide."""
    bits = (_COLUMNS_PER_FEATURE * sum(term.size for term in recipe.terms)).bit_length()
    return min(max(bits, _MIN_BITS), _MAX_BITS)


def refit_recipe(
    recipe: Recipe, vocabularies: Mapping[str, Vocabulary], mode: FitMode, threads: int = 1
) -> Recipe:
    """The same terms and penalties, with formats, edges and clamps from new rows, and no keys.

    Derived columns stay as they are.
    """
    if recipe.is_identity:
        return Recipe.identity()
    recipe, required = recipe.with_keys(None), set(recipe.names)

    def refit(column: Column) -> Inferred:
        column = replace(column, hash=HASH_VERSION)
        transforms = recipe.by_column.get(column.name, [])
        if column.name not in required:
            return column, transforms
        return refit_column(column, transforms, vocabularies[column.name], mode)

    refitted = run_all(refit, recipe.columns, threads)
    new_transforms: dict[Transform, Transform] = {}
    for column, transforms in refitted:
        new_transforms |= zip(recipe.by_column.get(column.name, []), transforms, strict=True)
    columns = tuple(column for column, _ in refitted)
    terms = replace_transforms(recipe.terms, new_transforms)
    return estimate_sizes(replace(recipe, columns=columns, terms=terms), vocabularies)


def refit_column(
    old: Column, transforms: list[Transform], vocabulary: Vocabulary, mode: FitMode
) -> Inferred:
    probe = vocabulary.sample(_PROBE_SIZE)
    if not (old.reads_numbers or old.reads_times):
        new = formats.infer_category_flags(old, vocabulary, probe)
        # Rows that happen to lack `4.10`, or a null, do not show that it is gone.
        decimals_are_text = old.decimals_are_text or new.decimals_are_text
        na_is_text = old.na_is_text or new.na_is_text
        return replace(new, decimals_are_text=decimals_are_text, na_is_text=na_is_text), transforms

    # The old format, which the user may have given, stands unless another reads more cells.
    choices = [formats.infer_format(old, vocabulary)]
    unformatted = replace(old, format="", unit=None, zone_names=False)
    with suppress(CellError):  # these rows alone may leave the order of day and month open
        choices.append(formats.infer_format(unformatted, vocabulary))
    column = max(choices, key=lambda choice: formats.count_parsed(choice, vocabulary))
    values = vocabulary.values(column)
    unparseable = vocabulary.unparseable(column, values)
    if unparseable and unparseable.is_whole_column(vocabulary.n_rows):
        raise _unsuited_role(column, unparseable.cell, unparseable.row)
    column = replace(column, has_words=old.has_words or _has_words(column, vocabulary, values))
    if not column.reads_numbers:
        return replace(column, decimals_are_text=False), transforms
    histogram = _count_numbers(vocabulary, values)
    column = replace(column, decimals_are_text=formats.holds_versions(vocabulary, values))

    def refit(transform: Transform) -> Transform:
        if transform.kind == "value":
            return _make_value_transform(column, values, histogram, mode)
        if transform.kind in ("hour", "weekday"):
            return transform
        if _knows_too_little(histogram, mode):
            is_version_1 = transform.kind in ("count1", "number1")
            return Transform(column.name, "fine", OPEN_EDGES) if is_version_1 else transform
        if transform.is_linear:
            return histogram.standardize()
        if transform.kind == "coarse":
            return histogram.cut_at_quantiles("coarse")
        return (
            histogram.cut_counts() if column.role == "count" else histogram.cut_at_quantiles("fine")
        )

    return column, [refit(transform) for transform in transforms]


def infer_column(
    vocabulary: Vocabulary, declared: Column | None, mode: FitMode, needed: bool = False
) -> Inferred:
    """The column and its transforms. One that is `needed` is never ignored."""
    name = vocabulary.name
    if declared is None and vocabulary.role:
        declared = Column(name, vocabulary.role)
    probe = vocabulary.sample(_PROBE_SIZE)
    column = formats.infer_format(declared or _guess_role(probe, mode), vocabulary)
    values = vocabulary.values(column)
    if declared:
        _check_role(column, vocabulary, values)
    elif column.role == "number" and formats.holds_versions(vocabulary, values):
        column = Column(name, "category")
    elif column.reads_numbers and not column.format:
        formats.refuse_thousands_points(vocabulary, values)

    counts = vocabulary.counts[values.kinds != Kind.MISSING]
    n_rows = int(counts.sum())
    is_unique = n_rows >= _ENOUGH_ROWS and len(counts) >= 0.999 * n_rows
    may_ignore = is_unique and mode.sees_all_rows and not declared and not needed
    if not (column.reads_numbers or column.reads_times):
        if may_ignore:
            return Column(name, "ignore", reason="values do not repeat"), []
        return formats.infer_category_flags(column, vocabulary, probe), [Transform(name)]
    is_whole = not values.count(Kind.FRACTION)
    if column.reads_numbers and may_ignore and is_whole and _is_counter(values):
        return Column(name, "ignore", reason="a counter"), []

    column = replace(column, has_words=_has_words(column, vocabulary, values))
    # Rare values teach little, where a number or a time has other transforms.
    repeats = bool(np.count_nonzero(counts == 1) < 0.2 * n_rows)
    clock = [Transform(name, "hour"), Transform(name, "weekday")]
    if not column.reads_numbers:
        has_value = repeats and not declared and mode.has_term_penalties
        return column, [Transform(name), *clock] if has_value else clock

    histogram = _count_numbers(vocabulary, values)
    may_be_ids = is_whole and not (is_unique and mode.sees_all_rows)
    has_value = repeats or may_be_ids or len(histogram) < 2
    if declared and column.role != "open":
        has_value = False
    transforms = _make_numeric_transforms(column, histogram, mode, has_value)
    if has_value:
        transforms.insert(0, _make_value_transform(column, values, histogram, mode))
        column = replace(column, refuses_rounded=_holds_long_ids(values, histogram))
    return column, transforms + clock if column.reads_times else transforms


def _guess_role(probe: Vocabulary, mode: FitMode) -> Column:
    """The role that most of the distinct cells suit."""
    category, number = Column(probe.name, "category"), Column(probe.name, "number")
    plain = probe.values(category)
    n_values = len(probe) - plain.count(Kind.MISSING)
    if not n_values:
        return category if mode.sees_all_rows else Column(probe.name, "open")
    if formats.find_hexadecimal_length(probe, plain):
        return category
    if 2 * formats.count_parsed(number, probe) > n_values:
        return _guess_role_of_numbers(probe, plain, mode)

    time = formats.infer_format(Column(probe.name, "time"), probe)
    formatted = formats.infer_format(number, probe)
    # The order of day and month, and the commas, are left for all the cells to settle.
    time = time if time.has_time_pattern else replace(time, format="")
    n_times, n_numbers = (formats.count_parsed(column, probe) for column in (time, formatted))
    are_numbers = 2 * n_numbers > n_values and n_numbers > formats.FEW_VALUES
    if 2 * n_times > n_values:
        # `00:01:42` may be either. Times of day in a log's first rows rise.
        seconds = probe.values(formatted).numbers
        is_short = np.median(seconds) < _SHORT_DURATION and not is_monotonic(seconds)
        if not (are_numbers and (is_short or n_numbers > n_times)):
            return time
    if are_numbers:
        return formatted if formatted.format == "duration" else replace(formatted, format="")
    formats.refuse_unread_measurements(probe, plain)
    return category


def _guess_role_of_numbers(probe: Vocabulary, plain: Values, mode: FitMode) -> Column:
    """Numbers may stand for times, flags or ids."""
    name = probe.name
    time_format = formats.find_numeric_time(probe, plain)
    if time_format is not None:
        # Ids could be valid times by chance, but not many long ones, or in a log's order.
        numbers = plain.numbers[plain.is_number]
        is_telling = numbers.min() >= 1e7 if time_format else is_monotonic(numbers)
        return Column(name, "time" if len(numbers) >= 10 and is_telling else "open", time_format)
    values = probe.values(Column(name, "number"))
    if values.count(Kind.FRACTION) or values.count(Kind.AMBIGUOUS):
        return Column(name, "number")
    sizes = np.abs(values.numbers[values.is_number])
    n_numbers = len(np.unique(values.numbers[values.is_number]))
    has_seen_all = mode.sees_all_rows or (n_numbers == 2 and probe.counts.sum() >= _ENOUGH_ROWS)
    is_flag = n_numbers < 3 and has_seen_all and not values.count(Kind.ROUNDED)
    is_id = _LONG_IDS[0] <= np.median(sizes) < _LONG_IDS[1]
    return Column(name, "category" if is_flag or is_id else "number")


def is_monotonic(numbers: Floats) -> bool:
    """Whether distinct numbers, in the order in which they were met, nearly all rise or fall."""
    n_rises = int(np.count_nonzero(numbers[1:] > numbers[:-1]))
    return min(n_rises, len(numbers) - 1 - n_rises) < 0.1 * len(numbers)


def _is_counter(values: Values) -> bool:
    numbers = values.numbers[values.is_number]
    return len(numbers) > 1 and is_monotonic(numbers) and float(np.ptp(numbers)) < 2 * len(numbers)


def _holds_long_ids(values: Values, histogram: Histogram) -> bool:
    """Whether whole numbers are too long for a float32, and not round as amounts are."""
    if not len(histogram) or values.count(Kind.FRACTION) or values.count(Kind.ROUNDED):
        return False
    is_round = values.numbers[values.is_number] % 1000 == 0
    return histogram.quantile(0.5) >= 2**24 and not is_round.all()


def _has_words(column: Column, vocabulary: Vocabulary, values: Values) -> bool:
    unparseable = vocabulary.unparseable(column, values)
    return unparseable is not None and unparseable.count > 0.01 * vocabulary.n_rows


def _check_role(column: Column, vocabulary: Vocabulary, values: Values) -> None:
    unparseable = vocabulary.unparseable(column, values)
    if unparseable:
        n_present = vocabulary.n_rows - unparseable.n_missing
        if unparseable.count > max(n_present / 2, _ENOUGH_ROWS):
            raise _unsuited_role(column, unparseable.cell, unparseable.row)


def _unsuited_role(column: Column, cell: object, row: int) -> CellError:
    return CellError(
        f"column {column.name!r} holds {cell!r:.60}, and most of its cells do not suit the role "
        f"{column.role}; mend them, or give it another role",
        row,
    )


def _count_numbers(vocabulary: Vocabulary, values: Values) -> Histogram:
    is_number = values.is_number
    numbers, counts = values.numbers[is_number], vocabulary.counts[is_number]
    return Histogram.from_counts(vocabulary.name, numbers, counts)


def _knows_too_little(histogram: Histogram, mode: FitMode) -> bool:
    """Whether edges from these numbers may not suit those that are still to come."""
    if mode.sees_all_rows:
        return not len(histogram)
    return len(histogram) < 2 or histogram.counts.sum() < _ENOUGH_ROWS


def _make_value_transform(
    column: Column, values: Values, histogram: Histogram, mode: FitMode
) -> Transform:
    """Measurements get a bucket each, so that no rounding on the way to serving loses a weight.

    Among codes or ids, a few fractions do not count. Where the values are too many, or not all
    known yet, a fraction is matched by its rounding to float32.
    """
    n_inexact = values.count(Kind.FRACTION) + values.count(Kind.ROUNDED)
    are_measurements = 4 * n_inexact >= values.is_number.sum() and not column.decimals_are_text
    are_finite = bool((np.abs(values.numbers) < 1e38).all())
    if are_measurements and are_finite and mode.sees_all_rows and len(histogram) <= MAX_EDGES + 1:
        return histogram.separate_values()
    return Transform(column.name)


def _make_numeric_transforms(
    column: Column, histogram: Histogram, mode: FitMode, has_value: bool
) -> list[Transform]:
    """Each numeric transform that says something that the others do not."""
    if column.role == "linear":
        return [histogram.standardize() if len(histogram) else Transform(column.name, "linear")]
    if _knows_too_little(histogram, mode):
        return [Transform(column.name, "fine", OPEN_EDGES)]
    if column.role == "count" and mode != FitMode.SEARCH:
        return [histogram.cut_counts()]
    has_fine = not has_value or len(histogram) > N_BUCKETS["fine"]
    transforms = []
    if len(histogram) > N_BUCKETS["coarse"] and (mode.has_term_penalties or not has_fine):
        transforms.append(histogram.cut_at_quantiles("coarse"))
    if column.role == "count":
        transforms.append(histogram.cut_counts())
    elif has_fine:
        transforms.append(histogram.cut_at_quantiles("fine"))
    if len(histogram) > 2 and not mode.is_one_hot and (mode.has_term_penalties or not has_value):
        transforms.append(histogram.standardize())
    return transforms
