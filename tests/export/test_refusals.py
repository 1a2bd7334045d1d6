"""Where a scorer cannot read a cell or a type as the model does, it says so."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import clicklogit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
duckdb = pytest.importorskip("duckdb")

TIMES = [datetime(2024, 3, 1) + timedelta(hours=7 * k) for k in range(100)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def query(source):
    """The probabilities from model.sql, in rising order."""
    with duckdb.connect() as database:
        database.execute(f"CREATE VIEW impressions AS FROM {source}")
        text = Path("model.sql").read_text("utf-8")
        return np.sort(database.sql(text).fetchnumpy()["probability"])


def expect(model, rows):
    return pytest.approx(np.sort(clicklogit.predict(model, rows)[:, 1]), abs=1e-6)


@pytest.mark.parametrize(
    "cells",
    [
        ["yes", "no"],
        ["4.1", "4.10", "5.2"],
        ["623049e6", "714288e2"],
        ["0x1F", "0x2A"],
        ["13:05", "09:30"],
        ["03/04/2020", "04/03/2020"],
    ],
)
def test_a_guessed_type_that_changes_the_text_stops_the_query(train_scrambled, cells):
    rows = pa.table({"x": cells * 20})
    pyarrow.csv.write_csv(rows, "rows.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    model = train_scrambled(rows, roles={"x": "category"})
    clicklogit.export(model, "model.sql", data="rows.csv")
    with pytest.raises(duckdb.Error, match=r"column x: .*all_varchar"):
        query("read_csv('rows.csv')")
    assert query("read_csv('rows.csv', all_varchar = true)") == expect(model, rows)


def test_a_date_whose_day_and_month_a_database_may_swap(train_scrambled):
    rows = pa.table({"x": [f"{time:%m/%d/%Y}" for time in TIMES]})
    model = train_scrambled(rows)
    clicklogit.export(model, "model.sql", data=rows)
    Path("today.csv").write_text("x\n03/04/2024\n")
    with pytest.raises(duckdb.Error, match="column x: 2024-04-03"):
        query("read_csv('today.csv')")
    as_text = "read_csv('today.csv', all_varchar = true)"
    with pytest.raises(duckdb.Error, match=r"column x: 03/04/2024 .*ISO 8601"):
        query(as_text)
    converted = f"(SELECT strptime(x, '%m/%d/%Y')::text AS x FROM {as_text})"
    assert query(converted) == expect(model, "today.csv")


@pytest.mark.parametrize(
    ("known", "cells"),
    [
        (["4.1", "4.10", "beta", "rc", "next"], ["4.1e0"]),
        (["New York", "Bonn"], ["New\u00a0York"]),
        (["Köln", "Bonn"], ["Köln".encode()]),
        ([1.5, 30.0, 200.0], [timedelta(seconds=30)]),
        ([2**60, 2**60 + 1], [2.0**60]),
        ([2**60, 2**60 + 1], ["1.15292E+18"]),
        (["Vi\u1ec7t", "Nam"], ["Vi\u00ea\u0323t"]),
    ],
)
def test_a_cell_that_a_database_would_misread(sql_scorer, train_scrambled, known, cells):
    rows = pa.table({"x": known * 20})
    with pytest.raises(Exception, match="cannot read column x"):
        sql_scorer(train_scrambled(rows), rows, {"x": cells})


def test_durations_must_be_seconds(train_scrambled):
    seconds = np.arange(200) * 7 % 191 + 0.5
    rows = pa.table({"dwell": pa.array((seconds * 1000).astype(int), pa.duration("ms"))})
    model = train_scrambled(rows, roles={"dwell": "number"})
    for data in (rows, None):
        with pytest.raises(ValueError, match=r"'dwell' .* seconds"):
            clicklogit.export(model, "model.sql", data=data)
    pyarrow.parquet.write_table(pa.table({"dwell": seconds}), "seconds.parquet")
    clicklogit.export(model, "model.sql", data="seconds.parquet")
    assert query("'seconds.parquet'") == expect(model, rows)


def test_an_earlier_probability_is_never_taken_for_the_new_one(sql_scorer, train_scrambled):
    rows = pa.table({"site": ["a", "b"] * 5})
    with pytest.raises(Exception, match=r'(?i)ambiguous.*"probability"|"probability" is ambiguous'):
        sql_scorer(train_scrambled(rows), rows, {"site": ["a"], "probability": [0.5]})


@pytest.mark.parametrize(
    ("names", "ignore"),
    [(["Site", "site"], []), (["Site", "site"], ["Site"]), (["Probability"], [])],
)
def test_names_that_a_database_would_confuse(train_scrambled, names, ignore):
    rows = pa.table({name: ["a", "b"] * 5 for name in names})
    with pytest.raises(ValueError, match=f"'{names[0]}'.*rename"):
        clicklogit.export(train_scrambled(rows, ignore=ignore), "model.sql", data=rows)


def test_a_number_out_of_range_spoils_only_its_own_row(train_scrambled, in_onnxruntime):
    rows = pa.table({"x": ["shoes", "socks", "501"] * 9})
    model = train_scrambled(rows)
    clicklogit.export(model, "model.onnx", data=rows)
    found = in_onnxruntime("model.onnx", pa.table({"x": ["0501", "1.0e999", "1e-999", "9" * 400]}))
    assert found[:, 0] == pytest.approx([model.predict_one({"x": 501}), *[np.nan] * 3], nan_ok=True)


def test_a_time_input_needs_data_and_refuses_other_units(train_scrambled, in_onnxruntime):
    rows = pa.table({"at": TIMES})
    model = train_scrambled(rows)
    with pytest.raises(ValueError, match=r"'at'.*`data=`"):
        clicklogit.export(model, "model.onnx")
    clicklogit.export(model, "model.onnx", data=rows)
    ticks = [1_709_251_200 * 10**digits for digits in (0, 3, 6, 9)]
    found = in_onnxruntime("model.onnx", pa.table({"at": ticks}))[:, 0]
    expected = [np.nan, np.nan, model.predict_one({"at": TIMES[0]}), np.nan]
    assert found == pytest.approx(expected, nan_ok=True)
