"""The design matrix: a dataset's rows as a solver fits them, with a column for each feature met."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._features import (
    Column,
    Encoder,
    Recipe,
    RowKeys,
    Term,
    Transform,
    combine_keys,
    compact_weights,
)
from .._glm import (
    CodeCache,
    Codes,
    CsrAssembler,
    Floats,
    Ints,
    KeyDictionary,
    Keys,
    Matrix,
    Metrics,
    Model,
    RowCache,
    RowPick,
    Rows,
    assemble_csr,
    cache,
    drop_repeats,
    merge_dictionaries,
    run_all,
)
from .._io import map_in_order
from .._kernels.pages import trim_heap
from .._search import Correction
from .dataset import Dataset, Partition, Partitioned
from .row_time import compute_fading

Mask = NDArray[np.bool_]

_BLOCK_BYTES = 1 << 22  # of indices, on their way to the disk
# Measured at a time. Memory is bounded, and a ranking of so many rows needs no sorting.
_MEASURE_ROWS = 1 << 19


@dataclass(frozen=True)
class FeatureIndex:
    """Which feature each column of a design matrix is.

    The linear terms come first. Then each keyed term has a column for each of its `keys`: for the
    term at position t of `recipe.keyed`, the features met have the `columns[t]` (-1 if too rare),
    and are in `counts[t]` rows. `term_numbers` has each key's term.
    """

    recipe: Recipe
    n_rows: int
    keys: Keys
    term_numbers: Ints
    columns: list[NDArray[np.int32]]
    counts: list[Ints]
    never_missing: set[Transform]

    @property
    def width(self) -> int:
        return len(self.recipe.linear) + len(self.keys)

    @property
    def penalties(self) -> Floats | None:
        """Each column's penalty factor, or None if all are 1."""
        if all(term.penalty == 1 for term in self.recipe.terms):
            return None
        linear = np.array([term.penalty for term in self.recipe.linear], np.float64)
        keyed = np.array([term.penalty for term in self.recipe.keyed], np.float64)
        return np.append(linear, keyed[self.term_numbers])

    def count_columns(self) -> Ints:
        """How many of all the rows each column of a keyed term is in."""
        totals = np.zeros(self.width + 1, np.int64)  # the last is for those that are too rare
        for columns, counts in zip(self.columns, self.counts, strict=True):
            np.add.at(totals, columns, counts)
        return totals[:-1]

    def correct(self, fitted: Model, correction: Correction, counts: Ints) -> Model:
        """Fold a correction into weights that were fitted to so many rows each. Zeros stay."""
        coef = fitted.coef * (1 + correction.slope)
        intercept = fitted.intercept + correction.intercept
        terms = self.recipe.keyed
        ends = len(self.recipe.linear) + self.term_numbers.searchsorted(np.arange(len(terms) + 1))
        for term, start, stop in zip(terms, ends, ends[1:], strict=False):
            if term.name in correction.terms:
                weights = fitted.coef[start:stop]
                change, unseen = correction.correct_term(term.name, weights, counts[start:stop])
                coef[start:stop] += np.where(weights != 0, change, 0)
                intercept += unseen
        return Model(coef, intercept)

    def tabulate(self, fitted: Model) -> tuple[Recipe, Model]:
        """The table of weights that is served, and the recipe with its keys and terms' figures."""
        recipe, measured, averages = self.recipe, {}, {}
        for column, term in enumerate(recipe.linear):
            measured[term] = replace(
                term, size=1, importance=float(np.linalg.norm(fitted.coef[column]))
            )
        sizes = np.bincount(self.term_numbers, minlength=len(recipe.keyed)).tolist()
        for term, size, columns, counts in zip(
            recipe.keyed, sizes, self.columns, self.counts, strict=True
        ):
            weights = fitted.coef[columns[columns >= 0]]
            shares = counts[columns >= 0, None] / self.n_rows
            mean = (shares * weights).sum(axis=0)
            deviation = np.sqrt(max((shares * weights**2).sum() - (mean**2).sum(), 0))
            # Hashed columns were dealt out by the estimated sizes, which so must stay.
            size = term.size if recipe.bits else size
            measured[term] = replace(term, size=size, importance=float(deviation))
            averages[measured[term]] = mean
        terms = tuple(measured[term] for term in recipe.terms)
        recipe = replace(recipe, terms=terms)
        return compact_weights(recipe, fitted, self.never_missing, averages, keys=self.keys)


