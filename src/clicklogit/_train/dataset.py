"""A whole log, read once and kept as a small code for each cell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._features import (
    Column,
    Encoder,
    Recipe,
    Transform,
    Vocabulary,
    VocabularyBuilder,
    build_vocabulary,
    locate_errors,
    merge_vocabularies,
    wanted_names,
)
from .._glm import (
    CodeCache,
    Codes,
    Floats,
    Ints,
    KeyDictionary,
    Matrix,
    RowCache,
    Targets,
    balanced_weights,
    concat_codes,
    drop_repeats,
    run_all,
)
from .._io import Batch, JoinedLocator, Locator, format_names, from_numpy
from .._kernels.terms import cross_keys
from .._model import TrainConfig
from .._targets import Classes, LabelCounts, LabelledReader, TargetBuilder, warn_of_totals

# Batches are encoded this many cells at a time, a column to a thread, whose table then stays warm.
_GROUP_CELLS = 4_000_000
_MIN_GROUP_ROWS = 4_000  # a column of fewer costs more in Python than in the kernels
_DRAW_ROWS = 1 << 14  # whose random numbers stay in the cache

# Columns by name, each as the user or the format declares it, or None where its cells decide.
Declared = dict[str, Column | None]
# From a batch and the names met before it, to the declarations of its other columns.
DeclareNew = Callable[[Batch, list[str]], Declared]


class Partitioned(Protocol):
    """One object for each partition of the rows, which stays where it is.

    There is one partition in this process, or one for each thread of a cluster.
    """

    @property
    def threads(self) -> int:
        """How many threads the work on one partition may use."""

    def gather(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """`function` of each partition's object, and of its entry in each of `arguments`."""

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> "Partitioned":
        """As `gather`, but the results stay where they are."""

    def to_shards(self) -> Any:
        """Objects that are `Rows`, as `fit` takes them."""


