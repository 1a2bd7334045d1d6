"""The table of weights, the refusals, `predict --keep`, and the daily job of the examples."""

import csv
import doctest
import importlib
import io
import math
import runpy
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from sklearn.metrics import roc_auc_score

import clicklogit
from clicklogit.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def log():
    rng, n = np.random.default_rng(0), 500
    return pa.table(
        {
            "site": rng.choice(np.array(["news", "=1+1", 'a,"b"', "007", None]), n).tolist(),
            "price": np.exp(rng.normal(size=n)).round(3),
            "at": [datetime(2024, 3, 1) + timedelta(minutes=37 * k) for k in range(n)],
            "click": rng.integers(2, size=n),
        }
    )


@pytest.fixture(scope="module")
def model(log):
    return clicklogit.train(log, label="click", crosses=["site:price", "price:at"], C=1)


def lines_of(model, data=None):
    clicklogit.export(model, "weights.parquet", data=data)
    return pyarrow.parquet.read_table("weights.parquet").to_pylist()


def by_the_manual(lines, row):
    """The probability of a row, from the table alone."""

    def matches(line, k):
        cell, kind = row[line[f"column_{k}"]], line[f"reading_{k}"]
        value, low, high = (line[f"{name}_{k}"] for name in ("value", "low", "high"))
        if cell is None or (value is None and low is None):
            return cell is None and value is None and low is None
        if low is not None:
            return np.float32(low) <= np.float32(cell) < np.float32(high)
        if kind == "value":
            return value == str(cell).replace("007", "7")
        return int(value) == (cell.hour if kind == "hour" else cell.weekday())

    parts = {}
    for line in lines:
        if line["reading_1"] == "linear":
            if (x := row[line["column_1"]]) is not None:
                x = min(max(x, line["low_1"]), line["high_1"])
                x = x if line["shift"] is None else math.log(x + line["shift"])
                parts[line["term"]] = line["weight"] * (x - line["centre"]) / line["scale"]
        elif all(matches(line, k) for k in (1, 2) if line[f"column_{k}"]):
            parts[line["term"]] = line["weight"]
    return 1 / (1 + math.exp(-sum(parts.values())))


def test_the_table_alone_gives_the_probabilities(model, log):
    lines, rows = lines_of(model, log), log[:40].to_pylist()
    rows += [rows[0] | {"site": "other", "price": 1e9}, rows[1] | {"price": None}]
    rows += [rows[2] | {"at": None}, dict.fromkeys(rows[0])]
    found = [by_the_manual(lines, row) for row in rows]
    np.testing.assert_allclose(found, model.predict_proba(rows)[:, 1], 0, 1e-6)
    assert {line["weight"] for line in lines} == {*model.model.coef.flat, *model.model.intercept}


def test_the_csv_is_the_same_table_and_its_formulas_stay_text(model, log):
    model.save("model.clk")
    pyarrow.csv.write_csv(log, "log.csv")
    assert main(["export", "model.clk", "weights.csv", "--data", "log.csv"]) == 0
    with open("weights.csv", newline="") as file:
        lines = list(csv.DictReader(file))
    assert [float(each["weight"]) for each in lines] == [x["weight"] for x in lines_of(model, log)]
    values = {line["value_1"] for line in lines if line["term"] == "site"}
    assert values == {"news", "'=1+1", 'a,"b"', "7", ""}


def test_buckets_and_hours_need_no_data_and_values_need_not_come_together(model, log):
    assert lines_of(
        model, {"site": ["7", 'a,"b"', "=1+1", "news"], "price": [1] * 4, "at": [None] * 4}
    )
    numeric = clicklogit.train(log, label="click", ignore="site", crosses="price:at", C=1)
    assert lines_of(numeric) == lines_of(numeric, log)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".sql", ".onnx"])
def test_an_unnamed_weight_is_an_error_that_leaves_the_old_file(model, log, suffix):
    if suffix == ".onnx":
        pytest.importorskip("onnx")
    path = Path(f"out{suffix}")
    path.write_text("old")
    unnamed = sum(line["value_1"] == "news" for line in lines_of(model, log))
    rows = [row for row in log.to_pylist() if row["site"] != "news"]
    with pytest.raises(ValueError, match=f"^{unnamed} of the model's .* not found.*`data=`"):
        clicklogit.export(model, path, data=rows)
    assert path.read_text() == "old"


