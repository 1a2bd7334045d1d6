"""The log's own history.

On the synthetic news feed, which was used in development: 13 days to train on, and the 14th to
judge by. Times are of one thread. `observe` and `predict` each get a week of later rows as CSV.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import clicklogit
from clicklogit.datasets import news_feed

from ..lines import Line, cost, duration, verdict
from ..measure import best_times
from ..options import Options

_ROWS = 536_000
_MAX_ONE_ROW = 4e-6
_DAY = np.timedelta64(1, "D")

train = partial(clicklogit.train, label="click", n_jobs=1)


def measure(options: Options) -> list[Line]:
    feed = news_feed(options.scaled(_ROWS))
    days = feed["time"].to_numpy().astype("datetime64[D]")
    past, today = feed.filter(days < days[-1]), feed.filter(days == days[-1])
    older = feed.filter(days < days[-1] - _DAY)
    model, plain = train(past), train(past, history=False)
    return [
        _compare("History frozen for the day", model, plain, today),
        _compare_hourly(model, plain, today),
        _compare(
            "History a day old",
            train(older, terms_from=model),
            train(older, terms_from=plain),
            today,
        ),
        _compare("Rows ten weeks after the history", model, plain, _delay(today, 70 * _DAY)),
        *_time_training(past),
        _time_observing(model, _delay(past[: len(past) // 2], 13 * _DAY), options),
        _time_one_row(model, today),
    ]


def _delay(rows: pa.Table, delay: np.timedelta64) -> pa.Table:
    return rows.set_column(0, "time", pa.array(rows["time"].to_numpy() + delay))


def _describe(rows: pa.Table, probabilities: np.ndarray) -> str:
    """Log loss, the mean AUC within a request, and predicted over observed clicks."""
    frame = rows.select(["request", "click"]).to_pandas().assign(p=probabilities)
    loss = -np.log(np.where(frame.click, frame.p, 1 - frame.p)).mean()
    frame["ranks"] = frame.groupby("request").p.rank() * frame.click
    sums = frame.assign(shown=1).groupby("request").sum()
    pairs = sums.click * (sums.shown - sums.click)
    aucs = (sums.ranks - sums.click * (sums.click + 1) / 2)[pairs > 0] / pairs[pairs > 0]
    calibration = frame.p.sum() / max(frame.click.sum(), 1)
    return f"log loss {loss:.4f}, request AUC {aucs.mean():.3f}, calibration {calibration:.2f}"


def _compare(
    work: str, model: clicklogit.ClickModel, plain: clicklogit.ClickModel, rows: pa.Table
) -> Line:
    ours, other = (_describe(rows, each.predict_proba(rows)[:, 1]) for each in (model, plain))
    return Line(work, ours, f"`history=False`: {other}")


def _compare_hourly(
    model: clicklogit.ClickModel, plain: clicklogit.ClickModel, rows: pa.Table
) -> Line:
    hours, parts = rows["time"].to_numpy().astype("datetime64[h]"), []
    for hour in np.unique(hours):
        parts.append(model.predict_proba(rows.filter(hours == hour))[:, 1])
        model = clicklogit.observe(model, rows.filter(hours == hour))
    other = _describe(rows, plain.predict_proba(rows)[:, 1])
    ours = _describe(rows, np.concatenate(parts))
    return Line("`observe` each hour", ours, f"`history=False`: {other}")


def _time_training(rows: pa.Table) -> list[Line]:
    quarter = news_feed(len(rows) // 4, days=13)
    works = partial(train, rows), partial(train, rows, history=False), partial(train, quarter)
    ours, plain, smaller = best_times(*works, repeats=2)
    return [
        cost(f"Training, {len(rows):,} rows", ours, "`history=False`", plain, 1.5),
        cost("Training, four times the rows", ours, f"{len(quarter):,} rows", smaller, 5),
    ]


def _time_observing(model: clicklogit.ClickModel, rows: pa.Table, options: Options) -> Line:
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        path = Path(folder, "rows.csv")
        csv.write_csv(rows, path)
        works = (
            partial(f, model, path, n_jobs=1) for f in (clicklogit.observe, clicklogit.predict)
        )
        ours, other = best_times(*works, repeats=5)
    return cost(f"`observe`, {len(rows):,} rows", ours, "`predict`", other, 1)


def _time_one_row(model: clicklogit.ClickModel, rows: pa.Table) -> Line:
    dicts = rows[:2000].set_column(0, "time", rows["time"][:2000].cast(pa.string())).to_pylist()
    (seconds,) = best_times(lambda: list(map(model.predict_one, dicts)), repeats=5)
    each = seconds / len(dicts)
    limit = f"under {duration(_MAX_ONE_ROW)}: {verdict(each < _MAX_ONE_ROW)}"
    return Line("`predict_one`, with history", duration(each), limit)
