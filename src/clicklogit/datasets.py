"""Two seeded, synthetic click logs. Judge speed on them, and accuracy on real data.

`news_feed` is a small table with named columns and a time, for trying things out.

`click_log` has the shape of Criteo's Kaggle set. A row has 39 fields: 13 counts, and 26 ids with
Criteo's cardinalities and power-law heads. Fields hang off four latent entities (ad, site, user,
context), so columns are nested and collinear as in real logs. About a quarter of the rows are
clicks, and all seeds share one true model.

``python -m clicklogit.datasets ROWS FILE`` writes that log as a raw file, and
``python -m clicklogit.datasets ROWS FOLDER --feed`` writes the feed as a CSV file for each day.
"""

import argparse
import binascii
import copy
import os
from collections.abc import Iterator
from numbers import Integral

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike, NDArray
from pyarrow import csv

__all__ = ["bucket", "click_log", "news_feed", "one_hot", "write_feed", "write_tsv"]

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

_HOUR, _DAY = 3600, 86_400
_FIRST_DAY = np.datetime64("2024-03-01", "s")
_SECTIONS = ("news", "sport", "money", "culture", "travel", "food")
_DEVICES = ("phone", "desktop", "tablet")
# The planted cross: what each device adds to the log odds of each section.
_DEVICE_SECTION = 0.4 * np.array(
    [[0, 1, -1, -1, 0, 1], [0, -1, 1, 1, -1, 0], [0, -1, -1, 1, 1, 0]], np.float64
)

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


