"""Holding back each file of clicks and impressions until its total lines are known."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import Floats
from .._io import Batch, CellError, JoinedLocator, Locator, matches_any
from .cells import join_chunks
from .totals import find_totals

# As many rows as a spreadsheet has. A longer file is a log, and is not held in memory.
MAX_REPORT_ROWS = 1 << 20
# A cluster gives a smaller file to one worker, who then sees its rows and its totals together.
MAX_REPORT_BYTES = 1 << 28
_MAX_LISTED_LINES = 40


@dataclass(frozen=True)
class _SubsetLocator:
    """Locates the rows that were kept of a batch. Run k of them was at `sources[k]` in it."""

    locate: Locator
    starts: NDArray[np.int64]
    sources: NDArray[np.int64]

    def __call__(self, row: int) -> str:
        run = self.starts.searchsorted(row, "right") - 1
        return self.locate(int(self.sources[run] + row - self.starts[run]))


@dataclass(frozen=True)
class CountedBatch:
    """A batch with its clicks and impressions, as they are written."""

    batch: Batch
    clicks: Floats
    impressions: Floats
    file_starts: tuple[int, ...] = (0,)

    def keep(self, runs: Sequence[tuple[int, int]], file: str) -> "CountedBatch":
        """These runs of rows, each from a start to a stop."""
        # Arrow's `take` cannot do every type.
        table = pa.concat_batches([self.batch.table[start:stop] for start, stop in runs])
        starts = np.cumsum([0, *(stop - start for start, stop in runs[:-1])])
        locate = _SubsetLocator(self.batch.locate, starts, np.array([start for start, _ in runs]))
        return CountedBatch(
            replace(self.batch, file=file, table=table, locate=locate),
            np.concatenate([self.clicks[start:stop] for start, stop in runs]),
            np.concatenate([self.impressions[start:stop] for start, stop in runs]),
        )


def drop_totals(
    batches: Iterable[CountedBatch], count_names: Sequence[str], locations: list[str]
) -> Iterator[CountedBatch]:
    """The batches without their total lines, whose locations are added to `locations`."""
    by_file = chain.from_iterable(map(_split_off_end_files, batches))
    for _, of_file in groupby(by_file, lambda counted: counted.batch.file):
        report, n_rows = [], 0
        for counted in of_file:
            report.append(counted)
            n_rows += len(counted.clicks)
            if n_rows > MAX_REPORT_ROWS:
                break
        if n_rows > MAX_REPORT_ROWS:
            yield from _refuse_grand_total(chain(_drain(report), of_file))  # noqa: B031
        else:
            yield from _drop_from_report(report, count_names, locations)


def warn_of_totals(locations: Sequence[str]) -> None:
    """One warning for all the lines that were left out, if there are any."""
    if not locations:
        return
    listed = [location.rpartition(" ") for location in locations[:_MAX_LISTED_LINES]]
    files = [
        f"{file} {', '.join(number for _, _, number in lines)}"
        for file, lines in groupby(listed, lambda parts: parts[0])
    ]
    count = "1 total line" if len(locations) == 1 else f"{len(locations):,} total lines"
    more = f"; and {len(locations) - len(listed):,} more" if len(locations) > len(listed) else ""
    warnings.warn(
        f"left out {count}, which would count rows twice: {'; '.join(files)}{more}", stacklevel=3
    )


def _split_off_end_files(counted: CountedBatch) -> Iterator[CountedBatch]:
    """A batch of joined files in three: the first and the last may go on in other batches."""
    files, starts = zip(*counted.batch.file_starts(), strict=True)
    if len(files) == 1:
        yield counted
        return
    yield counted.keep([(0, starts[1])], files[0])
    if len(files) > 2:
        whole_files = counted.keep([(starts[1], starts[-1])], files[1])
        yield replace(whole_files, file_starts=tuple(start - starts[1] for start in starts[1:-1]))
    yield counted.keep([(starts[-1], len(counted.clicks))], files[-1])


def _drain(batches: list[CountedBatch]) -> Iterator[CountedBatch]:
    """Each batch in turn, which the list then no longer keeps in memory."""
    while batches:
        yield batches.pop(0)


def _drop_from_report(
    report: list[CountedBatch], count_names: Sequence[str], locations: list[str]
) -> Iterator[CountedBatch]:
    """`report` is the batches of one file, or one batch of whole files."""
    batches = [counted.batch for counted in report]
    starts = np.cumsum([0, *(len(counted.clicks) for counted in report)]).tolist()
    locate = JoinedLocator(starts[:-1], [batch.locate for batch in batches])
    columns = _other_columns(batches, count_names)
    clicks = np.concatenate([counted.clicks for counted in report])
    impressions = np.concatenate([counted.impressions for counted in report])

    is_total = np.zeros(len(clicks), bool)
    for start, stop in pairwise([*report[0].file_starts, len(clicks)]):
        file = slice(start, stop)
        try:
            is_total[file] = find_totals(
                [column[file] for column in columns], clicks[file], impressions[file]
            )
        except CellError as error:
            raise ValueError(f"{locate(start + (error.row or 0))}: {error.problem}") from None

    for counted, (start, stop) in zip(report, pairwise(starts), strict=True):
        totals = np.flatnonzero(is_total[start:stop]).tolist()
        if not totals:
            yield counted
            continue
        locations.extend(map(counted.batch.locate, totals))
        runs = [(above + 1, below) for above, below in pairwise([-1, *totals, stop - start])]
        yield counted.keep(runs, counted.batch.file)


def _other_columns(batches: list[Batch], count_names: Sequence[str]) -> list[pa.ChunkedArray]:
    """The columns that all the batches have, but for the counts."""
    tables = [dict(zip(b.table.schema.names, b.table.columns, strict=True)) for b in batches]
    columns = [
        join_chunks([table[name] for table in tables])
        for name in tables[0]
        if all(name in table for table in tables) and not matches_any(name, count_names)
    ]
    return [column for column in columns if column is not None]


def _refuse_grand_total(batches: Iterable[CountedBatch]) -> Iterator[CountedBatch]:
    """Pass on a file that is too long to hold. It fails at its end if one line is half of it."""
    sums, largest, location = np.zeros(2), np.zeros(2), ""
    for counted in batches:
        if len(counted.clicks):
            sums += counted.impressions.sum(), counted.clicks.sum()
            row = int(counted.impressions.argmax())
            if counted.impressions[row] > largest[0]:
                largest[:] = counted.impressions[row], counted.clicks[row]
                location = counted.batch.locate(row)
        yield counted
    if location and (2 * largest == sums).all():
        raise ValueError(
            f"{location}: this line is the total of the others, and in a file of over "
            f"{MAX_REPORT_ROWS:,} rows it cannot be left out; delete it"
        )
