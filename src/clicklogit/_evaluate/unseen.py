"""Counting the rows whose values training never saw, and those that a history cannot serve.

A model keeps no values, only weights, so what is counted is a value without a weight.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._features import Encoder, FeatureBatch, Recipe, Term, Transform, column_encoder
from .._glm import Floats, Indptr, Ints, KeyDictionary, Keys
from .._io import Batch, format_names
from .._model import ClickModel

Mask = NDArray[np.bool_]

_FINEST_FIRST = ("value", "fine", "count1", "number1", "coarse", "hour", "weekday")
_NUMBERED_FEATURES = "features"  # in place of a column's name
_LATE_SHARE = 0.01


@dataclass(frozen=True)
class _Evidence:
    """The terms whose weights tell whether training saw a column's value, by one transform."""

    transform: Transform
    terms: list[Term]

    @property
    def is_crossed(self) -> bool:
        return len(self.terms[0].transforms) > 1


class UnseenRows(NamedTuple):
    """The rows of a batch whose value in a column has no weight.

    With `keys`, those of the values, another row with the same value may yet show that it was seen.
    """

    mask: Mask
    keys: Keys | None = None


class UnseenCounter:
    """Any thread may `find` the unseen rows of a batch, and one thread then adds them."""

    def __init__(self, model: ClickModel) -> None:
        self._model = model
        self._counts: Counter[str] = Counter()
        # By column, the values of the rows whose crosses have no weight, and of the other rows.
        self._suspect_values: dict[str, KeyDictionary] = defaultdict(KeyDictionary)
        self._seen_values: dict[str, KeyDictionary] = defaultdict(KeyDictionary)
        self._evidence: dict[str, _Evidence] = {}
        if model.recipe is not None:
            self._evidence = _choose_evidence(model.recipe)
            self._parser = _build_parser(model.recipe, list(self._evidence.values()))

    def find(self, batch: Batch) -> dict[str, UnseenRows]:
        """By column. The model has scored this batch, so its cells are sound."""
        if batch.matrix is not None:
            indices = batch.matrix.indices
            columns = np.where(indices < self._model.model.width, indices, -1)
            mask = _any_by_row(~self._has_weight(columns), batch.matrix.indptr)
            return {_NUMBERED_FEATURES: UnseenRows(mask)}
        transform_keys = self._parser.read(batch.select(self._parser.names), [])
        features = FeatureBatch(self._model.encoder, batch.table.num_rows, transform_keys, cells={})
        return {
            column: self._find_in_column(features, evidence)
            for column, evidence in self._evidence.items()
        }

    def _find_in_column(self, features: FeatureBatch, evidence: _Evidence) -> UnseenRows:
        values = features.transform_keys[evidence.transform]
        is_list = values.indptr is not None
        mask = np.ones(features.n_rows, bool)
        for term in evidence.terms:
            entries = features.keys(term)
            columns = features.encoder.columns_of(term, entries.keys)
            # A table of keys holds no zero weights.
            is_known = (
                self._has_weight(columns) if features.encoder.recipe.keys is None else columns >= 0
            )
            # Key 0 is a missing cell where training had none, which gets the term's average.
            is_known &= entries.keys != 0
            if is_list:
                mask &= _any_by_row(~is_known, entries.indptr)
            else:
                mask &= ~_any_by_row(is_known, entries.indptr)
        return UnseenRows(mask, values.keys if evidence.is_crossed and not is_list else None)

    def _has_weight(self, columns: Ints) -> Mask:
        has_weight = columns >= 0
        has_weight[has_weight] = self._model.model.coef[columns[has_weight]].any(axis=1)
        return has_weight

    def add(self, found: dict[str, UnseenRows]) -> None:
        for column, (mask, keys) in found.items():
            if keys is None:
                self._counts[column] += int(np.count_nonzero(mask))
            else:
                self._suspect_values[column].add(keys[mask])
                self._seen_values[column].add(keys[~mask])

    def compute_shares(self, n_rows: int) -> dict[str, float | None]:
        """For every column that the model reads, with None where it cannot tell."""
        shares: dict[str, float | None] = dict.fromkeys(self._model.encoder.names)
        for column, count in self._counts.items():
            shares[column] = count / n_rows
        for column, suspects in self._suspect_values.items():
            keys, counts = suspects.listed()
            seen_keys, _ = self._seen_values[column].listed()
            shares[column] = int(counts[~np.isin(keys, seen_keys)].sum()) / n_rows
        return shares

    def describe_limits(self) -> str:
        """Where a value without a weight is not the same as one that training never saw."""
        model, notes = self._model, []
        if (min_count := model.features.min_count) > 1:
            notes.append(f"Values in under {min_count} training rows count as unseen.")
        if model.settings is None or model.settings.l1_ratio > 0:
            notes.append("Values whose weight is zero, as L1 leaves many, count as unseen.")
        if crossed := [name for name, evidence in self._evidence.items() if evidence.is_crossed]:
            notes.append(
                f"For {format_names(crossed)}, used only in crosses, a value counts as unseen "
                "when all its combinations here are new."
            )
        if model.recipe is not None and model.recipe.bits:
            load = int(model.model.coef.any(axis=1).sum()) / 2**model.recipe.bits
            notes.append(f"Hashing hides about {100 * load:.2g}% of new values behind known ones.")
        return " ".join(notes)


