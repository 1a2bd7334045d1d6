"""Columns of any type get the same probabilities on every path from a table to a model."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import clicklogit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
duckdb = pytest.importorskip("duckdb")
pandas = pytest.importorskip("pandas")

LETTERS = "abzAZ éß'\"\\,;|~%{}-_"
AWKWARD = ["yes", "no", "T", "true", "NA", "null", "007", "7", "7.0", "+7", "1e5", "1e+05", "4.1"]
AWKWARD += ["4.10", ".5", "0,5", "1 234", "1,234.5", "V57", "0x1F", "1_0", "inf", "1.0e999", "-0"]
AWKWARD += ["13:05", "2020-02-29", "2020-02-29 00:00", "29/02/2020", "e\u0301", "é", "a\u00a0b"]
AWKWARD += ["a b", "\ta", "9007199254740993", "09007199254740993", "$5", "5%", "(5)", "\u22125"]


def integers(low, high):
    return lambda rng: rng.randint(low, high)


def one_of(values):
    return lambda rng: rng.choice(values)


def word(rng):
    return "w" + "".join(rng.choices(LETTERS, k=rng.randrange(6)))


def price(rng):
    return rng.randint(-9999, 999_999) / 100


def time(rng):
    """From 2002 to 2033, which a number must be in to be taken for a time."""
    return datetime(2002, 1, 1) + timedelta(microseconds=rng.randrange(10**15))


@dataclass(frozen=True)
class ColumnKind:
    """An export may refuse a kind that is not `plain`, but must never score it differently."""

    arrow_type: pa.DataType
    draw: Callable
    roles: tuple = (None, "category")
    plain: bool = True


NUMERIC, TIMED, INFERRED = (None, "category", "number"), (None, "time"), (None,)
TEXT, INT64, DOUBLE = pa.string(), pa.int64(), pa.float64()
KINDS = {
    "words": ColumnKind(TEXT, word),
    "boolean": ColumnKind(pa.bool_(), one_of([True, False])),
    "int8": ColumnKind(pa.int8(), integers(-128, 127), NUMERIC),
    "int64": ColumnKind(INT64, integers(-(2**63) + 1, 2**63 - 1), NUMERIC),
    "uint64": ColumnKind(pa.uint64(), integers(2**62, 2**64 - 1)),
    "whole floats": ColumnKind(DOUBLE, integers(-50, 5000), NUMERIC),
    "prices": ColumnKind(DOUBLE, price, NUMERIC),
    "ratios": ColumnKind(DOUBLE, lambda rng: rng.random() * 10 ** rng.randint(-9, 6), NUMERIC),
    "float32": ColumnKind(pa.float32(), price, NUMERIC),
    "large float32": ColumnKind(pa.float32(), lambda rng: 10 ** rng.uniform(5, 9), INFERRED),
    "decimal": ColumnKind(pa.decimal128(10, 2), lambda rng: Decimal(f"{price(rng):.2f}"), NUMERIC),
    "prices as text": ColumnKind(TEXT, lambda rng: f"{price(rng):.2f}", NUMERIC),
    "round amounts": ColumnKind(TEXT, lambda rng: f"{rng.randint(1, 9)}e+11", INFERRED),
    "date": ColumnKind(pa.date32(), integers(-20_000, 40_000)),
    "microseconds": ColumnKind(pa.timestamp("us"), time, (None, "time", "category")),
    "zoned": ColumnKind(pa.timestamp("ms", "Europe/Berlin"), time, TIMED),
    "nanoseconds": ColumnKind(pa.timestamp("ns"), integers(10**18, 2 * 10**18), TIMED),
    "iso text": ColumnKind(TEXT, lambda rng: f"{time(rng):%Y-%m-%dT%H:%M:%S}"),
    "unix seconds": ColumnKind(INT64, integers(10**9, 2 * 10**9), TIMED),
    "unix nanoseconds": ColumnKind(INT64, integers(10**18, 2 * 10**18), TIMED),
    "compact hours": ColumnKind(INT64, lambda rng: int(f"{time(rng):%y%m%d%H}"), TIMED),
    "compact days": ColumnKind(INT64, lambda rng: int(f"{time(rng):%Y%m%d}"), TIMED),
    "spreadsheet days": ColumnKind(DOUBLE, lambda rng: rng.uniform(4e4, 5e4), ("time",)),
    "month first": ColumnKind(TEXT, lambda rng: f"{time(rng):%m/%d/%Y}", INFERRED, False),
    "commas": ColumnKind(TEXT, lambda rng: f"{price(rng):.2f}".replace(".", ","), INFERRED, False),
    "dollars": ColumnKind(TEXT, lambda rng: f"${abs(price(rng)):.2f}", INFERRED, False),
    "awkward text": ColumnKind(TEXT, one_of(AWKWARD), ("category",), False),
    "numbers and text": ColumnKind(
        TEXT, one_of([*map(str, range(200)), *AWKWARD]), INFERRED, False
    ),
}


def draw_pools(kind, rng):
    """The values of training, and those of the rows to score, which have new and missing ones."""
    known = [kind.draw(rng) for _ in range(rng.choice([8, 20, 44]))] + rng.choice([[], [None]])
    new = [kind.draw(rng) for _ in range(4)]
    return pa.array(known, kind.arrow_type), pa.array([*known, *new, None], kind.arrow_type)


def take_rows(pools, n_rows):
    """Rows in which each pool's values all come, in an order of their own."""
    rng = np.random.default_rng(0)
    picks = {name: rng.permutation(n_rows) % len(pool) for name, pool in pools.items()}
    return pa.table({name: pool.take(picks[name]) for name, pool in pools.items()})


