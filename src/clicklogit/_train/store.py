"""Some of a log's rows, read once and kept as a small code for each cell."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from .._features import Column, Numbered, Vocabulary, VocabularyBuilder, locate_errors
from .._glm import CodeCache, Codes, Matrix, RowCache, Targets, run_all
from .._io import JoinedLocator, Locator, Reader
from .._kernels.pages import trim_heap
from .._targets import Classes, LabelCounts, OutcomeCache, Outcomes, TargetOptions

# Batches are numbered this many cells at a time, a column to a thread, whose table then stays warm.
_GROUP_CELLS = 4_000_000
_LEAST_GROUP_ROWS = 4_000  # a column of fewer costs more in Python than in the kernels


@dataclass(frozen=True)
class Facts:
    """What a store tells whoever directs the training."""

    n_rows: int
    vocabularies: dict[str, Vocabulary]
    tally: LabelCounts
    locate: Locator
    width: int


@dataclass(frozen=True)
class Store:
    """For each column, each row's number in its vocabulary; or a `matrix` of numbered features.

    Once `labelled`, it has `targets`, and knows the number of its `first` row in the whole log.
    """

    facts: Facts
    codes: dict[str, Codes]
    matrix: Matrix | None
    outcomes: Outcomes | None
    first: int = 0
    targets: Targets = field(default_factory=lambda: Targets(np.empty(0), None, None, 2))

    @property
    def n_rows(self) -> int:
        return self.facts.n_rows

    def labelled(self, classes: Classes, width: int, first: int) -> Self:
        outcomes, tally = self.outcomes, self.facts.tally
        assert outcomes is not None
        if len(tally):
            outcomes = replace(outcomes, labels=tally.renumbering(classes)[outcomes.labels])
        matrix = self.matrix and replace(self.matrix, width=width)
        targets = outcomes.targets(len(classes.names))
        return replace(self, matrix=matrix, outcomes=None, first=first, targets=targets)


def release_memory() -> None:
    """Hand back what Arrow's allocator and the C library's keep of the arrays that were freed."""
    pa.default_memory_pool().release_unused()
    trim_heap()


def read_store(
    log: Reader,
    columns: Mapping[str, Column | None] | None,
    targets: TargetOptions,
    classes: Classes | None,
    threads: int,
) -> Store:
    """Read the `columns`, each as declared; None is for numbered features."""
    names = list(columns or ())
    collectors = {name: VocabularyBuilder(name, column) for name, column in (columns or {}).items()}
    caches = {name: CodeCache(len(names)) for name in names}
    matrices, outcomes, tally = RowCache(), OutcomeCache(), LabelCounts()
    starts: list[int] = [0]
    places: list[Locator] = []
    place = JoinedLocator(starts, places)
    group_rows = max(_GROUP_CELLS // (len(names) or 1), _LEAST_GROUP_ROWS)

    def groups() -> Iterator[list[pa.RecordBatch]]:
        group: list[pa.RecordBatch] = []
        for part in log.map(targets.labelled):
            batch = part.batch
            outcomes.append(part.outcomes(classes or tally))
            places.append(batch.locate)
            starts.append(starts[-1] + batch.table.num_rows)
            if columns is None:
                matrices.append(Numbered().of_batch(batch).matrix)
            elif batch.matrix is not None:
                raise ValueError(f"{batch.file} is LIBSVM text, but the first file is a table")
            else:
                group.append(batch.select(names))
            if group and starts[-1] - starts[-1 - len(group)] >= group_rows:
                yield group
                group = []
        yield group

    def number(group: list[pa.RecordBatch], k: int) -> None:
        for codes in collectors[names[k]].add(rows.column(k) for rows in group):
            caches[names[k]].append(codes)

    with log:
        for group in groups():
            with locate_errors(log.files[0] if log.files else "the table", place):
                run_all(partial(number, group), range(len(names)), threads)
    pa.default_memory_pool().release_unused()
    found = run_all(lambda name: collectors.pop(name).vocabulary(), names, threads)
    matrix = matrices.finish() if columns is None else None
    vocabularies = dict(zip(names, found, strict=True))
    facts = Facts(starts.pop(), vocabularies, tally, place, matrix.width if matrix else 0)
    codes = {name: cache.finish() for name, cache in caches.items()}
    return Store(facts, codes, matrix, outcomes.finish())
