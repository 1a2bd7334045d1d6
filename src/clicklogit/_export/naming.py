"""Finding, in data, the values behind a model's keys."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .._features import (
    Column,
    Encoder,
    RowKeys,
    Term,
    Transform,
    cells_at,
    column_encoder,
    combine_keys,
    flatten_lists,
    from_numpy,
    item_column,
    locate_errors,
    normalize_nfc,
    parse_cells,
    show_cell,
)
from .._glm import Ints, KeyDictionary, Keys, pair_entries
from .._io import Batch
from .._kernels.cells import Kind
from .._model import ClickModel
from .spelling import SPACES
from .table import Held, Value, Weights, WeightTable

_MOST_COMBINATIONS = 1 << 22  # of one term's values, that are tried beyond those in the rows
_HOUR = 3600 * 10**6


class _Levels:
    """A reading's distinct keys, numbered from 0 for missing, and the first cell of each."""

    def __init__(self, column: Column, reading: Transform) -> None:
        self.column, self.reading, self.numbering = item_column(column), reading, KeyDictionary()
        self._cells: list[pa.Array] = []
        for cells in (pa.nulls(1), _every_level(reading)):
            self.add(self._keys(cells), cells)

    def _keys(self, cells: pa.Array) -> Keys:
        encoder = column_encoder(self.column, [self.reading])
        return encoder.read(pa.record_batch([cells], [self.column.name]), [])[self.reading].keys

    def add(self, keys: Keys, cells: pa.Array) -> Ints:
        codes, firsts = self.numbering.add(keys)
        if len(firsts):
            self._cells.append(cells_at(cells, firsts))
        return codes

    def values(self, codes: Ints) -> list[Value]:
        """The values that have some rising codes."""
        found, first = [], 0
        for cells in self._cells:
            own = codes[slice(*codes.searchsorted([first, first + len(cells)]))] - first
            found += _values(self.column, cells_at(cells, own))
            first += len(cells)
        again = self._keys(pa.array([each.text for each in found], pa.large_string()))
        for k in np.flatnonzero(again != self.numbering.listed()[0][codes]):
            raise ValueError(
                f"column {self.column.name!r} holds {found[k].spelled!r:.60}, which has a weight "
                "but cannot be written exactly as text"
            )
        return found


def _every_level(reading: Transform) -> pa.Array:
    """A cell for each bucket, hour or weekday, in order. Only values need data."""
    if reading.kind in ("hour", "weekday"):
        hours = np.arange(24) if reading.kind == "hour" else 24 * np.arange(4, 11)  # from a Monday
        return from_numpy(hours * _HOUR).cast(pa.timestamp("us"))
    edges = np.array(reading.edges, np.float32).tolist()
    numbers = [] if reading.kind == "value" else [-(2.0**128), *edges]
    # As text, since a column of ids refuses large floats.
    return pa.array([f"{each:.60f}" for each in numbers], pa.string())


def _values(column: Column, cells: pa.Array) -> list[Value]:
    read, found = parse_cells(column, cells), []
    for k, (kind, word, number) in enumerate(
        zip(read.kinds.tolist(), read.words.tolist(), read.numbers.tolist(), strict=True)
    ):
        text = spelled = str(show_cell(cells, k)).strip(SPACES)
        if kind in (Kind.INTEGER, Kind.NEGATIVE):
            number = word if kind == Kind.INTEGER else -word
            text = str(number)
        elif kind == Kind.LONG_INTEGER:
            text = "-" * (number < 0) + spelled.partition(".")[0].lstrip("+-0")
        elif kind == Kind.INSTANT:
            number = word - (word >> 63 << 64)
            unit: Any = "us" if number % 10**6 else "s" if number % (24 * _HOUR) else "D"
            text = str(np.datetime_as_string(np.datetime64(number, "us"), unit))
        elif kind == Kind.FRACTION:
            text = np.format_float_positional(number)
            if column.zeros and "e" not in spelled.lower():
                text += spelled[len(spelled.rstrip("0")) :]
        elif kind == Kind.ROUNDED:
            text = np.format_float_scientific(number, trim="-")
        found.append(Value(Kind(kind), normalize_nfc(text), spelled, number))
    return found


