"""The target columns that hold numbers: clicks, impressions, weights and offsets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa

from .._features import Column, build_vocabulary, infer_number_column, locate_errors, read_numbers
from .._glm import Floats
from .._io import Batch, CellError, as_table, join_locators, matches_any, text_bytes

# What reports write where they have no value, such as Google's ` --`.
DASHES = "-\u2013\u2014"
_NUMBER_ROLES = ("number", "count", "linear")
# Platforms count a click on the day that it happens, and two clicks on one impression as two, so
# a small row may have more clicks than impressions. Far more is a slip, or the wrong column.
_MAX_CLICKS_PER_IMPRESSION, _SPARE_CLICKS = 2, 20


@dataclass(frozen=True)
class NumberColumn:
    """A column of weights or offsets, in which every cell is a finite number."""

    column: Column
    signed: bool

    @classmethod
    def infer(
        cls, name: str, sample: Sequence[Batch], roles: Mapping[str, str], signed: bool
    ) -> Self:
        chunks = [batch.column(name) for batch in sample]
        given = _find_format(name, roles)
        inferred = cls(_infer_from_sample(name, sample, chunks, given, is_count=False), signed)
        if not signed and not inferred.column.format:
            as_counts = _infer_from_sample(name, sample, chunks, given, is_count=True)
            if as_counts.format == "decimal-comma":
                inferred._refuse_thousands_points(sample)
        return inferred

    def read(self, batch: Batch) -> Floats:
        with locate_errors(batch.file, batch.locate):
            numbers = read_numbers(self.column, batch.column(self.column.name))
            _check_numbers(numbers, self.column.name, self.signed)
        return numbers

    def _refuse_thousands_points(self, sample: Sequence[Batch]) -> None:
        """Stop at weights such as `24.500` beside `870`, which may well be counts."""
        for batch in sample:
            with locate_errors(batch.file, batch.locate):
                cells = batch.column(self.column.name)
                plain = read_numbers(self.column, cells)
                grouped = read_numbers(replace(self.column, format="decimal-comma"), cells)
            has_point = grouped > plain
            if has_point.any() and (plain[~has_point] >= 10).any():
                raise batch.cell_error(
                    int(has_point.argmax()),
                    self.column.name,
                    "the point may mark thousands; if so, give the column the role "
                    "number:decimal-comma, and if not, number:thousands-comma",
                )


@dataclass(frozen=True)
class CountColumn:
    """A column of clicks or impressions, in which an empty cell or a dash is 0.

    `column` is None for whole counts. In those, `2,196` and `24.500` can only have thousands marks,
    so they are read alike wherever they first appear, and each file may have its own marks.
    """

    name: str
    column: Column | None

    @classmethod
    def infer(cls, name: str, sample: Sequence[Batch], roles: Mapping[str, str]) -> Self:
        given = _find_format(name, roles)
        chunks = [_clear_dashes(batch.column(name)) for batch in sample]
        inferred = cls(name, _infer_from_sample(name, sample, chunks, given, is_count=True))
        if inferred.column and inferred.column.unit == "%":
            raise ValueError(
                f"{sample[0].file}: column {name!r} holds percentages; with impressions, the label "
                "must be the column that counts the clicks, and not their rate"
            )
        if given or any((inferred.read(batch) % 1).any() for batch in sample):
            return inferred
        return cls(name, None)

    def read(self, batch: Batch) -> Floats:
        cells = _clear_dashes(batch.column(self.name))
        starts = batch.file_starts() if self.column is None and _may_have_format(cells) else [0]
        counts = np.empty(len(cells))
        for start, stop in pairwise([*starts, len(cells)]):
            try:
                counts[start:stop] = self._parse(cells[start:stop])
            except CellError as error:
                location = batch.locate(start + (error.row or 0))
                raise ValueError(f"{location}: {error.problem}") from None
        return counts

    def _parse(self, cells: pa.Array) -> Floats:
        numbers = read_numbers(self.column or _infer(self.name, [cells], "", is_count=True), cells)
        counts = np.where(np.isnan(numbers), 0.0, numbers)
        _check_numbers(counts, self.name, signed=False)
        return counts


def read_offsets(rows: Any, name: str, roles: Mapping[str, str] | None = None) -> Floats:
    """The offsets of rows to be scored: a `Batch`, or a table such as `{name: [cell]}`."""
    if isinstance(rows, Batch):
        return NumberColumn.infer(name, [rows], roles or {}, signed=True).read(rows)
    cells = as_table(rows, [name]).column(0).combine_chunks()
    column = _infer(name, [cells], _find_format(name, roles or {}), is_count=False)
    offsets = read_numbers(column, cells)
    _check_numbers(offsets, name, signed=True)
    return offsets


def cover_clicks(clicks: Floats, impressions: Floats) -> Floats:
    """The impressions, raised to the clicks where those are a few more, so that none is lost."""
    if not (clicks > impressions).any():
        return impressions
    excess = clicks - _MAX_CLICKS_PER_IMPRESSION * impressions
    if excess.max() > _SPARE_CLICKS or excess.sum() > _SPARE_CLICKS:
        row = int(excess.argmax())
        raise CellError(
            f"{clicks[row]:,.15g} clicks are more than {impressions[row]:,.15g} impressions can "
            "have; correct or delete the row, or see whether the two columns are the right ones",
            row,
        )
    return np.maximum(impressions, clicks)


def _find_format(name: str, roles: Mapping[str, str]) -> str:
    """The format in the column's role, such as `thousands-comma`, or "" if none is given."""
    for column, given in roles.items():
        if matches_any(column, [name]):
            role, _, format = given.partition(":")
            if role not in _NUMBER_ROLES:
                raise ValueError(
                    f"column {name!r} is no feature, so its role can only say how its numbers are "
                    f"written: number:thousands-comma or number:decimal-comma, not {given!r}"
                )
            return format
    return ""


def _infer(name: str, chunks: list[pa.Array], format: str, is_count: bool) -> Column:
    texts = [chunk for chunk in chunks if _may_have_format(chunk)]
    if not texts:
        return Column(name, "number", format)
    return infer_number_column(build_vocabulary(name, None, texts), is_count, format)


def _infer_from_sample(
    name: str, sample: Sequence[Batch], chunks: list[pa.Array], format: str, is_count: bool
) -> Column:
    with_text = [b for b, chunk in zip(sample, chunks, strict=True) if _may_have_format(chunk)]
    with locate_errors(sample[0].file, join_locators(with_text)):
        return _infer(name, chunks, format, is_count)


def _may_have_format(cells: pa.Array) -> bool:
    """False for typed numbers, and for the bare digits that most logs have."""
    if cells.type in (pa.string(), pa.large_string()):
        text = text_bytes(cells)
        return bool(text) and not text.isdigit()
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _clear_dashes(cells: pa.Array) -> pa.Array:
    if not _may_have_format(cells):
        return cells
    import pyarrow.compute as pc  # slow to import, and only reports need it

    return pc.replace_substring_regex(cells.cast(pa.large_string()), rf"^\s*[{DASHES}]+\s*$", "")


def _check_numbers(numbers: Floats, name: str, signed: bool) -> None:
    valid = np.isfinite(numbers) if signed else np.isfinite(numbers) & (numbers >= 0)
    if valid.all():
        return
    row = int(valid.argmin())
    if np.isnan(numbers[row]):
        problem = "has a missing value, where every row needs a finite number"
    elif np.isinf(numbers[row]):
        problem = f"holds {numbers[row]}, which is not a finite number"
    else:
        problem = f"holds {numbers[row]:g}, which is negative"
    raise CellError(f"column {name!r} {problem}", row)
