"""Label cells, as they are written."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .batch import Batch
from .text import quoted_text

_TRUTHS = {"false": 0.0, "true": 1.0}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Labels:
    """A batch's label cells: the distinct texts in order of appearance, and which each row has."""

    column: str
    texts: list[str]
    codes: NDArray[np.int32]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


def label_cells(batch: Batch, column: str) -> Labels:
    cells = batch.column(column)
    if cells.type == pa.string() and len(cells) and not (cells.offset or cells.null_count):
        # Labels of one character need no pyarrow.compute, which is slow to import.
        _, offsets, data = cells.buffers()
        if np.array_equal(
            np.frombuffer(offsets, np.int32, len(cells) + 1), np.arange(len(cells) + 1)
        ):
            characters = np.frombuffer(data, np.uint8, len(cells))
            met = sorted(
                np.flatnonzero(np.bincount(characters)).tolist(), key=characters.tobytes().index
            )
            numbering = np.zeros(256, np.int32)
            numbering[met] = range(len(met))
            return Labels(column, [chr(each).strip() for each in met], numbering[characters])
    try:
        coded = cells.cast(pa.string()).dictionary_encode(null_encoding="encode")
    except pa.ArrowException:
        raise ValueError(
            f"{batch.file}: column {quoted_text(column)} holds {cells.type}, not labels"
        ) from None
    # Arrow's own `to_numpy` would import pandas.
    codes = np.frombuffer(coded.indices.buffers()[1] or b"", np.int32, len(coded))
    return Labels(column, [(text or "").strip() for text in coded.dictionary.to_pylist()], codes)


class LabelColumn:
    """Labels as they are, for a caller who may not want classes: all numbers, or all names."""

    def __init__(self) -> None:
        self._parts: list[NDArray[Any]] = []
        self._kind: str | None = None

    def add(self, batch: Batch, labels: Labels) -> None:
        values: list[float | str] = []
        for code, text in enumerate(labels.texts):
            number = float(text) if _NUMBER.fullmatch(text) else _TRUTHS.get(text.lower())
            kind = "missing" if not text else "a name" if number is None else "a number"
            self._kind = self._kind or kind
            if kind != self._kind:
                problem = f"the label is {kind}, but the first row's is {self._kind}"
                raise batch.fault(labels.first_row(code), labels.column, problem)
            values.append((text or np.nan) if number is None else number)
        dtype = object if self._kind == "a name" else np.float64
        self._parts.append(np.array(values, dtype)[labels.codes])

    def array(self) -> NDArray[Any]:
        return np.concatenate(self._parts)
