"""A model's weights under the values that they belong to. Every format is made from this table."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._features import (
    Column,
    Encoder,
    Examples,
    FeatureBatch,
    FeatureCounter,
    History,
    Recipe,
    RowKeys,
    Term,
    Transform,
    cells_at,
    column_encoder,
    combine_keys,
    item_column,
    normalize_text,
    parse_cells,
    show_cells,
)
from .._glm import Floats, Ints, KeyDictionary, Keys
from .._io import Batch, from_numpy
from .._kernels.cells import Kind
from .._model import ClickModel, class_columns
from .history import CrossFinder, IdFinder

BUCKET_KINDS = ("coarse", "fine")
PERIODIC_KINDS = ("hour", "weekday")
TRANSFORM_KINDS = ("value", "linear", *BUCKET_KINDS, *PERIODIC_KINDS)
WHOLE_KINDS = (Kind.INTEGER, Kind.NEGATIVE, Kind.LONG_INTEGER)
NO_BREAK_SPACES = "\u00a0\u2007\u2009\u202f"

# Times are microseconds since 1970.
SECOND = 10**6
HOUR = 3600 * SECOND
DAY = 24 * HOUR
FIRST_MONDAY = 4 * DAY

_MAX_COMBINATIONS = 1 << 22  # of one term's levels, that are tried beyond those in the rows


class Value(NamedTuple):
    """A value that has a weight: its plainest `text`, and the `cell` that the data had for it.

    Every whole number has the kind INTEGER, and below 2^64 an exact `number`. That of a time is
    the microseconds since 1970.
    """

    kind: Kind
    text: str
    cell: str
    number: Any


@dataclass
class ColumnProfile:
    """What the data has in a column. A text file declares no types, and its cells are all text."""

    from_text_file: bool = False
    types: set[pa.DataType] = field(default_factory=set)
    kinds: set[int] = field(default_factory=set)
    largest_integer: float = 0.0
    earliest_time: float = math.inf  # of those after the start of 1970

    def add(self, column: Column, cells: pa.Array, from_text_file: bool) -> None:
        self.from_text_file |= from_text_file
        if cells.null_count < len(cells):
            is_coded = pa.types.is_dictionary(cells.type)
            self.types.add(cells.type.value_type if is_coded else cells.type)
        parsed = parse_cells(column, cells)
        kinds, numbers = parsed.kinds, parsed.numbers
        times = parsed.words[kinds == Kind.INSTANT].view(np.int64)
        if (times > 0).any():
            self.earliest_time = min(self.earliest_time, times[times > 0].min())
        if column.role == "time":  # a time that is written as a number counts as that number
            written = parse_cells(Column(column.name, "number"), cells)
            kinds, numbers = np.where(written.is_number, written.kinds, kinds), written.numbers
        self.kinds.update(np.flatnonzero(np.bincount(kinds)).tolist())
        integers = numbers[np.isin(kinds, WHOLE_KINDS)]
        self.largest_integer = np.abs(integers).max(initial=self.largest_integer)

    def has_only(self, *tests: Callable[[pa.DataType], bool]) -> bool:
        """Whether there are cells, and each of their types passes one of the tests."""
        passes = [any(test(arrow_type) for test in tests) for arrow_type in self.types]
        return bool(passes) and all(passes)

    @property
    def has_text(self) -> bool:
        return bool(self.types & {pa.string(), pa.large_string(), pa.string_view()})


@dataclass(frozen=True)
class TermWeights:
    """A term's weights, and for each a row of `codes`, with one for each of its transforms.

    Code 0 is missing. The transform's buckets, hours or weekdays follow from 1, and then its
    values. A row in which an averaged transform is missing gets the `average`.
    """

    term: Term
    codes: Ints
    weights: Floats
    average: Floats


@dataclass(frozen=True)
class IdNumbers:
    """For each id or pair of a derived column, a row of `codes` for the `transforms`, and a number.

    That is the time of its first row for an age, and otherwise the column's own value.
    """

    transforms: list[Transform]
    codes: Ints
    numbers: Floats


@dataclass(frozen=True)
class WeightTable:
    """All that scoring needs. The dicts are by the name of a column, which may be derived."""

    classes: tuple[Any, ...]
    intercept: Floats
    offset: str | None
    columns: dict[str, Column]
    linear: dict[Transform, Floats]
    terms: list[TermWeights]
    values: dict[str, list[Value]]
    profiles: dict[str, ColumnProfile]
    history: History | None
    id_numbers: dict[str, IdNumbers]

    @property
    def inputs(self) -> dict[str, Column]:
        """The columns that a row has."""
        return {name: column for name, column in self.columns.items() if not column.is_derived}

    def n_codes(self, transform: Transform) -> int:
        """A `value` transform's last code is that of any value which has no weight."""
        if transform.kind != "value":
            return 1 + transform.n_levels
        return 1 + count_buckets(transform) + len(self.values[transform.column]) + 1


