"""Holding back each file of clicks and impressions until its total lines are known."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import Floats
from .._io import Batch, CellError, Locator, join_locators
from .cells import Mask, ReportCells
from .totals import find_totals

# As many rows as a spreadsheet has. A longer file is a log, and is not held in memory.
MAX_REPORT_ROWS = 1 << 20
# A cluster gives a smaller file to one worker, who then sees its rows and its totals together.
MAX_REPORT_BYTES = 1 << 28
_MAX_LISTED_LINES = 40
_MAX_LEVELS = 64  # as SQL's CUBE of six columns gives


@dataclass(frozen=True)
class _SubsetLocator:
    """Locates the `rows` that were kept of a batch."""

    locate: Locator
    rows: NDArray[np.intp]

    def __call__(self, row: int) -> str:
        return self.locate(int(self.rows[row]))


@dataclass(frozen=True)
class CountedBatch:
    """A batch with its clicks and impressions, as they are written."""

    batch: Batch
    clicks: Floats
    impressions: Floats

    def drop(self, is_total: Mask) -> "CountedBatch":
        bounds = [-1, *np.flatnonzero(is_total).tolist(), len(is_total)]
        # Arrow's `filter` cannot do every type.
        runs = [self.batch.table[above + 1 : below] for above, below in pairwise(bounds)]
        rows = np.flatnonzero(~is_total)
        locate = _SubsetLocator(self.batch.locate, rows)
        batch = replace(self.batch, table=pa.concat_batches(runs), locate=locate)
        return CountedBatch(batch, self.clicks[rows], self.impressions[rows])


def drop_totals(
    batches: Iterable[CountedBatch], count_names: Sequence[str], locations: list[str]
) -> Iterator[CountedBatch]:
    """The batches without their total lines, whose locations are added to `locations`."""
    for _, of_file in groupby(batches, lambda counted: counted.batch.file):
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


def _drain(batches: list[CountedBatch]) -> Iterator[CountedBatch]:
    """Each batch in turn, which the list then no longer keeps in memory."""
    while batches:
        yield batches.pop(0)


def _drop_from_report(
    report: list[CountedBatch], count_names: Sequence[str], locations: list[str]
) -> Iterator[CountedBatch]:
    """`report` is the batches of one file, or one batch of whole files."""
    batches = [counted.batch for counted in report]
    locate = join_locators(batches)
    cells = ReportCells.encode(batches, count_names)
    clicks = np.concatenate([counted.clicks for counted in report])
    impressions = np.concatenate([counted.impressions for counted in report])

    is_total = np.zeros(len(clicks), bool)
    file_starts = batches[0].file_starts() if len(batches) == 1 else [0]
    for start, stop in pairwise([*file_starts, len(clicks)]):
        file = slice(start, stop)
        try:
            is_total[file] = find_totals(cells.take(file), clicks[file], impressions[file])
        except CellError as error:
            raise ValueError(f"{locate(start + (error.row or 0))}: {error.problem}") from None

    locations.extend(map(locate, np.flatnonzero(is_total).tolist()))
    for counted, in_batch in zip(report, np.split(is_total, locate.starts[1:]), strict=True):
        yield counted.drop(in_batch) if in_batch.any() else counted


def _refuse_grand_total(batches: Iterable[CountedBatch]) -> Iterator[CountedBatch]:
    """Pass on a file that is too long to hold. It fails at its end if it has a grand total.

    Each level of totals counts every row once more, so the file's sums are a small multiple of it.
    """
    sums, largest, location = np.zeros(2), np.zeros(2), ""
    for counted in batches:
        if len(counted.clicks):
            sums += counted.impressions.sum(), counted.clicks.sum()
            row = int(counted.impressions.argmax())
            if counted.impressions[row] > largest[0]:
                largest[:] = counted.impressions[row], counted.clicks[row]
                location = counted.batch.locate(row)
        yield counted
    n_levels = sums[0] // max(largest[0], 1)
    if 2 <= n_levels <= _MAX_LEVELS and (n_levels * largest == sums).all():
        raise ValueError(
            f"{location}: this line is the total of the others, and in a file of over "
            f"{MAX_REPORT_ROWS:,} rows it cannot be left out; delete it, and any subtotals"
        )
