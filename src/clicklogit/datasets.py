"""A seeded, synthetic click log with the shape of Criteo's Kaggle set.

A row has 39 fields: 13 counts, and 26 ids with Criteo's cardinalities and power-law heads.
Fields hang off four latent entities (ad, site, user, context), so columns are nested and
collinear as in real logs. About a quarter of the rows are clicks, and all seeds share one true
model. The rows are synthetic: judge speed and convergence on them, and accuracy on real data.

``python -m clicklogit.datasets ROWS FILE [--seed N]`` writes the rows as a raw file.
"""

import argparse
import binascii
import copy
import os
from collections.abc import Iterator
from numbers import Integral

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__ = ["bucket", "click_log", "one_hot", "write_tsv"]

_N_COUNTS = 13
# The cardinality of each of an entity's fields. The first is its finest id, and decides the rest.
_ENTITIES = {
    "ad": [10_131_227, 8_351_593, 7_046_547, 5_461_306, 2_202_608, 286_181],
    "site": [142_572, 14_992, 5_652, 2_173, 583, 105, 27, 4],
    "user": [93_145, 12_517, 5_683, 3_194],
}
_CONTEXT = [1_460, 633, 305, 24, 18, 15, 10, 3]
_N_IDS = sum(map(len, _ENTITIES.values())) + len(_CONTEXT)
# The random variables of a row, in the order in which they take their share of the seed's stream.
_DRAWS = (
    ["standard_normal"]
    + ["standard_normal", "random"] * _N_COUNTS
    + ["random"] * (len(_ENTITIES) + len(_CONTEXT) + 1)
)
_BLOCK = 8_192  # small enough for a field's temporaries to stay in cache
_MAX_CLASSES = 127  # labels are int8

_Log = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int8]]


def click_log(n_rows: int, seed: int = 0, *, n_classes: int = 2) -> _Log:
    """Generate a click log as arrays of raw fields.

    Parameters
    ----------
    n_rows : int
        The number of rows. A shorter log is not the start of a longer one.
    seed : int, default=0
        Chooses the rows.
    n_classes : int, default=2
        With 3 to 127, the same rows get labels drawn from a softmax model.

    Returns
    -------
    counts : ndarray of shape (13, n_rows)
        The count fields, -1 where missing.
    ids : ndarray of shape (26, n_rows)
        The id fields, as ranks: 0 is a field's most likely value.
    y : ndarray of shape (n_rows,)
        1 for a click and 0 for none, or the class number.

    Examples
    --------
    >>> from clicklogit.datasets import click_log
    >>> counts, ids, y = click_log(1000)
    >>> counts.shape, ids.shape, y.shape
    ((13, 1000), (26, 1000), (1000,))
    """
    _check(n_rows, seed, n_classes)
    counts = np.empty((_N_COUNTS, n_rows), np.int64)
    ids = np.empty((_N_IDS, n_rows), np.int64)
    y = np.empty(n_rows, np.int8)
    for number, block in enumerate(_blocks(n_rows, seed, n_classes, _BLOCK)):
        rows = slice(number * _BLOCK, (number + 1) * _BLOCK)
        counts[:, rows], ids[:, rows], y[rows] = block
    return counts, ids, y


def bucket(counts: ArrayLike) -> NDArray[np.int64]:
    """Turn counts into the categories that `one_hot` gives a column each.

    Parameters
    ----------
    counts : array-like of int
        Counts, -1 where missing.

    Returns
    -------
    ndarray of int64
        0 for a missing count, ``v + 1`` up to 2, and ``floor(log(v) ** 2) + 3`` above.

    Examples
    --------
    >>> from clicklogit.datasets import bucket
    >>> bucket([-1, 0, 2, 3, 1000]).tolist()
    [0, 1, 3, 4, 50]
    """
    counts = np.asarray(counts)
    big = np.floor(np.log(np.maximum(counts, 3)) ** 2).astype(np.int64) + 2
    return np.where(counts > 2, big, counts) + 1


def one_hot(
    n_rows: int, seed: int = 0, dtype: DTypeLike = np.float64, *, n_classes: int = 2
) -> tuple[sp.csr_matrix, NDArray[np.int8]]:
    """Generate a click log as a matrix, with a column for each (field, value) seen.

    Each call has its own columns, so split one matrix for a holdout.

    Parameters
    ----------
    n_rows, seed, n_classes : int
        As in `click_log`.
    dtype : dtype, default=float64
        The type of the matrix's values.

    Returns
    -------
    X : scipy.sparse.csr_matrix
        39 ones a row. The columns are in no order of frequency.
    y : ndarray of shape (n_rows,)
        The labels.

    Examples
    --------
    >>> from clicklogit.datasets import one_hot
    >>> X, y = one_hot(1000)
    >>> X.shape[0], X.nnz
    (1000, 39000)
    """
    counts, ids, y = click_log(n_rows, seed, n_classes=n_classes)
    n_fields = _N_COUNTS + _N_IDS
    indices = np.empty((n_rows, n_fields), np.int32)
    width = 0
    for field, codes in enumerate(_categories(counts, ids)):
        levels, column = np.unique(_mix(codes, field), return_inverse=True)
        indices[:, field] = column + width
        width += len(levels)
    del counts, ids
    indptr = np.arange(0, indices.size + 1, n_fields)
    values = np.ones(indices.size, dtype)
    return sp.csr_matrix((values, indices.ravel(), indptr), (n_rows, width)), y


