"""Columns of any type get the same probabilities on every path from a table to a model."""

import re
import tempfile
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import clicklogit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
duckdb = pytest.importorskip("duckdb")
pandas = pytest.importorskip("pandas")

TIMES = st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1))
RECENT = st.datetimes(datetime(2002, 1, 1), datetime(2035, 1, 1))
CENTS = st.integers(-9999, 999_999).map(lambda cents: cents / 100)
WORDS = st.text("abzAZ éß'\"\\,;|~%{}-_", min_size=1, max_size=8)
AWKWARD = ["yes", "no", "T", "true", "NA", "null", "007", "7", "7.0", "+7", "1e5", "1e+05", "4.1"]
AWKWARD += ["4.10", ".5", "0,5", "1 234", "1,234.5", "V57", "0x1F", "1_0", "inf", "1.0e999", "-0"]
AWKWARD += ["13:05", "2020-02-29", "2020-02-29 00:00", "29/02/2020", "e\u0301", "é", "a\u00a0b"]
AWKWARD += ["a b", "\ta", "9007199254740993", "09007199254740993", "$5", "5%", "(5)", "\u22125"]


def written(strategy, form):
    return strategy.map(lambda value: format(value, form))


def seconds(time):
    return int((time - datetime(1970, 1, 1)).total_seconds())


@dataclass(frozen=True)
class ColumnKind:
    """An export may refuse a kind that is not `plain`, but must never score it differently."""

    arrow_type: pa.DataType
    values: st.SearchStrategy
    roles: tuple = (None, "category")
    plain: bool = True


NUMERIC = (None, "category", "number")
TIMED = (None, "time")
KINDS = {
    "words": ColumnKind(pa.string(), WORDS),
    "boolean": ColumnKind(pa.bool_(), st.booleans()),
    "int8": ColumnKind(pa.int8(), st.integers(-128, 127), NUMERIC),
    "int64": ColumnKind(pa.int64(), st.integers(-(2**63) + 1, 2**63 - 1), NUMERIC),
    "uint64": ColumnKind(pa.uint64(), st.integers(2**62, 2**64 - 1)),
    "whole floats": ColumnKind(pa.float64(), st.integers(-50, 5000).map(float), NUMERIC),
    "prices": ColumnKind(pa.float64(), CENTS, NUMERIC),
    "ratios": ColumnKind(pa.float64(), st.floats(-1e6, 1e6, allow_subnormal=False), NUMERIC),
    "float32": ColumnKind(pa.float32(), CENTS, NUMERIC),
    "large float32": ColumnKind(pa.float32(), st.floats(1e5, 1e9).map(np.float32), (None,), False),
    "decimal": ColumnKind(pa.decimal128(10, 2), st.decimals(-99, 9999, places=2), NUMERIC),
    "prices as text": ColumnKind(pa.string(), written(CENTS, ".2f"), NUMERIC),
    "date": ColumnKind(pa.date32(), st.dates(date(1900, 1, 1), date(2100, 1, 1))),
    "microseconds": ColumnKind(pa.timestamp("us"), TIMES, TIMED),
    "zoned": ColumnKind(pa.timestamp("ms", "Europe/Berlin"), TIMES, TIMED),
    "nanoseconds": ColumnKind(pa.timestamp("ns"), st.integers(10**18, 2 * 10**18), TIMED),
    "iso text": ColumnKind(pa.string(), written(TIMES, "%Y-%m-%dT%H:%M:%S"), TIMED),
    "unix seconds": ColumnKind(pa.int64(), RECENT.map(seconds), TIMED),
    "unix nanoseconds": ColumnKind(pa.int64(), st.integers(10**18, 2 * 10**18), TIMED),
    "compact hours": ColumnKind(pa.int64(), written(RECENT, "%y%m%d%H").map(int), TIMED),
    "compact days": ColumnKind(pa.int64(), written(RECENT, "%Y%m%d").map(int), TIMED),
    "month first": ColumnKind(pa.string(), written(RECENT, "%m/%d/%Y"), (None,), False),
    "decimal commas": ColumnKind(
        pa.string(), written(CENTS, ".2f").map(lambda x: x.replace(".", ",")), (None,), False
    ),
    "awkward text": ColumnKind(pa.string(), st.sampled_from(AWKWARD), ("category",), False),
    "numbers and text": ColumnKind(
        pa.string(), st.sampled_from([*map(str, range(60)), *AWKWARD]), (None,), False
    ),
}


