"""From a raw log to a model.

`clicklogit train` with no tuning flag, as a whole process, chooses its terms and refits. The other
side is pandas, bucketed counts, `OneHotEncoder` and one default scikit-learn fit, with its imports
outside the clock. The test rows are generated with another seed.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

import clicklogit
from clicklogit.datasets import bucket, write_tsv

from .. import THREADS
from ..criteo import COUNTS, read_with_pandas
from ..lines import Line, cost, duration, megabytes, speedup
from ..measure import CLICKLOGIT, best_times, held_out_loss, peak_memory, run_command
from ..options import Options


def measure(options: Options) -> list[Line]:
    rows = options.scaled(1_000_000)
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        log, test, model = (Path(folder, name) for name in ("log.tsv", "test.tsv", "model.clk"))
        write_tsv(rows, log)
        write_tsv(rows // 10, test, seed=1)
        flags = ["--format", "criteo", "--threads", THREADS, "--model", model]
        plain = min(run_command(CLICKLOGIT, "train", log, *flags, "--no-search") for _ in range(2))
        plain_loss = held_out_loss(model, test)
        ours = min(run_command(CLICKLOGIT, "train", log, *flags) for _ in range(2))
        loss = held_out_loss(model, test)
        seconds, name, their_loss, their_memory = None, "", "", ""
        if not options.ours_only:
            start = time.perf_counter()
            table, y = _read(log)
            encoder = OneHotEncoder(handle_unknown="ignore")
            X = encoder.fit_transform(table)
            encoding = time.perf_counter() - start
            fitted = LogisticRegression().fit(X, y)
            seconds, their_memory = time.perf_counter() - start, megabytes(peak_memory())
            name = f"pandas and scikit-learn ({duration(encoding)} before the fit)"
            table, y = _read(test)
            their_loss = f"{log_loss(y, fitted.predict_proba(encoder.transform(table))):.4f}"
    return [
        speedup(f"Default `train`, {rows:,} rows", ours.seconds, name, seconds, 4),
        Line("Test log loss", f"{loss:.4f}", their_loss),
        Line("Peak memory", megabytes(ours.peak_bytes), their_memory),
        speedup("The same with `--no-search`", plain.seconds, name, seconds, 4),
        Line(
            "Its test log loss and peak memory", f"{plain_loss:.4f}, {megabytes(plain.peak_bytes)}"
        ),
        cost("Default `train`", ours.seconds, "`--no-search`", plain.seconds, 1.4),
        _time_wide_table(options.scaled(50_000)),
    ]


def _time_wide_table(n_rows: int) -> Line:
    """Default `train` in this process, on columns of ids of which one in ten has an effect."""
    rng = np.random.default_rng(0)
    ids = rng.integers(rng.integers(2, 200, (500, 1)), size=(500, n_rows))
    effects = rng.normal(0, 0.3, (500, 200))

    def make_table(width: int) -> pd.DataFrame:
        scores = sum(effects[j, ids[j]] for j in range(0, width, 10)) - 2
        table = pd.DataFrame(ids[:width].T).astype("category").add_prefix("c")
        return table.assign(label=rng.logistic(size=n_rows) < scores)

    works = (partial(clicklogit.train, make_table(w), n_jobs=THREADS) for w in (500, 100))
    wide, narrow = best_times(*works, repeats=2)
    return cost(f"Default `train`, {n_rows:,} rows of 500 columns", wide, "100 columns", narrow, 6)


def _read(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    table, y = read_with_pandas(path)
    table[COUNTS] = bucket(table[COUNTS])
    return table, y