class LagCounter:
    """Any thread may `read` how far a batch's rows are past a history, and one then adds them."""

    def __init__(self, recipe: Recipe) -> None:
        assert recipe.history is not None
        self.n_without_history = 0
        self._n_rows = self._n_older = 0
        self._history = recipe.history
        self._time = next(c.input_transforms[0] for c in recipe.derived if c.reads_history)
        self._encoder = column_encoder(recipe.get_column(self._time.column), [self._time])

    def read(self, batch: Batch) -> Floats:
        times = self._encoder.read(batch.select(self._encoder.names), [])[self._time].keys
        return times.view(np.float64) - self._history.time

    def add(self, lags: Floats) -> None:
        is_served = (lags >= 0) & (lags <= self._history.max_lag)
        self.n_without_history += int(np.count_nonzero(~is_served))
        self._n_older += int(np.count_nonzero(lags < 0))
        self._n_rows += len(lags)

    @property
    def has_passed_rows(self) -> bool:
        """Whether more rows are older than the history than a few that were logged late."""
        return self._n_older > _LATE_SHARE * self._n_rows


def _choose_evidence(recipe: Recipe) -> dict[str, _Evidence]:
    """Each column's finest term of its own or, if it has none, the crosses of its finest transform.

    A linear term remembers nothing of the values that it saw.
    """
    single: dict[Transform, list[Term]] = defaultdict(list)
    crossed: dict[Transform, list[Term]] = defaultdict(list)
    for term in recipe.keyed:
        for transform in term.transforms:
            (single if len(term.transforms) == 1 else crossed)[transform].append(term)
    evidence: dict[str, _Evidence] = {}
    derived = {column.name for column in recipe.derived}
    for terms in (single, crossed):
        for transform in sorted(terms, key=lambda transform: _FINEST_FIRST.index(transform.kind)):
            if transform.column not in derived:
                evidence.setdefault(transform.column, _Evidence(transform, terms[transform]))
    return evidence


def _build_parser(recipe: Recipe, evidence: list[_Evidence]) -> Encoder:
    """An encoder that reads only the transforms that are needed, and crosses none."""
    terms = [term for column in evidence for term in column.terms]
    transforms = dict.fromkeys(transform for term in terms for transform in term.transforms)
    singles = tuple(Term((transform,)) for transform in transforms)
    return Encoder(replace(recipe, terms=singles, keys=np.empty(0, np.uint64)))


def _any_by_row(entries: Mask, indptr: Indptr) -> Mask:
    if indptr is None:
        return entries
    return np.diff(np.append(0, entries.cumsum())[indptr]) > 0
