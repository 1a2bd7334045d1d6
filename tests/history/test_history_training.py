"""Which columns training derives, and what each row sees of the others."""

import numpy as np
import pandas as pd
import pytest
from history_reference import history_value

import clicklogit
from clicklogit._train.history import Timeline


def derived_names(model):
    return {column.name for column in model.recipe.derived}


@pytest.fixture
def training_values(model, monkeypatch):
    """Refits the model, and gives each row's cutoff and derived values before they are bucketed."""

    def refit(log):
        found, cut = pd.DataFrame(index=log.index), Timeline.cut

        def record(timeline, column, values):
            rows = log.index[timeline.rows]
            found[column.name] = values
            cutoffs = np.where(timeline.cutoffs > 0, timeline.cutoffs, np.nan)
            found["cutoff"] = pd.Series(pd.to_datetime(cutoffs, unit="us"), rows)
            return cut(timeline, column, values)

        with monkeypatch.context() as patch:
            patch.setattr(Timeline, "cut", record)
            clicklogit.train(log, terms_from=model, C=1, n_jobs=1, force=True)
        return found

    return refit


def test_the_search_finds_age_and_fatigue(model, plain_model):
    assert {"article[age]", "(user:article)[seen]"} <= derived_names(model)
    assert not any("request" in name for name in derived_names(model))
    assert not derived_names(plain_model) and plain_model.history is None


def test_ids_are_found_by_their_cells(week):
    log = week.assign(user=week.user.str[1:].astype(int), article=week.article.str[1:].astype(int))
    log["time"] = (log.time - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    names = {"time": "price", "user": "id", "article": "date", "request": "item"}
    model = clicklogit.train(log.rename(columns=names), label="click", n_jobs=1)
    assert {"date[age]", "(id:date)[seen]"} <= derived_names(model)


def test_values_are_the_reference_ones(model, week, training_values):
    log = week.sample(frac=1, random_state=0)
    log.loc[log.index[:400], "user"] = None
    log.loc[log.index[300:500], "time"] = None
    found = training_values(log)
    for index, row in log[280:3000:17].iterrows():
        for column in model.recipe.derived:
            wanted = history_value(log, row, found.cutoff[index], column.measure, column.inputs[1:])
            assert found[column.name][index] == pytest.approx(wanted, 1e-6, 1e-30, nan_ok=True)


def test_a_request_draws_one_lag_and_never_sees_itself(week, training_values):
    cutoffs = training_values(week).cutoff
    assert (cutoffs.groupby(week.request).nunique(dropna=False) == 1).all()
    hours = ((week.time - cutoffs) / pd.Timedelta(hours=1)).dropna()
    assert hours.min() >= 0.1 and 0.2 < (hours < 1).mean() < 0.5 and (hours > 48).any()


def test_changing_later_rows_never_changes_an_earlier_row(week, training_values):
    is_later = week.time >= "2024-03-05"
    changed = week.copy()
    rng = np.random.default_rng(0)
    for name in ("user", "article"):
        changed.loc[is_later, name] = rng.permutation(week[name])[: is_later.sum()]
    changed.loc[is_later, "time"] += pd.to_timedelta(rng.integers(9999, size=is_later.sum()), "s")
    changed = changed[~is_later | (rng.random(len(week)) < 0.7)]
    before, after = training_values(week), training_values(changed)
    earlier = week.index[~is_later]
    pd.testing.assert_frame_equal(before.loc[earlier], after.loc[earlier])
    assert not before.loc[after.index].equals(after)


def test_neither_labels_nor_the_order_of_rows_matter(week, training_values):
    shuffled = week.assign(click=week.click[::-1].to_numpy()).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(training_values(shuffled).sort_index(), training_values(week))


def test_a_cluster_gives_the_same_model(model, week, next_day, tmp_path):
    pytest.importorskip("distributed")
    for server, rows in week.groupby(week.request % 3):
        rows.to_parquet(tmp_path / f"{server}.parquet", index=False)
    options = {"terms_from": model, "C": 1}
    here = clicklogit.train(tmp_path, **options)
    there = clicklogit.train(tmp_path, workers=2, **options)
    np.testing.assert_array_equal(there.history.entries, here.history.entries)
    np.testing.assert_allclose(there.predict_proba(next_day), here.predict_proba(next_day), 0, 5e-3)


def test_a_refit_rebuilds_the_history(model, feed):
    later = feed[feed.time >= "2024-03-03"]
    refitted = clicklogit.train(later, terms_from=model, n_jobs=1)
    assert derived_names(refitted) == derived_names(model)
    assert pd.to_datetime(refitted.history.time, unit="us") == later.time.max()
    assert pd.to_datetime(refitted.history.tabulate("age").min(), unit="us") == later.time.min()


def test_a_refit_can_do_without(model, week):
    refitted = clicklogit.train(week, terms_from=model, history=False, n_jobs=1)
    assert refitted.history is None and not derived_names(refitted)


def test_a_stream_says_which_terms_it_leaves_out(model, week):
    with pytest.warns(UserWarning, match=r"leaves out the terms .*article\[age\]"):
        stream = clicklogit.train(week, terms_from=model, solver="ftrl")
    assert stream.history is None and ("device", "section") in stream.recipe.crosses


@pytest.mark.parametrize(("stretch", "hours"), [(1 / 16, 3), (2, 48), (16, 768)])
def test_scales_follow_the_span(model, week, stretch, hours):
    start = week.time.min()
    log = week.assign(time=start + (week.time - start) * stretch)
    refitted = clicklogit.train(log, terms_from=model, C=1, n_jobs=1)
    assert f"up to {hours} hours later" in str(refitted.history)


@pytest.mark.parametrize("times", [None, "2024-03-01"])
def test_a_refit_on_rows_of_no_time_or_one_still_scores(model, week, next_day, times):
    refitted = clicklogit.train(week.assign(time=times), terms_from=model, C=1, time="")
    assert np.isfinite(refitted.predict_proba(next_day)).all()


def test_an_ignored_time_gives_no_history(week):
    model = clicklogit.train(week[:8000], label="click", time="time", ignore="time", n_jobs=1)
    assert model.history is None and "time" not in model.recipe.names


def test_labels_that_owe_nothing_to_history_get_none(week):
    chance = np.random.default_rng(0).random(len(week))
    log = week.assign(click=chance < 0.3 / week.position)
    assert clicklogit.train(log, label="click", n_jobs=1).history is None


def test_a_column_with_a_derived_name_stays_the_users(week):
    log = week[:15_000].assign(**{"article[age]": lambda rows: rows.position % 2})
    model = clicklogit.train(log, label="click", n_jobs=1)
    assert "article[age]" not in derived_names(model)


@pytest.fixture(scope="module")
def appointments():
    rng = np.random.default_rng(0)
    booked = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(200 * 1440, size=6000), "m")
    wait = rng.lognormal(1.5, 1.2, len(booked))
    log = pd.DataFrame({"booked": booked, "due": (booked + pd.to_timedelta(wait, "D")).round("s")})
    return log.assign(missed=rng.logistic(size=len(log)) < np.log(wait) - 2).sort_values("booked")


