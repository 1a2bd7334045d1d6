"""LIBSVM and libffm text."""

import numbers
import operator
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._glm import MAX_WIDTH, Matrix, check_matrix, thread_count
from .._kernels import libsvm as kernel
from .batch import LABEL, Batch, Piece, ReadOptions
from .labels import LabelColumn, label_cells
from .pipeline import map_in_order
from .source import Paths, Source, list_files, opened
from .text import Block, blocks, byte_count, check_text, quoted_text

_ROW = re.compile(rb"^[ \t\r]*+([^#\r\n][^#\r\n]*+)", re.MULTILINE)
_BLANK = re.compile(rb"^[ \t\r]*+[#\n]", re.MULTILINE)
_LIKELY_ROW = re.compile(
    rb"[-+]?[\d.]+(?:[ \t]*$|[ \t]+[^\s,;]*:)|(?:[^\s,;:]+[ \t]+)?(?:qid|\d+):[-+.\d]"
)


def recognises(head: bytes) -> bool:
    rows = islice(_ROW.finditer(head.replace(b"\r", b"\n")), 9)
    likely = [_LIKELY_ROW.match(row[1]) is not None for row in rows]
    # One line is not enough: a table's title may be "Exported 12:30".
    return any(likely[:1]) and 2 * sum(likely) >= len(likely)


def pieces(source: Source, options: ReadOptions) -> Iterator[Piece]:
    fields = None
    for block in blocks(source):
        # The first entry decides for the file, so that a lost space is not read as a field.
        if fields is None and b":" in block.text:
            rows = (row[1] for row in _ROW.finditer(block.text))
            entries = (re.search(rb"(?<!\S)\d++:[^\s:]*+(:?)", row) for row in rows)
            fields = next((bool(entry[1]) for entry in entries if entry), None)
        yield partial(parse, block, bool(fields))


def parse(block: Block, fields: bool) -> Batch:
    text = block.text
    lines, entries = block.n_lines, byte_count(text, ":") + 1
    indptr, offsets = np.empty(lines + 1, np.int64), np.empty(lines + 1, np.int32)
    indices, values = np.empty(entries, np.int32), np.empty(entries, np.float64)
    labels = np.empty(len(text), np.uint8)
    parsed = kernel.parse(text, fields, indptr, indices, values, offsets, labels)
    if parsed["fault"]:
        raise _error(block, fields, parsed["fault"], parsed["position"])
    rows = parsed["rows"]
    written = labels[: offsets[rows]].tobytes()
    if not written.isascii():
        block.check_utf8()
    column = pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(written))
    try:
        matrix = check_matrix(
            indptr[: rows + 1], indices, None if parsed["all_ones"] else values, parsed["width"]
        )
    except ValueError:
        problem = "here or soon after, a repeated index's values add up to infinity"
        raise ValueError(f"{block.locate(0)}: {problem}") from None
    table = pa.RecordBatch.from_arrays([column], [LABEL])
    return Batch(block.file, table, block.row_place(rows, _BLANK), matrix)


def _error(block: Block, fields: bool, fault: kernel.Fault, position: int) -> ValueError:
    word = quoted_text(re.split(rb"[ \t\r\n]", block.text[position : position + 300])[0])
    problem = {
        kernel.Fault.BAD_LABEL: "is not a label; a row has one, followed by a space",
        kernel.Fault.BAD_ENTRY: f"is not of the form {'field:' * fields}index:value",
        kernel.Fault.BAD_VALUE: "has a value that is not a finite number",
        kernel.Fault.LARGE_INDEX: f"has an index above the limit of {MAX_WIDTH - 1:,}",
    }[fault]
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

    def every_piece() -> Iterator[Piece]:
        for path in list_files(files):
            with opened(path) as source:
                check_text(source)
                yield from pieces(source, ReadOptions())

    matrices, labels = [], LabelColumn()
    for batch in map_in_order(operator.call, every_piece(), thread_count(n_jobs)):
        assert batch.matrix is not None
        matrices.append(batch.matrix)
        labels.add(batch, label_cells(batch, LABEL))
    X = _stacked(matrices).to_scipy()
    if n_features is not None:
        X.resize(X.shape[0], n_features)
    X.sort_indices()
    return X, labels.array()


def _stacked(matrices: list[Matrix]) -> Matrix:
    lengths = np.concatenate([[0], *(np.diff(matrix.indptr) for matrix in matrices)])
    indices = np.concatenate([matrix.indices for matrix in matrices])
    ones = np.broadcast_to(1.0, len(indices))
    values = np.concatenate(
        [ones[: len(each.indices)] if each.values is None else each.values for each in matrices]
    )
    return Matrix(np.cumsum(lengths), indices, values, max(each.width for each in matrices))
