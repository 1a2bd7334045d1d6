"""SQL and ONNX derive columns as `predict` does."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import clicklogit
from clicklogit._features import Column, History, Term, Transform
from clicklogit.datasets import news_feed

HOUR = np.timedelta64(3600, "s")


def with_column(table, name, cells):
    return table.set_column(table.column_names.index(name), name, pa.array(cells))


def make_log(write_times):
    """Ids are sometimes missing, and `user` is a number."""
    feed = news_feed(3000, days=7)
    rng = np.random.default_rng(0)
    users = pc.utf8_slice_codeunits(feed["user"], 1).cast(pa.int64()).to_numpy()
    feed = with_column(feed, "user", pa.array(users, mask=rng.random(len(feed)) < 0.03))
    times = feed["time"].to_numpy() + rng.integers(1000, size=len(feed)).astype("m8[ms]")
    joined = times - rng.integers(500, size=len(feed)) * HOUR
    feed = feed.append_column("joined", pa.array(joined, mask=rng.random(len(feed)) < 0.03))
    return with_column(feed, "time", write_times(times)), times


def train_with_every_measure(log):
    """Ids that only the history reads, and crosses with values that no other term has."""
    plain = clicklogit.train(log, label="click", C=1, n_jobs=1)
    columns = [
        Column.derive(
            "lag",
            "time",
        ),
        Column.derive("age", "time", "article"),
        Column.derive("recent", "time", "article"),
        Column.derive("seen", "time", "user"),
        Column.derive("seen", "time", "user", "article"),
        Column.derive("difference", "time", "joined"),
    ]
    lag, age, *counts = (Transform(column.name, "value", (1.0,)) for column in columns[:-1])
    fine, linear = Transform(columns[-1].name, "fine"), Transform(columns[-1].name, "linear")
    members = [(t,) for t in (lag, age, *counts, fine, linear)]
    members += [(lag, age), (Transform("section"), age, Transform("words")), (fine, counts[0])]
    recipe = replace(
        plain.recipe,
        columns=(*plain.recipe.columns, *columns),
        terms=tuple(map(Term, members)),
        keys=np.empty(0, np.uint64),
        history=History(1.0),
    )
    weights = replace(plain.model, coef=np.zeros((1, 1)))
    source = replace(plain, recipe=recipe, model=weights)
    model = clicklogit.train(log, terms_from=source, C=1, n_jobs=1)
    coef = np.random.default_rng(1).normal(0, 0.3, model.model.coef.shape)
    return replace(model, model=replace(model.model, coef=coef))


@pytest.mark.parametrize(
    "write_times",
    [np.asarray, np.datetime_as_string, lambda times: times.astype(np.int64)],
    ids=["timestamps", "text", "unix"],
)
def test_every_measure_at_every_lag(scorer, write_times):
    log, times = make_log(write_times)
    model = clicklogit.observe(train_with_every_measure(log[:2500]), log[2500:2700])
    latest = times[:2700].max()
    # Before the history, exactly on edges and limits, between them, and with no time at all.
    lags = np.array([-30, -1e-3, 0, 0.5, 1, 3.3, 20, 48, 48.001, 500]).repeat(30)
    later = write_times(latest + (lags * 3600_000).astype("m8[ms]"))
    rows = with_column(log[2600:2900], "time", pa.array(later, mask=np.arange(300) % 29 == 0))
    scorer.check(model, log[:2700], rows)


def test_export_needs_the_observed_rows_too(tmp_path):
    log, _ = make_log(np.asarray)
    model = clicklogit.observe(train_with_every_measure(log[:2500]), log[2500:])
    with pytest.raises(ValueError, match="those that it has observed since"):
        clicklogit.export(model, tmp_path / "model.sql", data=log[:2500])
    clicklogit.export(model, tmp_path / "weights.csv", data=log[:2500])
    assert "(user:article)[seen]" in (tmp_path / "weights.csv").read_text()