def test_lists_and_words_have_a_table_but_no_query():
    rows = {"tags": [["a", "b"], ["b"], None, ["c"]], "title": ["Big Cat", "cat", "", "dog"]}
    labelled = rows | {"y": [1, 0, 1, 0]}
    model = clicklogit.train(
        labelled, label="y", roles={"title": "tokens"}, crosses="tags:title", C=1
    )
    weights = {(x["term"], x["value_1"], x["value_2"]): x["weight"] for x in lines_of(model, rows)}
    active = [("(intercept)", None, None), ("tags", "a", None), ("title", "big", None)]
    score = sum(weights[each] for each in [*active, ("tags:title", "a", "big")])
    assert model.predict_one({"tags": ["a"], "title": "BIG"}) == pytest.approx(
        1 / (1 + math.exp(-score))
    )
    with pytest.raises(ValueError, match="'tags' has the role list"):
        clicklogit.export(model, "model.sql", data=rows)


def test_a_stream_exports_only_without_its_state(log):
    model = clicklogit.train(log, label="click", solver="ftrl")
    model.save("stream.clk")
    assert main(["export", "stream.clk", "served.clk"]) == 0
    served = clicklogit.load("served.clk")
    assert model.stream and served.stream is None
    assert Path("served.clk").stat().st_size < Path("stream.clk").stat().st_size
    np.testing.assert_array_equal(served.predict_proba(log), model.predict_proba(log))
    for name in ("a.csv", "a.sql", "a.onnx"):
        with pytest.raises(ValueError, match="hashed into 2"):
            clicklogit.export(model, name, data=log)


def test_numbered_features():
    Path("rows.svm").write_text("1 1:2 5:1\n0 1:1 3:1\n1 5:1\n0 3:2\n")
    model = clicklogit.train("rows.svm", C=1)
    weights = {line["term"]: line["weight"] for line in lines_of(model)}
    assert set(weights) == {"(intercept)", "1", "3", "5"}
    score = weights["(intercept)"] + 2 * weights["1"] + weights["5"]
    assert clicklogit.predict(model, "rows.svm")[0, 1] == pytest.approx(1 / (1 + math.exp(-score)))
    with pytest.raises(ValueError, match="LIBSVM"):
        clicklogit.export(model, "model.sql")


def test_wrong_outputs(model, log, capsys):
    model.save("model.clk")
    pyarrow.csv.write_csv(log, "log.csv")
    for output, problem in [("a.pmml", "suffix"), ("log.csv", "input"), ("model.clk", "input")]:
        assert main(["export", "model.clk", output, "--data", "log.csv"]) == 1
        assert problem in capsys.readouterr().err


def test_onnx_inputs_have_the_types_of_the_data():
    onnx = pytest.importorskip("onnx")
    n = range(30)
    rows = {"site": [f"s{k % 3}" for k in n], "slot": list(n), "price": [k / 4 for k in n]}
    rows |= {"at": [datetime(2024, 3, 1, k % 24) for k in n], "y": [k % 2 for k in n]}
    rows["slot"][0] = 9
    model = clicklogit.train(rows, label="y", C=1)
    pyarrow.csv.write_csv(pa.table(rows), "rows.csv")
    for data, slot in [(rows, "INT64"), ("rows.csv", "DOUBLE")]:
        clicklogit.export(model, "model.onnx", data=data)
        inputs = onnx.load("model.onnx").graph.input
        types = {
            x.name: onnx.TensorProto.DataType.Name(x.type.tensor_type.elem_type) for x in inputs
        }
        assert types == {"site": "STRING", "slot": slot, "price": "DOUBLE", "at": "INT64"}


def test_a_value_that_a_format_cannot_hold():
    for cell, name, problem in [("a\0b", "a.sql", "zero byte"), (b"\xff", "a.csv", "as text")]:
        rows = {"x": [cell, cell[:0]] * 2, "y": [0, 1] * 2}
        with pytest.raises(ValueError, match=f"column 'x' .* {problem}"):
            clicklogit.export(clicklogit.train(rows, label="y", C=1), name, data=rows)