@st.composite
def columns(draw):
    """A kind of column, its role, the values of training, and those of the rows to score."""
    kind = KINDS[draw(st.sampled_from(sorted(KINDS)))]
    n_values = draw(st.sampled_from([3, 12, 40]))
    known = draw(st.lists(kind.values, min_size=n_values, max_size=n_values))
    new = draw(st.lists(kind.values, min_size=4, max_size=4))
    known += [None] * draw(st.integers(0, 1))
    arrays = [pa.array(values, kind.arrow_type) for values in (known, [*known, *new, None])]
    return kind, draw(st.sampled_from(kind.roles)), *arrays


def take_rows(pools, n_rows):
    """Rows in which each pool's values all come, in an order of their own."""
    rng = np.random.default_rng(0)
    picks = {name: rng.permutation(n_rows) % len(pool) for name, pool in pools.items()}
    return pa.table({name: pool.take(picks[name]) for name, pool in pools.items()})


def as_dicts(rows):
    """Python's datetime has no nanoseconds, and pandas' Timestamp does."""
    return rows.to_pandas(types_mapper=pandas.ArrowDtype).to_dict("records")


def score_here(model, rows, folder):
    yield "csv", clicklogit.predict(model, folder / "rows.csv")[:, 1]
    yield "parquet", clicklogit.predict(model, folder / "rows.parquet")[:, 1]
    yield "frame", model.predict_proba(rows.to_pandas(integer_object_nulls=True))[:, 1]
    yield "dicts", model.predict_proba(as_dicts(rows))[:, 1]
    yield "predict_one", [model.predict_one(row) for row in as_dicts(rows)]


def score_in_duckdb(query, source):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(f"CREATE VIEW impressions AS FROM {source}")
        ordered = f"SELECT probability FROM ({query.read_text('utf-8')}) ORDER BY row::int"
        return database.execute(ordered).fetchnumpy()["probability"]


@settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(first=columns(), second=columns(), from_csv=st.booleans())
def test_every_path_agrees_or_refuses(train_scrambled, in_onnxruntime, first, second, from_csv):
    drawn = {"first": first, "second": second}
    training = take_rows({name: column[2] for name, column in drawn.items()}, 240)
    rows = take_rows({name: column[3] for name, column in drawn.items()}, 50)
    rows = rows.append_column("row", pa.array(range(len(rows))))
    roles = {name: column[1] for name, column in drawn.items() if column[1]}
    is_plain = first[0].plain and second[0].plain

    try:
        model = train_scrambled(training, roles=roles, crosses="first:second")
        expected = model.predict_proba(rows)[:, 1]
    except ValueError as error:
        assert not is_plain and re.search("first|second", str(error))
        return

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pyarrow.csv.write_csv(rows, folder / "rows.csv")
        pyarrow.parquet.write_table(rows, folder / "rows.parquet")
        for path, found in score_here(model, rows, folder):
            np.testing.assert_allclose(found, expected, 0, 1e-9, err_msg=path)

        data = training
        if from_csv:
            data = folder / "training.csv"
            pyarrow.csv.write_csv(training, data)
        query, graph = folder / "model.sql", folder / "model.onnx"
        sources = [
            f"'{folder}/rows.parquet'",
            f"read_csv('{folder}/rows.csv', all_varchar = true)",
            f"read_csv('{folder}/rows.csv')",
        ]
        for source in [*sources, "onnx"]:
            try:
                if source == "onnx":
                    clicklogit.export(model, graph, data=data)
                    found = in_onnxruntime(graph, rows)[:, 0]
                else:
                    clicklogit.export(model, query, data=data)
                    found = score_in_duckdb(query, source)
            except pa.ArrowInvalid:  # the server could not convert a cell to its input's type
                assert not is_plain
                continue
            except (ValueError, duckdb.ConversionException) as error:
                assert not is_plain, error
                assert re.search("column '?(first|second)", str(error))
                continue
            scored = np.full(len(rows), True) if is_plain else ~np.isnan(found)
            np.testing.assert_allclose(found[scored], expected[scored], 0, 1e-6, err_msg=source)
