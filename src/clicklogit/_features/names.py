"""Inverse hashing: which features some rows have, how often, and from which cells.

A model holds keys and no values, so a feature can be named only from a row that has it.
"""

import calendar
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from .._glm import (
    Codes,
    Floats,
    Ints,
    KeyDictionary,
    Model,
    assemble_csr,
    drop_repeats,
    pair_entries,
)
from .._io import Batch, as_table, from_numpy, printable
from .._kernels.cells import Kind
from .cells import as_array, cells_at, item_column, locate_errors, parse_cells, show_cell
from .encoder import Encoder, RowKeys, combine_keys
from .lists import flatten_lists
from .recipe import Recipe
from .row_scorer import named_cells
from .schema import FORMATS, Column, Term, Transform

MISSING = "(missing)"
_MAX_VALUE_LENGTH = 200
_MICROSECONDS_AN_HOUR = 3600 * 10**6
_EPOCH_WEEKDAY = calendar.THURSDAY
_UNITS = {"age": " hours", "lag": " hours", "difference": " days"}


@dataclass(frozen=True)
class FeatureBatch:
    """Some rows as a recipe sees them: each transform's keys, and the cell behind each key.

    A term has one *entry* for each row or, with lists, for each combination of a row's items.
    """

    encoder: Encoder
    n_rows: int
    transform_keys: Mapping[Transform, RowKeys]
    cells: Mapping[Transform, pa.Array]

    @classmethod
    def from_table(cls, encoder: Encoder, table: pa.RecordBatch | pa.Table) -> Self:
        """`table` has the columns `encoder.names`, under those names."""
        transform_keys = encoder.read(table, [])
        arrays = {}
        for column in encoder.recipe.required:
            array = as_array(table.column(column.name))
            arrays[column.name] = flatten_lists(column, array)[0] if column.is_list else array
        for column in encoder.recipe.derived:
            numbers = transform_keys[Transform(column.name, "number")].keys
            arrays[column.name] = from_numpy(numbers.view(np.float64))
        cells = {transform: arrays[transform.column] for transform in transform_keys}
        return cls(encoder, table.num_rows, transform_keys, cells)

    @classmethod
    def from_batch(cls, encoder: Encoder, batch: Batch) -> Self:
        if batch.matrix is not None:
            raise ValueError(f"{batch.file} is LIBSVM text, but the model is of a table's columns")
        with locate_errors(batch.file, batch.locate):
            return cls.from_table(encoder, batch.select(encoder.names))

    def keys(self, term: Term) -> RowKeys:
        """The key of each of a term's entries."""
        members = [self.transform_keys[transform] for transform in term.members]
        return combine_keys(members, self.n_rows)

    def columns(self, term: Term) -> Codes:
        """The matrix column of each of a term's entries, or -1 where it has no weight."""
        return self.encoder.term_columns(term, self.transform_keys, self.n_rows)

    def find_cells(self, term: Term, entries: Ints) -> list[pa.Array]:
        """For each of a term's transforms, the cells that some of its entries were made from."""
        first, *others = term.members
        positions = {first: np.arange(len(self.cells[first]))}
        indptr = self.transform_keys[first].indptr
        for other in others:
            other_indptr = self.transform_keys[other].indptr
            left, right, indptr = pair_entries(indptr, other_indptr, self.n_rows)
            positions = {transform: found[left] for transform, found in positions.items()}
            positions[other] = np.arange(len(self.cells[other]))[right]
        return [cells_at(self.cells[t], positions[t][entries]) for t in term.transforms]

    @cached_property
    def _linear_columns(self) -> dict[Term, int]:
        return {term: column for column, term in enumerate(self.encoder.recipe.linear)}

    def score_term(self, term: Term, coef: Floats) -> Floats:
        """What a term adds to each score of each row."""
        if term.is_linear:
            (transform,) = term.transforms
            weights = coef[self._linear_columns[term]]
            return self.transform_keys[transform].keys[:, None] * weights
        matrix = assemble_csr([self.columns(term)], [0], self.n_rows, len(coef), repeats=True)
        return Model(coef, np.zeros(coef.shape[1])).scores(matrix)


@dataclass(frozen=True)
class Examples:
    """Some features of a term: their numbers in a `FeatureCounter`, and their matrix columns.

    For each of the term's transforms, `cells` has an array with a cell for each feature.
    """

    term: Term
    numbers: Ints
    columns: Ints
    cells: list[pa.Array]


@dataclass(frozen=True)
class Feature:
    """A feature that the data has, with its matrix column and its number of rows."""

    name: str
    column: int
    n_rows: int


