"""What the cells of a report's other columns say: which are equal, blank, or worded as totals."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._features import missing_words
from .._glm import Floats, KeyDictionary
from .._io import Batch, from_numpy, matches_any, to_codes
from .._kernels.reports import find_heavy_values, hash_texts
from .numbers import DASHES

Mask = NDArray[np.bool_]

# A cell's flags. A name ends with a word for a total, or begins with one and a dash or a colon.
# A product may be named `Total` or `Colgate Total`, but not with a heading, as in `Total: Account`.
BLANK, NAME, HEADING = 1, 2, 4

_TOTAL = (
    r"(grand |sub-?|sous-)?(total[es]?|totaal|totalt|toplam|gesamt(ergebnis)?|summe?|suma|"
    r"łącznie|celkem|yhteensä|i alt|összesen|итого|всего|tổng cộng|合計|总计|總計|총계|합계)"
)
_HEADING = rf"(?i)^\s*{_TOTAL}\s*[:\x{{ff1a}}]"
_NAME = rf"(?i)(^|\s){_TOTAL}\s*$|^\s*{_TOTAL}\s*([:\x{{ff1a}}]|[{DASHES}] )"
_TEXT = pa.large_string()


@dataclass(frozen=True)
class ReportCells:
    """A code and flags for each column and line. Within a column, equal cells have equal codes."""

    codes: NDArray[np.int32]
    flags: NDArray[np.uint8]
    n_codes: int

    @classmethod
    def encode(cls, batches: Sequence[Batch], count_names: Sequence[str]) -> Self:
        """The columns of single values, but for the counts and for the rare keys of JSON lines."""
        schema = batches[0].table.schema
        names = [
            field.name
            for field in schema
            if not pa.types.is_nested(field.type) and not matches_any(field.name, count_names)
        ]
        shape = len(names), sum(batch.table.num_rows for batch in batches)
        codes, flags = np.zeros(shape, np.int32), np.zeros(shape, np.uint8)
        distinct: list[pa.Array] = []
        for name in names:
            with suppress(ValueError, pa.ArrowException):  # an unused column may hold anything
                chunks = [batch.column(name) for batch in batches]
                distinct.append(_encode_column(chunks, codes[len(distinct)]))
        for k, by_code in enumerate(_flag_cells(distinct)):
            if by_code.any():
                flags[k] = by_code[codes[k]]
        n_columns = len(distinct)
        return cls(codes[:n_columns], flags[:n_columns], max([1, *map(len, distinct)]))

    def take(self, lines: slice | NDArray[np.intp]) -> Self:
        return replace(self, codes=self.codes[:, lines], flags=self.flags[:, lines])

    def renumber(self) -> Sequence[NDArray[np.int32]]:
        """Each column's codes, which are then fewer than the lines, even if those were taken."""
        if self.n_codes <= self.codes.shape[1]:
            return list(self.codes)
        return [np.unique(codes, return_inverse=True)[1].astype(np.int32) for codes in self.codes]

    @cached_property
    def _column_flags(self) -> list[int]:
        return list(np.bitwise_or.reduce(self.flags, axis=1).tolist())

    def find_lines(self, flag: int) -> list[Mask]:
        """For each column in which some cells have the flag, their lines."""
        columns = (k for k, flags in enumerate(self._column_flags) if flags & flag)
        return [self.flags[k] & flag != 0 for k in columns]

    def find_heavy_lines(self, impressions: Floats) -> list[Mask]:
        """For each column with heavy values, as the kernel defines them, their lines."""
        least = np.empty(len(self.codes))
        sums, present = np.zeros(self.n_codes), np.empty(self.n_codes, np.int32)
        find_heavy_values(self.codes, impressions, sums, present, least)
        return [
            np.bincount(self.codes[k], impressions)[self.codes[k]] >= least[k]
            for k in least.nonzero()[0]
        ]


def _encode_column(chunks: Sequence[pa.Array], codes: NDArray[np.int32]) -> pa.Array:
    """Fill in the lines' codes, and return the distinct cells: text, or of one primitive type."""
    if len({chunk.type for chunk in chunks}) == 1 and pa.types.is_primitive(chunks[0].type):
        coded = pa.concat_arrays(chunks).dictionary_encode(null_encoding="encode")
        codes[:] = to_codes(coded)
        return coded.dictionary
    # For text this is twice as fast as Arrow's encoder.
    dictionary, distinct, start = KeyDictionary(), [], 0
    for chunk in chunks:
        cells, keys = chunk.cast(_TEXT), np.empty(len(chunk), np.uint64)
        _, offsets, data = cells.buffers()
        hash_texts(np.frombuffer(offsets, np.int64)[cells.offset :], _to_bytes(data), keys)
        codes[start : start + len(keys)], firsts = dictionary.add(keys)
        distinct.append(cells.take(from_numpy(firsts)))
        start += len(keys)
    return pa.concat_arrays(distinct)


def _flag_cells(columns: Sequence[pa.Array]) -> list[NDArray[np.uint8]]:
    """The flags of each column's distinct cells."""
    import pyarrow.compute as pc  # slow to import, and only reports need it

    # All the columns' texts are matched at once, since compiling a pattern is costly.
    texts = pa.concat_arrays([pa.nulls(0, _TEXT), *(c for c in columns if c.type == _TEXT)])
    blank = rf"^\s*({'|'.join(map(re.escape, missing_words()))}|[{DASHES}]+)\s*$"
    text_flags = np.zeros(len(texts), np.uint8)
    for flag, pattern in [(BLANK, blank), (NAME, _NAME), (HEADING, _HEADING)]:
        if flag != HEADING or (text_flags & NAME).any():
            text_flags[_to_mask(pc.match_substring_regex(texts, pattern))] |= flag

    by_column = []
    for cells in columns:
        flags = np.zeros(len(cells), np.uint8)
        if cells.type == _TEXT:
            flags, text_flags = np.split(text_flags, [len(cells)])
        flags[_to_mask(cells.is_null(nan_is_null=True))] = BLANK
        by_column.append(flags)
    return by_column


def _to_bytes(buffer: pa.Buffer | None) -> NDArray[np.uint8]:
    return np.frombuffer(buffer or b"", np.uint8)


def _to_mask(array: pa.BooleanArray) -> Mask:
    """As `to_numpy`, which would import pandas. A null is False."""
    bits = _to_bytes(array.buffers()[1])
    return np.unpackbits(bits, count=len(array), bitorder="little").view(bool)