@dataclass(frozen=True)
class _MatrixPart:
    """Rows without class weights, the masks that split them, and their times in half-lives."""

    rows: Rows
    masks: dict[str, Mask]
    times: Floats | None


@dataclass(frozen=True)
class DesignMatrix:
    """Each partition's rows as a solver fits them, or those that the function `subset` picks.

    Numbered features have no `index`.
    """

    partitions: Partitioned
    index: FeatureIndex | None
    subset: Callable[[_MatrixPart], RowPick] | None = None

    @classmethod
    def build(
        cls,
        data: Dataset,
        recipe: Recipe,
        min_count: int,
        masks: Mapping[str, Callable[[Partition], Mask]],
        clock: Callable[[Partition], Floats] | None,
    ) -> "DesignMatrix":
        """Give a column to each feature that is in `min_count` rows or more.

        `clock` tells the rows' times in half-lives, if they are to fade.
        """

        def join(part: Partition, matrix: Matrix | None) -> _MatrixPart:
            assert matrix is not None
            marked = {name: mask(part) for name, mask in masks.items()}
            return _MatrixPart(part.targets.beside(matrix), marked, clock(part) if clock else None)

        if recipe.is_identity:
            return cls(data.partitions.map(lambda part: join(part, part.matrix)), None)
        threads = data.partitions.threads
        encoded = data.partitions.map(partial(_encode_terms, recipe, threads))
        index, columns = _index_features(encoded, recipe, data.n_rows, min_count)
        assemble = partial(_assemble_matrix, index.width, bool(recipe.bits), threads)
        return cls(encoded.map(lambda e, own: join(e.partition, assemble(e, own)), columns), index)

    @property
    def penalties(self) -> Floats | None:
        return None if self.index is None else self.index.penalties

    def release_freed_memory(self) -> None:
        """Hand back what Arrow's allocator and the C library's keep of arrays that were freed."""

        def release(_: Any) -> None:
            pa.default_memory_pool().release_unused()
            trim_heap()

        self.partitions.gather(release)

    def split(self, mask: str) -> tuple["DesignMatrix", "DesignMatrix"]:
        """The rows outside one of the masks, and those in it."""
        outside = replace(self, subset=lambda part: pick_rows(~part.masks[mask]))
        return outside, replace(self, subset=lambda part: pick_rows(part.masks[mask]))

    def rows(self, class_weights: Any = None) -> Partitioned:
        """Each partition's `Rows`, with these weights for the classes."""
        subset = self.subset
        return self.partitions.map(lambda p: _take(subset, p).rows.class_weighted(class_weights))

    def faded_rows(self, class_weights: Any) -> Partitioned:
        """As `rows`, but weights halve with each half-life of age, if there is one.

        They are scaled to add up to the effective number of rows (Kish, 1965), so that a penalty
        means the same with any half-life.
        """
        parts = self.partitions.map(partial(_take, self.subset))
        now = max(
            parts.gather(lambda p: -np.inf if p.times is None else p.times.max(initial=-np.inf))
        )
        scale = 1.0
        if now > -np.inf:
            total, squares = np.sum(parts.gather(partial(_sum_fading, now)), axis=0)
            scale = total / squares
        return parts.map(lambda part: _fade(now, scale, part).class_weighted(class_weights))

    def count_columns(self) -> Ints:
        """How many rows each column of a keyed term is in."""
        assert self.index is not None
        width = self.index.width

        def count(rows: Rows) -> Ints:
            counts, matrix = np.zeros(width, np.int64), rows.matrix
            entries = matrix.indices[matrix.indptr[0] : matrix.indptr[-1]]
            for start in range(0, len(entries), step := max(width, _BLOCK_BYTES)):
                counts += np.bincount(entries[start : start + step], minlength=width)
            return counts

        return reduce(add, self.rows().gather(count))