def white_space(column: Column) -> str:
    """The characters that are trimmed from a cell."""
    return " \t\n\v\f\r" + (NO_BREAK_SPACES if column.hash >= 3 else "")


def count_buckets(transform: Transform) -> int:
    """A `value` transform with edges has a bucket for each number, and matches only text."""
    return len(transform.edges) + 1 if transform.edges or transform.kind in BUCKET_KINDS else 0


def build_table(
    model: ClickModel, batches: Iterable[tuple[Batch, bool]], with_ids: bool
) -> WeightTable:
    """Name a model's weights and, `with_ids`, its history's ids, from batches.

    Each batch comes with whether it is from a text file.
    """
    encoder, coef = model.encoder, model.model.coef
    recipe = encoder.recipe
    columns = {column.name: column for column in (*recipe.required, *recipe.derived)}
    average_key = np.zeros(1, np.uint64)
    averages = {term: encoder.columns_of(term, average_key)[0] for term in recipe.keyed}
    # By matrix column. The last is for column -1, that of a key which has no weight.
    padded_coef = np.vstack([coef, np.zeros(coef.shape[1])])
    needs_name = np.count_nonzero(padded_coef, axis=1) > 0
    needs_name[: len(recipe.linear)] = False
    needs_name[list(averages.values())] = False

    of_history = [column for column in recipe.derived if column.reads_history]
    id_finder = IdFinder(recipe.history, of_history) if recipe.history and with_ids else None
    examples, profiles = _read_examples(encoder, batches, needs_name, id_finder)
    levels = _make_levels(recipe, columns)
    lines = _find_lines(encoder, examples, levels, needs_name)
    if n_unnamed := needs_name.sum() - sum(map(len, lines.values())):
        raise ValueError(
            f"{n_unnamed:,} of the model's {coef.any(axis=1).sum():,} weights are for values that "
            "were not found; a model holds no values, so give all the rows that it was trained on "
            "with `data=`"
        )
    id_numbers = _tabulate_ids(recipe, id_finder, levels) if id_finder else {}
    return WeightTable(
        classes=model.classes,
        intercept=model.model.intercept,
        offset=model.offset,
        columns=columns,
        linear={term.transforms[0]: coef[k] for k, term in enumerate(recipe.linear)},
        terms=[
            TermWeights(term, found[:, 1:], coef[found[:, 0]], padded_coef[averages[term]])
            for term, found in lines.items()
        ],
        values={t.column: found.values for t, found in levels.items() if t.kind == "value"},
        profiles=profiles,
        history=recipe.history,
        id_numbers=id_numbers,
    )


def _read_examples(
    encoder: Encoder,
    batches: Iterable[tuple[Batch, bool]],
    needs_name: NDArray[np.bool_],
    id_finder: IdFinder | None,
) -> tuple[list[Examples], dict[str, ColumnProfile]]:
    """The cells of the features that need a name, and what each column holds."""
    recipe, examples = encoder.recipe, list[Examples]()
    counter = FeatureCounter(encoder, needs_name[:-1].astype(float))
    cross_finders = {}
    for term in recipe.keyed:
        names = {transform.column for transform in term.transforms}
        of_history = [c for c in recipe.derived if c.reads_history and c.name in names]
        if 0 < len(of_history) < len(term.transforms):
            cross_finders[term] = CrossFinder(encoder, term, of_history)
    profiles = {name: ColumnProfile() for name in recipe.names}
    for batch, from_text_file in batches:
        features = FeatureBatch.from_batch(encoder, batch)
        for term in recipe.keyed:
            if term in cross_finders:
                examples += cross_finders[term].find(features, needs_name)
            else:
                counter.add_term(features, term)
        if id_finder:
            id_finder.add(features)
        cells = {transform.column: array for transform, array in features.cells.items()}
        for column in recipe.required:
            profiles[column.name].add(item_column(column), cells[column.name], from_text_file)
    return counter.examples + examples, profiles


