import errno
import gzip
import io
import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import clicklogit
from clicklogit._glm import cache
from clicklogit._io import source, text
from clicklogit.cli import main
from clicklogit.datasets import write_tsv

COMMAND = [sys.executable, "-m", "clicklogit"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def click_frame(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    site, views = rng.integers(0, 6, n_rows), rng.geometric(0.05, n_rows)
    price = rng.lognormal(size=n_rows).round(3)
    score = 0.6 * (site - 3) + 0.4 * np.log(views) - np.log(price)
    return pd.DataFrame(
        {
            "click": (rng.random(n_rows) < 1 / (1 + np.exp(1 - score))).astype(int),
            "site": np.array(["news", "shop", "a,b", "mail", "<b>&", "é"])[site],
            "ad": rng.choice(["623049e6", "7e091613", "10000169349117863715", "0a"], n_rows),
            "slot": rng.integers(1, 4, n_rows),
            "views": views,
            "price": np.where(rng.random(n_rows) < 0.1, np.nan, price),
            "time": pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(n_rows) * 601, "s"),
        }
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    click_frame(3000).to_csv(folder / "train.csv", index=False)
    click_frame(400, 1).to_csv(folder / "test.csv", index=False)
    clicklogit.train(folder / "train.csv", label="click", crosses="site:slot").save(
        folder / "m.clk"
    )
    return folder


@pytest.fixture
def run(trained, tmp_path, monkeypatch, capsys):
    """Run the command in a folder that has train.csv, test.csv and m.clk; return its output."""
    for path in trained.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, warned=False):
        try:
            found = main(line.split())
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert (found, len(err.splitlines())) == (status, bool(status) or warned), err
        return err if status or warned else out

    return run


def scores(printed):
    return pd.read_csv(io.StringIO(printed), dtype=str).map(float)


def test_train_prints_the_roles_and_the_held_out_measures(run, tmp_path):
    printed = run("train train.csv --label click --model new.clk --cross site:slot")
    for part in [
        "category  site",
        "dropped   ad",
        "log loss saved",
        "the latest fifth by time",
        "time      time",
        "600 held-out rows",
        "base rate's log loss",
    ]:
        assert part in printed
    assert re.search(r"AUC +0\.[78].*calibration.*Saved new\.clk \([\d.]+ kB\)", printed, re.DOTALL)
    assert (tmp_path / "new.clk").read_bytes() == (tmp_path / "m.clk").read_bytes()
    assert run("train train.csv --label click --model new.clk -C 1 --quiet") == ""


def test_flags_set_the_python_arguments(run):
    run(
        "train test.csv --label click --model m.clk --C 2 --l1-ratio 0.5 --class-weight 0=2 "
        "--class-weight 1=3 --role views=category --role slot=count --ignore time,price --bits 12 "
        "--cross site:ad --no-intercept --seed 4"
    )
    expected = clicklogit.train(
        "test.csv",
        label="click",
        C=2,
        l1_ratio=0.5,
        class_weight={0: 2, 1: 3},
        roles={"views": "category", "slot": "count"},
        ignore=["time", "price"],
        bits=12,
        crosses=[("site", "ad")],
        fit_intercept=False,
        seed=4,
    )
    model = clicklogit.load("m.clk")
    assert (model.recipe, model.settings) == (expected.recipe, expected.settings)
    np.testing.assert_array_equal(model.model.coef, expected.model.coef)


def test_one_model_gives_the_same_probabilities_by_every_route(run, monkeypatch):
    expected = scores(run("predict m.clk test.csv"))
    assert list(expected) == ["probability"] and expected.probability.nunique() > 300
    model, frame = clicklogit.load("m.clk"), click_frame(400, 1)
    frame[frame.columns[::-1]].to_parquet("test.parquet", row_group_size=7)
    routes = [
        scores(run("predict m.clk test.parquet --threads 1")).probability,
        model.predict_proba(pd.read_csv("test.csv"))[:, 1],
        model.predict_proba(pl.read_csv("test.csv", try_parse_dates=True))[:, 1],
        model.predict_proba(pyarrow.parquet.read_table("test.parquet"))[:, 1],
        clicklogit.predict(model, frame)[:, 1],
        [model.predict_one(row) for row in frame.to_dict("records")],
    ]
    for size in [3, 170]:
        parts = [model.predict_proba(frame[k : k + size]) for k in range(0, 400, size)]
        routes.append(np.concatenate(parts)[:, 1])
        monkeypatch.setattr(source, "HEAD_BYTES", 200)
        monkeypatch.setattr(text, "BLOCK_BYTES", 60 * size)
        routes.append(scores(run("predict m.clk test.csv")).probability)
    for found in routes:
        np.testing.assert_allclose(found, expected.probability, rtol=1e-13)


def test_predict_reads_patterns_and_spreadsheets_and_writes_a_file(run, tmp_path):
    frame = click_frame(400, 1).drop(columns="click")
    frame[:150].to_csv("day_9.csv.gz", index=False)
    frame[150:].rename(columns=str.upper).to_csv("day_10.csv", sep=";", encoding="utf-8-sig")
    assert run("predict m.clk day_* --output out.csv") == ""
    assert (tmp_path / "out.csv").read_text() == run("predict m.clk test.csv")
    frame[:0].to_csv("none.csv")
    assert run("predict m.clk none.csv") == "probability\n"


def test_evaluate_agrees_with_scikit_learn(run):
    result = json.loads(run("evaluate m.clk test.csv --json"))
    y, p = click_frame(400, 1).click, scores(run("predict m.clk test.csv")).probability
    base = log_loss(y, np.full(400, y.mean()))
    assert result.pop("unseen")["site"] == 0
    result.pop("unseen_note", None)
    assert result == pytest.approx(
        {
            "rows": 400,
            "log_loss": log_loss(y, p),
            "base_log_loss": base,
            "auc": roc_auc_score(y, p),
            "normalized_entropy": log_loss(y, p) / base,
            "calibration": p.sum() / y.sum(),
        }
    )
    assert f"{result['auc']:.4f}" in run("evaluate m.clk test.csv")
    click_frame(400).query("click == 0").to_csv("none.csv")
    assert json.loads(run("evaluate m.clk none.csv --json"))["auc"] is None


def test_the_report_stands_alone_and_escapes_values(run, tmp_path):
    run("evaluate m.clk test.csv --report report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}
    assert "site=&lt;b&gt;&amp;" in page and "<b>" not in page


def test_inspect_names_and_counts_the_strongest_weights(run):
    assert "site:slot" in run("inspect m.clk") and "site=" not in run("inspect m.clk")
    printed = run("inspect m.clk --data train.csv --top 40")
    weight, odds, rows = re.search(r"(\S+) +(\S+) +(\S+)  site=news\n", printed).groups()
    assert float(weight) < -0.5 and float(odds) == pytest.approx(np.exp(float(weight)), 0.01)
    assert int(rows) == (click_frame(3000).site == "news").sum()
    run(
        "train train.csv --label click --model few.clk -C 1 --bits 1 --ignore views,price,time,slot"
    )
    assert "10 features, and 8 collisions" in run("inspect few.clk --data train.csv")


@pytest.mark.parametrize("solver", ["auto", "ftrl"])
def test_more_than_two_classes_work_throughout(run, solver):
    frame = click_frame(900)
    frame["click"] = np.array(["view", "=buy, now", "cart"])[frame.slot - 1]
    frame.to_csv("three.csv", index=False)
    said = run(f"train three.csv --label click --model m.clk --solver {solver}", warned=True)
    assert re.match("clicklogit: warning: column 'slot' alone gives away.* --ignore", said)
    found = scores(run("predict m.clk three.csv"))
    assert list(found) == ["probability_=buy, now", "probability_cart", "probability_view"]
    assert (found.idxmax(axis=1) == "probability_" + frame.click).all()
    assert json.loads(run("evaluate m.clk three.csv --json --report r.html"))["auc"] > 0.99
    assert re.search(r"\+.* cart  slot", run("inspect m.clk --data three.csv"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train ragged.csv", "ragged.csv, line 4: the row has 2 cells, but the file has 7 columns"),
        ("train label.csv", "label.csv, line 4, column 'click': the label 'oops'"),
        ("train train.csv empty.csv", "empty.csv is empty"),
        ("train header.csv", "there are no rows in header.csv"),
        ("train train.csv narrow.csv", "narrow.csv: missing columns 'ad'"),
        ("predict m.clk price.csv", "price.csv, line 4: column 'price' holds '1,250'"),
        ("train absent.csv", "absent.csv: No such file"),
        ("train train.csv --label clik", "missing column 'clik' .there is a column 'click'"),
        ("train train.csv --ignore nothing", "missing column 'nothing'"),
        ("train train.csv --weight site", "train.csv, line 2: column 'site' holds"),
        ("train train.csv --impressions click", "must be different columns"),
        ("train train.csv --class-weight 2=5", "a weight is given for '2'"),
        ("train train.csv --bits 40", "bits must be a whole number from 1 to 28"),
        ("train wide.csv --cross all", "the limit is 5,000"),
        ("train ids.csv", "more than the limit of 10,000 classes"),
        ("train train.csv --C -1", "C must be"),
        ("train train.csv --format xlsx", "format must be one of"),
        ("train train.csv --model train.csv", "train.csv is also an input"),
        ("train train.csv --validate test.csv --model test.csv", "test.csv is also an input"),
        ("train train.csv --model no/m.clk", "no: No such folder"),
        ("train train.csv --resume m.clk", "only a model trained with --solver ftrl or sgd"),
        ("train big.svm --label label", "big.svm, line 2: index 300,000,000 is above the limit"),
        ("predict m.clk narrow.csv", "narrow.csv: missing columns 'slot'"),
        ("predict m.clk big.svm", "big.svm is LIBSVM text"),
        ("predict m.clk ragged.csv --output test.csv", "ragged.csv, line 4"),
        ("predict m.clk test.csv --output m.clk", "m.clk is also an input"),
        ("predict test.csv m.clk", "test.csv is not a clicklogit model"),
        ("predict m.clk \x1b[2J", r"\\x1b\[2J: No such file"),
        ("evaluate m.clk label.csv", "line 4, column 'click': the label 'oops' is not one of"),
        ("evaluate m.clk header.csv", "there are no rows in header.csv"),
    ],
)
def test_a_failure_is_one_line_that_names_its_cause(run, tmp_path, line, message):
    lines = (tmp_path / "test.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    before, after = "".join(lines[:3]), "".join(lines[3:])
    files = {
        "ragged.csv": before + "1,news\n" + after,
        "label.csv": before + "oops,news,0a,1,1,1.0,2024-03-01\n" + after,
        "price.csv": before + '1,news,0a,1,1,"1,250",2024-03-01\n',
        "empty.csv": "",
        "header.csv": lines[0],
        "narrow.csv": "click,site\n1,news\n",
        "wide.csv": "click," + ",".join(f"c{k}" for k in range(200)) + "\n1" + ",a" * 200,
        "ids.csv": "click,site\n" + "".join(f"{k},a\n" for k in range(10_001)),
        "big.svm": "1 1:1\n0 300000000:1\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    line = line.replace("train ", "train --label click --model m.clk ", 1)
    assert re.match(f"clicklogit: error: .*{message}", run(line, status=1))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_wrong_flag_is_one_line_too(run):
    assert "--model" in run("train train.csv", status=2)
    assert "0=1,1=20" in run("train train.csv --model m --class-weight heavy", status=2)
    assert "name the label's column with --label" in run("train train.csv --model m", status=1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_named(run, monkeypatch):
    full = os.strerror(errno.ENOSPC)
    assert f"/dev/full: {full}" in run("predict m.clk test.csv -o /dev/full", status=1)
    assert full in run("train test.csv --label click -C 1 --model /dev/full", status=1)
    monkeypatch.setattr(cache, "MEMORY_BYTES", 100)
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: open("/dev/full", "wb", 0))  # noqa: SIM115
    message = run("train test.csv --label click --model m.clk", status=1)
    assert f"{full} for the row cache; set TMPDIR" in message


@posix
def test_a_closed_pipe_is_quiet(run):
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "predict", "m.clk", *["train.csv"] * 20], **pipes) as process:
        assert process.stdout.readline() == b"probability\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_is_quiet_and_leaves_nothing(run, tmp_path, number):
    before = sorted(tmp_path.iterdir())
    header, rows = (tmp_path / "train.csv").read_bytes().split(b"\n", 1)
    with subprocess.Popen(
        [*COMMAND, "predict", "m.clk", "-", "--output", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(header + b"\n" + rows * 10)  # returns once the command is reading
        process.stdin.flush()
        process.send_signal(number)
        assert (process.communicate()[1], process.returncode) == (b"", 128 + number)
    assert sorted(tmp_path.iterdir()) == before


def test_streaming_from_a_pipe_loads_no_heavy_library(run, tmp_path):
    write_tsv(300, "day.tsv")
    script = (
        "import sys; from clicklogit.cli import main;"
        "assert main('train - --solver ftrl --model piped.clk -q'.split()) == 0;"
        "assert main('predict piped.clk day.tsv -o out.csv'.split()) == 0;"
        "print(sorted({'pandas', 'scipy', 'sklearn', 'tqdm'} & set(sys.modules)))"
    )
    packed = gzip.compress((tmp_path / "day.tsv").read_bytes())
    assert subprocess.check_output([sys.executable, "-c", script], input=packed).strip() == b"[]"
    run("train day.tsv --format criteo --solver ftrl --model m.clk")
    assert (tmp_path / "piped.clk").read_bytes() == (tmp_path / "m.clk").read_bytes()
