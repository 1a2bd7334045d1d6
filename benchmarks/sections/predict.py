"""Scoring.

A large matrix, and one row given as a dict. scikit-learn's pipeline is the faster of
`DictVectorizer` on the dict, and `OneHotEncoder` on a one-row DataFrame built outside the clock.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import clicklogit
from clicklogit.datasets import one_hot, write_tsv

from .. import THREADS
from ..criteo import read_with_pandas
from ..lines import Line, duration, speedup
from ..measure import CLICKLOGIT, best_times, run_command
from ..options import Options


def measure(options: Options) -> list[Line]:
    return [_matrix(options), *_one_row(options)]


def _matrix(options: Options) -> Line:
    X, y = one_hot(options.scaled(1_000_000))
    ours = clicklogit.LogisticRegression(C=0.1, tol=0, max_iter=1, n_jobs=THREADS).fit(X, y)
    theirs = LogisticRegression()
    theirs.coef_, theirs.intercept_ = ours.coef_.copy(), ours.intercept_
    theirs.classes_ = ours.classes_
    times = best_times(partial(ours.predict_proba, X), partial(theirs.predict_proba, X), repeats=7)
    return speedup(f"`predict_proba`, {X.shape[0]:,} rows", times[0], "scikit-learn", times[1], 2)


def _one_row(options: Options) -> list[Line]:
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        log, model = Path(folder, "log.tsv"), Path(folder, "model.clk")
        write_tsv(options.scaled(20_000), log)
        run_command(CLICKLOGIT, "train", log, "--format", "criteo", "--C", 0.1, "--model", model)
        loaded = clicklogit.load(model)
        table, y = read_with_pandas(log)
    rows = table.to_dict("records")
    start = time.perf_counter()
    loaded.predict_proba(rows[-200:])
    first = duration(time.perf_counter() - start)
    later = duration(_each(loaded.predict_proba, [rows[k : k + 200] for k in range(0, 2000, 200)]))
    request = Line("`predict_proba`, 200 dicts of 39 fields", f"{first} at first, then {later}")
    ours = _each(loaded.predict_one, rows[:2000])
    work = "`predict_one`, 39 fields"
    if options.ours_only:
        return [request, speedup(work, ours, "", None, None)]
    # Counts go to DictVectorizer as text, or it would not one-hot code them.
    rows = [{name: str(value) for name, value in row.items()} for row in rows]
    by_dict = make_pipeline(DictVectorizer(), LogisticRegression(max_iter=5)).fit(rows, y)
    encoder = OneHotEncoder(handle_unknown="ignore")
    by_frame = make_pipeline(encoder, LogisticRegression(max_iter=5)).fit(table, y)
    theirs = {
        "`DictVectorizer`": _each(by_dict.predict_proba, [[row] for row in rows[:100]]),
        "`OneHotEncoder`": _each(by_frame.predict_proba, [table[i : i + 1] for i in range(10)]),
    }
    fastest, slowest = sorted(theirs, key=theirs.__getitem__)
    return [
        request,
        speedup(work, ours, f"{fastest} pipeline", theirs[fastest], 100),
        speedup(work, ours, f"{slowest} pipeline", theirs[slowest], None),
    ]


def _each(predict: Callable, rows: list) -> float:
    return best_times(lambda: [predict(row) for row in rows], repeats=5)[0] / len(rows)