def _make_levels(recipe: Recipe, columns: dict[str, Column]) -> dict[Transform, "_Levels"]:
    """For each keyed transform, and for the values of ids that only the history reads."""
    transforms = [transform for transform in recipe.transforms if not transform.is_linear]
    with_values = {transform.column for transform in transforms if transform.kind == "value"}
    transforms += [Transform(name) for name in recipe.id_names if name not in with_values]
    return {t: _Levels(item_column(columns[t.column]), t) for t in transforms}


def _tabulate_ids(
    recipe: Recipe, finder: IdFinder, levels: dict[Transform, "_Levels"]
) -> dict[str, IdNumbers]:
    assert recipe.history is not None
    finder.check_complete()
    of_values = {transform.column: transform for transform in levels if transform.kind == "value"}
    id_numbers = {}
    for names, found in finder.found.items():
        transforms = [of_values[name] for name in names]
        parts = [np.empty((0, 1 + len(names)), np.int64)]
        for entries, cells in found:
            codes = [levels[t].encode(array) for t, array in zip(transforms, cells, strict=True)]
            parts.append(np.column_stack([entries, *codes]))
        lines = np.concatenate(parts)
        for column in recipe.derived:
            if column.reads_history and column.inputs[1:] == names:
                numbers = recipe.history.tabulate(column.measure)[lines[:, 0]]
                id_numbers[column.name] = IdNumbers(transforms, lines[:, 1:], numbers)
    return id_numbers


class _Levels:
    """Gives each of a transform's keys its code. Only its `values` have to come from data."""

    def __init__(self, column: Column, transform: Transform) -> None:
        self.values: list[Value] = []
        self._column, self._transform = column, transform
        self._encoder = column_encoder(column, [transform])
        self._dictionary = KeyDictionary()
        self._dictionary.add(self._read_keys(pa.nulls(1)))
        if transform.kind != "value" or transform.edges:
            self._dictionary.add(self._read_keys(_cell_of_each_level(transform)))
            if self._dictionary.size != 1 + transform.n_levels:
                raise ValueError(f"float32 cannot tell the edges of {transform.name} apart")

    @property
    def keys(self) -> Keys:
        """In the order of their codes."""
        return self._dictionary.listed()[0]

    def encode(self, cells: pa.Array) -> Ints:
        keys = self._read_keys(cells)
        codes, new = self._dictionary.add(keys)
        if len(new):
            values = _describe_values(self._column, cells_at(cells, new))
            texts = pa.array([value.text for value in values], pa.large_string())
            for k in np.flatnonzero(self._read_keys(texts) != keys[new]):
                if values[k].kind != Kind.FRACTION:  # whose point a decimal comma would misread
                    raise ValueError(
                        f"column {self._column.name!r} holds {values[k].cell!r:.60}, which has a "
                        "weight but cannot be written exactly as text; mend the column and train "
                        "again, or export to .clk"
                    )
            self.values += values
        return codes

    def _read_keys(self, cells: pa.Array) -> Keys:
        rows = pa.record_batch([cells], [self._column.name])
        return self._encoder.read(rows, [])[self._transform].keys


def _cell_of_each_level(transform: Transform) -> pa.Array:
    """A cell for each bucket, hour or weekday, in order."""
    if transform.kind in PERIODIC_KINDS:
        step = HOUR if transform.kind == "hour" else DAY
        times = FIRST_MONDAY + step * np.arange(transform.n_levels)
        return from_numpy(times).cast(pa.timestamp("us"))
    below_all = -(2.0**128)
    numbers = [below_all, *np.array(transform.edges, np.float32).tolist()]
    # As text, since a column of ids refuses large floats.
    return pa.array([f"{number:.60f}" for number in numbers], pa.string())