def write_tsv(
    n_rows: int,
    path: str | os.PathLike[str],
    seed: int = 0,
    block: int = _BLOCK,
    *,
    n_classes: int = 2,
) -> None:
    """Write a click log in Criteo's raw layout, which ``--format criteo`` reads.

    A line has the label, 13 counts (empty where missing) and 26 hexadecimal ids, separated by
    tabs. There is no header. The rows are those of `click_log` and `one_hot`.

    Parameters
    ----------
    n_rows, seed, n_classes : int
        As in `click_log`.
    path : str or path
        The file to write. A row takes about 264 bytes.
    block : int, default=8192
        The number of rows held in memory at a time. It does not change the file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from clicklogit.datasets import write_tsv
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "day.tsv")
    ...     write_tsv(1000, path)
    ...     print(len(path.read_text().splitlines()))
    1000
    """
    import pyarrow as pa
    from pyarrow import csv

    _check(n_rows, seed, n_classes)
    _check_integer("block", block, 1)
    layout = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with open(path, "wb") as out:
        for counts, ids, y in _blocks(n_rows, seed, n_classes, block):
            columns = [pa.array(y), *(pa.array(count, mask=count < 0) for count in counts)]
            for field, codes in enumerate(ids):
                digits = binascii.hexlify(_mix(codes, field).astype(">u4").tobytes())
                columns.append(pa.array(np.frombuffer(digits, "S8"), pa.string()))
            csv.write_csv(pa.table(columns, names=[""] * len(columns)), out, layout)


def _check(n_rows: int, seed: int, n_classes: int) -> None:
    _check_integer("n_rows", n_rows, 1)
    _check_integer("seed", seed, 0)
    _check_integer("n_classes", n_classes, 2)
    if n_classes > _MAX_CLASSES:
        raise ValueError(f"n_classes must be at most {_MAX_CLASSES}, not {n_classes}")


def _check_integer(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")


def _blocks(n_rows: int, seed: int, n_classes: int, block: int) -> Iterator[_Log]:
    """Yield the log a block at a time. The rows do not depend on the size of a block."""
    sizes = [min(block, n_rows - start) for start in range(0, n_rows, block)]
    # Each variable draws for all rows before the next one starts. A dry run finds those starts,
    # since a normal draw takes a varying share of the stream.
    rng = np.random.default_rng(seed)
    samplers = []
    for kind in _DRAWS:
        samplers.append(getattr(copy.deepcopy(rng), kind))
        for size in sizes:
            getattr(rng, kind)(size)
    for size in sizes:
        draws = (sample(size) for sample in samplers)
        counts, ids = _counts(draws), _ids(draws)
        yield counts, ids, _labels(list(_categories(counts, ids)), next(draws), n_classes)


def _counts(draws: Iterator[NDArray[np.float64]]) -> NDArray[np.int64]:
    activity = next(draws)
    counts = []
    for field in range(_N_COUNTS):
        level = 0.5 + 0.3 * field + 0.8 * activity + 1.2 * next(draws)
        counts.append(np.where(next(draws) < 0.04 * field, -1, np.exp(level).astype(np.int64)))
    return np.array(counts)


def _ids(draws: Iterator[NDArray[np.float64]]) -> NDArray[np.int64]:
    ids = []
    for population, *sizes in _ENTITIES.values():
        entity = _zipf(next(draws), population, 1.05)
        ids.append(entity)
        ids += [_zipf(_unit(entity, len(ids) + k), size, 1.02) for k, size in enumerate(sizes)]
    ids += [_zipf(next(draws), size, 1.8) for size in _CONTEXT]
    return np.array(ids)


def _categories(counts: NDArray[np.int64], ids: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    yield from map(bucket, counts)
    yield from ids


def _labels(
    fields: list[NDArray[np.int64]], chance: NDArray[np.float64], n_classes: int
) -> NDArray[np.int8]:
    if n_classes == 2:
        return (chance < 1 / (1 + np.exp(1.35 - _true_score(fields, 0)))).astype(np.int8)
    odds = np.exp([_true_score(fields, label) for label in range(n_classes)]).cumsum(axis=0)
    return (chance * odds[-1] >= odds[:-1]).sum(axis=0).astype(np.int8)


def _true_score(fields: list[NDArray[np.int64]], label: int) -> NDArray[np.float64]:
    """Sum the fields' hidden weights, which are hashes of the values. Half of them are zero."""
    score = np.zeros(len(fields[0]))
    for salt, codes in enumerate(fields, start=1000 * label):
        effect = _unit(codes, 100 + salt) + _unit(codes, 200 + salt) - 1
        score += 0.7 * effect * (_unit(codes, 300 + salt) < 0.5)
    return score


def _mix(values: NDArray[np.int64], salt: int) -> NDArray[np.uint64]:
    """A 64-bit hash of each value (the SplitMix64 finaliser)."""
    z = values.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def _unit(values: NDArray[np.int64], salt: int) -> NDArray[np.float64]:
    """A hash of each value, uniform on [0, 1)."""
    return (_mix(values, salt) >> np.uint64(11)).astype(np.float64) * 2.0**-53


def _zipf(u: NDArray[np.float64], size: int, exponent: float) -> NDArray[np.int64]:
    """The inverse CDF of a power law on 0..size-1."""
    a = 1.0 - exponent
    return np.minimum(((1 + u * ((size + 1.0) ** a - 1)) ** (1 / a)).astype(np.int64), size) - 1


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m clicklogit.datasets",
        description="Write a synthetic click log in Criteo's raw layout.",
    )
    parser.add_argument("rows", type=int, help="the number of rows")
    parser.add_argument("file", help="the file to write")
    parser.add_argument("--seed", type=int, default=0, help="chooses the rows (default 0)")
    parser.add_argument("--classes", type=int, default=2, help="the number of labels (default 2)")
    options = parser.parse_args()
    try:
        write_tsv(options.rows, options.file, options.seed, n_classes=options.classes)
    except (ValueError, OSError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    _main()
