"""FeatureEncoder on users' tables."""

import datetime as dt
import io
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from feature_reference import rows_of
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from clicklogit import FeatureEncoder
from clicklogit._features import Encoder, FeatureBatch, FeatureCounter


@pytest.fixture(scope="module")
def csv():
    rng = np.random.default_rng(0)
    n = 600
    frame = pd.DataFrame(
        {
            "id": [str(10**19 + 7919 * int(i)) for i in rng.permutation(n)],
            "when": pd.date_range("2020-02-27", periods=n, freq="977s", tz="UTC"),
            "site": rng.choice(["623049e6", "7e091613", "00123456", "1fbe01fe", ""], n),
            "slot": rng.choice(["1", "02", "3", "NA"], n),
            "mobile": rng.choice(["True", "false", ""], n),
            "visits": np.exp(rng.normal(2, 1.5, n)).astype(int),
            "bid": rng.lognormal(0, 1, n),
        }
    )
    return frame.to_csv().encode()


def as_text(data):
    names = pyarrow.csv.read_csv(io.BytesIO(data)).schema.names
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return pyarrow.csv.read_csv(io.BytesIO(data), convert_options=types)


def as_pandas(data, **options):
    return pd.read_csv(io.BytesIO(data), **options)


def as_parquet(data):
    stored = io.BytesIO()
    as_pandas(data, parse_dates=["when"], dtype={"site": "category"}).to_parquet(stored)
    return pyarrow.parquet.read_table(stored)


def as_polars(data):
    kinds = {"site": pl.Categorical, "id": pl.String}
    return pl.read_csv(data, try_parse_dates=True, null_values="NA", schema_overrides=kinds)


READERS = {
    "pandas": as_pandas,
    "pandas objects": lambda data: as_pandas(data).astype(object),
    "pandas text": lambda data: as_pandas(data, dtype=str, keep_default_na=False),
    "pandas categories": lambda data: as_pandas(data).astype({"site": "category"}),
    "pandas nullable": lambda data: as_pandas(data, dtype={"id": str}).convert_dtypes(),
    "pandas float32": lambda data: as_pandas(data, dtype={"bid": "f4", "slot": "f4"}),
    "polars": as_polars,
    "parquet": as_parquet,
    "dicts": lambda data: as_parquet(data).to_pylist(),
    "lists": lambda data: as_pandas(data, parse_dates=["when"]).to_dict("list"),
    "batch": lambda data: as_text(data).to_batches()[0],
}


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_gives_the_same_recipe_and_rows(csv, reader):
    text, table = as_text(csv), READERS[reader](csv)
    wanted, encoder = (FeatureEncoder(crosses="all").fit(each) for each in (text, table))
    assert {column.name: column.role for column in encoder.recipe_.used} == {
        "when": "time",
        "site": "category",
        "slot": "number",
        "mobile": "category",
        "visits": "number",
        "bid": "number",
    }
    assert (encoder.recipe_.used, encoder.recipe_.bits) == (
        wanted.recipe_.used,
        wanted.recipe_.bits,
    )
    assert encoder.recipe_.transforms == wanted.recipe_.transforms
    assert rows_of(encoder.transform(table)) == rows_of(wanted.transform(text))