def _describe_values(column: Column, cells: pa.Array) -> list[Value]:
    parsed = parse_cells(column, cells)
    parts = zip(parsed.kinds.tolist(), parsed.words.tolist(), parsed.numbers.tolist(), strict=True)
    spaces = white_space(column)
    texts = [str(cell).strip(spaces) for cell in show_cells(cells)]
    values = []
    for row, (cell, (kind, word, number)) in enumerate(zip(texts, parts, strict=True)):
        if kind in (Kind.INTEGER, Kind.NEGATIVE):
            number = word if kind == Kind.INTEGER else -word
            value = Value(Kind.INTEGER, str(number), cell, number)
        elif kind == Kind.LONG_INTEGER:
            sign = "-" if number < 0 else ""
            value = Value(Kind.INTEGER, sign + cell.partition(".")[0].lstrip("+-0"), cell, number)
        elif kind in (Kind.FRACTION, Kind.ROUNDED):
            value = _describe_float(column, Kind(kind), cell, number)
        elif kind == Kind.INSTANT:
            time = int(parsed.words[row].view(np.int64))
            unit: Any = "us" if time % SECOND else "s" if time % DAY else "D"
            text = str(np.datetime_as_string(np.datetime64(time, "us"), unit))
            value = Value(Kind.INSTANT, text, cell, time)
        else:
            value = Value(Kind.TEXT, normalize_text(cell, column.hash), cell, None)
        values.append(value)
    return values


def _describe_float(column: Column, kind: Kind, cell: str, number: Any) -> Value:
    """Unless the column hashes digits, a fraction is a float32, and a whole float an integer."""
    if not column.hashes_digits:
        number = np.float32(number) if kind == Kind.FRACTION else number
        if number.is_integer() and abs(number) < 2.0**64:
            return Value(Kind.INTEGER, str(int(number)), cell, int(number))
    if kind == Kind.ROUNDED:
        return Value(kind, np.format_float_scientific(number, trim="-"), cell, number)
    text = np.format_float_positional(number)
    if column.decimals_are_text and "e" not in cell.lower():
        text += cell.removeprefix(cell.rstrip("0"))
    return Value(kind, text, cell, float(number))


def _find_lines(
    encoder: Encoder,
    examples: list[Examples],
    levels: dict[Transform, _Levels],
    needs_name: NDArray[np.bool_],
) -> dict[Term, Ints]:
    """For each term, a line for each weight that was found: its matrix column, then its codes."""
    unnamed = needs_name.copy()
    parts: dict[Term, list[Ints]] = {
        term: [np.empty((0, 1 + len(term.transforms)), np.int64)] for term in encoder.recipe.keyed
    }
    for found in examples:
        pairs = zip(found.term.transforms, found.cells, strict=True)
        codes = [levels[transform].encode(cells) for transform, cells in pairs]
        parts[found.term].append(np.column_stack([found.columns, *codes]))
        unnamed[found.columns] = False
    lines = {}
    for term in parts:
        # Buckets and hours need no data, and known values need not have come in one row.
        n_combinations = math.prod(len(levels[transform].keys) for transform in term.transforms)
        if unnamed.any() and n_combinations <= _MAX_COMBINATIONS:
            every_line = _combine_levels(encoder, term, levels)
            parts[term].append(every_line[unnamed[every_line[:, 0]]])
            unnamed[every_line[:, 0]] = False
        unsorted = np.concatenate(parts[term])
        lines[term] = unsorted[np.lexsort(np.flip(unsorted[:, 1:], axis=1).T)]
    return lines


def _combine_levels(encoder: Encoder, term: Term, levels: dict[Transform, _Levels]) -> Ints:
    """A line for each combination of the known levels of a term's transforms."""
    keys = {transform: levels[transform].keys for transform in term.transforms}
    shape = [len(keys[transform]) for transform in term.transforms]
    codes = np.indices(shape).reshape(len(shape), -1)
    by_transform = dict(zip(term.transforms, codes, strict=True))
    members = [RowKeys(keys[member][by_transform[member]]) for member in term.members]
    columns = encoder.columns_of(term, combine_keys(members, math.prod(shape)).keys)
    return np.column_stack([columns, *codes])


