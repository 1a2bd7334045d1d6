"""One streaming pass.

Whole processes. `clicklogit train --format criteo --solver ftrl` reads the raw file. Vowpal Wabbit
(`-b 22 --ftrl --ftrl_alpha 0.05 --ftrl_beta 1`) reads the same rows, already in its text format
and with the counts bucketed. The test rows are generated with another seed.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from clicklogit.datasets import click_log, write_tsv

from .. import THREADS
from ..criteo import write_vowpal_wabbit
from ..lines import Line, megabytes, speedup, verdict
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

        def train(*files: Path) -> Usage:
            flags = ["--format", "criteo", "--solver", "ftrl", "--threads", THREADS]
            return run_command(CLICKLOGIT, "train", *files, *flags, "--model", model)

        tenth = train(test)
        ours = min(train(log) for _ in range(3))
        loss = held_out_loss(model, test)
        work = f"FTRL, {rows:,} rows, {megabytes(log.stat().st_size)}"
        if options.ours_only:
            lines = [speedup(work, ours.seconds, "", None, 3), Line("Test log loss", f"{loss:.4f}")]
        else:
            seconds, scores = _vowpal_wabbit(log, test)
            y = click_log(test_rows, seed=1)[2]
            theirs = np.mean(np.logaddexp(0, scores) - y * scores)
            quality = f"Test log loss, at most 0.001 above: {verdict(loss <= theirs + 0.001)}"
            lines = [
                speedup(work, ours.seconds, "Vowpal Wabbit", seconds, 3),
                Line(quality, f"{loss:.4f}", f"Vowpal Wabbit: {theirs:.4f}"),
            ]
    memory = f"{test_rows:,} rows: {megabytes(tenth.peak_bytes)}"
    growth = ours.peak_bytes / tenth.peak_bytes
    return [*lines, Line("Peak memory", megabytes(ours.peak_bytes), memory, growth, at_most=1.1)]


def _vowpal_wabbit(log: Path, test: Path) -> tuple[float, np.ndarray]:
    """Its best time to train, and its scores for the test rows."""
    model, scores = log.with_name("model.vw"), log.with_name("scores.txt")
    for path in (log, test):
        write_vowpal_wabbit(path, path.with_suffix(".vw"))
    train = [*VOWPAL_WABBIT, *FTRL, "-d", log.with_suffix(".vw"), "-f", model]
    seconds = min(run_command(*train).seconds for _ in range(3))
    run_command(*VOWPAL_WABBIT, "-t", "-i", model, "-d", test.with_suffix(".vw"), "-p", scores)
    return seconds, np.loadtxt(scores)
