"""LIBSVM and libffm text."""

import numbers
import operator
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import MAX_WIDTH, Matrix, check_matrix, thread_count
from .._kernels import libsvm as kernel
from .._kernels.split import count_byte
from .batch import LABEL, Batch, ColumnRequest, ParseTask
from .cells import to_codes
from .listing import Paths, list_files
from .names import quoted_text
from .pipeline import map_in_order
from .source import FileRange, Source, open_source
from .text import Block, check_text, first_lines_match, read_blocks

_ROW = re.compile(rb"^[ \t\r]*+([^#\r\n][^#\r\n]*+)", re.MULTILINE)
_BLANK = re.compile(rb"^[ \t\r]*+[#\n]", re.MULTILINE)
_LIKELY_ROW = re.compile(
    rb"[-+]?[\d.]+(?:[ \t]*$|[ \t]+[^\s,;]*:)|(?:[^\s,;:]+[ \t]+)?(?:qid|\d+):[-+.\d]"
)
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TRUTH_VALUES = {"false": 0.0, "true": 1.0}


def recognises(head: bytes) -> bool:
    rows = _ROW.finditer(head.replace(b"\r", b"\n"))
    return first_lines_match(_LIKELY_ROW, (row[1] for row in rows))


def read(source: Source, request: ColumnRequest) -> Iterator[ParseTask]:
    has_fields = None
    for block in read_blocks(source):
        # The first entry decides for the file, so that a lost space is not read as a field.
        if has_fields is None and b":" in block.text:
            has_fields = _first_entry_has_field(block.text)
        yield partial(parse_block, block, bool(has_fields))


def _first_entry_has_field(text: bytes) -> bool | None:
    for row in _ROW.finditer(text):
        if entry := re.search(rb"(?<!\S)\d++:[^\s:]*+(:?)", row[1]):
            return bool(entry[1])
    return None


def parse_block(block: Block, has_fields: bool) -> Batch:
    text = block.text
    max_entries = count_byte(text, ord(":")) + 1
    indptr = np.empty(block.n_lines + 1, np.int64)
    indices = np.empty(max_entries, np.int32)
    values = np.empty(max_entries, np.float64)
    label_offsets = np.empty(block.n_lines + 1, np.int32)
    label_bytes = np.empty(len(text), np.uint8)
    parsed = kernel.parse(text, has_fields, indptr, indices, values, label_offsets, label_bytes)
    if parsed["error"]:
        raise _syntax_error(block, has_fields, parsed["error"], parsed["position"])
    n_rows = parsed["rows"]
    label_text = label_bytes[: label_offsets[n_rows]].tobytes()
    if not label_text.isascii():
        block.check_utf8()
    labels = pa.StringArray.from_buffers(
        n_rows, pa.py_buffer(label_offsets), pa.py_buffer(label_text)
    )
    try:
        matrix = check_matrix(
            indptr[: n_rows + 1], indices, None if parsed["all_ones"] else values, parsed["width"]
        )
    except ValueError:
        problem = "here or soon after, a repeated index's values add up to infinity"
        raise ValueError(f"{block.locate(0)}: {problem}") from None
    table = pa.RecordBatch.from_arrays([labels], [LABEL])
    return Batch(block.file, table, block.row_locator(n_rows, _BLANK), matrix)


def _syntax_error(block: Block, has_fields: bool, error: kernel.Error, position: int) -> ValueError:
    word = quoted_text(re.split(rb"[ \t\r\n]", block.text[position : position + 300])[0])
    form = "field:index:value" if has_fields else "index:value"
    problem = {
        kernel.Error.BAD_LABEL: "is not a label; a row has one, followed by a space",
        kernel.Error.BAD_ENTRY: f"is not of the form {form}",
        kernel.Error.BAD_VALUE: "has a value that is not a finite number",
        kernel.Error.LARGE_INDEX: f"has an index above the limit of {MAX_WIDTH - 1:,}",
    }[error]
    column = position - block.text.rfind(b"\n", 0, position)
    return ValueError(f"{block.locate(position)}, column {column}: {word} {problem}")