def table_batches(table: WeightTable) -> Iterator[pa.RecordBatch]:
    """The table as docs/exports.md describes it, with a line for each weight."""
    n_transforms = max((len(weights.term.transforms) for weights in table.terms), default=1)
    layout = _Layout(table.classes, n_transforms, has_linear=bool(table.linear))
    yield layout.make_lines("(intercept)", table.intercept[None])
    if table.offset is not None:
        yield layout.make_lines("(offset)", np.ones((1, 1)), column_1=table.offset)
    for transform, slopes in table.linear.items():
        yield layout.make_lines(
            transform.name,
            slopes[None],
            column_1=transform.column,
            reading_1=transform.kind,
            low_1=transform.low,
            high_1=transform.high,
            shift=transform.shift if transform.logarithm else None,
            centre=transform.centre,
            scale=transform.scale,
        )
    transforms = {transform for weights in table.terms for transform in weights.term.transforms}
    levels = {transform: _describe_levels(table, transform) for transform in transforms}
    for weights in table.terms:
        cells: dict[str, Any] = {}
        for k, transform in enumerate(weights.term.transforms, 1):
            names = {f"column_{k}": transform.column, f"reading_{k}": transform.kind}
            if transform.averaged and weights.average.any():
                yield layout.make_lines(weights.term.name, weights.average[None], **names)
            cells |= names
            for name, by_code in levels[transform].items():
                cells[f"{name}_{k}"] = by_code[weights.codes[:, k - 1]]
        yield layout.make_lines(weights.term.name, weights.weights, **cells)


def numbered_batches(model: ClickModel) -> Iterator[pa.RecordBatch]:
    """The table of a model of numbered features, whose terms are their indices."""
    layout = _Layout(model.classes, n_transforms=0, has_linear=False)
    indices = np.flatnonzero(model.model.coef.any(axis=1))
    yield layout.make_lines("(intercept)", model.model.intercept[None])
    yield layout.make_lines(indices.astype(str), model.model.coef[indices])


def _describe_levels(table: WeightTable, transform: Transform) -> dict[str, Any]:
    """The table's `value`, `low` and `high` for each of a transform's codes."""
    levels = {name: np.full(table.n_codes(transform), None) for name in ("value", "low", "high")}
    end = 1 + count_buckets(transform)
    if count_buckets(transform):
        levels["low"][1:end] = [-np.inf, *transform.edges]
        levels["high"][1:end] = [*transform.edges, np.inf]
    if transform.kind == "value":
        levels["value"][end:-1] = [value.text for value in table.values[transform.column]]
    elif transform.kind in PERIODIC_KINDS:
        levels["value"][1:] = [str(level) for level in range(transform.n_levels)]
    return levels


class _Layout:
    """The columns of the table."""

    def __init__(self, classes: tuple[Any, ...], n_transforms: int, has_linear: bool) -> None:
        text, number = pa.large_string(), pa.float64()
        self._weight_names = class_columns("weight", classes)
        self._types = {"term": text} | dict.fromkeys(self._weight_names, number)
        for k in range(1, n_transforms + 1):
            self._types |= {f"column_{k}": text, f"reading_{k}": text, f"value_{k}": text}
            self._types |= {f"low_{k}": number, f"high_{k}": number}
        if has_linear:
            self._types |= {"shift": number, "centre": number, "scale": number}

    def make_lines(self, term: Any, weights: Floats, **cells: Any) -> pa.RecordBatch:
        """Each of `cells` is an array, or one cell for all the lines. The others are empty."""
        cells["term"] = term
        cells |= zip(self._weight_names, weights.T, strict=True)
        arrays = []
        for name, arrow_type in self._types.items():
            column = np.broadcast_to(np.asarray(cells.get(name), object), len(weights))
            arrays.append(pa.array(column.tolist(), arrow_type))
        return pa.record_batch(arrays, list(self._types))
