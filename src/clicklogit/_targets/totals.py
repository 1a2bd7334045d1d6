"""Finding a report's total lines, which would count its rows twice, by their arithmetic.

A line is a total if its impressions and clicks are both the sums of some rows', and chance would
hardly make them so. There are too many sets of rows to try, so two searches propose them:

- Lines that share a form are suspects: they leave one column blank, are called totals, or have a
  column's heaviest values. The other lines are summed as a whole, in the runs between suspects,
  and by their cells, and the suspects are looked up among those sums.
- A pivot table's subtotals may have no form of their own, but they cut the report into runs.

A name or a blank cell alone never makes a total, but a heading such as `Total: Account` does,
together with a blank cell where no row has one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._glm import Floats
from .._io import CellError
from .._kernels.reports import MAX_DEPTH, cut_into_runs
from .cells import BLANK, HEADING, NAME, Mask, ReportCells

Codes = NDArray[np.integer[Any]]
# Impressions + 1j * hundredths of clicks, so that NumPy adds, sorts and looks up the two as a pair.
Counts = NDArray[np.complex128]

# The greatest probability of a coincidence at which lines are taken for totals.
_SIGNIFICANCE = 1e-5
# The same for lines that also look like totals, and that account for every row.
_SIGNIFICANCE_WITH_FORM = 1e-3
# This bounds the work.
_MAX_SUSPECT_SETS = 8
# A total may fall a little short of its rows, if they were rounded or counted later.
_NEARLY_ALL = 0.9
# Among fewer rows, a line may well have values that no other has, or by chance be the last.
_MIN_ROWS_FOR_VALUES, _MIN_ROWS_FOR_POSITION = 20, 100


def find_totals(cells: ReportCells, clicks: Floats, impressions: Floats) -> Mask:
    """Which lines of one report are totals.

    Raises CellError for a line that looks like a total and outweighs the rows, but is not a sum.
    """
    is_total = np.zeros(len(clicks), bool)
    if not len(clicks) or impressions.sum() > 2**53:  # past which floats do not add exactly
        return is_total
    # A sum of two rows is at least twice the smaller, but a report may have one row, or none.
    if impressions.max() < 2 * impressions.min() and not cells.find_lines(HEADING):
        return is_total
    counts = np.empty(len(clicks), np.complex128)
    np.rint(impressions, counts.real)
    np.rint(100 * clicks, counts.imag)
    lines = np.arange(len(counts))
    for _ in range(2 * MAX_DEPTH):
        report = _Report(counts, cells)
        found = report.confirm_totals()
        if found is None:
            report.refuse_doubtful_total(lines)
            break
        is_total[lines[found]] = True
        if is_total.all():
            break
        rest = np.delete(np.arange(len(lines)), found)
        lines, counts, cells = lines[rest], counts[rest], cells.take(rest)
    return is_total


@dataclass(frozen=True)
class _Groups:
    """Lines in groups: each line's group, and each group's sum and number of nonzero lines."""

    codes: Codes
    sums: Counts
    sizes: NDArray[np.intp]

    @classmethod
    def sum(cls, codes: Codes, counts: Counts, n_groups: int = 0) -> Self:
        sums = np.bincount(codes, counts.real, n_groups).astype(np.complex128)
        sums.imag = np.bincount(codes, counts.imag, n_groups)
        return cls(codes, sums, np.bincount(codes[counts != 0], minlength=len(sums)))

    def without(self, lines: Codes, counts: Counts) -> "_Groups":
        """The sums and sizes when these lines are not counted."""
        removed = _Groups.sum(self.codes[lines], counts[lines], len(self.sums))
        return _Groups(self.codes, self.sums - removed.sums, self.sizes - removed.sizes)


class _Form(Enum):
    BLANK = "leaves cells empty as a total does"
    NAMED = "is worded like a total"
    HEAVY = "stands out as a total does"


@dataclass(frozen=True)
class _Suspects:
    """The numbers of some lines that share a form."""

    form: _Form
    lines: Codes

    @property
    def is_one_block(self) -> bool:
        return bool(self.lines[-1] - self.lines[0] == len(self.lines) - 1)


class _Report:
    """The lines of a report that have not yet been found to be totals."""

    def __init__(self, counts: Counts, cells: ReportCells) -> None:
        self._counts, self._cells = counts, cells
        self._sum = counts.sum()
        self._impressions = np.ascontiguousarray(counts.real)
        self._is_named, self._is_sure = self._find_named_lines()
        # The smaller a set, the less likely it is to have rows among its totals.
        self._suspect_sets = sorted(
            self._find_suspects(),
            key=lambda suspects: (suspects.form is not _Form.NAMED, len(suspects.lines)),
        )

    @cached_property
    def _by_column(self) -> list[_Groups]:
        return [_Groups.sum(codes, self._counts) for codes in self._cells.renumber()]

    def confirm_totals(self) -> Codes | None:
        """Some lines that are totals, by the first search that finds any. The surest are first."""
        for suspects in self._suspect_sets:
            if self._has_grand_total(suspects):
                # The other lines are all the rows, so the suspects that do not add up are totals
                # too, such as those that also cover rows which were filtered out of the report.
                return suspects.lines
        if (subtotals := _find_pivot_subtotals(self._counts)) is not None:
            return subtotals

        partial = None
        for suspects in self._choose_suspects():
            for groups in self._group_rows(suspects):
                if (found := self._match_every_group(suspects, groups)) is not None:
                    return found
                if partial is None and suspects.form is not _Form.HEAVY:
                    partial = self._match_some_groups(suspects, groups)
        if partial is None and self._is_sure.any():
            return np.flatnonzero(self._is_sure)
        return partial

    def refuse_doubtful_total(self, line_numbers: Codes) -> None:
        """Stop at lines that are about as large as all the rows, as a total of them would be."""

        def error(line: int, form: _Form) -> CellError:
            rename = "give it another name and " if form is _Form.NAMED else ""
            return CellError(
                f"this line {form.value} and would outweigh the rows, but their sums do not prove "
                f"it to be one; delete the total lines or, if it is a row, {rename}move it to the "
                "middle of the report",
                int(line_numbers[line]),
            )

        for suspects in self._suspect_sets:
            is_blank_end = suspects.form is _Form.BLANK and self._is_header_or_footer(suspects)
            if suspects.form is not _Form.NAMED and not is_blank_end:
                continue
            counts = self._counts[suspects.lines]
            largest = suspects.lines[counts.real.argmax()]
            # Rows with a blank cell may well outweigh the others together, but hardly alone.
            amount = counts.sum() if suspects.form is _Form.NAMED else self._counts[largest]
            if _outweighs(amount, self._sum - counts.sum()):
                raise error(largest, suspects.form)
        if (line := self._find_outsider()) is not None:
            raise error(line, _Form.HEAVY)

    def _find_outsider(self) -> int | None:
        """A line that is unlike the rows, and outweighs them from above or from below."""
        counts, n_lines = self._counts, len(self._counts)
        if _outweighs(counts[0], self._sum - counts[0]) and self._has_new_values(0, slice(1, None)):
            return 0
        footer = n_lines - n_lines // 5
        largest = self._impressions[footer:].max(initial=0)
        if largest < _NEARLY_ALL * self._impressions[:footer].sum():
            return None
        for line in np.flatnonzero(_outweighs(counts, counts.cumsum() - counts)).tolist():
            if line >= footer and self._has_new_values(line, slice(line)):
                return line
        is_sorted = self._impressions[:-1].argmax() >= footer
        if n_lines > _MIN_ROWS_FOR_POSITION and not is_sorted:
            return n_lines - 1 if _outweighs(counts[-1], self._sum - counts[-1]) else None
        return None

    def _has_new_values(self, line: int, rows: slice) -> bool:
        """Whether a line has a value that no row has, in most of the report's dimensions.

        Those are the columns in which every value of the rows repeats.
        """
        if len(self._counts[rows]) < _MIN_ROWS_FOR_VALUES:
            return False
        is_new = []
        for codes in self._cells.codes:
            values, sizes = np.unique(codes[rows], return_counts=True)
            if len(values) > 1 and sizes.min() > 1:
                is_new.append(codes[line] not in values)
        return 2 * sum(is_new) > len(is_new)

    def _find_suspects(self) -> Iterator[_Suspects]:
        # Of the forms that pick the same lines, the first says most.
        found = [
            (_Form.NAMED, self._is_named),
            *((_Form.BLANK, mask) for mask in self._cells.find_lines(BLANK)),
            *((_Form.HEAVY, mask) for mask in self._cells.find_heavy_lines(self._impressions)),
        ]
        seen = set()
        for form, mask in found:
            (lines,) = mask.nonzero()
            if 0 < len(lines) < len(mask) and (key := lines.tobytes()) not in seen:
                seen.add(key)
                yield _Suspects(form, lines)

    def _find_named_lines(self) -> tuple[Mask, Mask]:
        """Lines worded like a total that do not pass for a brand's rows, and the sure ones."""
        is_named, has_heading, has_blank = np.zeros((3, len(self._counts)), bool)
        if not (names := self._cells.find_lines(NAME)):
            return is_named, is_named
        is_named = np.logical_or.reduce(names)
        for mask in self._cells.find_lines(HEADING):
            has_heading |= mask
        for mask in self._cells.find_lines(BLANK):
            if not mask[~is_named].any():
                has_blank |= mask
        stands_out = has_heading | has_blank
        if np.count_nonzero(is_named) == 1:
            stands_out[[0, -1]] = True
        return is_named & stands_out, has_heading & has_blank

    def _is_header_or_footer(self, suspects: _Suspects) -> bool:
        """Whether the suspects are a few lines that together begin or end the report."""
        lines, n_lines = suspects.lines, len(self._counts)
        is_at_an_end = bool(lines[0] == 0 or lines[-1] == n_lines - 1)
        return is_at_an_end and suspects.is_one_block and 5 * len(lines) < n_lines

    def _choose_suspects(self) -> list[_Suspects]:
        """The sets that may be subtotals: in sum a multiple of the rows, or each much larger.

        A sum of rows is several times a typical row, where a row with a blank cell is not.
        """
        chosen: list[_Suspects] = []
        if not self._suspect_sets:
            return chosen
        log_sizes = np.log1p(self._impressions.astype(np.float32))
        for suspects in self._suspect_sets:
            lines = suspects.lines
            amount = self._impressions[lines].sum()
            rest = self._sum.real - amount
            if not amount or not rest:
                continue
            n_suspects = np.count_nonzero(log_sizes[lines])
            n_others = np.count_nonzero(log_sizes) - n_suspects
            log_amount = log_sizes[lines].sum()
            # Of geometric means, which one large row does not move.
            log_ratio = log_amount / n_suspects - (log_sizes.sum() - log_amount) / n_others
            if (amount <= MAX_DEPTH * rest and amount % rest == 0) or log_ratio > np.log(2):
                chosen.append(suspects)
        return chosen[:_MAX_SUSPECT_SETS]

    def _group_rows(self, suspects: _Suspects) -> Iterator[_Groups]:
        """The ways in which the suspects might sum up the other lines."""
        lines, counts = suspects.lines, self._counts
        runs = np.repeat(np.arange(len(lines) + 1), np.diff(lines, prepend=0, append=len(counts)))
        yield _Groups.sum(runs, counts).without(lines, counts)

        # A subtotal by several columns repeats its rows' cells in each of them.
        keys = []
        for all_lines in self._by_column:
            groups = all_lines.without(lines, counts)
            yield groups
            has_rows = groups.sizes > 0
            if has_rows.sum() > 1 and (all_lines.sizes > groups.sizes)[has_rows].all():
                keys.append(groups.codes)
        if len(keys) > 1:
            codes = np.zeros(len(counts), np.int64)
            for key in keys:
                _, codes = np.unique(codes * (int(key.max()) + 1) + key, return_inverse=True)
            yield _Groups.sum(codes, counts).without(lines, counts)

    def _has_grand_total(self, suspects: _Suspects) -> bool:
        counts = self._counts[suspects.lines]
        if self._sum - counts.sum() not in counts:
            return False
        whole = _Groups.sum(np.zeros(len(self._counts), np.intp), self._counts)
        rows = whole.without(suspects.lines, self._counts)
        return self._match_every_group(suspects, rows) is not None

    def _match_every_group(self, suspects: _Suspects, groups: _Groups) -> Codes | None:
        """The totals among the suspects, if every group has one."""
        counts, filled = self._counts[suspects.lines], np.flatnonzero(groups.sizes)
        if len(filled) > len(counts) or not np.isin(groups.sums[filled], counts).all():
            return None
        level = _SIGNIFICANCE if suspects.form is _Form.HEAVY else _SIGNIFICANCE_WITH_FORM
        if _joint_chance(groups.sums[filled], self._chances(suspects, groups, filled)) > level:
            return None
        # As with a grand total, the rest go too, unless they may be rows with a blank cell.
        if suspects.is_one_block or suspects.form is _Form.NAMED:
            return suspects.lines
        return suspects.lines[np.isin(counts, groups.sums)]

    def _match_some_groups(self, suspects: _Suspects, groups: _Groups) -> Codes | None:
        """The totals among the suspects, where any one of many groups could match by chance."""
        counts, tried = self._counts[suspects.lines], np.flatnonzero(groups.sizes > 1)
        # A match must be unlikely on its own, or a coincidence would pass beside true totals.
        level = 0.01 / max(len(tried), 1)
        large = tried[_chance_of_sum(groups.sums[tried], 1) < level]
        matched = large[np.isin(groups.sums[large], counts)]
        if not len(matched):
            return None
        chances = self._chances(suspects, groups, matched)
        sums = groups.sums[matched[chances < level]]
        if _joint_chance(sums, len(tried) * chances[chances < level]) > _SIGNIFICANCE:
            return None
        return suspects.lines[np.isin(counts, sums)]

    def _chances(self, suspects: _Suspects, groups: _Groups, chosen: Codes) -> Floats:
        """For each chosen group, the probability that some suspect equals its sum by chance."""
        impressions = self._counts.real.astype(np.int64)
        suspected = np.sort(impressions[suspects.lines])
        impressions[suspects.lines] = 0
        steps = np.zeros(len(groups.sums), np.int64)
        np.gcd.at(steps, groups.codes, impressions)

        sums = groups.sums[chosen]
        n_near = suspected.searchsorted(2 * sums.real) - suspected.searchsorted(sums.real / 2)
        chances = np.maximum(n_near, 1) * _chance_of_sum(sums, steps[chosen])
        # That a line repeats a single row is no evidence.
        return np.where(groups.sizes[chosen] > 1, chances, 1.0)