def news_feed(n_rows: int, seed: int = 0, *, days: int = 14) -> pa.Table:
    """Generate the log of a news site, in order of time.

    Each request shows a user several articles. Articles arrive all the time and fade within hours,
    so most of a day's clicks are on articles that are new that day. Users tire of an article that
    they have been shown, and a section's appeal depends on the device. About 8% of the rows are
    clicks.

    Parameters
    ----------
    n_rows : int
        The number of rows. A longer log has more users and articles.
    seed : int, default=0
        Chooses the users, the articles and the rows, so split one log for a holdout.
    days : int, default=14
        The log's length, from 1 March 2024.

    Returns
    -------
    pyarrow.Table
        With the columns ``time``, ``request``, ``user``, ``device``, ``article``, ``section``,
        ``words`` (the article's length), ``position`` and ``click``.

    Examples
    --------
    >>> from clicklogit.datasets import news_feed
    >>> feed = news_feed(1000)
    >>> feed.num_rows, feed.column_names[:3]
    (1000, ['time', 'request', 'user'])
    """
    _check(n_rows, seed, 2)
    _check_integer("days", days, 1)
    rng = np.random.default_rng(seed)
    n_users = max(n_rows // 250, 20)
    # Articles have been arriving for a week when the log starts.
    n_articles = (days + 7) * max(n_rows // (200 * days), 40)
    published = np.sort(_draw_times(rng, n_articles, days + 7)) - 7 * _DAY
    appeal = rng.normal(0, 0.4, n_articles)
    prominence = np.exp(appeal + rng.normal(0, 0.6, n_articles))  # editors know a little
    sections = _zipf(rng.random(n_articles), len(_SECTIONS), 0.5)
    words = rng.lognormal(6, 0.6, n_articles).astype(np.int64)
    devices = _zipf(rng.random(n_users), len(_DEVICES), 1.1)
    eagerness = rng.normal(0, 0.3, n_users)

    request_times, request_users = _draw_requests(rng, n_rows // 8 + 10, n_users, days)
    requests, articles = _draw_candidates(rng, request_times, published, prominence, n_rows)
    times, users = request_times[requests], request_users[requests]
    positions = _count_earlier(requests) + 1

    hours_old = np.maximum(times - published[articles], 0) / _HOUR
    log_odds = (
        -1.3
        + appeal[articles]
        + eagerness[users]
        + _DEVICE_SECTION[devices[users], sections[articles]]
        - 0.6 * np.log1p(np.minimum(hours_old, 48))
        - 0.8 * np.log1p(_count_earlier(users * n_articles + articles))
        - 0.15 * np.log(positions)
        - 0.15 * np.log(words[articles] / 400)
    )
    columns = {
        "time": _FIRST_DAY + times,
        "request": np.unique(requests, return_inverse=True)[1] + 1,
        "user": _name_ids("u", rng.permutation(n_users)).take(users),
        "device": pa.array(_DEVICES).take(devices[users]),
        "article": _name_ids("a", rng.permutation(n_articles)).take(articles),
        "section": pa.array(_SECTIONS).take(sections[articles]),
        "words": words[articles],
        "position": positions,
        "click": (rng.logistic(size=n_rows) < log_odds).astype(np.int64),
    }
    return pa.table(columns)


def write_feed(
    n_rows: int, folder: str | os.PathLike[str], seed: int = 0, *, days: int = 14
) -> None:
    """Write the rows of `news_feed` as a CSV file for each day, such as ``2024-03-01.csv``.

    Parameters
    ----------
    n_rows, seed, days : int
        As in `news_feed`.
    folder : str or path
        It is made if it is absent.

    Examples
    --------
    >>> import os, tempfile
    >>> from clicklogit.datasets import write_feed
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_feed(1000, folder, days=2)
    ...     print(sorted(os.listdir(folder)))
    ['2024-03-01.csv', '2024-03-02.csv']
    """
    feed = news_feed(n_rows, seed, days=days)
    dates = feed["time"].to_numpy().astype("datetime64[D]")
    os.makedirs(folder, exist_ok=True)
    for date in np.unique(dates):
        with open(os.path.join(folder, f"{date}.csv"), "wb") as out:
            out.write(",".join(feed.column_names).encode() + b"\n")
            layout = csv.WriteOptions(include_header=False, quoting_style="none")
            csv.write_csv(feed.filter(dates == date), out, layout)


def _draw_times(rng: np.random.Generator, count: int, days: int) -> NDArray[np.int64]:
    """Seconds from the log's start. Nights are quiet."""
    time_of_day = rng.vonmises(0, 0.8, count) / (2 * np.pi) + 14 / 24
    return rng.integers(days, size=count) * _DAY + (time_of_day % 1 * _DAY).astype(np.int64)


def _draw_requests(
    rng: np.random.Generator, count: int, n_users: int, days: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The time and the user of each request, in order. A visit makes a few within minutes."""
    n_visits = count // 2
    starts, visitors = _draw_times(rng, n_visits, days), _zipf(rng.random(n_visits), n_users, 0.5)
    visits = rng.integers(n_visits, size=count)
    times = np.minimum(starts[visits] + rng.integers(900, size=count), days * _DAY - 1)
    order = times.argsort(kind="stable")
    return times[order], visitors[visits[order]]


def _draw_candidates(
    rng: np.random.Generator,
    request_times: NDArray[np.int64],
    published: NDArray[np.int64],
    prominence: NDArray[np.float64],
    n_rows: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The request and the article of each row. No request shows an article twice."""
    requests = np.arange(len(request_times)).repeat(rng.integers(8, 19, len(request_times)))
    times = request_times[requests]
    # Go back from the newest article, along a line on which each is as long as it is prominent.
    ends = prominence.cumsum()
    newest = np.maximum(published.searchsorted(times, "right") - 1, 0)
    hours_back = rng.lognormal(1.7, 1.3, len(requests))
    length_an_hour = ends[-1] * _HOUR / np.ptp(published)
    articles = ends.searchsorted((ends[newest] - hours_back * length_an_hour) % ends[newest])

    rows = np.flatnonzero(_count_earlier(requests * len(published) + articles) == 0)
    # Whole requests are left out at random, until the rows are few enough.
    priorities = rng.random(len(request_times))[requests[rows]]
    rows = np.sort(rows[priorities.argsort(kind="stable")[:n_rows]])
    return requests[rows], articles[rows]


def _count_earlier(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """How often each value has come before."""
    order = values.argsort(kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - values[order].searchsorted(values[order])
    return counts


def _name_ids(prefix: str, numbers: NDArray[np.int64]) -> pa.Array:
    return pa.array([f"{prefix}{number}" for number in numbers.tolist()])


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m clicklogit.datasets",
        description="Write a synthetic click log in Criteo's raw layout, or a news feed.",
    )
    parser.add_argument("rows", type=int, help="the number of rows")
    parser.add_argument("file", help="the file to write, or the feed's folder")
    parser.add_argument("--seed", type=int, default=0, help="chooses the rows (default 0)")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--classes", type=int, default=2, help="the number of labels (default 2)")
    kind.add_argument("--feed", action="store_true", help="write a fortnight of the news feed")
    options = parser.parse_args()
    try:
        if options.feed:
            write_feed(options.rows, options.file, options.seed)
        else:
            write_tsv(options.rows, options.file, options.seed, n_classes=options.classes)
    except (ValueError, OSError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    _main()