def test_the_time_between_two_times_is_a_number(appointments, tmp_path):
    model = clicklogit.train(appointments, label="missed", n_jobs=1)
    assert derived_names(model) == {"(due-booked)"} and model.history is None
    assert model.summary["held_out"]["normalized_entropy"] < 0.85
    model.save(tmp_path / "model.clk")
    stream = clicklogit.train(appointments, terms_from=model, solver="ftrl")
    refitted = clicklogit.train(appointments[3000:], terms_from=model)
    for candidate in (clicklogit.load(tmp_path / "model.clk"), stream, refitted):
        for days in (2, 7, 30):
            row = {"booked": "2025-05-01", "due": f"2025-05-{1 + days:02}"}
            assert candidate.predict_one(row) == pytest.approx(days / (days + np.e**2), abs=0.08)
        assert 0.2 < candidate.predict_one({"booked": "2025-05-01", "due": None}) < 0.6


def test_ids_that_only_drift_get_no_history():
    """Each shop has a rate for each month, which its age or its count would only stand for."""
    rng, n = np.random.default_rng(0), 20_000
    days, opened = np.sort(rng.integers(360, size=n)), np.linspace(-100, 300, 60)
    shops = (rng.random(n) * opened.searchsorted(days)).astype(int)
    clicks = rng.logistic(size=n) < rng.normal(-1, 1, (60, 12))[shops, days // 30]
    log = {"day": np.datetime64("2024-01-01") + days, "shop": shops, "click": clicks}
    assert clicklogit.train(log, label="click", n_jobs=1).history is None


def test_fatigue_is_found_where_no_id_is_new():
    rng, n = np.random.default_rng(0), 20_000
    log = pd.DataFrame({"user": rng.integers(300, size=n), "ad": rng.integers(40, size=n)})
    log["time"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(60 * log.index, "s")
    log["click"] = rng.random(n) < 0.3 / (1 + log.groupby(["user", "ad"]).cumcount())
    assert "(user:ad)[seen]" in derived_names(clicklogit.train(log, label="click", n_jobs=1))