def as_dicts(rows):
    """Python's datetime has no nanoseconds, and pandas' Timestamp does."""
    return rows.to_pandas(types_mapper=pandas.ArrowDtype).to_dict("records")


def score_with_clicklogit(model, rows):
    return {
        "csv": clicklogit.predict(model, "rows.csv")[:, 1],
        "parquet": clicklogit.predict(model, "rows.parquet")[:, 1],
        "frame": model.predict_proba(rows.to_pandas(integer_object_nulls=True))[:, 1],
        "dicts": model.predict_proba(as_dicts(rows))[:, 1],
        "predict_one": [model.predict_one(row) for row in as_dicts(rows)],
    }


def score_in_duckdb(model, data, source):
    clicklogit.export(model, "model.sql", data=data)
    with duckdb.connect(config={"threads": 1}) as database, open("model.sql", "rb") as query:
        database.execute(f"CREATE VIEW impressions AS FROM {source}")
        ordered = f"SELECT probability FROM ({query.read().decode()}) ORDER BY row::int"
        return database.execute(ordered).fetchnumpy()["probability"]


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_every_path_agrees_or_refuses(train_scrambled, in_onnxruntime, tmp_path, monkeypatch, seed):
    """Each seed crosses the next kind of column with a drawn one. Any seed must pass."""
    monkeypatch.chdir(tmp_path)
    rng, every_kind = random.Random(seed), list(KINDS.values())
    kinds = {"first": every_kind[seed % len(KINDS)], "second": rng.choice(every_kind)}
    roles = {name: role for name, kind in kinds.items() if (role := rng.choice(kind.roles))}
    is_plain = all(kind.plain for kind in kinds.values())
    pools = {name: draw_pools(kind, rng) for name, kind in kinds.items()}
    training = take_rows({name: known for name, (known, _) in pools.items()}, 240)
    rows = take_rows({name: scored for name, (_, scored) in pools.items()}, 50)
    rows = rows.append_column("row", pa.array(range(len(rows))))
    pyarrow.csv.write_csv(training, "training.csv")
    pyarrow.csv.write_csv(rows, "rows.csv")
    pyarrow.parquet.write_table(rows, "rows.parquet")

    model = train_scrambled(training, roles=roles, crosses="first:second")
    expected = model.predict_proba(rows)[:, 1]
    for path, found in score_with_clicklogit(model, rows).items():
        np.testing.assert_allclose(found, expected, 0, 1e-9, err_msg=path)

    data = rng.choice([training, "training.csv"])
    for source in ["'rows.parquet'", "'rows.csv'", "read_csv('rows.csv', all_varchar = true)"]:
        try:
            found = score_in_duckdb(model, data, source)
        except duckdb.ConversionException as error:
            assert not is_plain and re.search("cannot read column (first|second)", str(error))
        else:
            np.testing.assert_allclose(found, expected, 0, 1e-6, err_msg=source)

    try:
        clicklogit.export(model, "model.onnx", data=data)
        found = in_onnxruntime("model.onnx", rows)[:, 0]
    except ValueError:  # from the export, or from casting a cell such as `0,5` to a double
        assert not is_plain
    else:
        is_scored = is_plain | ~np.isnan(found)
        np.testing.assert_allclose(found[is_scored], expected[is_scored], 0, 1e-6, err_msg="onnx")