class Namer:
    """Reads batches, and notes for each weight the values that lead to it."""

    def __init__(self, model: ClickModel) -> None:
        assert isinstance(model.encoder, Encoder)
        self._model, self._encoder, recipe = model, model.encoder, model.encoder.recipe
        self._columns = {column.name: column for column in recipe.used}
        self._held = {name: Held() for name in recipe.names}
        readings = (reading for reading in recipe.transforms if not reading.is_linear)
        self._levels = {each: _Levels(self._columns[each.column], each) for each in readings}
        self._found: dict[Term, list[Ints]] = {term: [] for term in recipe.keyed}
        # The last is for the column -1, of a key that has no weight.
        self._unnamed = np.append(model.model.coef.any(axis=1), False)
        self._unnamed[: len(recipe.linear)] = False
        no_key = np.zeros(1, np.uint64)
        self._averages = {term: self._encoder.columns_of(term, no_key)[0] for term in recipe.keyed}
        self._unnamed[list(self._averages.values())] = False

    def add(self, batch: Batch, typed: bool) -> None:
        if batch.matrix is not None:
            raise ValueError(f"{batch.file} is LIBSVM text, but the model is of a table's columns")
        rows = batch.select(self._encoder.names)
        if not rows.num_rows:
            return
        with locate_errors(batch.file, batch.locate):
            read = self._encoder.read(rows, [])
        cells = {}
        for name, column in self._columns.items():
            cells[name] = flatten_lists(column, rows[name])[0] if column.is_list else rows[name]
            _note(self._held[name], item_column(column), cells[name], typed)
        codes = {r: own.add(read[r].keys, cells[r.column]) for r, own in self._levels.items()}
        for term in self._found:
            members = term.members
            picked, indptr = [codes[members[0]]], read[members[0]].indptr
            for other in members[1:]:
                left, right, indptr = pair_entries(indptr, read[other].indptr, rows.num_rows)
                picked = [*(each[left] for each in picked), codes[other][right]]
            self._name(term, [read[each] for each in members], rows.num_rows, picked)

    def _name(self, term: Term, keys: list[RowKeys], n_rows: int, codes: Sequence[Ints]) -> None:
        """`keys` and `codes` are those of the term's members."""
        columns = self._encoder.columns_of(term, combine_keys(keys, n_rows).keys)
        new = np.flatnonzero(self._unnamed[columns])
        columns, firsts = np.unique(columns[new], return_index=True)
        own = dict(zip(term.members, codes, strict=True))
        lines = [columns, *(own[reading][new[firsts]] for reading in term.transforms)]
        self._found[term].append(np.column_stack(lines).astype(np.int64))
        self._unnamed[columns] = False

    def _try_combinations(self, term: Term) -> None:
        """Name the weights of known values that no row of the data has together."""
        every = [self._levels[reading].numbering.listed()[0] for reading in term.members]
        sizes = list(map(len, every))
        count = math.prod(sizes)
        if count > _MOST_COMBINATIONS or not self._unnamed.any():
            count = 0
        codes = np.unravel_index(np.arange(count), sizes if count else [1] * len(sizes))
        keys = [RowKeys(own[picked]) for own, picked in zip(every, codes, strict=True)]
        self._name(term, keys, count, codes)

    def table(self) -> WeightTable:
        model, coef = self._model, self._model.model.coef
        for term in self._found:
            self._try_combinations(term)
        if count := np.count_nonzero(self._unnamed):
            raise ValueError(
                f"{count:,} of the model's {np.count_nonzero(coef.any(axis=1)):,} weights are for "
                "values that were not found; a model holds no values, so give all the rows that "
                "it was trained on with `data=`"
            )
        found = {term: np.concatenate(parts) for term, parts in self._found.items()}
        uses: dict[Transform, list[Ints]] = {}
        for term, lines in found.items():
            for k, reading in enumerate(term.transforms, 1):
                if reading.kind == "value":
                    uses.setdefault(reading, []).append(lines[:, k])
        values = {}
        for reading, views in uses.items():  # number afresh the values that have a weight
            kept = np.unique(np.concatenate([[0], *views]))
            values[reading] = self._levels[reading].values(kept[1:])
            for view in views:
                view[:] = kept.searchsorted(view)
        keyed = []
        for term, lines in found.items():
            lines, average = lines[np.lexsort(lines.T[::-1][:-1])], self._averages[term]
            own = coef[average] if average >= 0 else np.zeros(coef.shape[1])
            keyed.append(Weights(term, lines[:, 1:], coef[lines[:, 0]], own))
        linear = {term.transforms[0]: coef[k] for k, term in enumerate(self._encoder.recipe.linear)}
        first = (model.classes, model.model.intercept, model.offset)
        return WeightTable(*first, self._columns, linear, keyed, values, self._held)


def _note(held: Held, column: Column, cells: pa.Array, typed: bool) -> None:
    held.typed &= typed
    if cells.null_count < len(cells):
        held.types.add(cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type)
    # As a category, a time that is written as a number stays one.
    numeric = column.role == "time" and parse_cells(Column(column.name, "category"), cells)
    read = parse_cells(column, cells)
    kinds = np.where(numeric.is_number, numeric.kinds, read.kinds) if numeric else read.kinds
    held.kinds.update(np.flatnonzero(np.bincount(kinds)).tolist())
    whole = (numeric or read).numbers[(kinds >= Kind.INTEGER) & (kinds <= Kind.LONG_INTEGER)]
    held.largest_integer = np.abs(whole).max(initial=held.largest_integer)