IDS = ["007", "1e5", "=A1", "-x", " padded ", "NA", "", 'a,"b"', "18446744073709551616", "2.50"]


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_kept_cells_are_unchanged_but_for_formulas_in_csv(model, output):
    with open("rows.csv", "w", newline="") as file:
        lines = ([each, "news", f"0{k}", "2024-03-01"] for k, each in enumerate(IDS))
        csv.writer(file).writerows([["id", "site", "price", "at"], *lines])
    model.save("model.clk")
    flags = ["--keep", "id", "--keep", "price,id", "-o", output]
    assert main(["predict", "model.clk", "rows.csv", *flags]) == 0
    if output == "out.csv":
        found = list(csv.DictReader(io.StringIO(Path(output).read_text())))
    else:
        found = pyarrow.parquet.read_table(output).to_pylist()
    assert list(found[0]) == ["id", "price", "probability"]
    escaped = {"=A1": "'=A1", "-x": "'-x"} if output == "out.csv" else {}
    assert [x["id"] for x in found] == [escaped.get(cell, cell) for cell in IDS]
    assert [x["price"] for x in found] == [f"0{k}" for k in range(len(IDS))]
    expected = [
        model.predict_one({"site": "news", "price": k, "at": "2024-03-01"}) for k in range(10)
    ]
    assert [float(each["probability"]) for each in found] == pytest.approx(expected)


def test_kept_columns_keep_their_types_and_may_come_from_folders(model, log):
    ids = pa.array([2**64 - 1, None], pa.uint64())
    for day in ("01", "02"):
        Path(f"logs/day={day}").mkdir(parents=True)
        pyarrow.parquet.write_table(log[:2].append_column("id", ids), f"logs/day={day}/0.parquet")
    clicklogit.write_predictions(model, "logs", "out.parquet", keep=["day", "id"])
    found = pyarrow.parquet.read_table("out.parquet")
    assert found["id"].combine_chunks() == pa.concat_arrays([ids, ids])
    assert found["day"].to_pylist() == ["01", "01", "02", "02"]


def test_keeping_what_cannot_be_kept_and_keeping_no_rows(model, log):
    for keep, problem in [("id", "missing column 'id'"), ("probability", "of the output")]:
        with pytest.raises(ValueError, match=problem):
            clicklogit.write_predictions(model, log, "out.csv", keep=keep)
    assert not Path("out.csv").exists()
    clicklogit.write_predictions(model, log[:0], "out.csv", keep="click")
    assert Path("out.csv").read_text() == "click,probability\n"


def test_the_daily_job_serves_a_fresh_model_and_keeps_it_after_a_bad_day(
    monkeypatch, in_onnxruntime
):
    pytest.importorskip("onnxruntime")

    def run_job(*arguments):
        monkeypatch.setattr(sys, "argv", ["daily_job.py", ".", *arguments])
        runpy.run_path(str(EXAMPLES / "daily_job.py"), run_name="__main__")

    run_job()
    feed = clicklogit.datasets.news_feed(60_000, days=9)
    rest = feed.filter(feed["time"].to_numpy() >= np.datetime64("2024-03-09T03"))
    assert "up to 2024-03-09 02:" in str(clicklogit.load("model.clk").history)
    assert roc_auc_score(rest["click"], in_onnxruntime("model.onnx", rest)) > 0.62

    good = Path("model.onnx").read_bytes()
    rest = rest.drop_columns("click").append_column("click", pa.array([0] * len(rest)))
    for path in Path("logs/2024-03-09").iterdir():
        path.unlink()
    pyarrow.parquet.write_table(rest, "logs/2024-03-09/03.parquet")
    with pytest.raises(SystemExit, match="stays as it was"):
        run_job("refit")
    assert Path("model.onnx").read_bytes() == good


def test_the_docstrings_example():
    result = doctest.testmod(importlib.import_module("clicklogit._export.export"))
    assert result.attempted and not result.failed


def test_a_query_past_the_limits_of_databases_is_refused(monkeypatch):
    monkeypatch.setattr("clicklogit._export.sql.MAX_JOINS", 2)
    rows = {f"c{k}": ["a", "b"] for k in range(3)}
    model = clicklogit.train(rows | {"y": [0, 1]}, label="y", C=1)
    with pytest.raises(ValueError, match="3 joins"):
        clicklogit.export(model, "model.sql", data=rows)


def test_a_path_stands_for_its_model_and_is_never_replaced(model, log):
    model.save("model.clk")
    assert lines_of(Path("model.clk"), log) == lines_of(model, log)
    with pytest.raises(ValueError, match="input"):
        clicklogit.export("model.clk", "model.clk")


def test_without_onnx_the_error_says_what_to_install(model, log, monkeypatch):
    monkeypatch.delitem(sys.modules, "clicklogit._export.onnx", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install onnx$"):
        clicklogit.export(model, "model.onnx", data=log)
