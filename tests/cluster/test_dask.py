"""Training from files on a real cluster of worker processes, which listens on loopback only."""

import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose
from oracle import clicks

import clicklogit
from clicklogit.cli import main


def write_logs(folder, n_classes):
    """Three files, of which one is empty and one lacks a class."""
    X, y = clicks(3000, n_classes)
    table = pd.DataFrame(X.indices.reshape(3000, -1), columns=list("abcd")).add(1000).astype(str)
    table = ("v" + table).assign(click=np.array(["no", "yes", "maybe"])[y])
    lacking = (np.arange(3000) > 2000) & (y > 0)
    for name, rows in [("1", table[~lacking]), ("2", table[:0]), ("3", table[lacking])]:
        rows.to_csv(folder / f"{name}.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [(2, {"min_count": 40}), (3, {"l1_ratio": 0.5, "class_weight": "balanced"})],
)
def test_workers_read_files_into_the_local_model(client, tmp_path, n_classes, options):
    table = write_logs(tmp_path, n_classes)
    options |= {"label": "click", "C": 0.3, "tol": 1e-7}
    local = clicklogit.train(tmp_path / "*.csv", **options)
    model = clicklogit.train(tmp_path / "*.csv", scheduler=client, **options)
    assert (model.recipe, model.classes) == (local.recipe, local.classes)
    assert_allclose(model.predict_proba(table), local.predict_proba(table), atol=2e-3)
    assert model.summary["training"] == pytest.approx(local.summary["training"], abs=5e-4)


@pytest.mark.parametrize("order", ["at", "a", None])
def test_one_machine_and_a_cluster_hold_out_the_same_rows(client, tmp_path, order):
    table = write_logs(tmp_path, 2).assign(price=np.arange(3000) * 7919 % 3001 / 8)
    if order == "at":
        table["at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.price, "h")
    table = table.sort_values("a") if order == "a" else table
    for k in range(3):
        table[1000 * k : 1000 * k + 1000].to_csv(tmp_path / f"day_{k}.csv", index=False)
    options = {"label": "click", "tol": 1e-10, "crosses": "a:price"}
    local = clicklogit.train(tmp_path / "day_*", **options)
    model = clicklogit.train(tmp_path / "day_*", scheduler=client, **options)
    assert (model.recipe, model.summary["rule"]) == (local.recipe, local.summary["rule"])
    assert model.summary["held_out"] == pytest.approx(local.summary["held_out"], abs=1e-4)


def test_the_command_starts_workers_and_chooses_terms(tmp_path):
    table = write_logs(tmp_path, 2)
    command = ["train", "1.csv", "3.csv", "--label", "click", "--model", "m.clk", "--workers", "2"]
    done = subprocess.run(
        [sys.executable, "-m", "clicklogit", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "chosen with the terms" in done.stdout
    model = clicklogit.load(tmp_path / "m.clk")
    local = clicklogit.train(tmp_path / "*.csv", label="click")
    assert_allclose(model.predict_proba(table), local.predict_proba(table), atol=0.02)


def test_a_bad_file_on_a_worker_is_named(client, tmp_path, capsys):
    write_logs(tmp_path, 2)
    rows = (tmp_path / "1.csv").read_text().split("\n", 1)[1]
    with open(tmp_path / "1.csv", "a") as first, open(tmp_path / "3.csv", "a") as last:
        first.write(rows * 10)
        last.write("v1,v2\n")
    line = len((tmp_path / "3.csv").read_text().splitlines())
    command = ["train", str(tmp_path / "*.csv"), "--label", "click", "--model", str(tmp_path / "m")]
    assert main([*command, "--scheduler", client.scheduler.address]) == 1
    assert f"3.csv, line {line}" in capsys.readouterr().err
    assert not (tmp_path / "m").exists()


def test_an_unreachable_scheduler_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("clicklogit._dask.connect._SECONDS_TO_CONNECT", 1)
    write_logs(tmp_path, 2)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{not_listening.getsockname()[1]}"
        command = ["train", str(tmp_path / "1.csv"), "--label", "click", "--scheduler", address]
        assert main([*command, "--model", str(tmp_path / "m")]) == 1
    assert f"cannot reach the scheduler at {address}" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="lists other processes' sockets")
def test_a_local_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(pid) for pid in [os.getpid(), *client.run(os.getpid).values()]]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