def read_libsvm(
    files: Paths, *, n_features: int | None = None, n_jobs: int | None = -1
) -> tuple[Any, NDArray[Any]]:
    """Read LIBSVM or libffm text into a sparse matrix and its labels.

    Index ``j`` is column ``j`` in every file, so column 0 is empty in a file that counts from 1.
    Comments, ``qid`` and libffm's fields are passed over, and repeated indices are summed.

    Parameters
    ----------
    files : path, glob pattern, or a list of them
        Read in order into one matrix. They may be compressed.
    n_features : int, optional
        The matrix's width: give the training matrix's when reading a test file. Columns past it
        are dropped, as a model has no weights for them. By default, the largest index plus 1.
    n_jobs : int, default=-1
        The number of threads; -1 is every core. The result does not depend on it.

    Returns
    -------
    X : scipy.sparse.csr_matrix of float64
    y : ndarray
        Strings for class names, and otherwise float64: true is 1, false is 0, and the labels of a
        file that has none are NaN.

    Examples
    --------
    >>> import pathlib, tempfile, clicklogit
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "day.svm")
    ...     _ = path.write_text("+1 1:1 3:0.5\\n-1 2:1\\n")
    ...     X, y = clicklogit.read_libsvm(path)
    >>> X.toarray()
    array([[0. , 1. , 0. , 0.5],
           [0. , 0. , 1. , 0. ]])
    >>> y
    array([ 1., -1.])
    """
    if n_features is not None and not (
        isinstance(n_features, numbers.Integral) and 0 <= n_features <= MAX_WIDTH
    ):
        raise ValueError(f"n_features must be from 0 to {MAX_WIDTH:,}, not {n_features!r}")

    def parse_tasks() -> Iterator[ParseTask]:
        for path in list_files(files):
            with open_source(FileRange(path)) as source:
                check_text(source)
                yield from read(source, ColumnRequest())

    matrices = []
    labels = _LabelArray()
    for batch in map_in_order(operator.call, parse_tasks(), thread_count(n_jobs)):
        assert batch.matrix is not None
        matrices.append(batch.matrix)
        labels.append(batch)
    X = _stack(matrices).to_scipy()
    if n_features is not None:
        X.resize(X.shape[0], n_features)
    X.sort_indices()
    return X, np.concatenate(labels.parts)


class _LabelArray:
    """Labels as they are, for a caller who may not want classes: all numbers, or all names."""

    def __init__(self) -> None:
        self.parts: list[NDArray[Any]] = []
        self._kind: str | None = None

    def append(self, batch: Batch) -> None:
        encoded = batch.column(LABEL).dictionary_encode()
        codes = to_codes(encoded)
        values: list[float | str] = []
        for code, text in enumerate(encoded.dictionary.to_pylist()):
            kind, value = _parse_label(text)
            self._kind = self._kind or kind
            if kind != self._kind:
                problem = f"the label is {kind}, but the first row's is {self._kind}"
                raise batch.cell_error(int(np.argmax(codes == code)), LABEL, problem)
            values.append(value)
        self.parts.append(np.array(values, object if self._kind == "a name" else float)[codes])


def _parse_label(text: str) -> tuple[str, float | str]:
    """The label's kind, in a message's words, and its value."""
    if not text:
        return "missing", np.nan
    if _NUMBER.fullmatch(text):
        return "a number", float(text)
    if text.lower() in _TRUTH_VALUES:
        return "a number", _TRUTH_VALUES[text.lower()]
    return "a name", text


def _stack(matrices: list[Matrix]) -> Matrix:
    lengths = np.concatenate([[0], *(np.diff(matrix.indptr) for matrix in matrices)])
    indices = np.concatenate([matrix.indices for matrix in matrices])
    ones = np.broadcast_to(1.0, len(indices))
    values = np.concatenate(
        [ones[: len(part.indices)] if part.values is None else part.values for part in matrices]
    )
    return Matrix(np.cumsum(lengths), indices, values, max(part.width for part in matrices))