def test_python_objects_of_mixed_types():
    noon = dt.datetime(2020, 1, 1, 12)
    key = uuid.UUID(int=5)
    pairs = [
        *((two, "2") for two in (2, 2.0, b"2", np.int8(2), np.float32(2), Decimal("2.0"))),
        *((gap, "") for gap in (None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"))),
        *((at, "2020-01-01T12:00") for at in (noon, pd.Timestamp(noon), np.datetime64(noon))),
        (True, "1"),
        (np.float32(0.1), "0.1"),
        (10**30, "1" + "0" * 30),
        (np.str_("a"), "a"),
        (key, str(key)),
    ]
    objects, texts = ({"x": list(side)} for side in zip(*pairs, strict=True))
    encoder = FeatureEncoder(roles={"x": "category"}).fit(objects)
    assert rows_of(encoder.transform(objects)) == rows_of(encoder.transform(texts))


def test_pandas_intervals_read_as_they_print():
    frame = pd.DataFrame({"band": pd.cut([1, 15, np.nan], [0, 10, 20])})
    encoder = FeatureEncoder().fit(frame)
    written = {"band": ["(0, 10]", "(10, 20]", None]}
    assert rows_of(encoder.transform(frame)) == rows_of(encoder.transform(written))


def test_ids_that_pandas_has_destroyed_are_refused(csv):
    encoder = FeatureEncoder(roles={"id": "category"}, ignore="when").fit(as_text(csv))
    for ident, site, column in [("", "623049e6", "site"), ("1" * 20, "a", "id")]:
        served = f"id,site,slot,mobile,visits,bid\n{ident},{site},1,1,1,1\n,,,,,\n".encode()
        frame = as_pandas(served, dtype={"id": float})
        with pytest.raises(ValueError, match=f"column '{column}'.*dtype=str"):
            encoder.transform(frame)
        assert encoder.transform(as_pandas(served, dtype=str)).shape[0] == 2


def test_columns_are_matched_by_name(csv):
    frame = as_pandas(csv)
    encoder = FeatureEncoder().fit(frame)
    before = frame.copy()
    other = frame[frame.columns[::-1]].drop(columns="id").assign(extra=[[1]] * len(frame))
    other = other.rename(columns={"site": " Site"})
    assert rows_of(encoder.transform(other)) == rows_of(encoder.transform(frame))
    pd.testing.assert_frame_equal(frame, before)
    with pytest.raises(ValueError, match="'visits'"):
        encoder.transform(frame.drop(columns="visits"))
    with pytest.raises(ValueError, match="2 columns are named 'bid'"):
        encoder.transform(pd.concat([frame, frame[["bid"]]], axis=1))
    assert encoder.transform(frame[:0]).shape == (0, encoder.recipe_.width)


def test_a_cross_is_the_same_in_either_order_and_spelling():
    table = {"site": ["a", "b"], "app": ["b", "a"]}
    spellings = ["site:app", ["app:site"], [("site", "app"), "app:site"], "all"]
    rows = [rows_of(FeatureEncoder(crosses=each).fit_transform(table)) for each in spellings]
    assert all(each == rows[0] for each in rows)
    assert len({column for row in rows[0] for column in row}) == 6


def test_an_unseen_value_adds_nothing():
    table = {"site": list("aabb"), "app": list("xyxy")}
    fitted = make_pipeline(FeatureEncoder(12), LogisticRegression()).fit(table, [0, 0, 1, 0])
    app = fitted[0].transform(table)[0].indices[1]
    score = fitted.decision_function({"site": ["new"], "app": ["x"]})
    assert score == fitted[1].intercept_ + fitted[1].coef_[0, app]


def test_rare_values_are_counted_over_all_the_rows():
    sites = ["common"] * 20_000 + ["thrice", "twice"] * 2 + ["thrice"] + ["common"] * 50_000
    encoder = pickle.loads(pickle.dumps(FeatureEncoder(min_count=3).fit({"site": sites})))
    served = encoder.transform({"site": ["common", "thrice", "twice", "new"]})
    assert np.diff(served.indptr).tolist() == [1, 1, 0, 0]


def test_works_as_a_scikit_learn_transformer(csv):
    frame = as_pandas(csv)
    clicks = frame["slot"] == 2
    pipeline = make_pipeline(FeatureEncoder(ignore=["when"]), LogisticRegression())
    search = GridSearchCV(pipeline, {"featureencoder__bits": [1, 12]}, cv=2).fit(frame, clicks)
    assert search.best_params_ == {"featureencoder__bits": 12}
    assert search.best_score_ == 1
    assert pickle.loads(pickle.dumps(search)).score(frame, clicks) == 1

    encoder = search.best_estimator_[0]
    assert encoder.feature_names_in_.tolist() == frame.columns.tolist()
    with pytest.raises(NotFittedError):
        clone(encoder).transform(frame)
    part = make_column_transformer((FeatureEncoder(10, dtype=np.float32), ["site", "slot"]))
    X = part.fit_transform(frame)
    assert (X.shape, X.dtype, X.nnz) == ((600, 1024), np.float32, 1200)
    assert FeatureEncoder().fit_transform(np.array([[1, 2], [3, 4]])).nnz == 4


WIDE = {f"c{i}": ["a"] for i in range(101)}


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({"bits": 29}, WIDE, "bits must be a whole number from 1 to 28"),
        ({"bits": 0}, WIDE, "bits must be"),
        ({"bits": 20.5}, WIDE, "bits must be"),
        ({"crosses": "all"}, WIDE, "5,050 crosses, and the limit is 5,000"),
        ({"crosses": ["c0:c1"] * 10**6}, WIDE, "the limit is 5,000"),
        ({"crosses": "c0:c1:c2:c3:c4"}, WIDE, "2 to 4 different columns"),
        ({"crosses": "c0:c0"}, WIDE, "2 to 4 different columns"),
        ({"crosses": "c0:nope"}, WIDE, "'nope'"),
        ({"crosses": "c0:c1", "ignore": "c1"}, WIDE, "ignored column 'c1'"),
        ({"ignore": ["nope"]}, WIDE, "'nope'"),
        ({"roles": {"c0": "text"}}, WIDE, "the roles are category, count"),
        ({"roles": {"c0": "count:day-first"}}, WIDE, "time:day-first"),
        ({"roles": {"c0": "count"}, "ignore": "c0"}, WIDE, "both ignored and given a role"),
        ({"min_count": 0}, WIDE, "min_count"),
        ({"dtype": int}, WIDE, "dtype"),
        ({}, {str(i): [1] for i in range(10_001)}, "the limit is 10,000"),
        ({}, {"a": []}, "no rows"),
        ({}, {"a": list(range(500))}, "no column is left"),
        ({}, pa.table({"tags": [[[1, 2]]]}), "column 'tags' holds list"),
        ({"roles": {"tags": "number"}}, {"tags": [[1]]}, "column 'tags' holds lists"),
        ({"roles": {"c0": "linear"}, "crosses": "c0:c1"}, WIDE, "the linear column 'c0'"),
    ],
)
def test_bad_choices_and_tables_are_refused(options, table, message):
    with pytest.raises(ValueError, match=message):
        FeatureEncoder(**options).fit(table)