class FeatureCounter:
    """Counts the rows of each distinct feature, and keeps the first cells of the wanted ones.

    `priorities` has a number for each matrix column, which is 0 if its features are not wanted.
    With `top`, only those that may end among that many of the highest priority are kept.
    Each wanted feature is in `examples` once. Batches may differ in their types, so those do too.
    """

    def __init__(self, encoder: Encoder, priorities: Floats, top: int | None = None) -> None:
        self.examples: list[Examples] = []
        self.n_rows = 0
        self._encoder = encoder
        self._priorities = np.append(priorities, 0.0)  # the last is that of column -1
        self._top = top
        self._top_priorities = np.empty(0)
        self._dictionary = KeyDictionary()
        self._counts = np.zeros(0, np.int64)
        self._hashed_columns = KeyDictionary()
        # A model keeps only the columns that have a weight, and collisions happen in all.
        self._hasher = None
        if encoder.recipe.bits:
            self._hasher = Encoder(encoder.recipe.with_keys(None))
            self._hasher_terms = dict(
                zip(encoder.recipe.keyed, self._hasher.recipe.keyed, strict=True)
            )

    @property
    def n_features(self) -> int:
        return self._dictionary.size

    @property
    def n_collisions(self) -> int:
        """How many features landed in a hashed column that another already had."""
        return self.n_features - self._hashed_columns.size if self._hasher else 0

    def add(self, batch: FeatureBatch) -> None:
        self.n_rows += batch.n_rows
        for term in self._encoder.recipe.keyed:
            self.add_term(batch, term)

    def add_term(self, batch: FeatureBatch, term: Term) -> None:
        """The batch needs only this term's transforms."""
        entries = batch.keys(term)
        # Key 0 stands for the term's average, which is another feature in each term.
        average_key = np.uint64(self._encoder.recipe.average_key(term))
        numbers, new = self._dictionary.add(np.where(entries.keys, entries.keys, average_key))
        self._count_rows(Codes(numbers, self.n_features, entries.indptr))
        if self._hasher:
            hashed = self._hasher.columns_of(self._hasher_terms[term], entries.keys[new])
            self._hashed_columns.add(hashed.astype(np.uint64))
        columns = self._encoder.columns_of(term, entries.keys[new])
        wanted = self._select(self._priorities[columns])
        if len(wanted):
            cells = batch.find_cells(term, new[wanted])
            self.examples.append(Examples(term, numbers[new[wanted]], columns[wanted], cells))

    def _count_rows(self, features: Codes) -> None:
        if len(self._counts) < self.n_features:
            self._counts = np.pad(self._counts, (0, self.n_features))
        np.add.at(self._counts, drop_repeats(features).codes, 1)

    def _select(self, priorities: Floats) -> Ints:
        """The positions of the new features that are worth keeping."""
        if self._top is None:
            return np.flatnonzero(priorities)
        is_full = 0 < self._top == len(self._top_priorities)
        candidates = np.flatnonzero(priorities > (self._top_priorities[-1] if is_full else 0))
        best = candidates[np.argsort(-priorities[candidates], kind="stable")[: self._top]]
        self._top_priorities = np.sort([*self._top_priorities, *priorities[best]])[::-1][
            : self._top
        ]
        return best

    def rank_features(self) -> list[Feature]:
        """The wanted features and linear terms, by falling priority and then by falling rows."""
        recipe = self._encoder.recipe
        features: list[Feature] = []
        for examples in self.examples:
            names = name_features(recipe, examples.term, examples.cells)
            counts = self._counts[examples.numbers]
            features.extend(map(Feature, names, examples.columns.tolist(), counts.tolist()))
        for column, term in enumerate(recipe.linear):
            if self._priorities[column] and self.n_rows:
                features.append(Feature(term.name, column, self.n_rows))
        features.sort(key=lambda feature: (-self._priorities[feature.column], -feature.n_rows))
        return features[: self._top]


def name_columns(
    encoder: Encoder, table: pa.RecordBatch | pa.Table, columns: Iterable[int]
) -> list[str | None]:
    """Name each matrix column by its commonest feature in the table, or None if it has none."""
    columns = list(columns)
    width = encoder.recipe.width
    if not all(0 <= column < width for column in columns):
        raise ValueError(f"the matrix's columns are numbered from 0 to {width - 1}")
    priorities = np.zeros(width)
    priorities[columns] = 1
    counter = FeatureCounter(encoder, priorities)
    counter.add(FeatureBatch.from_table(encoder, table))
    names = {feature.column: feature.name for feature in reversed(counter.rank_features())}
    return [names.get(column) for column in columns]