def measure(rows: Partitioned, model: Model, ranked: bool = True) -> Metrics:
    """The metrics of partitions of `Rows`. Without `ranked` there is no AUC."""
    threads = rows.threads

    def measure_partition(part: Rows) -> Metrics:
        starts = range(0, max(part.n_rows, 1), _MEASURE_ROWS)
        threads_per_block = max(threads // len(starts), 1)

        def measure_block(start: int) -> Metrics:
            block = part.take(slice(start, start + _MEASURE_ROWS))
            predicted = model.probabilities(block.matrix, block.offsets, threads_per_block)
            return Metrics.of(block, predicted, ranked)

        return reduce(add, run_all(measure_block, starts, threads))

    return reduce(add, rows.gather(measure_partition))


def pick_rows(mask: Mask) -> RowPick:
    """The rows that are True. Consecutive ones are a slice, which copies nothing."""
    first = int(mask.argmax()) if len(mask) else 0
    stop = first + int(np.count_nonzero(mask))
    return slice(first, stop) if mask[first:stop].all() else np.flatnonzero(mask)


def _take(subset: Callable[[_MatrixPart], RowPick] | None, part: _MatrixPart) -> _MatrixPart:
    if subset is None:
        return part
    pick = subset(part)
    return _MatrixPart(part.rows.take(pick), {}, None if part.times is None else part.times[pick])


def _sum_fading(now: float, part: _MatrixPart) -> tuple[float, float]:
    assert part.times is not None
    fading, weights = compute_fading(now, part.times), part.rows.weights
    weighted = fading if weights is None else fading * weights
    return float(weighted.sum()), float((weighted * fading).sum())


def _fade(now: float, scale: float, part: _MatrixPart) -> Rows:
    rows = part.rows
    if part.times is None:
        return rows
    fading = scale * compute_fading(now, part.times)
    return replace(rows, weights=fading if rows.weights is None else fading * rows.weights)


@dataclass(frozen=True)
class _EncodedTerms:
    """A partition's keyed terms as codes, with the key and the count of each code.

    A linear term has its number for each code of its column, and those codes. `with_missing` are
    the transforms that met a missing cell.
    """

    partition: Partition
    codes: Sequence[Codes]
    keys: Sequence[Keys]
    counts: Sequence[Ints]
    linear: list[tuple[NDArray[np.float32], Codes]]
    with_missing: set[Transform]


def _encode_terms(recipe: Recipe, threads: int, part: Partition) -> _EncodedTerms:
    # For each transform, the key or the number of each of its column's distinct cells.
    by_cell: dict[Transform, Any] = {}

    def transform_vocabulary(column: Column) -> dict[Transform, Any]:
        transforms = recipe.by_column[column.name]
        return part.vocabularies[column.name].read(column, transforms)

    def encode(term: Term) -> tuple[Codes, Keys, Ints]:
        first = term.transforms[0]
        if len(term.transforms) == 1 and part.codes[first.column].indptr is None:
            # No pass over the rows is needed: the term's codes are the column's own.
            return part.codes[first.column], by_cell[first], part.vocabularies[first.column].counts
        members = []
        for transform in term.members:
            cells = part.codes[transform.column]
            members.append(RowKeys(by_cell[transform][cells.codes], cells.indptr))
        crossed = combine_keys(members, part.n_rows)
        dictionary = KeyDictionary()
        numbers, firsts = dictionary.add(crossed.keys)
        codes = drop_repeats(Codes(numbers, dictionary.size, crossed.indptr))
        narrowed = CodeCache(len(recipe.terms))
        narrowed.append(codes)
        return narrowed.finish(), crossed.keys[firsts], np.bincount(codes.codes, None, codes.size)

    def has_missing(transform: Transform) -> bool:
        return bool((by_cell[transform] == np.uint64(recipe.missing_key(transform))).any())

    for transformed in run_all(transform_vocabulary, recipe.used, threads):
        by_cell |= transformed
    encoded = run_all(encode, recipe.keyed, threads)
    linear = [term.transforms[0] for term in recipe.linear]
    return _EncodedTerms(
        partition=part,
        codes=[codes for codes, _, _ in encoded],
        keys=[keys for _, keys, _ in encoded],
        counts=[counts for _, _, counts in encoded],
        linear=[(by_cell[transform], part.codes[transform.column]) for transform in linear],
        with_missing={t for t in recipe.transforms if not t.is_linear and has_missing(t)},
    )


def _index_features(
    encoded: Partitioned, recipe: Recipe, n_rows: int, min_count: int
) -> tuple[FeatureIndex, list[list[NDArray[np.int32]]]]:
    """Number all the partitions' keys together. Also return each partition's columns by term."""
    parts = encoded.gather(lambda part: (part.keys, part.counts, part.with_missing))
    terms, n_parts, n_linear = recipe.keyed, len(parts), len(recipe.linear)
    # One list for each term and partition, term by term, so that a term's columns lie together.
    key_lists = [keys[t] for t in range(len(terms)) for keys, _, _ in parts]
    count_lists = [counts[t] for t in range(len(terms)) for _, counts, _ in parts]
    if recipe.bits and terms:
        hash_keys = Encoder(recipe).columns_of
        for k, keys in enumerate(key_lists):
            key_lists[k] = hash_keys(terms[k // n_parts], keys).astype(np.uint64)

    keys, numbers, firsts = merge_dictionaries(key_lists or [np.empty(0, np.uint64)], n_parts)
    list_ends = np.cumsum([len(part) for part in key_lists])
    term_numbers = list_ends.searchsorted(firsts, "right") // n_parts
    columns = np.arange(n_linear, n_linear + len(keys), dtype=np.int32)
    if min_count > 1 and terms:
        is_common = np.bincount(np.concatenate(numbers), np.concatenate(count_lists)) >= min_count
        columns = np.where(is_common, n_linear - 1 + is_common.cumsum(), -1).astype(np.int32)
        keys, term_numbers = keys[is_common], term_numbers[is_common]
    column_lists = [columns[part] for part in numbers[: len(key_lists)]]

    def join_by_term(lists: list[Any]) -> list[Any]:
        if n_parts == 1:
            return lists
        return [np.concatenate(lists[k : k + n_parts]) for k in range(0, len(lists), n_parts)]

    with_missing = set().union(*(transforms for _, _, transforms in parts))
    index = FeatureIndex(
        recipe=recipe,
        n_rows=n_rows,
        keys=keys,
        term_numbers=term_numbers,
        columns=join_by_term(column_lists),
        counts=join_by_term(count_lists),
        never_missing={t for t in recipe.transforms if not t.is_linear} - with_missing,
    )
    return index, [column_lists[part::n_parts] for part in range(n_parts)]


def _assemble_matrix(
    width: int, is_hashed: bool, threads: int, part: _EncodedTerms, columns: list[NDArray[np.int32]]
) -> Matrix:
    """Each index is written once: to memory or, if they are very many, to the disk."""
    n_rows = part.partition.n_rows
    dense = np.empty((n_rows, len(part.linear)), np.float32)
    for k, (numbers, cells) in enumerate(part.linear):
        dense[:, k] = numbers[cells.codes]
    may_repeat = is_hashed or any(codes.indptr is not None for codes in part.codes)
    n_bytes = 4 * sum(len(codes.codes) for codes in part.codes)
    if n_bytes <= cache.MEMORY_BYTES:
        return assemble_csr(
            part.codes, columns, n_rows, width, dense, repeats=may_repeat, threads=threads
        )
    assembler = CsrAssembler(part.codes, columns, n_rows, width, may_repeat)
    on_disk, step = RowCache(on_disk=True), max(n_rows * _BLOCK_BYTES // n_bytes, 1)
    spans = ((start, min(start + step, n_rows)) for start in range(0, n_rows, step))
    for block in map_in_order(lambda span: assembler.rows(*span), spans, threads):
        on_disk.append(block)
    return replace(on_disk.finish(), dense=dense if part.linear else None)