def _outweighs(line: Any, rows: Any) -> Any:
    """Whether counts are at least about as large as the rows', in impressions and in clicks."""
    least = _NEARLY_ALL * rows
    return (line.real >= least.real) & (line.imag >= least.imag) & (rows.real > 0)


def _find_pivot_subtotals(counts: Counts) -> Codes | None:
    """The outermost totals of a report in which each run of rows has its total below, or above."""
    nonzero = np.arange(len(counts))
    if not counts.real.all():
        (nonzero,) = counts.nonzero()
        counts = counts[nonzero]
    pairs, found = counts.view(np.float64).reshape(-1, 2), np.empty(len(counts), np.int64)
    for step in (1, -1):
        lines, ordered = nonzero[::step], counts[::step]
        for depth in range(MAX_DEPTH, 0, -1):
            if not (n_totals := cut_into_runs(pairs[::step], depth, found)):
                continue
            totals = found[:n_totals][::-1]
            starts = np.append(0, totals[:-1] + 1)
            steps = np.gcd.reduceat(ordered.real.astype(np.int64), starts)
            chances = _chance_of_sum(ordered[totals], steps)
            lengths = totals - starts
            chances[1:] *= lengths[1:]  # all runs but the first could have begun at any line
            chances[lengths <= depth] = 1.0
            if _joint_chance(ordered[totals], chances) <= _SIGNIFICANCE:
                return lines[totals]
    return None


def _chance_of_sum(sums: Counts, steps: Codes | int) -> Floats:
    """The probability that a row of about a sum's size has exactly its impressions and clicks.

    Its impressions could be any multiple of the step, the rows' greatest common divisor, so round
    numbers prove little. Its clicks are at best binomial at the same rate, and at the mode.
    """
    impressions, clicks = np.maximum(sums.real, 1), sums.imag / 100
    variance = np.maximum(clicks * (1 - clicks / impressions), 0)
    return np.maximum(steps, 1) / impressions / np.sqrt(1 + 2 * np.pi * variance)


def _joint_chance(sums: Counts, chances: Floats) -> float:
    """The probability of all these coincidences. Equal sums count once: rows may repeat."""
    _, distinct = np.unique(sums, return_index=True)
    with np.errstate(under="ignore"):
        return float(np.minimum(chances[distinct], 1).prod())
