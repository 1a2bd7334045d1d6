import doctest
import hashlib
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from clicklogit import datasets
from clicklogit.datasets import bucket, click_log, news_feed, one_hot, write_tsv


def test_rows_never_change(tmp_path):
    """Published benchmark figures are for these rows."""
    write_tsv(20_000, tmp_path / "day.tsv", seed=3)
    digest = hashlib.sha256((tmp_path / "day.tsv").read_bytes()).hexdigest()
    assert digest.startswith("9ed3717e87da5eb5")
    X, y = one_hot(20_000, seed=3)
    assert (X.shape[1], y.sum(), X.indices.sum(dtype=np.int64)) == (64_217, 5_203, 25_420_500_615)


@pytest.mark.parametrize("block", [1, 7, 99, 100, 1000])
def test_block_size_does_not_change_the_file(tmp_path, block):
    write_tsv(100, tmp_path / "whole.tsv")
    write_tsv(100, tmp_path / "pieces.tsv", block=block)
    assert (tmp_path / "pieces.tsv").read_bytes() == (tmp_path / "whole.tsv").read_bytes()


@pytest.mark.parametrize("n_classes", [2, 12])
def test_file_arrays_and_matrix_hold_the_same_rows(tmp_path, n_classes):
    write_tsv(500, tmp_path / "day.tsv", seed=1, n_classes=n_classes)
    lines = (tmp_path / "day.tsv").read_text().splitlines()
    cells = np.array([line.split("\t") for line in lines]).T
    counts, ids, y = click_log(500, seed=1, n_classes=n_classes)
    X, labels = one_hot(500, seed=1, dtype=np.float32, n_classes=n_classes)

    assert cells[0].astype(int).tolist() == y.tolist() == labels.tolist()
    assert np.array_equal(np.where(cells[1:14] == "", "-1", cells[1:14]).astype(int), counts)
    for text, codes in zip(cells[14:], ids, strict=True):
        assert np.array_equal(text[:, None] == text, codes[:, None] == codes)
    fields = np.vstack([bucket(counts), ids])
    shared_values = (fields[:, :, None] == fields[:, None, :]).sum(axis=0)
    assert X.dtype == np.float32
    assert np.array_equal((X @ X.T).toarray(), shared_values)


def test_more_classes_relabel_the_same_rows_learnably():
    X, y = one_hot(6000, n_classes=4)
    assert (one_hot(6000)[0] != X).nnz == 0
    shares = np.bincount(y) / len(y)
    assert len(shares) == 4 and shares.min() > 0.02
    model = LogisticRegression(C=0.05, tol=1e-2).fit(X[:5000], y[:5000])
    base = log_loss(y[5000:], np.tile(shares, (1000, 1)))
    assert log_loss(y[5000:], model.predict_proba(X[5000:])) < base - 0.05


def test_writing_holds_one_block(tmp_path):
    def peak(n_rows):
        tracemalloc.start()
        try:
            write_tsv(n_rows, tmp_path / "day.tsv", block=2000)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) * 1.5 > peak(20_000)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_rows", 0),
        ("n_rows", 1e3),
        ("n_rows", True),
        ("seed", -1),
        ("seed", None),
        ("block", 0),
        ("n_classes", 1),
        ("n_classes", 128),
    ],
)
def test_bad_argument_is_named_and_leaves_the_file(tmp_path, name, value):
    path = tmp_path / "day.tsv"
    path.write_text("kept")
    with pytest.raises(ValueError, match=name):
        write_tsv(**{"n_rows": 10, "path": path, name: value})
    assert path.read_text() == "kept"


def test_runs_as_a_command(tmp_path):
    command = [sys.executable, "-m", "clicklogit.datasets", "50", "a.tsv", "--seed", "2"]
    subprocess.run(command, cwd=tmp_path, check=True)
    write_tsv(50, tmp_path / "b.tsv", seed=2)
    assert (tmp_path / "a.tsv").read_bytes() == (tmp_path / "b.tsv").read_bytes()


@pytest.mark.parametrize("n_rows", [1, 9, 100, 1234])
def test_feed_has_the_rows_asked_for(n_rows):
    assert news_feed(n_rows).num_rows == n_rows
    assert news_feed(n_rows).equals(news_feed(n_rows))
    assert not news_feed(n_rows).equals(news_feed(n_rows, seed=1))


def test_feed_behaves_as_a_news_log():
    feed = news_feed(60_000).to_pandas()
    assert feed.time.is_monotonic_increasing and 0.05 < feed.click.mean() < 0.11
    requests = feed.groupby("request")
    assert (requests[["time", "user"]].nunique() == 1).all(axis=None)
    assert 8 < requests.size().mean() < 14 and not feed.duplicated(["request", "article"]).any()

    days = feed.time.dt.floor("D")
    is_new = days.groupby(feed.article).transform("min") == days
    assert 0.7 < is_new[(days > "2024-03-07") & (feed.click == 1)].mean() < 0.9
    by_repeat = feed[is_new].groupby(feed.duplicated(["user", "article"])).click.mean()
    assert by_repeat[True] < 0.6 * by_repeat[False]
    rates = feed.groupby(["device", "section"]).click.mean()
    assert rates["phone", "sport"] > 1.5 * rates["desktop", "sport"]
    assert rates["phone", "money"] < rates["desktop", "money"] / 1.5


def test_command_writes_the_feed_by_day(tmp_path):
    command = [sys.executable, "-m", "clicklogit.datasets", "2000", "logs", "--feed"]
    subprocess.run(command, cwd=tmp_path, check=True)
    files = sorted((tmp_path / "logs").iterdir())
    assert [file.name for file in files] == [f"2024-03-{day:02}.csv" for day in range(1, 15)]
    written = pd.concat([pd.read_csv(file, parse_dates=["time"]) for file in files])
    assert written.to_dict("list") == news_feed(2000).to_pydict()


def test_docstring_examples():
    failed, attempted = doctest.testmod(datasets)
    assert attempted and not failed
