"""The SQL and the ONNX graph give the model's probabilities in other people's programs."""

import json
import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import clicklogit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

VERSION2 = Path(__file__).parents[1] / "version2"
MISSING = [
    "",
    "NA",
    "NaN",
    "nan",
    "N/A",
    "n/a",
    "#NA",
    "NaT",
    "null",
    "NULL",
    "None",
    "<NA>",
    "\\N",
]
MISSING += ["#N/A", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", "#N/A N/A"]
START = datetime(2020, 2, 25)
TEXTS = ["news", "it's", 'a "b"', "=1+1", "a\\", "x\r\ny", "'; DROP TABLE impressions; --", "é"]
TEXTS += ["a|b~c", "{0} %s", "623049e6", "2", "-7", "0.1", "1e-05", "1", "2020-02-29", "inf"]
TEXTS += ["123456789012345678901234", "9007199254740993", "0.1234567890123456789", "0", "15"]


def draw_rows(pools, n=600, seed=0):
    """Rows of cells from the pools, which are lists or Arrow arrays."""
    rng = np.random.default_rng(seed)
    return pa.table({k: pa.array(v).take(rng.integers(len(v), size=n)) for k, v in pools.items()})


def test_typed_columns_with_crosses_and_missing_and_unseen_values(scorer, train_scrambled):
    rng = np.random.default_rng(0)
    pools = {
        "site": [*TEXTS, None],
        'the "App"': [f"app{k}" for k in range(90)],
        "id": [2**62 + k for k in range(50)],
        "slot": [-1, 0, 1, 2, 3, 5, 8, 13, 400],
        "price": [*np.exp(rng.normal(size=60)).round(2), None],
        "share": pa.array([0.1, 0.3, 0.7, 2.0, 4.1, 5.5, 9.9], pa.float32()),
        "near": 1.7e9 + 37.0 * np.arange(300),  # float32 cannot tell neighbours apart
        "new": [True, False],
    }
    rows = draw_rows(pools)
    crosses = [("site", 'the "App"'), ("slot", "price"), ("id", "new", "share", "site")]
    model = train_scrambled(rows, crosses=crosses, roles={"near": "number"})
    assert {each.kind for each in model.recipe.transforms} == {"value", "coarse", "fine", "linear"}
    assert {each.averaged for each in model.recipe.transforms} == {True, False}
    edges = [e for r in model.recipe.transforms if r.column == "price" for e in r.edges]
    others = {
        "site": ["other", None],
        'the "App"': ["other", None],
        "id": [2**62 + 50, None],
        "slot": [-9, 4, 10**12, None],
        "price": [*edges, *np.nextafter(edges, 0), -0.0, 1e-300, 1e300, -np.inf, np.nan],
        "share": pa.array([0.2, None], pa.float32()),
        "near": [0.0, None],
        "new": pa.array([None], pa.bool_()),
    }
    wider = draw_rows(
        {k: pa.concat_arrays([pa.array(pools[k]), pa.array(others[k])]) for k in pools}
    )
    scorer.check(model, rows, pa.concat_tables([rows, wider, draw_rows(others, 100)]))


@pytest.mark.parametrize("role", ["category", "inferred"])
def test_every_spelling_of_a_value(scorer, train_scrambled, role):
    numbers = [str(k) for k in range(60)] if role == "inferred" else []
    rows = draw_rows({"x": [*TEXTS, *numbers, "V57", "250.83", None], "flag": ["t", "f"]}, 2000)
    model = train_scrambled(rows, roles={"x": role} if role == "category" else {})
    assert any(each.is_linear for each in model.recipe.transforms) == (role == "inferred")
    cells = [*TEXTS, *MISSING, "02", "+2", "2.0", " 2. ", "-07", "-0", ".0", "0.10", "1e-01", ".1"]
    cells += ["TRUE", "false", "t", "1.5e1", "15e0", "1e1", "e\u0301", "  news ", "News", "V57"]
    cells += ["2020-02-29 00:00:00", "2020-03-01", "9007199254740992", "0.00001", "250.830", "  "]
    cells += ["0.1000000000000000055", "-Infinity", "INF", "2 2", "1,2,3", "0x10", "1_0", "٢"]
    flags = (["T", "f", "true", "0", "yes", None] * len(cells))[: len(cells)]
    scorer.check(model, rows, {"x": cells, "flag": flags})
    scorer.check(model, rows, {"x": [""], "flag": [""]})


def test_closing_zeros(scorer, train_scrambled):
    rows = draw_rows({"version": ["4.1", "4.10", "4.2", "5", "beta"]})
    model = train_scrambled(rows, roles={"version": "category"})
    assert model.recipe.used[0].decimals_are_text
    scorer.check(model, rows, {"version": ["4.1", "4.10", "4.100", "4.2", "4.20", "5.00"]})


@pytest.mark.parametrize("spelling", ["typed", "unix", "compact"])
def test_times(scorer, train_scrambled, spelling):
    def table(times):
        def column(spell, kind=None):
            return pa.array([time and spell(time) for time in times], kind)

        def unix(time):
            return (time - datetime(1970, 1, 1)) // timedelta(seconds=1)

        forms = {
            "typed": {
                "a": column(lambda time: time),
                "b": column(lambda time: time.replace(tzinfo=UTC), pa.timestamp("ms", "UTC")),
                "c": column(datetime.date),
            },
            "unix": {
                "a": column(unix),
                "b": column(lambda time: unix(time) * 10**9 + 999),
                "c": column(lambda time: unix(time) + 0.25),
            },
            "compact": {
                "a": column(lambda time: int(f"{time:%y%m%d%H}")),
                "b": column(lambda time: int(f"{time:%Y%m%d%H%M%S}123")),
                "c": column(lambda time: int(f"{time:%Y%m%d}")),
            },
        }
        return pa.table(forms[spelling])

    times = [START + timedelta(hours=5 * k, seconds=k) for k in range(60)]
    rows = table(times * 10)
    model = train_scrambled(rows, roles={"b": "time", "c": "time"}, crosses="a:b")
    assert {"hour", "weekday"} <= {each.kind for each in model.recipe.transforms}
    later = [datetime(1969, 12, 31, 23, 59), datetime(2000, 2, 29), datetime(2031, 1, 1, 7), None]
    new = [table(times + later)]
    if spelling != "typed":  # numbers that are no times
        new.append(
            pa.table(dict.fromkeys("abc", (5, 21022900, 20210229, 20201301))).cast(rows.schema)
        )
    scorer.check(model, rows, pa.concat_tables(new))


def test_a_time_that_repeats_has_a_value(scorer, train_scrambled):
    days = [date(2020, 2, 25) + timedelta(k) for k in range(20)]
    hours = [int(f"{day:%y%m%d}07") for day in days]
    rows = draw_rows({"day": days[:15], "hour": hours[:15]})
    model = train_scrambled(rows)
    assert {"day", "hour"} <= {term.name for term in model.recipe.terms}
    scorer.check(model, rows, {"day": [*days, None], "hour": [*hours, None]})


def test_a_text_file_names_the_values_of_a_typed_table(scorer, train_scrambled, tmp_path):
    times = [START + timedelta(hours=7 * k) for k in range(40)]
    pools = {"site": ["a", "b", None], "n": [*range(30), None], "p": [0.5, 1.25, 7.0], "at": times}
    rows = draw_rows(pools)
    pyarrow.csv.write_csv(rows, tmp_path / "rows.csv")
    scorer.check(train_scrambled(rows), tmp_path / "rows.csv", rows)


def test_text_that_only_the_model_can_read_is_never_scored_wrongly(scorer, train_scrambled):
    rows = draw_rows({"x": [*map(str, range(40)), "V57"]})
    if scorer.name == "onnx":
        found = scorer(train_scrambled(rows), rows, {"x": ["0,5", "V57\t", "1,234.5", "3"]})
        assert np.isnan(found[:, 0]).tolist() == [True, True, True, False]
        return
    with pytest.raises(Exception, match="cannot read column x: 0,5"):
        scorer(train_scrambled(rows), rows, {"x": ["3", "0,5"]})
    rows = draw_rows({"at": [f"{START + timedelta(hours=7 * k)}" for k in range(40)]})
    cells = ["2020-02-25T07:00:00", "2020-02-25T08:00:00+01:00", "2020-02-25 07:00:00Z", "13:05"]
    scorer.check(train_scrambled(rows), rows, {"at": [*cells, "never", "0000", None, "1582614000"]})
    with pytest.raises(Exception, match="cannot read column at: 25/02/2020"):
        scorer(train_scrambled(rows), rows, {"at": ["25/02/2020"]})


def test_numbers_whose_last_bits_depend_on_their_type(scorer, train_scrambled):
    prices = [Decimal(cents) / 100 for cents in range(7, 2000, 67)]
    pools = {
        "decimal": pa.array(prices, pa.decimal128(10, 2)),
        "code": pa.array(prices, pa.decimal128(10, 2)),
        "single": pa.array([2432.40625 + 98765.43 * k for k in range(20)], pa.float32()),
        "budget": pa.array([1e7 * k for k in range(1, 10)], pa.float32()),
    }
    rows = draw_rows(pools)
    scorer.check(train_scrambled(rows, roles={"code": "category"}), rows, rows)


def test_days_of_a_spreadsheet(scorer, train_scrambled):
    rows = draw_rows({"at": 45352 + np.arange(200) * 7 / 24})
    model = train_scrambled(rows, roles={"at": "time"})
    scorer.check(model, rows, {"at": [*rows["at"].to_pylist(), -1.0, None]})


def test_sql_drops_a_unit_and_nanoseconds(sql_scorer, train_scrambled):
    times = [f"2020-02-25 {hour:02}:59:59.999999999" for hour in range(24)]
    rows = draw_rows({"cost": [f"${k}.50" for k in range(40)], "at": times})
    model = train_scrambled(rows)
    assert {"cost[linear]", "at[hour]"} <= {term.name for term in model.recipe.terms}
    sql_scorer.check(model, rows, rows)


def test_an_offset(scorer, train_scrambled):
    rows = draw_rows({"site": ["a", "b"], "base": [-2.5, 0.0, 1.0]})
    new = {"site": ["a", "b", "a"], "base": [0.3, -900.0, 900.0]}
    model = train_scrambled(rows, offset="base")
    scorer.check(model, rows.drop_columns("base"), new)
    without = {"site": ["a", "b"], "base": [None, 1.0]}
    if scorer.name == "onnx":
        assert np.isnan(scorer(model, rows, without)[:, 0]).tolist() == [True, False]
    else:
        with pytest.raises(Exception, match="column base: NULL"):
            scorer(model, rows, without)


def test_three_classes(scorer, train_scrambled):
    rows = draw_rows(
        {"a": [f"a{k}" for k in range(70)], "b": range(70), "c": [0.5, 1.5, 4.0, None]}
    )
    model = train_scrambled(rows, 3, crosses="a:b")
    assert scorer(model, rows, rows).shape == (len(rows), 3)
    scorer.check(model, rows, rows)


def test_a_model_with_no_terms(scorer):
    rows = {"site": ["a"] * 4, "y": [1, 1, 1, 0]}
    model = clicklogit.train(rows, label="y", C=1e-6, l1_ratio=1)
    assert scorer(model, rows, {"site": ["a", "b"]}) == pytest.approx(0.75, abs=1e-3)


@pytest.mark.parametrize("name", ["every_column", "searched", "many_classes", "report"])
def test_a_file_of_version_2_gives_the_probabilities_that_it_gave(scorer, name):
    """Its fractions are matched by their bits."""
    saved = json.loads((VERSION2 / "kinds.json").read_text())
    model = clicklogit.load(VERSION2 / f"{name}.clk")
    # Every value that its training had, in every combination that a term may cross.
    pools = {
        "site": [f"site {k}" for k in range(6)],
        "slot": range(4),
        "user": [2**62 + k for k in range(25)],
        "price": [k - 0.01 for k in range(1, 20)],
        "version": ["4.1", "4.10", "4.2", None],
        "amount": [1.5],
        "rate": [repr(k / 2917) for k in range(1, 30)],
        "at": ["2024-03-01T00:00:48"],
    }
    rows = pa.Table.from_pylist(saved["rows"]).select([*pools, "bias"])
    amounts = [cell and cell.replace(".", "").replace(",", ".") for cell in rows[5].to_pylist()]
    rows = rows.set_column(5, "amount", pa.array(amounts).cast(pa.float64()))
    rows = rows.set_column(7, "at", rows["at"].cast(pa.timestamp("s")))
    if "rate" in {term.name for term in model.recipe.terms}:  # of 16 digits or more
        with pytest.raises(ValueError, match=r"'rate' .* train the model again"):
            scorer(model, draw_rows(pools, 5000), rows)
        return
    found = scorer(model, draw_rows(pools, 5000), rows)
    expected = np.array(saved["probabilities"][name])[:, -found.shape[1] :]
    np.testing.assert_allclose(found, expected, 0, 1e-6)


@cache
def real(name):
    folder = Path(os.environ["CLICKLOGIT_DATA"], "tables")
    rows = pyarrow.parquet.read_table(folder / f"{name}_train.parquet")[:3000]
    test = pyarrow.parquet.read_table(folder / f"{name}_test.parquet")[:1000]
    return clicklogit.train(rows, label="y"), rows, test


@pytest.mark.skipif("CLICKLOGIT_DATA" not in os.environ, reason="needs CLICKLOGIT_DATA")
@pytest.mark.parametrize("name", ["amazon", "census", "criteo_attribution", "diabetes", "flights"])
def test_real_tables(scorer, name):
    scorer.check(*real(name))
