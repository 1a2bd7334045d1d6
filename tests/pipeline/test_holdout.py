"""What is held out, and what the printed figures mean."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import clicklogit

N = 3000
EITHER = ", which may be time or a mere sort"


def ids(prefix, numbers):
    return np.char.add(prefix, numbers.astype(str))


def news(seed=0):
    """A log in time order, whose articles each live for a tenth of it."""
    rng = np.random.default_rng(seed)
    article, user = np.arange(N) // 30 + rng.integers(0, 10, N), rng.integers(0, 150, N)
    return pd.DataFrame(
        {
            "at": pd.date_range("2024-03-01", periods=N, freq="7min"),
            "user": ids("u", user),
            "article": ids("a", article),
            "price": rng.lognormal(size=N),
            "label": (rng.random(N) < expit(2 * np.sin(article * 77) - 1)).astype(int),
        }
    )


def ads(n_rows, seed=0, sizes=(30, 100, 50, 5), base=-2):
    """Independent rows, whose labels follow from the same additive truth at any seed."""
    rng = np.random.default_rng(seed)
    codes = [rng.integers(0, size, n_rows) for size in sizes]
    scores = base + sum(0.7 * np.sin(7 * column + k) for k, column in enumerate(codes))
    log = pd.DataFrame({f"c{k}": ids("v", column) for k, column in enumerate(codes)})
    return log.assign(label=(rng.random(n_rows) < expit(scores)).astype(int))


def trained(log, **options):
    return clicklogit.train(log, search=False, **options)


def loss_on(model, rows):
    return log_loss(rows.label, model.predict_proba(rows))


def assert_held_out(model, rows):
    """That the held-out rows are as many as these, with the same rate of clicks."""
    held = model.summary["held_out"]
    assert held["rows"] == len(rows)
    base = log_loss(rows.label, [rows.label.mean()] * len(rows))
    assert held["base_log_loss"] == pytest.approx(base)


@pytest.mark.parametrize("order", [None, "user", "label", "price"])
def test_the_latest_fifth_is_held_out_in_any_order(order):
    log = news()
    model = trained(log.sort_values(order) if order else log, ignore="price", tol=1e-8)
    assert model.summary["rule"] == "the latest fifth by at"
    held, late = model.summary["held_out"], log[2400:]
    assert held["rows"] == 600
    assert held["base_log_loss"] == pytest.approx(log_loss(late.label, [late.label.mean()] * 600))
    early = clicklogit.train(log[:2400], terms_from=model, C=model.settings.C, tol=1e-8)
    p = early.predict_proba(late)[:, 1]
    assert held["log_loss"] == pytest.approx(log_loss(late.label, p), abs=1e-4)
    assert held["auc"] == pytest.approx(roc_auc_score(late.label, p), abs=1e-3)


def test_a_named_time_may_be_a_number_and_need_not_be_a_feature():
    log = news().drop(columns="at").assign(Day=np.arange(N) // 300).sample(frac=1, random_state=0)
    model = trained(log, time="day", ignore="day")
    late = log[log.Day >= 8]
    assert "Day" not in model.recipe.names and model.summary["rule"] == "the latest fifth by Day"
    base = log_loss(late.label, [late.label.mean()] * 600)
    assert model.summary["held_out"]["base_log_loss"] == pytest.approx(base)
    with pytest.raises(ValueError, match=r"row 0: column 'user' holds 'u\d+', but `time=` needs"):
        trained(log, time="user")


def test_a_fall_in_the_click_rate_shows():
    log = news().drop(columns=["at", "article"])
    log.loc[2400:, "label"] *= np.arange(600) % 4 == 0
    assert trained(log).summary["held_out"]["calibration"] > 3


def test_sampled_negatives_give_the_figures_of_the_full_traffic():
    rng = np.random.default_rng(0)
    site = rng.integers(0, 9, 60_000)
    click = rng.random(60_000) < expit(site / 3 - 4)
    traffic = pd.DataFrame({"site": np.char.add("s", site.astype(str)), "label": click})
    log = traffic[click | (rng.random(60_000) < 0.2)]
    full, sampled = trained(traffic).summary, trained(log, negative_sample_rate=0.2).summary
    for name in ("log_loss", "base_log_loss", "auc", "calibration"):
        assert sampled["held_out"][name] == pytest.approx(full["held_out"][name], rel=0.07)


@pytest.mark.parametrize("options", [{}, {"search": False}, {"C": 1}, {"solver": "ftrl"}])
def test_validation_rows_are_judged_and_not_trained_on(tmp_path, options):
    for k in range(2):
        news(k).to_csv(tmp_path / f"day_{k}.csv", index=False)
    model = clicklogit.train(tmp_path / "day_*", validate=tmp_path / "day_1.csv", **options)
    assert model.summary["rows"] == N
    loss = log_loss(news(1).label, model.predict_proba(news(1)))
    assert model.summary["held_out"]["log_loss"] == pytest.approx(loss)


def test_the_search_does_not_flatter_noise():
    results = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        log = {f"c{k}": rng.integers(0, 3 + 4 * k, 1500) for k in range(12)}
        model = clicklogit.train(log | {"label": rng.integers(0, 2, 1500)})
        results.append(model.summary["held_out"])
    assert np.mean([each["normalized_entropy"] for each in results]) > 0.999
    assert np.mean([each["auc"] for each in results]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("options", [{}, {"C": 1}, {"solver": "ftrl"}])
def test_a_column_that_gives_away_the_label_is_named(options):
    log = news()
    with pytest.warns(UserWarning, match="column 'paid' alone gives away the label") as caught:
        clicklogit.train(log.assign(paid=log.price.where(log.label == 1)), **options)
    assert len(caught) == 1


@pytest.mark.parametrize("n_files", [1, 4])
def test_a_stream_sorted_by_label_is_refused(n_files):
    log = pd.concat([news(seed).sort_values("label") for seed in range(n_files)])
    with pytest.raises(ValueError, match="sorted by their label"):
        clicklogit.train(log, solver="ftrl")


@pytest.mark.parametrize(
    ("order", "rule"),
    [
        (None, "the last fifth"),
        ("label", "a random fifth, since the rows are sorted or grouped by the label"),
        ("user", f"the last fifth, in order of user{EITHER}"),
        ("price", f"the last fifth, in order of price{EITHER}"),
    ],
)
def test_without_a_time(order, rule):
    log = news().drop(columns="at").sample(frac=1, random_state=0)
    log = log.sort_values(order) if order else log
    model = trained(log)
    assert (model.summary["rule"], model.summary["held_out"]["rows"]) == (rule, 600)
    assert model.summary["held_out"]["auc"] > 0.7
    if order != "label":
        assert_held_out(model, log[2400:])


@pytest.mark.parametrize("name", ["signup_date", "event_time"])
@pytest.mark.parametrize(("days_apart", "shuffled"), [(1, False), (19, False), (19, True)])
def test_a_users_own_date_is_not_the_rows_time(name, days_apart, shuffled):
    """Whatever it is called, and whether it spans months or years."""
    log = news().drop(columns="at")
    log = log.sample(frac=1, random_state=0) if shuffled else log
    days = log.user.str[1:].astype(int) * days_apart
    log[name] = pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D")
    model = trained(log)
    assert (model.summary["rule"], model.config.time) == ("the last fifth", None)
    assert_held_out(model, log[2400:])


@pytest.mark.parametrize("name", ["at", "signed_at", "time_since_launch"])
def test_the_rows_time_is_told_from_other_dates_by_its_cells(name):
    log = news().rename(columns={"at": name})
    waits = pd.to_timedelta(np.random.default_rng(0).integers(0, 200 * 86_400, N), "s")
    log = log.assign(event_time=log[name] - waits)
    model = trained(log.sample(frac=1, random_state=0))
    assert model.summary["rule"] == f"the latest fifth by {name}"
    assert_held_out(model, log[2400:])


def test_a_time_that_the_rows_of_a_request_share_is_still_the_time():
    log = news().assign(request=ids("r", np.arange(N) // 5))
    log["at"] = log.groupby("request")["at"].transform("first")
    assert trained(log.sample(frac=1, random_state=0)).config.time == "at"


@pytest.mark.parametrize(
    ("fields", "is_calendar"),
    [
        (lambda t: {"a": t.month, "b": t.day}, True),
        (lambda t: {"a": t.month_name()}, True),
        (lambda t: {"a": t.month * 7, "b": t.day}, False),
        (lambda t: {"a": t.month}, False),
    ],
)
def test_a_calendar_in_plain_columns(fields, is_calendar):
    dates = pd.date_range("2024-01-01", periods=120).repeat(60)
    log = ads(len(dates)).assign(**fields(dates))
    model = trained(log)
    assert model.summary["rule"] == "the last fifth, in order of a" + (
        "" if is_calendar else EITHER
    )
    assert_held_out(model, log[5760:])


def test_sessions_are_judged_as_new_ones_and_kept_for_those_that_return():
    def sessions(first, seed):
        rng = np.random.default_rng(seed)
        session, site = first + np.arange(8000) // 20, rng.integers(0, 10, 8000)
        scores = 2 * np.sin(session**2 * 1.0) + 0.15 * site - 2.5
        clicks = rng.random(8000) < expit(scores)
        return pd.DataFrame({"id": ids("s", session), "site": ids("w", site), "label": clicks})

    model, new, returning = clicklogit.train(sessions(0, 0)), sessions(400, 1), sessions(0, 2)
    auc = roc_auc_score(new.label, model.predict_proba(new)[:, 1])
    assert model.summary["held_out"]["auc"] == pytest.approx(auc, abs=0.04)
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(new.label.mean(), rel=0.1)
    assert roc_auc_score(returning.label, model.predict_proba(returning)[:, 1]) > 0.77


@pytest.mark.parametrize("search", [True, False])
@pytest.mark.parametrize("key", ["c1", "price"])
def test_a_sorted_file_gives_as_good_a_model_as_a_shuffled_one(key, search):
    log = ads(24_000).assign(price=np.random.default_rng(1).random(24_000))
    # An effect that only the last rows of the sorted file show.
    log.loc[(log.price > 0.85) & (log.index % 2 == 0), "label"] = 1
    rows, test = log[:8000], log[8000:]
    shuffled, in_order = (clicklogit.train(r, search=search) for r in (rows, rows.sort_values(key)))
    assert loss_on(in_order, test) < 1.005 * loss_on(shuffled, test)


def oversample(log, how):
    if how == "every row twice":
        return pd.concat([log, log]).sample(frac=1, random_state=0)
    if how == "balanced":
        extra = log[log.label == 1].sample(
            len(log) - 2 * log.label.sum(), replace=True, random_state=0
        )
        return pd.concat([log, extra]).sample(frac=1, random_state=0)
    appended = pd.concat([log, *[log[log.label == 1]] * 4])
    return appended if how == "appended" else appended.sample(frac=1, random_state=0)


@pytest.mark.parametrize("how", ["shuffled", "appended", "balanced", "every row twice"])
def test_copies_of_a_row_stay_on_one_side(how):
    log, fresh = oversample(ads(6000), how), oversample(ads(10_000, 1), how)
    model = clicklogit.train(log.assign(row_id=np.arange(len(log))))
    auc = roc_auc_score(fresh.label, model.predict_proba(fresh)[:, 1])
    assert model.summary["held_out"]["auc"] == pytest.approx(auc, abs=0.06)
    assert loss_on(model, fresh) < 1.01 * loss_on(trained(log), fresh)


def test_rows_that_agree_by_chance_are_no_copies():
    model = clicklogit.train(ads(12_000, sizes=(900,), base=-1))
    assert model.summary["rule"] == "the last fifth"
    assert model.summary["held_out"]["auc"] > 0.55


def test_clicks_that_were_appended_are_no_trend():
    log, more = ads(6000), ads(3000, 1)
    log = pd.concat([log, more[more.label == 1]])
    model = clicklogit.train(log)
    assert model.summary["rule"] == "a random fifth, since the last rows are all of one class"
    assert model.predict_proba(log)[:, 1].mean() == pytest.approx(log.label.mean(), rel=0.03)


def test_a_single_day_keeps_the_effect_of_its_hours():
    rng = np.random.default_rng(0)
    hour = rng.integers(0, 24, 4000)
    log = pd.DataFrame({"at": 14102100 + hour, "label": rng.random(4000) < 0.1 + 0.3 * (hour < 8)})
    rates = clicklogit.train(log).predict_proba({"at": 14102200 + np.arange(24)})[:, 1]
    assert (rates[:8].mean(), rates[8:].mean()) == pytest.approx((0.4, 0.1), abs=0.04)


@pytest.mark.parametrize("order", ["label", "shown", None])
def test_one_heavy_row_does_not_decide_what_is_learned(order):
    rng = np.random.default_rng(0)
    slot, shown = rng.integers(0, 3, 600), rng.integers(5, 60, 600)
    log = pd.DataFrame({"slot": ids("s", slot), "shown": shown})
    log["label"] = rng.binomial(shown, 0.04 / 3**slot)
    log.loc[300] = "s0", 5000, 2000
    log = log.sort_values(order, ascending=False) if order else log
    model = clicklogit.train(log, impressions="shown")
    assert model.predict_one({"slot": "s1"}) > 1.5 * model.predict_one({"slot": "s2"})
    assert model.predict_one({"slot": "s2"}) < 0.015


def leaks_of(log, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        clicklogit.train(log, C=1, **options)
    return [str(w.message).split("'")[1] for w in caught if "gives away" in str(w.message)]


@pytest.mark.parametrize(
    "leak",
    [
        lambda y, rng: [[f"t{rng.integers(9)}", *[f"buy{rng.integers(5)}"] * k] for k in y],
        lambda y, rng: np.where(y, ids("order", rng.integers(0, 10**9, len(y))), "none"),
        lambda y, rng: np.where(y, "none", ids("page", rng.integers(0, 10**9, len(y)))),
        lambda y, rng: y + rng.random(len(y)),
    ],
)
def test_a_leak_of_any_type_is_named(leak):
    log = ads(N, base=-4)
    assert leaks_of(log.assign(x=leak(log.label.values, np.random.default_rng(0)))) == ["x"]


@pytest.mark.parametrize("size", [300, 10**7])
def test_a_reports_own_rate_is_a_leak_but_what_sets_it_is_not(size):
    rng = np.random.default_rng(0)
    group, shown = rng.integers(0, 8, 500), rng.integers(size, 4 * size, 500)
    clicks = rng.binomial(shown, 0.02 + 0.03 * group)
    log = pd.DataFrame({"group": group, "shown": shown, "label": clicks, "x": clicks / shown})
    assert leaks_of(log, impressions="shown") == ["x"]


def test_ids_and_the_prices_of_copied_rows_are_no_leaks():
    log = ads(N, sizes=(2000, 5)).assign(price=np.random.default_rng(0).random(N))
    assert not leaks_of(pd.concat([log, *[log[log.label == 1]] * 9]))
