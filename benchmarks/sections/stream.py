"""One streaming pass.

Whole processes. `clicklogit train --format criteo --solver ftrl` reads the raw file. Vowpal Wabbit
(`-b 22 --ftrl --ftrl_alpha 0.05 --ftrl_beta 1`) reads the same rows, already in its text format
and with the counts bucketed. The test rows are generated with another seed. The CSV has a header,
and its columns are given the roles that the Criteo layout declares.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from clicklogit.datasets import click_log, write_tsv

from .. import THREADS
from ..criteo import COLUMNS, COUNTS, write_vowpal_wabbit
from ..lines import Line, cost, megabytes, speedup, verdict
from ..measure import CLICKLOGIT, Usage, held_out_loss, run_command
from ..options import Options

VOWPAL_WABBIT = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic"]
FTRL = ["-b", 22, "--ftrl", "--ftrl_alpha", 0.05, "--ftrl_beta", 1]


def measure(options: Options) -> list[Line]:
    rows, test_rows = options.scaled(2_000_000), options.scaled(200_000)
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        log, test, model = (Path(folder, name) for name in ("log.tsv", "test.tsv", "model.clk"))
        write_tsv(rows, log)
        write_tsv(test_rows, test, seed=1)

        def train(*files: Path, solver: tuple = ("--solver", "ftrl")) -> Usage:
            flags = ["--format", "criteo", *solver, "--threads", THREADS]
            return run_command(CLICKLOGIT, "train", *files, *flags, "--model", model)

        n_warnings = _count_warnings(log, model)
        tenth = train(test)
        ours = min(train(log) for _ in range(3))
        loss = held_out_loss(model, test)
        from_csv = _from_csv(log, model)
        exact = min(train(log, solver=("--C", 0.03)) for _ in range(2))
        exact_work = (
            f"`train --C 0.03` to the optimum, test log loss {held_out_loss(model, test):.4f}"
        )
        seconds = None
        work = f"FTRL, {rows:,} rows, {megabytes(log.stat().st_size)}"
        if options.ours_only:
            lines = [speedup(work, ours.seconds, "", None, 3), Line("Test log loss", f"{loss:.4f}")]
        else:
            seconds, scores = _vowpal_wabbit(log, test)
            y = click_log(test_rows, seed=1)[2]
            theirs = np.mean(np.logaddexp(0, scores) - y * scores)
            quality = f"Test log loss, at most 0.0005 above: {verdict(loss <= theirs + 0.0005)}"
            lines = [
                speedup(work, ours.seconds, "Vowpal Wabbit", seconds, 3),
                Line(quality, f"{loss:.4f}", f"Vowpal Wabbit: {theirs:.4f}"),
            ]
    lines += [
        Line(f"The stream's warnings, none: {verdict(n_warnings == 0)}", str(n_warnings)),
        cost("FTRL from a CSV", from_csv, "the Criteo layout", ours.seconds, 1.15),
        speedup(exact_work, exact.seconds, "Vowpal Wabbit's one pass", seconds, 1.5),
    ]
    memory = f"{test_rows:,} rows: {megabytes(tenth.peak_bytes)}"
    growth = ours.peak_bytes / tenth.peak_bytes
    return [*lines, Line("Peak memory", megabytes(ours.peak_bytes), memory, growth, at_most=1.1)]


def _count_warnings(log: Path, model: Path) -> int:
    command = [CLICKLOGIT, "train", log, "--format", "criteo", "--solver", "ftrl", "--model", model]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return done.stderr.count("clicklogit: warning:")


def _from_csv(log: Path, model: Path) -> float:
    csv = log.with_suffix(".csv")
    csv.write_bytes(",".join(COLUMNS).encode() + b"\n" + log.read_bytes().replace(b"\t", b","))
    roles = [f"{name}={'count' if name in COUNTS else 'category'}" for name in COLUMNS[1:]]
    flags = ["--role", ",".join(roles), "--solver", "ftrl", "--threads", THREADS, "--model", model]
    return min(run_command(CLICKLOGIT, "train", csv, *flags).seconds for _ in range(3))


def _vowpal_wabbit(log: Path, test: Path) -> tuple[float, np.ndarray]:
    """Its best time to train, and its scores for the test rows."""
    model, scores = log.with_name("model.vw"), log.with_name("scores.txt")
    for path in (log, test):
        write_vowpal_wabbit(path, path.with_suffix(".vw"))
    train = [*VOWPAL_WABBIT, *FTRL, "-d", log.with_suffix(".vw"), "-f", model]
    seconds = min(run_command(*train).seconds for _ in range(3))
    run_command(*VOWPAL_WABBIT, "-t", "-i", model, "-d", test.with_suffix(".vw"), "-p", scores)
    return seconds, np.loadtxt(scores)