@dataclass(frozen=True)
class InProcess:
    """The one partition of a fit on this machine."""

    item: Any
    threads: int

    def gather(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return [function(self.item, *(entries[0] for entries in arguments))]

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> "InProcess":
        return InProcess(self.gather(function, *arguments)[0], self.threads)

    def to_shards(self) -> Any:
        return self.item


@dataclass(frozen=True)
class Partition:
    """Consecutive rows, from number `first_row` of the dataset on.

    A table's cells are `codes` into this partition's own `vocabularies`. Numbered features are
    a `matrix` instead.
    """

    first_row: int
    targets: Targets
    codes: dict[str, Codes]
    vocabularies: dict[str, Vocabulary]
    matrix: Matrix | None

    @property
    def n_rows(self) -> int:
        return self.targets.n_rows

    @property
    def row_numbers(self) -> Ints:
        return self.first_row + np.arange(self.n_rows)


@dataclass(frozen=True)
class RowSample:
    """Some rows: their numbers in the dataset, and each cell's in the dataset's `vocabularies`."""

    row_numbers: Ints
    targets: Targets
    codes: dict[str, Codes]
    vocabularies: dict[str, Vocabulary]

    def take(self, rows: Ints) -> "RowSample":
        codes = {name: column.take(rows) for name, column in self.codes.items()}
        return RowSample(self.row_numbers[rows], self.targets.take(rows), codes, self.vocabularies)

    def transform(self, recipe: Recipe) -> dict[Transform, Any]:
        """`Codes` for each of the recipe's transforms, or the numbers of a linear one."""
        transformed: dict[Transform, Any] = {}
        for column in recipe.used:
            cells, vocabulary = self.codes[column.name], self.vocabularies[column.name]
            is_present = np.zeros(len(vocabulary), bool)
            is_present[cells.codes] = True
            present = vocabulary.take(np.flatnonzero(is_present))
            positions = (is_present.cumsum(dtype=np.int32) - 1)[cells.codes]
            by_transform = present.read(column, recipe.by_column[column.name])
            for transform, keys in by_transform.items():
                if transform.is_linear:
                    transformed[transform] = keys[positions]
                    continue
                dictionary = KeyDictionary()
                codes = dictionary.add(keys)[0][positions]
                size = max(dictionary.size, 1)
                transformed[transform] = drop_repeats(Codes(codes, size, cells.indptr))
        return transformed


@dataclass(frozen=True)
class Dataset:
    """The rows in `partitions`, and what is known of them all.

    `declared` has the ignored columns too. `vocabularies` are the partitions' own, merged, and
    `code_maps` has for each column and partition the merged number of each of its codes. `width` is
    that of numbered features. `class_totals` are sums of weights, and `class_rows` count rows by
    `label_numbers`.
    """

    partitions: Partitioned
    n_rows: int
    width: int
    declared: Declared
    vocabularies: dict[str, Vocabulary]
    code_maps: dict[str, list[Any]]
    classes: Classes
    class_totals: Floats
    class_rows: Ints
    locate: Locator

    @classmethod
    def read(
        cls,
        readers: Partitioned,
        columns: Declared | None,
        declare_new: DeclareNew,
        classes: Classes | None,
    ) -> "Dataset":
        """Read the `columns`, and any that appear later. None is for numbered features.

        `readers` has a `LabelledReader` for each partition.
        """
        threads = readers.threads
        builders = readers.map(partial(_read_partition, columns, declare_new, classes, threads))
        declared: Declared = {}
        for in_partition in builders.gather(lambda builder: builder.declared):
            declared |= in_partition
        builders = builders.map(lambda builder: builder.pad_columns(declared))
        described = builders.gather(_PartitionBuilder.describe)
        sizes, widths, vocabularies, label_counts, locators = zip(*described, strict=True)
        warn_of_totals(list(chain(*builders.gather(lambda builder: builder.total_lines))))
        first_rows = np.cumsum([0, *sizes])
        starts, width = first_rows[:-1].tolist(), max(widths)

        merged, code_maps = {}, {}
        for name in wanted_names(declared):
            parts = [by_name[name] for by_name in vocabularies]
            merged[name], code_maps[name] = merge_vocabularies(parts, first_rows)
        if classes is None:
            counts = LabelCounts()
            for part in label_counts:
                counts.absorb(part)
            classes = counts.classes()

        build = partial(_PartitionBuilder.build, classes=classes, width=width)
        partitions = builders.map(build, starts)
        class_totals = np.sum(partitions.gather(lambda part: part.targets.class_totals), axis=0)
        _check_two_classes(classes, class_totals)
        return cls(
            partitions=partitions,
            n_rows=int(first_rows[-1]),
            width=width,
            declared=declared,
            vocabularies=merged,
            code_maps=code_maps,
            classes=classes,
            class_totals=class_totals,
            class_rows=np.sum(partitions.gather(lambda part: count_classes(part.targets)), axis=0),
            locate=JoinedLocator(starts, locators),
        )

    def weigh_classes(self, config: TrainConfig) -> Any:
        """A weight for each class, or None."""
        weights = config.weigh_classes(self.classes)
        return balanced_weights(self.class_totals) if weights == "balanced" else weights

    def total(self, function: Callable[[Partition], Any]) -> Any:
        return sum(self.partitions.gather(function))

    def gather_codes(self, name: str) -> Codes:
        """A column's codes in all the rows, brought to this process."""
        parts = self.partitions.gather(lambda part: part.codes[name])
        return concat_codes(parts, self.code_maps[name], len(self.vocabularies[name]))

    def add_column(self, name: str, numbers: Floats) -> "Dataset":
        """The same rows with one more column, which has these numbers."""
        first_rows = np.cumsum([0, *self.partitions.gather(lambda part: part.n_rows)])
        by_partition = np.split(numbers, first_rows[1:-1])
        partitions = self.partitions.map(partial(_add_column, name), by_partition)
        parts = partitions.gather(lambda part: part.vocabularies[name])
        vocabulary, code_maps = merge_vocabularies(parts, first_rows)
        return replace(
            self,
            partitions=partitions,
            vocabularies=self.vocabularies | {name: vocabulary},
            code_maps=self.code_maps | {name: code_maps},
        )

    def sample(self, probabilities: Callable[[Partition], Any], seed: int) -> RowSample:
        """Draw each row with its probability, in order. The partitioning makes no difference."""
        drawn = self.partitions.gather(partial(_draw_rows, probabilities, seed))
        numbers, targets, codes = zip(*drawn, strict=True)
        merged_codes = {
            name: concat_codes([part[name] for part in codes], maps, len(self.vocabularies[name]))
            for name, maps in self.code_maps.items()
        }
        return RowSample(
            np.concatenate(numbers), _concat_targets(targets), merged_codes, self.vocabularies
        )


def random_by_row(row_numbers: Ints, seed: int) -> Floats:
    """A uniform number from 0 to 1 that depends only on the row's number and the seed."""
    keys = row_numbers.astype(np.uint64) + np.uint64(1)
    cross_keys(keys, np.full(len(keys), seed % 2**63 + 1, np.uint64))
    return (keys >> np.uint64(11)) * 2.0**-53


def label_numbers(targets: Targets) -> NDArray[np.int16]:
    """Each row's class. A row with any clicks counts as a click."""
    return np.ceil(targets.targets, np.empty(targets.n_rows, np.int16), casting="unsafe")


def count_classes(targets: Targets) -> Ints:
    """The rows of each class, by `label_numbers`."""
    if targets.n_classes > 2:
        return np.bincount(label_numbers(targets), minlength=targets.n_classes)
    n_clicks = np.count_nonzero(targets.targets)
    return np.array([targets.n_rows - n_clicks, n_clicks])


def _check_two_classes(classes: Classes, class_totals: Floats) -> None:
    present = [classes.names[k] for k in np.flatnonzero(class_totals)]
    if len(present) < 2:
        cause = f"every label is {format_names(present)}" if present else "every weight is 0"
        raise ValueError(f"{cause}; a model needs two classes")


class _PartitionBuilder:
    """A partition while it is read, and until the whole dataset's columns and classes are known."""

    def __init__(self, columns: Declared | None, classes: Classes | None) -> None:
        self.targets, self.total_lines = TargetBuilder(classes), list[str]()
        self.declared: Declared = {}
        self._n_rows, self._starts, self._locators = 0, list[int](), list[Locator]()
        self.locate = JoinedLocator(self._starts, self._locators)
        self._builders: dict[str, VocabularyBuilder] = {}
        self._caches: dict[str, CodeCache] = {}
        self._waiting: list[Batch] = []
        self._matrices = RowCache() if columns is None else None
        self.add_columns(columns or {})
        self._first_names = list(self._builders)  # a column that comes later may also go again

    def add_columns(self, columns: Declared) -> None:
        """The rows so far, none of which may be waiting, are missing in these."""
        self.declared |= columns
        for name in wanted_names(columns):
            self._builders[name] = VocabularyBuilder(name, columns[name])
            self._caches[name] = CodeCache(len(self.declared))
            if self._n_rows:
                self._encode(name, [pa.nulls(self._n_rows)])

    def append(self, batch: Batch) -> None:
        self._starts.append(self._n_rows)
        self._locators.append(batch.locate)
        self._n_rows += batch.table.num_rows
        if self._matrices is not None:
            self._matrices.append(Encoder(Recipe.identity(None)).of_batch(batch).matrix)
        elif batch.matrix is not None:
            raise ValueError(f"{batch.file} is LIBSVM text, but the first file is a table")
        else:
            self._waiting.append(batch)

    @property
    def has_full_group(self) -> bool:
        n_waiting = self._n_rows - self._starts[-len(self._waiting)] if self._waiting else 0
        return n_waiting >= max(_GROUP_CELLS // max(len(self._builders), 1), _MIN_GROUP_ROWS)

    def encode_waiting(self, threads: int) -> None:
        """Turn the cells of the batches that wait into codes."""
        names, batches, self._waiting = list(self._builders), self._waiting, []
        for batch in batches:
            if not batch.sparse:
                batch.require(self._first_names)
        tables = [replace(batch, sparse=True).select(names) for batch in batches]

        def encode_column(k: int) -> None:
            self._encode(names[k], [table.column(k) for table in tables])

        run_all(encode_column, range(len(names)), threads)

    def _encode(self, name: str, arrays: list[pa.Array]) -> None:
        for codes in self._builders[name].add(arrays):
            self._caches[name].append(codes)

    def close(self, threads: int) -> None:
        """Free the hash tables, and keep the vocabularies and the codes."""
        pa.default_memory_pool().release_unused()
        names = list(self._builders)
        vocabularies = run_all(lambda name: self._builders.pop(name).vocabulary(), names, threads)
        self._vocabularies = dict(zip(names, vocabularies, strict=True))
        self._codes = {name: self._caches.pop(name).finish() for name in names}
        self._matrix = None if self._matrices is None else self._matrices.finish()
        self._matrices = None

    def pad_columns(self, declared: Declared) -> "_PartitionBuilder":
        """Add, as missing, the columns that only other partitions have."""
        for name in wanted_names(declared):
            if name not in self._vocabularies:
                self._vocabularies[name] = build_vocabulary(name, None, [pa.nulls(self._n_rows)])
                self._codes[name] = Codes(np.zeros(self._n_rows, np.uint8), 1)
        return self

    def describe(self) -> tuple[int, int, dict[str, Vocabulary], LabelCounts, Locator]:
        width = 0 if self._matrix is None else self._matrix.width
        return self._n_rows, width, self._vocabularies, self.targets.counts, self.locate

    def build(self, first_row: int, classes: Classes, width: int) -> Partition:
        matrix = None if self._matrix is None else replace(self._matrix, width=width)
        targets = self.targets.build(classes)
        return Partition(first_row, targets, self._codes, self._vocabularies, matrix)


def _read_partition(
    columns: Declared | None,
    declare_new: DeclareNew,
    classes: Classes | None,
    threads: int,
    labelled: LabelledReader,
) -> _PartitionBuilder:
    builder, reader = _PartitionBuilder(columns, classes), labelled.reader
    with reader, locate_errors(reader.files[0] if reader.files else "the table", builder.locate):
        for batch in labelled.map(lambda batch: batch):
            builder.targets.append(batch)
            if columns is not None and (new := declare_new(batch.batch, list(builder.declared))):
                builder.encode_waiting(threads)
                builder.add_columns(new)
            builder.append(batch.batch)
            if builder.has_full_group:
                builder.encode_waiting(threads)
        builder.encode_waiting(threads)
    builder.close(threads)
    builder.total_lines = labelled.totals
    return builder


def _add_column(name: str, part: Partition, numbers: Floats) -> Partition:
    builder = VocabularyBuilder(name, Column(name, "number"))
    cache = CodeCache(len(part.codes) + 1)
    for codes in builder.add([from_numpy(numbers)]):
        cache.append(codes)
    vocabularies = part.vocabularies | {name: builder.vocabulary()}
    return replace(part, codes=part.codes | {name: cache.finish()}, vocabularies=vocabularies)


def _draw_rows(
    probabilities: Callable[[Partition], Any], seed: int, part: Partition
) -> tuple[Ints, Targets, dict[str, Codes]]:
    by_row = np.broadcast_to(probabilities(part), part.n_rows)

    def draw_blocks() -> Iterator[Ints]:
        for start in range(0, part.n_rows, _DRAW_ROWS):
            stop = min(start + _DRAW_ROWS, part.n_rows)
            block = np.arange(start, stop)
            yield block[random_by_row(part.first_row + block, seed) < by_row[start:stop]]

    rows = np.concatenate([np.empty(0, np.int64), *draw_blocks()])
    codes = {name: column.take(rows) for name, column in part.codes.items()}
    return part.first_row + rows, part.targets.take(rows), codes


def _concat_targets(parts: Sequence[Targets]) -> Targets:
    parts = [part for part in parts if part.n_rows] or parts[:1]
    weights = offsets = None
    if any(part.weights is not None for part in parts):
        each = [np.ones(part.n_rows) if part.weights is None else part.weights for part in parts]
        weights = np.concatenate(each)
    if parts[0].offsets is not None:
        offsets = np.concatenate([np.asarray(part.offsets) for part in parts])
    targets = np.concatenate([part.targets for part in parts])
    return Targets(targets, weights, offsets, parts[0].n_classes)