def explain_row(encoder: Encoder, coef: Floats, row: Mapping[Any, Any]) -> dict[str, Floats]:
    """What each feature of a row adds to each score, by the feature's name."""
    if encoder.recipe.is_identity:
        indices = [index for index in row if index < len(coef) and row[index] and coef[index].any()]
        return {name_index(index): coef[index] * float(row[index]) for index in indices}
    names, recipe = encoder.names, encoder.recipe
    if not names:
        return {}
    table = {name: [cell] for name, cell in zip(names, named_cells(row, names), strict=True)}
    batch = FeatureBatch.from_table(encoder, as_table(table, names))
    contributions = {}
    for term in recipe.linear:
        (contribution,) = batch.score_term(term, coef)
        if contribution.any():
            contributions[term.name] = contribution
    # A row counts a matrix column once, and the buckets of two transforms may share a name.
    counted = {-1}
    for term in recipe.keyed:
        entries = batch.columns(term)
        columns = entries.codes.tolist()
        cells = [batch.cells[transform] for transform in term.transforms]
        if entries.indptr is not None:
            cells = batch.find_cells(term, np.arange(len(columns)))
        for name, column in zip(name_features(recipe, term, cells), columns, strict=True):
            if column not in counted and coef[column].any():
                contributions[name] = contributions.get(name, 0) + coef[column]
            counted.add(column)
    return contributions


def name_index(index: int) -> str:
    """The name of a feature that came numbered, as in a LIBSVM file."""
    return f"index {index}"


def name_features(recipe: Recipe, term: Term, cells: Sequence[pa.Array]) -> list[str]:
    """Names such as `site=news & price=[1, 2)`, from an array of cells for each transform.

    They are safe to print on a terminal.
    """
    parts = []
    for transform, array in zip(term.transforms, cells, strict=True):
        column = recipe.get_column(transform.column)
        if column.is_derived:
            numbers = np.asarray(array).tolist()
            values = [_name_derived_value(column, transform, number) for number in numbers]
        else:
            values = _name_values(item_column(column), transform, array)
        parts.append([f"{printable(column.name)}={value}" for value in values])
    return [" & ".join(feature) for feature in zip(*parts, strict=True)]


def _name_values(column: Column, transform: Transform, cells: pa.Array) -> list[str]:
    """What a transform makes of each cell: `news`, `[5, 10)`, `13h` or `Sunday`."""
    is_periodic = transform.kind in ("hour", "weekday")
    if is_periodic:
        time_format = "" if column.format in FORMATS["number"] else column.format
        column = replace(column, role="time", format=time_format)
    values = parse_cells(column, cells)
    is_number = values.is_number
    names = []
    for row, kind in enumerate(values.kinds.tolist()):
        if is_periodic and kind == Kind.INSTANT:
            name = _name_period(transform, int(values.words[row].view(np.int64)))
        elif transform.kind in ("coarse", "fine") and is_number[row]:
            name = _name_bucket(transform, values.numbers[row])
        elif kind == Kind.MISSING or transform.kind not in ("value", "count1", "number1"):
            name = MISSING
        elif transform.kind == "value" and kind in (Kind.INTEGER, Kind.NEGATIVE):
            name = f"{'-' if kind == Kind.NEGATIVE else ''}{values.words[row]}"
        else:
            cell = show_cell(cells, row)
            if pa.types.is_float32(cells.type):  # 4.99, not 4.989999771118164
                cell = np.float32(cell)
            name = printable(str(cell).strip()[:_MAX_VALUE_LENGTH])
            if transform.kind != "value" and is_number[row]:  # version 1's buckets list no edges
                name = f"about {name}"
        names.append(name)
    return names


def _name_derived_value(column: Column, transform: Transform, number: float) -> str:
    """Such as `new`, `[2, 2.8) hours` or `3`."""
    if math.isnan(number):
        return "(no history)" if column.reads_history else MISSING
    if column.measure == "age" and number < 0:
        return "new"
    low, high = _find_bucket(transform, number)
    if column.reads_history:
        low = max(low, 0)
    if column.measure == "seen" and high == low + 1:
        return f"{low:g}"
    return f"[{low:.9g}, {high:.9g}){_UNITS.get(column.measure, '')}"


def _name_period(transform: Transform, microseconds: int) -> str:
    days, hour = divmod(microseconds // _MICROSECONDS_AN_HOUR, 24)
    if transform.kind == "hour":
        return f"{hour:02}h"
    return calendar.day_name[(days + _EPOCH_WEEKDAY) % 7]


def _name_bucket(transform: Transform, number: float) -> str:
    low, high = _find_bucket(transform, number)
    return f"[{low:.9g}, {high:.9g})"


def _find_bucket(transform: Transform, number: float) -> tuple[float, float]:
    with np.errstate(over="ignore"):  # to infinity, as in the kernel
        bucket = np.array(transform.edges, np.float32).searchsorted(np.float32(number), "right")
    low, high = (-np.inf, *transform.edges, np.inf)[bucket : bucket + 2]
    return low, high
