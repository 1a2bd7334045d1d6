"""Reading rows together with their labels, weights, impressions and offsets."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import astuple, dataclass
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._glm import Floats, GrowingArray, Targets, check_targets
from .._io import LABEL, Batch, CellError, Reader, map_in_order, matches_any, partition_reader
from .classes import Classes, LabelCounts, Labels
from .numbers import CountColumn, NumberColumn, cover_clicks
from .reports import MAX_REPORT_BYTES, CountedBatch, drop_totals, warn_of_totals

Result = TypeVar("Result")

_FORMAT_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class TargetOptions:
    """The names of the target columns. With `impressions`, the label is a count of clicks."""

    label: str = LABEL
    weight: str | None = None
    impressions: str | None = None
    offset: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in astuple(self) if name is not None)

    def feature_roles(self, roles: Mapping[str, str]) -> dict[str, str]:
        """The roles, without those that give the format of a target column's numbers."""
        numeric = self.names if self.impressions is not None else self.names[1:]
        return {name: role for name, role in roles.items() if not matches_any(name, numeric)}


@dataclass(frozen=True)
class LabelledBatch:
    """A batch with its target columns parsed. Beside `impressions`, `labels` are the clicks."""

    batch: Batch
    labels: Labels | Floats
    weights: Floats | None
    impressions: Floats | None
    offsets: Floats | None

    def targets(self, classes: Classes) -> Targets:
        labels = classes.encode(self.labels) if isinstance(self.labels, Labels) else self.labels
        return _make_targets(classes, labels, self.weights, self.impressions, self.offsets)


def _make_targets(
    classes: Classes,
    labels: NDArray[Any],
    weights: Floats | None = None,
    impressions: Floats | None = None,
    offsets: Floats | None = None,
) -> Targets:
    n_classes = len(classes.names)
    if offsets is not None and n_classes > 2:
        raise ValueError(f"an offset column needs two classes, and there are {n_classes}")
    return check_targets(
        len(labels), labels, n_classes, weights=weights, impressions=impressions, offsets=offsets
    )


@dataclass(frozen=True)
class _Parser:
    """The target columns with their formats settled. Any thread or process may use it."""

    label: str
    weights: NumberColumn | None = None
    offsets: NumberColumn | None = None
    clicks: CountColumn | None = None
    impressions: CountColumn | None = None

    @classmethod
    def infer(cls, reader: Reader, options: TargetOptions, roles: Mapping[str, str]) -> "_Parser":
        if len(options.names) == 1:
            return cls(options.label)
        sample = reader.sample(_FORMAT_SAMPLE_ROWS, one_file=True)
        columns: dict[str, Any] = {}
        if options.weight is not None:
            columns["weights"] = NumberColumn.infer(options.weight, sample, roles, signed=False)
        if options.offset is not None:
            columns["offsets"] = NumberColumn.infer(options.offset, sample, roles, signed=True)
        if options.impressions is not None:
            columns["clicks"] = CountColumn.infer(options.label, sample, roles)
            columns["impressions"] = CountColumn.infer(options.impressions, sample, roles)
        return cls(options.label, **columns)

    def parse_labelled(self, batch: Batch) -> LabelledBatch:
        return self._add_numbers(batch, Labels.read(batch, self.label), None)

    def read_counts(self, batch: Batch) -> CountedBatch:
        assert self.clicks is not None and self.impressions is not None
        return CountedBatch(batch, self.clicks.read(batch), self.impressions.read(batch))

    def parse_counted(self, counted: CountedBatch) -> LabelledBatch:
        """For a report whose totals are gone, since their weights and offsets may be empty."""
        try:
            impressions = cover_clicks(counted.clicks, counted.impressions)
        except CellError as error:
            raise counted.batch.cell_error(error.row or 0, self.label, error.problem) from None
        return self._add_numbers(counted.batch, counted.clicks, impressions)

    def _add_numbers(
        self, batch: Batch, labels: Labels | Floats, impressions: Floats | None
    ) -> LabelledBatch:
        weights = None if self.weights is None else self.weights.read(batch)
        offsets = None if self.offsets is None else self.offsets.read(batch)
        return LabelledBatch(batch, labels, weights, impressions, offsets)