@pytest.mark.parametrize("table", [{"site": "a"}, "log.csv", [1, 2], pd.Series([1, 2])])
def test_what_is_no_table_is_refused(table):
    with pytest.raises(TypeError, match=r"one value|expected a table"):
        FeatureEncoder().fit(table)


def test_features_are_named_from_data():
    table = {
        "site": ["a\x1b[2J", None],
        "n": [8, 9],
        "at": ["2019-11-24 13:05", None],
    }
    encoder = FeatureEncoder(roles={"n": "count"}, crosses="site:n").fit(table)
    first, second = rows_of(encoder.transform(table))
    assert encoder.name_features(table, [*first, *second, 0]) == [
        *(r"site='a\x1b[2J'", "n=[-inf, inf)", "at=13h", "at=Sunday"),
        *(r"site='a\x1b[2J' & n=[-inf, inf)", "site=(missing)", "n=[-inf, inf)"),
        *("at=(missing)", "at=(missing)", "site=(missing) & n=[-inf, inf)", None),
    ]


def test_collisions_are_counted_across_batches():
    table = pa.table({"site": [f"s{i % 300}" for i in range(900)]})
    encoder = FeatureEncoder(8).fit(table)
    X = encoder.transform(table)
    compiled = Encoder(encoder.recipe_)
    counter = FeatureCounter(compiled, np.ones(256), 300)
    for batch in table.to_batches(70):
        counter.add(FeatureBatch.from_table(compiled, batch))
    assert (counter.n_features, counter.n_collisions) == (300, 300 - len(set(X.indices)))
    named = {each.name: (each.column, each.n_rows) for each in counter.rank_features()}
    assert named == {f"site=s{i}": (X.indices[i], 3) for i in range(300)}


@pytest.mark.parametrize(("crosses", "C", "one_hot_loss"), [((), 1, 0.1583), ("all", 0.3, 0.1460)])
def test_as_accurate_as_one_hot_on_amazon(data_dir, crosses, C, one_hot_loss):
    frame = pd.read_csv(data_dir / "clicks" / "amazon_access.csv.gz")
    y = frame.pop("ACTION")
    X = FeatureEncoder(crosses=crosses).fit(frame[:26_000]).transform(frame)
    X = X[:, np.unique(X[:26_000].indices)]
    fitted = LogisticRegression(
        C=C, solver="liblinear", dual=True, tol=0.1, intercept_scaling=3, random_state=0
    ).set_params(max_iter=2000)
    fitted.fit(X[:26_000], y[:26_000])
    assert log_loss(y[26_000:], fitted.predict_proba(X[26_000:])) < one_hot_loss + 0.001


@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.float64(), pa.dictionary(pa.int64(), pa.string())]
)
def test_columns_unpickled_at_odd_addresses(kind):
    table, buffers = pa.table({"a": pa.array(["1", "22", None, "1"]).cast(kind)}), []
    packed = pickle.dumps(table, 5, buffer_callback=buffers.append)
    moved = pickle.loads(packed, buffers=[memoryview(b"x" + bytes(b))[1:] for b in buffers])
    assert moved["a"].chunk(0).buffers()[1].address % 8
    encoder = FeatureEncoder().fit(moved)
    assert encoder.transform(moved).indices.tolist() == encoder.transform(table).indices.tolist()
