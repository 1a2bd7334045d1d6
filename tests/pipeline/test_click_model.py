"""Serving: every way of asking a ClickModel gives the same probabilities."""

import datetime as dt
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.svm import LinearSVC

from clicklogit import ClickModel, FeatureEncoder
from clicklogit._model import TrainConfig


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    n = 300
    return pd.DataFrame(
        {
            "at": pd.date_range("2020-01-01", periods=n, freq="53min", tz="Asia/Tokyo"),
            "site": rng.choice(np.array(["623049e6", "1fbe01fe", "00000012", None]), n),
            "slot": rng.choice([1, 2, 3, np.nan], n),
            "user": rng.integers(0, 90, n),
            "visits": np.exp(rng.normal(2, 1.5, n)).astype(int),
            "bid": rng.lognormal(0, 1, n).astype(np.float32),
        }
    )


def fitted(log, classes, **options):
    encoder = FeatureEncoder(8, crosses="all", **options).fit(log)
    y = np.random.default_rng(1).choice(classes, len(log))
    return encoder, LogisticRegression(C=0.1).fit(encoder.transform(log), y)


@pytest.fixture(scope="module")
def model(log):
    return ClickModel.from_estimator(*fitted(log, [0, 1]))


@pytest.mark.parametrize("min_count", [1, 20])
@pytest.mark.parametrize("classes", [[False, True], ["buy", "click", "leave"]])
def test_all_ways_agree_with_the_estimator(log, classes, min_count):
    encoder, estimator = fitted(log, classes, min_count=min_count)
    model = ClickModel.from_estimator(encoder, estimator)
    X = encoder.transform(log)
    wanted = estimator.predict_proba(X)
    table = pa.Table.from_pandas(log)
    for each in (log, table, pl.from_arrow(table), table.to_pylist()):
        np.testing.assert_allclose(model.predict_proba(each), wanted, rtol=1e-12)
    pieces = [model.predict_proba(batch) for batch in table.to_batches(7)]
    assert np.array_equal(np.vstack(pieces), model.predict_proba(log))
    assert model.classes_.tolist() == classes
    assert np.array_equal(model.predict(log), estimator.predict(X))

    written = [{name: str(cell) for name, cell in row.items()} for _, row in log.iterrows()]
    for rows in (table.to_pylist(), log.to_dict("records"), written):
        served = [model.predict_one(row) for row in rows]
        if len(classes) == 2:
            np.testing.assert_allclose(served, wanted[:, 1], rtol=1e-12)
        else:
            np.testing.assert_allclose(pd.DataFrame(served)[classes], wanted, rtol=1e-12)


ROW = {"at": "2020-01-01", "site": "x", "slot": 1, "user": 5, "visits": 3, "bid": 0.1}


def test_one_row_takes_numpy_scalars_and_loose_names(model):
    other = {
        "At ": np.datetime64("2020-01-01"),
        "site": np.str_("x"),
        "slot": np.True_,
        "user": np.uint64(5),
        "visits": np.float32(3),
        "bid": np.float64(0.1),
        7: object(),
    }
    assert model.predict_one(other) == model.predict_one(ROW)
    assert model.predict_one(pd.Series(ROW)) == model.predict_one(ROW)
    assert model.predict_one(ROW | {"at": dt.date(2020, 1, 1)}) == model.predict_one(ROW)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({name: cell for name, cell in ROW.items() if name != "user"}, "'user'"),
        (ROW | {"site": 1e19}, "column 'site'.*exact id"),
        (ROW | {"user": [1]}, r"column 'user' holds \[1\]"),
        (ROW | {"visits": "1,234"}, "column 'visits'.*two ways"),
    ],
)
def test_a_bad_row_is_refused(model, row, message):
    with pytest.raises(ValueError, match=message):
        model.predict_one(row)
    with pytest.raises(ValueError, match=message[:13]):
        model.predict_proba([row])


def test_the_offset_column_is_added_to_the_score(model):
    shifted = replace(model, config=TrainConfig.from_options({"offset": "bias"}))
    wanted = pytest.approx(expit(logit(model.predict_one(ROW)) - 1.5))
    for cell in (-1.5, "-1.5", np.float32(-1.5)):
        assert shifted.predict_one(ROW | {"bias": cell}) == wanted
        assert shifted.predict_proba([ROW | {"bias": cell}])[0, 1] == wanted
    assert model.predict_proba([ROW], offset=[-1.5])[0, 1] == wanted
    for row in (ROW, ROW | {"bias": None}, ROW | {"bias": np.inf}):
        with pytest.raises(ValueError, match="'bias'"):
            shifted.predict_one(row)


def test_numbered_features_of_any_width():
    X = scipy.sparse.random(50, 12, 0.4, "csr", random_state=0)
    estimator = LogisticRegression().fit(X[:, :8], np.arange(50) % 2)
    model = ClickModel.from_estimator(None, estimator)
    wanted = estimator.predict_proba(X[:, :8])
    np.testing.assert_allclose(model.predict_proba(X), wanted)
    served = [model.predict_one(dict(zip(row.indices, row.data, strict=True))) for row in X]
    np.testing.assert_allclose(served, wanted[:, 1])
    narrow = X[:, :5].toarray()
    padded = np.pad(narrow, [(0, 0), (0, 3)])
    np.testing.assert_allclose(model.predict_proba(narrow), estimator.predict_proba(padded))
    for row in ({"site": 1}, {-1: 1}, {1: np.nan}, {1: "a"}):
        with pytest.raises(ValueError, match="numbered features"):
            model.predict_one(row)


def test_an_estimator_that_it_could_not_reproduce_is_refused(log):
    encoder, estimator = fitted(log, [0, 1])
    X, y = encoder.transform(log), np.arange(len(log)) % 3
    for other in (LinearSVC(dual=False), SGDClassifier("log_loss", alpha=1, random_state=0)):
        with pytest.raises(ValueError, match="not the sigmoid or softmax"):
            ClickModel.from_estimator(encoder, other.fit(X, y))
    with pytest.raises(ValueError, match="encoder makes 512 columns"):
        ClickModel.from_estimator(FeatureEncoder(9).fit(log), estimator)
    with pytest.raises(ValueError, match="fitted FeatureEncoder"):
        ClickModel.from_estimator(FeatureEncoder(), estimator)
    with pytest.raises(ValueError, match="fitted logistic regression"):
        ClickModel.from_estimator(encoder, LogisticRegression())


def test_threads_share_it_and_it_pickles_after_serving(log, model):
    rows = log.to_dict("records")
    with ThreadPoolExecutor(4) as pool:
        served = list(pool.map(model.predict_one, rows))
    assert list(map(pickle.loads(pickle.dumps(model)).predict_one, rows)) == served