class LabelledReader:
    """A reader's batches with their target columns parsed, and without a report's total lines.

    `roles` are the user's, by column; one for a target column says how its numbers are written.
    A pass ends with a warning that names the lines that it left out. A partition only keeps their
    locations, in `totals`.
    """

    def __init__(self, reader: Reader, options: TargetOptions, roles: Mapping[str, str]) -> None:
        self.reader = reader
        self.totals: list[str] = []
        self._options, self._roles = options, roles
        self._parser: _Parser | None = None
        self._is_partition = False
        self._sampled_pass: Iterator[CountedBatch] | None = None

    def sample(self, n_rows: int, one_file: bool) -> list[LabelledBatch]:
        """As `Reader.sample`."""
        parser = self._get_parser()
        if self._options.impressions is None:
            return [parser.parse_labelled(batch) for batch in self.reader.sample(n_rows, one_file)]
        rows, taken, sample = self._start_pass(parser), [], list[LabelledBatch]()
        for counted in rows:
            taken.append(counted)
            if one_file and sample and counted.batch.file != sample[0].batch.file:
                break
            if len(counted.clicks):
                sample.append(parser.parse_counted(counted))
            n_rows -= len(counted.clicks)
            if n_rows <= 0:
                break
        self._sampled_pass = chain(iter(taken), rows)
        return sample

    def map(self, function: Callable[[LabelledBatch], Result]) -> Iterator[Result]:
        """As `Reader.map`."""
        parser = self._get_parser()
        if self._options.impressions is None:
            return self.reader.map(lambda batch: function(parser.parse_labelled(batch)))
        return self._map_reports(parser, function)

    def partition(self, n: int) -> list["LabelledReader"]:
        """At most `n` readers that can be pickled, and that together give every row once.

        They leave it to the caller to `warn_of_totals`, since a worker's warnings reach nobody.
        """
        whole_below = 0 if self._options.impressions is None else MAX_REPORT_BYTES
        partitions = []
        for reader in partition_reader(self.reader, n, whole_below):
            partition = LabelledReader(reader, self._options, self._roles)
            partition._parser, partition._is_partition = self._get_parser(), True
            partitions.append(partition)
        return partitions

    def _get_parser(self) -> _Parser:
        if self._parser is None:
            self._parser = _Parser.infer(self.reader, self._options, self._roles)
        return self._parser

    def _start_pass(self, parser: _Parser) -> Iterator[CountedBatch]:
        """The batches without their total lines. A pass that `sample` has begun goes on."""
        rows, self._sampled_pass = self._sampled_pass, None
        if rows is not None:
            return rows
        assert self._options.impressions is not None
        self.totals = []
        count_names = [self._options.label, self._options.impressions]
        return drop_totals(self.reader.map(parser.read_counts), count_names, self.totals)

    def _map_reports(
        self, parser: _Parser, function: Callable[[LabelledBatch], Result]
    ) -> Iterator[Result]:
        rows = self._start_pass(parser)
        results = map_in_order(
            lambda counted: function(parser.parse_counted(counted)), rows, self.reader.threads
        )
        with closing(results):
            yield from results
        if not self._is_partition:
            warn_of_totals(self.totals)
            self.totals = []


class TargetBuilder:
    """Collects the targets of many batches. Without `classes`, it counts the labels."""

    def __init__(self, classes: Classes | None) -> None:
        self.counts = LabelCounts()
        self._classes = classes
        self._arrays: dict[str, GrowingArray] = {}

    def append(self, batch: LabelledBatch) -> None:
        labels: Labels | NDArray[Any] = batch.labels
        if isinstance(labels, Labels):
            encode = self.counts.add if self._classes is None else self._classes.encode
            labels = encode(labels)
        columns = {
            "labels": labels,
            "weights": batch.weights,
            "impressions": batch.impressions,
            "offsets": batch.offsets,
        }
        for name, values in columns.items():
            if values is not None:
                self._arrays.setdefault(name, GrowingArray(values.dtype)).append(values)

    def build(self, classes: Classes) -> Targets:
        """`classes` are the given ones, or those of the `counts` of the whole dataset."""
        arrays = {name: array.finish() for name, array in self._arrays.items()}
        labels = arrays.pop("labels", np.empty(0, np.int32))
        if len(self.counts):
            labels = self.counts.class_numbers(classes)[labels]
        return _make_targets(classes, labels, **arrays)
